//! Renders blocks and transactions as the Yellowstone plugin does.

use yellowstone_grpc_proto::prelude as proto;

use crate::{Address, Block, Failure, InnerGroup, Message, Meta, Reward, TokenBalance, Transaction, Version};

impl Transaction {
    /// The transaction as Yellowstone sends it from position `index` of a block.
    pub fn to_protobuf(&self, index: usize) -> proto::SubscribeUpdateTransactionInfo {
        proto::SubscribeUpdateTransactionInfo {
            signature: self.signature().0.to_vec(),
            is_vote: self.is_vote(),
            transaction: Some(proto::Transaction {
                signatures: self.signatures.iter().map(|signature| signature.0.to_vec()).collect(),
                message: Some(message(&self.message)),
            }),
            meta: self.meta.as_ref().map(meta),
            index: index as u64,
        }
    }
}

/// A slot has one bank here. Its id differs from the slot so that a client cannot confuse the two.
pub fn bank_id(slot: u64) -> u64 {
    slot.wrapping_add(1_000)
}

pub fn status(transaction: &Transaction, slot: u64, index: usize) -> proto::SubscribeUpdateTransactionStatus {
    proto::SubscribeUpdateTransactionStatus {
        slot,
        signature: transaction.signature().0.to_vec(),
        is_vote: transaction.is_vote(),
        index: index as u64,
        err: transaction.failure().map(error),
        bank_id: bank_id(slot),
    }
}

pub fn block_meta(block: &Block, transaction_count: usize) -> proto::SubscribeUpdateBlockMeta {
    proto::SubscribeUpdateBlockMeta {
        slot: block.slot,
        blockhash: block.blockhash.to_string(),
        rewards: Some(proto::Rewards {
            rewards: block.rewards.iter().map(reward).collect(),
            num_partitions: None,
        }),
        block_time: block.block_time.map(|timestamp| proto::UnixTimestamp { timestamp }),
        block_height: block.block_height.map(|block_height| proto::BlockHeight { block_height }),
        parent_slot: block.parent_slot,
        parent_blockhash: block.previous_blockhash.to_string(),
        executed_transaction_count: transaction_count as u64,
        entries_count: 1,
        bank_id: bank_id(block.slot),
    }
}

pub fn block(
    meta: proto::SubscribeUpdateBlockMeta,
    transactions: Vec<proto::SubscribeUpdateTransactionInfo>,
) -> proto::SubscribeUpdateBlock {
    proto::SubscribeUpdateBlock {
        slot: meta.slot,
        blockhash: meta.blockhash,
        rewards: meta.rewards,
        block_time: meta.block_time,
        block_height: meta.block_height,
        parent_slot: meta.parent_slot,
        parent_blockhash: meta.parent_blockhash,
        executed_transaction_count: meta.executed_transaction_count,
        entries_count: meta.entries_count,
        bank_id: meta.bank_id,
        transactions,
        ..Default::default()
    }
}

fn message(message: &Message) -> proto::Message {
    let instructions = message.instructions.iter().map(|instruction| proto::CompiledInstruction {
        program_id_index: instruction.program_id_index.into(),
        accounts: instruction.accounts.clone(),
        data: instruction.data.clone(),
    });
    let lookups = message.lookups.iter().map(|lookup| proto::MessageAddressTableLookup {
        account_key: lookup.account_key.0.to_vec(),
        writable_indexes: lookup.writable_indexes.clone(),
        readonly_indexes: lookup.readonly_indexes.clone(),
    });
    proto::Message {
        header: Some(proto::MessageHeader {
            num_required_signatures: message.header.num_required_signatures.into(),
            num_readonly_signed_accounts: message.header.num_readonly_signed_accounts.into(),
            num_readonly_unsigned_accounts: message.header.num_readonly_unsigned_accounts.into(),
        }),
        account_keys: keys(&message.account_keys),
        recent_blockhash: message.recent_blockhash.0.to_vec(),
        instructions: instructions.collect(),
        versioned: message.version != Version::Legacy,
        address_table_lookups: lookups.collect(),
        config: message.version.config().map(|config| proto::TransactionConfig {
            priority_fee: config.priority_fee,
            compute_unit_limit: config.compute_unit_limit,
            loaded_accounts_data_size_limit: config.loaded_accounts_data_size_limit,
            heap_size: config.heap_size,
        }),
    }
}

fn meta(meta: &Meta) -> proto::TransactionStatusMeta {
    let loaded = meta.loaded_addresses.as_ref();
    proto::TransactionStatusMeta {
        err: meta.err.as_ref().map(error),
        fee: meta.fee,
        pre_balances: meta.pre_balances.clone(),
        post_balances: meta.post_balances.clone(),
        inner_instructions: meta.inner_instructions.iter().flatten().map(inner_group).collect(),
        inner_instructions_none: meta.inner_instructions.is_none(),
        log_messages: meta.log_messages.clone().unwrap_or_default(),
        log_messages_none: meta.log_messages.is_none(),
        pre_token_balances: meta.pre_token_balances.iter().flatten().map(token_balance).collect(),
        post_token_balances: meta.post_token_balances.iter().flatten().map(token_balance).collect(),
        rewards: meta.rewards.iter().flatten().map(reward).collect(),
        loaded_writable_addresses: loaded.map(|loaded| keys(&loaded.writable)).unwrap_or_default(),
        loaded_readonly_addresses: loaded.map(|loaded| keys(&loaded.readonly)).unwrap_or_default(),
        return_data: meta.return_data.as_ref().map(|returned| proto::ReturnData {
            program_id: returned.program_id.0.to_vec(),
            data: returned.data.clone(),
        }),
        return_data_none: meta.return_data.is_none(),
        compute_units_consumed: meta.compute_units_consumed,
        cost_units: meta.cost_units,
    }
}

fn keys(addresses: &[Address]) -> Vec<Vec<u8>> {
    addresses.iter().map(|address| address.0.to_vec()).collect()
}

fn error(failure: &Failure) -> proto::TransactionError {
    proto::TransactionError { err: failure.bytes.clone() }
}

fn inner_group(group: &InnerGroup) -> proto::InnerInstructions {
    let instructions = group.instructions.iter().map(|instruction| proto::InnerInstruction {
        program_id_index: instruction.program_id_index.into(),
        accounts: instruction.accounts.clone(),
        data: instruction.data.clone(),
        stack_height: instruction.stack_height,
    });
    proto::InnerInstructions { index: group.index.into(), instructions: instructions.collect() }
}

fn token_balance(balance: &TokenBalance) -> proto::TokenBalance {
    let amount = &balance.ui_token_amount;
    proto::TokenBalance {
        account_index: balance.account_index.into(),
        mint: balance.mint.to_string(),
        ui_token_amount: Some(proto::UiTokenAmount {
            ui_amount: amount.ui_amount.unwrap_or_default(),
            decimals: amount.decimals.into(),
            amount: amount.amount.clone(),
            ui_amount_string: amount.ui_amount_string.clone(),
        }),
        owner: text_or_empty(balance.owner),
        program_id: text_or_empty(balance.program_id),
    }
}

fn reward(reward: &Reward) -> proto::Reward {
    let kind = reward.reward_type.as_deref().and_then(proto::RewardType::from_str_name);
    proto::Reward {
        pubkey: reward.pubkey.to_string(),
        lamports: reward.lamports,
        post_balance: reward.post_balance,
        reward_type: kind.unwrap_or_default().into(),
        commission: text_or_empty(reward.commission),
        commission_bps: text_or_empty(reward.commission_bps),
    }
}

fn text_or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
