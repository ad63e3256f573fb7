//! Identifies the form of a saved record, and the envelopes that tools put around a transaction or a block.
//!
//! | Envelope | Written by |
//! |---|---|
//! | `{result}` | JSON-RPC |
//! | `{params: {result: {value: {slot, block}}}}` | `blockSubscribe` |
//! | `{slot, transaction: {transaction, meta}}` | `transactionSubscribe`, Yellowstone |
//! | `{slot, block}`, `{hash, number, parentNumber, block}` | scripts, archives |

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    reading::{Text, present, read},
    unsupported::{create_signature_only_error, detect_unsupported_form},
    values::Integer,
};
use crate::{Code, Error, Result, Signature, Slot};

/// More than any form in the table above has.
pub(super) const MAX_ENVELOPE_DEPTH: usize = 6;

/// The members that identify a form, left unparsed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Members<'a> {
    #[serde(borrow, deserialize_with = "present")]
    pub result: Option<&'a RawValue>,
    #[serde(deserialize_with = "present")]
    pub block: Option<&'a RawValue>,
    pub params: Option<&'a RawValue>,
    pub value: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
    #[serde(deserialize_with = "present")]
    pub err: Option<IgnoredAny>,
    pub transaction: Option<&'a RawValue>,
    pub transactions: Option<IgnoredAny>,
    pub meta: Option<IgnoredAny>,
    pub message: Option<IgnoredAny>,
    pub signature: Option<&'a RawValue>,

    pub slot: Option<&'a RawValue>,
    pub number: Option<&'a RawValue>,
    #[serde(alias = "parent_slot")]
    pub parent_slot: Option<&'a RawValue>,
    pub parent_number: Option<&'a RawValue>,
    pub blockhash: Option<&'a RawValue>,
    pub previous_blockhash: Option<&'a RawValue>,
    #[serde(alias = "block_time")]
    pub block_time: Option<&'a RawValue>,
    #[serde(alias = "block_height")]
    pub block_height: Option<&'a RawValue>,
    pub rewards: Option<&'a RawValue>,
    #[serde(alias = "executed_transaction_count")]
    pub executed_transaction_count: Option<&'a RawValue>,
    pub transaction_index: Option<&'a RawValue>,

    pub fee_payer: Option<IgnoredAny>,
    #[serde(deserialize_with = "present")]
    pub confirmation_status: Option<IgnoredAny>,

    #[serde(alias = "is_vote")]
    pub is_vote: Option<IgnoredAny>,
    #[serde(alias = "parent_blockhash")]
    pub parent_blockhash: Option<&'a RawValue>,
    #[serde(alias = "transaction_status")]
    pub transaction_status: Option<IgnoredAny>,
    pub filters: Option<IgnoredAny>,
    pub account: Option<IgnoredAny>,
    pub entry: Option<IgnoredAny>,
    #[serde(alias = "block_meta")]
    pub block_meta: Option<IgnoredAny>,
    pub ping: Option<IgnoredAny>,
    pub pong: Option<IgnoredAny>,
}

impl<'a> Members<'a> {
    /// Fails for `null` and for a JSON-RPC error.
    pub fn read(json: &'a str) -> Result<Self> {
        #[derive(Deserialize)]
        struct RpcError {
            code: Integer<i64>,
        }

        let members = read::<Option<Self>>(json, Code::JsonInvalid)?.ok_or_else(|| {
            Code::NotFound.error("the node answered null, so there is nothing to store: fetch it again")
        })?;
        match members.error.and_then(|error| serde_json::from_str(error.get()).ok()) {
            Some(RpcError { code: Integer(code) }) => Err(Code::JsonInvalid
                .error(format!("the node answered with JSON-RPC error {code}, not a result"))),
            None => Ok(members),
        }
    }

