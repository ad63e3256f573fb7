//! A block's header and rewards, and their form on the bus.

use crate::{Address, Blockhash, Code, Result, Slot, observation::Time, proto};

/// About 600 kB when encoded, which fits one bus message. An epoch's first block can hold a million rewards.
const MAX_REWARDS_PER_MESSAGE: usize = 8192;
/// Longer than any reward type that nodes define.
const MAX_REWARD_TYPE_BYTES: usize = 32;
/// Upper bounds of the encoded sizes.
const HEADER_BYTES: usize = 128;
const REWARD_BYTES: usize = 80 + MAX_REWARD_TYPE_BYTES;

/// What is known of a slot's block, apart from its transactions. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlockFacts {
    pub slot: Slot,
    pub block_time: Option<Time>,
    pub parent_slot: Option<Slot>,
    pub blockhash: Option<Blockhash>,
    pub previous_blockhash: Option<Blockhash>,
    pub block_height: Option<u32>,
    /// All transactions of the block, whether or not a filter matches them.
    pub transaction_count: Option<u32>,
    pub rewards: Option<Rewards>,
    /// Whether the block passed [`crate::evidence::prove`]. Its header then replaces the stored one;
    /// any other only fills in unknown fields.
    pub is_proven: bool,
}

/// Consecutive rewards of one block: all of them, or the part that fits one bus message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rewards {
    pub total_count: u32,
    pub first_position: u32,
    pub entries: Vec<proto::Reward>,
}

impl Rewards {
    /// `None` if an entry is malformed, in which case the block's rewards stay unknown.
    pub fn from_entries(entries: Vec<proto::Reward>) -> Option<Self> {
        let total_count = u32::try_from(entries.len()).ok()?;
        Some(Self { total_count, first_position: 0, entries }).filter(Self::is_valid)
    }

    fn is_valid(&self) -> bool {
        let is_type = |text: &String| {
            text.len() <= MAX_REWARD_TYPE_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let is_valid_entry = |reward: &proto::Reward| {
            Address::try_from(&reward.address[..]).is_ok() && reward.reward_type.as_ref().is_none_or(is_type)
        };
        self.first_position as usize + self.entries.len() <= self.total_count as usize
            && self.entries.iter().all(is_valid_entry)
    }
}

impl BlockFacts {
    /// Whether the leader was paid transaction fees, which shows that the block is not empty.
    pub fn has_fee_reward(&self) -> bool {
        let is_fee =
            |reward: &proto::Reward| reward.lamports > 0 && reward.reward_type.as_deref() == Some("Fee");
        self.rewards.as_ref().is_some_and(|rewards| rewards.entries.iter().any(is_fee))
    }

    pub(crate) fn get_max_encoded_bytes(&self) -> usize {
        HEADER_BYTES + REWARD_BYTES * self.rewards.as_ref().map_or(0, |rewards| rewards.entries.len())
    }

    /// Copies of the header, each with a part of the rewards that fits one bus message.
    pub(crate) fn split_rewards(mut self) -> Vec<Self> {
        let Some(rewards) = self.rewards.take_if(|rewards| rewards.entries.len() > MAX_REWARDS_PER_MESSAGE)
        else {
            return vec![self];
        };
        let positions = (rewards.first_position..).step_by(MAX_REWARDS_PER_MESSAGE);
        let parts = rewards.entries.chunks(MAX_REWARDS_PER_MESSAGE).zip(positions);
        let to_part = |(entries, first_position): (&[_], _)| Self {
            rewards: Some(Rewards { first_position, entries: entries.to_vec(), ..rewards }),
            ..self.clone()
        };
        parts.map(to_part).collect()
    }

    pub(crate) fn to_message(&self) -> proto::BlockFacts {
        let to_bytes = |hash: Blockhash| hash.0.to_vec().into();
        proto::BlockFacts {
            slot: self.slot.get(),
            block_time: self.block_time.map(Time::seconds),
            parent_slot: self.parent_slot.map(Slot::get),
            blockhash: self.blockhash.map(to_bytes),
            previous_blockhash: self.previous_blockhash.map(to_bytes),
            block_height: self.block_height,
            transaction_count: self.transaction_count,
            rewards: self.rewards.clone().map(|Rewards { total_count, first_position, entries }| {
                proto::BlockRewards { total_count, first_position, entries }
            }),
            is_proven: self.is_proven,
        }
    }

    pub(crate) fn from_message(message: proto::BlockFacts) -> Result<Self> {
        let malformed = || Code::MessageInvalid.error("a block is malformed");
        let to_slot = |number| Slot::try_from(number).map_err(|_| malformed());
        let to_hash = |bytes: bytes::Bytes| Blockhash::try_from(&bytes[..]).map_err(|_| malformed());
        let to_time = |seconds| Time::from_seconds(seconds).ok_or_else(malformed);
        let to_rewards = |proto::BlockRewards { total_count, first_position, entries }| {
            Some(Rewards { total_count, first_position, entries })
                .filter(Rewards::is_valid)
                .ok_or_else(malformed)
        };
        Ok(Self {
            slot: to_slot(message.slot)?,
            block_time: message.block_time.map(to_time).transpose()?,
            parent_slot: message.parent_slot.map(to_slot).transpose()?,
            blockhash: message.blockhash.map(to_hash).transpose()?,
            previous_blockhash: message.previous_blockhash.map(to_hash).transpose()?,
            block_height: message.block_height,
            transaction_count: message.transaction_count,
            rewards: message.rewards.map(to_rewards).transpose()?,
            is_proven: message.is_proven,
        })
    }
}
