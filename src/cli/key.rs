//! Finds the fingerprint key, or makes one on first use.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tfchurn_analysis::facts::{FingerprintKey, generate_random_bytes};

use crate::store::DatabaseLocation;

const MIN_KEY_LENGTH: usize = 32;

#[derive(Debug, clap::Args)]
pub struct KeyArgs {
    /// Holds the key of the stored fingerprints, and is made on first use. TFCHURN_KEY gives the key itself
    /// [default: beside the SQLite file, or in the user's data folder]
    #[arg(long, env = "TFCHURN_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl KeyArgs {
    fn get_file_path(&self, database: &DatabaseLocation) -> anyhow::Result<PathBuf> {
        let beside_database = database.get_file().map(|file| file.with_added_extension("key"));
        let get_user_path =
            || dirs::state_dir().or_else(dirs::data_local_dir).map(|directory| directory.join("tfchurn/key"));
        self.key_file
            .clone()
            .or(beside_database)
            .or_else(get_user_path)
            .context("there is no home folder to keep the fingerprint key in: set TFCHURN_KEY or --key-file")
    }

    /// `None` when there is none yet.
    pub fn load_key(&self, database: &DatabaseLocation) -> anyhow::Result<Option<FingerprintKey>> {
        let secret = match std::env::var_os("TFCHURN_KEY").filter(|secret| !secret.is_empty()) {
            Some(secret) => secret.into_encoded_bytes(),
            None => match self.get_file_path(database)? {
                path if !path.exists() => return Ok(None),
                path => std::fs::read(&path).with_context(|| format!("cannot read the key file {}", path.display()))?,
            },
        };
        ensure!(
            secret.trim_ascii().len() >= MIN_KEY_LENGTH,
            "the fingerprint key must have at least {MIN_KEY_LENGTH} characters: make one with `openssl rand -base64 32`"
        );
        Ok(Some(FingerprintKey::from_secret(secret.trim_ascii())))
    }

    pub fn load_or_create_key(&self, database: &DatabaseLocation) -> anyhow::Result<FingerprintKey> {
        if matches!(database, DatabaseLocation::Memory) {
            return Ok(FingerprintKey::random());
        } else if let Some(key) = self.load_key(database)? {
            return Ok(key);
        }
        let path = self.get_file_path(database)?;
        create_key_file(&path).with_context(|| {
            format!("cannot make the key file {}: set TFCHURN_KEY, or give another --key-file", path.display())
        })?;
        self.load_key(database)?.context("the key file vanished")
    }
}

/// The file is private, appears whole or not at all, and is never overwritten: of two first starts, both take the winner's.
fn create_key_file(path: &Path) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().context("it has no folder")?;
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{}", BASE64_STANDARD.encode(generate_random_bytes()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(&path) {
        Err(error) if !path.exists() => Err(error.error.into()),
        _ => Ok(()),
    }
}
