//! Tests of the public API. None of them needs the service.

mod causes;
mod default_service_account;
mod evidence;
mod fact_limits;
mod faults;
mod history;
mod identifiers;
mod moved_blocks;
mod plan_facts;
mod retained_objects;
mod state_only;
