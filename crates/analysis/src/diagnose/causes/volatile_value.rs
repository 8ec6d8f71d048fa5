use tfchurn_formats::plan::Reason;

use super::Rule;
use crate::diagnose::candidate::CandidateAttribute;
use crate::diagnose::causes::cascade;
use crate::diagnose::context::RuleContext;
use crate::diagnose::ignore::offer_ignore_changes;
use crate::diagnose::{AttributeEvidence, Diagnosis, Evidence};
use crate::facts::{Side, ValueClass, ValueOrigin, roles};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::VolatileValue,
    headline: "a value is new on every run",
    explanation: "An argument is made from the clock, a UUID, a short-lived token or a build number. It never equals \
                  the value in state, so every run changes the resource.",
    signal: "The configuration calls `timestamp()`, `uuid()` or the like. Or the part that differs is a time, a UUID, \
             a token or a build number, or one of those becomes unknown. Or a trigger is new in 3 runs in a row.",
    false_positives: "Outputs such as `create_time`, which change in any replacement. A version bump. A value that a full \
                 run left alone between two changes: that is a release, and a `config-change`.",
    fix: "Use `time_static`, `random_uuid` or a hash of the content. Keep credentials out of triggers and arguments, \
          and hand them to provisioners through `environment`.",
    check,
};

/// From this streak on, an earlier clean run is ignored, because the configuration has probably changed since.
const LONG_STREAK: usize = 10;

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    if context.get_reason() == Some(Reason::Triggered)
        && context.candidates.iter().all(|candidate| !candidate.forces_replacement)
    {
        return None;
    }
    let volatile = context
        .candidates
        .iter()
        .rev()
        .filter_map(|candidate| Some((candidate, classify_volatile(context, candidate)?)));
    let (candidate, class) =
        volatile.max_by_key(|(candidate, class)| (get_volatile_function(candidate).is_some(), *class))?;
    let (path, run_count) = (&candidate.path, candidate.history.new_value_streak);
    let (is_certain, evidence) = match (get_volatile_function(candidate), candidate.after) {
        (Some(function), _) => (true, AttributeEvidence::VolatileFunction(function.to_owned())),
        _ if run_count > 1 => {
            (run_count > 2 && class >= ValueClass::Build, AttributeEvidence::NewInEachRun { class, run_count })
        }
        (_, Side::Unknown) => (false, AttributeEvidence::GeneratedDuringApply(class)),
        _ => (false, AttributeEvidence::DiffersOnlyIn(class)),
    };
    let diagnosis = Diagnosis::new(is_certain, evidence.with_path(path));
    let streak =
        (get_volatile_function(candidate).is_some() && run_count > 1).then_some(Evidence::NewValueStreak { run_count });
    let (summary, hcl) = build_fix(context, candidate, class);
    Some(diagnosis.with_evidence(streak).with_location_of(candidate).with_fix(summary, hcl))
}

/// Returns the name of the volatile function, such as `timestamp`, that the value of `candidate` comes from.
fn get_volatile_function<'a>(candidate: &'a CandidateAttribute<'_>) -> Option<&'a str> {
    if let Some(ValueOrigin::VolatileFunction(function)) = candidate.get_origin() { Some(function) } else { None }
}

