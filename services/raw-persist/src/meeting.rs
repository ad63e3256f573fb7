//! What happens when a sighting meets a stored transaction. No I/O.

use slotkeep_model::{
    Result, document::Document, merge::merge, observation::Sighting, proto::PackedDocument,
};
use slotkeep_store::{Disagreement, Documents, RawTransaction};

/// A stored transaction, with the changes that the sightings of this commit have made to it so far.
pub(crate) struct Held {
    pub raw: RawTransaction,
    pub new_document: Option<PackedDocument>,
    pub new_index: Option<u32>,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Met {
    NothingNew,
    Enriched,
    Conflict { field: &'static str },
}

/// Whether meeting `sighting` may change `raw`, which must then be locked.
pub(crate) fn may_change(raw: &RawTransaction, sighting: &Sighting) -> bool {
    brings_other_document(raw, sighting) || (raw.tx_index.is_none() && sighting.tx_index.is_some())
}

pub(crate) fn brings_other_document(raw: &RawTransaction, sighting: &Sighting) -> bool {
    sighting.document().is_some_and(|document| document.content_hash != raw.content_hash[..])
}

impl Held {
    pub fn new(raw: RawTransaction) -> Self {
        Self { raw, new_document: None, new_index: None, disagreements: Vec::new() }
    }

    /// A conflict changes nothing, not even what the two sides could have shared.
    pub fn meet(&mut self, sighting: &Sighting, documents: &Documents) -> Result<Met> {
        if sighting.slot.is_some_and(|slot| slot != self.raw.slot) {
            return Ok(Met::Conflict { field: "slot" });
        }
        let index = self.new_index.or(self.raw.tx_index);
        if index.zip(sighting.tx_index).is_some_and(|(stored, arrived)| stored != arrived) {
            return Ok(Met::Conflict { field: "transactionIndex" });
        }
        let mut met = match sighting.document() {
            Some(arrived) if brings_other_document(&self.raw, sighting) => self.merge(arrived, documents)?,
            _ => Met::NothingNew,
        };
        if index.is_none() && sighting.tx_index.is_some() && !matches!(met, Met::Conflict { .. }) {
            self.new_index = sighting.tx_index;
            met = Met::Enriched;
        }
        Ok(met)
    }

    fn merge(&mut self, arrived: &PackedDocument, documents: &Documents) -> Result<Met> {
        let unpack = |packed: &PackedDocument| Document::unpack(&packed.body, &packed.content_hash);
        let stored = self.new_document.as_ref().map_or_else(|| documents.open(&self.raw), unpack)?;
        let arrived = unpack(arrived)?;
        let merged = match merge(&stored, &arrived) {
            Ok(merged) => merged,
            Err(incompatible) => return Ok(Met::Conflict { field: incompatible.field }),
        };
        if let Some(field) = merged.disagreement {
            for loser in [&stored, &arrived].into_iter().filter(|side| **side != merged.document) {
                self.disagreements.push(Disagreement {
                    transaction_id: self.raw.id,
                    field,
                    document: loser.pack()?,
                });
            }
        }
        if merged.document == stored {
            return Ok(Met::NothingNew);
        }
        self.new_document = Some(merged.document.pack()?);
        Ok(Met::Enriched)
    }
}
