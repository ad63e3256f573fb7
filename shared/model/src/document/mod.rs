//! The canonical document: a transaction's signed bytes, its slot and its normalised metadata.

mod compression;
mod dictionary;
mod meta;

use bytes::Bytes;
use prost::Message;
use sha2::{Digest, Sha256};
use solana_transaction::simple_vote_transaction_checker::is_simple_vote_transaction_impl;

pub(crate) use self::meta::{LOG_TRUNCATED, address, addresses};
use crate::{
    Code, Result, Signature, Slot, is_voting_instruction, proto,
    wire::{Version, Wire},
};

pub const FORMAT_VERSION: u32 = 1;

const MAX_ENCODED_BYTES: usize = 4 << 20;

/// Leaves room for the rest of a batch within the 1 MiB of a NATS message.
const MAX_PACKED_BYTES: usize = 900 << 10;

/// A validated document: its lists have the right lengths and every index is in range.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    message: proto::Document,
    slot: Slot,
    wire: Wire,
}

/// A count of stored documents for which [`Document::is_complete`] is false, and the slots that they span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct IncompleteDocuments {
    pub count: u64,
    /// Whether there may be more than `count`, beyond `last_slot`.
    pub is_truncated: bool,
    pub first_slot: Option<Slot>,
    pub last_slot: Option<Slot>,
}

impl Document {
    pub(crate) fn new(slot: Slot, wire: Wire, mut meta: Option<proto::Meta>) -> Result<Self> {
        if let Some(meta) = &mut meta {
            meta::normalise(meta, &wire);
            meta::validate(meta, &wire)?;
        }
        let message = proto::Document {
            format_version: FORMAT_VERSION,
            slot: slot.get(),
            wire: wire.bytes().clone(),
            meta,
        };
        Ok(Self { message, slot, wire })
    }

    pub fn signature(&self) -> Signature {
        Signature(self.wire.signatures()[0].into())
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// The signed transaction, as it was sent to the cluster.
    pub fn wire(&self) -> &[u8] {
        self.wire.bytes()
    }

    /// The static keys, then the loaded ones if those are known.
    pub fn list_account_keys(&self) -> Vec<crate::Address> {
        crate::extract::keys(self)
    }

    pub(crate) fn transaction(&self) -> &Wire {
        &self.wire
    }

    pub(crate) fn meta(&self) -> Option<&proto::Meta> {
        self.message.meta.as_ref()
    }

    /// Whether its only instruction casts a vote. Validators and Yellowstone also flag a lone call to any
    /// other instruction of the vote program, such as Withdraw, which moves funds.
    pub fn is_vote(&self) -> bool {
        let is_legacy = self.wire.version() == Version::Legacy;
        let programs = self.wire.program_calls().map(|(program, _)| program);
        is_simple_vote_transaction_impl(self.wire.signatures(), is_legacy, programs)
            && self.wire.program_calls().all(|(_, data)| is_voting_instruction(data))
    }

    /// Whether nothing is unknown that would be worth fetching again. Truncated logs count as known.
    pub fn is_complete(&self) -> bool {
        self.meta().is_some_and(|meta| {
            let keys_known = meta.loaded_addresses.is_some() || self.wire.loaded_counts() == (0, 0);
            let execution_known = meta.logs.is_some() && meta.inner_instructions.is_some();
            let never_executed = meta.error.as_ref().is_some_and(|error| error.came_before_execution());
            keys_known && (execution_known || never_executed)
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        self.message.encode_to_vec()
    }

    /// Reads what [`Self::encode`] wrote. The document shares `encoded` instead of copying from it.
    pub fn decode(encoded: Bytes) -> Result<Self> {
        let message = proto::Document::decode(encoded)
            .map_err(|_| Code::DocumentCorrupt.error("the bytes are not an encoded document"))?;
        if message.format_version != FORMAT_VERSION {
            return Err(Code::DocumentCorrupt.error(format!(
                "the document has format version {}, and this release reads {FORMAT_VERSION}",
                message.format_version
            )));
        }
        Self::from_message(message).map_err(|error| Code::DocumentCorrupt.error(error.message))
    }

    fn from_message(message: proto::Document) -> Result<Self> {
        Self::new(message.slot.try_into()?, Wire::parse(message.wire)?, message.meta)
    }

    /// SHA-256 of the encoded document.
    pub fn content_hash(&self) -> [u8; 32] {
        Sha256::digest(self.encode()).into()
    }

    /// Encodes, hashes and compresses the document, for the bus and the store.
    pub fn pack(&self) -> Result<proto::PackedDocument> {
        self.meta().map(meta::check_entry_counts).transpose()?;
        let encoded = self.encode();
        check_size("encoded", encoded.len(), MAX_ENCODED_BYTES)?;
        let body = compression::compress(&encoded)?;
        check_size("compressed", body.len(), MAX_PACKED_BYTES)?;
        Ok(proto::PackedDocument {
            format_version: FORMAT_VERSION,
            content_hash: Bytes::copy_from_slice(&Sha256::digest(&encoded)),
            body,
            complete: self.is_complete(),
        })
    }

    /// Reads the body of a packed document, provided that it has the given hash.
    pub fn unpack(body: &[u8], content_hash: &[u8]) -> Result<Self> {
        let encoded = decompress(body)?;
        check_hash(&encoded, content_hash)?;
        Self::decode(encoded)
    }
}

/// The encoded document in the body of a packed one.
pub fn decompress(body: &[u8]) -> Result<Bytes> {
    compression::decompress(body, MAX_ENCODED_BYTES).map(Bytes::from)
}

pub fn check_hash(encoded: &[u8], content_hash: &[u8]) -> Result<()> {
    if Sha256::digest(encoded)[..] != *content_hash {
        return Err(Code::DocumentCorrupt.error("the document does not match its content hash"));
    }
    Ok(())
}

fn check_size(form: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        return Err(
            Code::TooLarge.error(format!("the {form} document has {bytes} bytes; the limit is {limit}"))
        );
    }
    Ok(())
}
