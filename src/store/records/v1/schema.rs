//! The names of format 1. They are frozen: a new field of a domain type is `optional` here, or gets a fixed value.

use jiff::Timestamp;
use tfchurn_analysis::diagnose::{Confidence, Diagnosis, Evidence, Fix};
use tfchurn_analysis::facts::observations::{AccountHint, AccountObservation, Observation, PlanHint, Workload};
use tfchurn_analysis::facts::plan::PlanFacts;
use tfchurn_analysis::facts::state::{Delta, Identity, InstanceDigest, Snapshot, StateFacts};
use tfchurn_analysis::facts::{
    ApplyRecord, AttributeChange, Change, ChangeAnnotations, DiffKind, Fingerprint, Normalization, PlanMatchKeys,
    PlanRecord, Side, ValueClass, ValueDigest, ValueOrigin,
};
use tfchurn_analysis::history::{CompactedTotals, LedgerHeader, LockEntry, SkipReason, StateEntry};
use tfchurn_analysis::model::{Cause, Finding};
use tfchurn_analysis::summary::{
    Event, FindingInterval, HeldLock, Outcome, RecentOutcomes, Replacement, Resource, RunRecord, Workspace,
    WorkspaceNotice,
};
use tfchurn_formats::config::{Location, redact_module, redact_source_line};
use tfchurn_formats::lock::Lock;
use tfchurn_formats::plan::{Action, PlanFormat, Reason, Scope};

use super::{Ledger, V1};
use crate::store::records::codec::{self, Decode, DecodeError};
use crate::store::records::macros::{self, decode_enum, decode_struct};

// Values and their changes.

decode_struct!(V1, ValueDigest { "exact" => exact, "bare" => normalized, "shape" => class });
decode_enum!(V1, ValueClass {
    "plain" => Plain, "zero" => Zero, "true" => True, "number" => Number, "date" => Date, "version" => Version,
    "hash" => Hash, "build" => Build, "uuid" => Uuid, "time" => Time, "token" => Token, "crlf" => Crlf, "path" => Path,
});
decode_enum!(V1, Side { "absent" => Absent, "unknown" => Unknown, "hidden" => Hidden, "known" => Known(digest) });
decode_struct!(V1, AttributeChange { "path" => path } optional {
    "before" => before, "after" => after, "forces" => forces_replacement, "clues" => annotations,
});
decode_struct!(V1, Change { "address" => address, "action" => action } optional {
    "reason" => reason, "moved_from" => moved_from, "keeps_object" => keeps_object, "sighting" => instance_fingerprint,
    "attributes" => attributes, "dependencies" => dependencies, "clues" => annotations,
});
decode_enum!(V1, Action {
    "replace" => Replace, "update" => Update, "create" => Create, "delete" => Delete, "forget" => Forget,
    "move" => Move, "import" => Import, "other" => Other,
});
decode_enum!(V1, Reason {
    "tainted" => Tainted, "requested" => Requested, "cannot-update" => CannotUpdate, "triggered" => Triggered,
    "not-in-configuration" => NotInConfiguration, "wrong-repetition" => WrongRepetition,
    "index-out-of-range" => IndexOutOfRange, "key-not-in-map" => KeyNotInMap,
    "configuration-unknown" => ConfigurationUnknown, "dependency-pending" => DependencyPending, "other" => Other,
});
decode_struct!(V1, ChangeAnnotations {} optional {
    "relation" => diff_kind, "link" => origin, "guessed" => is_origin_guessed, "source" => source, "undoes_drift" => reverts_drift,
    "member" => is_list_member, "inexact" => is_inexact, "lost" => removed_values, "gained" => added_values, "object" => object_fingerprint,
});
decode_enum!(V1, DiffKind {
    "respelled" => Equivalent(normalization), "carriage-returns" => CarriageReturns, "other-root" => DifferentRoot,
    "shrinks" => EntriesRemoved, "grows" => EntriesAdded, "differs" => Differs(class),
});
decode_enum!(V1, Normalization {
    "whitespace" => Whitespace, "case" => Case, "json" => Json, "order" => Order, "notation" => Notation,
    "qualification" => Qualification, "project-number" => ProjectNumber, "alias" => Alias,
});
decode_enum!(V1, ValueOrigin {
    "resource" => Resource(address), "read" => DeferredRead(address), "rival" => ConflictingResource(address), "twin" => RenamedAddress(address),
    "volatile" => VolatileFunction(function), "machine" => MachineDependent(function),
});
decode_struct!(V1, Location { "line" => line } optional { "module" => module } => redact_location(line, module));

// States and locks.

