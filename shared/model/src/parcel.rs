//! The checked form of a bus batch.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use uuid::Uuid;

pub use crate::block::BlockFacts;
use crate::{
    Code, Error, Result, Signature, Slot,
    observation::{Outcome, Payload, Sighting, Time, Witness},
    proto,
};

/// Names a batch and its receipt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BatchId {
    pub producer: Uuid,
    pub sequence: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parcel {
    pub sightings: Vec<Sighting>,
    pub blocks: Vec<BlockFacts>,
}

/// More than the encoding of a record without its document, or of a provenance.
const RECORD_BYTES: usize = 192;
const PROVENANCE_BYTES: usize = 512;

impl Parcel {
    pub fn is_empty(&self) -> bool {
        self.sightings.is_empty() && self.blocks.is_empty()
    }

    pub fn append(&mut self, mut other: Self) {
        self.sightings.append(&mut other.sightings);
        self.blocks.append(&mut other.blocks);
    }

    /// Cuts this into parcels that encode to at most `max_bytes`, but for a single larger document.
    pub fn split(self, max_bytes: usize) -> Vec<Self> {
        let mut cutter =
            Cutter { max_bytes, used: 0, full: Vec::new(), open: Self::default(), witnesses: Vec::new() };
        for block in self.blocks.into_iter().flat_map(BlockFacts::split_rewards) {
            cutter.make_room(block.get_max_encoded_bytes());
            cutter.open.blocks.push(block);
        }
        for sighting in self.sightings {
            cutter.make_room(RECORD_BYTES + sighting.outcome.as_ref().map_or(0, Outcome::encoded_len));
            if !cutter.witnesses.contains(&sighting.witness.id()) {
                cutter.witnesses.push(sighting.witness.id());
                cutter.used += PROVENANCE_BYTES;
            }
            cutter.open.sightings.push(sighting);
        }
        cutter.full.extend(Some(cutter.open).filter(|open| !open.is_empty()));
        cutter.full
    }

    pub fn encode(&self, id: BatchId) -> Bytes {
        let mut witnesses: Vec<&Witness> = Vec::new();
        let records = self.sightings.iter().map(|sighting| {
            let known = witnesses.iter().rposition(|witness| witness.id() == sighting.witness.id());
            let index = known.unwrap_or_else(|| {
                witnesses.push(&sighting.witness);
                witnesses.len() - 1
            });
            encode_record(sighting, u32::try_from(index).unwrap_or(u32::MAX))
        });
        let records = records.collect();
        let blocks = self.blocks.iter().map(BlockFacts::to_message);
        let batch = proto::Batch {
            id: Some(proto::BatchId {
                producer: Bytes::copy_from_slice(id.producer.as_bytes()),
                sequence: id.sequence,
            }),
            provenances: witnesses.iter().map(|witness| witness.provenance().clone()).collect(),
            records,
            blocks: blocks.collect(),
        };
        batch.encode_to_vec().into()
    }

    pub fn decode(bytes: Bytes) -> Result<(BatchId, Self)> {
        let batch = proto::Batch::decode(bytes).map_err(|_| invalid("the message is not a batch"))?;
        let id = batch.id.and_then(|id| {
            Some(BatchId { producer: Uuid::from_slice(&id.producer).ok()?, sequence: id.sequence })
        });
        let id = id.ok_or_else(|| invalid("the batch has no id"))?;
        batch.provenances.iter().try_for_each(proto::Provenance::check)?;
        let witnesses: Vec<_> = batch.provenances.into_iter().map(Witness::new).collect();
        let sightings = batch.records.into_iter().enumerate().map(|(position, record)| {
            decode_record(record, &witnesses)
                .ok_or_else(|| invalid(format!("record {position} is malformed")))
        });
        let blocks = batch.blocks.into_iter().map(BlockFacts::from_message);
        Ok((
            id,
            Self { sightings: sightings.collect::<Result<_>>()?, blocks: blocks.collect::<Result<_>>()? },
        ))
    }
}

struct Cutter {
    max_bytes: usize,
    used: usize,
    full: Vec<Parcel>,
    open: Parcel,
    witnesses: Vec<i64>,
}

