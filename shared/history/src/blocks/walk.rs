//! Follows the chain through one range of slots, from the newest block down, and sends each block that is proven.
//!
//! The order matters: a child's `previousBlockhash` confirms a block, so the transactions of another fork are
//! never sent.

use std::collections::{BTreeMap, BTreeSet};

use slotkeep_model::{
    Blockhash, Code, Error, Result, Slot, SlotSet,
    block::BlockFacts,
    evidence::{Basis, BlockEvidence, Evidence, Link, Proof, ProofSet, Rejection, prove},
    parcel::Parcel,
};
use slotkeep_rpc::{Ask, Detail};
use slotkeep_store::Need;

use super::{
    Matcher,
    fetch::{Attempt, Candidate, fetch_candidate, fetch_outline},
    read::BlockVersion,
};
use crate::FetchContext;

/// The last header that the walk has passed and not rejected.
struct Newer {
    link: Link,
    /// `None` if it contradicts its parent, and nothing shows which of the two is wrong.
    basis: Option<Basis>,
    is_anchored: bool,
    /// Its stored form, if it is in the range. It is sent once its parent is known.
    facts: Option<BlockFacts>,
}

pub(super) struct Walk<'a> {
    context: &'a FetchContext,
    matcher: &'a Matcher,
    needs: &'a [Need],
    range: SlotSet,
    /// The hash and the transaction count that the store holds for a slot.
    stored: BTreeMap<Slot, (Blockhash, Option<u32>)>,
    newer: Option<Newer>,
    /// The last block rejected as part of another fork, until a block is accepted.
    rejected: Option<Link>,
    pub visited: BTreeSet<Slot>,
    pub proofs: ProofSet,
    pub failures: BTreeMap<Slot, Error>,
    pub refuted: SlotSet,
}

impl<'a> Walk<'a> {
    pub fn new(
        context: &'a FetchContext,
        matcher: &'a Matcher,
        needs: &'a [Need],
        range: SlotSet,
        stored: BTreeMap<Slot, (Blockhash, Option<u32>)>,
    ) -> Self {
        Self {
            context,
            matcher,
            needs,
            range,
            stored,
            newer: None,
            rejected: None,
            visited: BTreeSet::new(),
            proofs: ProofSet::default(),
            failures: BTreeMap::new(),
            refuted: SlotSet::default(),
        }
    }

    pub async fn fetch(&self, slot: Slot, avoid: Vec<String>) -> Attempt {
        let filters = self.range.contains(slot).then(|| self.matcher.list_filters(slot));
        fetch_candidate(self.context, slot, filters, avoid).await
    }

    /// Visits the ancestors above `next_slot` that `getBlocks` omitted, as long as they can prove a slot of the range.
    pub async fn visit_unlisted_parents(&mut self, next_slot: Option<Slot>) -> Result<()> {
        while let Some(Newer { link, .. }) = &self.newer
            && let Some(parent) = link.parent_slot.filter(|parent| Some(*parent) > next_slot)
            && !self.visited.contains(&parent)
            && self.range.first().is_some_and(|first| first < link.slot)
        {
            let attempt = self.fetch(parent, Vec::new()).await;
            self.visit(parent, attempt).await?;
        }
        Ok(())
    }

    /// Judges `attempt`, and then other endpoints' versions until one is proven or each has been rejected.
    pub async fn visit(&mut self, slot: Slot, mut attempt: Attempt) -> Result<()> {
        self.visited.insert(slot);
        if self.proofs.slots().contains(slot) {
            return Ok(());
        }
        let (mut avoid, mut last_rejected) = (Vec::new(), None);
        let endpoint_count = self.context.chain.pool.list_endpoints_on_network().len();
        loop {
            let Some(code) = attempt.endpoint_code.filter(|code| !avoid.contains(code)) else {
                if let Err(error) = attempt.candidate {
                    self.failures.entry(slot).or_insert(error);
                }
                break;
            };
            let error = match attempt.candidate {
                Ok(candidate) => match self.judge(&candidate, &code).await {
                    Ok(proof) => return self.accept(candidate, Some(proof)).await,
                    Err(rejection) => {
                        let invalid = candidate
                            .version
                            .error
                            .clone()
                            .filter(|_| rejection == Rejection::InvalidTransaction);
                        if last_rejected.is_none() || !rejection.concerns_header() {
                            last_rejected = Some((candidate, rejection));
                        }
                        invalid.unwrap_or_else(|| Code::ReplyInvalid.error(rejection.to_string()))
                    }
                },
                Err(error) => error,
            };
            self.failures.entry(slot).or_insert_with(|| error.within(format_args!("endpoint {code}")));
            avoid.push(code);
            if avoid.len() >= endpoint_count {
                break;
            }
            attempt = self.fetch(slot, avoid.clone()).await;
        }
        match last_rejected {
            Some((candidate, rejection)) => self.reject(candidate, rejection).await,
            None => Ok(()),
        }
    }

