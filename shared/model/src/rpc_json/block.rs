//! Splits an endpoint's `getBlock` result into its header and its transactions.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{MAX_TRANSACTIONS_PER_RECORD, meta::RewardJson, reading::read, values::List};
use crate::{
    Blockhash, Code, Result, Signature, Slot,
    block::{BlockFacts, Rewards},
    observation::Time,
};

pub struct Block<'a> {
    /// A parent slot that is not below the block's is left out, and so is a time outside the years 1970 to 9999.
    pub facts: BlockFacts,
    /// With `transactionDetails` at `full`. Each is for [`super::parse_transaction`].
    pub transactions: Option<Vec<&'a RawValue>>,
    /// With `transactionDetails` at `signatures`.
    pub signatures: Option<Vec<Signature>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a block")]
struct BlockJson<'a> {
    #[serde(borrow)]
    transactions: Option<List<&'a RawValue, MAX_TRANSACTIONS_PER_RECORD>>,
    signatures: Option<List<Signature, MAX_TRANSACTIONS_PER_RECORD>>,
    blockhash: Option<Blockhash>,
    previous_blockhash: Option<Blockhash>,
    parent_slot: Option<u64>,
    block_time: Option<i64>,
    block_height: Option<u32>,
    rewards: Option<Vec<RewardJson>>,
}

/// Reads the bare `getBlock` result for `slot`, at any level of detail, leaving its transactions unread.
pub fn parse_block(json: &str, slot: Slot) -> Result<Block<'_>> {
    let block: BlockJson =
        read(json, Code::ReplyInvalid).map_err(|error| Code::ReplyInvalid.error(error.message))?;
    let (transactions, signatures) =
        (block.transactions.map(|list| list.0), block.signatures.map(|list| list.0));
    let count = transactions.as_ref().map(Vec::len).or(signatures.as_ref().map(Vec::len));
    let parent_slot = block.parent_slot.and_then(|parent| Slot::try_from(parent).ok());
    let rewards = block.rewards.map(|rewards| rewards.into_iter().map(Into::into).collect());
    let facts = BlockFacts {
        slot,
        block_time: block.block_time.and_then(Time::from_seconds),
        parent_slot: parent_slot.filter(|parent| *parent < slot),
        blockhash: block.blockhash,
        previous_blockhash: block.previous_blockhash,
        block_height: block.block_height,
        transaction_count: count.and_then(|count| u32::try_from(count).ok()),
        rewards: rewards.and_then(Rewards::from_entries),
        is_proven: false,
    };
    Ok(Block { facts, transactions, signatures })
}
