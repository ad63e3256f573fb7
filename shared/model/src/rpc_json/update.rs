//! A Yellowstone `SubscribeUpdateTransactionInfo` saved as JSON, by the Node client or in protobuf's JSON mapping.
//!
//! As in protobuf, an omitted member has its default value. Names are in camel case or snake case.

use serde::Deserialize;
use solana_message::v1;
use yellowstone_grpc_proto::prelude as geyser;

use super::{
    MAX_LOG_LINES,
    reading::{Base64Bytes, FromText, read},
    transaction::ConfigJson,
    values::{Binary, Integer, List},
};
use crate::{
    Code, Result, Signature, base58,
    wire::{MAX_BYTES, MAX_KEYS},
};

type Field = Binary<String>;
type Fields = List<Field, MAX_KEYS>;

/// An outer instruction has at most 63 inner ones on chain; this leaves room for a higher limit.
const MAX_INNER_INSTRUCTIONS: usize = 1024;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct InfoJson {
    signature: Field,
    transaction: TransactionJson,
    meta: Option<MetaJson>,
    #[serde(default)]
    index: Integer<u32>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct TransactionJson {
    signatures: Fields,
    message: MessageJson,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct MessageJson {
    header: HeaderJson,
    #[serde(alias = "accountKeys")]
    account_keys: Fields,
    #[serde(alias = "recentBlockhash")]
    recent_blockhash: Field,
    instructions: List<InstructionJson, MAX_BYTES>,
    versioned: bool,
    #[serde(alias = "addressTableLookups")]
    address_table_lookups: List<LookupJson, MAX_KEYS>,
    config: Option<ConfigJson>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct HeaderJson {
    #[serde(alias = "numRequiredSignatures")]
    num_required_signatures: Integer<u32>,
    #[serde(alias = "numReadonlySignedAccounts")]
    num_readonly_signed_accounts: Integer<u32>,
    #[serde(alias = "numReadonlyUnsignedAccounts")]
    num_readonly_unsigned_accounts: Integer<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct InstructionJson {
    #[serde(alias = "programIdIndex")]
    program_id_index: Integer<u32>,
    accounts: Field,
    data: Field,
    #[serde(alias = "stackHeight")]
    stack_height: Option<Integer<u32>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct LookupJson {
    #[serde(alias = "accountKey")]
    account_key: Field,
    #[serde(alias = "writableIndexes")]
    writable_indexes: Field,
    #[serde(alias = "readonlyIndexes")]
    readonly_indexes: Field,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct MetaJson {
    err: Option<ErrorJson>,
    fee: Integer<u64>,
    #[serde(alias = "preBalances")]
    pre_balances: List<Integer<u64>, MAX_KEYS>,
    #[serde(alias = "postBalances")]
    post_balances: List<Integer<u64>, MAX_KEYS>,
    #[serde(alias = "innerInstructions")]
    inner_instructions: List<GroupJson, MAX_KEYS>,
    #[serde(alias = "innerInstructionsNone")]
    inner_instructions_none: bool,
    #[serde(alias = "logMessages")]
    log_messages: List<String, MAX_LOG_LINES>,
    #[serde(alias = "logMessagesNone")]
    log_messages_none: bool,
    #[serde(alias = "preTokenBalances")]
    pre_token_balances: List<TokenBalanceJson, MAX_KEYS>,
    #[serde(alias = "postTokenBalances")]
    post_token_balances: List<TokenBalanceJson, MAX_KEYS>,
    rewards: List<RewardJson, MAX_KEYS>,
    #[serde(alias = "loadedWritableAddresses")]
    loaded_writable_addresses: Fields,
    #[serde(alias = "loadedReadonlyAddresses")]
    loaded_readonly_addresses: Fields,
    #[serde(alias = "returnData")]
    return_data: Option<ReturnDataJson>,
    #[serde(alias = "returnDataNone")]
    return_data_none: bool,
    #[serde(alias = "computeUnitsConsumed")]
    compute_units_consumed: Option<Integer<u64>>,
    #[serde(alias = "costUnits")]
    cost_units: Option<Integer<u64>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct ErrorJson {
    err: Field,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct GroupJson {
    index: Integer<u32>,
    instructions: List<InstructionJson, MAX_INNER_INSTRUCTIONS>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct TokenBalanceJson {
    #[serde(alias = "accountIndex")]
    account_index: Integer<u32>,
    mint: String,
    #[serde(alias = "uiTokenAmount")]
    ui_token_amount: Option<TokenAmountJson>,
    owner: String,
    #[serde(alias = "programId")]
    program_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct TokenAmountJson {
    decimals: Integer<u32>,
    amount: String,
    #[serde(alias = "uiAmountString")]
    ui_amount_string: String,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(super) struct RewardJson {
    pubkey: String,
    lamports: Integer<i64>,
    #[serde(alias = "postBalance")]
    post_balance: Integer<u64>,
    /// The enum's number or its name.
    #[serde(alias = "rewardType")]
    reward_type: Option<Box<serde_json::value::RawValue>>,
    commission: String,
    #[serde(alias = "commissionBps")]
    commission_bps: String,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct ReturnDataJson {
    #[serde(alias = "programId")]
    program_id: Field,
    data: Field,
}

/// Returns the message, and its index in its block.
pub(super) fn read_transaction_info(json: &str) -> Result<(geyser::SubscribeUpdateTransactionInfo, u32)> {
    let InfoJson { signature, transaction, meta, index } = read(json, Code::TransactionInvalid)?;
    let decoder =
        Decoder { is_base58: matches!(&signature, Binary::Text(text) if text.parse::<Signature>().is_ok()) };
    let info = geyser::SubscribeUpdateTransactionInfo {
        signature: decoder.decode_bytes(signature)?,
        transaction: Some(geyser::Transaction {
            signatures: decoder.decode_list(transaction.signatures)?,
            message: Some(decoder.decode_message(transaction.message)?),
        }),
        meta: meta.map(|meta| decoder.decode_meta(meta)).transpose()?,
        ..Default::default()
    };
    Ok((info, index.0))
}

/// Bytes as text are base64 in protobuf's mapping, and base58 in many scripts. A short text can be valid in
/// both, so the encoding of the signature applies to every field.
struct Decoder {
    is_base58: bool,
}

impl Decoder {
    fn decode_bytes(&self, field: Field) -> Result<Vec<u8>> {
        let bytes = match field {
            Binary::Bytes(bytes) => Some(bytes),
            Binary::Text(text) if self.is_base58 => base58::decode(&text),
            Binary::Text(text) => Base64Bytes::from_text(&text).map(Vec::from),
        };
        bytes.ok_or_else(|| {
            Code::TransactionInvalid
                .error("the bytes of a Yellowstone update must be Buffers, all base64 or all base58")
        })
    }

    fn decode_list(&self, fields: Fields) -> Result<Vec<Vec<u8>>> {
        try_map(fields, |field| self.decode_bytes(field))
    }

    fn decode_message(&self, json: MessageJson) -> Result<geyser::Message> {
        Ok(geyser::Message {
            header: Some(geyser::MessageHeader {
                num_required_signatures: json.header.num_required_signatures.0,
                num_readonly_signed_accounts: json.header.num_readonly_signed_accounts.0,
                num_readonly_unsigned_accounts: json.header.num_readonly_unsigned_accounts.0,
            }),
            account_keys: self.decode_list(json.account_keys)?,
            recent_blockhash: self.decode_bytes(json.recent_blockhash)?,
            instructions: try_map(json.instructions, |instruction| {
                let geyser::InnerInstruction { program_id_index, accounts, data, .. } =
                    self.decode_instruction(instruction)?;
                Ok(geyser::CompiledInstruction { program_id_index, accounts, data })
            })?,
            versioned: json.versioned,
            address_table_lookups: try_map(json.address_table_lookups, |lookup| {
                Ok(geyser::MessageAddressTableLookup {
                    account_key: self.decode_bytes(lookup.account_key)?,
                    writable_indexes: self.decode_bytes(lookup.writable_indexes)?,
                    readonly_indexes: self.decode_bytes(lookup.readonly_indexes)?,
                })
            })?,
            config: json.config.map(v1::TransactionConfig::from).map(|config| geyser::TransactionConfig {
                priority_fee: config.priority_fee,
                compute_unit_limit: config.compute_unit_limit,
                loaded_accounts_data_size_limit: config.loaded_accounts_data_size_limit,
                heap_size: config.heap_size,
            }),
        })
    }

    fn decode_instruction(&self, json: InstructionJson) -> Result<geyser::InnerInstruction> {
        Ok(geyser::InnerInstruction {
            program_id_index: json.program_id_index.0,
            accounts: self.decode_bytes(json.accounts)?,
            data: self.decode_bytes(json.data)?,
            stack_height: json.stack_height.map(Integer::get),
        })
    }

    fn decode_meta(&self, json: MetaJson) -> Result<geyser::TransactionStatusMeta> {
        let error = json.err.map(|error| self.decode_bytes(error.err)).transpose()?;
        let return_data = json.return_data.map(|returned| {
            let program_id = self.decode_bytes(returned.program_id)?;
            self.decode_bytes(returned.data).map(|data| geyser::ReturnData { program_id, data })
        });
        Ok(geyser::TransactionStatusMeta {
            err: error.map(|err| geyser::TransactionError { err }),
            fee: json.fee.0,
            pre_balances: json.pre_balances.into_integers(),
            post_balances: json.post_balances.into_integers(),
            inner_instructions: try_map(json.inner_instructions, |group| {
                let instructions = try_map(group.instructions, |inner| self.decode_instruction(inner))?;
                Ok(geyser::InnerInstructions { index: group.index.0, instructions })
            })?,
            inner_instructions_none: json.inner_instructions_none,
            log_messages: json.log_messages.0,
            log_messages_none: json.log_messages_none,
            pre_token_balances: json.pre_token_balances.into_iter().map(Into::into).collect(),
            post_token_balances: json.post_token_balances.into_iter().map(Into::into).collect(),
            rewards: try_map(json.rewards, RewardJson::into_protobuf)?,
            loaded_writable_addresses: self.decode_list(json.loaded_writable_addresses)?,
            loaded_readonly_addresses: self.decode_list(json.loaded_readonly_addresses)?,
            return_data: return_data.transpose()?,
            return_data_none: json.return_data_none,
            compute_units_consumed: json.compute_units_consumed.map(Integer::get),
            cost_units: json.cost_units.map(Integer::get),
        })
    }
}

fn try_map<T, U>(items: impl IntoIterator<Item = T>, convert: impl FnMut(T) -> Result<U>) -> Result<Vec<U>> {
    items.into_iter().map(convert).collect()
}

impl From<TokenBalanceJson> for geyser::TokenBalance {
    fn from(json: TokenBalanceJson) -> Self {
        Self {
            account_index: json.account_index.0,
            mint: json.mint,
            ui_token_amount: json.ui_token_amount.map(|amount| geyser::UiTokenAmount {
                decimals: amount.decimals.0,
                amount: amount.amount,
                ui_amount_string: amount.ui_amount_string,
                ..Default::default()
            }),
            owner: json.owner,
            program_id: json.program_id,
        }
    }
}

impl RewardJson {
    pub fn into_protobuf(self) -> Result<geyser::Reward> {
        let type_json = self.reward_type.as_ref().map_or("0", |json| json.get());
        let named_type = geyser::RewardType::from_str_name(type_json.trim_matches('"')).map(i32::from);
        let reward_type = named_type.or_else(|| type_json.parse().ok()).ok_or_else(|| {
            Code::TransactionInvalid.error("rewardType must be the number or name of a reward type")
        })?;
        Ok(geyser::Reward {
            pubkey: self.pubkey,
            lamports: self.lamports.0,
            post_balance: self.post_balance.0,
            reward_type,
            commission: self.commission,
            commission_bps: self.commission_bps,
        })
    }
}
