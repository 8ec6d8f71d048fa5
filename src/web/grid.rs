//! The table with a row for each resource and a column for each run.

use itertools::Itertools;
use tfchurn_analysis::summary::{Outcome, Resource, RunRecord};

use super::pagination::{Pager, Paginator};

pub struct Grid<'a> {
    /// Oldest first.
    pub runs: Vec<&'a RunRecord>,
    pub rows: Vec<Row<'a>>,
    /// Its first page holds the latest runs.
    pub run_pager: Pager,
    pub row_pager: Pager,
}

pub struct Row<'a> {
    pub resource: &'a Resource,
    /// One for each run.
    pub outcomes: Vec<Outcome>,
}

impl<'a> Grid<'a> {
    pub fn new(resources: Vec<&'a Resource>, runs: &'a [RunRecord], paginator: &Paginator) -> Self {
        let (mut runs, run_pager) = paginator.paginate("runs", runs.iter().rev().collect(), 30);
        runs.reverse();
        let (resources, row_pager) = paginator.paginate("page", resources, 100);
        let build_row = |resource| Row { resource, outcomes: runs.iter().map(|run| run.others).collect() };
        let mut rows = resources.iter().copied().map(build_row).collect_vec();
        let row_indexes: foldhash::HashMap<_, _> =
            resources.iter().map(|resource| &resource.address).zip(0..).collect();
        for (column, run) in runs.iter().enumerate() {
            for event in &run.events {
                if let Some(&index) = row_indexes.get(&event.address) {
                    let row: &mut Row<'_> = &mut rows[index];
                    row.outcomes[column] = event.outcome;
                }
            }
        }
        Self { runs, rows, run_pager, row_pager }
    }

    /// From run 100 on, only every fifth column has a label, since longer numbers would overlap.
    pub fn has_label(&self, run: &RunRecord) -> bool {
        self.runs.last().is_some_and(|last| last.number < 100 || (last.number - run.number).is_multiple_of(5))
    }
}
