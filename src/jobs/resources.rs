//! What the jobs of one process share: a memory budget, CPUs and download buffers.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::config::ReadingSettings;
use crate::source::BufferPool;

/// The most state downloads that one workspace has in flight.
pub const MAX_PREFETCH: usize = 16;
/// Replaces the message of a panic, which could quote what was being read.
pub const PANIC_MESSAGE: &str = "an internal error stopped the work; please report it";

pub struct Resources {
    /// One permit for each KiB.
    memory: Semaphore,
    budget_kib: u32,
    cpus: Arc<Semaphore>,
    pub cpu_count: usize,
    /// One permit for each download that the running ingest jobs can have in flight.
    pub download_slots: Semaphore,
    pub buffers: BufferPool,
}

impl Resources {
    pub fn new(reading: &ReadingSettings) -> Self {
        let budget_kib = u32::try_from(reading.memory.as_u64() >> 10).unwrap_or(u32::MAX).max(1);
        let cpu_count = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        let (memory, cpus) = (Semaphore::new(budget_kib as usize), Arc::new(Semaphore::new(cpu_count)));
        // More workspaces at once would only wait for connections, and hold their states in memory meanwhile.
        let download_slots = Semaphore::new(reading.concurrency.get().clamp(2 * MAX_PREFETCH, 4096) + MAX_PREFETCH);
        Self { memory, budget_kib, cpus, cpu_count, download_slots, buffers: BufferPool::default() }
    }

    pub fn get_budget_bytes(&self) -> u64 {
        u64::from(self.budget_kib) << 10
    }

    /// Waits until `bytes` of the budget are free. A job reserves all that it needs at once, so two never deadlock.
    pub async fn reserve_memory(&self, bytes: u64) -> anyhow::Result<SemaphorePermit<'_>> {
        Ok(self.memory.acquire_many(u32::try_from(bytes >> 10).unwrap_or(u32::MAX).min(self.budget_kib)).await?)
    }

    /// Runs `work` on a blocking thread once a CPU is free, so that probes are answered and leases renewed meanwhile.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let permit = Arc::clone(&self.cpus).acquire_owned().await?;
        let outcome = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        outcome.map_err(|_| anyhow::anyhow!(PANIC_MESSAGE))
    }
}
