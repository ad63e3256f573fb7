//! Turns Yellowstone updates into sightings and marks. No I/O.

use std::{collections::HashMap, sync::Arc};

use prost::Message;
use slotkeep_model::{
    Signature, Slot,
    observation::{Payload, Sighting, Time, Witness},
    yellowstone,
};
use uuid::Uuid;
use yellowstone_grpc_proto::geyser::{
    SlotStatus, SubscribeUpdate, SubscribeUpdateBlockMeta, SubscribeUpdateTransactionInfo,
    subscribe_update::UpdateOneof,
};

use crate::{
    Source,
    live::harvest::{Harvest, Mark},
};

pub(super) fn is_ping(update: &SubscribeUpdate) -> bool {
    matches!(update.update_oneof, Some(UpdateOneof::Ping(_) | UpdateOneof::Pong(_)))
}

pub(super) fn convert(source: &Source, session: Uuid, updates: Vec<(SubscribeUpdate, Time)>) -> Harvest {
    let mut converter = Converter { source, session, witnesses: HashMap::new(), harvest: Harvest::default() };
    for (update, received_at) in updates {
        converter.update(update, received_at);
    }
    converter.harvest.finish(source.verifies_signatures)
}

struct Converter<'a> {
    source: &'a Source,
    session: Uuid,
    witnesses: HashMap<Vec<String>, Arc<Witness>>,
    harvest: Harvest,
}

/// What the transactions of one update share.
struct Envelope {
    filters: Vec<String>,
    detected_at: Option<Time>,
    received_at: Time,
}

/// What an update says of one transaction, apart from its content.
struct Identity<'a> {
    signature: &'a [u8],
    slot: u64,
    index: u64,
    is_vote: bool,
}

impl Converter<'_> {
    fn update(&mut self, update: SubscribeUpdate, received_at: Time) {
        let created_at = update.created_at.and_then(|time| {
            Time::from_micros(time.seconds.checked_mul(1_000_000)?.checked_add(i64::from(time.nanos / 1000))?)
        });
        // A clock that is ahead of ours would make delays negative.
        let detected_at = created_at.filter(|time| *time <= received_at);
        let envelope = Envelope { filters: update.filters, detected_at, received_at };
        match update.update_oneof {
            Some(UpdateOneof::Transaction(update)) => {
                self.transaction(&envelope, update.slot, update.transaction.unwrap_or_default())
            }
            Some(UpdateOneof::TransactionStatus(status)) => {
                let identity = Identity {
                    signature: &status.signature,
                    slot: status.slot,
                    index: status.index,
                    // Statuses of votes are subscribed to only when votes are stored.
                    is_vote: false,
                };
                let signal = self.sighting(&envelope, &identity, &status);
                self.harvest.parcel.sightings.extend(signal);
            }
            Some(UpdateOneof::Block(block)) => {
                block.transactions.into_iter().for_each(|info| self.transaction(&envelope, block.slot, info));
                let meta = SubscribeUpdateBlockMeta {
                    slot: block.slot,
                    blockhash: block.blockhash,
                    rewards: block.rewards,
                    block_time: block.block_time,
                    block_height: block.block_height,
                    parent_slot: block.parent_slot,
                    parent_blockhash: block.parent_blockhash,
                    executed_transaction_count: block.executed_transaction_count,
                    ..Default::default()
                };
                self.add_block(meta, true);
            }
            Some(UpdateOneof::BlockMeta(meta)) => self.add_block(meta, false),
            Some(UpdateOneof::Slot(update))
                if matches!(update.status(), SlotStatus::SlotConfirmed | SlotStatus::SlotFinalized) =>
            {
                self.harvest.marks.extend(Slot::try_from(update.slot).ok().map(Mark::Status));
            }
            _ => {}
        }
    }

    fn transaction(&mut self, envelope: &Envelope, slot: u64, info: SubscribeUpdateTransactionInfo) {
        let identity = Identity {
            signature: &info.signature,
            slot,
            index: info.index,
            is_vote: yellowstone::is_vote(&info),
        };
        let Some(sighting) = self.sighting(envelope, &identity, &info) else { return };
        let slot = sighting.slot.filter(|_| !self.source.hydrate && info.meta.is_some());
        self.harvest.add(sighting, slot.and_then(|slot| yellowstone::document(info, slot).ok()));
    }

    /// `None` for a vote that nobody asked for, or for an update that names no transaction.
    fn sighting(
        &mut self,
        envelope: &Envelope,
        identity: &Identity<'_>,
        payload: &impl Message,
    ) -> Option<Sighting> {
        let (slot, signature) =
            (Slot::try_from(identity.slot).ok(), Signature::try_from(identity.signature).ok());
        let Some((slot, signature)) = slot.zip(signature) else {
            self.harvest.record_invalid_update(slot);
            return None;
        };
        self.harvest.marks.push(Mark::Transaction(slot, signature));
        // A server that names no filter may mean any of them.
        let matched = envelope.filters.iter().filter_map(|name| self.source.filters.get(name));
        if identity.is_vote
            && !matched.map(|filter| filter.votes).max().unwrap_or_else(|| self.source.takes_votes())
        {
            return None;
        }
        if !self.witnesses.contains_key(&envelope.filters) {
            self.witnesses
                .insert(envelope.filters.clone(), self.source.witness(self.session, &envelope.filters));
        }
        let (witness, payload) =
            (self.witnesses[&envelope.filters].clone(), Payload::of(&payload.encode_to_vec()));
        Some(Sighting {
            tx_index: i32::try_from(identity.index).ok().map(i32::unsigned_abs),
            detected_at: envelope.detected_at,
            ..Sighting::new(witness, signature, Some(slot), Some(payload), envelope.received_at)
        })
    }

    fn add_block(&mut self, meta: SubscribeUpdateBlockMeta, is_whole: bool) {
        match yellowstone::read_block_meta(meta) {
            Ok(facts) => self.harvest.add_block(facts, true, is_whole),
            Err(_) => self.harvest.record_invalid_update(None),
        }
    }
}
