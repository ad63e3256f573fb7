//! What executing a transaction produced, under the names that JSON-RPC uses.

use anyhow::Context;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use solana_transaction_error::TransactionError;

use super::text;
use crate::{Address, Reward};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub err: Option<Failure>,
    pub fee: u64,
    pub pre_balances: Vec<u64>,
    pub post_balances: Vec<u64>,
    pub inner_instructions: Option<Vec<InnerGroup>>,
    pub log_messages: Option<Vec<String>>,
    pub pre_token_balances: Option<Vec<TokenBalance>>,
    pub post_token_balances: Option<Vec<TokenBalance>>,
    // The renderer writes these, because the request decides whether they are shown.
    #[serde(skip_serializing)]
    pub rewards: Option<Vec<Reward>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loaded_addresses: Option<LoadedAddresses>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub return_data: Option<ReturnData>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compute_units_consumed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_units: Option<u64>,
}

/// A transaction error in both of its encodings. Fill the fields by hand for a variant yet to be invented.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Failure {
    /// What JSON-RPC sends.
    pub json: Value,
    /// What Yellowstone sends.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InnerGroup {
    pub index: u8,
    pub instructions: Vec<InnerInstruction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InnerInstruction {
    pub program_id_index: u8,
    pub accounts: Vec<u8>,
    #[serde(with = "text::base58")]
    pub data: Vec<u8>,
    pub stack_height: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenBalance {
    pub account_index: u8,
    pub mint: Address,
    pub ui_token_amount: TokenAmount,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program_id: Option<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenAmount {
    pub ui_amount: Option<f64>,
    pub decimals: u8,
    pub amount: String,
    pub ui_amount_string: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadedAddresses {
    pub writable: Vec<Address>,
    pub readonly: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReturnData {
    pub program_id: Address,
    #[serde(with = "text::labelled")]
    pub data: Vec<u8>,
}

impl Failure {
    /// A program's own error code, from the top-level instruction at `index`.
    pub fn custom(index: u8, code: u32) -> Self {
        Self {
            json: json!({"InstructionError": [index, {"Custom": code}]}),
            bytes: instruction_error(index, 25, &code.to_le_bytes()),
        }
    }

    /// A failure to load, which leaves only the fee paid.
    pub fn program_not_found() -> Self {
        Self { json: json!("ProgramAccountNotFound"), bytes: 3u32.to_le_bytes().to_vec() }
    }
}

fn instruction_error(index: u8, tag: u32, payload: &[u8]) -> Vec<u8> {
    [&8u32.to_le_bytes()[..], &[index], &tag.to_le_bytes(), payload].concat()
}

impl TryFrom<Value> for Failure {
    type Error = anyhow::Error;

    fn try_from(json: Value) -> anyhow::Result<Self> {
        let instruction = &json["InstructionError"];
        // Older nodes sent a text with this variant, which today's type has no room for.
        let bytes = if let Some(text) = instruction[1]["BorshIoError"].as_str() {
            instruction_error(u8::deserialize(&instruction[0])?, 44, &wincode::serialize(text)?)
        } else {
            wincode::serialize(&TransactionError::deserialize(&json).context("unknown transaction error")?)?
        };
        Ok(Self { json, bytes })
    }
}

impl Serialize for Failure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl TokenAmount {
    pub fn new(amount: u64, decimals: u8) -> Self {
        let places = usize::from(decimals);
        let digits = format!("{amount:0>width$}", width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let scaled = amount as f64 / 10f64.powi(decimals.into());
        Self {
            ui_amount: (scaled > f64::EPSILON).then_some(scaled),
            decimals,
            amount: amount.to_string(),
            ui_amount_string: format!("{whole}.{fraction}")
                .trim_end_matches('0')
                .trim_end_matches('.')
                .into(),
        }
    }
}
