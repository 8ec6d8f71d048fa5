//! Saved plans. Takes the file of `plan -out`, from Terraform 0.12 and later or OpenTofu, and returns a [`Plan`].

mod archive;
mod msgpack;
mod proto;

use foldhash::HashSet;
use prost::Message;
use prost::bytes::Bytes;
use serde::Deserialize;

use super::normalize::build_path;
use super::{Action, Change, Plan, PlanFormat, Reason, Scope};
use crate::{Address, InstanceKey, Path, ReadError, Value};
use archive::Archive;

/// Up to 0.11, a saved plan is `tfplan`, a format number and a Go `gob`.
fn is_legacy(bytes: &[u8]) -> bool {
    matches!(bytes.strip_prefix(b"tfplan"), Some([1 | 2, ..]))
}

/// Checks the name of the first zip member: `tfplan`, or another of a plan's members if the plan was zipped again.
pub fn is_saved_plan(bytes: &[u8]) -> bool {
    let read_first_member_name = || {
        let length = u16::from_le_bytes(*bytes.strip_prefix(b"PK\x03\x04")?.get(22..)?.first_chunk()?);
        bytes.get(30..30 + usize::from(length))
    };
    let is_plan_member = |name: &[u8]| match name {
        b"tfplan" | b"tfstate" | b"tfstate-prev" => true,
        b".terraform.lock.hcl" => memchr::memmem::find(bytes, b"tfconfig/m-").is_some(),
        _ => name == b"tfconfig/" || name.starts_with(b"tfconfig/m"),
    };
    is_legacy(bytes) || read_first_member_name().is_some_and(is_plan_member)
}

pub fn read_plan(bytes: &[u8]) -> Result<Plan, ReadError> {
    if is_legacy(bytes) {
        return Err(ReadError::malformed(
            "the file is a saved plan of Terraform 0.11 or older; the text of `terraform show` can be read",
        ));
    }
    let mut archive = Archive::open(bytes)?;
    let saved: proto::Plan = decode_message(archive.read_member("tfplan")?.into())?;
    if saved.version != proto::VERSION {
        return Err(ReadError::malformed(format_args!(
            "the saved plan has the unsupported format version {}; the output of `terraform show -json` can be read",
            saved.version
        )));
    }
    // Terraform plans `-invoke` in refresh-only mode.
    let scope = if saved.invoked_action.is_some() {
        Scope::Targeted
    } else if saved.mode == proto::REFRESH_ONLY_MODE {
        Scope::RefreshOnly
    } else if saved.target.is_some() || saved.exclusion.is_some() || saved.deferral.is_some() {
        Scope::Targeted
    } else {
        Scope::Full
    };
    let variables =
        saved.variables.iter().map(|variable| Ok((variable.name.as_str().into(), variable.value.decode()?)));
    let mut variables: Vec<(compact_str::CompactString, _)> = variables.collect::<Result<_, ReadError>>()?;
    variables.sort_by(|a, b| a.0.cmp(&b.0));
    let mut plan = Plan {
        format: PlanFormat::Saved,
        state_url: saved.backend.as_ref().and_then(build_state_url),
        prior_state_version: archive.read_lineage_and_serial()?,
        created_at: saved.timestamp.parse().ok().or_else(|| archive.read_modification_time()),
        scope,
        errored: saved.errored,
        modules: archive.read_modules()?,
        variables: Value::Map(variables),
        ..Plan::default()
    };
    // A full plan has a change or a no-op for every instance, so its state need not be decompressed.
    if scope != Scope::Full || saved.errored {
        plan.prior_instances = archive.read_instances()?;
    }
    let (mut unchanged, mut imported) = (Vec::new(), HashSet::default());
    for encoded in saved.changes {
        let instance: proto::InstanceChange = decode_message(encoded)?;
        let Some(address) = decode_address(&instance)? else { continue };
        imported.extend(instance.change.importing.is_some().then(|| address.clone()));
        if !instance.deposed.is_empty() {
            plan.deposed.extend((instance.change.action == DELETE).then_some(address));
        } else if address.is_data() {
            plan.deferred_reads
                .extend((instance.change.action == READ).then(|| (address, decode_reason(instance.reason))));
        } else if let Some(change) = decode_change(&instance, &address)? {
            plan.changes.push(change);
        } else if let Some(before) = instance.change.values.first() {
            plan.prior_instances.push((address.clone(), before.decode_id()?));
            unchanged.push((address, (before.clone(), instance.change.sensitive_before)));
        }
    }
    plan.add_unchanged_instances(unchanged, |(before, sensitive)| {
        Ok((before.decode()?, sensitive.iter().map(decode_path).collect::<Result<_, _>>()?))
    })?;
    for encoded in saved.drift {
        let instance: proto::InstanceChange = decode_message(encoded)?;
        let address = decode_address(&instance)?;
        if let Some(address) = address.filter(|address| !address.is_data() && instance.deposed.is_empty()) {
            plan.drift.extend(decode_change(&instance, &address)?);
        }
    }
    Ok(plan.normalize(&imported))
}

