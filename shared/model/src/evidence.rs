//! Decides what a source's evidence proves. Every claim of coverage is a [`Proof`], and only [`prove`]
//! makes one, so streams, polling, repair and backfill are held to the same rules.

use std::collections::HashSet;

use crate::{Blockhash, Signature, Slot, SlotSet, block::BlockFacts};

/// What a claim of coverage rests on, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    /// One source was consistent with itself.
    SingleSource,
    /// A second endpoint gave the same signatures.
    CrossChecked,
    /// Proof of History was recomputed.
    Verified,
}

/// Slots in which a source delivered every transaction that matches its filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    slots: SlotSet,
    basis: Basis,
}

impl Proof {
    pub fn slots(&self) -> &SlotSet {
        &self.slots
    }

    pub fn basis(&self) -> Basis {
        self.basis
    }
}

/// Proofs merged by basis.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProofSet {
    all: SlotSet,
    cross_checked: SlotSet,
}

impl ProofSet {
    pub fn insert(&mut self, proof: &Proof) {
        self.all |= &proof.slots;
        if proof.basis >= Basis::CrossChecked {
            self.cross_checked |= &proof.slots;
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.all |= &other.all;
        self.cross_checked |= &other.cross_checked;
    }

    pub fn remove(&mut self, slots: &SlotSet) {
        self.all -= slots;
        self.cross_checked -= slots;
    }

    #[must_use]
    pub fn within(&self, slots: &SlotSet) -> Self {
        Self { all: &self.all & slots, cross_checked: &self.cross_checked & slots }
    }

    /// Every proven slot, on any basis.
    pub fn slots(&self) -> &SlotSet {
        &self.all
    }

    pub fn cross_checked_slots(&self) -> &SlotSet {
        &self.cross_checked
    }
}

/// The fields of a block's header that place it in the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub slot: Slot,
    pub blockhash: Blockhash,
    pub previous_blockhash: Blockhash,
    /// Only a hint: some servers report a wrong one.
    pub parent_slot: Option<Slot>,
    pub block_height: Option<u32>,
}

impl Link {
    /// `None` if `facts` lack either hash.
    pub fn from_facts(facts: &BlockFacts) -> Option<Self> {
        let BlockFacts { slot, parent_slot, block_height, .. } = *facts;
        let (blockhash, previous_blockhash) = facts.blockhash.zip(facts.previous_blockhash)?;
        Some(Self { slot, blockhash, previous_blockhash, parent_slot, block_height })
    }

    pub fn is_child_of(&self, older: &Self) -> bool {
        older.slot < self.slot && self.previous_blockhash == older.blockhash
    }

    /// Whether this header leaves no room for a block between `older` and itself, yet names another hash.
    pub fn contradicts(&self, older: &Self) -> bool {
        let heights = older.block_height.zip(self.block_height);
        let is_adjacent = self.slot == older.slot.next()
            || self.parent_slot.is_some_and(|parent| parent <= older.slot)
            || heights.is_some_and(|(older, newer)| newer.checked_sub(older) == Some(1));
        older.slot < self.slot && is_adjacent && self.previous_blockhash != older.blockhash
    }
}

/// How a second endpoint's signatures for a slot compare with those that a source delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// No second endpoint answered, or none was asked.
    Unavailable,
    Equal,
    /// The second endpoint lacks some. Servers omit transactions, and do not invent them.
    OtherHasFewer,
    OtherHasMore,
    /// Each has a signature that the other lacks.
    Different,
    /// The second endpoint has a block with another hash in this slot.
    OtherFork,
}

impl Comparison {
    pub fn from_lists(delivered: &[Signature], other: &[Signature]) -> Self {
        if delivered == other {
            return Self::Equal;
        }
        let (delivered, other): (HashSet<_>, HashSet<_>) =
            (delivered.iter().collect(), other.iter().collect());
        match (delivered.is_superset(&other), other.is_superset(&delivered)) {
            (true, true) => Self::Equal,
            (true, false) => Self::OtherHasFewer,
            (false, true) => Self::OtherHasMore,
            (false, false) => Self::Different,
        }
    }

    pub fn confirms_blockhash(self) -> bool {
        !matches!(self, Self::Unavailable | Self::OtherFork)
    }

    /// `OtherFork` passes, because [`check_chain`] has then shown that the second endpoint is wrong.
    fn to_basis(self) -> Result<Basis, Rejection> {
        match self {
            Self::Equal => Ok(Basis::CrossChecked),
            Self::Unavailable | Self::OtherHasFewer | Self::OtherFork => Ok(Basis::SingleSource),
            Self::OtherHasMore => Err(Rejection::TransactionsMissing),
            Self::Different => Err(Rejection::EndpointsDisagree),
        }
    }
}

