//! Takes the events of `plan -json` and `apply -json`, and passes the equivalent [`Statement`]s to a [`PlanBuilder`].

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::builder::PlanBuilder;
use super::command::Command;
use super::error_kind::ErrorKind;
use super::header::{Header, HeaderKind};
use super::statement::{ChangeCounts, Statement};
use crate::plan::{Action, Change, Reason, Scope};
use crate::{Address, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "@module")]
    module: CompactString,
    #[serde(rename = "@timestamp")]
    timestamp: &'a str,
    r#type: CompactString,
    #[serde(alias = "hook", alias = "invocation")]
    change: EventDetail,
    changes: Summary,
    diagnostic: Diagnostic,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EventDetail {
    resource: Resource,
    previous_resource: Option<Resource>,
    importing: Option<IgnoredAny>,
    action: Value,
    reason: CompactString,
    id_key: CompactString,
    id_value: CompactString,
    /// Present on an action that `-invoke` names, and not on one that a resource triggers.
    #[serde(alias = "action_trigger")]
    invoke: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    addr: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    add: usize,
    change: usize,
    remove: usize,
    operation: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Diagnostic {
    severity: CompactString,
    summary: CompactString,
}

/// Reads one event, and ignores any other JSON. `traced_command` is the command line that the log showed before the
/// stream, if any.
pub fn read_event(json: &[u8], builder: &mut PlanBuilder, traced_command: &mut Option<Command>) {
    let Ok(event) = serde_json::from_slice::<Event<'_>>(json) else { return };
    if !matches!(event.module.as_str(), "terraform.ui" | "tofu.ui") {
        return;
    }
    match event.r#type.as_str() {
        "version" => {
            builder.finish_plan();
            builder.record_command(traced_command.take().unwrap_or_default());
        }
        "diagnostic" if event.diagnostic.severity == "error" => {
            builder.record_failure(ErrorKind::classify(&event.diagnostic.summary));
        }
        "diagnostic" => builder.record_warning(&event.diagnostic.summary),
        "planned_action_invocation" | "action_start" if event.change.invoke.is_some() => builder.record_invocation(),
        "deferred_change" => builder.plan_mut().scope = Scope::Targeted,
        kind if ["init", "test_", "list_"].iter().any(|start| kind.starts_with(start)) => {
            builder.record_command(Command::OTHER);
        }
        "change_summary" => {
            let Summary { add, change, remove: destroy, operation } = event.changes;
            let counts = ChangeCounts { add, change, destroy };
            builder.add_statement(if operation == "plan" { Statement::Summary(counts) } else { Statement::Applied });
        }
        kind => to_statement(kind, event.change).into_iter().for_each(|statement| builder.add_statement(statement)),
    }
    if let Ok(time) = event.timestamp.parse() {
        builder.record_time(time);
    }
}

fn to_statement(kind: &str, detail: EventDetail) -> Option<Statement> {
    let address = Address::parse(&detail.resource.addr)?;
    let action = match detail.action.as_text().unwrap_or("noop") {
        "noop" => None,
        "create" => Some(Action::Create),
        "update" => Some(Action::Update),
        "replace" => Some(Action::Replace),
        "delete" => Some(Action::Delete),
        "remove" | "forget" => Some(Action::Forget),
        "move" => Some(Action::Move),
        "import" => Some(Action::Import),
        _ => Some(Action::Other),
    };
    let id = if detail.id_key == "id" { Value::String(detail.id_value) } else { Value::Null };
    let step = action.filter(|action| matches!(action, Action::Create | Action::Update | Action::Delete));
    let header_kind = match (kind, address.is_data()) {
        ("planned_change", true) if detail.action.as_text() == Some("read") => HeaderKind::Read,
        ("planned_change", false) => HeaderKind::Action,
        ("resource_drift", false) => HeaderKind::Drift,
        ("refresh_start", false) => return Some(Statement::Refreshing(address, id)),
        ("apply_start", false) => return step.map(|_| Statement::Started { address, is_deposed: false, id }),
        ("apply_complete", false) => return step.map(|action| Statement::Completed { address, action, id }),
        _ => return None,
    };
    let moved_from = detail.previous_resource.and_then(|old| Address::parse(&old.addr));
    let change = Change { reason: Reason::from_name(&detail.reason), moved_from, ..Change::new(address, action?) };
    let header = Header { is_imported: detail.importing.is_some(), ..Header::new(change, header_kind) };
    Some(Statement::Header(header.into()))
}
