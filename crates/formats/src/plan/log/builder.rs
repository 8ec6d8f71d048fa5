//! Takes the [`Statement`]s of one channel, and returns one plan for each command that it ran.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::command::{Command, Subcommand};
use super::error_kind::ErrorKind;
use super::header::{Header, HeaderKind};
use super::merge::LoggedPlan;
use super::statement::{ChangeCounts, Statement};
use crate::plan::{Action, CompletedStep, Plan, PlanFormat, Scope};
use crate::{Address, Value};

/// The progress of a command. It only advances, so a statement of an earlier stage starts the next command.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    NotStarted,
    Refreshing,
    Drift,
    Actions,
    Planned,
    Applying,
    Applied,
}

/// The plan of the command that is being read.
#[derive(Default)]
struct PartialPlan {
    plan: Plan,
    stage: Stage,
    first_line: usize,
    time_range: Option<(Timestamp, Timestamp)>,
    shows_plan: bool,
    /// A `Plan:` line or an equivalent was read.
    has_summary: bool,
    /// The command that the log announced.
    command: Option<Command>,
    /// An error diagnostic was printed, so that the start of a plan belongs to the next command.
    has_error: bool,
    /// The command printed only errors, and no line announces it as a `plan` or an `apply`.
    is_error_only: bool,
    has_prompted: bool,
    counts: ChangeCounts,
    addresses: HashSet<Address>,
    imported: HashSet<Address>,
    /// The steps in progress, with their ids. `None` is a deposed object, which only the first line of a step marks.
    started: HashMap<Address, VecDeque<Option<Value>>>,
}

#[derive(Default)]
pub struct PlanBuilder {
    pub form: PlanFormat,
    pub unit: Option<String>,
    /// The number of the line being read.
    pub line_number: usize,
    current: PartialPlan,
    finished: Vec<LoggedPlan>,
    /// A command that has been announced and has not made a statement yet.
    next_command: Option<Command>,
    /// The addresses in the statements of all runs so far.
    seen_addresses: HashSet<Address>,
}

impl PlanBuilder {
    pub fn new(form: PlanFormat, unit: Option<String>) -> Self {
        Self { form, unit, ..Self::default() }
    }

    pub fn has_started(&self) -> bool {
        self.current.stage != Stage::NotStarted || !self.finished.is_empty()
    }

    pub fn is_listing_actions(&self) -> bool {
        self.current.stage == Stage::Actions
    }

    pub fn is_past_planning(&self) -> bool {
        matches!(self.current.stage, Stage::Planned | Stage::Applying)
    }

    /// Whether a `plan` or an `apply` has started and has not printed its result.
    pub fn is_command_running(&self) -> bool {
        match self.next_command {
            Some(command) => matches!(command.subcommand, Subcommand::Plan | Subcommand::Apply),
            None if self.current.stage == Stage::Planned => {
                self.current.plan.errored
                    || self.current.command.is_some_and(|command| command.subcommand == Subcommand::Apply)
            }
            None => !matches!(self.current.stage, Stage::NotStarted | Stage::Applied),
        }
    }

    pub fn has_seen(&self, address: &Address) -> bool {
        self.seen_addresses.contains(address)
    }

    pub fn has_step_in_progress(&self, address: &Address) -> bool {
        self.current.started.get(address).is_some_and(|steps| !steps.is_empty())
    }

    /// The plan of the current command.
    pub fn plan_mut(&mut self) -> &mut Plan {
        &mut self.current.plan
    }

    pub fn record_time(&mut self, time: Timestamp) {
        self.current.time_range = Some((self.current.time_range.map_or(time, |(first, _)| first), time));
    }

    /// Marks the plan as targeted if `text` is a warning that it omits resources.
    pub fn record_warning(&mut self, text: &str) {
        let warnings = ["Resource targeting is in effect", "Applied changes may be incomplete"];
        if self.plan_mut().scope == Scope::Full && warnings.iter().any(|warning| text.contains(warning)) {
            self.plan_mut().scope = Scope::Targeted;
        }
    }

    pub fn record_command(&mut self, command: Command) {
        self.next_command = Some(command);
    }

    /// Marks the run as one of `-invoke`, which plans no resource.
    pub fn record_invocation(&mut self) {
        let partial = &self.current;
        if partial.stage > Stage::Planned || !partial.addresses.is_empty() {
            self.finish_plan();
        }
        self.plan_mut().scope = Scope::Targeted;
    }

