//! Collects the evidence for each block that one session of a stream delivers, and has it judged. No I/O.

use std::collections::{BTreeMap, HashSet};

use slotkeep_model::{
    Signature, Slot, SlotSet,
    evidence::{Basis, BlockEvidence, Comparison, Evidence, Link, Proof, ProofSet, prove},
};

use super::harvest::{BlockEnd, Mark};

/// Bounds what is kept of slots whose block never comes.
const MAX_OPEN_SLOTS: usize = 64;
/// A block further than this past the last one counts only once its child has arrived.
const MAX_JUMP_SLOTS: u64 = 256;
/// How many slots lose their claim when a block contradicts the one before it.
const MAX_FORK_SLOTS: u64 = 32;

/// What some consecutive updates proved.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub proofs: ProofSet,
    /// The slots of `proofs` that have blocks.
    pub block_slots: Vec<Slot>,
    /// Slots that were proven earlier, and that a later block shows may be of another fork.
    pub refuted: SlotSet,
    /// The newest block that has ended, proven or not.
    pub newest_slot: Option<Slot>,
}

#[derive(Default)]
struct OpenSlot {
    signatures: HashSet<Signature>,
    has_invalid_update: bool,
}

pub(crate) struct Continuity {
    /// Whether the stream delivers every transaction, so that they can be counted.
    is_unfiltered: bool,
    open_slots: BTreeMap<Slot, OpenSlot>,
    /// Some servers send a block's meta ahead of its transactions, so the meta alone ends nothing.
    ending: Option<BlockEnd>,
    /// The session may have begun in the middle of its first block.
    is_first: bool,
    previous: Option<Link>,
    /// The first slot of the run of blocks that chain to `previous`.
    run_start: Slot,
    /// The newest slot that is known to exist.
    known_slot: Option<Slot>,
    /// A block that is implausibly far ahead, with its proof.
    jumped: Option<(Link, Option<Proof>)>,
}

impl Continuity {
    pub fn new(is_unfiltered: bool, known_slot: Option<Slot>) -> Self {
        Self {
            is_unfiltered,
            open_slots: BTreeMap::new(),
            ending: None,
            is_first: true,
            previous: None,
            run_start: Slot::MIN,
            known_slot,
            jumped: None,
        }
    }

    /// Adds to `progress` what `mark` completes.
    pub fn observe(&mut self, mark: Mark, progress: &mut Progress) {
        let (slot, mut has_ended) = (mark.slot(), false);
        match mark {
            Mark::Transaction(_, signature) if self.is_unfiltered => {
                self.open_slots.entry(slot).or_default().signatures.insert(signature);
            }
            Mark::Transaction(..) => {}
            Mark::Invalid(_) => self.open_slots.entry(slot).or_default().has_invalid_update = true,
            Mark::Status(_) => has_ended = self.ending.as_ref().is_some_and(|block| block.link.slot == slot),
            Mark::Block(block) => {
                self.end_block(progress);
                has_ended = block.is_whole || self.has_all_transactions(&block);
                self.ending = Some(block);
            }
        }
        if has_ended {
            self.end_block(progress);
        }
        if self.open_slots.len() > MAX_OPEN_SLOTS {
            self.open_slots.pop_first();
        }
    }

    fn has_all_transactions(&self, block: &BlockEnd) -> bool {
        let delivered = self.open_slots.get(&block.link.slot).map(|open| open.signatures.len());
        self.is_unfiltered && delivered.zip(block.transaction_count).is_some_and(|(a, b)| a == b as usize)
    }

    fn end_block(&mut self, progress: &mut Progress) {
        let Some(block) = self.ending.take() else { return };
        let (link, open) = (block.link, self.open_slots.remove(&block.link.slot).unwrap_or_default());
        if let Some((jumped, proof)) = self.jumped.take().filter(|(jumped, _)| link.is_child_of(jumped)) {
            self.advance_to(jumped, proof, progress);
        }
        let is_counted = self.is_unfiltered && block.transaction_count.is_some();
        let may_be_partial = std::mem::take(&mut self.is_first) && !block.is_whole && !is_counted;
        let proof = prove(&Evidence::Block(BlockEvidence {
            link: &link,
            older: self.previous.as_ref(),
            newer: None,
            is_newer_anchored: false,
            leads_to_rejected_fork: false,
            delivered_count: u32::try_from(open.signatures.len()).ok().filter(|_| self.is_unfiltered),
            expected_count: block.transaction_count,
            has_fee_reward: block.has_fee_reward,
            has_invalid_transaction: open.has_invalid_update,
            comparison: Comparison::Unavailable,
        }));
        let proof = proof
            .inspect_err(
                |rejection| tracing::debug!(slot = %link.slot, "the stream does not prove it: {rejection}"),
            )
            .ok()
            .filter(|_| !may_be_partial);
        let is_chained = self.previous.is_some_and(|previous| link.is_child_of(&previous));
        if !is_chained && self.known_slot.is_some_and(|known| link.slot > known.ahead(MAX_JUMP_SLOTS)) {
            self.jumped = Some((link, proof));
        } else {
            self.advance_to(link, proof, progress);
        }
    }

