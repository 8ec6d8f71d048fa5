//! Names outside ASCII, in everything that Terraform writes.

use itertools::Itertools;
use tfchurn_analysis::facts::FingerprintKey;
use tfchurn_analysis::facts::plan::PlanFacts;
use tfchurn_analysis::facts::state::StateDiffer;
use tfchurn_formats::plan::{self, Action, Plan};
use tfchurn_testkit::Terraform;

fn read_single_plan(bytes: impl AsRef<[u8]>) -> Plan {
    plan::read_plans(bytes.as_ref()).unwrap().into_iter().exactly_one().unwrap()
}

/// Thai and Devanagari marks, a combining accent, a middle dot and connector punctuation.
const NAME: &str = "\u{e19}\u{e49}\u{e33}-\u{915}\u{94d}\u{937}e\u{301}\u{b7}\u{203f}";

#[test]
fn every_hcl_identifier_is_read_in_states_plans_and_logs() {
    let terraform = Terraform::new(&format!("module \"{NAME}\" {{ source = \"./m\" }}"));
    let resource = format!("resource \"terraform_data\" \"{NAME}\" {{\n  triggers_replace = {{ {NAME} = uuid() }}\n}}");
    terraform.write_file("m/main.tf", &resource);
    let terraform = terraform.init();
    let address = format!("module.{NAME}.terraform_data.{NAME}");

    let log = read_single_plan(terraform.apply().stdout).apply.unwrap();
    assert_eq!(log.completed[0].address.as_str(), address);

    let mut state = std::fs::read(terraform.get_directory().join("terraform.tfstate")).unwrap();
    let instances = StateDiffer::new(FingerprintKey::random(), None)
        .read_next_version(1, 0, &mut state)
        .unwrap()
        .instances
        .unwrap();
    assert_eq!(instances[0].0.as_str(), address);

    let text = terraform.run(&["plan"]).stdout;
    let stream = terraform.run(&["plan", "-json", "-out=plan"]).stdout;
    let json = terraform.run(&["show", "-json", "plan"]).stdout;
    let saved = std::fs::read(terraform.get_directory().join("plan")).unwrap();
    let plans = [saved, json.into(), text.into(), stream.into()].map(read_single_plan);
    for plan in &plans {
        let change = plan.changes.iter().exactly_one().unwrap();
        assert_eq!((change.action, change.address.as_str()), (Action::Replace, address.as_str()));
    }
    for plan in &plans[..3] {
        let facts = PlanFacts::new(plan, &FingerprintKey::random());
        let trigger = facts.changes[0].attributes.last().unwrap();
        assert!(trigger.path.starts_with("triggers_replace[\"\u{e19}\u{e49}"), "{:?}: {}", plan.format, trigger.path);
    }
    let source = PlanFacts::new(&plans[0], &FingerprintKey::random()).changes[0].get_annotations().source.clone();
    assert_eq!(source.unwrap().line, "m/main.tf:1");
}
