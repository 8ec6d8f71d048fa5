//! Keeps memory linear in the input where decoding copies a shared prefix: a map key into the path of each value below
//! it, or a resource's address into that of each instance.

use super::{ReadError, Value};

/// The maximum bytes of copied prefixes for each byte of input.
pub const MAX_EXPANSION: usize = 32;

/// The longest address or file path that is copied into the facts of other resources.
pub const MAX_COPIED_NAME_BYTES: usize = 1024;

/// The cost of one path step, apart from its key.
const STEP_BYTES: usize = 8;

/// The highest cost of a single path.
const MAX_PATH_COST: usize = 1024;

/// Fails if addresses totalling `address_bytes` were built from `input_bytes` of input.
pub fn check_address_expansion(address_bytes: usize, input_bytes: usize) -> Result<(), ReadError> {
    const ALLOWANCE_BYTES: usize = 16 << 10;
    if address_bytes > input_bytes.saturating_mul(MAX_EXPANSION).saturating_add(ALLOWANCE_BYTES) {
        return Err(ReadError::malformed(format_args!(
            "{input_bytes} bytes of input expand to {address_bytes} bytes of resource addresses, \
             more than the limit of {MAX_EXPANSION} times the input"
        )));
    }
    Ok(())
}

/// Whether the paths of all leaves of `value`, an attribute called `name`, fit in [`MAX_EXPANSION`] times its size.
/// If not, the caller must treat `value` as one leaf.
pub fn can_expand_paths(name: &str, value: &Value) -> bool {
    let mut totals = PathTotals { input_bytes: name.len(), ..PathTotals::default() };
    totals.add_value(value, name.len());
    totals.max_path_cost <= MAX_PATH_COST && totals.path_cost <= MAX_PATH_COST + totals.input_bytes * MAX_EXPANSION
}

#[derive(Default)]
struct PathTotals {
    input_bytes: usize,
    path_cost: usize,
    max_path_cost: usize,
}

impl PathTotals {
    fn add_value(&mut self, value: &Value, path_cost: usize) {
        match value {
            Value::List(items) if !items.is_empty() => {
                items.iter().for_each(|item| self.add_value(item, path_cost + STEP_BYTES));
            }
            Value::Map(entries) if !entries.is_empty() => {
                for (key, entry) in entries {
                    self.input_bytes += key.len();
                    self.add_value(entry, path_cost + STEP_BYTES + key.len());
                }
            }
            leaf => {
                // The shortest JSON leaf is a digit and a comma.
                self.input_bytes += leaf.as_text().map_or(2, str::len) + 1;
                self.path_cost = self.path_cost.saturating_add(path_cost);
                self.max_path_cost = self.max_path_cost.max(path_cost);
            }
        }
    }
}
