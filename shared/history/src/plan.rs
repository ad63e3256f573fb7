//! Splits needs into fetch tasks, newest first, each by the method that costs fewer calls. No I/O.

use std::cmp::Reverse;

use slotkeep_model::{Address, Slot, SlotSet};
use slotkeep_rpc::is_reserved_address;
use slotkeep_store::Need;

/// Enough to spread the cost of `getBlocks`, and few enough that a newer gap soon gets its turn.
pub(crate) const TASK_SLOTS: u64 = 32;
/// Keeps the answer to `getBlocks` small when the slots are scattered.
const MAX_TASK_SPAN: u64 = 1000;
const TASK_ADDRESSES: usize = 64;
/// What a block counts as, in calls: it is megabytes.
pub(crate) const BLOCK_COST: u64 = 4;
/// After every other failure the costlier method is tried, if it costs at most this, doubled for each failure.
const SECOND_CHOICE_ALLOWANCE: u64 = 512;

pub(crate) enum FetchTask {
    /// The blocks in `slots`, for every need that has any of them. The needs may reach further.
    Blocks {
        slots: SlotSet,
        needs: Vec<Need>,
    },
    Listings(Vec<Need>),
}

impl FetchTask {
    /// Takes the next task's work out of `needs`.
    pub fn take_next(needs: &mut Vec<Need>) -> Option<Self> {
        needs.retain(|need| !need.slots.is_empty());
        let lead = needs.iter().max_by_key(|need| (need.slots.last(), Reverse(need.slots.count())))?;
        let newest = lead.slots.last()?;
        let is_peer = |need: &Need| need.slots.contains(newest);
        if !prefers_blocks(lead, &needs.iter().filter(|need| is_peer(need)).collect::<Vec<_>>()) {
            let peers = needs.extract_if(.., |need| is_peer(need));
            return Some(Self::Listings(peers.take(TASK_ADDRESSES).collect()));
        }
        let slots = lead.slots.newest(TASK_SLOTS).within(newest.back(MAX_TASK_SPAN)..=Slot::MAX);
        let served = needs.iter().filter(|need| !(&need.slots & &slots).is_empty()).cloned().collect();
        needs.iter_mut().for_each(|need| need.slots -= &slots);
        Some(Self::Blocks { slots, needs: served })
    }

    /// Its needs, each with the slots that no other task should take meanwhile.
    pub fn list_reserved_needs(&self) -> Vec<Need> {
        match self {
            Self::Blocks { slots, needs } => {
                needs.iter().map(|need| need.with(&need.slots & slots)).collect()
            }
            Self::Listings(needs) => needs.clone(),
        }
    }
}

/// Fetching what a listing names is left out of its cost: hydration takes a block where that is cheaper.
fn prefers_blocks(lead: &Need, peers: &[&Need]) -> bool {
    if !peers.iter().all(|need| need.address.as_ref().is_some_and(can_list_address)) {
        return true;
    }
    let (by_block, by_address) = (lead.slots.count() * BLOCK_COST, peers.len() as u64);
    let allowance = SECOND_CHOICE_ALLOWANCE.saturating_mul(2u64.saturating_pow(lead.failures));
    let second_choice = lead.failures % 2 == 1 && by_block.max(by_address) <= allowance;
    (by_block < by_address) != second_choice
}

/// Long-term storage does not index built-in programs and sysvars, so those are read by block.
pub fn can_list_address(address: &Address) -> bool {
    !is_reserved_address(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(addresses: u8, first: u64, last: u64) -> Vec<Need> {
        let slots = SlotSet::from(Slot::MIN.ahead(first)..=Slot::MIN.ahead(last));
        let need = |n: u8| Need {
            filter: n.into(),
            address: Some(Address([n + 1; 32])),
            votes: false,
            slots: slots.clone(),
            failures: 0,
        };
        (0..addresses).map(need).collect()
    }

    fn describe_tasks(mut needs: Vec<Need>) -> Vec<String> {
        let describe = |task| match task {
            FetchTask::Blocks { slots, needs } => format!("blocks {slots} for {}", needs.len()),
            FetchTask::Listings(needs) => format!("{} listings of {}", needs.len(), needs[0].slots),
        };
        std::iter::from_fn(|| FetchTask::take_next(&mut needs)).map(describe).collect()
    }

    #[test]
    fn many_addresses_share_blocks_and_a_long_gap_is_listed() {
        let mixed = [needs(200, 961, 1000), needs(1, 10, 1000)].concat();
        assert_eq!(
            describe_tasks(mixed),
            ["blocks 969..1000 for 201", "blocks 961..968 for 201", "1 listings of 10..960"]
        );
        assert_eq!(describe_tasks(needs(70, 1, 99)), ["64 listings of 1..99", "6 listings of 1..99"]);
    }

    #[test]
    fn a_built_in_program_is_read_by_block() {
        let system_program = Need { address: Some(Address([0; 32])), ..needs(1, 1, 40).remove(0) };
        assert_eq!(describe_tasks(vec![system_program]), ["blocks 9..40 for 1", "blocks 1..8 for 1"]);
    }

    #[test]
    fn a_failure_switches_the_method_unless_the_other_costs_far_more() {
        let failed = |last| vec![Need { failures: 1, ..needs(1, 1, last).remove(0) }];
        assert_eq!(describe_tasks(failed(20)), ["blocks 1..20 for 1"]);
        assert_eq!(describe_tasks(failed(1_000_000)), ["1 listings of 1..1000000"]);
    }
}
