//! Derives the core facts from a document: a pure function, which cannot fail.

mod balances;
mod instructions;
mod logs;
mod priority_fee;

use std::borrow::Cow;

pub use self::{balances::BalanceChange, instructions::Instruction, logs::LogLine};
pub use crate::wire::Version;
use crate::{
    Address,
    document::{Document, LOG_TRUNCATED, addresses},
    wire::Wire,
};

/// Raise it whenever the same document would give other facts, so that stored rows count as stale.
pub const PROCESSOR_VERSION: i32 = 2;

/// What is unknown, as when the node had no metadata, is `None` or an empty list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extraction<'a> {
    pub version: Version,
    pub success: Option<bool>,
    /// JSON text that `jsonb` accepts.
    pub error: Option<Cow<'a, str>>,
    pub fee: Option<u64>,
    /// The part of the fee that paid for priority, in lamports.
    pub priority_fee: Option<u64>,
    pub compute_units: Option<u64>,
    pub is_vote: bool,
    pub logs_truncated: Option<bool>,
    /// Static, loaded writable, then loaded read-only. When the loaded addresses are unknown, only
    /// the static ones are here, and an index may be past the end.
    pub keys: Vec<Address>,
    pub layout: KeyLayout,
    /// Outer and inner, in the order of execution.
    pub instructions: Vec<Instruction<'a>>,
    pub logs: Vec<LogLine<'a>>,
    pub balance_changes: Vec<BalanceChange>,
}

/// The counts that tell which keys sign and which are requested writable.
///
/// `readonly_signers <= signers` and `signers + readonly_unsigned <= static_keys`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyLayout {
    pub signers: u16,
    pub readonly_signers: u16,
    pub readonly_unsigned: u16,
    pub static_keys: u16,
    pub loaded_writable: u16,
}

pub fn extract(document: &Document) -> Extraction<'_> {
    let wire = document.transaction();
    let meta = document.meta();
    let fee = meta.map(|meta| meta.fee);
    let lines = meta.and_then(|meta| meta.logs.as_ref()).map(|logs| logs.lines.as_slice());
    let keys = keys(document);
    let instructions = instructions::in_execution_order(document);
    Extraction {
        version: wire.version(),
        success: meta.map(|meta| meta.error.is_none()),
        error: meta.and_then(|meta| meta.error.as_ref()).map(|error| without_nul(error.json())),
        fee,
        priority_fee: priority_fee::lamports(wire, fee),
        compute_units: meta.and_then(|meta| meta.compute_units),
        is_vote: document.is_vote(),
        logs_truncated: lines.map(|lines| lines.iter().any(|line| line == LOG_TRUNCATED)),
        layout: layout(wire),
        logs: logs::attribute(lines.unwrap_or_default(), &keys, &instructions),
        balance_changes: meta.map(|meta| balances::changes(meta, &keys)).unwrap_or_default(),
        instructions,
        keys,
    }
}

pub(crate) fn keys(document: &Document) -> Vec<Address> {
    let wire = document.transaction();
    let mut keys = Vec::with_capacity(wire.key_count());
    keys.extend(wire.message().static_account_keys().iter().map(|key| Address(key.to_bytes())));
    if let Some(loaded) = document.meta().and_then(|meta| meta.loaded_addresses.as_ref()) {
        keys.extend(addresses(&loaded.writable).chain(addresses(&loaded.readonly)));
    }
    keys
}

fn layout(wire: &Wire) -> KeyLayout {
    let header = wire.message().header();
    let signers = u16::from(header.num_required_signatures);
    let static_keys = narrow(wire.message().static_account_keys().len());
    // Early headers could count more read-only keys than there were.
    KeyLayout {
        signers,
        readonly_signers: signers.min(header.num_readonly_signed_accounts.into()),
        readonly_unsigned: u16::min(static_keys - signers, header.num_readonly_unsigned_accounts.into()),
        static_keys,
        loaded_writable: narrow(wire.loaded_counts().0),
    }
}

/// `jsonb` refuses an escaped NUL. An escaped backslash ahead of `u0000` is not one.
fn without_nul(json: Cow<'_, str>) -> Cow<'_, str> {
    if !json.contains(r"\u0000") {
        return json;
    }
    let pieces: Vec<_> = json.split(r"\\").map(|piece| piece.replace(r"\u0000", "\u{fffd}")).collect();
    pieces.join(r"\\").into()
}

/// Converts a count or an index that validation has bounded.
fn narrow<Wide, Narrow: TryFrom<Wide, Error: std::fmt::Debug>>(value: Wide) -> Narrow {
    Narrow::try_from(value).expect("validation bounded it")
}
