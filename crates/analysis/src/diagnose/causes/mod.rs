//! One rule for each [`Cause`]. `tainted.rs` is the smallest example.
//!
//! To add a cause:
//!
//! 1. Add a variant to [`Cause`], and variants for its sentences to [`Evidence`](super::Evidence). If a sentence is about
//!    an attribute, add it to `AttributeEvidence`, or return its path from `Evidence::get_attribute`.
//! 2. Add a module here with a `RULE`, and insert that into [`RULES`] by priority.
//! 3. Add plans that match and plans that must not to `tests/fixtures/causes/SLUG.txt`, and the cause to
//!    `test_causes!` in `crates/analysis/tests/analysis/causes.rs`.
//! 4. Run `TFCHURN_UPDATE=1 INSTA_UPDATE=always cargo test --test analysis causes::`, which writes the snapshot of its
//!    wording and its section of `docs/causes.md`.
//! 5. Give the cause a number in `src/store/records/schema.rs`, and increment `history::RULES_VERSION`, so that stored
//!    workspaces are analyzed again. Any change to a rule's results needs that increment too.
//! 6. If one plan is enough to show the cause, add it to the list in `explain/history.rs`.

pub(super) mod cascade;
mod config_change;
mod deferred_data;
mod deleted_outside;
mod external_drift;
mod index_shift;
mod key_rename;
mod machine_dependent;
mod never_sticks;
mod normalised_value;
mod owner_fight;
mod requested;
mod server_default;
mod tainted;
mod volatile_value;

use strum::EnumCount;

use super::Diagnosis;
use super::context::RuleContext;
use crate::model::Cause;

/// The detection of one cause, and its section in `docs/causes.md`.
pub struct Rule {
    pub cause: Cause,
    /// A description in a few words, which outputs show beside the slug.
    pub headline: &'static str,
    /// What happens, and why it repeats.
    pub explanation: &'static str,
    /// What `check` looks for.
    pub signal: &'static str,
    /// Similar situations that `check` must not match.
    pub false_positives: &'static str,
    pub fix: &'static str,
    /// Returns a diagnosis if the change has this cause. The caller sets [`Diagnosis::cause`].
    pub(super) check: fn(&RuleContext<'_, '_>) -> Option<Diagnosis>,
}

/// The rules by priority; the first match wins. Reasons that Terraform reports come first, then causes that repeat
/// whatever else changes, and edits last.
pub const RULES: [Rule; Cause::COUNT] = [
    tainted::RULE,
    requested::RULE,
    key_rename::RULE,
    index_shift::RULE,
    owner_fight::RULE,
    deleted_outside::RULE,
    volatile_value::RULE,
    cascade::RULE,
    deferred_data::RULE,
    machine_dependent::RULE,
    normalised_value::RULE,
    external_drift::RULE,
    never_sticks::RULE,
    server_default::RULE,
    config_change::RULE,
];

impl Cause {
    /// Returns the [`Rule::headline`] of this cause.
    pub fn get_headline(self) -> &'static str {
        RULES.iter().find(|rule| rule.cause == self).map_or("", |rule| rule.headline)
    }
}
