//! Replay campaigns and the `extracted` feed, driven by a bare NATS client and by `slotkeep replay`.

mod command;
mod faults;
mod feed;
mod requests;
mod selection;

use std::time::Duration;

use async_nats::{Client, Subscriber};
use futures::StreamExt;
use serde_json::{Value, json};
use slotkeep_simchain::{Block, Traffic};

use crate::harness::{Bed, follow_extracted};

const REQUESTS: &str = "slotkeep.mainnet.replay.request";
const CANCELLATIONS: &str = "slotkeep.mainnet.replay.cancel";

/// `count` blocks of ten, from slot 10.
fn blocks(count: u64) -> Vec<Block> {
    Traffic { transactions_per_block: 10, ..Traffic::new(7) }.unbroken().blocks(10..10 + count).collect()
}

/// A store of 70 extracted transactions, in slots 10 to 16.
async fn seventy() -> Bed {
    let bed = Bed::new().await;
    bed.import_blocks(&blocks(7)).await;
    bed
}

/// Adds `count` simulated rows from slot 1000 on, 700 to a slot. They are purged, so that a large campaign
/// is quick, and the ledger holds a success for each.
async fn add_tombstones(bed: &Bed, count: u32) {
    bed.execute(&format!(
        "WITH added AS (
             INSERT INTO raw.transactions
                 (slot, format_version, is_complete, signature, content_hash, retention_state, processing_state)
             SELECT 1000 + n / 700, 1, true, {SIGNATURE_OF_N}, sha256(''), 'purged', 'core_extracted'
             FROM generate_series(1, {count}) n
             RETURNING id, content_hash
         )
         INSERT INTO ops.ledger_entries
             (transaction_id, input_hash, processor_id, processor_version, status, attempt_count, started_at)
         SELECT id, content_hash, processor_id, processor_version, 'succeeded', 1, now()
         FROM added, (SELECT processor_id, processor_version FROM ops.ledger_entries LIMIT 1) current"
    ))
    .await;
}

/// Any 88 base58 digits that start with 2 are 64 bytes.
const SIGNATURE_OF_N: &str = "rpad('2' || translate(md5(n::text), '0', 'z'), 88, 'A')";

fn everything(id: &str, force: bool) -> Value {
    json!({"id": id, "mode": "slots", "min_slot": 0, "max_slot": u64::MAX, "force": force})
}

fn counts<const N: usize>(event: &Value, keys: [&str; N]) -> [u64; N] {
    keys.map(|key| event[key].as_u64().unwrap_or_else(|| panic!("no {key} in {event}")))
}

/// A client that knows nothing of JetStream.
struct User {
    nats: Client,
    events: Subscriber,
    /// The events read so far.
    seen: Vec<Value>,
}

impl User {
    async fn of(bed: &Bed) -> Self {
        let nats = follow_extracted::connect(&bed.nats.url()).await.unwrap();
        let events = nats.subscribe("slotkeep.mainnet.replay.event.>").await.unwrap();
        nats.flush().await.unwrap();
        Self { nats, events, seen: Vec::new() }
    }

    async fn publish(&self, subject: &str, payload: impl Into<Vec<u8>>) {
        self.nats.publish(subject.to_owned(), payload.into().into()).await.unwrap();
        self.nats.flush().await.unwrap();
    }

    /// The next event that ends a campaign. It checks the identities of every event on the way.
    async fn next_end(&mut self) -> Value {
        loop {
            let next = tokio::time::timeout(Duration::from_secs(120), self.events.next());
            let message = next.await.expect("no campaign ended").unwrap();
            let event: Value = serde_json::from_slice(&message.payload).unwrap();
            assert_eq!(message.subject.rsplit('.').next(), event["id"].as_str());
            let sum = |keys| counts::<3>(&event, keys).iter().sum::<u64>();
            assert_eq!(event["completed"], sum(["skipped", "extracted", "failed"]));
            self.seen.push(event.clone());
            if event["state"] != "running" {
                assert_eq!(event["selected"], sum(["completed", "cancelled_candidates", "not_started"]));
                return event;
            }
        }
    }

    async fn replay(&mut self, request: Value) -> Value {
        self.publish(REQUESTS, request.to_string()).await;
        let event = self.next_end().await;
        assert_eq!(event["id"], request["id"]);
        event
    }
}
