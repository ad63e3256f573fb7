//! Input: the outbox rows that commit with core rows. Output: messages on the `extracted` stream.
//! A row goes once the stream has acknowledged it. On stop it waits for the service's work in hand,
//! and publishes that too.

use std::time::Duration;

use prost::Message;
use slotkeep_bus::{Lane, Published};
use slotkeep_delivery::Links;
use slotkeep_model::{
    Code, Result,
    proto::{Extracted, ExtractedTransaction},
};
use slotkeep_runtime::{Counter, Flow, Meter, Service, Stop, Worker, between_failpoints, failpoint};
use slotkeep_store::RawTransaction;

use crate::ledger::Attempts;

const POLL_EVERY: Duration = Duration::from_millis(100);
const LOOK_AT_STREAM_EVERY: Duration = Duration::from_secs(2);

/// The message that tells of `inputs`, which had `attempts` before this one.
pub(crate) fn message(inputs: &[RawTransaction], attempts: &Attempts) -> Vec<u8> {
    let transactions = inputs.iter().map(|raw| ExtractedTransaction {
        signature: raw.signature.0.to_vec().into(),
        slot: raw.slot.get(),
        content_hash: raw.content_hash.to_vec().into(),
        attempt: attempts.get(&raw.id).map_or(1, |before| before + 1),
    });
    Extracted { transactions: transactions.collect() }.encode_to_vec()
}

pub(crate) fn spawn(service: &Service, links: &Links) {
    let feed = Feed { links: links.clone(), meter: service.meter().clone() };
    service.spawn("feed", move || feed.clone());
    // Looking at a lost stream makes it again, which its readers need before there is anything to publish.
    service.every("feed-stream", LOOK_AT_STREAM_EVERY, links.bus.clone(), |bus| async move {
        bus.backlog(Lane::Extracted).await.map(drop)
    });
}

#[derive(Clone)]
struct Feed {
    links: Links,
    meter: Meter,
}

impl Worker for Feed {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        stop.run_until_cancelled(tokio::time::sleep(POLL_EVERY)).await;
        if !stop.is_cancelled() {
            return self.publish_or_trim().await.map(|()| Flow::Continue);
        }
        while self.meter.snapshot().in_flight > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if let Err(error) = self.publish_waiting().await {
            tracing::warn!(code = %error.code, "the rest of the feed waits for the next start: {}", error.message);
        }
        Ok(Flow::Done)
    }
}

impl Feed {
    /// While NATS is away the outbox keeps no more than the stream would.
    async fn publish_or_trim(&self) -> Result<()> {
        let published = self.publish_waiting().await;
        if published.is_err() {
            let dropped =
                self.links.store.trim_outbox(self.links.bus.capacity_bytes(Lane::Extracted)).await?;
            if dropped > 0 {
                self.meter.add([(Counter::FeedMessagesDropped, dropped)]);
                tracing::warn!(
                    dropped,
                    "the feed cannot be published and is full: its oldest messages were dropped"
                );
            }
        }
        published
    }

    async fn publish_waiting(&self) -> Result<()> {
        let Links { store, bus } = &self.links;
        let Some(newest) = store.newest_in_outbox().await? else { return Ok(()) };
        bus.check_connected()?;
        loop {
            failpoint("feed.before_publish")?;
            let mut commit = store.begin().await?;
            let messages = commit.take_from_outbox(newest).await?;
            if messages.is_empty() {
                return commit.finish().await;
            }
            for message in messages {
                if bus.publish(Lane::Extracted, message, None).await? == Published::Full {
                    return Err(Code::BusUnavailable.error("NATS has no room for the extracted stream"));
                }
            }
            between_failpoints("feed", commit.finish()).await?;
        }
    }
}
