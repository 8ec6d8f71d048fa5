use tfchurn_formats::plan::Action;

use super::Rule;
use crate::diagnose::context::RuleContext;
use crate::diagnose::shifts::ValueMove;
use crate::diagnose::{Diagnosis, Evidence};
use crate::model::Cause;

pub const RULE: Rule = Rule {
    cause: Cause::IndexShift,
    headline: "positions in a list moved",
    explanation: "`count` ties each object to a position in a list, and so does `for_each` over indexes. When an \
                  entry is added or removed anywhere but at the end, every later entry moves to another index, and \
                  each of those objects is replaced.",
    signal: "An instance takes the old value of another instance of its block, or hands its own on. The index that is \
             created or destroyed at the end is part of the shift. State alone shows it.",
    false_positives: "A list that grows or shrinks at its end. One entry that is edited where it stands. A version that \
                 is rolled out to one instance after another.",
    fix: "Use `for_each` with a stable key, and `moved` blocks for what exists. `tfchurn fix` writes them from the \
          live state. The keys must be known at plan time: where the values are not, use a map with fixed keys.",
    check,
};

fn check(context: &RuleContext<'_, '_>) -> Option<Diagnosis> {
    let levels =
        Some(context.get_address().indexed_levels().collect::<Vec<_>>()).filter(|levels| !levels.is_empty())?;
    let shifts = context.get_run_index().get_shifts();
    let value_move = shifts.moves.get(context.get_address());
    // The instance at the end of the list has no move of its own. It belongs to the innermost group that has any.
    let (block, index, moved_count) = levels
        .iter()
        .rev()
        .filter(|(level, _)| value_move.is_none_or(|value_move| value_move.depth == level.depth))
        .filter_map(|(level, index)| {
            Some((level.prefix, *index, shifts.groups.get(&level.format_pattern())?.moved_count))
        })
        .find(|(.., moved_count)| *moved_count > 0)?;
    let evidence = match (value_move, context.change.action) {
        (Some(&ValueMove { attribute, other_index, is_incoming: true, .. }), _) => {
            Evidence::ValueFromIndex { path: attribute.path.clone(), index, other_index }
        }
        (Some(&ValueMove { attribute, other_index, .. }), _) => {
            Evidence::ValueToIndex { path: attribute.path.clone(), index, other_index }
        }
        (None, Action::Create) => Evidence::CreatedByShift,
        (None, Action::Delete) => Evidence::DeletedByShift,
        _ => return None,
    };
    let fix = "Key the instances by a stable value with `for_each`, not by position, with `moved` blocks for what \
               exists. `tfchurn fix` writes them from the live state.";
    let size = (moved_count > 1).then_some(Evidence::ShiftSize { instance_count: moved_count });
    Some(Diagnosis {
        shifted: Some(block.to_owned()),
        ..Diagnosis::new(true, evidence).with_evidence(size).with_fix(fix, None)
    })
}