decode_struct!(V1, Ledger { "states" => states, "locks" => locks } optional {
    "carried" => compacted, "thinned_through" => thinned_through, "since" => since, "horizon" => read_watermark,
    "deleted_at" => deleted_at,
} => Self { header: LedgerHeader { compacted, thinned_through, since, read_watermark, deleted_at }, states, locks });
decode_struct!(V1, StateEntry {
    "generation" => sequence, "created" => created, "baseline" => is_baseline, "facts" => facts,
});
decode_struct!(V1, LockEntry { "generation" => sequence, "created" => created, "ended" => ended, "lock" => lock });
decode_struct!(V1, Lock { "Operation" => operation, "Who" => who } optional { "requested_at" => requested_at });
decode_enum!(V1, SkipReason {
    "Undecodable" => Undecodable(message), "Gone" => NotFound, "Refused" => Disallowed, "Denied" => Denied(message),
});
decode_struct!(V1, StateFacts { "lineage" => lineage, "serial" => serial, "deltas" => deltas } optional {
    "census" => instances,
});
decode_struct!(V1, Delta { "address" => address } optional {
    "before" => before, "after" => after, "deposed" => deposed, "renamed" => id_changed, "attributes" => attributes,
    "dependencies" => dependencies,
});
decode_struct!(V1, Identity {} optional {
    "sighting" => instance_fingerprint, "id" => id, "global" => is_id_global, "markers" => identity_attributes, "tainted" => tainted,
    "observations" => observations,
});
decode_struct!(V1, Snapshot { "generation" => sequence, "instances" => instances, "vacated" => recently_destroyed });
decode_struct!(V1, InstanceDigest {
    "address" => address, "deposed" => deposed, "identity" => identity, "dependencies" => dependencies,
    "leaves" => leaves, "naming" => id_component_paths,
});
decode_enum!(V1, Observation { "default-service-account" => DefaultServiceAccount(observation) });
decode_struct!(V1, AccountObservation {
    "part" => workload, "is_default" => is_default, "pool" => pool,
    "probably_managed_elsewhere" => probably_managed_elsewhere,
});
decode_enum!(V1, Workload {
    "pool" => Pool, "default-pool" => DefaultPool, "inline-pool" => InlinePool(index), "autopilot" => Autopilot,
    "auto-provisioning" => AutoProvisioning, "instance" => Instance, "template" => Template,
});

// Plans and apply logs.

decode_struct!(V1, PlanRecord {
    "plan" => plan, "log" => log, "made_from" => prior_state, "made_at" => planned_at, "held" => prior_instances,
    "recreates" => recreated_addresses, "drifted" => drifted_addresses,
});
decode_struct!(V1, PlanMatchKeys {
    "unit" => unit, "state" => state, "lineage" => lineage, "sightings" => instance_fingerprints, "at" => executed_at,
});
decode_struct!(V1, PlanFacts {
    "form" => form, "scope" => scope, "incomplete" => incomplete, "changes" => changes, "hints" => hints,
});
decode_enum!(V1, PlanFormat { "stream" => Stream, "text" => Text, "json" => Json, "saved" => Saved });
decode_enum!(V1, Scope { "full" => Full, "targeted" => Targeted, "refresh-only" => RefreshOnly });
decode_struct!(V1, ApplyRecord {
    "span" => span, "succeeded" => succeeded, "declined" => declined, "partial" => partial, "done" => completed_actions,
    "found" => prior_instances, "made" => created_instances,
});
decode_enum!(V1, PlanHint { "default-service-account" => DefaultServiceAccount(hint) });
decode_struct!(V1, AccountHint {
    "block" => block, "part" => workload, "line" => location, "is_set" => is_set, "passed" => passed_at,
    "arrives" => uses_custom_account, "empties" => empty_values,
});

// Results of the analysis.

decode_struct!(V1, CompactedTotals {
    "through" => through, "history_from" => history_from, "runs" => runs, "runs_with_plans" => runs_with_plans,
    "resources" => resources, "activity" => activity,
});
decode_struct!(V1, Workspace {
    "state" => state, "runs" => runs, "replacements" => replacements, "instances" => instances,
    "traceless_instances" => traceless_instances, "runs_with_plans" => runs_with_plans, "has_locks" => has_locks,
    "lineage" => lineage, "history_from" => history_from, "last_run_at" => last_run_at, "deleted" => deleted,
    "lock" => lock, "findings" => findings, "resources" => resources,
} optional {
    "unconfirmed_replacements" => unconfirmed_replacements, "skipped_runs" => skipped_runs, "serial" => serial,
    "notices" => notices, "activity" => activity,
});
decode_struct!(V1, HeldLock { "who" => who, "operation" => operation, "since" => since });
decode_struct!(V1, WorkspaceNotice { "object" => object, "message" => message });
decode_struct!(V1, RunRecord {
    "number" => number, "at" => at, "who" => who, "plan" => plan, "others" => others, "events" => events,
} optional { "matches_plan" => matches_plan }
    => Self { number, started_at: at, at, who, plan, matches_plan, others, events });
decode_struct!(V1, Event { "address" => address, "outcome" => outcome, "changed" => changed } optional {}
    => Self { address, key: 0, outcome, changed });
