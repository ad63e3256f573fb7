//! A transaction, with every field open to editing.

use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

use super::text;
use crate::addresses::VOTE_PROGRAM;
use crate::{Address, Hash, Keypair, Meta, Signature};

#[derive(Clone, Debug, PartialEq)]
pub struct Transaction {
    pub signatures: Vec<Signature>,
    pub message: Message,
    pub meta: Option<Meta>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub version: Version,
    pub header: Header,
    pub account_keys: Vec<Address>,
    pub recent_blockhash: Hash,
    pub instructions: Vec<Instruction>,
    /// Written for version 0 only.
    pub lookups: Vec<Lookup>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Legacy,
    V0,
    V1(Config),
}

/// What a version 1 message says in place of compute-budget instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub priority_fee: Option<u64>,
    pub compute_unit_limit: Option<u32>,
    pub loaded_accounts_data_size_limit: Option<u32>,
    pub heap_size: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub num_required_signatures: u8,
    pub num_readonly_signed_accounts: u8,
    pub num_readonly_unsigned_accounts: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instruction {
    pub program_id_index: u8,
    pub accounts: Vec<u8>,
    #[serde(with = "text::base58")]
    pub data: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    pub account_key: Address,
    pub writable_indexes: Vec<u8>,
    pub readonly_indexes: Vec<u8>,
}

impl Version {
    /// `None` for legacy, which therefore sorts below every ceiling.
    pub fn number(self) -> Option<u8> {
        match self {
            Self::Legacy => None,
            Self::V0 => Some(0),
            Self::V1(_) => Some(1),
        }
    }

    pub fn config(self) -> Option<Config> {
        match self {
            Self::V1(config) => Some(config),
            Self::Legacy | Self::V0 => None,
        }
    }
}

impl Transaction {
    /// The identifying signature.
    pub fn signature(&self) -> Signature {
        self.signatures.first().copied().unwrap_or(Signature::PLACEHOLDER)
    }

    /// Makes `payer` the first key and signs the message as it now stands. Other signatures stay.
    pub fn sign(&mut self, payer: &Keypair) {
        self.message.account_keys[0] = payer.address();
        self.signatures[0] = payer.sign(&self.message.to_wire());
    }

    /// Whether the first signature is the fee payer's, over this message.
    pub fn verifies(&self) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&self.signature().0);
        let payer = self.message.account_keys.first().and_then(|key| VerifyingKey::from_bytes(&key.0).ok());
        payer.is_some_and(|payer| payer.verify_strict(&self.message.to_wire(), &signature).is_ok())
    }

    /// Static keys, then loaded writable, then loaded read-only: the order that indexes address.
    pub fn keys(&self) -> impl Iterator<Item = &Address> {
        let loaded = self.meta.iter().flat_map(|meta| &meta.loaded_addresses);
        let loaded = loaded.flat_map(|loaded| loaded.writable.iter().chain(&loaded.readonly));
        self.message.account_keys.iter().chain(loaded)
    }

    pub fn mentions(&self, address: &Address) -> bool {
        self.keys().any(|key| key == address)
    }

    /// The validator's test for a simple vote, which a lone call to any instruction of the vote program passes.
    pub fn is_vote(&self) -> bool {
        let Message { version: Version::Legacy, instructions, account_keys, .. } = &self.message else {
            return false;
        };
        let [only] = instructions.as_slice() else { return false };
        self.signatures.len() < 3
            && account_keys.get(usize::from(only.program_id_index)) == Some(&VOTE_PROGRAM)
    }

    pub fn failure(&self) -> Option<&crate::Failure> {
        self.meta.as_ref()?.err.as_ref()
    }

    /// `None` for a transaction that only paid its fee, or whose node kept no logs.
    pub fn logs(&self) -> Option<&[String]> {
        self.meta.as_ref()?.log_messages.as_deref()
    }
}
