//! JSON plans. Takes the output of `terraform show -json PLAN`, and returns a [`Plan`].

mod marks;
mod references;

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::normalize::build_path;
use super::{Action, Change, Plan, PlanFormat, Reason, Scope};
use crate::expansion::check_address_expansion;
use crate::json_scan::TopLevelFields;
use crate::{Address, ReadError, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonPlan<'a> {
    format_version: Option<CompactString>,
    timestamp: Option<CompactString>,
    errored: bool,
    complete: Option<bool>,
    variables: Option<BTreeMap<CompactString, Variable>>,
    #[serde(borrow)]
    resource_changes: Option<Vec<InstanceChange<'a>>>,
    resource_drift: Option<Vec<InstanceChange<'a>>>,
    prior_state: Option<PriorState>,
    configuration: Option<&'a RawValue>,
    action_invocations: Option<Vec<ActionInvocation>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ActionInvocation {
    /// Present on an action that `-invoke` names, and not on one that a resource triggers.
    invoke_action_trigger: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    value: Value,
}

#[derive(Deserialize)]
struct InstanceChange<'a> {
    address: Option<CompactString>,
    module_address: Option<CompactString>,
    r#type: Option<CompactString>,
    name: Option<CompactString>,
    index: Option<Value>,
    previous_address: Option<CompactString>,
    mode: Option<CompactString>,
    deposed: Option<CompactString>,
    action_reason: Option<CompactString>,
    #[serde(borrow)]
    change: JsonChange<'a>,
}

/// Values are parsed only if the change is not a no-op.
#[derive(Deserialize)]
struct JsonChange<'a> {
    actions: Vec<CompactString>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    after_unknown: Option<&'a RawValue>,
    before_sensitive: Option<&'a RawValue>,
    after_sensitive: Option<&'a RawValue>,
    replace_paths: Option<Vec<Vec<Value>>>,
    importing: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorState {
    values: Option<PriorValues>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorValues {
    root_module: PriorModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorModule {
    address: CompactString,
    resources: Vec<PriorInstance>,
    child_modules: Vec<PriorModule>,
}

/// The `address` field lacks the module and the key in 0.12, so the address is built from its parts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorInstance {
    mode: CompactString,
    r#type: CompactString,
    name: CompactString,
    index: Value,
    deposed_key: Option<CompactString>,
    values: Option<IdAttribute>,
}

/// An object's attributes, of which only the id is kept.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IdAttribute {
    pub id: Value,
}

/// Decodes the plan at the start of `bytes`, and returns it with the bytes after it, such as a wrapper's output.
pub fn read_plan(bytes: &[u8]) -> Result<(Plan, &[u8]), ReadError> {
    let (json, rest) = bytes.split_at(TopLevelFields::new(bytes).measure_object()?);
    let json_plan: JsonPlan<'_> = serde_json::from_slice(json)?;
    if matches!(rest.trim_ascii_start().first(), Some(b',' | b'"' | b']' | b'}')) {
        return Err(ReadError::malformed("the file is not well-formed JSON: a bracket closes the plan too early"));
    }
    match json_plan.format_version.as_deref().map(|version| version.split('.').next()) {
        Some(Some("0" | "1")) => Ok((json_plan.into_plan(json.len())?, rest)),
        Some(_) => Err(ReadError::malformed("the JSON plan has a format_version other than 0.x or 1.x")),
        None => Err(ReadError::malformed(
            "the file has no format_version, so it is not the output of `terraform show -json`",
        )),
    }
}

impl JsonPlan<'_> {
    fn into_plan(self, input_bytes: usize) -> Result<Plan, ReadError> {
        let variables = self.variables.into_iter().flatten().map(|(name, variable)| (name, variable.value));
        let mut plan = Plan {
            format: PlanFormat::Json,
            created_at: self.timestamp.and_then(|time| time.parse().ok()),
            errored: self.errored,
            variables: Value::Map(variables.collect()),
            ..Plan::default()
        };
        let mut considered = HashSet::default();
        let mut imported = HashSet::default();
        let mut unchanged = Vec::new();
        for instance in self.resource_changes.into_iter().flatten() {
            let Some(address) = instance.parse_address()? else { continue };
            if instance.is_deposed() {
                plan.deposed.extend((instance.change.actions == ["delete"]).then_some(address));
            } else if !address.is_data() {
                considered.insert(address.clone());
                imported.extend(instance.change.importing.map(|_| address.clone()));
                let before = (instance.change.before, instance.change.before_sensitive);
                match instance.into_change(address.clone())? {
                    Some(change) => plan.changes.push(change),
                    None => unchanged.push((address, before)),
                }
            } else if instance.change.actions == ["read"] {
                plan.deferred_reads.push((address, instance.parse_reason()));
            }
        }
        plan.add_unchanged_instances(unchanged, |(before, sensitive)| {
            Ok((parse_value(before)?, marks::list_paths(&[sensitive])?))
        })?;
        for instance in self.resource_drift.into_iter().flatten() {
            let Some(address) = instance.parse_address()? else { continue };
            if !address.is_data() && !instance.is_deposed() {
                plan.drift.extend(instance.into_change(address)?);
            }
        }
        if let Some(values) = self.prior_state.and_then(|state| state.values) {
            check_address_expansion(values.root_module.count_address_bytes(), input_bytes)?;
            values.root_module.collect_into(&mut plan.prior_instances);
        }

        // No field shows -target before 1.8, or -refresh-only in any release. A full plan lists every instance.
        let omits_instances = plan.prior_instances.iter().any(|(address, _)| !considered.contains(address));
        let is_invocation =
            self.action_invocations.iter().flatten().any(|action| action.invoke_action_trigger.is_some());
        plan.scope = match (self.errored, self.complete, omits_instances) {
            _ if is_invocation => Scope::Targeted,
            (true, ..) => Scope::Full,
            (_, Some(false), _) => Scope::Targeted,
            (.., true) if considered.is_empty() => Scope::RefreshOnly,
            (.., true) => Scope::Targeted,
            (.., false) => Scope::Full,
        };
        if let Some(configuration) = self.configuration.filter(|_| !plan.changes.is_empty()) {
            let changed = plan.changes.iter().map(|change| &change.address);
            plan.references = references::resolve_references(
                configuration,
                changed.chain(plan.deferred_reads.iter().map(|read| &read.0)),
            );
        }
        Ok(plan.normalize(&imported))
    }
}

