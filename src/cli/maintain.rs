//! `tfchurn forget`, `reread` and `rekey`: the ways to start over.

use anyhow::ensure;

use super::common::{ConfigArgs, DatabaseArgs, ExitStatus, block_on, print_result};
use super::key::KeyArgs;
use crate::source;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Forget {
    /// A state's URL, a prefix that ends at a slash, or a source
    state: String,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(Debug, clap::Args)]
pub struct Reread {
    /// A state's URL, or a prefix that ends at a slash [default: everything]
    state: Option<String>,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(Debug, clap::Args)]
pub struct Rekey {
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

fn format_unknown_state(state: &str) -> String {
    format!("the database has no workspace at {state}: give its URL as `tfchurn scan` shows it")
}

fn run_with_store<T>(
    database: &DatabaseArgs,
    work: impl AsyncFnOnce(&Store) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    block_on(async {
        let store = database.open_existing().await?;
        let outcome = work(&store).await;
        store.close().await;
        outcome
    })
}

pub fn forget(args: Forget) -> anyhow::Result<ExitStatus> {
    let state = source::normalize_url(&args.state)?;
    let (workspaces, sources) = run_with_store(&args.database, async |store| store.forget(&state).await)?;
    ensure!(workspaces + sources > 0, format_unknown_state(&state));
    print_result(&format!(
        "Workspaces forgotten: {workspaces}. What is still in a watched source is read again on the next pass, unless \
         --exclude covers it.\n"
    ))?;
    Ok(ExitStatus::Done)
}

pub fn reread(args: Reread) -> anyhow::Result<ExitStatus> {
    let state = args.state.as_deref().map(source::normalize_url).transpose()?.unwrap_or_default();
    let workspaces = run_with_store(&args.database, async |store| store.reread(&state).await)?;
    ensure!(workspaces > 0 || state.is_empty(), format_unknown_state(&state));
    print_result(&format!(
        "Workspaces that the next pass reads again: {workspaces}. Counts from versions that are gone stay.\n"
    ))?;
    Ok(ExitStatus::Done)
}

pub fn rekey(args: Rekey) -> anyhow::Result<ExitStatus> {
    run_with_store(&args.database, async |store| {
        let settings = args.config.load()?;
        let key = args.key.load_or_create_key(&args.database.get_location_or_default()?)?;
        if store.initialize_or_verify_key(&key).await? {
            return print_result("This is the database's key already. Nothing was changed.\n");
        }
        crate::jobs::rekey(store, &key, &settings).await?;
        print_result(
            "The database has the new key. Counts, streaks and findings are kept; the run-by-run history starts now.\n",
        )
    })?;
    Ok(ExitStatus::Done)
}
