//! Extracts *facts* from states and plans: addresses, attribute paths, keyed fingerprints of values, and how values
//! differ. A fact never holds an attribute value, so it is safe to store.
//!
//! [`state::StateDiffer`] compares successive state versions, and [`PlanRecord::new`] reads a plan or an apply log.
//! Released databases hold fingerprints, so the way in which one is computed must not change.

mod annotations;
mod change;
mod fingerprint;
pub mod observations;
pub mod plan;
mod plan_record;
mod priority;
pub mod roles;
pub mod state;
mod value_class;
mod value_digest;

pub use annotations::{ChangeAnnotations, DiffKind, Normalization, ValueOrigin};
pub use change::{AttributeChange, Change, Side};
pub use fingerprint::{Fingerprint, FingerprintKey, generate_random_bytes};
pub use plan_record::{ApplyRecord, PlanMatchKeys, PlanRecord};
pub use value_class::ValueClass;
pub use value_digest::ValueDigest;

/// A time in Unix milliseconds, which is the precision of a source's listing.
pub type Millis = i64;
