//! `tfchurn fix`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use itertools::Itertools;
use tfchurn_analysis::fix::{DecodedState, LiveBlock};
use tfchurn_formats::ReadError;
use tfchurn_formats::content::{self, ContentType};
use tfchurn_formats::limits::MAX_OBJECT_BYTES;
use tfchurn_formats::lock::LockOperation;

use super::common::{ConfigArgs, ExitStatus, block_on, print_message, print_result, read_input};
use crate::config::Settings;
use crate::render::escape::escape_control_characters;
use crate::source::{BufferPool, Source, Version, open_source};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A gs:// object, a file, or - for the output of `terraform state pull`
    #[arg(value_name = "STATE")]
    state: String,
    /// A resource or a module call that is keyed by index, with or without an index
    #[arg(value_name = "ADDRESS")]
    address: String,
    /// Take the keys from this attribute, such as name or triggers.team
    #[arg(long, value_name = "ATTRIBUTE")]
    key: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// Limits on the earlier versions that are read to choose the key.
const MAX_EARLIER_VERSIONS: usize = 20;
const MAX_EARLIER_BYTES: u64 = 256 << 20;
const HISTORY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn run(args: Args) -> anyhow::Result<ExitStatus> {
    let settings = args.config.load()?;
    let state_name =
        if args.state == "-" { "the state on standard input".into() } else { escape_control_characters(&args.state) };
    let (snapshot, source) = read_state(&args.state, &settings).with_context(|| format!("cannot use {state_name}"))?;
    let mut block = LiveBlock::find(&snapshot, &args.address)?;
    if let Some(source) = source.filter(|_| args.key.is_none()) {
        let result = block_on(async {
            tokio::time::timeout(HISTORY_TIMEOUT, compare_earlier_versions(&*source, &snapshot, &mut block)).await?
        });
        if let Err(error) = result {
            print_message(format_args!("the key is chosen without earlier versions of the state: {error:#}"));
        }
    }
    let moves = block.write_moves(&state_name, args.key.as_deref())?;
    print_result(&moves.hcl)?;
    if moves.placeholder_reasons.is_empty() {
        return Ok(ExitStatus::Done);
    }
    print_message(format_args!(
        "the blocks are incomplete. {} Replace each KEY_OF_ placeholder, or choose another attribute with --key.",
        escape_control_characters(&moves.placeholder_reasons.join(" "))
    ));
    Ok(ExitStatus::Incomplete)
}

/// Returns the live state, and the source that may have its earlier versions.
fn read_state(state: &str, settings: &Settings) -> anyhow::Result<(DecodedState, Option<Arc<dyn Source>>)> {
    let path = Path::new(state);
    ensure!(!path.is_dir(), "it is a directory: name one state in it, as `tfchurn scan` prints it");
    if state == "-" || path.exists() && !path.is_file() {
        return Ok((decode_state(&read_input(state, settings)?)?, None));
    }
    let source = open_source(state, &settings.reading)?;
    let url = source.url();
    // The lock is read first: an apply that ends between the two reads has then written its state.
    let bytes = if path.is_file() {
        block_on(reject_running_apply(&*source))?;
        if path.canonicalize()? != Path::new(url) {
            print_message(format_args!(
                "this is one stored version, which may not be the newest. For that, name {}",
                escape_control_characters(url)
            ));
        }
        read_input(state, settings)?
    } else {
        block_on(async {
            reject_running_apply(&*source).await?;
            read_version(&*source, &source.get_live_version(url).await?).await
        })?
    };
    Ok((decode_state(&bytes)?, Some(source)))
}

fn decode_state(bytes: &[u8]) -> anyhow::Result<DecodedState> {
    DecodedState::decode(bytes).map_err(|error| match error {
        ReadError::Encrypted => {
            anyhow!("it is encrypted by OpenTofu. Run `tofu state pull | tfchurn fix - ADDRESS`")
        }
        _ if content::unpack(bytes)
            .is_ok_and(|unpacked| content::detect_content_type(&unpacked) == ContentType::Plan) =>
        {
            anyhow!("it is a plan or a log. Give it to `tfchurn explain`, or give the output of `terraform state pull`")
        }
        error => error.into(),
    })
}

/// Blocks written during an apply would be stale when it ends. Other commands that lock do not shift instances.
async fn reject_running_apply(source: &dyn Source) -> anyhow::Result<()> {
    if let Some(lock) = source.read_live_lock(source.url()).await
        && lock.classify_operation() == LockOperation::Apply
    {
        bail!(
            "an apply is in progress, and {} holds its lock. Try again when it has ended. If the lock is stale, \
             release it with `terraform force-unlock`",
            escape_control_characters(&lock.who)
        );
    }
    Ok(())
}

async fn read_version(source: &dyn Source, version: &Version) -> anyhow::Result<Vec<u8>> {
    if let Some(restriction) = source.get_restriction(version.details.as_deref()) {
        bail!(restriction);
    }
    ensure!(version.size <= MAX_OBJECT_BYTES, ReadError::TooLarge);
    Ok(source.read(source.url(), version, None, &BufferPool::default()).await?)
}

/// Reads versions newest first, until one shows a shift. An unreadable version is skipped, since it is only evidence.
async fn compare_earlier_versions(
    source: &dyn Source,
    live: &DecodedState,
    block: &mut LiveBlock<'_>,
) -> anyhow::Result<()> {
    let versions = source.list_workspace(source.url()).await?.states;
    let mut total_bytes = 0;
    let earlier_versions = versions.iter().rev().skip(1).take(MAX_EARLIER_VERSIONS).take_while_inclusive(|version| {
        total_bytes += version.size;
        total_bytes < MAX_EARLIER_BYTES
    });
    for version in earlier_versions {
        let bytes = read_version(source, version).await.ok();
        let earlier = bytes.and_then(|bytes| DecodedState::decode(&bytes).ok());
        if let Some(earlier) = earlier.filter(|earlier| earlier.serial <= live.serial) {
            block.compare_with(&earlier);
        }
        if block.has_seen_shift() {
            break;
        }
    }
    Ok(())
}
