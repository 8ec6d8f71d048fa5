//! The keys and tags of format 2. To store another type, add its list here and a sample to the golden test.

use tfchurn_analysis::diagnose::{Confidence, Diagnosis, Evidence, Fix};
use tfchurn_analysis::facts::observations::{AccountHint, AccountObservation, Observation, PlanHint, Workload};
use tfchurn_analysis::facts::plan::PlanFacts;
use tfchurn_analysis::facts::state::{Delta, Identity, InstanceDigest, Snapshot, StateFacts};
use tfchurn_analysis::facts::{
    ApplyRecord, AttributeChange, Change, ChangeAnnotations, DiffKind, Fingerprint, Normalization, PlanMatchKeys,
    PlanRecord, Side, ValueClass, ValueDigest, ValueOrigin,
};
use tfchurn_analysis::history::CompactedTotals;
use tfchurn_analysis::model::{Cause, Finding};
use tfchurn_analysis::summary::{FindingInterval, Outcome, RecentOutcomes, Replacement, Resource};
use tfchurn_formats::config::Location;
use tfchurn_formats::plan::{Action, PlanFormat, Reason, Scope};

use super::codec::{self, Decode, DecodeError, Encode, V2};
use super::macros::{self, record, record_as, record_enum};
use crate::source::poll::SweepState;
use crate::source::{Operation, Version, WorkspaceListing};

// Values and their changes.

record_as!(Fingerprint as u64, |fingerprint| fingerprint.0, Self);
record!(ValueDigest { 1 => exact, 2 => normalized } optional { 3 => class });
record_enum!(ValueClass {
    1 => Plain, 2 => Zero, 3 => True, 4 => Number, 5 => Date, 6 => Version, 7 => Hash, 8 => Build, 9 => Uuid,
    10 => Time, 11 => Token, 12 => Crlf, 13 => Path,
});
record_enum!(Side { 1 => Absent, 2 => Unknown, 3 => Hidden, 4 => Known(digest) });
record!(AttributeChange { 1 => path } optional { 2 => before, 3 => after, 4 => forces_replacement, 5 => annotations });
record!(Change { 1 => address, 2 => action } optional {
    3 => reason, 4 => moved_from, 5 => keeps_object, 6 => instance_fingerprint, 7 => attributes, 8 => dependencies, 9 => annotations,
});
record_enum!(Action {
    1 => Replace, 2 => Update, 3 => Create, 4 => Delete, 5 => Forget, 6 => Move, 7 => Import, 8 => Other,
});
record_enum!(Reason {
    1 => Tainted, 2 => Requested, 3 => CannotUpdate, 4 => Triggered, 5 => NotInConfiguration, 6 => WrongRepetition,
    7 => IndexOutOfRange, 8 => KeyNotInMap, 9 => ConfigurationUnknown, 10 => DependencyPending, 11 => Other,
});
record!(ChangeAnnotations {} optional {
    1 => diff_kind, 2 => origin, 3 => is_origin_guessed, 4 => source, 5 => reverts_drift, 6 => is_list_member, 7 => is_inexact, 8 => removed_values,
    9 => added_values, 10 => object_fingerprint,
});
record_enum!(DiffKind {
    1 => Equivalent(normalization), 2 => CarriageReturns, 3 => DifferentRoot, 4 => EntriesRemoved, 5 => EntriesAdded, 6 => Differs(class),
});
record_enum!(Normalization {
    1 => Whitespace, 2 => Case, 3 => Json, 4 => Order, 5 => Notation, 6 => Qualification, 7 => ProjectNumber,
    8 => Alias,
});
record_enum!(ValueOrigin {
    1 => Resource(address), 2 => DeferredRead(address), 3 => ConflictingResource(address), 4 => RenamedAddress(address), 5 => VolatileFunction(function),
    6 => MachineDependent(function),
});
record!(Location { 1 => line } optional { 2 => module });

// States.

record!(StateFacts { 1 => lineage, 2 => serial } optional { 3 => deltas, 4 => instances });
record!(Delta { 1 => address } optional {
    2 => before, 3 => after, 4 => deposed, 5 => id_changed, 6 => attributes, 7 => dependencies,
});
record!(Identity {} optional { 1 => instance_fingerprint, 2 => id, 3 => is_id_global, 4 => identity_attributes, 5 => tainted, 6 => observations });
record!(Snapshot { 1 => sequence, 2 => instances } optional { 3 => recently_destroyed });
record!(InstanceDigest { 1 => address, 2 => identity, 3 => leaves } optional {
    4 => deposed, 5 => dependencies, 6 => id_component_paths,
});
record_enum!(Observation { 1 => DefaultServiceAccount(observation) });
record!(AccountObservation { 1 => workload, 2 => is_default } optional { 3 => pool, 4 => probably_managed_elsewhere });
record_enum!(Workload {
    1 => Pool, 2 => DefaultPool, 3 => InlinePool(index), 4 => Autopilot, 5 => AutoProvisioning, 6 => Instance,
    7 => Template,
});

