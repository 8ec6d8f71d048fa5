//! The status of the sources, with the problems and notices that reading them has found.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use sqlx::FromRow;
use tfchurn_analysis::facts::Millis;
use tfchurn_analysis::history::to_timestamp;
use tfchurn_analysis::summary::{Problem, SourceStatus, Summary};

use super::Store;
use super::db::sql;

/// A bucket of plans for workspaces that are not watched would otherwise hide every other notice.
const MAX_UNLINKED_NOTICES: i64 = 200;
const EMPTY_SOURCE_MESSAGE: &str = "it holds no state and no plan: check the prefix, --include and --exclude";

#[derive(FromRow)]
struct SourceRow {
    source: String,
    last_success_at: Option<Millis>,
    error: Option<String>,
    has_content: i64,
}

#[derive(FromRow)]
struct DiagnosticRow {
    url: String,
    source: String,
    is_problem: i64,
    message: String,
}

#[derive(FromRow)]
struct LatePlansRow {
    state: String,
    source: String,
    compacted_through: Millis,
    plan_count: i64,
}

impl Store {
    /// Returns a summary with its sources, problems and notices, and no workspaces.
    ///
    /// Call it before loading workspaces, so that work which ends in between is in the backlog or in the workspaces.
    pub async fn load_status(&self, now: Timestamp) -> anyhow::Result<Summary> {
        let select = "
            SELECT source, last_success_at, error,
                CASE WHEN EXISTS (SELECT 1 FROM workspaces WHERE workspaces.source = sources.source) THEN 1
                ELSE has_plans END AS has_content
            FROM sources WHERE {own}";
        let sources = self.db.fetch_all::<SourceRow>(self.filter_by_source(sql!(select))).await?;
        let (backlogs, mut summary) = (self.load_backlogs().await?, Summary::default());
        for DiagnosticRow { url, source, is_problem, message } in self.load_diagnostics().await? {
            // A nested source belongs to another process, and so do the diagnostics of its listing.
            let is_shown = if url == source { self.resolve_source(&url) == url } else { self.is_selected(&url) };
            if is_shown {
                let list = if is_problem == 1 { &mut summary.problems } else { &mut summary.notices };
                list.push(Problem { object: url, message, source: self.resolve_source(&source).to_owned() });
            }
        }
        let with_content = sources.iter().filter(|row| row.has_content == 1).map(|row| row.source.as_str());
        let with_content =
            with_content.flat_map(|url| [Some(url), self.selection.as_ref().and_then(|all| all.find_source(url))]);
        let mut not_empty: HashSet<String> = with_content.flatten().map(str::to_owned).collect();
        not_empty.extend(summary.problems.iter().map(|problem| problem.source.clone()));
        for SourceRow { source, last_success_at, error, .. } in sources {
            if self.resolve_source(&source) != source {
                continue;
            }
            let last_success_at = last_success_at.map(to_timestamp);
            let stale = error.is_none() && last_success_at.is_some_and(|at| now.duration_since(at) > self.stale_after);
            let backlog = backlogs.get(&source).copied().unwrap_or(0);
            let status = SourceStatus { source: source.clone(), last_success_at, error, backlog, stale };
            // A source that has never had a state or a plan is most likely misspelt, and must not look healthy.
            let is_empty = !status.is_reading() && !not_empty.contains(&source);
            let message = status.error.clone().or_else(|| is_empty.then(|| EMPTY_SOURCE_MESSAGE.into()));
            summary.problems.extend(message.map(|message| Problem { object: source.clone(), message, source }));
            summary.sources.push(status);
        }
        summary.sources.sort_by(|a, b| a.source.cmp(&b.source));
        for list in [&mut summary.problems, &mut summary.notices] {
            list.sort();
            list.dedup();
        }
        Ok(summary)
    }

    /// The source of this process that is or contains the stored source `url`. For the empty one, it is the first.
    fn resolve_source<'a>(&'a self, url: &'a str) -> &'a str {
        match &self.selection {
            Some(selection) if url.is_empty() => selection.sources.first().map_or(url, String::as_str),
            Some(selection) if !selection.sources.contains(url) => selection.find_source(url).unwrap_or(url),
            _ => url,
        }
    }

    /// By source, the number of workspaces, objects and plans that wait to be processed and have not failed.
    async fn load_backlogs(&self) -> anyhow::Result<HashMap<String, u64>> {
        let select = "
            SELECT source, COUNT(*) FROM (
                SELECT source FROM jobs WHERE kind IN ('inspect', 'ingest', 'analyze') AND last_error IS NULL
                UNION ALL SELECT source FROM plans WHERE needs_link = 1
                UNION ALL SELECT source FROM workspaces WHERE ingest_count = 0 AND listing_digest IS NULL
            ) AS pending GROUP BY source";
        let mut backlogs = HashMap::default();
        for (source, count) in self.db.fetch_all::<(String, i64)>(sql!(select)).await? {
            *backlogs.entry(self.resolve_source(&source).to_owned()).or_default() += count.unsigned_abs();
        }
        Ok(backlogs)
    }

    /// The stored diagnostics, the errors of failing jobs, and notices for the plans that count nowhere.
    async fn load_diagnostics(&self) -> anyhow::Result<Vec<DiagnosticRow>> {
        let select = "
            SELECT url, source, is_problem, message FROM diagnostics WHERE {own}
            UNION ALL SELECT target, source, 1, 'the ' || kind || ' job failed: ' || last_error FROM jobs
                WHERE last_error IS NOT NULL AND kind <> 'report' AND {own}
            UNION ALL SELECT * FROM (
                SELECT url, source, 0 AS is_problem, unlinked_reason FROM plans
                WHERE workspace_id IS NULL AND needs_link = 0 AND record IS NOT NULL AND {own}
                ORDER BY created_at DESC LIMIT +$1) AS unlinked";
        let mut rows =
            self.db.fetch_all::<DiagnosticRow>(self.filter_by_source(sql!(select, MAX_UNLINKED_NOTICES))).await?;
        for row in rows.iter_mut().filter(|row| row.source.is_empty()) {
            row.source = self.resolve_source("").to_owned();
            row.url.clone_from(&row.source);
        }
        let select = "
            SELECT state, source, compacted_through, plan_count FROM workspaces
            JOIN (SELECT workspace_id, COUNT(*) AS plan_count FROM plans WHERE is_late = 1 GROUP BY workspace_id) AS late
                ON workspace_id = id
            WHERE compacted_through IS NOT NULL AND {own}";
        let late_plans = self.db.fetch_all::<LatePlansRow>(self.filter_by_source(sql!(select))).await?.into_iter().map(|row| {
            let message = format!(
                "the runs up to {:.0} were compacted before {} of their plans and logs had been read, so counts may be \
                 low. If the source still has every version, `tfchurn forget` on this state counts them again",
                to_timestamp(row.compacted_through),
                row.plan_count
            );
            DiagnosticRow { url: row.state, source: row.source, is_problem: 0, message }
        });
        rows.extend(late_plans);
        Ok(rows)
    }
}
