//! The `meta` member. Null and omitted both mean unknown.

use bytes::Bytes;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    MAX_LOG_LINES,
    reading::{Base64Bytes, Text, present},
    transaction::InstructionJson,
    values::{Integer, List},
};
use crate::{
    Address, Result,
    chain_error::ChainError,
    proto, ui_amount,
    wire::{MAX_BYTES, MAX_KEYS},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object or null")]
pub(super) struct MetaJson<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    err: Option<Option<&'a RawValue>>,
    #[serde(borrow)]
    status: Option<StatusJson<'a>>,
    fee: Integer<u64>,
    pre_balances: List<Integer<u64>, MAX_KEYS>,
    post_balances: List<Integer<u64>, MAX_KEYS>,
    loaded_addresses: Option<LoadedJson>,
    inner_instructions: Option<List<GroupJson, MAX_BYTES>>,
    #[serde(borrow)]
    pre_token_balances: Option<List<TokenBalanceJson<'a>, MAX_KEYS>>,
    #[serde(borrow)]
    post_token_balances: Option<List<TokenBalanceJson<'a>, MAX_KEYS>>,
    log_messages: Option<List<String, MAX_LOG_LINES>>,
    rewards: Option<Vec<RewardJson>>,
    return_data: Option<ReturnDataJson>,
    compute_units_consumed: Option<Integer<u64>>,
    cost_units: Option<Integer<u64>>,
}

/// The oldest nodes gave this in place of `err`.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct StatusJson<'a> {
    #[serde(borrow, rename = "Err")]
    err: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct LoadedJson {
    writable: Option<List<Text<Address>, MAX_KEYS>>,
    readonly: Option<List<Text<Address>, MAX_KEYS>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct GroupJson {
    index: Integer<u32>,
    instructions: Vec<InstructionJson>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct TokenBalanceJson<'a> {
    account_index: Integer<u32>,
    mint: Text<Address>,
    owner: Option<Text<Option<Address>>>,
    program_id: Option<Text<Option<Address>>>,
    #[serde(borrow)]
    ui_token_amount: TokenAmountJson<'a>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct TokenAmountJson<'a> {
    #[serde(borrow, rename = "uiAmountString")]
    ui_amount_string: Option<&'a RawValue>,
    amount: Integer<u64>,
    decimals: Integer<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct RewardJson {
    pubkey: Text<Address>,
    lamports: Integer<i64>,
    #[serde(default)]
    post_balance: Integer<u64>,
    reward_type: Option<String>,
    commission: Option<Integer<u32>>,
    commission_bps: Option<Integer<u32>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct ReturnDataJson {
    program_id: Text<Address>,
    data: (Text<Base64Bytes>, IgnoredAny),
}

impl MetaJson<'_> {
    pub fn into_meta(self) -> Result<proto::Meta> {
        let error = self.err.unwrap_or_else(|| self.status?.err);
        // solana-go writes two nulls when the node omitted the member.
        let loaded_addresses =
            self.loaded_addresses.filter(|loaded| loaded.writable.is_some() || loaded.readonly.is_some());
        Ok(proto::Meta {
            error: error.map(|json| ChainError::from_json(json.get())).transpose()?,
            fee: self.fee.0,
            pre_balances: self.pre_balances.into_integers(),
            post_balances: self.post_balances.into_integers(),
            loaded_addresses: loaded_addresses.map(|loaded| proto::LoadedAddresses {
                writable: end_to_end(loaded.writable.unwrap_or_default()),
                readonly: end_to_end(loaded.readonly.unwrap_or_default()),
            }),
            inner_instructions: self
                .inner_instructions
                .map(|groups| proto::InnerInstructions { groups: convert(groups) }),
            pre_token_balances: self.pre_token_balances.map(token_balances),
            post_token_balances: self.post_token_balances.map(token_balances),
            logs: self.log_messages.map(|lines| proto::Logs { lines: convert(lines) }),
            rewards: convert(self.rewards.unwrap_or_default()),
            return_data: self.return_data.map(Into::into),
            compute_units: self.compute_units_consumed.map(Integer::get),
            cost_units: self.cost_units.map(Integer::get),
        })
    }
}

fn convert<Json: Into<Proto>, Proto>(items: impl IntoIterator<Item = Json>) -> Vec<Proto> {
    items.into_iter().map(Into::into).collect()
}

fn token_balances(balances: List<TokenBalanceJson<'_>, MAX_KEYS>) -> proto::TokenBalances {
    proto::TokenBalances { balances: convert(balances) }
}

fn end_to_end(addresses: List<Text<Address>, MAX_KEYS>) -> Bytes {
    let addresses: Vec<[u8; 32]> = addresses.into_iter().map(|Text(address)| address.0).collect();
    addresses.into_flattened().into()
}

fn address_bytes(address: Address) -> Bytes {
    Bytes::copy_from_slice(&address.0)
}

impl From<GroupJson> for proto::InnerGroup {
    fn from(json: GroupJson) -> Self {
        Self { outer_position: json.index.0, instructions: convert(json.instructions) }
    }
}

impl From<InstructionJson> for proto::InnerInstruction {
    fn from(json: InstructionJson) -> Self {
        Self {
            program: json.program_id_index.0.into(),
            accounts: json.accounts.into_bytes().into(),
            data: json.data.into_bytes().into(),
            // Heights start at 1. solana-go writes 0 for an unknown one.
            stack_height: json.stack_height.map(Integer::get).filter(|height| *height > 0),
        }
    }
}

impl From<TokenBalanceJson<'_>> for proto::TokenBalance {
    fn from(json: TokenBalanceJson<'_>) -> Self {
        let TokenAmountJson { ui_amount_string, amount: Integer(amount), decimals: Integer(decimals) } =
            json.ui_token_amount;
        let ui_text = ui_amount_string.map_or("", |json| json.get().trim_matches('"'));
        Self {
            account: json.account_index.0,
            mint: address_bytes(json.mint.0),
            owner: json.owner.and_then(|Text(owner)| owner).map(address_bytes),
            program: json.program_id.and_then(|Text(program)| program).map(address_bytes),
            decimals,
            amount,
            scaled_ui_amount: ui_amount::get_scaled_text(ui_text, amount, decimals),
        }
    }
}

impl From<RewardJson> for proto::Reward {
    fn from(json: RewardJson) -> Self {
        Self {
            address: address_bytes(json.pubkey.0),
            lamports: json.lamports.0,
            post_balance: json.post_balance.0,
            reward_type: json.reward_type.filter(|name| !name.is_empty()),
            commission: json.commission.map(Integer::get),
            commission_bps: json.commission_bps.map(Integer::get),
        }
    }
}

impl From<ReturnDataJson> for proto::ReturnData {
    fn from(json: ReturnDataJson) -> Self {
        let (Text(Base64Bytes(data)), _) = json.data;
        Self { program: address_bytes(json.program_id.0), data: data.into() }
    }
}
