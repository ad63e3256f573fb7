//! Builds the canonical document from a Yellowstone transaction update, and a header from block meta.

use std::str::FromStr;

use bytes::Bytes;
use solana_message::{MessageHeader, compiled_instruction::CompiledInstruction, v0, v1};
use yellowstone_grpc_proto::prelude as geyser;

use crate::{
    Address, Code, Error, Result, Signature, Slot,
    block::{BlockFacts, Rewards},
    chain_error::ChainError,
    document::Document,
    is_voting_instruction,
    observation::Time,
    proto,
    wire::{Fields, Version, Wire},
};

/// The wire bytes are rebuilt from fields, so they count only once their signature verifies.
pub fn document(info: geyser::SubscribeUpdateTransactionInfo, slot: Slot) -> Result<Document> {
    let wire = Wire::rebuild(fields(required(info.transaction, "transaction")?)?)?;
    let document = Document::new(slot, wire, info.meta.map(meta).transpose()?)?;
    if document.signature().0[..] != info.signature {
        return Err(Code::TransactionInvalid.error("the update's signature is not its transaction's first"));
    }
    Ok(document)
}

fn fields(transaction: geyser::Transaction) -> Result<Fields> {
    let message = required(transaction.message, "message")?;
    let header = required(message.header, "header")?;
    // `versioned` is set for versions 0 and 1 alike; a config, even an empty one, tells them apart.
    let version = match (&message.config, message.versioned) {
        (Some(_), _) => Version::V1,
        (None, true) => Version::V0,
        (None, false) => Version::Legacy,
    };
    Ok(Fields {
        version,
        signatures: each(transaction.signatures, |bytes| Signature::try_from(&bytes[..]))?,
        header: MessageHeader {
            num_required_signatures: byte(header.num_required_signatures, "num_required_signatures")?,
            num_readonly_signed_accounts: byte(
                header.num_readonly_signed_accounts,
                "num_readonly_signed_accounts",
            )?,
            num_readonly_unsigned_accounts: byte(
                header.num_readonly_unsigned_accounts,
                "num_readonly_unsigned_accounts",
            )?,
        },
        keys: each(message.account_keys, |bytes| address(&bytes, "account_keys"))?,
        blockhash: address(&message.recent_blockhash, "recent_blockhash")?.0,
        instructions: each(message.instructions, instruction)?,
        lookups: each(message.address_table_lookups, lookup)?,
        config: message.config.map(|config| v1::TransactionConfig {
            priority_fee: config.priority_fee,
            compute_unit_limit: config.compute_unit_limit,
            loaded_accounts_data_size_limit: config.loaded_accounts_data_size_limit,
            heap_size: config.heap_size,
        }),
    })
}

fn instruction(instruction: geyser::CompiledInstruction) -> Result<CompiledInstruction> {
    Ok(CompiledInstruction {
        program_id_index: byte(instruction.program_id_index, "program_id_index")?,
        accounts: instruction.accounts,
        data: instruction.data,
    })
}

fn lookup(lookup: geyser::MessageAddressTableLookup) -> Result<v0::MessageAddressTableLookup> {
    Ok(v0::MessageAddressTableLookup {
        account_key: address(&lookup.account_key, "address_table_lookups")?.0.into(),
        writable_indexes: lookup.writable_indexes,
        readonly_indexes: lookup.readonly_indexes,
    })
}

fn meta(meta: geyser::TransactionStatusMeta) -> Result<proto::Meta> {
    let groups = meta.inner_instructions.into_iter().map(inner_group);
    let lines = meta.log_messages.into_iter().map(Bytes::from);
    let return_data = meta.return_data.filter(|_| !meta.return_data_none);
    Ok(proto::Meta {
        error: meta.err.map(|error| ChainError::from_wincode(error.err)),
        fee: meta.fee,
        pre_balances: meta.pre_balances,
        post_balances: meta.post_balances,
        loaded_addresses: Some(proto::LoadedAddresses {
            writable: end_to_end(meta.loaded_writable_addresses)?,
            readonly: end_to_end(meta.loaded_readonly_addresses)?,
        }),
        inner_instructions: (!meta.inner_instructions_none)
            .then(|| proto::InnerInstructions { groups: groups.collect() }),
        pre_token_balances: Some(proto::TokenBalances {
            balances: each(meta.pre_token_balances, token_balance)?,
        }),
        post_token_balances: Some(proto::TokenBalances {
            balances: each(meta.post_token_balances, token_balance)?,
        }),
        logs: (!meta.log_messages_none).then(|| proto::Logs { lines: lines.collect() }),
        rewards: each(meta.rewards, reward)?,
        return_data: return_data.map(|returned| proto::ReturnData {
            program: returned.program_id.into(),
            data: returned.data.into(),
        }),
        compute_units: meta.compute_units_consumed,
        cost_units: meta.cost_units,
    })
}

