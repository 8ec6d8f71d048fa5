//! Summaries written out by hand, for the outputs that are made from them.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tfchurn_analysis::diagnose::{Confidence, Diagnosis, Evidence, Fix};
use tfchurn_analysis::model::{Cause, Finding};
use tfchurn_analysis::summary::{FindingInterval, Replacement, Resource, Summary, Workspace};
use tfchurn_formats::Address;

/// A Monday, at 09:00 UTC.
pub const NOW: Timestamp = Timestamp::constant(1_790_586_000, 0);

pub fn days_ago(days: i64) -> Timestamp {
    NOW - SignedDuration::from_hours(24 * days)
}

/// A resource that has had `finding` for ten days.
pub fn build_resource(address: &str, finding: Option<Finding>, cause: Option<Cause>) -> Resource {
    let fix = Fix { summary: "Take the clock out of `triggers`.".into(), hcl: None, command: None };
    let is_recurring = finding == Some(Finding::Recurring);
    Resource {
        other_findings: Default::default(),
        former_diagnosis: None,
        address: Address::parse(address).unwrap(),
        replacements: if is_recurring { 4 } else { 1 },
        unconfirmed_replacements: 0,
        streak_started_at: None,
        streak: if is_recurring { 4 } else { 0 },
        findings: finding.into_iter().collect(),
        diagnosis: Diagnosis {
            cause,
            confidence: cause.map(|_| Confidence::Certain),
            evidence: cause
                .map(|_| Evidence::Recorded {
                    sentence: "`triggers.at` was new in each of 4 runs.".into(),
                    attribute: None,
                })
                .into_iter()
                .collect(),
            source: cause.map(|_| "main.tf:2".into()),
            fix: cause.map(|_| fix),
            ..Diagnosis::default()
        },
        last_replacement: Some(Replacement {
            at: days_ago(1),
            who: Some("ci@runner".into()),
            changed: vec![],
            unconfirmed: false,
        }),
        recent: serde_json::from_value(if is_recurring { ".RR?RR" } else { "..u..R" }.into()).unwrap(),
        finding_intervals: finding
            .map(|finding| FindingInterval { finding, since: days_ago(10), raised_at: None, until: None })
            .into_iter()
            .collect(),
    }
}

pub fn build_recurring(address: &str) -> Resource {
    build_resource(address, Some(Finding::Recurring), Some(Cause::VolatileValue))
}

pub fn build_follower(address: &str, finding: Finding, root: &str) -> Resource {
    let mut follower = build_resource(address, Some(finding), Some(Cause::Cascade));
    follower.diagnosis.root = Address::parse(root);
    follower
}

pub fn build_workspace(name: &str, mut resources: Vec<Resource>) -> Workspace {
    resources.sort_by(|a, b| a.address.cmp(&b.address));
    Workspace {
        state: format!("gs://states/{name}/default.tfstate"),
        runs: 6,
        replacements: resources.iter().map(|resource| resource.replacements).sum(),
        instances: Some(10),
        has_locks: true,
        history_from: Some(days_ago(20)),
        last_run_at: Some(days_ago(1)),
        resources,
        ..Workspace::default()
    }
}

pub fn build_summary(workspaces: impl IntoIterator<Item = Workspace>) -> Summary {
    let mut workspaces: Vec<_> = workspaces.into_iter().map(Arc::new).collect();
    workspaces.sort_by(|a, b| a.state.cmp(&b.state));
    Summary { workspaces, ..Summary::default() }
}

/// An address that is markup in HTML, Markdown, Slack and a metric's label.
pub const MARKUP: &str = r#"null_resource.a["<script>alert(1)</script> <!channel> \"q\" 'r' | `t` &amp; @here"]"#;

/// Serves `router` on loopback until the tests end, and returns its URL.
pub fn serve_router(router: axum::Router) -> String {
    tfchurn_testkit::block_on(async move {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        url
    })
}
