//! The transactions that every scenario is given.

use std::{fmt, fs, ops::Range, path::Path, thread};

use anyhow::{Context, Result, ensure};
use slotkeep_simchain::{
    Block, Chain, Cloner, Encoding, GENESIS_HASH, Node, Prepared, Settings, Spool, Traffic, load_blocks,
};
use tempfile::TempDir;

use crate::counts::Counts;

const FIRST_SLOT: u64 = 400_000_000;
const SEED: u64 = 1;
/// A saved block with more transactions than this is taken for mainnet's.
const BUSY_BLOCK: usize = 500;
const BLOCK_SIZE: u32 = 1000;
/// A small workload gets smaller blocks, so that it still has tenths.
const MIN_BLOCKS: u32 = 20;

pub enum Source {
    Corpus(Vec<Block>),
    Simulated,
}

/// Blocks in consecutive slots, the same in every run.
pub struct Workload {
    pub transactions: u32,
    block_size: u32,
    make_block: Box<dyn Fn(u64) -> Block + Sync>,
}

impl Source {
    pub fn find() -> Result<Self> {
        let Some(corpus) = std::env::var_os("SLOTKEEP_CORPUS").filter(|path| !path.is_empty()) else {
            return Ok(Self::Simulated);
        };
        let mut blocks = load_blocks([Path::new(&corpus).join("blocks")]).context("SLOTKEEP_CORPUS")?;
        blocks.retain(|block| block.transactions.len() > BUSY_BLOCK);
        ensure!(
            !blocks.is_empty(),
            "SLOTKEEP_CORPUS: no block in blocks/ has over {BUSY_BLOCK} transactions"
        );
        Ok(Self::Corpus(blocks))
    }

    pub fn workload(&self, transactions: u32) -> Result<Workload> {
        self.workload_in_blocks_of((transactions / MIN_BLOCKS).clamp(1, BLOCK_SIZE), transactions)
    }

    pub fn workload_in_blocks_of(&self, block_size: u32, transactions: u32) -> Result<Workload> {
        let transactions_per_block = block_size as usize;
        let make_block: Box<dyn Fn(u64) -> Block + Sync> = match self {
            Self::Corpus(sample) => {
                let cloner = Cloner::new(sample.clone(), transactions_per_block, SEED)?;
                Box::new(move |slot| cloner.block(slot))
            }
            Self::Simulated => {
                let traffic = Traffic { transactions_per_block, ..Traffic::new(SEED).unbroken() };
                Box::new(move |slot| traffic.block(slot).expect("unbroken traffic skips no slot"))
            }
        };
        Ok(Workload { transactions, block_size, make_block })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self::Corpus(blocks) = self else {
            return write!(formatter, "simulated, since SLOTKEEP_CORPUS is not set");
        };
        let slots: Vec<_> = blocks.iter().map(|block| block.slot.to_string()).collect();
        let transactions = blocks.iter().flat_map(|block| &block.transactions);
        let count = transactions.filter(|transaction| !transaction.is_vote()).count();
        write!(formatter, "clones of the {count} non-vote transactions of blocks {}", slots.join(", "))
    }
}

impl Workload {
    pub fn slots(&self) -> Range<u64> {
        FIRST_SLOT..FIRST_SLOT + u64::from(self.transactions.div_ceil(self.block_size))
    }

    pub fn block(&self, slot: u64) -> Block {
        let left = u64::from(self.transactions) - (slot - FIRST_SLOT) * u64::from(self.block_size);
        let mut block = (self.make_block)(slot);
        block.transactions.truncate(usize::try_from(left).unwrap_or(usize::MAX));
        block
    }

    /// Converts each block, on every core, holding one block per core at a time. Gives the results in slot
    /// order, and the rows that the blocks should become.
    pub fn prepare<T: Send>(&self, convert: impl Fn(Block) -> Result<T> + Sync) -> Result<(Vec<T>, Counts)> {
        let prepare_one = |slot: &u64| {
            let block = self.block(*slot);
            let counts = Counts::of(&block);
            Ok((convert(block)?, counts))
        };
        let slots = Vec::from_iter(self.slots());
        let share = slots.len().div_ceil(thread::available_parallelism()?.get());
        let shares = thread::scope(|scope| {
            let start = |slots| scope.spawn(move || <[u64]>::iter(slots).map(prepare_one).collect());
            let threads: Vec<_> = slots.chunks(share).map(start).collect();
            let joined = threads.into_iter().map(|thread| thread.join().expect("preparing does not panic"));
            joined.collect::<Result<Vec<Vec<_>>>>()
        })?;
        let (converted, counts): (Vec<_>, Vec<_>) = shares.into_iter().flatten().unzip();
        Ok((converted, counts.into_iter().sum()))
    }

    /// Saves base64 `getBlock` results in a temporary folder under `parent`.
    pub fn write_blocks(&self, parent: &Path) -> Result<(TempDir, Counts)> {
        let folder = TempDir::with_prefix_in("blocks-", parent)?;
        let (_, counts) = self.prepare(|block| {
            let file = folder.path().join(format!("{}.json", block.slot));
            Ok(fs::write(file, block.to_json_text(Encoding::Base64))?)
        })?;
        Ok((folder, counts))
    }

    /// Encodes the blocks for a node to serve, and keeps the encodings on disk under `parent`.
    pub fn spool(&self, parent: &Path, encode: fn(Prepared) -> Prepared) -> Result<(Vec<Prepared>, Counts)> {
        let spool = Spool::new_in(parent)?;
        self.prepare(|block| Ok(encode(block.into()).spill(&spool)?))
    }

    /// A simulated node whose chain ends just before the workload. It waits for a slow subscriber.
    pub fn node(&self) -> Result<(Node, Chain)> {
        let chain = Chain::new();
        chain.publish(Block::new(FIRST_SLOT - 1, FIRST_SLOT - 2, Vec::new()));
        let settings = Settings {
            genesis_hash: GENESIS_HASH.into(),
            max_reader_lag_slots: None,
            record_calls: false,
            ..Settings::default()
        };
        Ok((Node::start(&chain, settings)?, chain))
    }
}
