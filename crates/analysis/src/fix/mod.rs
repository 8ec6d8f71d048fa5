//! Writes the `moved` blocks that take a counted block to `for_each`. Nothing here does I/O.
//!
//! A *counted block* is a resource or a module call whose instances are keyed by index. A *slot* is one of those
//! instances, and a *column* is one attribute across all slots. `tfchurn fix` reads the columns from a state, and
//! `explain` from a plan. Both then use [`keys`] and [`hcl`].
//!
//! The blocks use full addresses and go in the root module: inside a module they would apply to each of its callers.

mod attributes;
pub mod block;
pub mod hcl;
mod instances;
pub mod keys;
pub mod leaves;
mod live;
mod notes;
pub mod printable;
mod target;

pub use instances::DecodedState;
pub use live::{LiveBlock, LiveMoves};
