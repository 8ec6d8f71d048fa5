//! Tests through the binary, in one executable so that they link once.

mod chart;
mod checks;
mod delivery;
mod explain;
mod fixes;
mod layers;
mod metrics;
mod monitoring;
mod read_model;
mod records;
mod released;
mod render;
mod report;
mod retained_objects;
mod sample;
mod service;
mod source_conformance;
mod web;
