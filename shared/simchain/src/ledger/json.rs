//! Renders blocks and transactions as JSON-RPC does.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::text;
use crate::{Block, Failure, Hash, Instruction, Meta, Reward, Signature, Transaction, Version};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Encoding {
    Base64,
    Base58,
    #[default]
    Json,
    /// The shape that nodes give to instructions for which they have no parser. Metadata is as in `Json`.
    JsonParsed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Details {
    #[default]
    Full,
    Signatures,
    None,
}

/// The request options that decide what an answer looks like.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct View {
    pub encoding: Encoding,
    #[serde(rename = "transactionDetails")]
    pub details: Details,
    #[serde(alias = "showRewards")]
    pub rewards: bool,
    #[serde(rename = "maxSupportedTransactionVersion")]
    pub ceiling: Option<u8>,
}

impl Default for View {
    fn default() -> Self {
        Self { encoding: Encoding::Json, details: Details::Full, rewards: true, ceiling: None }
    }
}

impl View {
    pub fn whole(encoding: Encoding) -> Self {
        Self { encoding, details: Details::Full, rewards: true, ceiling: Some(1) }
    }

    /// The version of the first transaction that is too new to be shown.
    pub fn unsupported_version(&self, transactions: &[Transaction]) -> Option<u8> {
        let mut versions = transactions.iter().filter_map(|transaction| transaction.message.version.number());
        versions.find(|version| self.details == Details::Full && Some(*version) > self.ceiling)
    }

    pub fn block<'a>(&self, block: &'a Block) -> BlockJson<'a> {
        let transactions = block.transactions.iter();
        let signatures = transactions.clone().map(Transaction::signature);
        let transactions = transactions.map(|transaction| self.transaction(transaction));
        BlockJson {
            previous_blockhash: block.previous_blockhash,
            blockhash: block.blockhash,
            parent_slot: block.parent_slot,
            transactions: (self.details == Details::Full).then(|| transactions.collect()),
            signatures: (self.details == Details::Signatures).then(|| signatures.collect()),
            rewards: self.rewards.then_some(&block.rewards),
            block_time: block.block_time,
            block_height: block.block_height,
        }
    }

    pub fn transaction<'a>(&self, transaction: &'a Transaction) -> TransactionJson<'a> {
        let body = match self.encoding {
            Encoding::Base64 => Body::Base64(transaction.to_wire()),
            Encoding::Base58 => {
                Body::Other(json!([bs58::encode(transaction.to_wire()).into_string(), "base58"]))
            }
            Encoding::Json => Body::Other(with_message(transaction, compiled_message(transaction))),
            Encoding::JsonParsed => Body::Other(with_message(transaction, parsed_message(transaction))),
        };
        let meta = transaction.meta.as_ref().map(|meta| MetaJson {
            meta,
            status: meta.err.as_ref().map_or(Ok(()), Err),
            rewards: meta.rewards.as_deref().filter(|_| self.rewards),
        });
        let version = transaction.message.version.number().map_or(json!("legacy"), Value::from);
        TransactionJson { transaction: body, meta, version: self.ceiling.map(|_| version) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockJson<'a> {
    previous_blockhash: Hash,
    blockhash: Hash,
    parent_slot: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    transactions: Option<Vec<TransactionJson<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signatures: Option<Vec<Signature>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rewards: Option<&'a [Reward]>,
    block_time: Option<i64>,
    block_height: Option<u64>,
}

#[derive(Serialize)]
pub struct TransactionJson<'a> {
    transaction: Body,
    meta: Option<MetaJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Value>,
}

/// A `getTransaction` result.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LocatedJson<'a> {
    pub slot: u64,
    #[serde(flatten)]
    pub transaction: TransactionJson<'a>,
    pub block_time: Option<i64>,
    pub transaction_index: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Base64(#[serde(with = "text::labelled")] Vec<u8>),
    Other(Value),
}

#[derive(Serialize)]
struct MetaJson<'a> {
    #[serde(flatten)]
    meta: &'a Meta,
    status: Result<(), &'a Failure>,
    rewards: Option<&'a [Reward]>,
}

/// Adds what the two JSON encodings share to `message`.
fn with_message(transaction: &Transaction, mut message: Value) -> Value {
    message["recentBlockhash"] = json!(transaction.message.recent_blockhash);
    match transaction.message.version {
        Version::Legacy => {}
        Version::V0 => message["addressTableLookups"] = json!(transaction.message.lookups),
        Version::V1(config) => message["transactionConfig"] = json!(config),
    }
    for instruction in message["instructions"].as_array_mut().into_iter().flatten() {
        instruction["stackHeight"] = json!(1);
    }
    json!({"signatures": transaction.signatures, "message": message})
}

fn compiled_message(Transaction { message, .. }: &Transaction) -> Value {
    json!({"header": message.header, "accountKeys": message.account_keys, "instructions": message.instructions})
}

fn parsed_message(transaction: &Transaction) -> Value {
    let keys: Vec<_> = transaction.keys().collect();
    let message = &transaction.message;
    let describe_key = |(position, key)| {
        json!({
            "pubkey": key,
            "signer": position < usize::from(message.header.num_required_signatures),
            "writable": is_writable(transaction, position),
            "source": if position < message.account_keys.len() { "transaction" } else { "lookupTable" },
        })
    };
    let key_at = |index: &u8| keys.get(usize::from(*index));
    let describe_instruction = |instruction: &Instruction| {
        json!({
            "programId": key_at(&instruction.program_id_index),
            "accounts": instruction.accounts.iter().map(key_at).collect::<Vec<_>>(),
            "data": bs58::encode(&instruction.data).into_string(),
        })
    };
    json!({
        "accountKeys": Value::from_iter(keys.iter().enumerate().map(describe_key)),
        "instructions": Value::from_iter(message.instructions.iter().map(describe_instruction)),
    })
}

fn is_writable(Transaction { message, .. }: &Transaction, position: usize) -> bool {
    let signers = usize::from(message.header.num_required_signatures);
    let statics = message.account_keys.len();
    if position < signers {
        position + usize::from(message.header.num_readonly_signed_accounts) < signers
    } else if position < statics {
        position + usize::from(message.header.num_readonly_unsigned_accounts) < statics
    } else {
        position - statics < message.lookups.iter().map(|lookup| lookup.writable_indexes.len()).sum()
    }
}

/// Writes one of the renderings above, none of which can fail to serialise.
pub fn to_text(rendering: &impl Serialize) -> String {
    serde_json::to_string(rendering).expect("every map has string keys")
}

impl Block {
    /// The `getBlock` result.
    pub fn to_json(&self, encoding: Encoding) -> Value {
        json!(View::whole(encoding).block(self))
    }

    /// The same as text, several times faster.
    pub fn to_json_text(&self, encoding: Encoding) -> String {
        to_text(&View::whole(encoding).block(self))
    }

    /// The `getTransaction` result for the transaction at `index`.
    pub fn transaction_json(&self, index: usize, encoding: Encoding) -> Value {
        json!(LocatedJson {
            slot: self.slot,
            transaction: View::whole(encoding).transaction(&self.transactions[index]),
            block_time: self.block_time,
            transaction_index: index,
        })
    }
}
