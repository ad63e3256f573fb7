//! Input: the spans whose core rows have changed. Output: one commit per span that counts it again, for
//! the console's rankings. It works only while extraction keeps up, and a stop interrupts it.

use std::time::Duration;

use slotkeep_model::Result;
use slotkeep_runtime::{Flow, Meter, Stop, Worker, between_failpoints};
use slotkeep_store::Store;
use tokio::time::sleep;

/// Nothing may be waiting for extraction, nor being extracted here, at this many looks in a row: a load
/// or a replay that fills the machine never allows that.
const CALM_LOOKS: u32 = 4;
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A span is counted once it has stopped changing, or else this often.
const QUIET: Duration = Duration::from_secs(1);
const OVERDUE: Duration = Duration::from_secs(15);

pub(crate) struct Summariser {
    store: Store,
    meter: Meter,
    calm_looks: u32,
}

impl Summariser {
    pub fn new(store: Store, meter: Meter) -> Self {
        Self { store, meter, calm_looks: 0 }
    }

    async fn look(&mut self) -> Result<()> {
        let is_calm = self.meter.snapshot().in_flight == 0 && self.store.queue_span().await?.is_none();
        self.calm_looks = if is_calm { CALM_LOOKS.min(self.calm_looks + 1) } else { 0 };
        if self.calm_looks < CALM_LOOKS || !self.recount_one().await? {
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Whether there was a span to count.
    async fn recount_one(&self) -> Result<bool> {
        let mut commit = self.store.begin().await?;
        let Some(span) = commit.take_outdated_span(QUIET, OVERDUE).await? else {
            return commit.finish().await.map(|()| false);
        };
        commit.recount_span(span).await?;
        between_failpoints("summary", commit.finish()).await.map(|()| true)
    }
}

impl Worker for Summariser {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let looked = stop.run_until_cancelled(self.look()).await.transpose()?;
        Ok(looked.map_or(Flow::Done, |()| Flow::Continue))
    }
}
