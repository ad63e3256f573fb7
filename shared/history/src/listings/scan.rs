//! Pages through one address's history at one endpoint, from the newest slot that is asked for down.

use std::collections::{BTreeMap, HashSet};

use slotkeep_model::{
    Address, Error, Result, Signature, Slot, SlotSet,
    evidence::{Comparison, Evidence, ListingEnd, Proof, prove},
};
use slotkeep_rpc::Listed;

use super::paging::Paging;
use crate::{
    endpoints::{FAR_SLOTS, PinnedEndpoint},
    plan::BLOCK_COST,
};

/// Pages that prove no slot may cost this many calls more than reading the slots by block would.
const MAX_IDLE_PAGES: u64 = 20;
/// A history that ends within this many pages of the tip is not worth testing the endpoint's cursors for.
const PAGES_BEFORE_CURSOR_TEST: u64 = 2;
/// No node prunes this close to its tip, which saves an idle address a call in each round.
const UNPRUNED_SLOTS: u64 = 600;

pub(super) struct Scan {
    address: Address,
    /// The slots asked for, without those past the endpoint's tip and those in `block_slots`.
    slots: SlotSet,
    end: Option<ListingEnd>,
    pub signatures: BTreeMap<Slot, Vec<Signature>>,
    /// Slots that no page holds whole.
    pub block_slots: SlotSet,
    /// Whether it stopped at its limit of entries, and not at a failure.
    pub is_truncated: bool,
    pub has_reached_history_end: bool,
    pub failure: Option<ScanFailure>,
}

#[derive(Clone)]
pub(super) enum ScanFailure {
    /// The endpoint's index cannot prove the remaining slots, but its blocks may.
    Index(Error),
    Other(Error),
}

impl From<Error> for ScanFailure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// A slot that the cursor has entered, with the entries seen of it.
struct EnteredSlot {
    slot: Slot,
    signatures: HashSet<Signature>,
    /// Whether a later page had more of it, so that the first did not hold it whole.
    spans_pages: bool,
}

impl Scan {
    pub async fn run(
        endpoint: &PinnedEndpoint,
        address: Address,
        slots: SlotSet,
        max_entries: usize,
    ) -> Self {
        let mut scan = Self {
            address,
            slots,
            end: None,
            signatures: BTreeMap::new(),
            block_slots: SlotSet::default(),
            is_truncated: false,
            has_reached_history_end: false,
            failure: None,
        };
        scan.failure = scan.read_reached_slots(endpoint, max_entries).await.err();
        scan
    }

    /// What it proves of `slots`, given how another endpoint's entries for them compare.
    pub fn prove(&self, slots: &SlotSet, comparison: Comparison) -> Option<Proof> {
        prove(&Evidence::Listing { slots: &(&self.slots & slots), end: self.end?, comparison }).ok()
    }

    pub fn get_proven_slots(&self) -> SlotSet {
        self.prove(&self.slots, Comparison::Unavailable)
            .map(|proof| proof.slots().clone())
            .unwrap_or_default()
    }

    fn get_remaining_slots(&self) -> SlotSet {
        &self.slots - &self.get_proven_slots()
    }

    async fn read_reached_slots(
        &mut self,
        endpoint: &PinnedEndpoint,
        max_entries: usize,
    ) -> Result<(), ScanFailure> {
        let Some(newest) = self.slots.last() else { return Ok(()) };
        let tip = endpoint.wait_for_slot(newest).await?;
        self.slots = self.slots.within(Slot::MIN..=tip);
        if let Some(newest) = self.slots.last() {
            endpoint.wait_until_indexed(newest).await;
            self.read_pages(endpoint, tip, max_entries).await?;
        }
        (newest <= tip).ok_or_else(|| endpoint.make_error("it has not reached these slots").into())
    }

