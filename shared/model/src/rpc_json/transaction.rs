//! The `transaction` member, in each encoding that keeps the signed bytes.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{
        self, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use solana_message::{MessageHeader, compiled_instruction::CompiledInstruction, v0, v1};

use super::{
    Encoding,
    reading::{Base58Bytes, Base64Bytes, FromText, Text},
    unsupported,
    values::{Binary, Integer, List},
};
use crate::{
    Address, Result, Signature, signing,
    wire::{Fields, MAX_BYTES, MAX_KEYS, Version, Wire},
};

pub(super) enum TransactionJson {
    Base64(Base64Bytes),
    Base58(Base58Bytes),
    Fields(FieldsJson),
    UnknownEncoding,
}

impl TransactionJson {
    /// Whether the message has the member `versioned`, which only Yellowstone's protobuf schema defines.
    pub fn is_protobuf(&self) -> bool {
        matches!(self, Self::Fields(fields) if fields.message.versioned.is_some())
    }

    /// Whether the message is one of web3.js's classes, whose numbers passed through 64-bit floats.
    pub fn is_web3js(&self) -> bool {
        matches!(self, Self::Fields(FieldsJson { message, .. })
            if message.static_account_keys.is_some() || message.index_to_program_ids.is_some())
    }

    pub fn into_wire(self, version: Option<VersionJson>) -> Result<(Wire, Encoding)> {
        Ok(match self {
            Self::Base64(bytes) => (Wire::parse(bytes.0.into())?, Encoding::Base64),
            Self::Base58(bytes) => (Wire::parse(bytes.0.into())?, Encoding::Base58),
            Self::Fields(fields) => (fields.into_wire(version.map(|stated| stated.0))?, Encoding::Json),
            Self::UnknownEncoding => {
                return Err(unsupported("an encoding other than base64, base58 or json"));
            }
        })
    }
}

impl<'de> Deserialize<'de> for TransactionJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TransactionVisitor)
    }
}

struct TransactionVisitor;

impl<'de> Visitor<'de> for TransactionVisitor {
    type Value = TransactionJson;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[data, encoding] or an object")
    }

    /// The oldest nodes gave base58 without naming it.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Base58Bytes::from_text_or(text).map(TransactionJson::Base58)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, pair: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        #[serde(expecting = "[data, encoding]")]
        struct Encoded<'a>(#[serde(borrow)] Cow<'a, str>, #[serde(borrow)] Cow<'a, str>);

        let Encoded(data, encoding) = Encoded::deserialize(SeqAccessDeserializer::new(pair))?;
        match &*encoding {
            "base64" => Base64Bytes::from_text_or(&data).map(TransactionJson::Base64),
            "base58" => self.visit_str(&data),
            _ => Ok(TransactionJson::UnknownEncoding),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        FieldsJson::deserialize(MapAccessDeserializer::new(fields)).map(TransactionJson::Fields)
    }
}

pub(super) struct VersionJson(Version);

impl<'de> Deserialize<'de> for VersionJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(VersionVisitor).map(Self)
    }
}

struct VersionVisitor;

