//! Input: the chunks of running campaigns, once the planner says that there are some. Output: one commit
//! with a chunk's rows, its removal and its campaign's counters. It stops between commits.

use std::time::Duration;

use slotkeep_model::{Code, Result};
use slotkeep_runtime::{Flow, Stop, Worker, between_failpoints};
use slotkeep_store::ChunkOutcome;

use super::Campaigns;
use crate::ledger::Processor;

/// How long a campaign whose archive is away leaves the runners to the others.
const ARCHIVE_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Runner<P> {
    campaigns: Campaigns<P>,
    /// Whether the last step found work.
    busy: bool,
}

impl<P: Processor> Worker for Runner<P> {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let Campaigns { links, ledger, wake, .. } = &self.campaigns;
        if !self.busy {
            stop.run_until_cancelled(wake.runners.notified()).await;
        }
        self.campaigns.yield_to_live(stop).await?;
        if stop.is_cancelled() {
            return Ok(Flow::Done);
        }
        // What a dead worker left comes before anything new.
        let mut ran = self.run_chunk().await?;
        if !ran && between_failpoints("campaign.admit", links.store.admit_chunk(ledger.id)).await? {
            // Should another worker take it first, there may be more to admit.
            self.run_chunk().await?;
            ran = true;
        }
        if self.busy && !ran {
            wake.planner.notify_one();
        }
        self.busy = ran;
        Ok(Flow::Continue)
    }
}

impl<P: Processor> Runner<P> {
    pub fn new(campaigns: Campaigns<P>) -> Self {
        Self { campaigns, busy: false }
    }

    /// False if every admitted chunk has a holder, or waits for an archive.
    async fn run_chunk(&self) -> Result<bool> {
        let Campaigns { links, ledger, meter, .. } = &self.campaigns;
        let mut commit = links.store.begin().await?;
        let Some(chunk) = commit.take_chunk(ledger.id).await? else {
            return commit.finish().await.map(|()| false);
        };
        let _working = meter.working();
        let processed = match ledger.process(&mut commit, chunk.transaction_ids.clone(), chunk.force).await {
            Err(outage) if outage.code == Code::ArchiveUnavailable => {
                // The rollback puts the chunk back.
                drop(commit);
                links.store.postpone_campaign(&chunk.campaign_id, ARCHIVE_PAUSE, &outage).await?;
                return Ok(true);
            }
            processed => processed?,
        };
        let outcome = ChunkOutcome {
            skipped: processed.skipped,
            extracted: processed.done.len(),
            unavailable: processed.purged,
        };
        commit.complete_chunk(&chunk, outcome).await?;
        between_failpoints("replay", commit.finish()).await?;
        processed.report(meter);
        Ok(true)
    }
}
