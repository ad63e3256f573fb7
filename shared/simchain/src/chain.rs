//! The ledger that nodes serve.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeBounds;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::{Block, Prepared, Signature, Traffic, Transaction};

/// Finalised blocks, shared by every clone. Slots may be any distance apart.
#[derive(Clone, Default)]
pub struct Chain {
    held: watch::Sender<Held>,
    /// Makes again the blocks that are older than those held.
    archive: Option<Traffic>,
}

#[derive(Default)]
struct Held {
    blocks: BTreeMap<u64, Arc<Prepared>>,
    /// A signature's slot and index. One that landed twice is found in its lowest slot, as on a node.
    places: HashMap<Signature, (u64, usize)>,
}

/// Publishes blocks until they run out or this is dropped.
#[must_use = "dropping the clock stops it"]
pub struct Clock {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Chain {
    pub fn new() -> Self {
        Self::default()
    }

    /// A chain of `traffic`'s blocks on which `getBlock`, `getBlocks` and replay reach every slot before
    /// the first that is held. Searches by signature or address cover the held blocks only.
    pub fn with_archive(traffic: Traffic) -> Self {
        Self { archive: Some(traffic), ..Self::default() }
    }

    /// Adds a block. Subscribers hear of it unless they have already passed its slot.
    pub fn publish(&self, block: impl Into<Prepared>) {
        let prepared = block.into();
        let slot = prepared.block.slot;
        self.held.send_modify(|held| {
            held.remove(slot);
            for (index, transaction) in prepared.block.transactions.iter().enumerate() {
                let place = held.places.entry(transaction.signature()).or_insert((slot, index));
                *place = (slot, index).min(*place);
            }
            held.blocks.insert(slot, Arc::new(prepared));
        });
    }

    pub fn publish_all(&self, blocks: impl IntoIterator<Item = impl Into<Prepared>>) {
        blocks.into_iter().for_each(|block| self.publish(block));
    }

    /// Publishes one of `blocks` every `interval`, from a thread of its own.
    pub fn play(&self, blocks: impl Iterator<Item = Block> + Send + 'static, interval: Duration) -> Clock {
        let chain = self.clone();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut due = Instant::now();
            for block in blocks {
                due += interval;
                match stopped.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Err(RecvTimeoutError::Timeout) => chain.publish(block),
                    _ => return,
                }
            }
        });
        Clock { stop, thread: Some(thread) }
    }

    /// Frees the blocks before `slot`.
    pub fn prune_before(&self, slot: u64) {
        self.held.send_modify(|held| {
            while let Some(first) = held.first_slot().filter(|first| *first < slot) {
                held.remove(first);
            }
        });
    }

    /// The slot of the newest block.
    pub fn tip(&self) -> Option<u64> {
        self.held.borrow().blocks.keys().next_back().copied()
    }

    pub fn block(&self, slot: u64) -> Option<Arc<Block>> {
        self.prepared(slot).map(|prepared| prepared.block.clone())
    }

    /// The blocks held in `slots`, oldest first.
    pub fn blocks(&self, slots: impl RangeBounds<u64>) -> Vec<Arc<Block>> {
        self.held.borrow().blocks.range(slots).map(|(_, prepared)| prepared.block.clone()).collect()
    }

    /// The signatures in `slots` of the transactions that `wanted` accepts, in the chain's order.
    pub fn signatures(
        &self,
        slots: impl RangeBounds<u64>,
        wanted: impl Fn(&Transaction) -> bool,
    ) -> Vec<Signature> {
        let blocks = self.blocks(slots);
        let transactions = blocks.iter().flat_map(|block| &block.transactions);
        transactions.filter(|transaction| wanted(transaction)).map(Transaction::signature).collect()
    }

    /// The block that holds a signature, and its index there.
    pub fn find(&self, signature: &Signature) -> Option<(Arc<Block>, usize)> {
        let held = self.held.borrow();
        let (slot, index) = held.places.get(signature)?;
        Some((held.blocks.get(slot)?.block.clone(), *index))
    }

    pub(crate) fn prepared(&self, slot: u64) -> Option<Arc<Prepared>> {
        let held = self.held.borrow().blocks.get(&slot).cloned();
        held.or_else(|| self.archive_of(slot)?.block(slot).map(|block| Arc::new(block.into())))
    }

    /// The first slot from `slot` on that has a block.
    pub(crate) fn slot_from(&self, slot: u64) -> Option<u64> {
        match self.archive_of(slot) {
            Some(traffic) => (slot..).find(|slot| !traffic.is_skipped(*slot)),
            None => self.held.borrow().blocks.range(slot..).next().map(|(slot, _)| *slot),
        }
    }

    /// The newest held block that is not past `slot`.
    pub(crate) fn block_up_to(&self, slot: u64) -> Option<Arc<Block>> {
        self.held.borrow().blocks.range(..=slot).next_back().map(|(_, prepared)| prepared.block.clone())
    }

    pub(crate) fn first_held_slot(&self) -> Option<u64> {
        self.held.borrow().first_slot()
    }

    /// Resolves at the first change after this call.
    pub(crate) fn changed(&self) -> impl Future<Output = ()> + use<> {
        let mut receiver = self.held.subscribe();
        async move { receiver.changed().await.unwrap_or_default() }
    }

    fn archive_of(&self, slot: u64) -> Option<Traffic> {
        self.archive.filter(|_| self.first_held_slot().is_some_and(|first| slot < first))
    }
}

impl Held {
    fn first_slot(&self) -> Option<u64> {
        self.blocks.keys().next().copied()
    }

    fn remove(&mut self, slot: u64) {
        let Some(removed) = self.blocks.remove(&slot) else { return };
        for signature in removed.block.transactions.iter().map(Transaction::signature) {
            if self.places.get(&signature).is_some_and(|(found_in, _)| *found_in == slot) {
                self.places.remove(&signature);
            }
        }
    }
}

/// Waits for the thread, so that the tip stands still afterwards.
impl Drop for Clock {
    fn drop(&mut self) {
        self.stop.send(()).ok();
        self.thread.take().map(JoinHandle::join);
    }
}
