//! Turns extractions into rows for the tables behind the core views. No I/O.

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use slotkeep_model::{
    Address, Base58,
    extract::{Extraction, Instruction},
};

use crate::{
    RawTransaction, TransactionId,
    calls::{Call, row_of},
    column::column,
    copy::{Array, Jsonb, Numeric, Rows, Text},
    log_columns::LogColumns,
};

/// The slots in one bucket of `core.address_index`.
pub(crate) const BUCKET_SLOTS: i64 = 1024;

/// The first slot of the bucket that holds `slot`.
pub(crate) fn bucket_of(slot: i64) -> i64 {
    slot / BUCKET_SLOTS * BUCKET_SLOTS
}

const CALL_COLUMNS: &[&str] = &["slot", "transaction_id", "program_id", "calls"];

/// The rows of many transactions, ready to be copied in.
pub struct CoreRows {
    transactions: Rows,
    instructions: Rows,
    inner_instructions: Rows,
    balances: Rows,
    /// Bucket, address hash and transaction.
    postings: Vec<(i64, i32, TransactionId)>,
    names: Names,
}

impl Default for CoreRows {
    fn default() -> Self {
        Self {
            transactions: Rows::new(
                "core.transaction_rows",
                &[
                    "slot",
                    "transaction_id",
                    "signers",
                    "readonly_signers",
                    "readonly_unsigned",
                    "static_keys",
                    "loaded_writable",
                    "success",
                    "is_vote",
                    "logs_truncated",
                    "version",
                    "fee",
                    "priority_fee",
                    "compute_units",
                    "error",
                    "account_keys",
                    "other_programs",
                    "log_marks",
                    "log_texts",
                ],
            ),
            instructions: Rows::new("core.instruction_rows", CALL_COLUMNS),
            inner_instructions: Rows::new("core.inner_instruction_rows", CALL_COLUMNS),
            balances: Rows::new(
                "core.balance_rows",
                &[
                    "slot",
                    "transaction_id",
                    "decimals",
                    "pre_amount",
                    "post_amount",
                    "account_key",
                    "mint",
                    "owner",
                    "pre_owner",
                ],
            ),
            postings: Vec::new(),
            names: Names::default(),
        }
    }
}

/// An address as the tables name it.
#[derive(Clone, Copy)]
struct Key {
    base58: Base58<44>,
    /// The same number as `core.address_hash`.
    hash: i32,
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        self.base58.as_bytes()
    }
}

/// Most addresses come again within a commit, and base58 is slow.
#[derive(Default)]
struct Names(HashMap<Address, Key>);

impl Names {
    fn key(&mut self, address: Address) -> Key {
        *self.0.entry(address).or_insert_with(|| {
            let base58 = address.base58();
            let digest = Sha256::digest(base58.as_bytes());
            Key { base58, hash: i32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) }
        })
    }
}

fn text(key: &Key) -> Text<'_> {
    Text(key.as_ref())
}

fn posting(raw: &RawTransaction, key: &Key) -> (i64, i32, TransactionId) {
    (bucket_of(raw.slot.signed()), key.hash, raw.id)
}

impl CoreRows {
    /// `indexed_keys` of the transaction's keys are in the address index already.
    pub fn add(&mut self, raw: &RawTransaction, extraction: &Extraction<'_>, indexed_keys: usize) {
        let keys = column(&extraction.keys, |address| self.names.key(*address));
        self.add_transaction(raw, extraction, &keys);
        self.add_instructions(raw, &extraction.instructions, &keys);
        for change in &extraction.balance_changes {
            let row = self.balances.row().field(raw.slot.signed()).field(raw.id);
            row.field(u16::from(change.decimals))
                .field(Numeric(change.pre_amount))
                .field(Numeric(change.post_amount));
            row.field(keys.get(usize::from(change.account)).map(text));
            for address in [change.mint, change.owner, change.pre_owner] {
                row.field(address.map(|address| self.names.key(address)).as_ref().map(text));
            }
        }
        self.postings.extend(keys.iter().skip(indexed_keys).map(|key| posting(raw, key)));
    }

    fn add_transaction(&mut self, raw: &RawTransaction, extraction: &Extraction<'_>, keys: &[Key]) {
        let layout = &extraction.layout;
        let logs = LogColumns::new(extraction, |program| self.names.key(program));
        let other_programs = column(&logs.other_programs, |program| self.names.key(*program));
        // So that a search by program finds it. A replay lists these again, which does no harm.
        self.postings.extend(other_programs.iter().map(|program| posting(raw, program)));
        self.transactions
            .row()
            .field(raw.slot.signed())
            .field(raw.id)
            .field(layout.signers)
            .field(layout.readonly_signers)
            .field(layout.readonly_unsigned)
            .field(layout.static_keys)
            .field(layout.loaded_writable)
            .field(extraction.success)
            .field(extraction.is_vote)
            .field(extraction.logs_truncated)
            .field(Text(extraction.version.as_str().as_bytes()))
            .field(extraction.fee.map(Numeric))
            .field(extraction.priority_fee.map(Numeric))
            .field(extraction.compute_units.map(Numeric))
            .field(extraction.error.as_deref().map(Jsonb))
            .field(Array(keys.iter().map(text)))
            .field((!other_programs.is_empty()).then(|| Array(other_programs.iter().map(text))))
            .field(Array(logs.marks.iter().copied()))
            .field(Array(logs.texts.iter().map(|text| Text(text.as_bytes()))));
    }

    fn add_instructions(&mut self, raw: &RawTransaction, instructions: &[Instruction<'_>], keys: &[Key]) {
        let mut sorted = Vec::from_iter(instructions);
        sorted.sort_by_key(|instruction| row_of(instruction));
        for calls in sorted.chunk_by(|a, b| row_of(a) == row_of(b)) {
            let (is_inner, program) = row_of(calls[0]);
            let table = if is_inner { &mut self.inner_instructions } else { &mut self.instructions };
            let row = table.row().field(raw.slot.signed()).field(raw.id);
            row.field(keys.get(usize::from(program)).map(text)).field(Array(calls.iter().copied().map(Call)));
        }
    }

    /// The tables whose rows belong to one transaction each.
    pub(crate) fn tables(&self) -> [&Rows; 4] {
        [&self.transactions, &self.instructions, &self.inner_instructions, &self.balances]
    }

    /// Sorts the address index's rows into the order of its B-tree. This is CPU work, so it is a step of its own.
    pub fn seal(mut self) -> SealedRows {
        self.postings.sort_unstable();
        self.postings.dedup();
        let mut address_index = Rows::new("core.address_index", &["slot", "address_hash", "transaction_ids"]);
        for listed in self.postings.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            address_index
                .row()
                .field(listed[0].0)
                .field(listed[0].1)
                .field(Array(listed.iter().map(|posting| posting.2)));
        }
        SealedRows { rows: self, address_index }
    }
}

pub struct SealedRows {
    pub(crate) rows: CoreRows,
    pub(crate) address_index: Rows,
}
