//! What leads to the commits that the chain alone does not: replays, cancellations and unreadable messages.

use std::time::{Duration, Instant};

use async_nats::Client;
use serde_json::json;

use crate::harness::{Bed, START, connect_to_nats};

/// Replays go over the slots up to this one, which are extracted before the first fault.
pub const LAST_REPLAYED_SLOT: u64 = START + 4;
const ACT_EVERY: Duration = Duration::from_secs(2);

pub struct User {
    nats: Client,
    acts: u64,
    last_act: Instant,
}

impl User {
    pub async fn of(bed: &Bed) -> Self {
        Self { nats: connect_to_nats(&bed.nats.url()).await, acts: 0, last_act: Instant::now() }
    }

    pub async fn act_when_due(&mut self, bed: &Bed) {
        if self.last_act.elapsed() < ACT_EVERY {
            return;
        }
        self.last_act = Instant::now();
        if bed.count("ops.campaigns WHERE state = 'running'").await > 0 {
            return;
        }
        self.acts += 1;
        let id = |number: u64| format!("chaos-{number}");
        let request = json!({
            "id": id(self.acts), "mode": "slots", "min_slot": 0, "max_slot": LAST_REPLAYED_SLOT, "force": true
        });
        let messages = [
            ("replay.request", request.to_string()),
            // For every third campaign it comes in time.
            ("replay.cancel", json!({"id": id(self.acts - self.acts % 3)}).to_string()),
            ("ingress", format!("unreadable {}", self.acts)),
        ];
        for (lane, payload) in messages {
            self.nats.publish(format!("slotkeep.mainnet.{lane}"), payload.into()).await.unwrap();
        }
    }
}