    async fn read_pages(
        &mut self,
        endpoint: &PinnedEndpoint,
        tip: Slot,
        max_entries: usize,
    ) -> Result<(), ScanFailure> {
        let mut paging = Paging::new(self.slots.count());
        if let Some(cursor) =
            self.slots.last().and_then(|newest| endpoint.find_saved_cursor(self.address, newest))
        {
            paging.skip_to(cursor);
        }
        let (mut entry_count, mut idle_page_count, mut unresolved_anchor) = (0, 0, None);
        let (mut entries, mut entered) = (Vec::new(), None::<EnteredSlot>);
        loop {
            let remaining = self.get_remaining_slots();
            let Some(newest) = remaining.last() else { return Ok(()) };
            if entry_count >= max_entries && idle_page_count == 0 {
                self.is_truncated = true;
                return Ok(());
            }
            if idle_page_count > MAX_IDLE_PAGES + remaining.count().saturating_mul(BLOCK_COST) {
                return Err(ScanFailure::Index(
                    endpoint.make_error("paging to these slots takes too many calls"),
                ));
            }

            let position = paging.cursor.map_or(tip, |cursor| cursor.slot);
            let mut anchored_page = None;
            if let Some(anchor) = unresolved_anchor {
                if idle_page_count == PAGES_BEFORE_CURSOR_TEST
                    && endpoint.resolves_foreign_cursors(self.address, &entries).await
                {
                    paging.skip_to(anchor);
                }
            } else if (position > newest.ahead(FAR_SLOTS) && !paging.expects_entries)
                || (idle_page_count > 0 && position > newest.next())
            {
                let anchor = endpoint.find_anchor_above(newest).await.filter(|anchor| anchor.slot < position);
                if let Some(anchor) = anchor {
                    anchored_page = endpoint.fetch_page_before(self.address, anchor, paging).await;
                    match anchored_page {
                        Some(_) => drop(paging.skip_to(anchor)),
                        None => unresolved_anchor = Some(anchor),
                    }
                }
            }
            entries = match anchored_page {
                Some(entries) => entries,
                None => {
                    endpoint
                        .fetch_page(self.address, paging.make_page(newest), ListingEnd::REQUIRED_EMPTY_PAGES)
                        .await?
                }
            };
            if paging.cursor.zip(entries.first()).is_some_and(|(cursor, newest)| newest.slot > cursor.slot) {
                return Err(ScanFailure::Index(
                    endpoint.make_error("its listing ignores the `before` cursor"),
                ));
            }

            if let Some(entered) = &mut entered {
                entered.spans_pages |= !entries.is_empty();
                // Two orders of one slot would otherwise page in circles.
                if entries.iter().all(|entry| entered.signatures.contains(&entry.signature)) {
                    entries.clear();
                }
                if entered.spans_pages {
                    self.leave_to_blocks(entered.slot);
                }
            }
            let Some(oldest) = entries.last() else {
                if paging.expects_entries {
                    return Err(endpoint
                        .make_error("a page came back empty, where an earlier one showed entries")
                        .into());
                }
                return self.confirm_history_end(endpoint, entered).await;
            };
            self.end = Some(ListingEnd::Entry(oldest.slot));
            for entry in
                entries.iter().filter(|entry| entry.slot > oldest.slot && remaining.contains(entry.slot))
            {
                self.signatures.entry(entry.slot).or_default().push(entry.signature);
                entry_count += 1;
            }
            entered = paging.advance(&entries).map(|slot| Self::enter_slot(slot, &entries, entered));
            idle_page_count = if oldest.slot < newest { 0 } else { idle_page_count + 1 };
            // A scan that has ended, as each round of polling does, has no use for its cursor.
            if let Some(cursor) = paging.cursor.filter(|_| remaining.first() <= Some(oldest.slot)) {
                endpoint.save_cursor(self.address, cursor);
            }
        }
    }

    fn enter_slot(slot: Slot, entries: &[Listed], earlier: Option<EnteredSlot>) -> EnteredSlot {
        let new = || EnteredSlot { slot, signatures: HashSet::new(), spans_pages: false };
        let mut entered = earlier.filter(|earlier| earlier.slot == slot).unwrap_or_else(new);
        entered
            .signatures
            .extend(entries.iter().filter(|entry| entry.slot == slot).map(|entry| entry.signature));
        entered
    }

    fn leave_to_blocks(&mut self, slot: Slot) {
        self.block_slots |= &self.slots.within(slot..=slot);
        self.slots -= &self.block_slots;
        self.signatures.remove(&slot);
    }

    /// `oldest` is the slot of the oldest entry, which its page held whole if only empty pages followed.
    async fn confirm_history_end(
        &mut self,
        endpoint: &PinnedEndpoint,
        oldest: Option<EnteredSlot>,
    ) -> Result<(), ScanFailure> {
        self.has_reached_history_end = true;
        let remaining = self.get_remaining_slots();
        let unlisted = &remaining - &oldest.iter().map(|oldest| oldest.slot..=oldest.slot).collect();
        let mut index_start = endpoint.find_index_start(&unlisted).await?;
        // The node may have pruned since its index was probed, so this is read after the empty pages.
        if unlisted.first().is_some_and(|first| Some(first.ahead(UNPRUNED_SLOTS)) < endpoint.get_last_tip()) {
            index_start = index_start.max(endpoint.read_oldest_block().await?);
        }
        if let Some(slot) =
            endpoint.find_unlisted_mention(self.address, &unlisted.within(index_start..=Slot::MAX)).await?
        {
            let cause = format!("its address index leaves out a transaction of block {slot}");
            return Err(ScanFailure::Index(endpoint.make_error(cause)));
        }
        let mut indexed_from = index_start.min(remaining.last().map_or(Slot::MAX, Slot::next));
        if let Some(EnteredSlot { slot, signatures, .. }) =
            oldest.filter(|oldest| remaining.contains(oldest.slot))
        {
            self.signatures.insert(slot, signatures.into_iter().collect());
            indexed_from = indexed_from.min(slot);
        }
        self.end =
            Some(ListingEnd::EmptyPages { reply_count: ListingEnd::REQUIRED_EMPTY_PAGES, indexed_from });
        match self.get_remaining_slots().last() {
            None => Ok(()),
            Some(newest) if newest < endpoint.get_oldest_block().await? => {
                Err(endpoint.make_error("its history does not reach back to these slots; an archive endpoint may").into())
            }
            Some(_) => Err(ScanFailure::Index(endpoint.make_error(
                "its address index does not reach back as far as its blocks; an archive endpoint may, or backfill --all",
            ))),
        }
    }
}
