//! The Solana methods: what each sends, and how its replies are read.

use std::ops::RangeInclusive;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use slotkeep_model::{Address, Code, Result, Signature, Slot};

use crate::{
    Answer, Ask, Pool, Priority, RawJson,
    call::{Reading, Search},
    fault::{Fault, code},
};

/// A node refuses a whole block that holds one transaction above the version that we ask for.
const MAX_TRANSACTION_VERSION: u8 = 1;
/// The most slots that one `getBlocks` spans, and the most that `getBlocksWithLimit` returns.
pub const MAX_LISTED_BLOCKS: u64 = 500_000;
pub const MAX_PAGE_SIGNATURES: usize = 1000;

/// How much of a block's transactions to fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Full,
    Signatures,
    None,
}

#[derive(Clone, Debug)]
pub enum BlockAnswer {
    Found(RawJson),
    /// Skipped **or missing** at every endpoint that could be asked. This proves nothing: a slot is
    /// skipped only once a later block's parent passes over it.
    Absent,
    NotYet,
}

/// A page of an address's history, which runs from newest to oldest. Both cursors are exclusive.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub before: Option<Signature>,
    /// Some nodes ignore one that they do not know, so bound the paging by slot as well.
    pub until: Option<Signature>,
    pub limit: usize,
    pub min_context_slot: Option<Slot>,
}

