//! The `moved` blocks that `explain` proposes for index shifts and renames.

use serde_json::json;
use tfchurn_analysis::diagnose::Fix;
use tfchurn_analysis::explain::{Explanation, Input};
use tfchurn_analysis::policy::Thresholds;
use tfchurn_formats::config::ModuleFiles;
use tfchurn_formats::plan::{Action, ApplyLog, Change, Plan, PlanFormat};
use tfchurn_formats::{Address, InstanceKey, Path, Step, Value};

type Json = serde_json::Value;

fn parse_value(json: &Json) -> Value {
    serde_json::from_value(json.clone()).unwrap()
}

fn make_change(address: &str, before: &Json, after: &Json) -> Change {
    let action = match (before.is_null(), after.is_null()) {
        (true, _) => Action::Create,
        (_, true) => Action::Delete,
        _ => Action::Replace,
    };
    Change {
        address: Address::parse(address).unwrap(),
        action,
        reason: None,
        moved_from: None,
        keeps_object: false,
        before: parse_value(before),
        after: parse_value(after),
        replace_paths: Vec::new(),
        sensitive_paths: Vec::new(),
        reformatted_paths: Vec::new(),
    }
}

/// The plan that removes the second of these elements. `#` in `address` stands for the index.
fn make_removal_plan(
    address: &str,
    elements: &[&str],
    make_stored: impl Fn(&str) -> Json,
    make_planned: impl Fn(&str) -> Json,
) -> Plan {
    let mut plan = Plan { format: PlanFormat::Saved, ..Plan::default() };
    for (index, element) in elements.iter().enumerate() {
        let after = elements.get(index + 1).map_or(Json::Null, |next| make_planned(next));
        let change = make_change(&address.replace('#', &index.to_string()), &make_stored(element), &after);
        plan.prior_instances.push((change.address.clone(), change.before.get("id").clone()));
        if index == 0 {
            plan.unchanged_instances.push((change.address, change.before));
        } else {
            plan.changes.push(change);
        }
    }
    plan
}

fn make_simple_plan(attribute: &str, elements: &[&str]) -> Plan {
    let attributes = |element: &str| json!({attribute: element});
    make_removal_plan("a.b[#]", elements, attributes, attributes)
}

/// Returns the fix of the plan's only shift or rename, and the number of its sets of `moved` blocks.
fn explain_moves(mut plan: Plan) -> (Fix, usize) {
    plan.changes.sort_by_key(|change| change.address.clone());
    let explanation = Explanation::new(&[Input { file: "plan".into(), plan }], &Thresholds::default());
    let changes = &explanation.plans[0].changes;
    let lead = changes.iter().find(|change| change.moved_blocks_version.is_some());
    let lead = lead.unwrap_or_else(|| panic!("no change has moved blocks: {changes:#?}"));
    (lead.diagnosis.fix.clone().unwrap(), lead.list_moved_blocks().count())
}

fn get_fix(plan: Plan) -> Fix {
    explain_moves(plan).0
}

fn get_fix_after_apply(plan: Plan) -> Fix {
    get_fix(Plan { apply: Some(ApplyLog { succeeded: true, ..ApplyLog::default() }), ..plan })
}

/// Each block's `from` and `to`. They have to parse as HCL.
fn parse_moves(fix: &Fix) -> Vec<[String; 2]> {
    let hcl = fix.hcl.as_ref().unwrap();
    let block_count = hcl_edit::parser::parse_body(hcl).unwrap().len();
    let addresses: Vec<_> =
        hcl.lines().filter_map(|line| Some(line.strip_prefix("  ")?.split_once("= ")?.1.to_owned())).collect();
    assert_eq!(addresses.len(), 2 * block_count);
    addresses.as_chunks().0.to_vec()
}

/// A placeholder is returned as it is written.
fn list_keys(fix: &Fix) -> Vec<String> {
    let get_key = |[_, to]: [String; 2]| match Address::parse(&to).map(|address| address.key()) {
        Some(Some(InstanceKey::Name(key))) if !key.starts_with("KEY_OF_") => key,
        None => to.rsplit_once('[').unwrap().1.trim_end_matches(']').to_owned(),
        other => panic!("{other:?}"),
    };
    parse_moves(fix).into_iter().map(get_key).collect()
}