// Plans and apply logs.

record!(PlanRecord {} optional {
    1 => plan, 2 => log, 3 => prior_state, 4 => planned_at, 5 => prior_instances, 6 => recreated_addresses, 7 => drifted_addresses,
});
record!(PlanMatchKeys {} optional { 1 => unit, 2 => state, 3 => lineage, 4 => instance_fingerprints, 5 => executed_at });
record!(PlanFacts { 1 => form, 2 => scope, 3 => changes } optional { 4 => incomplete, 5 => hints });
record_enum!(PlanFormat { 1 => Stream, 2 => Text, 3 => Json, 4 => Saved });
record_enum!(Scope { 1 => Full, 2 => Targeted, 3 => RefreshOnly });
record!(ApplyRecord { 1 => succeeded, 2 => completed_actions } optional {
    3 => span, 4 => declined, 5 => partial, 6 => prior_instances, 7 => created_instances,
});
record_enum!(PlanHint { 1 => DefaultServiceAccount(hint) });
record!(AccountHint { 1 => block, 2 => workload, 3 => location } optional {
    4 => is_set, 5 => passed_at, 6 => uses_custom_account, 7 => empty_values,
});

// Results of the analysis.

record!(CompactedTotals { 1 => through, 2 => history_from, 3 => runs, 4 => runs_with_plans } optional {
    5 => resources, 6 => activity,
});
record!(Resource { 1 => address, 2 => replacements, 3 => streak, 4 => diagnosis, 5 => recent } optional {
    6 => unconfirmed_replacements, 7 => streak_started_at, 8 => findings, 9 => other_findings, 10 => former_diagnosis,
    11 => last_replacement, 12 => finding_intervals,
});
record!(Replacement { 1 => at } optional { 2 => who, 3 => changed, 4 => unconfirmed });
record!(FindingInterval { 1 => finding, 2 => since } optional { 3 => raised_at, 4 => until });
record_enum!(Outcome { 1 => Replaced, 2 => Updated, 3 => Untouched, 4 => Skipped, 5 => Planned });
record_as!(RecentOutcomes as Vec<Outcome>, |recent| recent.iter().collect(), Self::from_iter);
record_enum!(Finding {
    1 => Recurring, 2 => Frequent, 3 => PendingReplacement, 4 => PerpetualDiff, 5 => Drift, 6 => DefaultServiceAccount,
    7 => StuckLock,
});
record!(Diagnosis {} optional {
    1 => cause, 2 => confidence, 3 => evidence, 4 => forced_by, 5 => root, 6 => shifted, 7 => source, 8 => module,
    9 => intended, 10 => keeps_object, 11 => fix, 12 => is_edited,
});
record_enum!(Cause {
    1 => NormalisedValue, 2 => ServerDefault, 3 => VolatileValue, 4 => MachineDependent, 5 => DeferredData,
    6 => NeverSticks, 7 => OwnerFight, 8 => ExternalDrift, 9 => IndexShift, 10 => ConfigChange, 11 => KeyRename,
    12 => Cascade, 13 => Tainted, 14 => DeletedOutside, 15 => Requested,
});
record_enum!(Confidence { 1 => Likely, 2 => Certain });
record!(Fix { 1 => summary } optional { 2 => hcl, 3 => command });
// Evidence is stored as rendered text, so that a rule can change its variants without a new format.
record_as!(
    Evidence as (String, Option<String>),
    |evidence| (evidence.to_string(), evidence.get_attribute().map(str::to_owned)),
    |(sentence, attribute)| Self::Recorded { sentence, attribute }
);

// Listings.

record_as!(Box<str> as String, |text| text.to_string(), Self::from);
record!(Version { 1 => id, 2 => created, 3 => sequence, 4 => size } optional { 5 => ended, 6 => details });
record!(Operation { 1 => id, 2 => started, 3 => sequence, 4 => size } optional { 5 => ended, 6 => details });
record!(WorkspaceListing { 1 => states, 2 => operations, 3 => listed_at });
record!(SweepState { 1 => swept_at, 2 => polls_since_sweep, 3 => version_count, 4 => live_version_count } optional {
    5 => objects_digest, 6 => live_objects_digest,
});
