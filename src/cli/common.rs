//! Arguments, input and output that several commands share.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use tfchurn_formats::ReadError;
use tfchurn_formats::limits::MAX_OBJECT_BYTES;

use crate::config::{Secret, Settings};
use crate::source::{BufferPool, is_remote_url, open_source};
use crate::store::{DatabaseLocation, Store};

/// The exit status of a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    Done = 0,
    /// `--fail-on` matched.
    Matched = 1,
    /// Something could not be read or done.
    Incomplete = 2,
}

#[derive(Debug, clap::Args)]
pub struct ConfigArgs {
    /// A YAML file of settings
    #[arg(long, env = "TFCHURN_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> anyhow::Result<Settings> {
        self.config.as_deref().map_or_else(|| Ok(Settings::default()), Settings::load)
    }
}

#[derive(Debug, clap::Args)]
pub struct DatabaseArgs {
    /// postgres://… or sqlite://FILE
    #[arg(long, env = "TFCHURN_DATABASE", hide_env_values = true, value_name = "URL")]
    pub database: Option<Secret>,
}

impl DatabaseArgs {
    pub fn get_location(&self) -> anyhow::Result<Option<DatabaseLocation>> {
        self.database.as_ref().filter(|url| !url.expose_secret().is_empty()).map(DatabaseLocation::parse).transpose()
    }

    pub fn get_location_or_default(&self) -> anyhow::Result<DatabaseLocation> {
        Ok(self.get_location()?.unwrap_or_else(|| DatabaseLocation::File("tfchurn.db".into())))
    }

    /// The database that `serve` or `scan` has written: `--database`, or else the default SQLite file.
    pub async fn open_existing(&self) -> anyhow::Result<Store> {
        let location = self.get_location_or_default()?;
        if let Some(path) = location.get_file().filter(|path| !path.exists()) {
            bail!(
                "there is no database at {}: give --database, or make one with `tfchurn serve` or `tfchurn scan \
                 --database`",
                path.display()
            );
        }
        Store::open(&location).await
    }
}

/// Reads a file, a remote object or, for `-`, standard input, up to `MAX_OBJECT_BYTES`. Call it outside a runtime.
pub fn read_input(name: &str, settings: &Settings) -> anyhow::Result<Vec<u8>> {
    if is_remote_url(name) {
        return block_on(download_live_object(name, settings));
    }
    let (input, size): (Box<dyn Read>, _) = match name {
        "-" => (Box::new(std::io::stdin().lock()), 0),
        path => (Box::new(File::open(path)?), std::fs::metadata(path)?.len()),
    };
    ensure!(size <= MAX_OBJECT_BYTES, ReadError::TooLarge);
    let mut bytes = Vec::with_capacity(usize::try_from(size)? + 1);
    input.take(MAX_OBJECT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_OBJECT_BYTES, ReadError::TooLarge);
    Ok(bytes)
}

async fn download_live_object(url: &str, settings: &Settings) -> anyhow::Result<Vec<u8>> {
    let source = open_source(url, &settings.reading)?;
    let version = source.get_live_version(source.url()).await?;
    ensure!(version.size <= MAX_OBJECT_BYTES, ReadError::TooLarge);
    Ok(source.read(source.url(), &version, None, &BufferPool::default()).await?)
}

/// Runs `future` on a new runtime. A command that reads only local files need not start one.
pub fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(future);
    // Do not wait for blocking tasks: nothing reads their results any more.
    runtime.shutdown_background();
    result
}

/// Writes a line to stderr. `eprintln!` would panic if stderr is closed, and change the exit status.
pub fn print_message(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "tfchurn: {message}");
}

/// Writes a result to stdout. A closed pipe, as with `| head`, is not an error.
pub fn print_result(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the result"))
        }
        _ => Ok(()),
    }
}
