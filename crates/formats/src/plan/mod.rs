//! Plans and apply logs. Takes a saved plan, a JSON plan, a `-json` stream or text, and returns [`Plan`]s.

mod json;
mod log;
mod model;
mod normalize;
mod saved;
mod unchanged;

pub(super) use log::is_log;
pub use model::*;
pub(super) use saved::is_saved_plan;

use crate::ReadError;
use crate::json_scan::{self, JsonKind, TopLevelFields};

/// Decodes `unpacked`, the output of [`crate::content::unpack`]. A log has one plan for each Terragrunt unit, Atlantis
/// project or command in it.
pub fn read_plans(unpacked: &[u8]) -> Result<Vec<Plan>, ReadError> {
    if is_saved_plan(unpacked) {
        return Ok(vec![saved::read_plan(unpacked)?]);
    }
    let plans = match json_scan::classify_json(unpacked) {
        JsonKind::EncryptedPlan => return Err(ReadError::Encrypted),
        JsonKind::State => return Err(ReadError::malformed("the file is a state, not a plan")),
        JsonKind::Undecided => return TopLevelFields::new(unpacked).measure_object().and(Err(ReadError::Truncated)),
        JsonKind::Lock | JsonKind::Other => Vec::new(),
        JsonKind::Plan => {
            let (plan, rest) = json::read_plan(unpacked)?;
            [plan].into_iter().chain(log::read_plans(rest)?).collect()
        }
        JsonKind::NotOneObject => log::read_plans(unpacked)?,
    };
    if plans.is_empty() {
        Err(ReadError::malformed("the file contains no plan or apply log of Terraform or OpenTofu"))
    } else {
        Ok(plans)
    }
}
