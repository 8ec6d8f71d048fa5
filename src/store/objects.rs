//! Stores the objects that may be plans or logs, and the result of inspecting each.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tfchurn_analysis::facts::{Millis, PlanMatchKeys, PlanRecord};
use tfchurn_analysis::history::{count_plan_changes, get_plan_serial};
use tfchurn_analysis::link::{get_directory, get_stem};

use super::db::{Param, Tx, row, sql};
use super::diagnostics::INSERT_DIAGNOSTICS;
use super::jobs::enqueue_jobs;
use super::{Diagnostics, Job, JobKind, JobRequest, Store, WorkspaceId, hash_text, records};
use crate::source::poll::ObjectChanges;
use crate::source::{Version, VersionId};

/// How long a link stays provisional: long enough for a backfill and a sweep to bring in the states around the plan.
const PROVISIONAL_DURATION: Millis = 24 * 3600 * 1000;

pub(super) const UPSERT_OBJECTS: &str = "INSERT INTO objects (id, url, version_id, source, version) VALUES {rows}
                                         ON CONFLICT (id) DO UPDATE SET source = excluded.source";
pub(super) const UPSERT_PLANS: &str = "
    INSERT INTO plans (id, object_id, url, source, created_at, sequence, stem_id, directory_id, provisional_until,
                       serial, change_count, match_keys, record) VALUES {rows}
    ON CONFLICT (id) DO UPDATE SET provisional_until = excluded.provisional_until, needs_link = 1,
        created_at = excluded.created_at,
        serial = excluded.serial, change_count = excluded.change_count, match_keys = excluded.match_keys,
        record = excluded.record";

/// One version of an object that is neither a state nor a lock.
pub struct StoredObject {
    pub url: String,
    pub source: String,
    pub version: Version,
}

/// A plan or a log in the stored format. The default is a compacted one, which has no records.
#[derive(Default)]
pub struct EncodedPlan {
    pub(super) serial: Option<i64>,
    pub(super) change_count: i64,
    pub(super) match_keys: Option<Vec<u8>>,
    pub(super) record: Option<Vec<u8>>,
}

impl EncodedPlan {
    pub fn encode(plan: &PlanRecord, keys: &PlanMatchKeys) -> Self {
        Self {
            serial: get_plan_serial(plan).map(u64::cast_signed),
            change_count: count_plan_changes(plan).into(),
            match_keys: Some(records::encode(keys)),
            record: Some(records::encode(plan)),
        }
    }
}

/// What an object turned out to be.
pub enum InspectOutcome {
    Unrelated,
    /// It is a state, so its URL becomes a workspace.
    State,
    Plans(Vec<EncodedPlan>),
    Notice(String),
    Problem(String),
    /// A problem that may be transient. The next pass inspects the object again.
    Failed(String),
}

fn compute_object_id(url: &str, version_id: &str) -> i64 {
    hash_text(&format!("object {version_id} {url}"))
}

impl StoredObject {
    pub(super) fn get_id(&self) -> i64 {
        compute_object_id(&self.url, &self.version.id)
    }

    /// The row for [`UPSERT_OBJECTS`].
    pub(super) fn to_row(&self) -> Vec<Param> {
        row![self.get_id(), &self.url, self.version.id.as_str(), &self.source, records::encode(&self.version)]
    }

    /// The row for [`UPSERT_PLANS`] of the plan at `position` in this object.
    pub(super) fn to_plan_row(&self, position: i64, plan: EncodedPlan, provisional_until: Millis) -> Vec<Param> {
        let (id, Self { url, source, version }) = (self.get_id(), self);
        let (stem_id, directory_id) = (hash_text(get_stem(url)), hash_text(get_directory(url)));
        let mut row = row![id.wrapping_add(position), id, url, source, version.created, version.sequence];
        row.extend(row![stem_id, directory_id, provisional_until]);
        row.extend(row![plan.serial, plan.change_count, plan.match_keys, plan.record]);
        row
    }
}

/// Stores the added objects of `source`, and enqueues them and those that failed before. The plans of removed ones stay.
pub(super) async fn write_object_changes(tx: &mut Tx, source: &str, changes: ObjectChanges) -> anyhow::Result<()> {
    let removed_ids = || changes.removed.iter().map(|(url, id)| row![compute_object_id(url, id)]).collect();
    for delete in [
        "DELETE FROM objects WHERE id IN (VALUES {rows})",
        "DELETE FROM diagnostics WHERE subject_id IN (VALUES {rows})",
        "DELETE FROM plans WHERE record IS NULL AND object_id IN (VALUES {rows})",
    ] {
        tx.execute_rows(delete, removed_ids()).await?;
    }
    let added = changes.added.into_iter().map(|(url, version)| StoredObject { url, source: source.into(), version });
    let added = added.unique_by(StoredObject::get_id).collect_vec();
    let select = "SELECT id, url FROM objects WHERE source = $1 AND needs_retry = 1";
    let failed = tx.fetch_all::<(i64, String)>(sql!(select, source)).await?;
    // An object that an overlapping source has inspected only changes its `source`.
    let select = "SELECT id FROM objects WHERE id IN (VALUES {rows}) AND needs_retry = 0
                      AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = objects.id)";
    let inspected = tx.fetch_by_keys::<(i64,)>(select, added.iter().map(StoredObject::get_id).collect()).await?;
    let inspected_ids: HashSet<i64> = inspected.into_iter().map(|(id,)| id).collect();
    let targets = added.iter().map(|object| (object.get_id(), object.url.clone()));
    let targets = targets.filter(|(id, _)| !inspected_ids.contains(id)).chain(failed);
    let jobs = targets.map(|(id, target)| JobRequest { id, kind: JobKind::Inspect, target, source: source.into() });
    enqueue_jobs(tx, jobs.collect()).await?;
    tx.execute_rows(UPSERT_OBJECTS, added.iter().map(StoredObject::to_row).collect()).await?;
    if !inspected_ids.is_empty() {
        let update = "UPDATE sources SET has_plans = 1 WHERE source = $1
                      AND EXISTS (SELECT 1 FROM objects JOIN plans ON object_id = objects.id WHERE objects.source = $1)";
        tx.execute(sql!(update, source)).await?;
    }
    Ok(())
}