    /// The object or the `null` that this envelope holds.
    pub fn get_content(&self) -> Option<&'a str> {
        let contents = [self.result, self.block, self.value, self.params].into_iter().flatten();
        contents.map(RawValue::get).find(|json| json.starts_with('{') || *json == "null")
    }

    /// solana-go writes 0 for a slot that the node did not send. In a Yellowstone slot update it is an object.
    pub fn read_slot(&self) -> Result<Option<Slot>> {
        let slot = self.slot.or(self.number).filter(|slot| !slot.get().starts_with('{'));
        Ok(read_slot_member("slot", slot)?.filter(|slot| *slot > Slot::MIN))
    }

    pub fn is_block(&self) -> bool {
        self.parent_slot.or(self.previous_blockhash).or(self.parent_blockhash).is_some()
    }

    /// Whether `signature` is Yellowstone's bytes, and not base58 text that a script added to a result.
    pub fn is_yellowstone_info(&self) -> bool {
        let is_binary = |json: &RawValue| serde_json::from_str::<Text<Signature>>(json.get()).is_err();
        self.signature.is_some_and(|signature| self.is_vote.is_some() || is_binary(signature))
    }

    /// `Ok` for a stream's update that is not about a transaction.
    pub fn check_without_transaction(&self, json: &str) -> Result<()> {
        Err(match self {
            Self { transaction_status: Some(_), .. } => {
                create_signature_only_error("a Yellowstone transaction status update")
            }
            Self { filters: Some(_), slot: Some(_), .. }
            | Self { filters: Some(_), account: Some(_), .. }
            | Self { filters: Some(_), entry: Some(_), .. }
            | Self { block_meta: Some(_), .. }
            | Self { ping: Some(_), .. }
            | Self { pong: Some(_), .. }
            | Self { parent_blockhash: Some(_), .. } => return Ok(()),
            Self { signature: Some(_), fee_payer: Some(_), .. } => {
                create_signature_only_error("a provider's parsed (\"enhanced\") transaction")
            }
            Self { signature: Some(_), .. } => {
                create_signature_only_error("an entry of getSignaturesForAddress or a log notification")
            }
            Self { confirmation_status: Some(_), .. } => Code::EncodingUnsupported.error(
                "a signature's status has no transaction; save `solana confirm -v --output json`, with -v",
            ),
            Self { message: Some(_), .. } if json.contains("\"signatures\"") => Code::EncodingUnsupported.error(
                "this is the `transaction` member alone; save the whole getTransaction result, with its meta and slot",
            ),
            _ if self.is_block() && self.transactions.is_none() => super::unsupported("a block fetched with transactionDetails \"signatures\" or \"none\""),
            _ => detect_unsupported_form(json).unwrap_or_else(create_unknown_form_error),
        })
    }
}

pub(super) fn create_unknown_form_error() -> Error {
    Code::JsonInvalid.error(
        "the record is neither a getTransaction nor a getBlock result; save one of those, with encoding \"base64\"",
    )
}

pub(super) fn read_member<'a, T: Deserialize<'a>>(
    name: &str,
    member: Option<&'a RawValue>,
) -> Result<Option<T>> {
    let value = member.map(|json| read(json.get(), Code::TransactionInvalid)).transpose();
    value.map_err(|error| error.code.error(error.message.replacen("the record", name, 1)))
}

pub(super) fn read_slot_member(name: &str, member: Option<&RawValue>) -> Result<Option<Slot>> {
    let number = read_member::<Integer<u64>>(name, member)?;
    number.map(|number| Slot::try_from(number.0).map_err(|error| error.within(name))).transpose()
}

/// The slot that an envelope and its content both state, or that one of them does.
pub(super) fn merge_slots(name: &str, envelope: Option<Slot>, content: Option<Slot>) -> Result<Option<Slot>> {
    match envelope.zip(content) {
        Some((envelope, content)) if envelope != content => Err(Code::SlotMissing
            .error(format!("the envelope says {name} {envelope}, but its content says {content}"))),
        _ => Ok(content.or(envelope)),
    }
}
