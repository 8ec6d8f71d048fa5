//! The check that the plan targets share.

use tfchurn_formats::content::{self, ContentType};
use tfchurn_formats::plan;

/// Decodes `bytes` as a scan does, and asserts the invariants that the analysis relies on.
pub fn read_plans(bytes: &[u8]) {
    content::may_be_relevant(bytes);
    let Ok(unpacked) = content::unpack(bytes) else { return };
    let content = content::detect_content_type(&unpacked);
    for plan in plan::read_plans(&unpacked).into_iter().flatten() {
        assert!(matches!(content, ContentType::Plan | ContentType::Unrelated));
        assert!(plan.changes.is_sorted_by(|a, b| a.address < b.address));
        assert!(plan.prior_instances.is_sorted_by(|a, b| a.0 < b.0));
        assert!(plan.changes.iter().all(|change| !change.address.is_data()));
    }
}
