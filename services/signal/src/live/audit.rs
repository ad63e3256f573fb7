//! The sampled audit of a stream that cannot be counted: its claims wait until RPC has shown, for some of
//! their blocks, that no matching transaction is missing from the store.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use slotkeep_history::list_matching_signatures;
use slotkeep_model::{Code, Result, Slot, SlotSet, evidence::ProofSet};
use slotkeep_rpc::{Ask, Priority};
use tokio::{task::JoinSet, time::Instant};
use uuid::Uuid;

use super::Setting;

/// A new stream has every block audited until this many transactions, or blocks, have been checked. That finds
/// a loss of one update in 50 with a probability of 98%.
const PROBATION_TRANSACTIONS: usize = 200;
const PROBATION_BLOCKS: usize = 150;
const MAX_CONCURRENT_BLOCKS: usize = 4;

pub(super) enum AuditOutcome {
    Passed(ProofSet),
    /// The stream lacks a transaction of this slot.
    Missed(Slot),
}

#[derive(Clone, Copy, Default)]
struct Checked {
    transaction_count: usize,
    block_count: usize,
}

impl Checked {
    fn is_on_probation(self) -> bool {
        self.transaction_count < PROBATION_TRANSACTIONS && self.block_count < PROBATION_BLOCKS
    }
}

#[derive(Default)]
struct Claims {
    proofs: ProofSet,
    block_slots: Vec<Slot>,
}

/// Dropping it aborts its round, and leaves the claims that wait to repair.
#[derive(Default)]
pub(super) struct SampledAudit {
    waiting: Claims,
    in_round: Claims,
    round: JoinSet<Result<(Checked, Option<Slot>)>>,
    checked: Checked,
    last_started_at: Option<Instant>,
}

impl SampledAudit {
    /// Takes proofs whose transactions have their receipts.
    pub fn submit(&mut self, proofs: &ProofSet, block_slots: &[Slot]) {
        let waiting = &mut self.waiting;
        waiting.proofs.extend(proofs);
        waiting.block_slots.extend(block_slots);
        waiting.block_slots.drain(..waiting.block_slots.len().saturating_sub(PROBATION_BLOCKS));
    }

    pub fn discard(&mut self, slots: &SlotSet) {
        self.waiting.proofs.remove(slots);
        self.in_round.proofs.remove(slots);
    }

    /// Returns the outcome of a round that has ended, and starts the next when it is due.
    pub fn poll(&mut self, setting: &Setting) -> Option<AuditOutcome> {
        let outcome = self.round.try_join_next().and_then(|ended| {
            let claims = std::mem::take(&mut self.in_round);
            match ended.unwrap_or_else(|_| Err(Code::SourceFailed.error("the audit panicked"))) {
                Ok((_, Some(slot))) => Some(AuditOutcome::Missed(slot)),
                Ok((checked, None)) => {
                    self.checked = checked;
                    Some(AuditOutcome::Passed(claims.proofs))
                }
                Err(error) => {
                    tracing::debug!(source = setting.source.code, %error, "no block could be sampled");
                    self.submit(&claims.proofs, &claims.block_slots);
                    None
                }
            }
        });
        let interval = setting.source.interval / if self.checked.is_on_probation() { 10 } else { 1 };
        let is_due = self.last_started_at.is_none_or(|started_at| started_at.elapsed() >= interval);
        if is_due && self.round.is_empty() && !self.waiting.block_slots.is_empty() {
            self.in_round = std::mem::take(&mut self.waiting);
            let mut slots = self.in_round.block_slots.clone();
            // Shuffles them, so that a loss with a fixed period cannot fall between the samples.
            slots.sort_by_cached_key(|_| Uuid::new_v4());
            self.round.spawn(run_round(setting.clone(), slots, self.checked));
            self.last_started_at = Some(Instant::now());
        }
        outcome
    }
}

/// Checks the first of `slots` that RPC has, and on probation the others too. Returns the slot of a miss.
async fn run_round(
    setting: Setting,
    slots: Vec<Slot>,
    mut checked: Checked,
) -> Result<(Checked, Option<Slot>)> {
    let Setting { source, chain, links, .. } = &setting;
    let filters: Vec<_> = source.filters.values().cloned().map(Arc::new).collect();
    let ask = Ask { priority: Priority::Background, commitment: source.commitment, ..Ask::default() };
    let concurrency = if checked.is_on_probation() { MAX_CONCURRENT_BLOCKS } else { 1 };
    let sample =
        |slot| list_matching_signatures(chain, slot, &filters, &ask).map(move |signals| (slot, signals));
    let mut samples =
        stream::iter(slots.into_iter().map(sample).collect::<Vec<_>>()).buffer_unordered(concurrency);
    let mut outcome = Err(Code::NotFound.error("RPC has none of the stream's blocks yet"));
    while let Some((slot, signals)) = samples.next().await {
        let signals = match signals {
            Err(error) if error.code == Code::NotFound => continue,
            signals => signals?,
        };
        if links
            .store
            .stored_or_signalled(&signals)
            .await?
            .into_iter()
            .collect::<std::collections::HashSet<_>>()
            .len()
            < signals.len()
        {
            return Ok((checked, Some(slot)));
        }
        checked.transaction_count += signals.len();
        checked.block_count += 1;
        outcome = Ok((checked, None));
        if !checked.is_on_probation() {
            break;
        }
    }
    outcome
}
