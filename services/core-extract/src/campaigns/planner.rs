//! Input: the running campaigns. Output: one commit for each page of candidates selected, and one for
//! each end. It stops between commits.

use slotkeep_model::Result;
use slotkeep_runtime::{Flow, Stop, Worker, between_failpoints};

use super::{Campaigns, rest};
use crate::ledger::Processor;

/// The name of the fault that shows a campaign waiting for an archive.
const ARCHIVE_FAULT: &str = "replay-archive";

pub(super) struct Planner<P>(pub Campaigns<P>);

impl<P: Processor> Worker for Planner<P> {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if stop.is_cancelled() {
            return Ok(Flow::Done);
        }
        let Campaigns { links, ledger, meter, wake } = &self.0;
        let (mut selected, mut outage) = (false, None);
        if links.store.has_running_campaigns(ledger.id).await? {
            selected = self.select_page().await?;
            self.end_those_done().await?;
            wake.runners.notify_waiters();
            outage = links.store.campaign_outage(ledger.id).await?;
        }
        match outage {
            Some(outage) => meter.fault(ARCHIVE_FAULT, &outage),
            None => meter.recovered(ARCHIVE_FAULT),
        }
        if selected {
            self.0.yield_to_live(stop).await?;
        } else {
            rest(&wake.planner, stop).await;
        }
        Ok(Flow::Continue)
    }
}

impl<P: Processor> Planner<P> {
    /// False if no campaign needs it.
    async fn select_page(&self) -> Result<bool> {
        let Campaigns { links, ledger, meter, .. } = &self.0;
        let mut commit = links.store.begin().await?;
        let Some(campaign) = commit.lock_selecting_campaign(ledger.id).await? else {
            return commit.finish().await.map(|()| false);
        };
        let _working = meter.working();
        commit.select_candidates(&campaign, ledger.id, P::REACHES).await?;
        between_failpoints("campaign.select", commit.finish()).await.map(|()| true)
    }

    async fn end_those_done(&self) -> Result<()> {
        let mut commit = self.0.links.store.begin().await?;
        commit.abandon_cancelled_chunks().await?;
        let ended = commit.end_campaigns().await?;
        between_failpoints("campaign.end", commit.finish()).await?;
        if ended {
            self.0.wake.announcer.notify_one();
        }
        Ok(())
    }
}
