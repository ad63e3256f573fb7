//! Input: rows of the extraction queue whose hint never came. Output: the same commit as for a hint.
//! Nothing is acknowledged; it stops between commits.

use std::time::Duration;

use slotkeep_delivery::Consumer;
use slotkeep_model::Result;
use slotkeep_runtime::{Flow, Stop, Worker};

use crate::live::Live;

/// A hint has this long to arrive, and the queue is looked at this often.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Sweeper {
    live: Live,
}

impl Sweeper {
    pub fn new(live: Live) -> Self {
        Self { live }
    }
}

impl Worker for Sweeper {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if stop.is_cancelled() {
            return Ok(Flow::Done);
        }
        let mut commit = self.live.store.begin().await?;
        let overdue = commit.overdue(PATIENCE, Live::TRANSACTIONS_PER_COMMIT).await?;
        if overdue.is_empty() {
            commit.finish().await?;
            stop.run_until_cancelled(tokio::time::sleep(PATIENCE)).await;
        } else {
            let _working = self.live.meter.working();
            self.live.extract_queued(commit, &overdue).await?;
        }
        Ok(Flow::Continue)
    }
}