impl Visitor<'_> for VersionVisitor {
    type Value = Version;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"legacy\", 0 or 1")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Version, E> {
        [Version::Legacy, Version::V0, Version::V1]
            .into_iter()
            .find(|version| version.as_str() == text)
            .ok_or_else(|| E::invalid_value(Unexpected::Other("other text"), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Version, E> {
        match number {
            0 => Ok(Version::V0),
            1 => Ok(Version::V1),
            _ => Err(E::invalid_value(Unexpected::Unsigned(number), &self)),
        }
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Version, E> {
        self.visit_str(&number.to_string())
    }
}

#[derive(Deserialize)]
pub(super) struct FieldsJson {
    signatures: List<Text<Signature>, MAX_KEYS>,
    message: MessageJson,
}

/// web3.js renames members of versioned messages: `staticAccountKeys`, `compiledInstructions` and
/// `accountKeyIndexes`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct MessageJson {
    header: HeaderJson,
    account_keys: Option<List<Text<Address>, MAX_KEYS>>,
    static_account_keys: Option<List<Text<Address>, MAX_KEYS>>,
    recent_blockhash: Text<Address>,
    #[serde(alias = "compiledInstructions")]
    instructions: List<InstructionJson, MAX_BYTES>,
    address_table_lookups: Option<List<LookupJson, MAX_KEYS>>,
    transaction_config: Option<ConfigJson>,
    index_to_program_ids: Option<IgnoredAny>,
    versioned: Option<IgnoredAny>,
}

/// Read-only accounts were once called credit-only.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct HeaderJson {
    num_required_signatures: Integer<u8>,
    #[serde(alias = "numCreditOnlySignedAccounts")]
    num_readonly_signed_accounts: Integer<u8>,
    #[serde(alias = "numCreditOnlyUnsignedAccounts")]
    num_readonly_unsigned_accounts: Integer<u8>,
}

/// Account indexes. Go writes a byte slice as base64.
type Indexes = Binary<Base64Bytes>;

/// An outer or an inner instruction.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct InstructionJson {
    pub program_id_index: Integer<u8>,
    #[serde(alias = "accountKeyIndexes")]
    pub accounts: Indexes,
    pub data: Binary<Base58Bytes>,
    pub stack_height: Option<Integer<u32>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct LookupJson {
    account_key: Text<Address>,
    writable_indexes: Indexes,
    readonly_indexes: Indexes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct ConfigJson {
    #[serde(alias = "priorityFeeLamports", alias = "priority_fee")]
    priority_fee: Option<Integer<u64>>,
    #[serde(alias = "compute_unit_limit")]
    compute_unit_limit: Option<Integer<u32>>,
    #[serde(alias = "loaded_accounts_data_size_limit")]
    loaded_accounts_data_size_limit: Option<Integer<u32>>,
    #[serde(alias = "heap_size")]
    heap_size: Option<Integer<u32>>,
}

impl FieldsJson {
    fn into_wire(self, stated: Option<Version>) -> Result<Wire> {
        let lookups = self.message.address_table_lookups.as_ref().map(|lookups| lookups.0.as_slice());
        let version = match (stated, lookups) {
            (None, _) if self.message.transaction_config.is_some() => Version::V1,
            (Some(Version::V0), None) | (None, Some([])) => return self.into_legacy_or_v0(),
            (Some(version), _) => version,
            (None, Some(_)) => Version::V0,
            (None, None) => Version::Legacy,
        };
        Wire::rebuild(self.into_fields(version))
    }

    /// Some sources label legacy messages as version 0, or add or drop an empty list of lookups.
    /// Then only the signature tells which of the two was signed.
    fn into_legacy_or_v0(self) -> Result<Wire> {
        let fields = self.into_fields(Version::V0);
        let v0 = Wire::rebuild(fields.clone())?;
        if signing::verifies(&v0) {
            return Ok(v0);
        }
        Wire::rebuild(Fields { version: Version::Legacy, ..fields })
    }

    fn into_fields(self, version: Version) -> Fields {
        let message = self.message;
        let keys = message.static_account_keys.or(message.account_keys).unwrap_or_default();
        Fields {
            version,
            signatures: self.signatures.into_iter().map(|Text(signature)| signature).collect(),
            header: MessageHeader {
                num_required_signatures: message.header.num_required_signatures.0,
                num_readonly_signed_accounts: message.header.num_readonly_signed_accounts.0,
                num_readonly_unsigned_accounts: message.header.num_readonly_unsigned_accounts.0,
            },
            keys: keys.into_iter().map(|Text(key)| key).collect(),
            blockhash: message.recent_blockhash.0.0,
            instructions: message.instructions.into_iter().map(Into::into).collect(),
            lookups: message.address_table_lookups.into_iter().flatten().map(Into::into).collect(),
            config: message.transaction_config.map(Into::into),
        }
    }
}

impl From<InstructionJson> for CompiledInstruction {
    fn from(json: InstructionJson) -> Self {
        Self {
            program_id_index: json.program_id_index.0,
            accounts: json.accounts.into_bytes(),
            data: json.data.into_bytes(),
        }
    }
}

impl From<LookupJson> for v0::MessageAddressTableLookup {
    fn from(json: LookupJson) -> Self {
        let Text(Address(table)) = json.account_key;
        Self {
            account_key: table.into(),
            writable_indexes: json.writable_indexes.into_bytes(),
            readonly_indexes: json.readonly_indexes.into_bytes(),
        }
    }
}

impl From<ConfigJson> for v1::TransactionConfig {
    fn from(json: ConfigJson) -> Self {
        Self {
            priority_fee: json.priority_fee.map(Integer::get),
            compute_unit_limit: json.compute_unit_limit.map(Integer::get),
            loaded_accounts_data_size_limit: json.loaded_accounts_data_size_limit.map(Integer::get),
            heap_size: json.heap_size.map(Integer::get),
        }
    }
}
