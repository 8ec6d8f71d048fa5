//! The `inspect` job: identifies an object by its content, and reads it if it is a plan or a log.

use tfchurn_analysis::facts::{FingerprintKey, PlanRecord};
use tfchurn_formats::content::{self, ContentType, SNIFF_BYTES};
use tfchurn_formats::limits::MAX_OBJECT_BYTES;
use tfchurn_formats::{ReadError, plan};

use super::Worker;
use crate::source::FetchError;
use crate::store::{EncodedPlan, InspectOutcome, Job, StoredObject};

/// A smaller object is downloaded whole, since a second request would cost more than the bytes that it might save.
const MIN_SNIFFED_SIZE: u64 = 4 * SNIFF_BYTES as u64;

impl Worker {
    pub(super) async fn inspect_objects(&self, jobs: &[Job]) -> anyhow::Result<()> {
        let inspections = self.store.load_objects(jobs).await?.into_iter().map(|object| async {
            let outcome = self.inspect_object(&object).await.unwrap_or_else(|error| match error.downcast_ref() {
                Some(FetchError::NotFound) => InspectOutcome::Unrelated,
                _ => InspectOutcome::Failed(error.to_string()),
            });
            if let InspectOutcome::Problem(problem) | InspectOutcome::Failed(problem) = &outcome {
                tracing::warn!(object = object.url, problem, "cannot read");
            }
            self.options.progress.inc(1);
            (object, outcome)
        });
        self.store.commit_inspections(jobs, futures::future::join_all(inspections).await).await
    }

    async fn inspect_object(&self, object: &StoredObject) -> anyhow::Result<InspectOutcome> {
        let (StoredObject { url, version, .. }, source) = (object, self.get_source(&object.source)?);
        let buffers = &self.resources.buffers;
        if let Some(restriction) = source.get_restriction(version.details.as_deref()) {
            return Ok(InspectOutcome::Failed(restriction.to_string()));
        }
        // An object that was given as a source, or is named like a plan, is never skipped silently.
        let must_be_plan = url == source.url() || url.trim_end_matches(".gz").ends_with(".tfplan");
        if version.size > MIN_SNIFFED_SIZE
            && !must_be_plan
            && !content::may_be_relevant(&source.read(url, version, Some(SNIFF_BYTES as u64), buffers).await?)
        {
            return Ok(InspectOutcome::Unrelated);
        }
        if version.size > MAX_OBJECT_BYTES {
            return Ok(InspectOutcome::Problem(ReadError::TooLarge.to_string()));
        }
        let _permit = self.resources.reserve_memory(version.size).await?;
        let bytes = source.read(url, version, None, buffers).await?;
        let (key, lock_notice) = (self.key.clone(), source.get_unused_lock_notice());
        let decoded =
            self.resources.run_blocking(move || decode_object(&bytes, must_be_plan, lock_notice, &key)).await?;
        Ok(decoded.unwrap_or_else(|error| InspectOutcome::Problem(error.to_string())))
    }
}

fn decode_object(
    bytes: &[u8],
    must_be_plan: bool,
    lock_notice: &str,
    key: &FingerprintKey,
) -> Result<InspectOutcome, ReadError> {
    // An unrelated archive is not worth decompressing.
    if !must_be_plan && content::is_gzip(bytes) && !content::may_be_relevant(&bytes[..bytes.len().min(SNIFF_BYTES)]) {
        return Ok(InspectOutcome::Unrelated);
    }
    let unpacked = content::unpack(bytes)?;
    Ok(match content::detect_content_type(&unpacked) {
        ContentType::State => InspectOutcome::State,
        ContentType::Lock => InspectOutcome::Notice(lock_notice.into()),
        ContentType::Unrelated if !must_be_plan => InspectOutcome::Unrelated,
        ContentType::Plan | ContentType::Unrelated => {
            let plans = plan::read_plans(&unpacked)?.into_iter().map(|plan| PlanRecord::new(&plan, key));
            InspectOutcome::Plans(plans.map(|(record, keys)| EncodedPlan::encode(&record, &keys)).collect())
        }
    })
}