fn explain_keys(plan: Plan) -> Vec<String> {
    list_keys(&get_fix(plan))
}

const NAMES: [&str; 4] = ["api", "batch", "data", "web"];
const PLACEHOLDERS: [&str; 4] = ["KEY_OF_0", "KEY_OF_1", "KEY_OF_2", "KEY_OF_3"];

fn make_grant_plan() -> Plan {
    let make_stored =
        |name: &str| json!({"subnetwork": format!("projects/p/subnetworks/{name}"), "id": format!("p/{name}/user")});
    make_removal_plan("a.b[#]", &NAMES, make_stored, |name| json!({"subnetwork": name}))
}

#[test]
fn keys_are_spelled_as_the_configuration_does() {
    assert_eq!(explain_keys(make_grant_plan()), NAMES);
    assert!(get_fix(make_grant_plan()).hcl.unwrap().contains("KEY is the whole value that `item` gives `subnetwork`"));

    let member = |name: &str| json!({"member": format!("user:{name}@example.com")});
    let mut plan = make_removal_plan("a.b[#]", &NAMES, member, member);
    assert_eq!(explain_keys(plan.clone())[1], "user:batch@example.com");
    plan.modules = vec![ModuleFiles::from_text(
        "",
        "resource \"a\" \"b\" {\n count = 3\n member = \"user:${var.all[count.index]}@example.com\"\n}",
    )];
    plan.variables = parse_value(&json!({"all": ["api", "data", "web"]}));
    assert_eq!(explain_keys(plan.clone()), NAMES);
    assert!(get_fix(plan.clone()).hcl.unwrap().contains("for_each = toset(LIST)"));
    assert!(get_fix(plan).summary.contains("`for_each` at main.tf:2"));
}

#[test]
fn a_text_plan_gives_unchanged_keys_by_their_ids_or_says_what_is_missing() {
    let text = Plan { format: PlanFormat::Text, unchanged_instances: Vec::new(), ..make_grant_plan() };
    assert_eq!(explain_keys(text.clone()), NAMES);
    let unrefreshed = Plan { prior_instances: Vec::new(), ..text };
    assert_eq!(explain_keys(unrefreshed.clone()), ["KEY_OF_0", "batch", "data", "web"]);
    assert!(get_fix(unrefreshed).hcl.unwrap().contains("does not list unchanged instances"));
}

#[test]
fn a_name_is_preferred_and_two_attributes_are_combined_when_each_repeats() {
    let subnet = |name: &str| json!({"ip_cidr_range": format!("10.{}.0.0/20", name.as_bytes()[0]), "name": name});
    assert_eq!(explain_keys(make_removal_plan("a.b[#]", &NAMES, subnet, subnet)), NAMES);
    assert!(get_fix(make_removal_plan("a.b[#]", &NAMES, subnet, subnet)).hcl.unwrap().contains("KEY => item"));

    let pairs = ["ann/reader", "ann/writer", "bob/reader", "bob/writer"];
    let grant = |pair: &str| json!({"member": pair[..3], "role": pair[4..]});
    assert_eq!(explain_keys(make_removal_plan("a.b[#]", &pairs, grant, grant)), pairs);
}

#[test]
fn any_key_is_quoted() {
    let unusual = ["a\"b", "${c}", "d\\e %{f}", "é\t\u{1b}[0m"];
    assert_eq!(explain_keys(make_simple_plan("name", &unusual)), unusual);
}

#[test]
fn what_may_be_secret_becomes_a_placeholder() {
    let long = "word-".repeat(30);
    for unusual in ["CANARY0123456789abcdef01234567", "Zq8xK2mW9fLp", "ghp_abc", "https://me:pw@host", "a?sig=b", &long]
    {
        assert_eq!(
            explain_keys(make_simple_plan("name", &["api", "batch", unusual, "web"])),
            PLACEHOLDERS,
            "{unusual}"
        );
    }
    for attribute in ["password", "token_name", "content", "value"] {
        assert_eq!(explain_keys(make_simple_plan(attribute, &NAMES)), PLACEHOLDERS, "{attribute}");
    }
    assert_eq!(explain_keys(make_simple_plan("input", &NAMES)), NAMES);
    assert_eq!(explain_keys(make_simple_plan("input", &["hunter2", "b", "c", "d"])), PLACEHOLDERS);

    let mut marked = make_simple_plan("name", &NAMES);
    marked.changes[2].sensitive_paths = vec![Path(vec![Step::Key("name".into())])];
    assert_eq!(explain_keys(marked), PLACEHOLDERS);
    assert_eq!(
        explain_keys(Plan {
            variables: parse_value(&json!({"passwords": NAMES})),
            ..make_simple_plan("input", &NAMES)
        }),
        PLACEHOLDERS
    );
}

