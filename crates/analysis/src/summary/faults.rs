//! Faults: findings grouped by root cause. A cascade or an index shift is one fault, however many resources it has.

mod members;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::Timestamp;

use self::members::{GroupKey, Member, get_diagnosis, group_by_root};
use super::{FindingInterval, Harm, Outcome, RecentOutcomes, Resource, Workspace};
use crate::diagnose::{Diagnosis, Fix};
use crate::model::{Cause, Finding};
use crate::policy::{Mute, Policy};

/// One root cause in one workspace. The combination of state, `address` and `kind` is unique.
#[derive(Debug, Clone)]
pub struct Fault<'a> {
    pub workspace: &'a Workspace,
    /// The most severe finding among its resources.
    pub kind: Finding,
    /// The name that alerts use: the root's address, without its key where several instances share the fault.
    pub address: &'a str,
    /// The resource whose diagnosis explains the fault. The root of a cascade may have no finding of its own.
    pub lead: &'a Resource,
    /// The other resources, sorted by address.
    pub followers: Vec<&'a Resource>,
    /// The most severe harm among its resources.
    pub harm: Harm,
    pub since: Timestamp,
    /// The workspace has had no run for longer than `thresholds.dormant`.
    pub is_dormant: bool,
    pub mute: Option<&'a Mute>,
    diagnosis: &'a Diagnosis,
}

impl<'a> Fault<'a> {
    /// Returns `lead`, then `followers`.
    pub fn list_resources(&self) -> impl Iterator<Item = &'a Resource> + '_ {
        std::iter::once(self.lead).chain(self.followers.iter().copied())
    }

    /// Returns the diagnosis of `lead` for this fault, which may differ from that of its first finding.
    pub fn get_diagnosis(&self) -> &'a Diagnosis {
        self.diagnosis
    }

    /// Sums the confirmed replacements of its resources.
    pub fn count_replacements(&self) -> u64 {
        self.list_resources().map(|resource| resource.replacements).sum()
    }

    pub fn count_unconfirmed_replacements(&self) -> u64 {
        self.list_resources().map(|resource| resource.unconfirmed_replacements).sum()
    }

    /// Whether some of the replacements behind its finding are known only from plans.
    pub fn is_unconfirmed(&self) -> bool {
        let is_planned = |resource: &Resource| {
            let depth = if resource.streak > 1 { resource.streak as usize } else { RecentOutcomes::MAX_RUN_COUNT };
            let replacements = resource.recent.iter().rev().filter(|outcome| outcome.extends_streak());
            replacements.take(depth).any(|outcome| outcome == Outcome::Planned)
        };
        matches!(self.kind, Finding::Recurring | Finding::Frequent) && is_planned(self.lead)
    }

    /// Whether a pending plan would destroy data. A deliberate edit can do that by accident, but `-replace` cannot.
    pub fn is_pending_data_loss(&self) -> bool {
        self.kind == Finding::PendingReplacement
            && self.harm == Harm::Data
            && self.diagnosis.cause != Some(Cause::Requested)
    }

    /// Returns the fix of the diagnosis. A deliberate edit has none, so a pending data loss gets general advice.
    pub fn get_fix(&self) -> Option<&'a Fix> {
        static DATA_LOSS_ADVICE: LazyLock<Fix> = LazyLock::new(|| Fix {
            summary:
                "Do not apply this plan unless the data may be lost. Undo the edit that forces the replacement, or \
                      take a backup and plan the migration."
                    .into(),
            ..Fix::default()
        });
        self.diagnosis.fix.as_ref().or_else(|| self.is_pending_data_loss().then(|| &*DATA_LOSS_ADVICE))
    }

    /// Whether the change is deliberate, so that `alerts/rules.yaml` raises no alert for it.
    pub fn is_intended(&self) -> bool {
        self.diagnosis.intended && !self.is_pending_data_loss()
    }

    /// Whether headlines count this fault. That is true for every fault that raises an alert.
    pub fn needs_attention(&self) -> bool {
        self.mute.is_none() && !self.is_intended()
    }

    /// Returns a key that is equal for this fault in all workspaces that use the same module or the same address.
    pub fn format_signature(&self) -> String {
        let address = &self.lead.address;
        match &self.get_diagnosis().module {
            Some(module) => format!("{module} {}.{}", address.resource_type(), address.name()),
            None => address.block(),
        }
    }

    /// Returns a key that sorts the most severe fault first.
    pub fn get_rank(&self) -> impl Ord + use<> {
        (self.get_severity(), Reverse(self.count_replacements()))
    }

    fn get_severity(&self) -> impl Ord + use<> {
        // Replacements sort before in-place updates, whatever their harm.
        (
            self.mute.is_some(),
            self.is_intended(),
            self.is_dormant,
            !self.kind.is_replacement(),
            Reverse(self.harm),
            self.kind,
        )
    }
}

