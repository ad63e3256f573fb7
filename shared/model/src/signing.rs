//! Checks that a transaction is the one that was signed.

use ed25519_dalek::{Signature, Verifier, VerifyingKey};

use crate::{document::Document, wire::Wire};

/// Larger batches are hardly faster, and one bad signature has its whole batch checked again.
const BATCH_SIZE: usize = 128;

/// Tells for each document whether its first signature is the fee payer's, over its message.
///
/// The check is not the strict one, because the chain's history holds signatures that fail it.
pub fn verify_signatures(documents: &[&Document]) -> Vec<bool> {
    let wires: Vec<&Wire> = documents.iter().map(|document| document.transaction()).collect();
    let mut verdicts = Vec::with_capacity(wires.len());
    for batch in wires.chunks(BATCH_SIZE) {
        if batch.len() > 1 && all_verify(batch) {
            verdicts.extend(std::iter::repeat_n(true, batch.len()));
        } else {
            verdicts.extend(batch.iter().map(|wire| verifies(wire)));
        }
    }
    verdicts
}

fn all_verify(batch: &[&Wire]) -> bool {
    let Some(keys) = batch.iter().map(|wire| fee_payer(wire)).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let messages: Vec<_> = batch.iter().map(|wire| wire.message_bytes()).collect();
    let signatures: Vec<_> = batch.iter().map(|wire| signature(wire)).collect();
    ed25519_dalek::verify_batch(&messages, &signatures, &keys).is_ok()
}

pub(crate) fn verifies(wire: &Wire) -> bool {
    fee_payer(wire).is_some_and(|key| key.verify(wire.message_bytes(), &signature(wire)).is_ok())
}

fn fee_payer(wire: &Wire) -> Option<VerifyingKey> {
    VerifyingKey::from_bytes(wire.message().static_account_keys()[0].as_array()).ok()
}

fn signature(wire: &Wire) -> Signature {
    Signature::from_bytes(&wire.signatures()[0].into())
}
