//! Where the next page of an address's history starts. No I/O.
//!
//! Storage backends order the transactions of one slot differently, so a cursor inside a slot can skip or
//! repeat some of them. A slot therefore counts only when one page holds it whole, and each page starts
//! in the last slot that did.

use slotkeep_model::{Signature, Slot};
use slotkeep_rpc::{Listed, MAX_PAGE_SIGNATURES, Page};

/// Enough for a poll of most addresses, at a tenth of the bytes.
const SMALL_PAGE_LIMIT: usize = 100;
const MAX_SMALL_PAGE_SLOTS: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub signature: Signature,
    pub slot: Slot,
}

impl From<&Listed> for Cursor {
    fn from(entry: &Listed) -> Self {
        Self { signature: entry.signature, slot: entry.slot }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Paging {
    /// `None` at the tip.
    pub cursor: Option<Cursor>,
    limit: usize,
    /// Whether an earlier page showed entries below the cursor, which the next must show again.
    pub expects_entries: bool,
}

impl Paging {
    /// Starts at the tip, for a listing of about `slot_count` slots.
    pub fn new(slot_count: u64) -> Self {
        let limit = if slot_count <= MAX_SMALL_PAGE_SLOTS { SMALL_PAGE_LIMIT } else { MAX_PAGE_SIGNATURES };
        Self { cursor: None, expects_entries: false, limit }
    }

    /// A node that has not reached `newest` or the cursor's slot must refuse the page.
    pub fn make_page(&self, newest: Slot) -> Page {
        let (before, cursor_slot) = self.cursor.map(|cursor| (cursor.signature, cursor.slot)).unzip();
        Page { before, min_context_slot: cursor_slot.max(Some(newest)), limit: self.limit, until: None }
    }

    /// Moves to `cursor` if that is in an older slot, and returns whether it was.
    pub fn skip_to(&mut self, cursor: Cursor) -> bool {
        let is_older = self.cursor.is_none_or(|current| cursor.slot < current.slot);
        if is_older {
            (self.cursor, self.expects_entries) = (Some(cursor), false);
        }
        is_older
    }

    /// Moves past `entries`, which run from newest to oldest. Returns the slot that the cursor had to enter
    /// because the page holds no slot whole.
    pub fn advance(&mut self, entries: &[Listed]) -> Option<Slot> {
        let oldest = entries.last()?;
        let limit = std::mem::replace(&mut self.limit, MAX_PAGE_SIGNATURES);
        let was_too_small = limit < MAX_PAGE_SIGNATURES && entries.len() >= limit;
        let last_whole = entries.iter().rfind(|entry| entry.slot > oldest.slot);
        if last_whole.is_some_and(|entry| self.skip_to(entry.into())) || was_too_small {
            self.expects_entries = true;
            return None;
        }
        (self.cursor, self.expects_entries) = (Some(oldest.into()), false);
        Some(oldest.slot)
    }
}
