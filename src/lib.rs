//! Finds the resources that Terraform and OpenTofu replace on every run, says why, and how to stop it.
//!
//! This crate is the service around `tfchurn_formats` and `tfchurn_analysis`, and does all the I/O. [`jobs`] reads a
//! [`source`] into the [`store`], the outputs query the store, and [`cli`] has one file per command. A module imports
//! only the modules before it in this list:
//!
//! ```text
//! config, source, store, jobs, render, metrics, report, web, cli
//! ```
//!
//! `docs/design.md` has a glossary, the schema and a diagram.

// These macros panic when the output pipe is closed.
#![deny(clippy::print_stderr, clippy::print_stdout)]

pub mod cli;
pub mod config;
pub mod jobs;
pub mod metrics;
pub mod render;
pub mod report;
pub mod source;
pub mod store;
pub mod web;
