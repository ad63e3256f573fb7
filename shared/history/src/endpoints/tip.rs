//! An endpoint's tip: whether a reading is plausible, and waiting until the endpoint has reached a slot.

use std::{collections::VecDeque, time::Duration};

use slotkeep_model::{Code, Error, Result, Slot};
use slotkeep_rpc::{Ask, BlockAnswer, Detail, Priority};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{PinnedEndpoint, lock};

/// Shorter than any cluster's slots. A tip that has advanced faster must be backed by a block.
const MIN_SLOT_DURATION: Duration = Duration::from_millis(150);
/// How far a tip may be ahead of the clock, or of the endpoint's newest block.
const TIP_TOLERANCE_SLOTS: u64 = 32;
/// A node writes its address index a moment after it confirms a block.
const INDEX_DELAY: Duration = Duration::from_secs(2);
/// A slot this far behind the tip was indexed long ago. An endpoint this far behind is not waited for.
pub(crate) const FAR_SLOTS: u64 = 128;
const MAX_LAG_RETRIES: u32 = 4;
const LAG_RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long an endpoint that is failing, or is far behind, is left out of cross-checks.
const RECHECK_DELAY: Duration = Duration::from_secs(30);
/// Bounds the first call after a failure, which the pool would otherwise hold for the length of its retries.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_READINGS: usize = 64;

#[derive(Default)]
pub(super) struct TipHistory {
    /// Each new tip and when it was first read, ascending.
    readings: VecDeque<(Slot, Instant)>,
    last_read_at: Option<Instant>,
    failed_at: Option<Instant>,
    /// Whether a call has failed since the last reading.
    is_suspect: bool,
    /// When a new reading last showed the endpoint far behind the slot that it was asked for.
    found_behind_at: Option<Instant>,
}

fn is_recent(instant: Option<Instant>) -> bool {
    instant.is_some_and(|instant| instant.elapsed() < RECHECK_DELAY)
}

impl TipHistory {
    fn get_tip(&self) -> Option<Slot> {
        self.readings.back().map(|(tip, _)| *tip)
    }

    fn is_plausible(&self, tip: Slot) -> bool {
        self.get_tip().zip(self.last_read_at).is_some_and(|(previous, read_at)| {
            let elapsed_slots = u64::try_from(read_at.elapsed().as_millis() / MIN_SLOT_DURATION.as_millis());
            tip <= previous.ahead(elapsed_slots.unwrap_or(u64::MAX)).ahead(TIP_TOLERANCE_SLOTS)
        })
    }

    /// Returns the highest tip so far: behind a load balancer, readings can go back.
    fn record(&mut self, tip: Slot) -> Slot {
        (self.last_read_at, self.failed_at, self.is_suspect) = (Some(Instant::now()), None, false);
        if self.get_tip() < Some(tip) {
            self.readings.push_back((tip, Instant::now()));
        }
        if self.readings.len() > MAX_READINGS {
            self.readings.pop_front();
        }
        self.get_tip().unwrap_or(tip)
    }
}

impl PinnedEndpoint {
    pub fn get_last_tip(&self) -> Option<Slot> {
        lock(&self.state.tips).get_tip()
    }

    pub fn has_tip(&self) -> bool {
        self.get_last_tip().is_some()
    }

    pub fn is_failing(&self) -> bool {
        is_recent(lock(&self.state.tips).failed_at)
    }

    /// Call it after a call about `slot` has failed with `error`. The endpoint counts as failing if it cannot give
    /// its tip either. A block that it lacks, or has pruned, says nothing about its health.
    pub async fn check_health_after(&self, error: &Error, slot: Slot) {
        let _refreshing = self.state.tip_refresh.lock().await;
        if error.code == Code::SourceFailed && !self.is_failing() && !self.has_pruned(slot) {
            lock(&self.state.tips).is_suspect = true;
            if self.refresh_tip().await.is_ok() {
                // Cached, so that `holds_slot` can tell.
                let _ = self.get_oldest_block().await;
            }
        }
    }

