//! Which filters apply in which slots.

use std::{collections::BTreeMap, sync::Arc};

use slotkeep_model::{Filter, Slot, SlotSet};
use slotkeep_store::Need;

/// The filters of many needs, merged where their slots are the same.
pub(super) struct Matcher(Vec<(SlotSet, Arc<Filter>)>);

impl Matcher {
    pub fn new(needs: &[Need]) -> Self {
        let mut merged = BTreeMap::<_, Filter>::new();
        for need in needs {
            let filter = merged.entry((&need.slots, need.votes, need.address.is_some())).or_default();
            filter.votes = need.votes;
            filter.addresses.extend(need.address);
        }
        Self(merged.into_iter().map(|((slots, ..), filter)| (slots.clone(), Arc::new(filter))).collect())
    }

    pub fn list_filters(&self, slot: Slot) -> Vec<Arc<Filter>> {
        self.0.iter().filter(|(slots, _)| slots.contains(slot)).map(|(_, filter)| filter.clone()).collect()
    }
}
