//! Lookups and assertions on tfchurn's JSON summary and other output.

use serde_json::Value;

fn find_item<'a>(list: &'a Value, key: &str, matches: impl Fn(&str) -> bool) -> &'a Value {
    let mut items = list.as_array().into_iter().flatten();
    items.find(|item| item[key].as_str().is_some_and(&matches)).unwrap_or(&Value::Null)
}

/// Returns the workspace in `summary` whose URL ends with `state`, or null.
pub fn find_workspace<'a>(summary: &'a Value, state: &str) -> &'a Value {
    find_item(&summary["workspaces"], "state", |url| url.ends_with(state))
}

/// Returns the resource at `address` in the workspace whose URL ends with `state`, or null.
pub fn find_resource<'a>(summary: &'a Value, state: &str, address: &str) -> &'a Value {
    find_item(&find_workspace(summary, state)["resources"], "address", |found| found == address)
}

/// Returns the `replacements` of a resource, or 0 if it is not listed.
pub fn get_replacement_count(summary: &Value, state: &str, address: &str) -> u64 {
    find_resource(summary, state, address)["replacements"].as_u64().unwrap_or_default()
}

/// Returns one line for each message in `list`, a summary's `problems` or `notices`, whose URL contains `object`.
pub fn join_messages(list: &Value, object: &str) -> String {
    let matching = list.as_array().unwrap().iter().filter(|item| item["object"].as_str().unwrap().contains(object));
    matching.map(|item| format!("{}\n", item["message"].as_str().unwrap())).collect()
}

/// Compares the `workspaces` of two summaries, and shows only the first difference.
#[track_caller]
pub fn assert_same_workspaces(actual: &Value, expected: &Value, context: &str) {
    fn find_difference(actual: &Value, expected: &Value, path: String) -> Option<String> {
        match (actual, expected) {
            _ if actual == expected => None,
            (Value::Object(a), Value::Object(b)) if a.len() == b.len() => {
                let name = b.get("state").or(b.get("address")).map_or(String::new(), |name| format!("({name})"));
                b.iter().find_map(|(key, value)| find_difference(&actual[key], value, format!("{path}{name}.{key}")))
            }
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                a.iter().zip(b).find_map(|(a, b)| find_difference(a, b, path.clone()))
            }
            _ => Some(format!("{path}\n  actual {actual}\nexpected {expected}")),
        }
    }
    assert_ne!(expected["workspaces"][0], Value::Null, "{context}: the expected summary has no workspace");
    if let Some(found) = find_difference(&actual["workspaces"], &expected["workspaces"], "workspaces".into()) {
        panic!("{context}: {found}");
    }
}

/// Asserts that `text` lacks `CANARY`, which every secret in a test contains. `label` names `text` in the message.
#[track_caller]
pub fn assert_no_secret(label: &str, text: &str) {
    let line = text.lines().find(|line| line.contains("CANARY"));
    assert!(line.is_none(), "a secret is in {label}: {:.500}", line.unwrap_or_default());
}
