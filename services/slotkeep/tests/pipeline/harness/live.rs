//! A simulated chain that has just begun, and a node that serves it.

use std::ops::RangeInclusive;

use slotkeep_simchain::{Chain, Node, Settings, Signature, Traffic};

/// The tip when a test starts. Nothing up to it is wanted.
pub const START: u64 = 100;

pub struct Live {
    pub chain: Chain,
    pub node: Node,
    pub traffic: Traffic,
}

impl Live {
    pub fn new() -> Self {
        Self::with(Traffic { transactions_per_block: 8, ..Traffic::new(3).unbroken() }, Settings::default())
    }

    pub fn with(traffic: Traffic, settings: Settings) -> Self {
        let chain = Chain::new();
        chain.publish_all(traffic.blocks(START - 2..=START));
        Self { node: Node::start(&chain, settings).unwrap(), chain, traffic }
    }

    pub fn publish(&self, slots: RangeInclusive<u64>) {
        self.chain.publish_all(self.traffic.blocks(slots));
    }

    /// With long, incompressible logs, so that few transactions outgrow a stream, a window and every buffer.
    pub fn publish_bulky(&self, slots: RangeInclusive<u64>) {
        self.chain.publish_all(self.traffic.blocks(slots).map(|mut block| {
            for meta in block.transactions.iter_mut().filter_map(|transaction| transaction.meta.as_mut()) {
                let noise = (0..1000).map(|_| uuid::Uuid::new_v4().simple().to_string());
                meta.log_messages.get_or_insert_default().push(noise.collect());
            }
            block
        }));
    }

    /// What an unfiltered source should have taken by now.
    pub fn signatures(&self) -> Vec<Signature> {
        self.chain.signatures(START + 1.., |transaction| !transaction.is_vote())
    }

    pub async fn subscribed(&self) {
        self.node.wait_for_any_subscription().await.unwrap();
    }
}