    pub fn record_approval_prompt(&mut self) {
        self.current.has_prompted = true;
    }

    /// Only an apply prompts, so an interrupt after the prompt is that of an apply.
    pub fn record_interrupt(&mut self) {
        if self.current.has_prompted && self.current.stage == Stage::Planned {
            self.plan_mut().apply.get_or_insert_default();
        }
    }

    /// Records an error diagnostic of Terraform's.
    pub fn record_failure(&mut self, error_kind: ErrorKind) {
        let subcommand = self.next_command.map(|command| command.subcommand);
        match error_kind {
            ErrorKind::Init => return self.record_command(Command::OTHER),
            ErrorKind::Approval => return self.add_statement(Statement::Declined),
            _ if subcommand == Some(Subcommand::Other) && error_kind != ErrorKind::Apply => return,
            _ if subcommand.is_some() || self.current.stage == Stage::Applied => self.finish_plan(),
            _ => {}
        }
        let (stage, is_stream) = (self.current.stage, self.form == PlanFormat::Stream);
        let partial = self.enter_stage(stage.max(Stage::Refreshing), stage);
        partial.has_error = true;
        // In text, a plan that fails says so above its summary. A stream prints the same summary in both cases.
        let is_after_plan = stage == Stage::Planned && !partial.plan.errored && !is_stream;
        if error_kind == ErrorKind::Lock && is_after_plan {
            // The plan is still unapplied.
        } else if error_kind == ErrorKind::Apply || is_after_plan || stage == Stage::Applying {
            partial.plan.apply.get_or_insert_default();
        } else {
            partial.plan.errored = true;
            partial.is_error_only |=
                stage == Stage::NotStarted && !is_stream && subcommand.is_none_or(|name| name == Subcommand::Unknown);
            partial.command = partial.command.filter(|_| error_kind != ErrorKind::Lock);
        }
    }

    /// Advances to `stage`. If the current command is past `latest`, it is finished first and a new one starts.
    fn enter_stage(&mut self, stage: Stage, latest: Stage) -> &mut PartialPlan {
        if self.current.stage > latest {
            self.finish_plan();
        }
        if self.current.stage == Stage::NotStarted {
            self.current.first_line = self.line_number;
        }
        if let Some(command) = self.next_command.take() {
            self.current.command = Some(command);
            if self.plan_mut().scope == Scope::Full {
                self.plan_mut().scope = command.scope;
            }
        }
        self.current.stage = self.current.stage.max(stage);
        self.current.shows_plan |= matches!(stage, Stage::Actions | Stage::Planned);
        &mut self.current
    }

    pub fn add_statement(&mut self, statement: Statement) {
        self.seen_addresses.extend(statement.get_address().cloned());
        let starts_plan = matches!(
            statement,
            Statement::Refreshing(..) | Statement::NoChanges(_) | Statement::ActionsHeading { errored: false }
        );
        if self.current.has_error && starts_plan {
            self.finish_plan();
        }
        match statement {
            Statement::Refreshing(address, id) => {
                self.enter_stage(Stage::Refreshing, Stage::Refreshing).plan.prior_instances.push((address, id));
            }
            Statement::DriftHeading => _ = self.enter_stage(Stage::Drift, Stage::Refreshing),
            Statement::ActionsHeading { errored } => {
                self.enter_stage(Stage::Actions, Stage::Drift).plan.errored |= errored
            }
            Statement::Header(header) => self.add_header(*header),
            // Atlantis repeats the outcome below the plan.
            Statement::Summary(_) if self.current.stage >= Stage::Planned => {}
            Statement::NoChanges(_) if self.current.stage == Stage::Planned && self.current.addresses.is_empty() => {}
            Statement::Summary(stated) => {
                let partial = self.enter_stage(Stage::Planned, Stage::Actions);
                let ChangeCounts { add, change, destroy } = partial.counts;
                partial.plan.is_truncated |= add < stated.add || change < stated.change || destroy < stated.destroy;
                partial.has_summary = true;
            }
            Statement::NoChanges(scope) => {
                let latest = if self.current.addresses.is_empty() { Stage::Actions } else { Stage::Drift };
                let partial = self.enter_stage(Stage::Planned, latest);
                partial.plan.scope = if scope == Scope::Full { partial.plan.scope } else { scope };
                partial.has_summary = true;
            }
            Statement::PlanningFailed => self.enter_stage(Stage::Planned, Stage::Actions).plan.errored = true,
            Statement::Started { address, is_deposed, id } => {
                self.enter_step(&address).started.entry(address).or_default().push_back((!is_deposed).then_some(id));
            }
            Statement::Completed { address, action, id } => {
                let partial = self.enter_step(&address);
                let started = partial.started.get_mut(&address).and_then(VecDeque::pop_front);
                let id = match started {
                    Some(None) if action == Action::Delete => return,
                    Some(Some(earlier)) if id.is_empty() => earlier,
                    _ => id,
                };
                partial.plan.apply.get_or_insert_default().completed.push(CompletedStep { address, action, id });
            }
            Statement::Applied => {
                self.enter_stage(Stage::Applied, Stage::Applying).plan.apply.get_or_insert_default().succeeded = true;
            }
            Statement::Declined if self.current.stage == Stage::Planned => {
                self.enter_stage(Stage::Applied, Stage::Planned).plan.apply.get_or_insert_default().declined = true;
            }
            Statement::Declined => {}
            Statement::AtlantisProject(unit) => {
                self.finish_plan();
                self.unit = unit;
            }
        }
    }

