//! Commits what a stream has proven, once its transactions have their receipts and its audit has passed.

use std::collections::VecDeque;

use slotkeep_delivery::{Producer, Ticket};
use slotkeep_model::{Result, Slot, SlotSet, evidence::ProofSet};
use slotkeep_runtime::between_failpoints;
use slotkeep_store::Lease;

use super::{
    Setting,
    audit::{AuditOutcome, SampledAudit},
    continuity::Progress,
};
use crate::source::Audit;

/// What is ready, and stays here until a commit has recorded it.
#[derive(Default)]
struct Uncommitted {
    /// From the slot after this one on, whatever the stream loses shows as a gap.
    first_slot: Option<Slot>,
    newest_slot: Option<Slot>,
    proofs: ProofSet,
    refuted: SlotSet,
    missed_slot: Option<Slot>,
}

#[derive(Default)]
pub(super) struct ClaimQueue {
    /// Each waits for the receipts of all that was sent before it.
    unreceipted: VecDeque<(Ticket, Progress)>,
    audit: SampledAudit,
    uncommitted: Uncommitted,
}

impl ClaimQueue {
    pub fn start_at(&mut self, slot: Slot) {
        self.uncommitted.first_slot = Some(slot);
    }

    pub fn push(&mut self, ticket: Ticket, progress: Progress) {
        if progress.newest_slot.is_some() || !progress.proofs.slots().is_empty() {
            self.unreceipted.push_back((ticket, progress));
        }
    }

    pub async fn commit(&mut self, setting: &Setting, producer: &Producer, lease: &Lease) -> Result<()> {
        let audit = setting.get_audit();
        self.collect_ready(setting, producer, audit);
        let Uncommitted { first_slot, newest_slot, proofs, refuted, missed_slot } = &self.uncommitted;
        if first_slot.or(*newest_slot).or(*missed_slot).is_none() && proofs.slots().is_empty() {
            return Ok(());
        }
        let Setting { source, links, filters, status, .. } = setting;
        let mut commit = links.store.begin().await?;
        commit.fence(lease).await?;
        let start = [first_slot.map(Slot::next), proofs.slots().first()].into_iter().flatten().min();
        // An audited stream's newest slots are expected only once the audit has had time for them.
        let end = proofs.slots().last().max(newest_slot.filter(|_| audit == Audit::None));
        if let Some(start) = start.filter(|_| audit != Audit::Full) {
            commit.start_by(filters, start).await?;
        }
        if let Some(start) = start.or(end).filter(|_| audit != Audit::Full) {
            commit.follow(filters, start..=end.unwrap_or(Slot::MIN)).await?;
        }
        if !refuted.is_empty() {
            tracing::warn!(source = source.code, slots = %refuted, "the stream's blocks do not chain; these slots are gaps again");
            commit.withdraw_claims(Some(filters), refuted).await?;
        }
        commit.claim_slots(filters, proofs, audit == Audit::Sampled).await?;
        if let Some(slot) = newest_slot {
            commit.set_stream_position(filters, *slot, source.stall_timeout).await?;
        }
        if let Some(slot) = missed_slot {
            commit.record_stream_miss(&source.code, filters, *slot).await?;
        }
        between_failpoints("coverage", commit.finish()).await?;
        if let Some(slot) = std::mem::take(&mut self.uncommitted).missed_slot {
            tracing::warn!(
                source = source.code,
                "the stream missed a transaction in slot {slot}: all that it delivered, and delivers, is now audited in full"
            );
            status.update(|status| status.has_missed = true);
            self.audit = SampledAudit::default();
        }
        Ok(())
    }

    fn collect_ready(&mut self, setting: &Setting, producer: &Producer, audit: Audit) {
        let ready = &mut self.uncommitted;
        while let Some((_, progress)) =
            self.unreceipted.pop_front_if(|(ticket, _)| producer.is_finished(*ticket))
        {
            ready.newest_slot = progress.newest_slot.or(ready.newest_slot);
            if audit == Audit::Full {
                continue;
            }
            ready.proofs.remove(&progress.refuted);
            ready.refuted |= &progress.refuted;
            self.audit.discard(&progress.refuted);
            match audit {
                Audit::Sampled => self.audit.submit(&progress.proofs, &progress.block_slots),
                _ => ready.proofs.extend(&progress.proofs),
            }
        }
        match (audit == Audit::Sampled).then(|| self.audit.poll(setting)).flatten() {
            Some(AuditOutcome::Passed(proofs)) => ready.proofs.extend(&proofs),
            Some(AuditOutcome::Missed(slot)) => ready.missed_slot = Some(slot),
            None => {}
        }
    }
}