// The values of `Action` in `planfile.proto`.
const NO_OP: i32 = 0;
const CREATE: i32 = 1;
const READ: i32 = 2;
const UPDATE: i32 = 3;
const DELETE: i32 = 5;
const DELETE_THEN_CREATE: i32 = 6;
const CREATE_THEN_DELETE: i32 = 7;
const FORGET: i32 = 8;
/// In OpenTofu 1.11 this number means "open", which applies only to ephemeral resources.
const CREATE_THEN_FORGET: i32 = 9;
const FORGET_THEN_CREATE: i32 = 10;

fn decode_message<T: Message + Default>(encoded: Bytes) -> Result<T, ReadError> {
    T::decode(encoded).map_err(|_| ReadError::malformed("member tfplan of the saved plan is not valid protobuf"))
}

/// Returns `None` for an ephemeral resource.
fn decode_address(instance: &proto::InstanceChange) -> Result<Option<Address>, ReadError> {
    let address = if instance.address.is_empty() {
        let key = instance.key.clone().map(InstanceKey::Name).or(instance.index.map(InstanceKey::Index));
        Address::from_parts(&instance.module, instance.is_data, &instance.resource_type, &instance.name, key.as_ref())
    } else {
        Address::parse(&instance.address)
    };
    if address.is_none() && !instance.address.contains("ephemeral.") {
        return Err(ReadError::malformed("a change in the saved plan has no valid address"));
    }
    Ok(address)
}

/// Returns `None` for a no-op.
fn decode_change(instance: &proto::InstanceChange, address: &Address) -> Result<Option<Change>, ReadError> {
    let proto::Change { action, values, sensitive_before, sensitive_after, importing } = &instance.change;
    let previous = Some(&instance.previous_address).filter(|previous| **previous != instance.address);
    let moved_from = previous.and_then(|previous| Address::parse(previous));
    let action = match *action {
        NO_OP => Action::from_no_op(importing.is_some(), moved_from.is_some()),
        CREATE => Some(Action::Create),
        UPDATE => Some(Action::Update),
        DELETE => Some(Action::Delete),
        DELETE_THEN_CREATE | CREATE_THEN_DELETE | CREATE_THEN_FORGET | FORGET_THEN_CREATE => Some(Action::Replace),
        FORGET => Some(Action::Forget),
        _ => Some(Action::Other),
    };
    let Some(action) = action else { return Ok(None) };
    let (before, after) = match action {
        Action::Create => (None, values.last()),
        Action::Delete | Action::Forget => (values.first(), None),
        _ => (values.first(), values.last()),
    };
    Ok(Some(Change {
        reason: decode_reason(instance.reason),
        moved_from,
        keeps_object: matches!(instance.change.action, CREATE_THEN_FORGET | FORGET_THEN_CREATE),
        before: before.map_or(Ok(Value::Null), proto::DynamicValue::decode)?,
        after: after.map_or(Ok(Value::Null), proto::DynamicValue::decode)?,
        replace_paths: instance.forcing.iter().map(decode_path).collect::<Result<_, _>>()?,
        sensitive_paths: sensitive_before.iter().chain(sensitive_after).map(decode_path).collect::<Result<_, _>>()?,
        ..Change::new(address.clone(), action)
    }))
}

fn decode_path(path: &proto::Path) -> Result<Path, ReadError> {
    let key = |step: &proto::Step| match &step.key {
        Some(key) => key.decode(),
        None => Ok(Value::String(step.attribute.as_str().into())),
    };
    itertools::process_results(path.steps.iter().map(key), |keys| build_path(keys))
}

/// Converts a `ResourceInstanceActionReason` of `planfile.proto`.
fn decode_reason(number: i32) -> Option<Reason> {
    Some(match number {
        0 => return None,
        1 => Reason::Tainted,
        2 => Reason::Requested,
        3 => Reason::CannotUpdate,
        4 | 8 | 12 => Reason::NotInConfiguration,
        5 => Reason::WrongRepetition,
        6 => Reason::IndexOutOfRange,
        7 => Reason::KeyNotInMap,
        9 => Reason::Triggered,
        10 => Reason::ConfigurationUnknown,
        11 => Reason::DependencyPending,
        _ => Reason::Other,
    })
}

/// Returns the URL of the state, or `None` unless `backend` is `gcs`.
fn build_state_url(backend: &proto::Backend) -> Option<String> {
    /// The other settings hold credentials, and are never decoded.
    #[derive(Deserialize)]
    struct GcsSettings {
        bucket: String,
        prefix: Option<String>,
        path: Option<String>,
    }

    let GcsSettings { bucket, prefix, path } = (backend.kind == "gcs").then(|| backend.config.decode().ok())??;
    let workspace = if backend.workspace.is_empty() { "default" } else { &backend.workspace };
    if let Some(path) = path.filter(|path| !path.is_empty() && workspace == "default") {
        return Some(format!("gs://{bucket}/{}", path.trim_start_matches('/')));
    }
    // The backend joins the name as a file path, which drops empty and dot segments.
    let mut segments = vec![bucket.as_str()];
    for segment in prefix.as_deref().unwrap_or("").split('/') {
        match segment {
            "" | "." => {}
            ".." if segments.len() > 1 => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    Some(format!("gs://{}/{workspace}.tfstate", segments.join("/")))
}