    fn advance_to(&mut self, link: Link, proof: Option<Proof>, progress: &mut Progress) {
        if let Some(proof) = proof {
            progress.proofs.insert(&proof);
            progress.block_slots.push(link.slot);
        }
        let basis = Basis::SingleSource;
        match &self.previous {
            Some(previous) if previous.slot >= link.slot => return,
            Some(previous) => {
                match prove(&Evidence::Skip { parent: (previous, basis), child: (&link, basis) }) {
                    Ok(skipped) => progress.proofs.insert(&skipped),
                    Err(_) => {
                        if link.contradicts(previous) {
                            let refuted = (self.run_start.max(previous.slot.back(MAX_FORK_SLOTS))
                                ..=previous.slot)
                                .into();
                            progress.proofs.remove(&refuted);
                            progress.refuted |= &refuted;
                        }
                        self.run_start = link.slot;
                    }
                }
            }
            None => self.run_start = link.slot,
        }
        self.previous = Some(link);
        self.known_slot = self.known_slot.max(Some(link.slot));
        progress.newest_slot = Some(link.slot);
    }
}

#[cfg(test)]
mod tests {
    use slotkeep_model::Blockhash;

    use super::*;

    fn to_slot(number: u64) -> Slot {
        number.try_into().unwrap()
    }

    fn hash_slot(number: u64) -> Blockhash {
        Blockhash(std::array::from_fn(|index| number.to_le_bytes()[index % 8]))
    }

    fn transaction(number: u64, id: u8) -> Mark {
        Mark::Transaction(to_slot(number), Signature([id; 64]))
    }

    fn make_link(number: u64, parent: u64) -> Link {
        Link {
            slot: to_slot(number),
            blockhash: hash_slot(number),
            previous_blockhash: hash_slot(parent),
            parent_slot: Some(to_slot(parent)),
            block_height: None,
        }
    }

    fn meta_with(link: Link, count: u32) -> Mark {
        Mark::Block(BlockEnd { link, transaction_count: Some(count), has_fee_reward: false, is_whole: false })
    }

    fn meta(number: u64, parent: u64, count: u32) -> Mark {
        meta_with(make_link(number, parent), count)
    }

    fn status(number: u64) -> Mark {
        Mark::Status(to_slot(number))
    }

    fn observe_all(is_unfiltered: bool, marks: impl IntoIterator<Item = Mark>) -> Progress {
        let (mut continuity, mut progress) = (Continuity::new(is_unfiltered, None), Progress::default());
        marks.into_iter().for_each(|mark| continuity.observe(mark, &mut progress));
        progress
    }

    fn list_proven(is_unfiltered: bool, marks: impl IntoIterator<Item = Mark>) -> String {
        observe_all(is_unfiltered, marks).proofs.slots().to_string()
    }

    #[test]
    fn a_block_proves_the_skipped_slots_before_it_but_not_an_omitted_parent() {
        let marks = [meta(10, 9, 5), meta(13, 10, 5), status(13), meta(15, 14, 5), status(15)];
        assert_eq!(list_proven(false, marks), "11..13, 15..15");
    }

    #[test]
    fn a_wrong_parent_slot_does_not_prove_an_omitted_block_skipped() {
        let wrong = Link { parent_slot: Some(to_slot(10)), ..make_link(12, 11) };
        assert_eq!(list_proven(false, [meta(9, 8, 1), meta(10, 9, 1), meta_with(wrong, 1), status(12)]), "");
    }

    #[test]
    fn block_meta_ahead_of_its_transactions_proves_nothing_yet() {
        let marks = [meta(10, 9, 1), meta(11, 10, 2), transaction(11, 1)];
        assert_eq!(list_proven(false, marks.clone()), "");
        assert_eq!(list_proven(true, marks.clone()), "");
        assert_eq!(list_proven(true, marks.into_iter().chain([transaction(11, 2), status(11)])), "11..11");
    }

    #[test]
    fn distinct_transactions_must_equal_the_count() {
        for (ids, expected) in
            [(&[1][..], "10..10"), (&[1, 1], "10..10"), (&[1, 2, 3], "10..10"), (&[1, 2, 2], "10..11")]
        {
            let second = ids.iter().map(|id| transaction(11, *id)).chain([meta(11, 10, 2), status(11)]);
            assert_eq!(
                list_proven(true, [transaction(10, 1), meta(10, 9, 1)].into_iter().chain(second)),
                expected
            );
        }
    }

    #[test]
    fn an_invalid_update_leaves_only_its_slot_unproven() {
        let marks = [meta(9, 8, 1), Mark::Invalid(to_slot(10)), meta(10, 9, 1), meta(11, 10, 1), status(11)];
        assert_eq!(list_proven(false, marks), "11..11");
    }

    #[test]
    fn a_child_that_names_another_hash_withdraws_the_blocks_before_it() {
        let fork = Link { blockhash: hash_slot(999), ..make_link(11, 10) };
        let marks = [meta(10, 9, 0), meta_with(fork, 0), meta(12, 11, 0), meta(13, 12, 0), status(13)];
        let progress = observe_all(true, marks);
        assert_eq!(
            (progress.proofs.slots().to_string(), progress.refuted.to_string()),
            ("13..13".into(), "10..11".into())
        );
    }

    #[test]
    fn a_block_far_ahead_counts_only_once_its_child_arrives() {
        let marks =
            [meta(10, 9, 0), meta(900_000, 899_999, 0), meta(11, 10, 0), meta(5000, 4999, 0), status(5000)];
        let progress = observe_all(true, marks.clone());
        assert_eq!(
            (progress.proofs.slots().to_string(), progress.newest_slot),
            ("10..11".into(), Some(to_slot(11)))
        );
        assert_eq!(
            list_proven(true, marks.into_iter().chain([meta(5001, 5000, 0), status(5001)])),
            "10..11, 5000..5001"
        );
    }
}