impl PriorModule {
    /// The total size of the copies of module addresses that [`Self::collect_into`] makes.
    fn count_address_bytes(&self) -> usize {
        let own_bytes = self.address.len().saturating_mul(self.resources.len());
        self.child_modules.iter().map(Self::count_address_bytes).fold(own_bytes, usize::saturating_add)
    }

    fn collect_into(self, instances: &mut Vec<(Address, Value)>) {
        for instance in self.resources {
            if instance.mode == "managed" && instance.deposed_key.is_none() {
                let key = instance.index.to_instance_key();
                let address = Address::from_parts(&self.address, false, &instance.r#type, &instance.name, key.as_ref());
                instances.extend(address.map(|address| (address, instance.values.unwrap_or_default().id)));
            }
        }
        self.child_modules.into_iter().for_each(|module| module.collect_into(instances));
    }
}

impl InstanceChange<'_> {
    fn is_deposed(&self) -> bool {
        self.deposed.as_ref().is_some_and(|key| !key.is_empty())
    }

    /// Returns `None` for an ephemeral resource.
    fn parse_address(&self) -> Result<Option<Address>, ReadError> {
        if !matches!(self.mode.as_deref(), None | Some("managed" | "data")) {
            return Ok(None);
        }
        let from_parts = || {
            let (module, key) = (self.module_address.as_deref(), self.index.as_ref().and_then(Value::to_instance_key));
            let is_data = self.mode.as_deref() == Some("data");
            Address::from_parts(module.unwrap_or(""), is_data, self.r#type.as_ref()?, self.name.as_ref()?, key.as_ref())
        };
        let address = self.address.as_deref().and_then(Address::parse).or_else(from_parts);
        address.map(Some).ok_or_else(|| ReadError::malformed("a resource change in the JSON plan has no valid address"))
    }

    fn parse_reason(&self) -> Option<Reason> {
        Reason::from_name(self.action_reason.as_deref()?)
    }

    /// Returns `None` for a no-op.
    fn into_change(self, address: Address) -> Result<Option<Change>, ReadError> {
        let reason = self.parse_reason();
        let moved_from = self.previous_address.and_then(|old| Address::parse(&old)).filter(|old| *old != address);
        let change = self.change;
        let action = match change.actions.iter().map(CompactString::as_str).collect::<Vec<_>>()[..] {
            ["no-op"] => Action::from_no_op(change.importing.is_some(), moved_from.is_some()),
            ["create"] => Some(Action::Create),
            ["update"] => Some(Action::Update),
            ["delete"] => Some(Action::Delete),
            ["forget"] => Some(Action::Forget),
            ["create", "delete" | "forget"] | ["delete" | "forget", "create"] => Some(Action::Replace),
            _ => Some(Action::Other),
        };
        let Some(action) = action else { return Ok(None) };
        let mut after = parse_value(change.after)?;
        marks::set_unknown(&mut after, &marks::parse_tree(change.after_unknown)?);
        Ok(Some(Change {
            reason,
            moved_from,
            keeps_object: action == Action::Replace && change.actions.iter().any(|name| name == "forget"),
            before: parse_value(change.before)?,
            after,
            replace_paths: change.replace_paths.into_iter().flatten().map(build_path).collect(),
            sensitive_paths: marks::list_paths(&[change.before_sensitive, change.after_sensitive])?,
            ..Change::new(address, action)
        }))
    }
}

fn parse_value(json: Option<&RawValue>) -> Result<Value, ReadError> {
    Ok(json.map_or(Ok(Value::Null), |json| serde_json::from_str(json.get()))?)
}
