//! Generated traffic: each block is a pure function of the settings and its slot.

pub mod cloner;
pub mod draft;
mod execution;
mod shapes;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rand::RngExt;

use crate::ledger::keys::seeded;
use crate::{Address, Block, Outcome, Reward, Transaction};

/// Validly signed transactions shaped like mainnet's. Override fields with `Traffic { .., ..Traffic::new(seed) }`.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub seed: u64,
    /// How many transactions each block holds, unless it is an empty one.
    pub transactions_per_block: usize,
    pub vote_percent: u32,
    /// The share that fails while executing.
    pub failed_percent: u32,
    /// The share that fails while loading, and so has null logs and inner instructions.
    pub fee_only_percent: u32,
    /// One slot is skipped in each run of this many. Below 2, none is.
    pub skip_one_in: u64,
    /// The odds of a block being empty. With 0, none is.
    pub empty_one_in: u32,
    /// Sets block times, and the pace of [`Traffic::current_slot`].
    pub slot_ms: u64,
}

impl Traffic {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            transactions_per_block: 20,
            vote_percent: 0,
            failed_percent: 15,
            fee_only_percent: 3,
            skip_one_in: 16,
            empty_one_in: 25,
            slot_ms: Block::SLOT_MS,
        }
    }

    /// The same with a block in every slot and none of them empty, for tests that count.
    pub fn unbroken(self) -> Self {
        Self { skip_one_in: 0, empty_one_in: 0, ..self }
    }

    pub fn is_skipped(&self, slot: u64) -> bool {
        self.skipped_near(slot) == Some(slot)
    }

    /// `None` for a skipped slot.
    pub fn block(&self, slot: u64) -> Option<Block> {
        if self.is_skipped(slot) {
            return None;
        }
        let mut random = seeded("block", &[self.seed, slot]);
        let empty = self.empty_one_in > 0 && random.random_ratio(1, self.empty_one_in);
        let count = if empty { 0 } else { self.transactions_per_block };
        let transactions: Vec<_> = (0..count).map(|index| self.transaction(slot, index)).collect();
        let fees: u64 =
            transactions.iter().flat_map(|transaction| &transaction.meta).map(|meta| meta.fee).sum();
        let reward = Reward {
            pubkey: Address::numbered(slot / 4 % 100),
            lamports: (fees / 2).cast_signed(),
            post_balance: 50_000_000_000 + fees / 2,
            reward_type: Some("Fee".into()),
            commission: None,
            commission_bps: None,
        };
        let parent_slot = (0..slot).rev().find(|parent| !self.is_skipped(*parent)).unwrap_or(0);
        Some(Block {
            block_time: Block::time_of(slot, self.slot_ms),
            block_height: Some(self.height(slot)),
            rewards: vec![reward],
            ..Block::new(slot, parent_slot, transactions)
        })
    }

    /// The blocks in `slots`, made as they are asked for.
    pub fn blocks<S: IntoIterator<Item = u64>>(&self, slots: S) -> impl Iterator<Item = Block> + use<S> {
        let traffic = *self;
        slots.into_iter().filter_map(move |slot| traffic.block(slot))
    }

    /// What a block in `slot` holds, or would hold, at `index`.
    pub fn transaction(&self, slot: u64, index: usize) -> Transaction {
        let random = &mut seeded("transaction", &[self.seed, slot, index as u64]);
        let mut draft = if random.random_range(0..100) < self.vote_percent {
            shapes::vote(random)
        } else {
            let mut draft = shapes::ordinary(random);
            draft.outcome = self.outcome(random.random_range(0..100));
            draft
        };
        draft.recent_blockhash = Block::hash_of(slot.saturating_sub(random.random_range(1..32)));
        draft.build()
    }

    /// The slot in progress by the wall clock.
    pub fn current_slot(&self) -> u64 {
        let elapsed = self.end_of(0).elapsed().unwrap_or_default();
        u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX) / self.slot_ms + 1
    }

    /// When `slot` is over by the wall clock, which is its block's time.
    pub fn end_of(&self, slot: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(Block::EPOCH_MS + slot * self.slot_ms)
    }

    fn outcome(&self, percentile: u32) -> Outcome {
        if percentile < self.fee_only_percent {
            Outcome::FeeOnly
        } else if percentile < self.fee_only_percent + self.failed_percent {
            Outcome::Fails
        } else {
            Outcome::Succeeds
        }
    }

    /// The skipped slot of the run that `slot` is in. A run's first slot always has a block.
    fn skipped_near(&self, slot: u64) -> Option<u64> {
        if self.skip_one_in < 2 {
            return None;
        }
        let start = slot - slot % self.skip_one_in;
        start.checked_add(seeded("skip", &[self.seed, start]).random_range(1..self.skip_one_in))
    }

    fn height(&self, slot: u64) -> u64 {
        match self.skipped_near(slot) {
            Some(skipped) => slot - slot / self.skip_one_in - u64::from(skipped < slot),
            None => slot,
        }
    }
}
