//! The scalars inside an attribute value.

use tfchurn_formats::{Path, Step, Value};

/// Each leaf gets a copy of its path, so without this bound a long key above many leaves takes quadratic memory.
const MAX_PATH_BYTES: usize = 2048;

/// Returns each scalar and each unknown in `value`, in the order of the value.
pub fn list_leaves(value: &Value) -> Vec<(Path, &Value)> {
    let mut leaves = Vec::new();
    collect_leaves(value, &mut Path::default(), 0, &mut leaves);
    leaves
}

fn collect_leaves<'v>(value: &'v Value, path: &mut Path, path_bytes: usize, leaves: &mut Vec<(Path, &'v Value)>) {
    let mut descend = |step: Step, key_bytes: usize, value: &'v Value| {
        let path_bytes = path_bytes + size_of::<Step>() + key_bytes;
        if path_bytes <= MAX_PATH_BYTES {
            path.0.push(step);
            collect_leaves(value, path, path_bytes, leaves);
            path.0.pop();
        }
    };
    match value {
        Value::Map(entries) => {
            entries.iter().for_each(|(key, value)| descend(Step::Key(key.clone()), key.len(), value));
        }
        Value::List(items) => items.iter().enumerate().for_each(|(index, item)| descend(Step::Index(index), 0, item)),
        Value::Null | Value::Sensitive | Value::EncodedJson(_) => {}
        _ => leaves.push((path.clone(), value)),
    }
}
