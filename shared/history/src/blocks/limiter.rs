//! Bounds the blocks in flight: in number by the endpoint's latency, and in bytes for the whole process.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use slotkeep_rpc::Pool;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// JSON of the blocks that are being downloaded, or wait to be sent, in all fetchers together.
const MAX_BYTES: u32 = 40 << 20;
/// A waiting document counts as this many times its packed size, so that a slow store leaves a short queue.
const KEPT_BYTE_WEIGHT: usize = 8;
/// The size assumed until a block has been seen: a full mainnet block.
const INITIAL_BLOCK_BYTES: u32 = 5 << 20;
/// Enough to keep the parsers busy, and to let an adaptive rate grow.
const MIN_DOWNLOADS: u32 = 5;
const MAX_DOWNLOADS: u32 = 128;
const DOWNLOAD_UNITS: u32 = 1 << 16;

/// Memory is a resource of the process, so polling, repair and backfills share one bound.
static BYTES: Semaphore = Semaphore::const_new(MAX_BYTES as usize);

pub(crate) struct BlockLimiter {
    /// Each download takes `DOWNLOAD_UNITS` divided by the number that may run at once.
    downloads: Arc<Semaphore>,
    /// A maximum that decays, so that one large block is planned for and then forgotten.
    block_bytes: AtomicU32,
}

impl Default for BlockLimiter {
    fn default() -> Self {
        Self {
            downloads: Arc::new(Semaphore::new(DOWNLOAD_UNITS as usize)),
            block_bytes: INITIAL_BLOCK_BYTES.into(),
        }
    }
}

/// Holds a block's share of the bytes until it is dropped.
pub(super) struct BlockPermit {
    download: Option<OwnedSemaphorePermit>,
    bytes: SemaphorePermit<'static>,
}

/// How many downloads of `block_bytes` each keep `rate` calls a second going at this `latency`.
pub(crate) fn get_download_limit(rate: u32, latency: Duration, block_bytes: Option<u32>) -> u32 {
    // Twice the product, because latencies vary and blocks are consumed in order.
    let needed = u32::try_from((latency * rate * 2).as_secs()).unwrap_or(u32::MAX);
    let fitting = MAX_BYTES / block_bytes.unwrap_or(INITIAL_BLOCK_BYTES).max(1);
    needed.clamp(MIN_DOWNLOADS, MAX_DOWNLOADS).min(fitting.max(1))
}

impl BlockLimiter {
    /// Callers acquire in the order in which they consume, or a later block could starve an earlier one.
    pub(super) async fn acquire(&self, pool: &Pool) -> BlockPermit {
        let block_bytes = self.block_bytes.load(Ordering::Relaxed).clamp(1, MAX_BYTES);
        let latency = pool.get_latency("getBlock").unwrap_or_default();
        let limit = get_download_limit(pool.total_calls_per_second(), latency, Some(block_bytes));
        let download = self.downloads.clone().acquire_many_owned(DOWNLOAD_UNITS / limit).await.ok();
        BlockPermit {
            download,
            bytes: BYTES.acquire_many(block_bytes).await.expect("the semaphore is never closed"),
        }
    }

    /// Ends the download of a block of `json_bytes`, of which `kept_bytes` stay in memory.
    pub(super) fn finish_download(&self, permit: &mut BlockPermit, json_bytes: usize, kept_bytes: usize) {
        permit.download = None;
        drop(permit.bytes.split(permit.bytes.num_permits().saturating_sub(kept_bytes * KEPT_BYTE_WEIGHT)));
        if json_bytes > 0 {
            let json_bytes = u32::try_from(json_bytes).unwrap_or(u32::MAX);
            self.block_bytes
                .update(Ordering::Relaxed, Ordering::Relaxed, |bytes| json_bytes.max(bytes - bytes / 8));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downloads_scale_with_latency_up_to_the_bound_in_bytes() {
        let get_limit = |millis, bytes| get_download_limit(50, Duration::from_millis(millis), Some(bytes));
        assert_eq!([1, 200, 800].map(|millis| get_limit(millis, 100_000)), [5, 20, 80]);
        assert_eq!([5 << 20, 60 << 20, 200 << 20].map(|bytes| get_limit(800, bytes)), [8, 1, 1]);
    }
}
