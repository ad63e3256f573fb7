//! What a node's three servers share: its view of the chain, its faults and its records.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use yellowstone_grpc_proto::geyser::SubscribeRequest;

use super::faults::{Event, Faults, Rule, Topic};
use super::provider::LimitRefusal;
use super::usage::Usage;
use crate::{Block, Break, Call, Chain, Settings, Signature};

/// The version that the node reports.
pub const VERSION: &str = "4.3.2";

pub struct State {
    pub chain: Chain,
    pub settings: watch::Sender<Settings>,
    pub subscriptions: watch::Sender<Subscriptions>,
    pub interruptions: broadcast::Sender<Break>,
    records: Mutex<Records>,
}

#[derive(Clone, Copy, Default)]
pub struct Subscriptions {
    pub open: usize,
    pub accepted: usize,
}

#[derive(Default)]
pub struct Records {
    pub rules: Vec<Rule>,
    pub calls: Vec<Call>,
    pub subscribe_requests: Vec<SubscribeRequest>,
    pub connection_count: usize,
    /// The parent of each open connection's token.
    pub connections: CancellationToken,
    pub usage: Usage,
}

/// Counts as one open subscription until it is dropped.
pub struct Subscribed(watch::Sender<Subscriptions>);

impl State {
    pub fn new(chain: Chain, settings: Settings) -> Self {
        Self {
            chain,
            settings: watch::Sender::new(settings),
            subscriptions: watch::Sender::default(),
            interruptions: broadcast::Sender::new(16),
            records: Mutex::default(),
        }
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().expect("nothing panics while holding the records")
    }

    pub fn setting<T>(&self, read: impl FnOnce(&Settings) -> T) -> T {
        read(&self.settings.borrow())
    }

    /// The newest block that the node has.
    pub fn tip_block(&self) -> Option<Arc<Block>> {
        self.chain.block_up_to(self.chain.tip()?.checked_sub(self.setting(|settings| settings.lag_slots))?)
    }

    pub fn tip(&self) -> u64 {
        self.tip_block().map_or(0, |block| block.slot)
    }

    pub fn first_slot(&self) -> u64 {
        self.setting(|settings| settings.first_available_slot)
    }

    pub fn has(&self, slot: u64) -> bool {
        self.first_slot() <= slot && self.tip_block().is_some_and(|tip| slot <= tip.slot)
    }

    pub fn find(&self, signature: &Signature) -> Option<(Arc<Block>, usize)> {
        self.chain.find(signature).filter(|(block, _)| self.has(block.slot))
    }

    pub fn accepts(&self, credentials: &str) -> bool {
        self.setting(|settings| settings.token.as_ref().is_none_or(|token| credentials.contains(token)))
    }

    /// What to append to an error's text.
    pub fn echo(&self, url: &str) -> String {
        if self.setting(|settings| settings.errors_echo_url) { format!(" ({url})") } else { String::new() }
    }

    /// Counts the `calls` of one request against the limits, and records them if they are refused.
    pub fn admit(&self, calls: &[Call]) -> Result<(), LimitRefusal> {
        let methods: Vec<_> = calls.iter().map(|call| call.method).collect();
        let admission = self.setting(|settings| self.records().usage.admit(settings, &methods));
        admission.inspect_err(|_| {
            calls.iter().for_each(|call| self.record(&Call { over_limit: true, ..call.clone() }))
        })
    }

    pub fn record(&self, call: &Call) {
        if self.setting(|settings| settings.record_calls) {
            self.records().calls.push(call.clone());
        }
    }

    /// Records a call and draws its faults.
    pub fn receive(&self, call: &Call) -> Faults {
        self.record(call);
        let slot = call.slot.or_else(|| Some(self.chain.find(&call.signature?)?.0.slot));
        self.faults(&Event { topic: Topic::Call(call.method), slot, signature: call.signature })
    }

    pub fn faults(&self, event: &Event) -> Faults {
        Faults(self.records().rules.iter_mut().filter_map(|rule| rule.strike(event)).collect())
    }

    pub fn subscribed(&self) -> Subscribed {
        self.subscriptions.send_modify(|count| {
            count.open += 1;
            count.accepted += 1;
        });
        Subscribed(self.subscriptions.clone())
    }
}

impl Drop for Subscribed {
    fn drop(&mut self) {
        self.0.send_modify(|count| count.open -= 1);
    }
}