    async fn judge(&self, candidate: &Candidate, endpoint_code: &str) -> Result<Proof, Rejection> {
        let Candidate { version, comparison, listed_count } = candidate;
        let (link, is_full) = (&version.link, self.range.contains(version.link.slot));
        let is_confirmed = self.get_child(link).is_some() || comparison.confirms_blockhash();
        let older = match link.parent_slot.filter(|_| is_full && !is_confirmed) {
            Some(parent) => {
                let ask = Ask { only: Some(endpoint_code.to_owned()), ..self.context.make_ask() };
                fetch_outline(&self.context.chain.pool, parent, Detail::None, &ask).await.ok()
            }
            None => None,
        };
        let delivered_count = version.facts.transaction_count.filter(|_| is_full);
        // A saved block may have been trimmed, so a stored count shows only that transactions are missing.
        let stored = self.stored.get(&link.slot).filter(|(blockhash, _)| *blockhash == link.blockhash);
        let expected_count = stored.and_then(|(_, count)| *count).max(*listed_count).max(delivered_count);
        prove(&Evidence::Block(BlockEvidence {
            link,
            older: older.as_ref().map(|older| &older.link),
            newer: self.newer.as_ref().map(|newer| &newer.link),
            is_newer_anchored: self.newer.as_ref().is_some_and(|newer| newer.is_anchored),
            leads_to_rejected_fork: self.rejected.is_some_and(|rejected| rejected.is_child_of(link)),
            delivered_count,
            expected_count,
            has_fee_reward: version.facts.has_fee_reward(),
            has_invalid_transaction: version.error.is_some(),
            comparison: *comparison,
        }))
    }

    fn get_child(&self, link: &Link) -> Option<&Newer> {
        self.newer.as_ref().filter(|newer| newer.link.is_child_of(link))
    }

    /// Takes the header of `candidate` into the chain, and sends its observations. `proof` is `None` for a
    /// block whose transactions were rejected.
    async fn accept(&mut self, candidate: Candidate, proof: Option<Proof>) -> Result<()> {
        let BlockVersion { facts, link, observations, .. } = candidate.version;
        let (is_full, basis) =
            (self.range.contains(link.slot), proof.as_ref().map_or(Basis::SingleSource, Proof::basis));
        let child =
            self.get_child(&link).and_then(|child| Some((child.link, child.basis?, child.is_anchored)));
        if let Some((child, child_basis, _)) = &child
            && let Ok(skipped) =
                prove(&Evidence::Skip { parent: (&link, basis), child: (child, *child_basis) })
        {
            self.proofs.insert(&skipped);
        }
        if let Some(proof) = proof.as_ref().filter(|_| is_full) {
            self.proofs.insert(proof);
        }
        let is_confirmed = child.is_some() || candidate.comparison.confirms_blockhash();
        self.check_stored_header(link.slot, link.blockhash, is_confirmed);
        let is_anchored =
            candidate.comparison.confirms_blockhash() || child.is_some_and(|(.., is_anchored)| is_anchored);

        // Core rows show the block time, so it goes with the transactions.
        let time = BlockFacts { slot: link.slot, block_time: facts.block_time, ..BlockFacts::default() };
        let facts = (is_full && proof.is_some()).then_some(BlockFacts { is_proven: true, ..facts });
        let mut blocks = Vec::from_iter(self.take_newer_facts(child.map(|_| link.slot)));
        blocks.extend((!observations.is_empty()).then_some(time));
        (self.newer, self.rejected) = (Some(Newer { link, basis: Some(basis), is_anchored, facts }), None);
        self.context.send(Parcel { sightings: observations, blocks }, self.needs).await
    }

    async fn reject(&mut self, mut candidate: Candidate, rejection: Rejection) -> Result<()> {
        let link = candidate.version.link;
        if !rejection.concerns_header() {
            // The positions in a block that lacks transactions are wrong, so none of it is stored.
            if rejection != Rejection::InvalidTransaction {
                candidate.version.observations.clear();
            }
            return self.accept(candidate, None).await;
        }
        let is_refuted =
            self.rejected.is_some() || self.newer.as_ref().is_some_and(|newer| newer.link.contradicts(&link));
        self.rejected = Some(link);
        if !is_refuted {
            let blocks = Vec::from_iter(self.take_newer_facts(None));
            self.newer = Some(Newer { link, basis: None, is_anchored: false, facts: None });
            self.context.send(Parcel { sightings: Vec::new(), blocks }, self.needs).await?;
        }
        Ok(())
    }

    /// The header to store for `newer`, with the slot of the block that it chains to in place of its `parentSlot`.
    fn take_newer_facts(&mut self, parent_slot: Option<Slot>) -> Option<BlockFacts> {
        let facts = self.newer.as_mut()?.facts.take()?;
        Some(BlockFacts { parent_slot: parent_slot.or(facts.parent_slot), ..facts })
    }

    /// A block at the tip is claimed without a child. If the chain then has another one there, that claim was wrong.
    fn check_stored_header(&mut self, slot: Slot, blockhash: Blockhash, is_confirmed: bool) {
        if is_confirmed && self.stored.get(&slot).is_some_and(|(stored, _)| *stored != blockhash) {
            self.refuted.insert(slot..=slot);
        }
    }

    pub async fn finish(&mut self) -> Result<()> {
        if let Some(Newer { link, basis: Some(_), .. }) = self.newer
            && link.parent_slot == Some(link.slot.back(1))
        {
            self.check_stored_header(link.slot.back(1), link.previous_blockhash, true);
        }
        let blocks = Vec::from_iter(self.take_newer_facts(None));
        self.context.send(Parcel { sightings: Vec::new(), blocks }, self.needs).await
    }
}
