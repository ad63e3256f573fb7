//! Sends simulated transactions of a chosen size to the ingress stream, as a source does.
//!
//! Importing them from JSON would take most of a test's time in a debug build.

use std::ops::Range;

use prost::Message;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use slotkeep_bus::{Bus, BusSettings};
use slotkeep_delivery::{Links, Producer, Until};
use slotkeep_model::{
    document::Document,
    observation::{Sighting, Time, Witness},
    parcel::Parcel,
    proto,
    rpc_json::parse_transaction,
};
use slotkeep_runtime::{Meter, Role};
use slotkeep_simchain::{Block, Draft, Encoding, Invocation, Keypair, Version, addresses::COMMON_PROGRAM};
use slotkeep_store::{DEFAULT_PARTITION_SLOTS, Store, Tally};

use crate::harness::Bed;

pub const LARGE_TRANSACTION_BYTES: usize = 600_000;
pub const TRANSACTIONS_PER_SLOT: u64 = 10;

/// What a transaction's metadata holds.
#[derive(Clone, Copy)]
pub enum Metadata {
    Absent,
    /// That of a single instruction.
    Small,
    /// One more log line of [`LARGE_TRANSACTION_BYTES`], which compresses to almost nothing.
    Compressible,
    /// The same size in random characters.
    Incompressible,
    /// The same size in 60,000 lines, each of which is a row of `core.logs`.
    ShortLines,
}

impl Metadata {
    fn generate_log_lines(self) -> Vec<Vec<u8>> {
        let mut random = StdRng::seed_from_u64(1);
        match self {
            Self::Absent | Self::Small => Vec::new(),
            Self::Compressible => vec![vec![b'a'; LARGE_TRANSACTION_BYTES]],
            Self::Incompressible => {
                vec![(0..LARGE_TRANSACTION_BYTES).map(|_| random.random_range(b'#'..=b'~')).collect()]
            }
            Self::ShortLines => vec![b"12345678".to_vec(); LARGE_TRANSACTION_BYTES / 10],
        }
    }
}

/// Transaction `number` calls [`COMMON_PROGRAM`], in slot `number / TRANSACTIONS_PER_SLOT + 1`.
fn build_document(number: u64, metadata: Metadata, log_lines: &[Vec<u8>]) -> Document {
    let invocation = Invocation::new(COMMON_PROGRAM, number.to_be_bytes().to_vec());
    let transaction = Draft::new(Keypair::numbered(1), Version::Legacy).invoke(invocation).build();
    let slot = number / TRANSACTIONS_PER_SLOT + 1;
    let json = Block::new(slot, slot - 1, vec![transaction]).transaction_json(0, Encoding::Base64);
    let small = parse_transaction(&json.to_string(), None).unwrap().document;
    let mut message = proto::Document::decode(&small.encode()[..]).unwrap();
    let lines = &mut message.meta.as_mut().unwrap().logs.as_mut().unwrap().lines;
    lines.extend(log_lines.iter().map(|line| line.clone().into()));
    // Distinct lines, so that no encoder can share them between rows.
    lines.extend(lines.last().map(|line| [&line[..], number.to_string().as_bytes()].concat().into()));
    lines.remove(lines.len() - 2);
    message.meta.take_if(|_| matches!(metadata, Metadata::Absent));
    Document::decode(message.encode_to_vec().into()).unwrap()
}

/// Returns when raw-persist, which must be running, has stored them.
pub async fn send_transactions(bed: &Bed, numbers: Range<u64>, metadata: Metadata) -> Tally {
    let store = Store::open(&bed.postgres.url().to_string(), DEFAULT_PARTITION_SLOTS).await.unwrap();
    let settings = BusSettings {
        network: store.identity().network.clone(),
        store_id: store.identity().id,
        access: Default::default(),
        asked: Default::default(),
        remembered: Default::default(),
    };
    let links = Links { bus: Bus::connect(&bed.nats.url(), settings).await.unwrap(), store };
    let producer = Producer::new(&links, &Meter::new(Role::Signal), Until::Stored);
    let witness = Witness::new(proto::Provenance { origin: "backfill".into(), ..Default::default() });
    let (log_lines, mut parcel) = (metadata.generate_log_lines(), Parcel::default());
    for number in numbers {
        let document = build_document(number, metadata, &log_lines);
        let sighting = Sighting::new(witness.clone(), document.signature(), None, None, Time::now());
        parcel.sightings.push(sighting.with_document(&document).unwrap());
        // The producer's connections share this thread.
        tokio::task::yield_now().await;
        if parcel.sightings.len() == 500 {
            producer.send(std::mem::take(&mut parcel)).await;
        }
    }
    producer.send(parcel).await;
    producer.settle().await.tally
}
