//! The JSON output, which lists the changes of all plans together.

use serde::{Serialize, Serializer};
use tfchurn_formats::Address;

use super::{ExplainedPlan, Explanation, Problem};

/// An item with the fields that say which plan it is from.
#[derive(Serialize)]
struct WithOrigin<'a, T> {
    #[serde(flatten)]
    item: T,
    state: Option<&'a str>,
    unit: Option<&'a str>,
    file: &'a str,
}

#[derive(Serialize)]
struct DeposedObject<'a> {
    address: &'a Address,
}

#[derive(Serialize)]
struct Output<'a> {
    changes: Vec<WithOrigin<'a, &'a super::ExplainedChange>>,
    deposed: Vec<WithOrigin<'a, DeposedObject<'a>>>,
    plans: &'a [ExplainedPlan],
    problems: &'a [Problem],
}

fn add_origin<T>(item: T, plan: &ExplainedPlan) -> WithOrigin<'_, T> {
    WithOrigin { item, state: plan.state.as_deref(), unit: plan.unit.as_deref(), file: &plan.file }
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut output = Output { changes: vec![], deposed: vec![], plans: &self.plans, problems: &self.problems };
        for plan in &self.plans {
            output.changes.extend(plan.changes.iter().map(|change| add_origin(change, plan)));
            output.deposed.extend(plan.deposed.iter().map(|address| add_origin(DeposedObject { address }, plan)));
        }
        output.serialize(serializer)
    }
}
