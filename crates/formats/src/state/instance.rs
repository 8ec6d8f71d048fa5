//! Decodes one element of a resource's `instances` in state format 4 into an [`Instance`].

use std::collections::BTreeMap;

use compact_str::CompactString;

use super::cursor::Cursor;
use super::legacy;
use crate::{Address, InstanceKey, Path, ReadError, Step, Value};

/// One object of a managed resource in a state.
#[derive(Debug, Clone, PartialEq)]
pub struct Instance {
    pub address: Address,
    /// The old object of a create-before-destroy, which shares its address with the current one.
    pub is_deposed: bool,
    pub is_tainted: bool,
    pub attributes: Value,
    pub sensitive_paths: Vec<Path>,
    /// The blocks that it depends on, in the format of [`Address::block`].
    pub dependencies: Vec<CompactString>,
}

#[derive(Default)]
pub struct RawInstance {
    pub key: Option<InstanceKey>,
    status: Option<CompactString>,
    deposed: Option<CompactString>,
    attributes: Value,
    attributes_flat: Option<BTreeMap<String, Value>>,
    sensitive_attributes: Value,
    dependencies: Option<Vec<CompactString>>,
}

impl RawInstance {
    /// If a field is repeated, the last one applies, as in Terraform. A derived `Deserialize` would fail.
    pub fn read(cursor: &mut Cursor<'_>) -> Result<Self, ReadError> {
        let mut raw = Self::default();
        cursor.for_each_field(|cursor, name| {
            match name {
                "index_key" => raw.key = cursor.read_value()?,
                "status" => raw.status = cursor.read_value()?,
                "deposed" => raw.deposed = cursor.read_value()?,
                "attributes" => raw.attributes = cursor.read_value()?,
                "attributes_flat" => raw.attributes_flat = cursor.read_value()?,
                "sensitive_attributes" => raw.sensitive_attributes = cursor.read_value()?,
                "dependencies" => raw.dependencies = cursor.read_value()?,
                _ => drop(cursor.read_value::<Value>()?),
            }
            Ok(())
        })?;
        Ok(raw)
    }

    pub fn into_instance(self, address: Address) -> Instance {
        let mut attributes =
            self.attributes_flat.filter(|_| self.attributes.is_empty()).map_or(self.attributes, legacy::unflatten);
        unwrap_dynamic(&mut attributes, 0);
        let marks = self.sensitive_attributes.items().iter();
        let mut sensitive = marks.map(|steps| Path(steps.items().iter().map_while(parse_step).collect())).collect();
        Path::add_terraform_data_outputs(&mut sensitive);
        Instance {
            address,
            is_deposed: self.deposed.is_some_and(|key| !key.is_empty()),
            is_tainted: self.status.is_some_and(|status| status == "tainted"),
            attributes,
            sensitive_paths: sensitive,
            dependencies: self.dependencies.unwrap_or_default(),
        }
    }
}

/// Converts one step of a path in `sensitive_attributes`: a name, or a key with its type.
fn parse_step(raw: &Value) -> Option<Step> {
    let key = raw.get("value");
    if matches!(key, Value::String(_)) { key.to_step() } else { key.get("value").to_step() }
}

/// Replaces each `{"value": …, "type": …}` wrapper of a dynamically typed attribute with its value, as plans have it.
fn unwrap_dynamic(value: &mut Value, depth: usize) {
    // An ordinary object has sorted keys, and at depth 1 a nested block would be inside a list.
    let is_wrapper = depth > 0
        && matches!(value.entries(), [(first, _), (second, _)] if (first == "value" && second == "type") || (depth == 1 && first == "type" && second == "value"))
        && is_cty_type(value.get("type"));
    match value {
        Value::Map(entries) if is_wrapper => {
            let inner = entries.iter_mut().find(|entry| entry.0 == "value").map(|entry| std::mem::take(&mut entry.1));
            *value = inner.unwrap_or_default();
        }
        Value::Map(entries) => entries.iter_mut().for_each(|entry| unwrap_dynamic(&mut entry.1, depth + 1)),
        Value::List(items) => items.iter_mut().for_each(|item| unwrap_dynamic(item, depth + 1)),
        _ => {}
    }
}

fn is_cty_type(value: &Value) -> bool {
    matches!(value.as_text(), Some("string" | "number" | "bool" | "dynamic"))
        || matches!(value.items().first().and_then(Value::as_text), Some("list" | "set" | "map" | "tuple" | "object"))
}
