//! Stores the problems and notices about a source, a workspace or an object.

use super::Job;
use super::db::{Param, Tx, row, sql};

pub(super) const INSERT_DIAGNOSTICS: &str =
    "INSERT INTO diagnostics (subject_id, url, source, is_problem, message) VALUES {rows}";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diagnostics {
    /// What could not be read.
    pub problems: Vec<String>,
    /// What limits the history that can be seen.
    pub notices: Vec<String>,
}

impl Diagnostics {
    pub(super) fn to_rows(&self, subject_id: i64, url: &str, source: &str) -> Vec<Vec<Param>> {
        let problems = self.problems.iter().map(|message| (true, message));
        let all = problems.chain(self.notices.iter().map(|message| (false, message)));
        all.map(|(is_problem, message)| row![subject_id, url, source, is_problem, message]).collect()
    }
}

/// Replaces the diagnostics of the target of `job`.
pub(super) async fn replace_diagnostics(tx: &mut Tx, job: &Job, diagnostics: &Diagnostics) -> anyhow::Result<()> {
    tx.execute(sql!("DELETE FROM diagnostics WHERE subject_id = $1", job.id)).await?;
    Ok(tx.execute_rows(INSERT_DIAGNOSTICS, diagnostics.to_rows(job.id, &job.target, &job.source)).await?)
}