decode_struct!(V1, Replacement { "at" => at, "who" => who, "changed" => changed } optional {
    "unconfirmed" => unconfirmed,
});
decode_struct!(V1, FindingInterval { "finding" => finding, "since" => since, "until" => until } optional {
    "raised_at" => raised_at,
});
decode_enum!(V1, Outcome {
    "replaced" => Replaced, "updated" => Updated, "untouched" => Untouched, "skipped" => Skipped, "planned" => Planned,
});
decode_enum!(V1, Finding {
    "recurring" => Recurring, "frequent" => Frequent, "pending-replacement" => PendingReplacement,
    "perpetual-diff" => PerpetualDiff, "drift" => Drift, "default-service-account" => DefaultServiceAccount,
    "stuck-lock" => StuckLock,
});
decode_enum!(V1, Cause {
    "normalised-value" => NormalisedValue, "server-default" => ServerDefault, "volatile-value" => VolatileValue,
    "machine-dependent" => MachineDependent, "deferred-data" => DeferredData, "never-sticks" => NeverSticks,
    "owner-fight" => OwnerFight, "external-drift" => ExternalDrift, "index-shift" => IndexShift,
    "config-change" => ConfigChange, "key-rename" => KeyRename, "cascade" => Cascade, "tainted" => Tainted,
    "deleted-outside" => DeletedOutside, "requested" => Requested,
});
decode_enum!(V1, Confidence { "likely" => Likely, "certain" => Certain });
decode_struct!(V1, Fix { "summary" => summary, "hcl" => hcl } optional { "command" => command });
decode_struct!(V1, Diagnosis {
    "cause" => cause, "confidence" => confidence, "evidence" => evidence, "forced_by" => forced_by, "root" => root,
    "source" => source, "module" => module, "intended" => intended, "fix" => fix,
} optional {
    "shifted" => shifted, "keeps_object" => keeps_object,
} => upgrade_diagnosis(Diagnosis {
    cause, confidence, evidence, forced_by, root, shifted, source, module, intended, keeps_object, fix,
    is_edited: false,
}));
// A resource's map also holds the fields of its diagnosis.
decode_struct!(V1, Resource {
    "address" => address, "replacements" => replacements, "streak" => streak, "findings" => findings,
    "last_replacement" => last_replacement, "recent" => recent, "spells" => finding_intervals, "cause" => cause,
    "confidence" => confidence, "evidence" => evidence, "forced_by" => forced_by, "root" => root, "source" => source,
    "module" => module, "intended" => intended, "fix" => fix,
} optional {
    "unconfirmed_replacements" => unconfirmed_replacements, "streak_started_at" => streak_started_at,
    "other_findings" => other_findings, "former_diagnosis" => former_diagnosis, "shifted" => shifted,
    "keeps_object" => keeps_object,
} => Self {
    address, replacements, unconfirmed_replacements, streak, streak_started_at, findings, other_findings,
    former_diagnosis, last_replacement, recent, finding_intervals,
    diagnosis: upgrade_diagnosis(Diagnosis {
        cause, confidence, evidence, forced_by, root, shifted, source, module, intended, keeps_object, fix,
        is_edited: false,
    }),
});

/// Implements `Decode<V1>` for each type from an expression that returns an `Option`.
macro_rules! decode_with {
    ($($type:ty: |$input:ident| $decode:expr,)+) => {
        $(impl Decode<V1> for $type {
            fn decode($input: &mut &[u8]) -> Result<Self, DecodeError> {
                $decode.ok_or(DecodeError::Expected(stringify!($type)))
            }
        })+
    };
}

decode_with! {
    Fingerprint: |input| rmp::decode::read_int(input).ok().map(Self),
    Timestamp: |input| codec::read_str(input)?.parse().ok(),
    Evidence: |input| Some(Self::Recorded { sentence: codec::read_str(input)?.into(), attribute: None }),
    RecentOutcomes: |input| codec::read_str(input)?.chars().map(parse_outcome).collect::<Option<_>>(),
}

impl<T: Decode<V1>> Decode<V1> for Result<T, SkipReason> {
    fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        match V1::read_variant(input)? {
            ("Ok", 1) => T::decode(input).map(Ok),
            ("Err", 1) => Decode::<V1>::decode(input).map(Err),
            _ => Err(DecodeError::Expected("Ok or Err")),
        }
    }
}

fn parse_outcome(letter: char) -> Option<Outcome> {
    let outcomes = [Outcome::Replaced, Outcome::Updated, Outcome::Untouched, Outcome::Skipped, Outcome::Planned];
    "Ru.?P".find(letter).map(|index| outcomes[index])
}

fn redact_location(line: String, module: Option<String>) -> Location {
    let line = module.as_deref().map(|module| redact_source_line(&line, module)).unwrap_or(line);
    Location { line, module: module.as_deref().map(redact_module) }
}

fn upgrade_diagnosis(mut diagnosis: Diagnosis) -> Diagnosis {
    const EDITED: &str = "It has been edited since, but the fault holds until a run leaves the resource alone.";
    diagnosis.is_edited = diagnosis.evidence.last().is_some_and(|evidence| evidence.to_string() == EDITED);
    diagnosis.redact_module_source();
    diagnosis
}
