//! First contact with simulated providers: their networks, limits and streams, with default settings.

mod limits;
mod networks;
mod websocket;
mod yellowstone;

use std::ops::RangeInclusive;

use slotkeep_simchain::{Chain, Node, Settings, Traffic};

use crate::harness::{Bed, Finished, eventually};

const DEVNET_GENESIS_HASH: &str = "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG";

fn create_traffic() -> Traffic {
    Traffic { transactions_per_block: 3, ..Traffic::new(5).unbroken() }
}

/// A node whose chain has a block in each of the slots 1 to 100.
fn start_node(settings: Settings) -> (Chain, Node) {
    let chain = Chain::new();
    chain.publish_all(create_traffic().blocks(1..=100));
    let node = Node::start(&chain, settings).unwrap();
    (chain, node)
}

async fn run_backfill(bed: &Bed, node: &Node, slots: RangeInclusive<u64>, flags: &[&str]) -> Finished {
    let slots = format!("{}..{}", slots.start(), slots.end());
    bed.slotkeep(&[&["backfill", "--rpc", &node.rpc_url(), "--slots", &slots], flags].concat()).await
}

async fn get_status(bed: &Bed) -> serde_json::Value {
    bed.slotkeep(&["status", "--json"]).await.ok().json()
}

/// Waits until the sources have taken their first slot from the tip.
async fn wait_until_following(bed: &Bed) {
    eventually("a filter is followed", async || {
        bed.count("ops.filters WHERE live_from IS NOT NULL").await > 0
    })
    .await;
}
