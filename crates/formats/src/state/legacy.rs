//! Takes the `modules` of state formats 1 to 3 (Terraform 0.11 and older), and returns [`Instance`]s with nested
//! values.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Deserialize;

use super::Instance;
use crate::expansion::check_address_expansion;
use crate::limits::MAX_DEPTH;
use crate::{Address, ReadError, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Module {
    path: Vec<String>,
    resources: Option<BTreeMap<String, Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    primary: Option<Object>,
    deposed: Option<Vec<Option<Object>>>,
    depends_on: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    id: Value,
    attributes: Option<BTreeMap<String, Value>>,
    tainted: bool,
}

/// Returns the managed instances of `modules`. `input_bytes` is the size of the state that contains them.
pub fn convert_modules(modules: Option<Vec<Module>>, input_bytes: usize) -> Result<Vec<Instance>, ReadError> {
    let (mut instances, mut address_bytes) = (Vec::new(), 0_usize);
    for module in modules.unwrap_or_default() {
        let prefix: String = module.path.iter().skip(1).map(|call| format!("module.{call}.")).collect();
        for (name, entry) in module.resources.unwrap_or_default() {
            // Each object gets a copy of its address and of its dependencies.
            let object_count = 1 + entry.deposed.as_ref().map_or(0, Vec::len);
            let names = entry.depends_on.iter().flatten().chain([&name]);
            let object_bytes: usize = names.map(|name| size_of::<CompactString>() + prefix.len() + name.len()).sum();
            address_bytes = address_bytes.saturating_add(object_bytes.saturating_mul(object_count));
            check_address_expansion(address_bytes, input_bytes)?;
            let address = Address::parse(&format!("{prefix}{name}"));
            let address =
                address.ok_or_else(|| ReadError::malformed("a resource in the state has an invalid address"))?;
            if address.is_data() {
                continue;
            }
            let blocks = entry
                .depends_on
                .iter()
                .flatten()
                .map(|block| format!("{prefix}{}", block.trim_end_matches(".*")).into());
            let dependencies: Vec<CompactString> = blocks.collect();
            let deposed = entry.deposed.into_iter().flatten().flatten().map(|object| (object, true));
            for (object, deposed) in entry.primary.map(|object| (object, false)).into_iter().chain(deposed) {
                let mut flat = object.attributes.unwrap_or_default();
                flat.insert("id".into(), object.id);
                let (address, dependencies) = (address.clone(), dependencies.clone());
                instances.push(Instance {
                    address,
                    is_deposed: deposed,
                    is_tainted: object.tainted,
                    attributes: unflatten(flat),
                    sensitive_paths: Vec::new(),
                    dependencies,
                });
            }
        }
    }
    Ok(instances)
}

/// Converts flat keys, such as `list.#`, `list.0.name`, `tags.%` and `tags.a.b`, to a nested value.
pub fn unflatten(flat: BTreeMap<String, Value>) -> Value {
    unflatten_level(flat.iter().map(|(key, value)| (key.as_str(), value)).collect(), 0)
}

fn unflatten_level(flat: Vec<(&str, &Value)>, depth: usize) -> Value {
    let has_key = |marker: &str| flat.iter().any(|(key, _)| *key == marker);
    let (is_list, is_map) = (has_key("#"), has_key("%") || depth >= MAX_DEPTH);
    let mut children: BTreeMap<&str, (Option<&Value>, Vec<_>)> = BTreeMap::new();
    for (key, value) in flat.into_iter().filter(|(key, _)| !matches!(*key, "#" | "%")) {
        match key.split_once('.').filter(|_| !is_map) {
            Some((name, rest)) => children.entry(name).or_default().1.push((rest, value)),
            None => children.entry(key).or_default().0 = Some(value),
        }
    }
    let mut entries: Vec<(CompactString, Value)> = children
        .into_iter()
        .map(|(name, (leaf, descendants))| {
            (name.into(), leaf.cloned().unwrap_or_else(|| unflatten_level(descendants, depth + 1)))
        })
        .collect();
    // Early releases counted a map's keys with `#` too.
    if is_list && entries.iter().all(|(name, _)| name.parse::<u64>().is_ok()) {
        entries.sort_by_key(|(name, _)| name.parse::<u64>().ok());
        return Value::List(entries.into_iter().map(|entry| entry.1).collect());
    }
    Value::Map(entries)
}