impl Default for Page {
    fn default() -> Self {
        Self { before: None, until: None, limit: MAX_PAGE_SIGNATURES, min_context_slot: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listed {
    pub signature: Signature,
    pub slot: Slot,
    pub block_time: Option<i64>,
    pub failed: bool,
}

impl Pool {
    /// The transaction in base64, or `None` for a null, which does not prove absence.
    ///
    /// After a null, live work looks once more a moment later, and background work asks the archives.
    pub async fn get_transaction(&self, signature: Signature, ask: &Ask) -> Result<Answer<Option<RawJson>>> {
        let search = match ask.priority {
            Priority::Live => Search::SecondLook,
            Priority::Background => Search::Archives,
        };
        let call = self.call("getTransaction", json!([signature, encoding_options(ask)]), ask, ask.slot);
        call.run(move |reply| match presence(reply)? {
            BlockAnswer::Found(transaction) => Ok(Reading::Final(Some(transaction))),
            BlockAnswer::Absent | BlockAnswer::NotYet => Ok(Reading::Empty(None, search)),
        })
        .await
    }

    /// The block, with its transactions in base64.
    pub async fn get_block(&self, slot: Slot, detail: Detail, ask: &Ask) -> Result<Answer<BlockAnswer>> {
        let mut absent_somewhere = false;
        let priority = ask.priority;
        let call = self.call("getBlock", block_params(slot, detail, ask), ask, Some(slot));
        call.run(move |reply| match presence(reply)? {
            found @ BlockAnswer::Found(_) => Ok(Reading::Final(found)),
            BlockAnswer::NotYet if !absent_somewhere => {
                Ok(Reading::Empty(BlockAnswer::NotYet, after_not_yet(priority)))
            }
            BlockAnswer::NotYet | BlockAnswer::Absent => {
                absent_somewhere = true;
                Ok(Reading::Empty(BlockAnswer::Absent, Search::Everywhere))
            }
        })
        .await
    }

    /// Seconds since the Unix epoch; `None` when the block or its time is not to be had.
    pub async fn get_block_time(&self, slot: Slot, ask: &Ask) -> Result<Answer<Option<i64>>> {
        let priority = ask.priority;
        let call = self.call("getBlockTime", json!([slot]), ask, Some(slot));
        call.run(move |reply| read_if_present(reply, priority, RawJson::decode)).await
    }

    /// The slots that have blocks, ascending. A node clips the range to what it holds, without saying.
    pub async fn get_blocks(&self, slots: RangeInclusive<Slot>, ask: &Ask) -> Result<Answer<Vec<Slot>>> {
        let (first, last) = (*slots.start(), *slots.end());
        if last.get().saturating_sub(first.get()) > MAX_LISTED_BLOCKS {
            return Err(Code::TooLarge.error(format!("getBlocks spans at most {MAX_LISTED_BLOCKS} slots")));
        }
        let call = self.call("getBlocks", json!([first, last, commitment_options(ask)]), ask, Some(first));
        call.run(move |reply| read_slots(&reply?, &slots)).await
    }

    /// The first `limit` slots from `first` on that have blocks, clipped as by [`Self::get_blocks`].
    pub async fn get_blocks_with_limit(
        &self,
        first: Slot,
        limit: u64,
        ask: &Ask,
    ) -> Result<Answer<Vec<Slot>>> {
        if limit > MAX_LISTED_BLOCKS {
            return Err(
                Code::TooLarge.error(format!("getBlocksWithLimit lists at most {MAX_LISTED_BLOCKS} slots"))
            );
        }
        let call =
            self.call("getBlocksWithLimit", json!([first, limit, commitment_options(ask)]), ask, Some(first));
        call.run(move |reply| read_slots(&reply?, &(first..=Slot::MAX))).await
    }

    /// The tip at the commitment asked for.
    pub async fn get_slot(&self, ask: &Ask) -> Result<Answer<Slot>> {
        self.call("getSlot", json!([commitment_options(ask)]), ask, None).run(read_slot).await
    }

    /// The oldest block of the endpoint that answers. With `ask.slot` at [`Slot::MIN`], that is an
    /// archive if the others have pruned anything.
    pub async fn first_available_block(&self, ask: &Ask) -> Result<Answer<Slot>> {
        self.call("getFirstAvailableBlock", json!([]), ask, ask.slot).run(read_slot).await
    }

    /// A short page may be only the end of one node's history. Background work that pages on until
    /// an empty one, with no `until`, is carried over to the archives.
    pub async fn signatures_for_address(
        &self,
        address: Address,
        page: Page,
        ask: &Ask,
    ) -> Result<Answer<Vec<Listed>>> {
        if !(1..=MAX_PAGE_SIGNATURES).contains(&page.limit) {
            return Err(Code::TooLarge.error(format!("a page holds 1 to {MAX_PAGE_SIGNATURES} signatures")));
        }
        let mut options = json!({
            "commitment": ask.commitment,
            "before": page.before,
            "until": page.until,
            "limit": page.limit,
            "minContextSlot": page.min_context_slot,
        });
        if let Some(options) = options.as_object_mut() {
            options.retain(|_, value| !value.is_null());
        }
        let reaches_back = ask.priority == Priority::Background && page.until.is_none();
        let call = self.call("getSignaturesForAddress", json!([address, options]), ask, ask.slot);
        call.run(move |reply| match read_listing(&reply?)? {
            listing if listing.is_empty() && reaches_back => {
                Ok(Reading::Empty(listing, Search::ArchivesWithoutFail))
            }
            listing => Ok(Reading::Final(listing)),
        })
        .await
    }
}

fn commitment_options(ask: &Ask) -> Value {
    json!({"commitment": ask.commitment})
}

fn encoding_options(ask: &Ask) -> Value {
    json!({
        "commitment": ask.commitment,
        "encoding": "base64",
        "maxSupportedTransactionVersion": MAX_TRANSACTION_VERSION,
    })
}

fn block_params(slot: Slot, detail: Detail, ask: &Ask) -> Value {
    let mut options = encoding_options(ask);
    options["transactionDetails"] = match detail {
        Detail::Full => "full".into(),
        Detail::Signatures => "signatures".into(),
        Detail::None => "none".into(),
    };
    // Turning rewards off would also drop them from each transaction's metadata.
    options["rewards"] = (detail == Detail::Full).into();
    json!([slot, options])
}

/// Sorts out the many ways in which a node says that it has nothing.
fn presence(reply: Result<RawJson, Fault>) -> Result<BlockAnswer, Fault> {
    match reply {
        Ok(result) if result.is_null() => Ok(BlockAnswer::Absent),
        Ok(result) => Ok(BlockAnswer::Found(result)),
        Err(Fault::Rpc(code::SLOT_SKIPPED | code::SLOT_SKIPPED_IN_STORAGE)) => Ok(BlockAnswer::Absent),
        Err(Fault::Rpc(
            code::BLOCK_NOT_AVAILABLE | code::STATUS_NOT_WRITTEN | code::BEHIND_MIN_CONTEXT_SLOT,
        )) => Ok(BlockAnswer::NotYet),
        Err(fault) => Err(fault),
    }
}

/// Nodes also say "not yet" of old blocks that they lack, and for those waiting does not help.
fn after_not_yet(priority: Priority) -> Search {
    match priority {
        Priority::Live => Search::SecondLook,
        Priority::Background => Search::Everywhere,
    }
}

fn read_if_present<T>(
    reply: Result<RawJson, Fault>,
    priority: Priority,
    read: impl Fn(&RawJson) -> Result<T, Fault>,
) -> Result<Reading<Option<T>>, Fault> {
    Ok(match presence(reply)? {
        BlockAnswer::Found(result) => Reading::Final(Some(read(&result)?)),
        BlockAnswer::Absent => Reading::Empty(None, Search::Everywhere),
        BlockAnswer::NotYet => Reading::Empty(None, after_not_yet(priority)),
    })
}

fn slot_from(number: u64) -> Result<Slot, Fault> {
    number.try_into().map_err(|_| Fault::ResultMalformed)
}

fn read_slot(reply: Result<RawJson, Fault>) -> Result<Reading<Slot>, Fault> {
    slot_from(reply?.decode()?).map(Reading::Final)
}

fn read_slots(result: &RawJson, asked: &RangeInclusive<Slot>) -> Result<Reading<Vec<Slot>>, Fault> {
    let slots: Vec<Slot> =
        result.decode::<Vec<u64>>()?.into_iter().map(slot_from).collect::<Result<_, _>>()?;
    let plausible = slots.is_sorted_by(|a, b| a < b) && slots.iter().all(|slot| asked.contains(slot));
    plausible.then_some(Reading::Final(slots)).ok_or(Fault::ResultMalformed)
}

fn read_listing(result: &RawJson) -> Result<Vec<Listed>, Fault> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        signature: String,
        slot: u64,
        block_time: Option<i64>,
        err: Option<IgnoredAny>,
    }

    let read = |entry: Entry| {
        Ok(Listed {
            signature: entry.signature.parse().map_err(|_| Fault::ResultMalformed)?,
            slot: slot_from(entry.slot)?,
            block_time: entry.block_time,
            failed: entry.err.is_some(),
        })
    };
    result.decode::<Vec<Entry>>()?.into_iter().map(read).collect()
}
