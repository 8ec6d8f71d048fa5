//! The read model: the result of each workspace's analysis, stored as rows (`migrations/0005_read_model.sql`).
//!
//! [`write`] replaces the rows of one workspace. `workspaces` queries one workspace, and `fleet` queries all of them
//! a page at a time. Nothing is cached.

mod columns;
mod fault_members;
mod fleet;
mod workspaces;
pub mod write;

pub use fleet::{FleetQuery, FleetReader, ResourceOrder, TopResources};
pub use workspaces::StoredWorkspace;