impl Store {
    /// The URL and version id of each stored object of `source`.
    pub async fn load_known_objects(&self, source: &str) -> anyhow::Result<Vec<(String, VersionId)>> {
        let select = "SELECT url, version_id FROM objects WHERE source = $1";
        let rows = self.db.fetch_all::<(String, String)>(sql!(select, source)).await?;
        Ok(rows.into_iter().map(|(url, id)| (url, id.into())).collect())
    }

    /// The objects of `jobs`, except those that have been deleted since.
    pub async fn load_objects(&self, jobs: &[Job]) -> anyhow::Result<Vec<StoredObject>> {
        let select = "SELECT id, version FROM objects WHERE id IN (VALUES {rows})";
        let rows = self.db.fetch_by_keys::<(i64, Vec<u8>)>(select, jobs.iter().map(|job| job.id)).await?;
        let versions: HashMap<_, _> = rows.into_iter().collect();
        let objects = jobs.iter().filter_map(|job| {
            let version = records::decode(versions.get(&job.id)?);
            Some(version.map(|version| StoredObject { url: job.target.clone(), source: job.source.clone(), version }))
        });
        Ok(objects.try_collect()?)
    }

    /// Completes `jobs` with `results`. This needs no lease, since a version always gives the same result.
    pub async fn commit_inspections(
        &self,
        jobs: &[Job],
        results: Vec<(StoredObject, InspectOutcome)>,
    ) -> anyhow::Result<()> {
        let provisional_until = jobs.first().map_or(0, |job| job.started_at) + PROVISIONAL_DURATION;
        let (mut retries, mut diagnostics, mut plans) = (Vec::new(), Vec::new(), Vec::new());
        let (mut states, mut plan_sources) = (Vec::new(), Vec::new());
        for (object, outcome) in results {
            retries.push(row![object.get_id(), matches!(outcome, InspectOutcome::Failed(_))]);
            let mut found = Diagnostics::default();
            match outcome {
                InspectOutcome::Unrelated => {}
                InspectOutcome::State => states.push((object.url.clone(), object.source.clone())),
                InspectOutcome::Notice(message) => found.notices.push(message),
                InspectOutcome::Problem(message) | InspectOutcome::Failed(message) => found.problems.push(message),
                InspectOutcome::Plans(parts) => {
                    plan_sources.push(object.source.clone());
                    plans.extend((0..).zip(parts).map(|(at, plan)| object.to_plan_row(at, plan, provisional_until)));
                }
            }
            diagnostics.extend(found.to_rows(object.get_id(), &object.url, &object.source));
        }
        let ids = || jobs.iter().map(|job| row![job.id]).collect();
        let mut tx = self.db.begin().await?;
        // A second listing finds the other versions and the operations of a state.
        enqueue_jobs(&mut tx, states.iter().map(|(_, source)| JobRequest::for_source(source)).collect()).await?;
        tx.execute_rows("DELETE FROM jobs WHERE id IN (VALUES {rows})", ids()).await?;
        for (url, source) in states {
            let insert = "INSERT INTO workspaces (id, state, state_bytes, source) VALUES ($1, $2, $3, $4)
                          ON CONFLICT DO NOTHING";
            tx.execute(sql!(insert, WorkspaceId::from_state_url(&url).0, &url, url.as_bytes().to_vec(), source))
                .await?;
            let delete = "DELETE FROM jobs WHERE kind = 'inspect' AND target = $1 AND lease_token IS NULL";
            tx.execute(sql!(delete, url)).await?;
        }
        let update = "UPDATE objects SET needs_retry = new.column2 FROM (VALUES {rows}) AS new
                      WHERE id = new.column1 AND needs_retry <> new.column2";
        tx.execute_rows(update, retries).await?;
        tx.execute_rows("DELETE FROM diagnostics WHERE subject_id IN (VALUES {rows})", ids()).await?;
        tx.execute_rows(INSERT_DIAGNOSTICS, diagnostics).await?;
        for source in plan_sources.into_iter().sorted().dedup() {
            tx.execute(sql!("UPDATE sources SET has_plans = 1 WHERE source = $1 AND has_plans = 0", source)).await?;
        }
        if !plans.is_empty() {
            tx.execute_rows(UPSERT_PLANS, plans).await?;
            enqueue_jobs(&mut tx, vec![JobRequest::for_service(JobKind::Link, "")]).await?;
        }
        Ok(tx.commit().await?)
    }
}
