//! The console: its API, who may use it, and its pages in a real browser.

mod access;
mod browser;
mod origins;
mod overview;
mod rankings;
mod transactions;

use serde_json::Value;
use slotkeep_simchain::{Address, Block, Draft, Holding, Invocation, Keypair, Traffic, Version, addresses};

use crate::harness::{Bed, Running};

const MARKUP: &str = "Program log: <img src=x onerror=\"document.title='run'\"><b>bold</b>";
const FORMULA: &str = "=1+1;\"two\"";
const AWKWARD_SLOT: u64 = 9_000_000;

/// Simulated blocks, then one transaction with a nested call that moves 2^64-1 units and logs awkward text.
fn blocks() -> Vec<Block> {
    let [giver, taker, mint] = [1, 2, 3].map(Address::numbered);
    let transfer = Invocation {
        writable: vec![giver, taker],
        logs: vec![MARKUP.into(), FORMULA.into()],
        ..Invocation::new(addresses::TOKEN_PROGRAM, vec![3])
    };
    let caller = Invocation { inner: vec![transfer], ..Invocation::new(addresses::COMMON_PROGRAM, vec![1]) };
    let mut draft = Draft::new(Keypair::numbered(1), Version::Legacy).invoke(caller);
    draft.holdings = [(giver, u64::MAX, 0), (taker, 0, u64::MAX)]
        .map(|(account, before, after)| Holding { account, mint, owner: account, decimals: 6, before, after })
        .into();
    let traffic = Traffic { transactions_per_block: 25, ..Traffic::new(5).unbroken() };
    traffic
        .blocks(500..=503)
        .chain([Block::new(AWKWARD_SLOT, AWKWARD_SLOT - 1, vec![draft.build()])])
        .collect()
}

/// A bed that holds [`blocks`], and the signature of the awkward transaction.
async fn loaded_bed() -> (Bed, String) {
    let (bed, blocks) = (Bed::new().await, blocks());
    bed.import_blocks(&blocks).await;
    (bed, blocks[blocks.len() - 1].transactions[0].signature().to_string())
}

/// The answer at `/api/PATH`, which must be a success.
async fn api(console: &Running, path: &str) -> Value {
    let response = console.get(&format!("/api/{path}")).await;
    let (status, answer) = (response.status(), response.json().await.unwrap());
    assert_eq!(status, 200, "{path}: {answer}");
    answer
}

/// Some fields of each row, in the form of [`Bed::rows`].
fn lines(rows: &Value, fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let line = |row: &Value| fields.iter().map(|field| text(&row[field])).collect::<Vec<_>>().join("|");
    rows.as_array().unwrap().iter().map(line).collect()
}
