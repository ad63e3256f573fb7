//! Sightings: who saw which signature, when, and what came of it.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use sha2::{Digest, Sha256};

use crate::{
    Code, Error, Result, Signature, Slot,
    document::Document,
    proto::{Failure, PackedDocument, Provenance},
};

pub use crate::proto::record::Outcome;

/// The longest provider, endpoint or filter code in an observation, composite ones included.
pub const MAX_CODE_BYTES: usize = 128;

/// Microseconds since the Unix epoch, up to the year 9999.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    const MAX_MICROS: i64 = 253_402_300_799_999_999;

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn from_micros(micros: i64) -> Option<Self> {
        (0..=Self::MAX_MICROS).contains(&micros).then_some(Self(micros))
    }

    pub fn from_seconds(seconds: i64) -> Option<Self> {
        Self::from_micros(seconds.checked_mul(1_000_000)?)
    }

    pub fn micros(self) -> i64 {
        self.0
    }

    pub fn seconds(self) -> i64 {
        self.0 / 1_000_000
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let micros = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        Self(i64::try_from(micros).unwrap_or(i64::MAX).min(Self::MAX_MICROS))
    }
}

/// Why a signature was looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Live,
    Backfill,
    Replay,
    Repair,
    Migration,
}

/// A provenance with its digest, shared by the sightings that it stands behind.
#[derive(Debug, PartialEq)]
pub struct Witness {
    provenance: Provenance,
    digest: [u8; 32],
}

impl Witness {
    pub fn new(provenance: Provenance) -> Arc<Self> {
        let mut hash = Sha256::new_with_prefix(b"slotkeep.provenance.v1");
        for part in
            provenance.codes().map(str::as_bytes).into_iter().chain([&provenance.capture_session_id[..]])
        {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Arc::new(Self { provenance, digest: hash.finalize().into() })
    }

    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// The key of this provenance in the store.
    pub fn id(&self) -> i64 {
        i64::from_be_bytes(prefix(self.digest))
    }

    pub fn is_live(&self) -> bool {
        self.provenance.origin.parse() == Ok(Origin::Live)
    }

    /// The session of the backfill job that it speaks for, if it does.
    pub fn backfill_session(&self) -> Option<uuid::Uuid> {
        let session = uuid::Uuid::from_slice(&self.provenance.capture_session_id).ok();
        session.filter(|_| self.provenance.origin.parse() == Ok(Origin::Backfill))
    }
}

impl Provenance {
    fn codes(&self) -> [&str; 7] {
        [
            &self.provider,
            &self.endpoint_code,
            &self.protocol,
            &self.acquisition_method,
            &self.origin,
            &self.commitment,
            &self.filter_code,
        ]
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_code =
            |code: &str| code.len() <= MAX_CODE_BYTES && code.bytes().all(|byte| byte.is_ascii_graphic());
        let valid = self.codes().into_iter().all(is_code)
            && self.origin.parse::<Origin>().is_ok()
            && matches!(self.commitment.as_str(), "" | "confirmed" | "finalized")
            && matches!(self.capture_session_id.len(), 0 | 16);
        valid.ok_or_else(|| Code::MessageInvalid.error("a provenance is malformed"))
    }
}

/// The size and SHA-256 hash of what a source delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    pub size_bytes: u32,
    pub hash: [u8; 32],
}

impl Payload {
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            size_bytes: u32::try_from(bytes.len()).unwrap_or(u32::MAX),
            hash: Sha256::digest(bytes).into(),
        }
    }
}

/// One sighting of a signature. Without an outcome it is a signal, which hydration completes.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub key: [u8; 16],
    pub witness: Arc<Witness>,
    pub signature: Signature,
    pub slot: Option<Slot>,
    pub tx_index: Option<u32>,
    pub detected_at: Option<Time>,
    pub received_at: Time,
    pub normalized_at: Option<Time>,
    pub payload: Option<Payload>,
    pub outcome: Option<Outcome>,
}

impl Sighting {
    /// The key depends on nothing but the arguments other than the time, so that the same file or the
    /// same session telling the same thing twice makes one observation.
    pub fn new(
        witness: Arc<Witness>,
        signature: Signature,
        slot: Option<Slot>,
        payload: Option<Payload>,
        received_at: Time,
    ) -> Self {
        let key = Sha256::new_with_prefix(b"slotkeep.observation.v1")
            .chain_update(witness.digest)
            .chain_update(signature.0)
            .chain_update(slot.map_or(-1, Slot::signed).to_le_bytes())
            .chain_update(payload.map_or([0; 32], |payload| payload.hash))
            .finalize();
        Self {
            key: prefix(key.into()),
            witness,
            signature,
            slot,
            tx_index: None,
            detected_at: None,
            received_at,
            normalized_at: None,
            payload,
            outcome: None,
        }
    }

    /// Makes this the sighting of a whole transaction.
    pub fn with_document(mut self, document: &Document) -> Result<Self> {
        self.slot = Some(document.slot());
        self.outcome = Some(Outcome::Document(document.pack()?));
        self.normalized_at = Some(Time::now());
        Ok(self)
    }

    pub fn document(&self) -> Option<&PackedDocument> {
        match &self.outcome {
            Some(Outcome::Document(document)) => Some(document),
            _ => None,
        }
    }

    /// An attempt to hydrate this signal that brought nothing. It has a key of its own, the same for
    /// each repeat of that answer from that endpoint.
    pub fn fruitless(&self, witness: Arc<Witness>, error: Option<&Error>) -> Self {
        let key = Sha256::new_with_prefix(b"slotkeep.attempt.v1")
            .chain_update(self.key)
            .chain_update(witness.digest)
            .chain_update(error.map_or("", |error| error.code.into()))
            .finalize();
        let outcome = error.map_or(Outcome::Missing(true), |error| {
            Outcome::Failure(Failure { code: error.code.to_string(), message: error.message.clone() })
        });
        Self { key: prefix(key.into()), witness, outcome: Some(outcome), ..self.clone() }
    }
}

fn prefix<const N: usize>(digest: [u8; 32]) -> [u8; N] {
    std::array::from_fn(|i| digest[i])
}
