//! Reads the files in order, and emits chunks of transactions that are each of a bounded size.

use std::{io::Read, ops::ControlFlow, sync::atomic::AtomicU64};

use bytes::Bytes;
use slotkeep_model::{
    Code, Result, Slot,
    parcel::BlockFacts,
    rpc_json::{self, SavedBlock},
};

use super::{
    files::Input,
    record::{Record, decode_utf8},
    rejection::Location,
    slots::SlotResolver,
    splitter::{Piece, Splitter},
};

/// A few hundred transactions: most of a bus message.
const CHUNK_BYTES: usize = 3 << 20;
/// The memory of an item apart from its text, or of an error or a reward.
const ITEM_BYTES: usize = 256;
/// No transaction's JSON is shorter.
const MIN_TRANSACTION_BYTES: usize = 128;
/// After this many consecutive records that are broken or shorter than that, the file is abandoned.
const MAX_CONSECUTIVE_EMPTY_RECORDS: u32 = 100_000;

pub(super) enum Item {
    Transaction(TransactionItem),
    Block(Box<BlockFacts>),
}

pub(super) struct TransactionItem {
    pub json: Bytes,
    /// Applies if the JSON states none, and must equal one that it states.
    pub slot: Option<Slot>,
    pub is_in_block: bool,
    /// Its index in its block, where the record's order gives it.
    pub tx_index: Option<u32>,
}

pub(super) type Chunk = Vec<(Location, Result<Item>)>;

/// Gives `send_chunk` every record of `inputs`, until it breaks. `slot_flag` is the value of `--slot`.
pub(super) fn read_inputs(
    inputs: Vec<Input>,
    slot_flag: Option<Slot>,
    bytes_read: &AtomicU64,
    send_chunk: impl FnMut(Chunk) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut reader = Reader::new(slot_flag, send_chunk);
    for input in inputs {
        match input.open(bytes_read) {
            Ok(text) => reader.read_file(&input, text)?,
            Err(error) => reader.push(Location::of_file(&input), Err(error))?,
        }
    }
    reader.flush()
}

/// A block that waits for the next one, whose `parentSlot` may give its slot.
struct PendingBlock {
    location: Location,
    record: Record,
    block: SavedBlock,
}

pub(super) struct Reader<F> {
    slot_flag: Option<Slot>,
    chunk: Chunk,
    chunk_bytes: usize,
    send_chunk: F,
}

impl<F: FnMut(Chunk) -> ControlFlow<()>> Reader<F> {
    pub fn new(slot_flag: Option<Slot>, send_chunk: F) -> Self {
        Self { slot_flag, chunk: Vec::new(), chunk_bytes: 0, send_chunk }
    }

    pub fn read_file(&mut self, input: &Input, text: impl Read) -> ControlFlow<()> {
        let mut resolver = SlotResolver::new(self.slot_flag, input.list_name_numbers());
        let (mut pending, mut empty_count) = (None, 0);
        for piece in Splitter::new(text) {
            let (location, record) = match piece {
                Ok(Piece { line, number, record }) => (Location::of_record(input, line, number), record),
                Err(error) => (Location::of_file(input), Err(error)),
            };
            let is_empty = !record.as_ref().is_ok_and(|record| record.size_bytes >= MIN_TRANSACTION_BYTES);
            empty_count = if is_empty { empty_count + 1 } else { 0 };
            if empty_count > MAX_CONSECUTIVE_EMPTY_RECORDS {
                let message = format!(
                    "{MAX_CONSECUTIVE_EMPTY_RECORDS} consecutive records hold no transaction; the rest of the file was not read"
                );
                self.push(location, Err(Code::TooLarge.error(message)))?;
                break;
            }
            if let Some(next) = self.read_record(location, record)?
                && let Some(previous) = pending.replace(next)
            {
                self.push_block(&mut resolver, previous, pending.as_ref().map(|next| &next.block))?;
            }
        }
        if let Some(last) = pending {
            self.push_block(&mut resolver, last, None)?;
        }
        match resolver.check_flag_used() {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => self.push(Location::of_file(input), Err(error)),
        }
    }

    /// Pushes the record's items, unless it is a block, which it returns.
    fn read_record(
        &mut self,
        location: Location,
        record: Result<Record>,
    ) -> ControlFlow<(), Option<PendingBlock>> {
        let slot = self.slot_flag;
        let create_item =
            |json| Item::Transaction(TransactionItem { json, slot, is_in_block: false, tx_index: None });
        match record {
            Ok(record) if record.layout.array.is_some() => match parse_block(&record) {
                Ok(Some(block)) => {
                    return ControlFlow::Continue(Some(PendingBlock { location, record, block }));
                }
                Ok(None) => self.push_entries(&location, &record, |_, json| create_item(json))?,
                Err(error) => self.push(location, Err(error))?,
            },
            record => {
                self.push(
                    location,
                    record.and_then(|record| record.read_without_entries()).map(create_item),
                )?;
            }
        }
        ControlFlow::Continue(None)
    }

    fn push_block(
        &mut self,
        resolver: &mut SlotResolver,
        PendingBlock { location, record, block }: PendingBlock,
        next_block: Option<&SavedBlock>,
    ) -> ControlFlow<()> {
        let first_entry = record.layout.entries.first().and_then(|range| record.read(range.clone()).ok());
        let entry_slot = first_entry.and_then(|json| rpc_json::read_stated_slot(decode_utf8(&json).ok()?));
        let slot = match resolver.resolve(&block, entry_slot, next_block) {
            Ok(slot) => slot,
            Err(error) => return self.push(location, Err(error)),
        };
        let parent_slot = block.header.parent_slot.filter(|parent| *parent < slot);
        let facts = Box::new(BlockFacts { slot, parent_slot, ..block.header });
        self.push(location.clone(), Ok(Item::Block(facts)))?;
        self.push_entries(&location, &record, |index, json| {
            let tx_index = block.has_all_transactions.then_some(index);
            Item::Transaction(TransactionItem { json, slot: Some(slot), is_in_block: true, tx_index })
        })
    }

    fn push_entries(
        &mut self,
        location: &Location,
        record: &Record,
        create_item: impl Fn(u32, Bytes) -> Item,
    ) -> ControlFlow<()> {
        (0..).zip(&record.layout.entries).try_for_each(|(index, range)| {
            let item = record.read(range.clone()).map(|json| create_item(index, json));
            self.push(location.with_transaction(index), item)
        })
    }

    fn push(&mut self, location: Location, item: Result<Item>) -> ControlFlow<()> {
        self.chunk_bytes += ITEM_BYTES
            + match &item {
                Ok(Item::Transaction(transaction)) => transaction.json.len(),
                Ok(Item::Block(facts)) => {
                    facts.rewards.as_ref().map_or(0, |rewards| rewards.entries.len() * ITEM_BYTES)
                }
                Err(_) => 0,
            };
        self.chunk.push((location, item));
        if self.chunk_bytes < CHUNK_BYTES { ControlFlow::Continue(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> ControlFlow<()> {
        self.chunk_bytes = 0;
        (self.send_chunk)(std::mem::take(&mut self.chunk))
    }
}

fn parse_block(record: &Record) -> Result<Option<SavedBlock>> {
    rpc_json::parse_saved_block(decode_utf8(&record.read_without_entries()?)?, record.layout.entries.len())
}