fn inner_group(group: geyser::InnerInstructions) -> proto::InnerGroup {
    let instructions = group.instructions.into_iter().map(|instruction| proto::InnerInstruction {
        program: instruction.program_id_index,
        accounts: instruction.accounts.into(),
        data: instruction.data.into(),
        stack_height: instruction.stack_height,
    });
    proto::InnerGroup { outer_position: group.index, instructions: instructions.collect() }
}

fn token_balance(balance: geyser::TokenBalance) -> Result<proto::TokenBalance> {
    let amount = required(balance.ui_token_amount, "ui_token_amount")?;
    let units = required(text(&amount.amount, "a token balance's amount")?, "amount")?;
    Ok(proto::TokenBalance {
        account: balance.account_index,
        mint: required(address_text(&balance.mint, "a token balance's mint")?, "mint")?,
        owner: address_text(&balance.owner, "a token balance's owner")?,
        program: address_text(&balance.program_id, "a token balance's program_id")?,
        decimals: amount.decimals,
        amount: units,
        scaled_ui_amount: crate::ui_amount::get_scaled_text(&amount.ui_amount_string, units, amount.decimals),
    })
}

pub(crate) fn reward(reward: geyser::Reward) -> Result<proto::Reward> {
    let reward_type = Some(reward.reward_type()).filter(|&kind| kind != geyser::RewardType::Unspecified);
    Ok(proto::Reward {
        address: required(address_text(&reward.pubkey, "a reward's pubkey")?, "pubkey")?,
        lamports: reward.lamports,
        post_balance: reward.post_balance,
        reward_type: reward_type.map(|kind| kind.as_str_name().to_owned()),
        commission: text(&reward.commission, "a reward's commission")?,
        commission_bps: text(&reward.commission_bps, "a reward's commission_bps")?,
    })
}

fn end_to_end(addresses: Vec<Vec<u8>>) -> Result<Bytes> {
    let addresses = each(addresses, |bytes| Ok(address(&bytes, "loaded addresses")?.0))?;
    Ok(addresses.into_flattened().into())
}

fn each<T, U>(items: Vec<T>, convert: impl Fn(T) -> Result<U>) -> Result<Vec<U>> {
    let mut converted = Vec::with_capacity(items.len());
    for item in items {
        converted.push(convert(item)?);
    }
    Ok(converted)
}

fn address(bytes: &[u8], field: &str) -> Result<Address> {
    Address::try_from(bytes).map_err(|error| error.within(field))
}

fn address_text(value: &str, field: &str) -> Result<Option<Bytes>> {
    Ok(text(value, field)?.map(|Address(bytes)| Bytes::copy_from_slice(&bytes)))
}

/// An empty string stands for an unknown value.
fn text<T: FromStr>(value: &str, field: &str) -> Result<Option<T>> {
    if value.is_empty() {
        return Ok(None);
    }
    value.parse().map(Some).map_err(|_| invalid(format!("{field} is malformed")))
}

fn byte(value: u32, field: &str) -> Result<u8> {
    u8::try_from(value).map_err(|_| invalid(format!("{field} is {value}; the limit is 255")))
}

fn required<T>(value: Option<T>, field: &str) -> Result<T> {
    value.ok_or_else(|| invalid(format!("the update has no {field}")))
}

fn invalid(message: String) -> Error {
    Code::TransactionInvalid.error(message)
}

/// Whether the update is of a vote, by the rule of [`Document::is_vote`], without building its document.
pub fn is_vote(info: &geyser::SubscribeUpdateTransactionInfo) -> bool {
    let message = info.transaction.as_ref().and_then(|transaction| transaction.message.as_ref());
    let casts_vote = |instruction: &geyser::CompiledInstruction| is_voting_instruction(&instruction.data);
    info.is_vote && message.is_some_and(|message| message.instructions.iter().all(casts_vote))
}

/// A field that is malformed is left unknown.
pub fn read_block_meta(meta: geyser::SubscribeUpdateBlockMeta) -> Result<BlockFacts> {
    let slot = Slot::try_from(meta.slot)?;
    let rewards = meta.rewards.and_then(|rewards| each(rewards.rewards, reward).ok());
    Ok(BlockFacts {
        slot,
        block_time: meta.block_time.and_then(|time| Time::from_seconds(time.timestamp)),
        parent_slot: Slot::try_from(meta.parent_slot).ok().filter(|parent| *parent < slot),
        blockhash: meta.blockhash.parse().ok(),
        previous_blockhash: meta.parent_blockhash.parse().ok(),
        block_height: meta.block_height.and_then(|height| height.block_height.try_into().ok()),
        transaction_count: meta.executed_transaction_count.try_into().ok(),
        rewards: rewards.and_then(Rewards::from_entries),
        is_proven: false,
    })
}