    /// Records `tip` if the clock or a block supports it.
    pub(super) async fn accept_tip(&self, tip: Slot) -> Result<Slot> {
        let is_plausible = lock(&self.state.tips).is_plausible(tip);
        if !is_plausible && !self.has_block_near(tip).await {
            return Err(
                self.make_error(format_args!("getSlot gave {tip}, but it has no block near that slot"))
            );
        }
        Ok(lock(&self.state.tips).record(tip))
    }

    async fn has_block_near(&self, tip: Slot) -> bool {
        let blocks = self.pool.get_blocks(tip.back(TIP_TOLERANCE_SLOTS)..=tip, &self.ask).await;
        if blocks.is_ok_and(|answer| !answer.value.is_empty()) {
            return true;
        }
        let block = self.pool.get_block(tip, Detail::None, &self.ask).await;
        // A chain that has no block yet reports slot 0.
        tip == Slot::MIN || block.is_ok_and(|answer| matches!(answer.value, BlockAnswer::Found(_)))
    }

    async fn refresh_tip(&self) -> Result<Slot> {
        let is_suspect = lock(&self.state.tips).is_suspect;
        let answer = if is_suspect {
            let ask = Ask { priority: Priority::Live, ..self.ask.clone() };
            let answer = timeout(RECHECK_TIMEOUT, self.pool.get_slot(&ask)).await;
            answer.unwrap_or_else(|_| {
                Err(self.make_error(format_args!("getSlot took over {RECHECK_TIMEOUT:?}")))
            })
        } else {
            self.pool.get_slot(&self.ask).await
        };
        let tip = async { self.accept_tip(answer?.value).await }.await;
        tip.inspect_err(|_| {
            let mut tips = lock(&self.state.tips);
            (tips.failed_at, tips.is_suspect) = (Some(Instant::now()), true);
        })
    }

    /// Returns its tip, after waiting briefly for it to reach `slot`. The tip can still be below `slot`.
    pub async fn wait_for_slot(&self, slot: Slot) -> Result<Slot> {
        let requested_at = Instant::now();
        let get_known_tip = || {
            let tips = lock(&self.state.tips);
            let is_behind = is_recent(tips.found_behind_at);
            tips.get_tip().filter(|tip| {
                tips.failed_at.is_none() && (*tip >= slot || (is_behind && tip.ahead(FAR_SLOTS) < slot))
            })
        };
        let mut retry_count = 0;
        loop {
            if let Some(tip) = get_known_tip() {
                return Ok(tip);
            }
            let refreshing = self.state.tip_refresh.lock().await;
            let (failed_at, last_read_at) = {
                let tips = lock(&self.state.tips);
                (tips.failed_at, tips.last_read_at)
            };
            if failed_at > Some(requested_at) {
                return Err(self.make_error("getSlot failed"));
            }
            let is_fresh = last_read_at
                .is_some_and(|read_at| read_at > requested_at && read_at.elapsed() < LAG_RETRY_DELAY);
            let tip = match self.get_last_tip().filter(|_| is_fresh) {
                Some(tip) => tip,
                None => self.refresh_tip().await?,
            };
            drop(refreshing);
            let is_far_behind = tip.ahead(FAR_SLOTS) < slot;
            if is_far_behind {
                lock(&self.state.tips).found_behind_at = Some(Instant::now());
            }
            if tip >= slot || is_far_behind || retry_count == MAX_LAG_RETRIES {
                return Ok(tip);
            }
            retry_count += 1;
            sleep(LAG_RETRY_DELAY).await;
        }
    }

    /// Waits until the endpoint has had time to index `slot`, which it must have reached.
    pub async fn wait_until_indexed(&self, slot: Slot) {
        let reached_at = {
            let tips = lock(&self.state.tips);
            let is_near_tip = tips.get_tip().is_some_and(|tip| tip <= slot.ahead(FAR_SLOTS));
            tips.readings.iter().find(|(tip, _)| is_near_tip && *tip >= slot).map(|(_, read_at)| *read_at)
        };
        if let Some(reached_at) = reached_at {
            sleep_until(reached_at + INDEX_DELAY).await;
        }
    }
}