    /// Advances to the apply stage. A step on an `address` that the plan lacks starts a new command.
    fn enter_step(&mut self, address: &Address) -> &mut PartialPlan {
        let partial = &self.current;
        let belongs_to_other_plan =
            partial.stage == Stage::Planned && !partial.plan.is_truncated && !partial.addresses.contains(address);
        let partial =
            self.enter_stage(Stage::Applying, if belongs_to_other_plan { Stage::Actions } else { Stage::Applying });
        partial.plan.apply.get_or_insert_default();
        partial
    }

    fn add_header(&mut self, Header { change, kind, is_imported, .. }: Header) {
        match kind {
            HeaderKind::Deferred => return self.plan_mut().scope = Scope::Targeted,
            HeaderKind::Drift => return self.enter_stage(Stage::Drift, Stage::Drift).plan.drift.push(change),
            HeaderKind::DeposedDrift => {
                self.enter_stage(Stage::Drift, Stage::Drift);
                return;
            }
            // A refresh-only plan lists its moves among the drift.
            _ if change.action == Action::Move && self.current.stage == Stage::Drift => return,
            _ => {}
        }
        let partial = self.enter_stage(Stage::Actions, Stage::Actions);
        if change.address.is_data() {
            return partial
                .plan
                .deferred_reads
                .extend((kind == HeaderKind::Read).then_some((change.address, change.reason)));
        }
        let is_replaced = change.action == Action::Replace;
        partial.counts.add += usize::from(is_replaced || change.action == Action::Create);
        partial.counts.change += usize::from(change.action == Action::Update);
        partial.counts.destroy += usize::from((is_replaced && !change.keeps_object) || change.action == Action::Delete);
        partial.addresses.insert(change.address.clone());
        partial.imported.extend((is_imported || change.action == Action::Import).then(|| change.address.clone()));
        if kind != HeaderKind::Deposed {
            partial.plan.changes.push(change);
        } else if change.action == Action::Delete {
            partial.plan.deposed.push(change.address);
        }
    }

    /// Ends the current command, and keeps its plan if it has started.
    pub fn finish_plan(&mut self) {
        let partial = std::mem::take(&mut self.current);
        if partial.stage == Stage::NotStarted {
            return;
        }
        let PartialPlan { first_line, time_range, shows_plan, has_summary, command, .. } = partial;
        let mut plan = Plan { format: self.form, unit: self.unit.clone(), ..partial.plan };
        if plan.errored && command.is_some_and(|command| command.subcommand == Subcommand::Apply) {
            plan.apply.get_or_insert_default();
        }
        // The stream of a saved plan's apply repeats the changes without a summary.
        plan.is_truncated |= !has_summary && !plan.errored && plan.apply.is_none();
        plan.is_log_only = plan.apply.is_some() && !shows_plan;
        plan.created_at = time_range.filter(|_| has_summary || plan.errored).map(|(first, _)| first);
        if let Some(apply) = &mut plan.apply {
            apply.time_range = time_range;
        }
        let is_error_only = partial.is_error_only && !shows_plan && plan.apply.is_none();
        let plan = plan.normalize(&partial.imported);
        self.finished.push(LoggedPlan { first_line, job: None, is_error_only, plan });
    }

    pub fn finish(mut self) -> Vec<LoggedPlan> {
        self.finish_plan();
        self.finished
    }
}
