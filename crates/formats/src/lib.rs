//! Decoders for the files of Terraform and OpenTofu. Each takes bytes and returns types, and none does I/O.
//!
//! [`content`] decompresses an object and detects its type. [`state`], [`lock`] and [`plan`] then decode it, and
//! [`config`] traces arguments through the configuration inside a saved plan.

mod address;
pub mod config;
pub mod content;
mod decompress;
mod error;
pub mod expansion;
mod json_scan;
pub mod limits;
pub mod lock;
mod path;
pub mod plan;
pub mod state;
mod value;

pub use address::{Address, IndexedInstance, InstanceKey, Level};
pub use error::ReadError;
pub use path::{Path, Step};
pub use value::Value;
