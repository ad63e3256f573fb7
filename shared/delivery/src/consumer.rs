//! The worker that every consuming service runs.
//!
//! Input: the messages of one lane, as many as one commit should hold. Output: that commit.
//! It acknowledges after the commit and hands the messages back after a failure; a message that cannot
//! be read becomes a dead letter. On stop it finishes the messages in hand and pulls no more.

use std::{collections::HashSet, pin::pin, time::Duration};

use bytes::Bytes;
use slotkeep_bus::{Delivery, Inbox, Lane};
use slotkeep_model::{
    Code, Result,
    parcel::{BatchId, Parcel},
};
use slotkeep_runtime::{Counter, Flow, Meter, Service, Stop, Worker, between_failpoints, failpoint, trace};
use slotkeep_store::{Commit, DeadLetter};
use tokio::time::timeout;
use tracing::Instrument;

use crate::{Links, stream_recovery::spawn_stream_recovery};

const MAX_MESSAGES_PER_COMMIT: usize = 64;
/// No commit comes near this, unless its connection has silently died.
const COMMIT_DEADLINE: Duration = Duration::from_secs(300);

/// What a service does with the messages of its lane.
pub trait Consumer: Clone + Send + Sync + 'static {
    type Message: Send;

    const LANE: Lane;
    /// How many transactions one commit should hold when there is a backlog.
    const TRANSACTIONS_PER_COMMIT: usize;

    fn decode(payload: Bytes) -> Result<Self::Message>;

    fn transactions(message: &Self::Message) -> usize;

    /// Makes the messages' work durable. It may be given a message again.
    fn commit(&self, messages: Vec<Self::Message>) -> impl Future<Output = Result<()>> + Send;
}

/// Runs `count` workers for `consumer`, keeps the depth of their lane in the service's snapshot, frees the
/// locks of replicas that hang, and resumes the service's streams after a full disk.
pub fn spawn_consumers<C: Consumer>(service: &Service, links: &Links, count: usize, consumer: &C) {
    for number in 1..=count {
        spawn_consumer(service, &format!("{}-{number}", C::LANE), links, consumer.clone());
    }
    for lane in C::LANE.list_service_lanes() {
        spawn_stream_recovery(service, links, lane);
    }
    let context = (links.bus.clone(), service.meter().clone());
    service.every("queue-gauge", Duration::from_secs(1), context, |(bus, meter)| async move {
        let backlog = bus.backlog(C::LANE).await?;
        meter.queue(backlog.capacity_bytes, backlog.bytes);
        Ok(())
    });
    service.every("hung-commits", Duration::from_secs(5), links.store.clone(), |store| async move {
        let commits = store.end_hung_commits().await?;
        if commits > 0 {
            tracing::warn!(commits, "ended the commits of a worker that hangs; their work is done again");
        }
        Ok(())
    });
}

/// Runs one worker for `consumer`, on a lane that need not be the service's main one.
pub fn spawn_consumer<C: Consumer>(service: &Service, name: &str, links: &Links, consumer: C) {
    let (links, meter) = (links.clone(), service.meter().clone());
    service.spawn(name, move || Consuming {
        inbox: links.bus.inbox(C::LANE),
        links: links.clone(),
        meter: meter.clone(),
        consumer: consumer.clone(),
    });
}

/// Drops the batches that are committed already, and repeats.
pub async fn unreceipted(
    commit: &mut Commit,
    mut batches: Vec<(BatchId, Parcel)>,
) -> Result<Vec<(BatchId, Parcel)>> {
    let ids: Vec<_> = batches.iter().map(|(id, _)| *id).collect();
    let mut seen: HashSet<_> = commit.receipted(&ids).await?.into_iter().collect();
    batches.retain(|(id, _)| seen.insert(*id));
    Ok(batches)
}

struct Consuming<C> {
    inbox: Inbox,
    links: Links,
    meter: Meter,
    consumer: C,
}

impl<C: Consumer> Worker for Consuming<C> {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if stop.is_cancelled() {
            return Ok(Flow::Done);
        }
        let Some(first) = self.inbox.next(stop.cancelled()).await? else { return Ok(Flow::Continue) };
        let _working = self.meter.working();
        let mut messages = vec![C::decode(first.payload())];
        let size = messages[0].as_ref().map_or(1, C::transactions).max(1);
        let more = (C::TRANSACTIONS_PER_COMMIT / size)
            .min(MAX_MESSAGES_PER_COMMIT)
            .saturating_sub(1)
            .min(first.behind());
        let mut held = vec![first];
        if more > 0 {
            // Should this fail, the one in hand is still worth doing.
            held.extend(self.inbox.waiting(more).await.unwrap_or_default());
            messages.extend(held[1..].iter().map(|delivery| C::decode(delivery.payload())));
        }

        let span = tracing::debug_span!("consume", otel.name = format!("consume {}", C::LANE), otel.kind = "consumer", role = %self.meter.role(), messages = held.len());
        trace::follow(&span, held.iter().filter_map(Delivery::traceparent));
        let outcome = holding(&held, self.commit(&held, messages).instrument(span.clone())).await;
        if let Err(error) = &outcome {
            trace::mark_failed(&span, error);
        }
        for delivery in &held {
            match outcome {
                Ok(()) => delivery.acknowledge().await,
                Err(_) => delivery.release().await,
            }
        }
        outcome?;
        failpoint(&format!("{}.after_acknowledge", C::LANE)).map(|()| Flow::Continue)
    }
}

impl<C: Consumer> Consuming<C> {
    async fn commit(&self, held: &[Delivery], decoded: Vec<Result<C::Message>>) -> Result<()> {
        let (mut messages, mut unreadable) = (Vec::new(), Vec::new());
        for (delivery, message) in held.iter().zip(decoded) {
            match message {
                Ok(message) => messages.push(message),
                Err(error) => unreadable.push(DeadLetter {
                    lane: C::LANE.into(),
                    signature: None,
                    slot: None,
                    error,
                    payload: delivery.payload(),
                }),
            }
        }
        if !messages.is_empty() {
            self.consumer.commit(messages).await?;
        }
        if !unreadable.is_empty() {
            let mut commit = self.links.store.begin().await?;
            commit.insert_dead_letters(&unreadable).await?;
            between_failpoints("dead_letter", commit.finish()).await?;
            self.meter.count(Counter::DeadLetters, unreadable.len());
            tracing::warn!(lane = %C::LANE, count = unreadable.len(), "unreadable messages became dead letters");
        }
        failpoint(&format!("{}.before_acknowledge", C::LANE))
    }
}

/// Runs `work`, telling the server meanwhile that `held` are not forgotten.
async fn holding(held: &[Delivery], work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut work = pin!(timeout(COMMIT_DEADLINE, work));
    loop {
        if let Ok(outcome) = timeout(Delivery::PROGRESS_EVERY, &mut work).await {
            return outcome
                .map_err(|_| Code::StoreUnavailable.error("PostgreSQL stopped answering"))
                .flatten();
        }
        for delivery in held {
            delivery.progress().await;
        }
    }
}