/// Returns the faults that hold now, most severe first. `stuck-lock` is a finding of the workspace, not a fault.
pub fn list_faults<'a>(workspace: &'a Workspace, policy: Policy<'a>, now: Timestamp) -> Vec<Fault<'a>> {
    list_faults_where(workspace, policy, now, |interval| interval.until.is_none())
}

/// Returns the faults that held at `time`. Mutes and dormancy are evaluated at `now`.
pub fn list_faults_at<'a>(
    workspace: &'a Workspace,
    policy: Policy<'a>,
    now: Timestamp,
    time: Timestamp,
) -> Vec<Fault<'a>> {
    list_faults_where(workspace, policy, now, |interval| interval.is_open_at(time))
}

/// Returns the faults of the finding intervals that satisfy `is_selected`, most severe first.
pub fn list_faults_where<'a>(
    workspace: &'a Workspace,
    policy: Policy<'a>,
    now: Timestamp,
    is_selected: impl Fn(&FindingInterval) -> bool,
) -> Vec<Fault<'a>> {
    let mut members = Vec::new();
    for resource in &workspace.resources {
        let intervals = resource.finding_intervals.iter().filter(|interval| is_selected(interval));
        members.extend(intervals.map(|interval| Member::new(workspace, resource, interval)));
    }
    // Instances of one block can have different causes, but only one fault can use the block's address. A root without
    // an instance key has priority, then an index shift.
    let groups = group_by_root(workspace, members).into_iter().sorted_by_cached_key(|(key, members)| {
        (members.iter().all(|member| member.root.as_str() != key.address), key.cause != Some(Cause::IndexShift))
    });
    let (mut faults, mut used_addresses) = (Vec::new(), BTreeSet::new());
    for (GroupKey { address: shared_address, cause, .. }, mut members) in groups {
        members.sort_by_key(|member| {
            (member.cause != cause, member.resource.findings.is_empty(), !member.is_root(), member.interval.finding)
        });
        let first = &members[0];
        let kind = members.iter().map(|member| member.interval.finding).fold(first.interval.finding, Finding::min);
        let is_shared = cause == Some(Cause::IndexShift)
            || kind == Finding::Frequent
            || members.iter().any(|member| member.root != first.root)
            || first.root.as_str() == shared_address;
        let address = if is_shared && used_addresses.insert((kind, shared_address)) {
            shared_address
        } else {
            first.root.as_str()
        };
        let lead = first.root_resource.filter(|_| first.cause.is_some()).unwrap_or(first.resource);
        let diagnosis = get_diagnosis(lead, first.interval);
        let resources = members.iter().map(|member| member.resource).filter(|other| other.address != lead.address);
        let mut followers = resources.collect_vec();
        followers.sort_by_key(|follower| &follower.address);
        followers.dedup_by_key(|follower| &follower.address);
        let harms = members.iter().map(Member::get_harm);
        // Muting one instance of a block must not hide the others.
        let find_mute = |member: &Member<'_>| {
            policy.find_mute(&workspace.state, &[address, member.root.as_str()], kind, diagnosis.cause, now)
        };
        faults.push(Fault {
            workspace,
            kind,
            address,
            lead,
            followers,
            harm: harms.fold(Harm::Local, Harm::max),
            since: members.iter().map(|member| member.interval.since).fold(first.interval.since, Timestamp::min),
            is_dormant: workspace.is_dormant(policy.thresholds, now),
            diagnosis,
            mute: find_mute(first).filter(|_| members[1..].iter().all(|member| find_mute(member).is_some())),
        });
    }
    faults.sort_by_cached_key(|fault| (fault.get_rank(), fault.address));
    faults
}

/// The same fault in one or more workspaces or module instances, most severe first. Never empty.
pub type FaultGroup<'a> = Vec<Fault<'a>>;

/// Groups faults across workspaces, the most severe group first.
pub fn group_faults<'a>(faults: impl IntoIterator<Item = Fault<'a>>) -> Vec<FaultGroup<'a>> {
    let mut groups: foldhash::HashMap<_, FaultGroup<'a>> = foldhash::HashMap::default();
    for fault in faults {
        let (diagnosis, mute_reason) = (fault.get_diagnosis(), fault.mute.map(|mute| mute.reason.as_str()));
        let key = (fault.kind, diagnosis.cause, fault.is_intended(), mute_reason, fault.format_signature());
        groups.entry(key).or_default().push(fault);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.iter_mut().for_each(|group| group.sort_by_cached_key(Fault::get_rank));
    groups.sort_by_cached_key(|group| {
        let (first, replacements) = (&group[0], group.iter().map(Fault::count_replacements).sum::<u64>());
        (
            first.get_severity(),
            Reverse(replacements),
            Reverse(group.len()),
            first.address,
            first.workspace.state.as_str(),
        )
    });
    groups
}
