//! A block, with every field open to editing.

use serde::{Deserialize, Serialize};

use crate::{Address, Hash, Transaction};

/// Deserialises from a `getBlock` result, which leaves `slot` at zero.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Block {
    #[serde(skip)]
    pub slot: u64,
    pub parent_slot: u64,
    pub blockhash: Hash,
    pub previous_blockhash: Hash,
    pub block_time: Option<i64>,
    pub block_height: Option<u64>,
    #[serde(default)]
    pub rewards: Vec<Reward>,
    pub transactions: Vec<Transaction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reward {
    pub pubkey: Address,
    pub lamports: i64,
    pub post_balance: u64,
    pub reward_type: Option<String>,
    pub commission: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commission_bps: Option<u16>,
}

impl Block {
    /// Slot zero's time, the start of 2026, in Unix milliseconds.
    pub(crate) const EPOCH_MS: u64 = 1_767_225_600_000;
    pub(crate) const SLOT_MS: u64 = 400;

    /// A block whose hashes link it to any other that was made here or by [`Traffic`](crate::Traffic).
    pub fn new(slot: u64, parent_slot: u64, transactions: Vec<Transaction>) -> Self {
        Self {
            slot,
            parent_slot,
            blockhash: Self::hash_of(slot),
            previous_blockhash: Self::hash_of(parent_slot),
            block_time: Self::time_of(slot, Self::SLOT_MS),
            block_height: Some(slot),
            rewards: Vec::new(),
            transactions,
        }
    }

    pub(crate) fn hash_of(slot: u64) -> Hash {
        Hash::numbered(!slot)
    }

    pub(crate) fn time_of(slot: u64, slot_ms: u64) -> Option<i64> {
        i64::try_from(slot.checked_mul(slot_ms)?.checked_add(Self::EPOCH_MS)? / 1000).ok()
    }

    /// The same block around other transactions.
    pub(crate) fn holding(&self, transactions: Vec<Transaction>) -> Self {
        Self { rewards: self.rewards.clone(), transactions, ..*self }
    }
}
