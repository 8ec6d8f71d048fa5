//! Records which reports were sent, so that each is sent once across replicas and restarts.

use jiff::Timestamp;

use super::db::sql;
use super::jobs::complete_job;
use super::{Job, Store};

/// The end of the last period for which a channel is owed no report.
pub struct DeliveryCursor {
    pub period_end: Timestamp,
    pub has_sent_report: bool,
}

impl Store {
    /// A channel that has no cursor gets one at `now`, so it is owed no report from before it was configured.
    pub async fn load_delivery_cursor(&self, channel: &str, now: Timestamp) -> anyhow::Result<DeliveryCursor> {
        let select = "SELECT period, is_start FROM deliveries WHERE channel = $1 ORDER BY period DESC LIMIT 1";
        if let Some((period, is_start)) = self.db.fetch_optional::<(i64, i64)>(sql!(select, channel)).await? {
            let period_end = Timestamp::from_millisecond(period)?;
            return Ok(DeliveryCursor { period_end, has_sent_report: is_start == 0 });
        }
        let insert = "INSERT INTO deliveries (channel, period, sent_at, is_start) VALUES ($1, $2, $2, 1)
                      ON CONFLICT DO NOTHING";
        self.db.execute(sql!(insert, channel, now.as_millisecond())).await?;
        Ok(DeliveryCursor { period_end: now, has_sent_report: false })
    }

    /// Records that `job` sent the report for the period that ends at `period_end`, even if its lease has expired.
    pub async fn commit_delivery(&self, job: &Job, period_end: Timestamp) -> anyhow::Result<()> {
        let mut tx = self.db.begin().await?;
        complete_job(&mut tx, job).await?;
        let insert = "INSERT INTO deliveries (channel, period, sent_at, is_start) VALUES ($1, $2, {now}, 0)
                      ON CONFLICT DO NOTHING";
        tx.execute(sql!(insert, &job.target, period_end.as_millisecond())).await?;
        Ok(tx.commit().await?)
    }
}
