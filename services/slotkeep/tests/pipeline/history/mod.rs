//! Polling, repair, backfill and coverage, against the simulated chain.

mod by_address;
mod by_slots;
mod faulty_blocks;
mod faulty_listings;
mod jobs;
mod live_evidence;
mod polling;
mod random_faults;

use std::ops::RangeInclusive;

use slotkeep_simchain::{Address, Chain, Method, Node, Settings, Signature, Traffic};

use tokio::process::Command;

use crate::harness::{Bed, Finished, eventually};

/// A store, and a node of a chain with skipped slots, empty blocks and votes.
struct World {
    bed: Bed,
    traffic: Traffic,
    chain: Chain,
    node: Node,
}

impl World {
    async fn new(slots: RangeInclusive<u64>) -> Self {
        let traffic =
            Traffic { transactions_per_block: 5, vote_percent: 20, skip_one_in: 6, ..Traffic::new(11) };
        let chain = Chain::new();
        let node = Node::start(&chain, Settings::default()).unwrap();
        let world = Self { bed: Bed::new().await, traffic, chain, node };
        world.bed.slotkeep(&["migrate"]).await.ok();
        world.bed.write("slotkeep.toml", "rpc_rate = 2000\nhydration_deadline = \"1s\"\n");
        world.publish(slots);
        world
    }

    /// Returns the new tip.
    fn publish(&self, slots: RangeInclusive<u64>) -> u64 {
        self.chain.publish_all(self.traffic.blocks(slots));
        self.tip()
    }

    fn tip(&self) -> u64 {
        self.chain.tip().unwrap()
    }

    fn backfill_command(&self, args: &[&str]) -> Command {
        self.bed.command(&[&["backfill", "--rpc", &self.node.rpc_url()], args].concat())
    }

    async fn backfill(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.backfill_command(args)).await
    }

    /// Checks, without waiting, that raw and core hold exactly `expected`.
    async fn assert_holds(&self, expected: Vec<Signature>) {
        assert_eq!(self.bed.count("core.transactions").await, i64::try_from(expected.len()).unwrap());
        self.bed.wait_for_exactly(expected).await;
    }

    fn all_in(&self, slots: RangeInclusive<u64>) -> Vec<Signature> {
        self.chain.signatures(slots, |_| true)
    }

    /// The first and last slot and the reason of each gap that `coverage` lists.
    async fn gaps(&self) -> Vec<String> {
        let report = self.bed.slotkeep(&["coverage", "--json"]).await.json();
        let gaps = report["filters"].as_array().unwrap().iter().flat_map(|it| it["gaps"].as_array().unwrap());
        gaps.map(|gap| format!("{}..{} {}", gap["first"], gap["last"], gap["reason"].as_str().unwrap()))
            .collect()
    }

    /// The covered ranges of the first filter, each as `first..last basis`.
    async fn list_covered_ranges(&self) -> Vec<String> {
        let report = self.bed.slotkeep(&["coverage", "--json"]).await.json();
        let ranges = report["filters"][0]["ranges"].as_array().unwrap().iter();
        ranges
            .map(|range| {
                format!("{}..{} {}", range["first"], range["last"], range["basis"].as_str().unwrap())
            })
            .collect()
    }

    /// Checks that each stored transaction is complete, and has the slot and index that it has on the chain.
    async fn assert_stored_as_on_chain(&self) {
        for row in self.bed.rows("SELECT signature, slot, tx_index, is_complete FROM raw.transactions").await
        {
            let signature = row.split('|').next().unwrap();
            let (block, index) = self.chain.find(&signature.parse().unwrap()).expect("it is on the chain");
            assert_eq!(row, format!("{signature}|{}|{index}|t", block.slot));
        }
        assert_eq!(self.bed.count("raw.conflicts").await, 0);
    }

    /// How many whole blocks `node` has been asked for.
    fn count_full_blocks(node: &Node) -> usize {
        node.calls_to(Method::GetBlock)
            .iter()
            .filter(|call| call.params[1]["transactionDetails"] == "full")
            .count()
    }

    /// How many pages `node` has been asked for, apart from the check for addresses with no transactions.
    fn count_listing_pages(node: &Node) -> usize {
        node.calls_to(Method::GetSignaturesForAddress)
            .iter()
            .filter(|call| call.params[1]["limit"] != 1)
            .count()
    }

    fn other_node(&self) -> Node {
        Node::start(&self.chain, Settings::default()).unwrap()
    }

    fn naming(&self, address: Address, slots: RangeInclusive<u64>) -> Vec<Signature> {
        self.chain.signatures(slots, |transaction| transaction.mentions(&address))
    }

    /// The first slot from `slot` on whose block holds a transaction that is not a vote.
    fn busy_slot(&self, slot: u64) -> u64 {
        let is_busy = |slot: &u64| {
            self.traffic.block(*slot).is_some_and(|block| block.transactions.iter().any(|it| !it.is_vote()))
        };
        (slot..).find(is_busy).unwrap()
    }

    /// The first slot from `slot` on that is busy, and whose neighbours both have blocks.
    fn inner_slot(&self, slot: u64) -> u64 {
        let has_neighbours =
            |slot: &u64| !self.traffic.is_skipped(slot - 1) && !self.traffic.is_skipped(slot + 1);
        (slot..).map(|slot| self.busy_slot(slot)).find(has_neighbours).unwrap()
    }

    /// Waits until the live filters have their first slot, and returns it.
    async fn live_from(&self) -> u64 {
        let followed = "ops.filters WHERE live_from IS NOT NULL";
        eventually("a filter is followed", async || self.bed.count(followed).await > 0).await;
        self.bed.rows(&format!("SELECT min(live_from) FROM {followed}")).await[0].parse().unwrap()
    }

    /// Waits until every filter that is followed live covers `slots`.
    async fn wait_until_covered(&self, slots: RangeInclusive<u64>) {
        let (first, last) = slots.into_inner();
        let short = format!(
            "ops.coverage WHERE live_from IS NOT NULL AND NOT covered @> int8range({first}, {last}, '[]')"
        );
        self.bed.wait_for_count(&short, 0).await;
    }

    async fn is_covered(&self, slot: u64) -> bool {
        self.bed.count(&format!("ops.coverage WHERE covered @> {slot}::bigint")).await > 0
    }
}
