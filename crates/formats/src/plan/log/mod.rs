//! Line-oriented input. Takes text plans, apply logs and `-json` streams, alone or inside the log of a CI job, and
//! returns one [`Plan`] for each command.
//!
//! Each line passes through these stages:
//!
//! 1. `clean` removes color codes.
//! 2. `prefix` splits off what a CI system or Terragrunt added, which selects the line's *channel*.
//! 3. `statement` and `marker` recognize the lines that give the output its structure.
//! 4. `quoted` discards the free-form text of diagnostics and provisioners.
//! 5. `text` and `diff`, or `stream` for JSON, decode the line.
//! 6. `builder` collects the statements into plans.
//!
//! At the end, `merge` combines the plans that the log shows more than once.

mod builder;
mod channel;
mod clean;
mod command;
mod diff;
mod diff_frame;
mod error_kind;
mod flat;
mod header;
mod heredoc;
mod lookahead;
mod marker;
mod merge;
mod prefix;
mod quoted;
mod reader;
mod statement;
mod stream;
mod text;
mod token;

pub use reader::{is_log, read_plans};
