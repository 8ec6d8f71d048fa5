//! The series that alerts use: one for each root cause.

use itertools::Itertools;
use jiff::Timestamp;
use tfchurn_analysis::model::Finding;
use tfchurn_analysis::summary::{Fault, Workspace};
use tfchurn_formats::Address;

use super::families::{Families, Family, format_bool, to_unix_seconds};
use super::load::CountedFinding;
use crate::config::Settings;
use crate::render::WorkspaceNames;

/// Hosted Prometheus services reject longer label values.
const MAX_LABEL_BYTES: usize = 1000;

/// A fault, or a finding of the workspace itself, which has no address.
struct OpenFinding<'a> {
    workspace: &'a Workspace,
    kind: Finding,
    fault: Option<&'a Fault<'a>>,
    is_muted: bool,
}

impl OpenFinding<'_> {
    fn get_identity_labels(&self) -> [(&str, &str); 3] {
        let address = self.fault.map_or("", |fault| fault.address);
        [("state", &self.workspace.state), ("address", address), ("kind", self.kind.into())]
    }

    fn get_start_time(&self) -> Option<Timestamp> {
        self.fault.map(|fault| fault.since).or(self.workspace.lock.as_ref().map(|lock| lock.since))
    }

    fn format_url(&self, names: &WorkspaceNames) -> Option<String> {
        match self.fault {
            Some(fault) => names.format_resource_url(&self.workspace.state, fault.address),
            None => names.format_workspace_url(&self.workspace.state),
        }
    }

    /// The labels whose values may change while the finding holds.
    fn get_info_labels(
        &self,
        names: &WorkspaceNames,
        settings: &Settings,
        now: Timestamp,
    ) -> Vec<(&'static str, String)> {
        let mut labels = vec![
            ("intended", format_bool(self.fault.is_some_and(|fault| fault.get_diagnosis().intended)).into()),
            ("dormant", format_bool(self.workspace.is_dormant(&settings.thresholds, now)).into()),
        ];
        if let Some(fault) = self.fault {
            let diagnosis = fault.get_diagnosis();
            let fix = fault.get_fix().map_or("", |fix| &fix.summary);
            let command = fault.get_fix().and_then(|fix| fix.command.clone());
            labels.extend([
                ("cause", diagnosis.cause.map_or("unknown", Into::into).into()),
                ("harm", fault.harm.to_string()),
                ("resource", format_type_and_name(fault.address)),
                ("signature", fault.format_signature()),
                ("source", diagnosis.source.clone().unwrap_or_default()),
                ("fix", fix[..fix.floor_char_boundary(MAX_LABEL_BYTES)].into()),
                // A truncated command would be wrong.
                ("command", command.filter(|command| command.len() <= MAX_LABEL_BYTES).unwrap_or_default()),
                ("unconfirmed", if fault.is_unconfirmed() { "true" } else { "" }.into()),
            ]);
        } else if let Some(lock) = &self.workspace.lock {
            labels.push(("who", lock.who.clone()));
        }
        labels.extend(self.format_url(names).map(|url| ("url", url)));
        labels
    }
}

/// What alerts are grouped by. Unlike the signature, it follows from the address alone, so no late plan changes it.
fn format_type_and_name(address: &str) -> String {
    // An index shift may be named after a module call.
    Address::parse(address)
        .map_or_else(|| address.into(), |parsed| format!("{}.{}", parsed.resource_type(), parsed.name()))
}

/// `faults` has the worst first. `omitted_faults` are further ones, which are only counted.
pub fn add_series(
    families: &mut Families,
    workspaces: &[&Workspace],
    faults: &[Fault<'_>],
    omitted_faults: &[CountedFinding],
    names: &WorkspaceNames,
    settings: &Settings,
    now: Timestamp,
) {
    let workspace_findings = workspaces.iter().flat_map(|workspace| {
        workspace.findings.iter().map(move |&kind| {
            let is_muted = settings.get_policy().find_mute(&workspace.state, &[], kind, None, now).is_some();
            OpenFinding { workspace, kind, fault: None, is_muted }
        })
    });
    let resource_findings = faults.iter().map(|fault| OpenFinding {
        workspace: fault.workspace,
        kind: fault.kind,
        fault: Some(fault),
        is_muted: fault.mute.is_some(),
    });
    let (muted, unmuted): (Vec<_>, Vec<_>) =
        resource_findings.chain(workspace_findings).partition(|finding| finding.is_muted);
    let (omitted_muted, omitted_unmuted): (Vec<_>, Vec<_>) = omitted_faults.iter().partition(|fault| fault.is_muted);

    let help = "Findings that hold and are not muted, whatever the cap on series.";
    add_counts(families.add_gauge("tfchurn_findings", help), &unmuted, &omitted_unmuted);
    let help = "Findings that hold and are muted.";
    add_counts(families.add_gauge("tfchurn_muted_findings", help), &muted, &omitted_muted);

    let total = unmuted.len() + omitted_unmuted.len();
    let exported: Vec<_> = (unmuted.into_iter().enumerate())
        .filter(|(rank, finding)| *rank < settings.metrics.max_resources || finding.fault.is_none())
        .map(|(_, finding)| finding)
        .collect();
    families
        .add_gauge("tfchurn_omitted_findings", "Findings that have no series because of metrics.max_resources.")
        .add_series([], (total - exported.len()) as u64);
    families
        .add_gauge("tfchurn_finding", "1 while a finding holds and is not muted. A cascade or an index shift is one.")
        .add_each(&exported, OpenFinding::get_identity_labels, |_| Some(1));
    let mut info =
        families.add_gauge("tfchurn_finding_info", "Always 1. The labels hold what may change about a finding.");
    for finding in &exported {
        let labels = finding.get_info_labels(names, settings, now);
        info.add_series(
            finding.get_identity_labels().into_iter().chain(labels.iter().map(|(name, text)| (*name, text.as_str()))),
            1,
        );
    }
    families.add_gauge("tfchurn_finding_followers", "Further resources that share the finding's root cause.").add_each(
        &exported,
        OpenFinding::get_identity_labels,
        |finding| finding.fault.map(|fault| fault.followers.len() as u64),
    );
    families
        .add_gauge(
            "tfchurn_finding_since_timestamp_seconds",
            "The first run that counts towards the finding, or when the lock was taken.",
        )
        .add_each(&exported, OpenFinding::get_identity_labels, |finding| finding.get_start_time().map(to_unix_seconds));
}

fn add_counts(mut family: Family<'_>, findings: &[OpenFinding<'_>], omitted: &[&CountedFinding]) {
    let keys = findings.iter().map(|finding| (finding.workspace.state.as_str(), finding.kind));
    let keys = keys.chain(omitted.iter().map(|fault| (fault.state.as_str(), fault.kind)));
    for (count, (state, kind)) in keys.sorted_unstable().dedup_with_count() {
        family.add_series([("state", state), ("kind", kind.into())], count as u64);
    }
}
