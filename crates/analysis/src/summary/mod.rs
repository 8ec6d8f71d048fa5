//! The result of the flow, which every output is made from.

mod command;
mod faults;
mod harm;
mod model;
mod runs;

pub use command::format_fix_command;
pub use faults::{Fault, FaultGroup, group_faults, list_faults, list_faults_at, list_faults_where};
pub use harm::Harm;
pub use model::*;
pub use runs::{Event, Replacement, RunRecord};
