//! How much of an export's slot range the store has proven complete.

use serde::Serialize;
use slotkeep_model::{Address, Result, Slot, SlotSet, document::IncompleteDocuments, evidence::Basis};
use slotkeep_store::{Coverage, CoveredRange, Selection, Store};

use crate::{Tally, reach::Reach};

#[derive(Serialize)]
pub(crate) struct RangeCoverage {
    slots: (Slot, Slot),
    /// Whether the export is proven to hold all of the chain's transactions in `slots` that the filters
    /// match, votes aside.
    complete: bool,
    /// The proven part of `slots`, ascending, split where its basis changes.
    ranges: Vec<CoveredRange>,
    unproven: SlotSet,
    unproven_with_votes: SlotSet,
    /// In `slots`, whatever the filters, since a filter cannot judge the metadata that a document lacks.
    incomplete_documents: IncompleteDocuments,
}

impl RangeCoverage {
    /// `None` if neither the filters nor the exported transactions give a range.
    pub async fn read(
        store: &Store,
        selection: &Selection,
        tally: &Tally,
        reach: &Reach,
        coverage: &[Coverage],
    ) -> Result<Option<Self>> {
        let Some(slots) = reach.slots(tally) else { return Ok(None) };
        let range = SlotSet::from(slots.clone());
        let (mut ranges, mut unproven) = (Vec::new(), range.clone());
        for basis in [Basis::Verified, Basis::CrossChecked, Basis::SingleSource] {
            let remaining = find_unproven(&unproven, selection, coverage, |filter| {
                let at_least = filter.ranges.iter().filter(|range| range.basis >= basis);
                at_least.map(|range| range.first..=range.last).collect()
            });
            let proven = &unproven - &remaining;
            ranges.extend(proven.ranges().map(|part| CoveredRange {
                first: *part.start(),
                last: *part.end(),
                basis,
            }));
            unproven = remaining;
        }
        ranges.sort_by_key(|range| range.first);
        let unproven_with_votes = find_unproven(&range, selection, coverage, |filter| {
            if filter.votes { filter.covered.clone() } else { SlotSet::default() }
        });
        Ok(Some(Self {
            slots: slots.into_inner(),
            complete: unproven.is_empty() && !reach.has_blind_spots() && !tally.has_omissions(),
            ranges,
            unproven,
            unproven_with_votes,
            incomplete_documents: store.count_incomplete_documents(Some(&range)).await?,
        }))
    }
}

/// The slots of `range` in which the filters' `get_proven` slots do not cover `selection`.
///
/// A filter of one address counts if every selected transaction names that address, which a mint or an owner
/// need not be. With several programs, each needs its own proof.
fn find_unproven(
    range: &SlotSet,
    selection: &Selection,
    coverage: &[Coverage],
    get_proven: impl Fn(&Coverage) -> SlotSet,
) -> SlotSet {
    let find_for_program = |program: Option<Address>| {
        let addresses = [None, selection.account_key, program];
        let filters = coverage.iter().filter(|filter| addresses.contains(&filter.address));
        filters.map(&get_proven).fold(range.clone(), |unproven, proven| &unproven - &proven)
    };
    let mut unproven = find_for_program(selection.programs.first().copied());
    for program in selection.programs.iter().skip(1) {
        unproven |= &find_for_program(Some(*program));
    }
    unproven
}
