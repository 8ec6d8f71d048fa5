//! A pool of download buffers. The page faults of a new buffer cost more CPU time than the download into it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The allocator reuses smaller blocks by itself.
const MIN_POOLED_CAPACITY: usize = 32 << 10;
const MAX_POOL_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct BufferPool(Mutex<VecDeque<Vec<u8>>>);

impl BufferPool {
    /// Returns an empty buffer with a capacity of at least `length` bytes.
    pub fn acquire(&self, length: usize) -> Vec<u8> {
        if length < MIN_POOLED_CAPACITY {
            return Vec::with_capacity(length);
        }
        let mut buffers = self.lock();
        let index = buffers.iter().rposition(|buffer| (length..2 * length).contains(&buffer.capacity()));
        // States grow a little with each version, so extra capacity lets the buffer be reused for longer.
        index.and_then(|index| buffers.remove(index)).unwrap_or_else(|| Vec::with_capacity(length + length / 4))
    }

    /// Returns `buffer` to the pool, and evicts the oldest buffers while the pool exceeds `MAX_POOL_BYTES`.
    pub fn recycle(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() >= MIN_POOLED_CAPACITY {
            buffer.clear();
            let mut buffers = self.lock();
            buffers.push_back(buffer);
            while buffers.len() > 1 && buffers.iter().map(Vec::capacity).sum::<usize>() > MAX_POOL_BYTES {
                buffers.pop_front();
            }
        }
    }

    /// Frees all pooled buffers.
    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
