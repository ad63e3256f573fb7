//! How far an export's filters reach, and what they cannot judge there.

use std::ops::RangeInclusive;

use slotkeep_model::{Result, Slot};
use slotkeep_store::{Commit, Selection};

use crate::{LeftOut, PAGE_TRANSACTIONS, Tally};

pub(crate) struct Reach {
    /// No slot outside these can match.
    min_slot: Option<Slot>,
    max_slot: Option<Slot>,
    /// A time was given, but no slot is known to lie beyond it.
    is_open_ended: bool,
    /// What the filters on core pass over for want of core rows.
    pub unjudged: LeftOut,
}

impl Reach {
    pub async fn read(reading: &mut Commit, selection: &Selection) -> Result<Self> {
        let (before, after) = reading.slots_around(selection.since, selection.until).await?;
        let min_slot = selection.min_slot.into_iter().chain(before).max();
        let max_slot = selection.max_slot.into_iter().chain(after).min();
        let is_open_ended = (selection.since.is_some() && min_slot.is_none())
            || (selection.until.is_some() && max_slot.is_none());
        Ok(Self { min_slot, max_slot, is_open_ended, unjudged: unjudged(reading, selection).await? })
    }

    /// An end that the filters do not fix is that of what was exported.
    pub fn slots(&self, tally: &Tally) -> Option<RangeInclusive<Slot>> {
        let first = self.min_slot.or(tally.first_slot)?;
        let last = self.max_slot.or(tally.last_slot)?;
        (first <= last).then_some(first..=last)
    }

    /// Whether matches may be missing even if all of [`Self::slots`] is covered.
    pub fn has_blind_spots(&self) -> bool {
        self.is_open_ended || self.unjudged.count > 0
    }
}

async fn unjudged(reading: &mut Commit, selection: &Selection) -> Result<LeftOut> {
    let mut unjudged = LeftOut::default();
    let Some(mut scan) = reading.scan_outside_core(selection).await? else { return Ok(unjudged) };
    loop {
        let page = reading.next_page(&mut scan, PAGE_TRANSACTIONS).await?;
        if page.is_empty() {
            return Ok(unjudged);
        }
        reading.absent_from_core(&page).await?.into_iter().for_each(|raw| unjudged.add(raw.signature));
    }
}
