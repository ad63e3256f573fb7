//! The position of a reader in a selection.

use std::collections::VecDeque;

use slotkeep_model::{Result, Signature, Slot};

use super::{Selection, candidates::Driver};
use crate::{Commit, RawTransaction};

/// Index entries read at a time: few at first for a quick first page, then more for fewer round trips.
const FIRST_WINDOW: usize = 256;
const LARGEST_WINDOW: usize = 8192;

/// `Descending` is the exact reverse of `Ascending`, within a slot too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Ascending,
    Descending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WithinSlot {
    /// By index in the block; those whose index is unknown follow, by signature.
    #[default]
    Execution,
    /// By the signature's text.
    Signature,
}

/// A place in the order, for resuming. [`WithinSlot::Signature`] does not read the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub slot: Slot,
    pub tx_index: Option<u32>,
    pub signature: Signature,
}

impl From<&RawTransaction> for Position {
    fn from(raw: &RawTransaction) -> Self {
        Self { slot: raw.slot, tx_index: raw.tx_index, signature: raw.signature }
    }
}

impl WithinSlot {
    fn key(self, position: Position) -> (Slot, u32, String) {
        let index = position.tx_index.filter(|_| self == Self::Execution).unwrap_or(u32::MAX);
        (position.slot, index, position.signature.to_string())
    }
}

/// The slots that a scan has yet to read, and the end that it takes them from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unread {
    pub min: i64,
    pub max: i64,
    pub direction: Direction,
}

impl Unread {
    pub fn is_empty(self) -> bool {
        self.min > self.max
    }

    pub fn near(self) -> i64 {
        self.pick(self.min, self.max)
    }

    pub fn far(self) -> i64 {
        self.pick(self.max, self.min)
    }

    pub fn pick<T>(self, ascending: T, descending: T) -> T {
        match self.direction {
            Direction::Ascending => ascending,
            Direction::Descending => descending,
        }
    }

    pub fn within(self, min: i64, max: i64) -> Self {
        Self { min: self.min.max(min), max: self.max.min(max), ..self }
    }

    fn from(self, slot: i64) -> Self {
        self.pick(self.within(slot, self.max), self.within(self.min, slot))
    }

    pub fn up_to(self, slot: i64) -> Self {
        self.pick(self.within(self.min, slot), self.within(slot, self.max))
    }

    fn past(self, slot: i64) -> Self {
        self.from(slot + self.pick(1, -1))
    }
}

/// A reader of a selection: give it to [`Commit::next_page`] until a page comes back short.
/// It reads ahead by whole slots, so keep it between pages where the rows may be that old.
pub struct Scan {
    selection: Selection,
    within_slot: WithinSlot,
    after: Option<Position>,
    /// The slots that some cursor has not passed.
    unread: Unread,
    /// Empty until the first read.
    cursors: Vec<Cursor>,
    /// Matches in `unread`, which another cursor may still precede or repeat.
    pending: Vec<RawTransaction>,
    ready: VecDeque<RawTransaction>,
}

/// The progress of one index.
struct Cursor {
    driver: Driver,
    unread: Unread,
    window: usize,
}

impl Cursor {
    fn new(driver: Driver, unread: Unread) -> Self {
        Self { driver, unread, window: FIRST_WINDOW }
    }
}

impl Scan {
    pub fn new(selection: Selection, direction: Direction, within_slot: WithinSlot) -> Self {
        let unread = Unread {
            min: selection.min_slot.unwrap_or(Slot::MIN).signed(),
            max: selection.max_slot.unwrap_or(Slot::MAX).signed(),
            direction,
        };
        let ready = VecDeque::new();
        Self { selection, within_slot, after: None, unread, cursors: Vec::new(), pending: Vec::new(), ready }
    }

    /// Starts after `position`, in the scan's direction.
    #[must_use]
    pub fn after(mut self, position: Option<Position>) -> Self {
        self.after = position;
        if let Some(position) = position {
            self.unread = self.unread.from(position.slot.signed());
        }
        self
    }

    /// Whether `first` comes before `second` in this scan.
    pub fn precedes(&self, first: Position, second: Position) -> bool {
        let (first, second) = (self.within_slot.key(first), self.within_slot.key(second));
        self.unread.pick(first < second, first > second)
    }

    fn accept(&mut self, mut matching: Vec<RawTransaction>) {
        matching.sort_by_cached_key(|raw| self.within_slot.key(raw.into()));
        matching.dedup_by_key(|raw| raw.id);
        if self.unread.direction == Direction::Descending {
            matching.reverse();
        }
        let seen =
            self.after.map_or(0, |after| matching.partition_point(|raw| !self.precedes(after, raw.into())));
        self.ready.extend(matching.into_iter().skip(seen));
    }
}

impl Commit {
    /// The next `limit` transactions of `scan`; fewer only at its end.
    pub async fn next_page(&mut self, scan: &mut Scan, limit: usize) -> Result<Vec<RawTransaction>> {
        while scan.ready.len() < limit && !scan.unread.is_empty() {
            self.read_window(scan).await?;
        }
        Ok(scan.ready.drain(..limit.min(scan.ready.len())).collect())
    }

    /// A scan that meets every transaction which passes the other filters of `selection`, but has no rows
    /// for its filters on core to read. It may meet others too: see [`Self::absent_from_core`].
    /// `None` if no filter reads core.
    pub async fn scan_outside_core(&mut self, selection: &Selection) -> Result<Option<Scan>> {
        let Some(rest) = selection.without_core_filters() else { return Ok(None) };
        let mut scan = Scan::new(rest, Direction::Ascending, WithinSlot::Execution);
        scan.unread = self.within_times(&scan.selection, scan.unread).await?;
        scan.cursors.push(Cursor::new(self.driver_outside_core(scan.unread).await?, scan.unread));
        Ok(Some(scan))
    }

    /// Advances the cursor that is furthest behind, and releases the matches that every cursor has passed.
    async fn read_window(&mut self, scan: &mut Scan) -> Result<()> {
        let max_window = FIRST_WINDOW.max(LARGEST_WINDOW / scan.cursors.len().max(1));
        let get_progress = |unread: Unread| unread.pick(unread.min, -unread.max);
        let Some(cursor) = scan.cursors.iter_mut().min_by_key(|cursor| get_progress(cursor.unread)) else {
            scan.unread = self.within_times(&scan.selection, scan.unread).await?;
            let drivers = self.choose_drivers(&scan.selection, scan.unread).await?;
            scan.cursors = drivers.into_iter().map(|driver| Cursor::new(driver, scan.unread)).collect();
            return Ok(());
        };
        let window =
            self.candidates(&mut cursor.driver, &scan.selection, cursor.unread, cursor.window).await?;
        let slots = cursor.unread.up_to(window.last_slot);
        scan.pending.extend(self.check(&scan.selection, slots, window.ids).await?);
        cursor.unread = cursor.unread.past(window.last_slot);
        cursor.window = max_window.min(cursor.window * 2);

        let unread =
            scan.cursors.iter().map(|cursor| cursor.unread).min_by_key(|unread| get_progress(*unread));
        scan.unread = unread.unwrap_or(scan.unread);
        let slots = scan.unread.min..=scan.unread.max;
        let passed = scan.pending.extract_if(.., |raw| !slots.contains(&raw.slot.signed())).collect();
        scan.accept(passed);
        Ok(())
    }
}
