//! Turns WebSocket notifications into sightings and marks. No I/O.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::value::RawValue;
use slotkeep_model::{
    Filter, Signature, Slot,
    block::BlockFacts,
    observation::{Payload, Sighting, Time, Witness},
    rpc_json::{self, Encoding},
};
use uuid::Uuid;

use super::Notification;
use crate::{
    Source,
    live::harvest::{Harvest, Mark},
};

/// What nodes have sent for a transaction that was only simulated.
const PLACEHOLDER: Signature = Signature([0; 64]);
const VOTE_INVOKED: &str = "Program Vote111111111111111111111111111111111111111 invoke [1]";

#[derive(Deserialize)]
struct Frame<'a> {
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    subscription: u64,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct WithContext<T> {
    context: AtSlot,
    value: T,
}

#[derive(Deserialize)]
struct AtSlot {
    slot: u64,
}

/// Its `err` is not read: the fetched record says whether the transaction failed.
#[derive(Deserialize)]
struct Logs<'a> {
    signature: &'a str,
    #[serde(borrow)]
    logs: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct BlockUpdate<'a> {
    slot: u64,
    #[serde(borrow)]
    block: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TransactionUpdate<'a> {
    signature: &'a str,
    slot: u64,
    transaction_index: Option<u32>,
    #[serde(borrow)]
    transaction: &'a RawValue,
}

pub(super) fn convert(source: &Source, session: Uuid, notifications: Vec<(Notification, Time)>) -> Harvest {
    let (mut harvest, mut witnesses) = (Harvest::default(), HashMap::new());
    for ((text, names), received_at) in notifications {
        let read = serde_json::from_str::<Frame<'_>>(&text).ok().and_then(|Frame { method, params }| {
            let result = params.result.get();
            let (name, filter) = source.filters.get_key_value(names.get(&params.subscription)?)?;
            let witness =
                witnesses.entry(name).or_insert_with(|| source.witness(session, std::slice::from_ref(name)));
            let mut reader = Reader { source, filter, witness, received_at, harvest: &mut harvest };
            match method {
                "logsNotification" => reader.logs(result),
                "blockNotification" => reader.block(result),
                "transactionNotification" => reader.transaction(result),
                _ => None,
            }
        });
        if read.is_none() {
            harvest.record_invalid_update(None);
        }
    }
    harvest.finish(source.verifies_signatures)
}

fn slot(number: u64) -> Option<Slot> {
    number.try_into().ok()
}

/// Reads one notification. Each method gives `None` for one that is of no use.
struct Reader<'a> {
    source: &'a Source,
    filter: &'a Filter,
    witness: &'a Arc<Witness>,
    received_at: Time,
    harvest: &'a mut Harvest,
}

impl Reader<'_> {
    fn sighting(
        &mut self,
        signature: Signature,
        slot: Slot,
        tx_index: Option<u32>,
        payload: &str,
    ) -> Sighting {
        self.harvest.marks.push(Mark::Transaction(slot, signature));
        let payload = Some(Payload::of(payload.as_bytes()));
        let tx_index = tx_index.filter(|index| i32::try_from(*index).is_ok());
        Sighting {
            tx_index,
            ..Sighting::new(self.witness.clone(), signature, Some(slot), payload, self.received_at)
        }
    }

    fn logs(&mut self, json: &str) -> Option<()> {
        let WithContext { context, value: Logs { signature, logs } } = serde_json::from_str(json).ok()?;
        let signature = signature.parse().ok().filter(|signature| *signature != PLACEHOLDER)?;
        let signal = self.sighting(signature, slot(context.slot)?, None, json);
        let is_vote =
            logs.is_some_and(|logs| logs.len() == 2 && logs[0].get().trim_matches('"') == VOTE_INVOKED);
        if self.filter.votes || !is_vote {
            self.harvest.add(signal, None);
        }
        Some(())
    }

    fn transaction(&mut self, json: &str) -> Option<()> {
        let update: TransactionUpdate<'_> = serde_json::from_str(json).ok()?;
        let (slot, json) = (slot(update.slot)?, update.transaction.get());
        let sighting = self.sighting(update.signature.parse().ok()?, slot, update.transaction_index, json);
        self.add(sighting, rpc_json::parse_transaction(json, Some(slot)).ok());
        Some(())
    }

    fn block(&mut self, json: &str) -> Option<()> {
        let update = serde_json::from_str::<WithContext<BlockUpdate<'_>>>(json).ok()?.value;
        let slot = slot(update.slot)?;
        let rpc_json::Block { facts, transactions, .. } =
            rpc_json::parse_block(update.block?.get(), slot).ok()?;
        // A filtered block holds only the transactions that match, so their positions say nothing.
        let is_unfiltered = self.filter.addresses.is_empty();
        for (index, json) in (0..).zip(transactions?.into_iter().map(RawValue::get)) {
            match rpc_json::parse_transaction(json, Some(slot)) {
                Ok(parsed) => {
                    let sighting = self.sighting(
                        parsed.document.signature(),
                        slot,
                        is_unfiltered.then_some(index),
                        json,
                    );
                    self.add(sighting, Some(parsed));
                }
                Err(_) => self.harvest.record_invalid_update(Some(slot)),
            }
        }
        if !is_unfiltered && self.source.takes_everything() {
            // The unfiltered subscription beside this one speaks for the slot.
            return Some(());
        }
        let transaction_count = facts.transaction_count.filter(|_| is_unfiltered);
        self.harvest.add_block(BlockFacts { transaction_count, ..facts }, false, true);
        Some(())
    }

    /// We ask for base64, so anything else is hydrated rather than trusted.
    fn add(&mut self, sighting: Sighting, parsed: Option<rpc_json::Parsed>) {
        if parsed.as_ref().is_some_and(|parsed| parsed.document.is_vote() && !self.filter.votes) {
            return;
        }
        let direct = parsed.filter(|parsed| parsed.encoding == Encoding::Base64 && !self.source.hydrate);
        let document =
            direct.map(|parsed| parsed.document).filter(|document| Some(document.slot()) == sighting.slot);
        self.harvest.add(sighting, document);
    }
}
