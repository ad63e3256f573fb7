//! Reads a block's header as a tool saved it.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    MAX_TRANSACTIONS_PER_RECORD, checked_block_time,
    envelope::{MAX_ENVELOPE_DEPTH, Members, merge_slots, read_member, read_slot_member},
    meta, update,
    values::{Integer, List},
};
use crate::{
    Result, Slot,
    block::{BlockFacts, Rewards},
    observation::Time,
    yellowstone,
};

/// A saved block without its transactions.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedBlock {
    /// As the record states it; a `getBlock` result does not.
    pub slot: Option<Slot>,
    /// Its `slot` is not set, and its `parent_slot` is not checked against one.
    pub header: BlockFacts,
    /// False for a subscription's block, which holds only the transactions that matched its filter.
    pub has_all_transactions: bool,
}

/// Reads a record whose array of `entry_count` transactions has been emptied. `None` means that the record
/// is a page of transactions, and no block.
pub fn parse_saved_block(mut json: &str, entry_count: usize) -> Result<Option<SavedBlock>> {
    let (mut slot, mut parent_slot, mut is_subscription) = (None, None, false);
    for _ in 0..MAX_ENVELOPE_DEPTH {
        let members = Members::read(json)?;
        slot = merge_slots("slot", slot, members.read_slot()?)?;
        let own_parent = read_slot_member("parentSlot", members.parent_slot.or(members.parent_number))?;
        parent_slot = merge_slots("parent slot", parent_slot, own_parent)?;
        is_subscription |= members.params.is_some() || members.err.is_some();
        if members.transactions.is_some() && (members.is_block() || members.blockhash.is_some()) {
            let is_yellowstone = members.parent_blockhash.is_some();
            let has_all_transactions = !is_subscription && !is_yellowstone;
            let header = match is_yellowstone {
                true => read_yellowstone_header(&members),
                false => read_rpc_header(
                    &members,
                    u32::try_from(entry_count).ok().filter(|_| has_all_transactions),
                )?,
            };
            let header = BlockFacts { parent_slot, blockhash: read_optional(members.blockhash), ..header };
            return Ok(Some(SavedBlock { slot, header, has_all_transactions }));
        }
        match members.get_content() {
            Some(content) => json = content,
            None => break,
        }
    }
    Ok(None)
}

/// A malformed member of the header is unknown, and does not keep the block's transactions out.
fn read_optional<'a, T: Deserialize<'a>>(member: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(member?.get()).ok()
}

fn read_rpc_header(members: &Members<'_>, transaction_count: Option<u32>) -> Result<BlockFacts> {
    let block_time = checked_block_time(read_member("blockTime", members.block_time)?.map(Integer::get))?;
    let rewards = read_optional::<Vec<meta::RewardJson>>(members.rewards);
    Ok(BlockFacts {
        block_time: block_time.and_then(Time::from_seconds),
        previous_blockhash: read_optional(members.previous_blockhash),
        block_height: read_optional(members.block_height).map(Integer::get),
        transaction_count,
        rewards: rewards
            .and_then(|rewards| Rewards::from_entries(rewards.into_iter().map(Into::into).collect())),
        ..BlockFacts::default()
    })
}

/// The protobuf schema wraps each optional field in a message.
fn read_yellowstone_header(members: &Members<'_>) -> BlockFacts {
    #[derive(Deserialize)]
    struct TimeJson {
        timestamp: Integer<i64>,
    }
    #[derive(Deserialize)]
    struct HeightJson {
        #[serde(alias = "blockHeight")]
        block_height: Integer<u32>,
    }
    #[derive(Deserialize)]
    struct RewardsJson {
        #[serde(default)]
        rewards: List<update::RewardJson, MAX_TRANSACTIONS_PER_RECORD>,
    }

    let rewards = read_optional(members.rewards).and_then(|RewardsJson { rewards }| {
        let entries = rewards.into_iter().map(|reward| reward.into_protobuf().and_then(yellowstone::reward));
        Rewards::from_entries(entries.collect::<Result<_>>().ok()?)
    });
    BlockFacts {
        block_time: read_optional(members.block_time)
            .and_then(|TimeJson { timestamp }| Time::from_seconds(timestamp.0)),
        previous_blockhash: read_optional(members.parent_blockhash),
        block_height: read_optional(members.block_height).map(|HeightJson { block_height }| block_height.0),
        transaction_count: read_optional(members.executed_transaction_count).map(Integer::get),
        rewards,
        ..BlockFacts::default()
    }
}
