//! One endpoint's `getSignaturesForAddress` pages, and the cursors that it can start from.

use std::{cmp::Reverse, collections::HashSet, time::Duration};

use slotkeep_model::{Address, Result, Slot};
use slotkeep_rpc::{Detail, Listed, Page};

use super::paging::{Cursor, Paging};
use crate::{
    blocks::fetch_outline,
    endpoints::{PinnedEndpoint, list_blocks_from, lock},
};

/// The pause before the second request for a page that came back empty. It doubles for each further one.
const EMPTY_PAGE_DELAY: Duration = Duration::from_millis(100);
/// How many blocks are tried for a signature to start from; some are empty.
const MAX_ANCHOR_BLOCKS: usize = 8;
/// For each address: enough for the next task to resume at either of two endpoints whose pages end in different slots.
const MAX_SAVED_CURSORS: usize = 32;

impl PinnedEndpoint {
    /// The entries of `page`, from newest to oldest; some servers return a page's epochs in any order. An empty
    /// result means `max_replies` empty replies in a row.
    pub async fn fetch_page(&self, address: Address, page: Page, max_replies: u32) -> Result<Vec<Listed>> {
        let request =
            async |page| Ok(self.pool.signatures_for_address(address, page, &self.ask).await?.value);
        let mut entries: Vec<Listed> = request(page).await?;
        // Some servers omit all that is older than `minContextSlot`, so later requests leave it out.
        let may_be_cut = entries.len() < page.limit
            && page.min_context_slot.is_some_and(|context| entries.iter().all(|entry| entry.slot >= context));
        let was_empty = entries.is_empty();
        for reply_index in 1..max_replies {
            // After an empty reply, entries without the guard could come from a node that is behind.
            let repeats_guard = reply_index == 2 && was_empty && may_be_cut && !entries.is_empty();
            if !entries.is_empty() && !repeats_guard && (reply_index > 1 || !may_be_cut) {
                break;
            }
            if entries.is_empty() {
                tokio::time::sleep(EMPTY_PAGE_DELAY * (1 << (reply_index - 1))).await;
            }
            let min_context_slot = page.min_context_slot.filter(|_| repeats_guard);
            // The later reply comes first, so that each slot keeps one reply's order and its cursor stays valid.
            entries.splice(..0, request(Page { min_context_slot, ..page }).await?);
        }
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.signature));
        entries.sort_by_key(|entry| Reverse(entry.slot));
        Ok(entries)
    }

    /// The lowest cursor above `slot` that an earlier scan of `address` reached.
    pub fn find_saved_cursor(&self, address: Address, slot: Slot) -> Option<Cursor> {
        let cursors = lock(&self.state.index.cursors);
        cursors
            .get(&address)?
            .iter()
            .filter(|cursor| cursor.slot > slot)
            .min_by_key(|cursor| cursor.slot)
            .copied()
    }

    pub fn save_cursor(&self, address: Address, cursor: Cursor) {
        let mut cursors = lock(&self.state.index.cursors);
        let saved = cursors.entry(address).or_default();
        saved.drain(..saved.len().saturating_sub(MAX_SAVED_CURSORS - 1));
        saved.push(cursor);
    }

    /// A signature in the first block above `slot` that has any, whatever addresses it names.
    pub async fn find_anchor_above(&self, slot: Slot) -> Option<Cursor> {
        let mut cached = self.state.index.last_anchor.lock().await;
        if cached.is_none_or(|(above, _)| above != slot) {
            *cached = Some((slot, self.find_first_signature(slot.next()).await?));
        }
        cached.map(|(_, anchor)| anchor)
    }

    async fn find_first_signature(&self, first: Slot) -> Option<Cursor> {
        for slot in list_blocks_from(&self.pool, &self.ask, first, MAX_ANCHOR_BLOCKS).await.ok()? {
            let block = fetch_outline(&self.pool, slot, Detail::Signatures, &self.ask).await.ok()?;
            if let Some(&signature) = block.signatures.first() {
                return Some(Cursor { signature, slot });
            }
        }
        None
    }

    /// The page before `anchor`, if the endpoint has resolved it. A server that matches `before` only within the
    /// address's own history returns nothing or an error, and one that ignores it returns newer entries.
    pub async fn fetch_page_before(
        &self,
        address: Address,
        anchor: Cursor,
        mut paging: Paging,
    ) -> Option<Vec<Listed>> {
        paging.cursor = Some(anchor);
        let entries = self.fetch_page(address, paging.make_page(anchor.slot), 2).await.ok()?;
        entries.first().is_some_and(|newest| newest.slot <= anchor.slot).then_some(entries)
    }

    /// Whether the endpoint resolves a cursor that does not name `address`. It tests that once, with a signature
    /// from a slot that `entries`, a page of that address, hold whole.
    pub async fn resolves_foreign_cursors(&self, address: Address, entries: &[Listed]) -> bool {
        if let Some(known) = *lock(&self.state.index.resolves_foreign_cursors) {
            return known;
        }
        let inner_slots =
            entries.first().zip(entries.last()).map(|(newest, oldest)| oldest.slot.next()..newest.slot);
        let Some(slot) = inner_slots
            .and_then(|slots| entries.iter().map(|entry| entry.slot).find(|slot| slots.contains(slot)))
        else {
            return false;
        };
        let Ok(block) = fetch_outline(&self.pool, slot, Detail::Signatures, &self.ask).await else {
            return false;
        };
        let is_foreign = |signature: &_| entries.iter().all(|entry| entry.signature != *signature);
        let Some(signature) = block.signatures.into_iter().find(is_foreign) else { return false };
        let is_resolved =
            self.fetch_page_before(address, Cursor { signature, slot }, Paging::new(0)).await.is_some();
        *lock(&self.state.index.resolves_foreign_cursors).insert(is_resolved)
    }
}