impl Cutter {
    fn make_room(&mut self, bytes: usize) {
        if self.used + bytes + PROVENANCE_BYTES > self.max_bytes && !self.open.is_empty() {
            self.full.push(std::mem::take(&mut self.open));
            self.witnesses.clear();
            self.used = 0;
        }
        self.used += bytes;
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Code::MessageInvalid.error(message)
}

fn encode_record(sighting: &Sighting, provenance: u32) -> proto::Record {
    proto::Record {
        observation_key: Bytes::copy_from_slice(&sighting.key),
        signature: Bytes::copy_from_slice(&sighting.signature.0),
        slot: sighting.slot.map(Slot::get),
        tx_index: sighting.tx_index,
        provenance,
        detected_at: sighting.detected_at.map(Time::micros),
        received_at: sighting.received_at.micros(),
        normalized_at: sighting.normalized_at.map(Time::micros),
        payload_size_bytes: sighting.payload.map(|payload| payload.size_bytes),
        source_payload_hash: sighting
            .payload
            .map(|payload| Bytes::copy_from_slice(&payload.hash))
            .unwrap_or_default(),
        outcome: sighting.outcome.clone(),
    }
}

/// `None` when a value is there and `convert` refuses it.
fn optional<T, U>(value: Option<T>, convert: impl FnOnce(T) -> Option<U>) -> Option<Option<U>> {
    value.map_or(Some(None), |value| convert(value).map(Some))
}

fn slot(number: u64) -> Option<Slot> {
    Slot::try_from(number).ok()
}

fn decode_record(record: proto::Record, witnesses: &[Arc<Witness>]) -> Option<Sighting> {
    if let Some(Outcome::Document(document)) = &record.outcome
        && (record.slot.is_none()
            || document.content_hash.len() != 32
            || i16::try_from(document.format_version).is_err())
    {
        return None;
    }
    let payload = optional(record.payload_size_bytes, |size_bytes| {
        Some(Payload { size_bytes, hash: record.source_payload_hash[..].try_into().ok()? })
    })?;
    Some(Sighting {
        key: record.observation_key[..].try_into().ok()?,
        witness: witnesses.get(record.provenance as usize)?.clone(),
        signature: Signature::try_from(&record.signature[..]).ok()?,
        slot: optional(record.slot, slot)?,
        tx_index: optional(record.tx_index, |index| i32::try_from(index).is_ok().then_some(index))?,
        detected_at: optional(record.detected_at, Time::from_micros)?,
        received_at: Time::from_micros(record.received_at)?,
        normalized_at: optional(record.normalized_at, Time::from_micros)?,
        payload,
        outcome: record.outcome,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parcel(count: u8) -> Parcel {
        let sightings = (0..count).map(|n| {
            let provenance = proto::Provenance {
                provider: "p".repeat(128),
                endpoint_code: "e".repeat(128),
                filter_code: format!("{n:0>71}"),
                origin: "live".into(),
                ..Default::default()
            };
            let (witness, payload) = (Witness::new(provenance), Some(Payload::of(&[n])));
            let mut sighting =
                Sighting::new(witness, Signature([n; 64]), Some(Slot::MAX), payload, Time::now());
            sighting.outcome = Some(Outcome::Document(proto::PackedDocument {
                content_hash: vec![n; 32].into(),
                body: vec![n; usize::from(n) * 10].into(),
                ..Default::default()
            }));
            sighting
        });
        let block = BlockFacts {
            slot: Slot::MAX,
            block_time: Time::from_seconds(7),
            blockhash: Some(crate::Blockhash([3; 32])),
            ..BlockFacts::default()
        };
        Parcel { sightings: sightings.collect(), blocks: vec![block] }
    }

    #[test]
    fn split_parcels_fit_their_limit_and_decode_to_the_whole() {
        let (whole, id) = (parcel(200), BatchId { producer: Uuid::new_v4(), sequence: 9 });
        let mut decoded = Parcel::default();
        for part in whole.clone().split(8192) {
            let bytes = part.encode(id);
            assert!(bytes.len() <= 8192);
            let (part_id, part) = Parcel::decode(bytes).unwrap();
            assert_eq!(part_id, id);
            decoded.append(part);
        }
        assert_eq!(decoded, whole);
    }

    #[test]
    fn a_long_list_of_rewards_is_spread_over_messages_in_order() {
        let to_reward =
            |lamports| proto::Reward { address: vec![1; 32].into(), lamports, ..Default::default() };
        let entries: Vec<_> = (0..30_000).map(to_reward).collect();
        let block = BlockFacts {
            rewards: crate::block::Rewards::from_entries(entries.clone()),
            ..BlockFacts::default()
        };
        let mut decoded = Vec::new();
        for part in (Parcel { sightings: Vec::new(), blocks: vec![block] }).split(1_000_000) {
            let bytes = part.encode(BatchId::default());
            assert!(bytes.len() <= 1_000_000);
            for rewards in Parcel::decode(bytes).unwrap().1.blocks.into_iter().flat_map(|block| block.rewards)
            {
                assert_eq!((rewards.first_position as usize, rewards.total_count), (decoded.len(), 30_000));
                decoded.extend(rewards.entries);
            }
        }
        assert_eq!(decoded, entries);
    }

    #[test]
    fn damage_to_any_byte_never_panics() {
        let bytes = parcel(2).encode(BatchId::default());
        let refused = (0..bytes.len()).filter(|&position| {
            let mut damaged = bytes.to_vec();
            damaged[position] ^= 0xff;
            Parcel::decode(damaged.into()).is_err_and(|error| error.code == Code::MessageInvalid)
        });
        assert!(refused.count() > 0);
    }
}
