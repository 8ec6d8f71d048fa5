//! Links a plan by names and times, where its content fits several workspaces or identifies none.

use foldhash::HashMap;
use itertools::Itertools;

use super::UnlinkedPlan;
use super::names::NameIndex;
use crate::facts::Millis;

/// How long before its upload a plan's command may have ended.
pub const UPLOAD_DELAY: Millis = 3600 * 1000;
/// How far a runner's clock may be from the source's.
const CLOCK_SKEW: Millis = 2000;

/// A workspace, as far as linking is concerned.
#[derive(Debug, Clone, Default)]
pub struct LinkCandidate {
    pub id: i64,
    pub state: String,
    /// The time of its first version.
    pub started_at: Option<Millis>,
    /// When its state was deleted, or migrated to another backend.
    pub ended_at: Option<Millis>,
    /// Its newest state cannot be read, so the ids in a plan are no evidence for or against it.
    pub is_unreadable: bool,
}

/// By workspace id, the start and end of its commands around the times of a plan. A held lock has no end.
pub type Activity = HashMap<i64, Vec<(Millis, Option<Millis>)>>;

/// The workspace that other linked files point to, where they all point to one.
#[derive(Debug, Clone, Copy, Default)]
pub struct RelatedFileLinks {
    /// Files whose URL has the same stem, which are of the same run.
    pub same_stem: Option<i64>,
    pub same_directory: Option<i64>,
}

/// The evidence for one workspace. Fields are compared in order, so the strongest comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ContextScore {
    /// The workspace existed, and had not been deleted or migrated, when the plan was made.
    was_active: bool,
    same_stem: bool,
    /// Several workspaces have the plan's content, and this one was locked while the plan was made.
    tied_and_locked: bool,
    /// The number of distinguishing words in the state's path, if the plan's name contains them all.
    full_name_length: usize,
    /// Likewise, and one of its commands ended shortly before the upload. This outranks the directory, whose earlier
    /// plans are those of the workspace that the state was copied from.
    tied_and_recent: bool,
    same_directory: bool,
    was_locked: bool,
    shared_word_count: usize,
    has_recent_command: bool,
}

impl ContextScore {
    /// Whether it identifies a workspace with no support from the plan's content.
    fn is_sufficient(&self) -> bool {
        self.same_stem || self.was_locked || self.full_name_length > 0 || self.same_directory && self.has_recent_command
    }
}

pub struct ContextMatcher {
    candidates: Vec<LinkCandidate>,
    index_by_id: HashMap<i64, usize>,
    names: NameIndex,
}

impl ContextMatcher {
    pub fn new(candidates: Vec<LinkCandidate>) -> Self {
        let names = NameIndex::new(candidates.iter().map(|candidate| candidate.state.as_str()));
        Self { index_by_id: candidates.iter().map(|candidate| candidate.id).zip(0..).collect(), candidates, names }
    }

    /// The workspaces with the best evidence, by state URL. `content_matches` is from [`UnlinkedPlan::match_content`].
    pub fn find_best(
        &self,
        plan: &UnlinkedPlan<'_>,
        content_matches: Option<&[i64]>,
        related: RelatedFileLinks,
        activity: &Activity,
    ) -> Vec<&LinkCandidate> {
        // The units of one Terragrunt log share its URL, and belong to different workspaces.
        let related = if plan.keys.unit.is_some() { RelatedFileLinks::default() } else { related };
        let shared_words = self.names.count_shared_words(&plan.format_name());
        let tied_ids = content_matches.unwrap_or_default();
        let compute_score = |index: &usize| {
            let (candidate, shared_word_count) = (&self.candidates[*index], *shared_words.get(index).unwrap_or(&0));
            let was_running = |time: Millis, slack: Millis| {
                let mut spans = activity.get(&candidate.id).into_iter().flatten();
                spans.any(|(start, end)| *start <= time + CLOCK_SKEW && end.is_none_or(|end| time <= end + slack))
            };
            let was_locked = plan.keys.executed_at.is_some_and(|at| was_running(at, CLOCK_SKEW));
            let (has_recent_command, made_at) =
                (was_running(plan.created, UPLOAD_DELAY), plan.keys.executed_at.unwrap_or(plan.created));
            ContextScore {
                was_active: tied_ids.is_empty()
                    || candidate.started_at <= Some(made_at + CLOCK_SKEW)
                        && candidate.ended_at.is_none_or(|end| made_at <= end),
                same_stem: related.same_stem == Some(candidate.id),
                tied_and_locked: !tied_ids.is_empty() && was_locked,
                full_name_length: shared_word_count
                    * usize::from(self.names.get_word_count(*index) == shared_word_count),
                tied_and_recent: !tied_ids.is_empty() && has_recent_command,
                same_directory: related.same_directory == Some(candidate.id),
                was_locked,
                shared_word_count,
                has_recent_command,
            }
        };
        let get_index = |id: &i64| self.index_by_id.get(id).copied();
        let indexes: Vec<usize> = if !tied_ids.is_empty() {
            tied_ids.iter().filter_map(get_index).collect()
        } else if plan.keys.lineage.is_some() {
            Vec::new()
        } else {
            // Ids that no readable state contains leave only the states that cannot be read.
            let is_possible = |index: &usize| content_matches.is_none() || self.candidates[*index].is_unreadable;
            let with_evidence = activity.keys().chain(&related.same_stem).filter_map(get_index);
            let with_evidence = with_evidence.chain(shared_words.keys().copied()).unique();
            with_evidence.filter(|index| is_possible(index) && compute_score(index).is_sufficient()).collect()
        };
        let best = indexes.into_iter().max_set_by_key(compute_score);
        best.into_iter().map(|index| &self.candidates[index]).sorted_by_key(|candidate| &candidate.state).collect()
    }
}