pub enum Evidence<'a> {
    /// A block's transactions, from `getBlock` or from a stream. It proves that block's slot.
    Block(BlockEvidence<'a>),
    /// Two headers, each with the basis on which its block was accepted. They prove the slots between them
    /// skipped. Nothing else does: `parentSlot` can be wrong, `getBlocks` can omit blocks, and a node also
    /// reports a block that it lacks as skipped.
    Skip { parent: (&'a Link, Basis), child: (&'a Link, Basis) },
    /// An unbroken run of `getSignaturesForAddress` pages. It proves the slots of `slots` above `end`.
    Listing { slots: &'a SlotSet, end: ListingEnd, comparison: Comparison },
}

pub struct BlockEvidence<'a> {
    pub link: &'a Link,
    /// The nearest headers on either side that were not rejected themselves.
    pub older: Option<&'a Link>,
    pub newer: Option<&'a Link>,
    /// Whether `newer` chains, through any number of blocks, to one on which two endpoints agree.
    pub is_newer_anchored: bool,
    /// Whether the only block known to descend from this one was rejected as part of another fork.
    pub leads_to_rejected_fork: bool,
    /// Distinct transactions delivered, or `None` if a filter removed an unknown number.
    pub delivered_count: Option<u32>,
    /// The block's transaction count according to another message or source.
    pub expected_count: Option<u32>,
    pub has_fee_reward: bool,
    /// Whether a transaction could not be read or failed its signature.
    pub has_invalid_transaction: bool,
    pub comparison: Comparison,
}

/// Where a run of pages stopped. The length of its last page proves nothing, since servers clamp `limit`
/// and return short pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListingEnd {
    /// At an entry in this slot, of which more may follow.
    Entry(Slot),
    /// At `reply_count` empty pages in a row, from an index that was shown to hold the slots from
    /// `indexed_from` on.
    EmptyPages { reply_count: u32, indexed_from: Slot },
}

impl ListingEnd {
    /// Servers have returned two empty pages in a row by mistake.
    pub const REQUIRED_EMPTY_PAGES: u32 = 3;
}

/// Why evidence proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the block does not chain to its neighbours by previousBlockhash, so it may be of another fork")]
    Unchained,
    #[error("the endpoints have different blocks, and no later block decides between them")]
    OtherFork,
    #[error("the block has {delivered} transactions, and {expected} were expected")]
    CountMismatch { delivered: u32, expected: u32 },
    #[error("the block has no transaction, although its leader was paid fees")]
    EmptyWithFees,
    #[error("a transaction of the block is invalid")]
    InvalidTransaction,
    #[error("another endpoint lists transactions that this one omits")]
    TransactionsMissing,
    #[error("the endpoints list different transactions")]
    EndpointsDisagree,
    #[error("the end of the address's history is not confirmed")]
    EndUnconfirmed,
}

impl Rejection {
    /// Whether the block's header is in doubt, and not only its transactions.
    pub fn concerns_header(self) -> bool {
        matches!(self, Self::Unchained | Self::OtherFork)
    }
}

/// The one rule for all sources.
pub fn prove(evidence: &Evidence<'_>) -> Result<Proof, Rejection> {
    match *evidence {
        Evidence::Block(ref block) => {
            check_chain(block)?;
            let basis = block.comparison.to_basis()?;
            check_contents(block)?;
            Ok(Proof { slots: (block.link.slot..=block.link.slot).into(), basis })
        }
        Evidence::Skip { parent: (parent, parent_basis), child: (child, child_basis) } => {
            child.is_child_of(parent).ok_or(Rejection::Unchained)?;
            let slots = (parent.slot.next()..=child.slot.back(1)).into();
            Ok(Proof { slots, basis: parent_basis.min(child_basis) })
        }
        Evidence::Listing { slots, end, comparison } => {
            // A listing has no blockhash, so the longer of two may be that of another fork.
            (comparison != Comparison::OtherHasFewer).ok_or(Rejection::EndpointsDisagree)?;
            let first_slot = match end {
                ListingEnd::Entry(slot) => slot.next(),
                ListingEnd::EmptyPages { reply_count, indexed_from } => {
                    (reply_count >= ListingEnd::REQUIRED_EMPTY_PAGES).ok_or(Rejection::EndUnconfirmed)?;
                    indexed_from
                }
            };
            Ok(Proof { slots: slots.within(first_slot..=Slot::MAX), basis: comparison.to_basis()? })
        }
    }
}

/// A child's `previousBlockhash` confirms a block. Without one, any contradiction rejects it, unless two
/// endpoints agree on it: a fork's blocks chain to their parents as well as the chain's do.
fn check_chain(block: &BlockEvidence<'_>) -> Result<(), Rejection> {
    let BlockEvidence { link, older, newer, comparison, .. } = *block;
    let has_child = newer.is_some_and(|newer| newer.is_child_of(link));
    if comparison == Comparison::OtherFork {
        return (has_child && block.is_newer_anchored).ok_or(Rejection::OtherFork);
    }
    let is_contradicted = block.leads_to_rejected_fork
        || newer.is_some_and(|newer| newer.contradicts(link))
        || older.is_some_and(|older| link.contradicts(older));
    (has_child || comparison.confirms_blockhash() || !is_contradicted).ok_or(Rejection::Unchained)
}

fn check_contents(block: &BlockEvidence<'_>) -> Result<(), Rejection> {
    match (block.delivered_count, block.expected_count) {
        _ if block.has_invalid_transaction => Err(Rejection::InvalidTransaction),
        (Some(delivered), Some(expected)) if delivered != expected => {
            Err(Rejection::CountMismatch { delivered, expected })
        }
        (Some(0), _) if block.has_fee_reward => Err(Rejection::EmptyWithFees),
        _ => Ok(()),
    }
}
