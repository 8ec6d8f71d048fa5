//! The analysis behind tfchurn: from decoded states and plans to runs, replacements, findings and causes.
//!
//! Every function is pure. A module imports only the modules before it in this list:
//!
//! ```text
//! model, text, policy, facts, diagnose, summary, link, history, fix, explain
//! ```

pub mod diagnose;
pub mod explain;
pub mod facts;
pub mod fix;
pub mod history;
pub mod link;
pub mod model;
pub mod policy;
pub mod summary;
pub mod text;
