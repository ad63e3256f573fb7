//! Converts a chunk of saved transactions into observations, and verifies their signatures. No I/O.

use std::sync::Arc;

use slotkeep_model::{
    Code, Result,
    observation::{Origin, Payload, Time, Witness},
    parcel::{BlockFacts, Parcel},
    proto::Provenance,
    rpc_json::{self, Encoding, Parsed},
    signing::verify_signatures,
};

use super::{
    reader::{Chunk, Item, TransactionItem},
    record::decode_utf8,
    rejection::Rejection,
};

/// With `verifies_signatures` false, a transaction is accepted whatever its signature.
pub(super) fn convert(chunk: Chunk, verifies_signatures: bool) -> (Parcel, Vec<Rejection>) {
    // No session and no file name: the same record is the same sighting, however often it is imported.
    let witness = Witness::new(Provenance {
        provider: "file".into(),
        endpoint_code: "import".into(),
        protocol: "file".into(),
        acquisition_method: "import".into(),
        origin: Origin::Backfill.to_string(),
        ..Default::default()
    });
    let (received_at, mut parcel, mut outcomes) = (Time::now(), Parcel::default(), Vec::new());
    for (location, item) in chunk {
        match item {
            Ok(Item::Block(facts)) => parcel.blocks.push(*facts),
            Ok(Item::Transaction(item)) => {
                outcomes.extend(parse_item(&item).transpose().map(|outcome| (location, outcome)));
            }
            Err(error) => outcomes.push((location, Err(error))),
        }
    }

    let parsed = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok());
    let documents: Vec<_> =
        parsed.filter(|_| verifies_signatures).map(|(parsed, _)| &parsed.document).collect();
    let mut verdicts = verify_signatures(&documents).into_iter();
    let mut rejections = Vec::new();
    for (location, outcome) in outcomes {
        let added = outcome.and_then(|(parsed, payload)| match verdicts.next() {
            Some(false) => Err(Code::SignatureUnverified.error(describe_unverified(parsed.encoding))),
            _ => add_transaction(&mut parcel, &witness, &parsed, payload, received_at),
        });
        rejections.extend(added.err().map(|error| Rejection::new(&location, error)));
    }
    (parcel, rejections)
}

fn parse_item(item: &TransactionItem) -> Result<Option<(Parsed, Payload)>> {
    let Some((mut parsed, payload)) = rpc_json::parse_saved_transaction(decode_utf8(&item.json)?, item.slot)?
    else {
        return Ok(None);
    };
    let stated_slot = parsed.document.slot();
    if let Some(slot) = item.slot.filter(|slot| *slot != stated_slot) {
        let source = if item.is_in_block { "its block is in slot" } else { "--slot says" };
        return Err(
            Code::SlotMissing.error(format!("the transaction says slot {stated_slot}, but {source} {slot}"))
        );
    }
    parsed.tx_index = parsed.tx_index.or(item.tx_index);
    Ok(Some((parsed, payload)))
}

fn describe_unverified(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Json => {
            "the signature does not verify over the bytes rebuilt from the fields: fetch it with encoding \"base64\""
        }
        Encoding::Base64 | Encoding::Base58 => {
            "the signature does not verify, so the transaction was changed after signing: fetch it again"
        }
    }
}

fn add_transaction(
    parcel: &mut Parcel,
    witness: &Arc<Witness>,
    parsed: &Parsed,
    payload: Payload,
    received_at: Time,
) -> Result<()> {
    let sighting = parsed.sighting(witness.clone(), payload, received_at);
    parcel.sightings.push(sighting.with_document(&parsed.document)?);
    let facts = BlockFacts {
        slot: parsed.document.slot(),
        block_time: parsed.block_time.and_then(Time::from_seconds),
        ..BlockFacts::default()
    };
    if facts.block_time.is_some() && parcel.blocks.last() != Some(&facts) {
        parcel.blocks.push(facts);
    }
    Ok(())
}
