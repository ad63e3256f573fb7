//! The checks that an endpoint's answer must pass before it counts as the signalled transaction. No I/O.
//!
//! The pool has checked the endpoint's network, and only takes an answer from the endpoint that it asked.

use std::collections::HashMap;

use slotkeep_model::{
    Code, Result, Signature, Slot,
    evidence::Link,
    observation::{Payload, Sighting, Time},
    parcel::BlockFacts,
    rpc_json::{self, Parsed},
    signing::verify_signatures,
};

/// A transaction as an endpoint gave it.
#[derive(Clone)]
pub(crate) struct Fetched {
    parsed: Parsed,
    payload: Payload,
}

/// What an answer holds for one task. `None` if the endpoint lacks the transaction.
pub(crate) type Found = Result<Option<Fetched>>;

/// The transactions that were looked for in a block, and what identifies that block.
pub(crate) struct BlockReading {
    pub found: Vec<Found>,
    pub link: Option<Link>,
    pub signatures: Vec<Signature>,
}

pub(crate) fn read_transaction(json: &str, slot: Option<Slot>) -> Result<Fetched> {
    let (parsed, payload) = rpc_json::read_transaction_answer(json, slot)?;
    Ok(Fetched { parsed, payload })
}

/// Looks for each of `wanted` in a block. One that is not found may be among those that could not be
/// read, so it then gets their error.
pub(crate) fn read_block(json: &str, slot: Slot, wanted: &[Signature]) -> Result<BlockReading> {
    let (facts, transactions) = rpc_json::read_block_answer(json, slot)?;
    let mut found: HashMap<_, _> = wanted.iter().map(|signature| (*signature, None)).collect();
    let (mut otherwise, mut signatures) = (Ok(None), Vec::new());
    for transaction in transactions {
        match transaction {
            Ok((parsed, payload)) => {
                let signature = parsed.document.signature();
                signatures.push(signature);
                found.entry(signature).and_modify(|entry| *entry = Some(Fetched { parsed, payload }));
            }
            Err(error) => otherwise = Err(error),
        }
    }
    let outcome = |signature| {
        found.remove(signature).flatten().map_or_else(|| otherwise.clone(), |found| Ok(Some(found)))
    };
    Ok(BlockReading {
        found: wanted.iter().map(outcome).collect(),
        link: Link::from_facts(&facts),
        signatures,
    })
}

/// Replaces each transaction whose first signature does not verify with an error.
pub(crate) fn reject_forgeries(found: &mut [Found]) {
    let documents: Vec<_> =
        found.iter().flatten().flatten().map(|fetched| &fetched.parsed.document).collect();
    let verified = verify_signatures(&documents);
    let fetched = found.iter_mut().filter(|found| matches!(found, Ok(Some(_))));
    for (found, _) in fetched.zip(verified).filter(|(_, is_verified)| !is_verified) {
        *found = Err(Code::SignatureMismatch.error("the transaction's signature does not verify"));
    }
}

impl Fetched {
    /// `signal` completed by this transaction, if it is the one that was signalled.
    pub fn admit(&self, signal: &Sighting) -> Result<Sighting> {
        let Parsed { document, tx_index, .. } = &self.parsed;
        if document.signature() != signal.signature {
            return Err(Code::SignatureMismatch.error("the endpoint answered with another transaction"));
        }
        if let Some(slot) = signal.slot.filter(|slot| *slot != document.slot()) {
            return Err(Code::SlotMismatch
                .error(format!("signalled in slot {slot}, answered in {}", document.slot())));
        }
        if let Some((signalled, answered)) = signal.tx_index.zip(*tx_index).filter(|(a, b)| a != b) {
            return Err(
                Code::IndexMismatch.error(format!("signalled at index {signalled}, answered at {answered}"))
            );
        }
        let sighting = Sighting {
            tx_index: tx_index.or(signal.tx_index),
            payload: Some(self.payload),
            ..signal.clone()
        };
        sighting.with_document(document).map_err(|error| Code::ReplyInvalid.error(error.message))
    }

    pub fn is_complete(&self) -> bool {
        self.parsed.document.is_complete()
    }

    pub fn has_other_document(&self, other: &Self) -> bool {
        self.parsed.document != other.parsed.document
    }

    pub fn block_facts(&self) -> BlockFacts {
        BlockFacts {
            slot: self.parsed.document.slot(),
            block_time: self.parsed.block_time.and_then(Time::from_seconds),
            ..BlockFacts::default()
        }
    }
}