/// If `candidate` is volatile, returns the class of its volatile part.
fn classify_volatile(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> Option<ValueClass> {
    match (get_volatile_function(candidate), candidate.after) {
        (_, Side::Absent) => None,
        (Some(function), _) if function.contains("time") => Some(ValueClass::Time),
        (Some(function), _) => Some(if function.contains("uuid") { ValueClass::Uuid } else { ValueClass::Plain }),
        _ if cascade::find_generator(context, candidate).is_some() => None,
        (_, Side::Unknown) => classify_unknown(context, candidate),
        (_, Side::Hidden) => {
            let is_token =
                roles::path_contains_word(&candidate.path, "token sas jwt") && candidate.get_origin().is_none();
            (is_token
                && !candidate.history.had_clean_run
                && (roles::is_trigger(&candidate.path) || candidate.history.repeat_count > 0))
                .then_some(ValueClass::Token)
        }
        (_, Side::Known(_)) => classify_known(context, candidate),
    }
}

/// Like [`classify_volatile`], for a new value that is unknown until apply.
fn classify_unknown(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> Option<ValueClass> {
    let (path, class) = (&*candidate.path, candidate.before.get_class());
    let is_trigger = roles::is_trigger(path);
    // An update also makes computed attributes unknown. If another argument is edited, that explains them.
    let is_argument = candidate.forces_replacement
        || roles::is_known_argument(path)
        || context.candidates.iter().all(|other| other.after == Side::Unknown);
    let has_no_origin = candidate.get_origin().is_none();
    if !is_argument
        || !has_no_origin && !candidate.get_annotations().is_origin_guessed
        || candidate.history.had_clean_run && candidate.history.change_streak == 1
    {
        return None;
    }
    match class {
        ValueClass::Time => Some(class),
        ValueClass::Uuid
            if is_trigger
                || has_no_origin
                    && (roles::is_known_argument(path)
                        || path == "name"
                        || context.get_run_index().has_single_change()) =>
        {
            Some(class)
        }
        ValueClass::Date | ValueClass::Token if has_no_origin => Some(class),
        _ if is_trigger && has_no_origin && roles::path_contains_word(path, "always timestamp time now uuid") => {
            Some(ValueClass::Time)
        }
        // The value is constant but unknown in every plan, like the year of `timestamp()`.
        _ if is_trigger
            && has_no_origin
            && candidate.history.repeat_count > 0
            && candidate.before.get_digest().is_some() =>
        {
            Some(ValueClass::Plain)
        }
        // With no other change and no deferred read, only a function can make an argument unknown.
        _ if has_no_origin
            && context.get_run_index().has_single_change()
            && (roles::is_known_argument(path) || path == "name")
            && !context.has_edit()
            && candidate.before != Side::Absent =>
        {
            Some(ValueClass::Plain)
        }
        _ => None,
    }
}

/// Like [`classify_volatile`], for a new value that is known.
fn classify_known(context: &RuleContext<'_, '_>, candidate: &CandidateAttribute<'_>) -> Option<ValueClass> {
    let (path, history) = (&*candidate.path, candidate.history);
    let class = match candidate.get_diff_class()? {
        ValueClass::Number if roles::is_build_attribute(path) => ValueClass::Build,
        // A time in nanoseconds looks like the id of a `null_resource`, so only the path identifies it.
        ValueClass::Number if roles::path_contains_word(path, "timestamp mtime epoch") => ValueClass::Time,
        // One change to a password is a rotation.
        ValueClass::Plain | ValueClass::Hash
            if candidate.is_credential()
                && (history.new_value_streak > 1 || roles::path_contains_word(path, "token")) =>
        {
            ValueClass::Token
        }
        class => class,
    };
    // A value that stays stable afterwards is not volatile, unless it is a time or a token that is now ignored.
    let is_one_time = history.change_streak == 1 && history.was_clean_before
        || context.is_next_run_clean && (history.change_streak == 1 || !class.is_generated());
    let was_stable = (history.had_clean_run || history.may_have_had_clean_run && !class.is_generated())
        && history.change_streak < LONG_STREAK;
    let is_computed_time = context.get_address().resource_type().starts_with("time_") && !roles::is_trigger(path);
    let is_from_dependency =
        context.current.plan_form.is_none() && cascade::find_source_in_state(context, candidate).is_some();
    if history.new_value_streak == 0
        || history.revert_count > 0
        || candidate.get_annotations().reverts_drift
        || is_one_time
        || was_stable
        || is_from_dependency
        || is_computed_time
    {
        return None;
    }
    let is_trigger_or_label = roles::is_trigger(path) || roles::is_label_or_description(path);
    let is_release = roles::is_release_attribute(path);
    // A state gives the class of the whole value, not of the part that differs.
    let is_class_exact = context.current.plan_form.is_some() || roles::is_trigger(path);
    let is_scheduled_time =
        roles::path_contains_word(path, "start end expiration expiry expires schedule window until");
    let min_streak = match class {
        ValueClass::Time if is_class_exact && !is_scheduled_time => 1,
        ValueClass::Token
            if is_class_exact
                && (is_trigger_or_label || roles::path_contains_word(path, "token sas url uri command jwt")) =>
        {
            1
        }
        ValueClass::Uuid if roles::is_caller_attribute(path) => return None,
        ValueClass::Uuid | ValueClass::Build if is_class_exact && is_trigger_or_label => 1,
        ValueClass::Time | ValueClass::Token | ValueClass::Uuid | ValueClass::Build => 2,
        ValueClass::Hash | ValueClass::Date if !is_release && !candidate.is_unstable_hash() => 3,
        ValueClass::Plain | ValueClass::Number if roles::is_trigger(path) && !is_release => 3,
        ValueClass::Number
            if (is_trigger_or_label || candidate.forces_replacement && path == "name") && !is_release =>
        {
            3
        }
        _ => return None,
    };
    (history.new_value_streak >= min_streak).then_some(class)
}

/// Returns the summary and the HCL of the fix.
fn build_fix<'s>(
    context: &RuleContext<'_, 's>,
    candidate: &CandidateAttribute<'s>,
    class: ValueClass,
) -> (String, Option<String>) {
    let (path, name) = (&candidate.path, context.get_address().name());
    let volatile_part = get_volatile_function(candidate).map_or_else(
        || if class == ValueClass::Uuid { "the UUID" } else { "the time" }.into(),
        |function| format!("`{function}()`"),
    );
    let suggest_resource = |resource_type: &str, output: &str| {
        let summary = format!(
            "Use `{resource_type}.{name}.{output}` in place of {volatile_part}. To act when something changes, \
             use a hash of it, such as `filesha256(…)`."
        );
        (summary, Some(format!("resource \"{resource_type}\" \"{name}\" {{}}\n")))
    };
    let add_ignore_option = |summary| {
        offer_ignore_changes(summary, context, candidate, |other| classify_volatile(context, other).is_some())
    };
    match class {
        _ if get_volatile_function(candidate) == Some("bcrypt") => (
            "`bcrypt()` draws a new salt each time. Use the `bcrypt_hash` of a `random_password`, or `sha256(…)` of \
             the password as a trigger."
                .into(),
            None,
        ),
        ValueClass::Time | ValueClass::Date | ValueClass::Uuid if roles::is_label_or_description(path) => {
            add_ignore_option(format!("Take {volatile_part} out of `{path}`."))
        }
        ValueClass::Time | ValueClass::Date => suggest_resource("time_static", "rfc3339"),
        ValueClass::Uuid => suggest_resource("random_uuid", "result"),
        ValueClass::Token if roles::is_trigger(path) => (
            format!(
                "Take the token out of `{path}`. Pass it in the provisioner's `environment`, or let the script fetch \
                 its own."
            ),
            None,
        ),
        ValueClass::Token => (
            format!(
                "Keep short-lived credentials out of `{path}`: refer to a stored secret, or use a write-only argument."
            ),
            None,
        ),
        _ => add_ignore_option(format!(
            "Make `{path}` from what should cause a change, such as a version or a hash of the content."
        )),
    }
}