#[test]
fn a_counted_module_moves_as_a_whole() {
    let name = |name: &str| json!({"name": name});
    let plan = make_removal_plan("module.a[\"x[1]\"].module.b[#].c.d[0]", &NAMES, name, name);
    let moves = parse_moves(&get_fix(plan));
    assert_eq!(moves.len(), 4);
    assert_eq!(moves[3], ["module.a[\"x[1]\"].module.b[3]", "module.a[\"x[1]\"].module.b[\"web\"]"]);
}

#[test]
fn indexes_as_for_each_keys_shift_too() {
    let name = |name: &str| json!({"name": name});
    assert_eq!(
        parse_moves(&get_fix(make_removal_plan("a.b[\"#\"]", &NAMES, name, name)))[0],
        ["a.b[\"0\"]", "a.b[\"api\"]"]
    );
}

#[test]
fn a_rename_pairs_objects_by_their_values() {
    let make_delete = |index: usize, name: &str| {
        let before = json!({"id": index, "name": format!("projects/p/topics/{name}"), "label": index, "tier": "basic"});
        make_change(&format!("a.b[{index}]"), &before, &Json::Null)
    };
    let make_create = |(name, tier): (&str, &str)| {
        make_change(&format!("a.b[\"{name}\"]"), &Json::Null, &json!({"name": name, "label": name, "tier": tier}))
    };
    let deletes = [make_delete(0, "orders"), make_delete(1, "bills"), make_delete(2, "edited")];
    let creates = [("bills", "basic"), ("edited", "premium"), ("new", "basic"), ("orders", "basic")].map(make_create);
    let fix = get_fix(Plan { changes: deletes.into_iter().chain(creates).collect(), ..Plan::default() });
    assert_eq!(parse_moves(&fix), [["a.b[0]", "a.b[\"orders\"]"], ["a.b[1]", "a.b[\"bills\"]"]]);
    assert!(fix.summary.contains("for 1 of the destroyed"));
}

#[test]
fn identical_objects_in_a_renamed_module_pair_by_name() {
    let attributes = json!({"length": 8});
    let addresses = [0, 1].map(|index| ["old", "new"].map(|module| format!("module.{module}.a.b[{index}]")));
    let changes = addresses.iter().flat_map(|[old, new]| {
        [make_change(old, &attributes, &Json::Null), make_change(new, &Json::Null, &attributes)]
    });
    assert_eq!(parse_moves(&get_fix(Plan { changes: changes.collect(), ..Plan::default() })), addresses);
}

#[test]
fn blocks_for_after_the_apply_use_the_new_indexes() {
    let text = Plan { format: PlanFormat::Text, unchanged_instances: Vec::new(), ..make_grant_plan() };
    for plan in [make_grant_plan(), text] {
        let fix = get_fix_after_apply(plan);
        assert_eq!(list_keys(&fix), ["api", "data", "web"]);
        assert_eq!(parse_moves(&fix)[2][0], "a.b[2]");
    }
}

#[test]
fn an_unknown_planned_value_is_a_placeholder_after_the_apply() {
    let mut plan = make_simple_plan("name", &NAMES);
    plan.changes[0].after = Value::Map(vec![("name".into(), Value::Unknown)]);
    assert_eq!(explain_keys(plan.clone()), NAMES);
    assert_eq!(list_keys(&get_fix_after_apply(plan)), ["api", "KEY_OF_1", "web"]);
}

#[test]
fn an_incomplete_plan_has_no_blocks_for_after_the_apply() {
    let plan = Plan { is_truncated: true, ..make_grant_plan() };
    assert_eq!(explain_moves(plan.clone()).1, 1);
    assert_eq!(get_fix_after_apply(plan).hcl, None);
}
