//! Sets of slots, held as intervals.

use std::{
    fmt,
    ops::{BitAnd, BitOrAssign, RangeInclusive, Sub, SubAssign},
};

use rangemap::{RangeInclusiveSet, StepLite};

use crate::Slot;

impl StepLite for Slot {
    fn add_one(&self) -> Self {
        self.next()
    }

    fn sub_one(&self) -> Self {
        self.back(1)
    }
}

/// In JSON, a list of inclusive `[first, last]` pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotSet(RangeInclusiveSet<Slot>);

impl SlotSet {
    /// An empty range adds nothing.
    pub fn insert(&mut self, slots: RangeInclusive<Slot>) {
        if !slots.is_empty() {
            self.0.insert(slots);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.0.contains(&slot)
    }

    /// How many slots it holds.
    pub fn count(&self) -> u64 {
        self.ranges().map(|range| range.end().get() - range.start().get() + 1).sum()
    }

    pub fn first(&self) -> Option<Slot> {
        self.0.first().map(|range| *range.start())
    }

    pub fn last(&self) -> Option<Slot> {
        self.0.last().map(|range| *range.end())
    }

    /// Ascending, and never adjacent.
    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = RangeInclusive<Slot>> {
        self.0.iter().cloned()
    }

    #[must_use]
    pub fn within(&self, bounds: RangeInclusive<Slot>) -> Self {
        self & &bounds.into()
    }

    /// Its highest `count` slots.
    #[must_use]
    pub fn newest(&self, mut count: u64) -> Self {
        let mut newest = Self::default();
        for range in self.ranges().rev() {
            let Some(further) = count.checked_sub(1) else { break };
            let first = range.end().back(further).max(*range.start());
            newest.insert(first..=*range.end());
            count = further - (range.end().get() - first.get());
        }
        newest
    }
}

impl From<RangeInclusive<Slot>> for SlotSet {
    fn from(slots: RangeInclusive<Slot>) -> Self {
        Self::from_iter([slots])
    }
}

impl FromIterator<RangeInclusive<Slot>> for SlotSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<Slot>>>(ranges: I) -> Self {
        Self(ranges.into_iter().filter(|range| !range.is_empty()).collect())
    }
}

impl BitOrAssign<&Self> for SlotSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.extend(other.ranges());
    }
}

impl SubAssign<&Self> for SlotSet {
    fn sub_assign(&mut self, other: &Self) {
        other.ranges().for_each(|range| self.0.remove(range));
    }
}

impl Sub for &SlotSet {
    type Output = SlotSet;

    fn sub(self, other: Self) -> SlotSet {
        self.ranges().flat_map(|range| other.0.gaps(&range).collect::<Vec<_>>()).collect()
    }
}

impl BitAnd for &SlotSet {
    type Output = SlotSet;

    fn bitand(self, other: Self) -> SlotSet {
        self.0.intersection(&other.0).collect()
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> =
            self.ranges().map(|range| format!("{}..{}", range.start(), range.end())).collect();
        f.pad(&ranges.join(", "))
    }
}

impl serde::Serialize for SlotSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.ranges().map(RangeInclusive::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The slots from 0 to 5 whose bits are set.
    fn set(bits: u8) -> SlotSet {
        (0..6).filter(|n| bits >> n & 1 == 1).map(|n| Slot::MIN.ahead(n)).map(|slot| slot..=slot).collect()
    }

    #[test]
    fn intervals_behave_as_plain_sets_do() {
        for (a, b) in (0..64).flat_map(|a| (0..64).map(move |b| (a, b))) {
            assert_eq!(&set(a) & &set(b), set(a & b));
            assert_eq!(&set(a) - &set(b), set(a & !b));
            let newest = set(a).newest(b.into());
            assert_eq!(newest.count(), u64::from(a.count_ones().min(b.into())));
            assert!(newest.is_empty() || (&set(a) - &newest).last() < newest.first());
        }
    }
}
