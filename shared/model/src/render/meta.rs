//! A transaction's `meta`. Nodes omit some unknown members and set the others to null.

use std::borrow::Cow;

use base64_simd::STANDARD as BASE64;
use serde::Serialize;
use serde_json::Value;

use super::message::Instruction;
use crate::{
    Address,
    document::{address, addresses},
    proto, ui_amount,
    wire::Wire,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetaJson<'a> {
    err: Option<Value>,
    status: Result<(), Value>,
    fee: u64,
    pre_balances: &'a [u64],
    post_balances: &'a [u64],
    inner_instructions: Option<Vec<InnerGroup<'a>>>,
    log_messages: Option<Vec<Cow<'a, str>>>,
    pre_token_balances: Option<Vec<TokenBalance>>,
    post_token_balances: Option<Vec<TokenBalance>>,
    rewards: Vec<Reward<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    loaded_addresses: Option<LoadedAddresses>,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_data: Option<ReturnData>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compute_units_consumed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_units: Option<u64>,
}

#[derive(Serialize)]
struct InnerGroup<'a> {
    index: u32,
    instructions: Vec<Instruction<'a>>,
}

#[derive(Default, Serialize)]
struct LoadedAddresses {
    writable: Vec<Address>,
    readonly: Vec<Address>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReturnData {
    program_id: Address,
    data: (String, &'static str),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reward<'a> {
    pubkey: Address,
    lamports: i64,
    post_balance: u64,
    reward_type: Option<&'a str>,
    commission: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commission_bps: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TokenBalance {
    account_index: u32,
    mint: Address,
    ui_token_amount: TokenAmount,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    program_id: Option<Address>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TokenAmount {
    ui_amount: Option<f64>,
    decimals: u32,
    amount: String,
    ui_amount_string: String,
}

impl<'a> MetaJson<'a> {
    pub fn new(meta: &'a proto::Meta, wire: &Wire) -> Self {
        let err: Option<Value> =
            meta.error.as_ref().map(|error| serde_json::from_str(&error.json()).expect("validation read it"));
        let nothing_loaded = (wire.loaded_counts() == (0, 0)).then(LoadedAddresses::default);
        Self {
            status: err.clone().map_or(Ok(()), Err),
            err,
            fee: meta.fee,
            pre_balances: &meta.pre_balances,
            post_balances: &meta.post_balances,
            inner_instructions: meta.inner_instructions.as_ref().map(inner_groups),
            log_messages: meta.logs.as_ref().map(log_messages),
            pre_token_balances: meta.pre_token_balances.as_ref().map(token_balances),
            post_token_balances: meta.post_token_balances.as_ref().map(token_balances),
            rewards: meta.rewards.iter().map(reward).collect(),
            loaded_addresses: meta.loaded_addresses.as_ref().map(loaded_addresses).or(nothing_loaded),
            return_data: meta.return_data.as_ref().map(return_data),
            compute_units_consumed: meta.compute_units,
            cost_units: meta.cost_units,
        }
    }
}

fn inner_groups(inner: &proto::InnerInstructions) -> Vec<InnerGroup<'_>> {
    inner.groups.iter().map(inner_group).collect()
}

fn inner_group(group: &proto::InnerGroup) -> InnerGroup<'_> {
    let instructions = group
        .instructions
        .iter()
        .map(|inner| Instruction::new(inner.program, &inner.accounts, &inner.data, inner.stack_height));
    InnerGroup { index: group.outer_position, instructions: instructions.collect() }
}

fn log_messages(logs: &proto::Logs) -> Vec<Cow<'_, str>> {
    logs.lines.iter().map(|line| String::from_utf8_lossy(line)).collect()
}

fn loaded_addresses(loaded: &proto::LoadedAddresses) -> LoadedAddresses {
    LoadedAddresses {
        writable: addresses(&loaded.writable).collect(),
        readonly: addresses(&loaded.readonly).collect(),
    }
}

fn return_data(returned: &proto::ReturnData) -> ReturnData {
    ReturnData {
        program_id: address(&returned.program),
        data: (BASE64.encode_to_string(&returned.data), "base64"),
    }
}

fn reward(reward: &proto::Reward) -> Reward<'_> {
    Reward {
        pubkey: address(&reward.address),
        lamports: reward.lamports,
        post_balance: reward.post_balance,
        reward_type: reward.reward_type.as_deref(),
        commission: reward.commission,
        commission_bps: reward.commission_bps,
    }
}

fn token_balances(list: &proto::TokenBalances) -> Vec<TokenBalance> {
    list.balances.iter().map(token_balance).collect()
}

fn token_balance(balance: &proto::TokenBalance) -> TokenBalance {
    let (ui_amount, ui_amount_string) = match &balance.scaled_ui_amount {
        Some(text) => (ui_amount::parse_decimal(text), text.clone()),
        None => (
            10u64.checked_pow(balance.decimals).map(|unit| balance.amount as f64 / unit as f64),
            ui_amount::format_unscaled(balance.amount, balance.decimals),
        ),
    };
    TokenBalance {
        account_index: balance.account,
        mint: address(&balance.mint),
        ui_token_amount: TokenAmount {
            // A node's storage cannot tell a tiny amount from none, and gives null for both.
            ui_amount: ui_amount.filter(|&tokens| tokens > f64::EPSILON),
            decimals: balance.decimals,
            amount: balance.amount.to_string(),
            ui_amount_string,
        },
        owner: balance.owner.as_deref().map(address),
        program_id: balance.program.as_deref().map(address),
    }
}
