//! What one fetch task proved and what it failed to get, and the commit that records both.

use std::{collections::BTreeMap, time::Duration};

use slotkeep_model::{Code, Error, Fate, Result, SlotSet, evidence::ProofSet};
use slotkeep_runtime::{Counter, between_failpoints};
use slotkeep_store::{Deferral, FilterId, Lease, Need};

use crate::FetchContext;

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The delay has reached four minutes by then. Beyond it the failure count only alternates, as the method does.
const MAX_DOUBLINGS: u32 = 8;

/// Filters with the same outcome are grouped, so that thousands of them take one statement.
#[derive(Default)]
pub(crate) struct CoverageUpdate {
    proven: BTreeMap<ProofSet, Vec<FilterId>>,
    /// By slots, earlier failure count and reason.
    failed: BTreeMap<(SlotSet, u32, String), Vec<FilterId>>,
    /// Slots whose stored block is not the parent that a proven block names. No filter keeps its claim on them.
    pub refuted: SlotSet,
}

impl CoverageUpdate {
    pub fn add_proofs(&mut self, need: &Need, proofs: &ProofSet) {
        let proofs = proofs.within(&need.slots);
        if !proofs.slots().is_empty() {
            self.proven.entry(proofs).or_default().push(need.filter);
        }
    }

    /// Returns `error` if it is not about the endpoints or their responses.
    pub fn add_failure(&mut self, need: &Need, slots: &SlotSet, error: &Error) -> Result<()> {
        if error.code != Code::SourceFailed && error.fate() != Fate::SetAside {
            return Err(error.clone());
        }
        let slots = &need.slots & slots;
        if !slots.is_empty() {
            self.failed.entry((slots, need.failures, error.to_string())).or_default().push(need.filter);
        }
        Ok(())
    }

    /// Waits for the receipts of all that was sent, and only then claims the proven slots.
    pub async fn commit(self, context: &FetchContext, lease: &Lease) -> Result<()> {
        if !self.refuted.is_empty() {
            tracing::warn!(slots = %self.refuted, "a later block shows that these were stored from another fork; they are gaps again");
            // In a commit of its own, since it locks filters that this task does not serve.
            let mut commit = context.store.begin().await?;
            commit.withdraw_claims(None, &self.refuted).await?;
            commit.finish().await?;
        }
        context.producer.settle().await;
        let mut commit = context.store.begin().await?;
        commit.fence(lease).await?;
        let filters: Vec<_> = self.proven.values().chain(self.failed.values()).flatten().copied().collect();
        commit.lock_filters(&filters).await?;
        for (proofs, filters) in &self.proven {
            commit.claim_slots(filters, proofs, false).await?;
        }
        for ((slots, failures, reason), filters) in self.failed {
            context.meter.count(Counter::SourceFailures, 1);
            if failures == 0 {
                tracing::warn!(%slots, "these slots stay a gap for now: {reason}");
            }
            let wait = FIRST_RETRY_DELAY * (1 << failures.min(MAX_DOUBLINGS));
            let failures = if failures > MAX_DOUBLINGS + 1 { failures - 1 } else { failures + 1 };
            commit.defer(&filters, Deferral { slots, failures, reason, wait }).await?;
        }
        commit.drop_mended_deferrals(&filters, context.is_forced).await?;
        between_failpoints("history", commit.finish()).await
    }
}
