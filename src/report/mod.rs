//! The weekly report: what it holds, its formats, and its delivery.

mod channels;
mod formats;
mod model;
mod schedule;
mod slack;

pub use channels::{Channel, Destinations};
pub use model::{Report, Totals};
pub use schedule::schedule_reports;
