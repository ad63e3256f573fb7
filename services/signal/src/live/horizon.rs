//! Input: the chain's tip, over RPC. Output: the slots that a source's filters should hold by now.
//!
//! What the source has not proven by then is a gap, and repair fetches it. That is how a stream is audited in
//! full, and how repair stands in for one that is down. It stops at once.

use std::{collections::VecDeque, time::Duration};

use slotkeep_model::{Result, Slot};
use slotkeep_runtime::{Flow, Stop, Worker, between_failpoints};
use tokio::time::{Instant, sleep};

use super::Setting;
use crate::source::Audit;

const MAX_TICK: Duration = Duration::from_secs(1);

pub(crate) struct Horizon {
    setting: Setting,
    /// The tips that were read too recently to be due.
    tips: VecDeque<(Instant, Slot)>,
    reading_count: u64,
    last_read_at: Instant,
    is_repair_standing_in: bool,
}

impl Horizon {
    pub fn new(setting: Setting) -> Self {
        Self {
            setting,
            tips: VecDeque::new(),
            reading_count: 0,
            last_read_at: Instant::now(),
            is_repair_standing_in: false,
        }
    }

    /// How long the stream has to deliver a slot before RPC is paid for it.
    fn get_grace_period(&self) -> Duration {
        let source = &self.setting.source;
        match self.setting.get_audit() {
            Audit::None => source.stall_timeout,
            Audit::Sampled => source.stall_timeout + source.interval,
            Audit::Full => source.interval,
        }
    }

    async fn advance(&mut self) -> Result<()> {
        let Setting { filters, links, .. } = &self.setting;
        if self.reading_count == 0
            || self.last_read_at.elapsed() >= self.setting.get_interval(self.reading_count)
        {
            let tip = self.setting.read_tip().await?;
            if self.reading_count == 0 {
                let mut commit = links.store.begin().await?;
                commit.follow(filters, tip.next()..=Slot::MIN).await?;
                between_failpoints("horizon", commit.finish()).await?;
            }
            (self.reading_count, self.last_read_at) = (self.reading_count + 1, Instant::now());
            self.tips.push_back((self.last_read_at, tip));
        }
        let grace_period = self.get_grace_period();
        let due_count = self.tips.iter().take_while(|(read_at, _)| read_at.elapsed() >= grace_period).count();
        if let Some(due) = self.tips.range(..due_count).map(|(_, tip)| *tip).max() {
            let mut commit = links.store.begin().await?;
            commit.follow(filters, due.next()..=due).await?;
            between_failpoints("horizon", commit.finish()).await?;
            self.tips.drain(..due_count);
            self.report_stand_in(due);
        }
        Ok(())
    }

    /// Tells the user when the stream's work starts, or stops, costing RPC calls.
    fn report_stand_in(&mut self, due: Slot) {
        let (source, status) = (&self.setting.source, self.setting.status.get());
        let is_standing_in = status.highest_slot < Some(due)
            && status
                .last_progress_at
                .is_some_and(|progress_at| progress_at.elapsed() > source.stall_timeout);
        match (std::mem::replace(&mut self.is_repair_standing_in, is_standing_in), is_standing_in) {
            (false, true) => tracing::warn!(
                source = source.code,
                "the stream has made no progress for {:?}: repair is standing in for it over RPC, which costs calls",
                source.stall_timeout
            ),
            (true, false) => {
                tracing::info!(source = source.code, "repair no longer stands in for the stream")
            }
            _ => {}
        }
    }
}

impl Worker for Horizon {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let round = async {
            if !self.setting.chain.pool.is_empty() {
                self.advance().await?;
            }
            sleep(self.setting.source.interval.min(MAX_TICK)).await;
            Ok(Flow::Continue)
        };
        stop.run_until_cancelled(round).await.unwrap_or(Ok(Flow::Done))
    }
}
