use tfchurn_formats::plan::Action;

use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::{Diagnosis, Evidence};
use crate::facts::ValueOrigin;
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::KeyRename,
    headline: "the same object under a new address",
    explanation: "Terraform knows an object by its address. After a block, a module or a `for_each` key is renamed, \
                  or `count` becomes `for_each`, it destroys the object and creates it again.",
    signal: "One plan destroys and creates a resource of one type with the same name, or with the same arguments.",
    false_positives: "A destroy and a create of different objects. A `moved` block, which destroys nothing.",
    fix: "Add `moved` blocks, which `tfchurn explain` writes, or run `terraform state mv`.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let Some(ValueOrigin::RenamedAddress(other_address)) = &context.change.get_annotations().origin else {
        return None;
    };
    let (old, new) = if context.change.action == Action::Delete {
        (context.get_address(), other_address)
    } else {
        (other_address, context.get_address())
    };
    let diagnosis = Diagnosis::new(true, Evidence::Renamed { old: old.clone(), new: new.clone() });
    Some(diagnosis.with_fix("Add a `moved` block for each old address, so that Terraform keeps the object.", None))
}
