//! Pulling no more than can be started, and acknowledging it.

use std::{future::pending, time::Duration};

use async_nats::{
    StatusCode, Subscriber,
    jetstream::{
        AckKind, Message,
        consumer::{PullConsumer, pull::BatchConfig},
    },
};
use bytes::Bytes;
use futures::StreamExt;
use slotkeep_model::{Code, Result};
use tokio::time::timeout;

use crate::{Bus, Lane, TRACEPARENT, streams::ACK_WAIT, unavailable};

/// A pull that outlived a restart of the server would wait for ever, so each one expires.
const PULL_EXPIRY: Duration = Duration::from_secs(2);
/// How much longer than that the server may take to answer.
const PULL_GRACE: Duration = Duration::from_secs(2);
const MAX_PULL_BYTES: usize = 4 << 20;

/// One worker's end of a lane. Nothing is fetched ahead, so no message ages in a buffer.
pub struct Inbox {
    bus: Bus,
    lane: Lane,
    consumer: Option<PullConsumer>,
}

pub struct Delivery(Message);

impl Bus {
    pub fn inbox(&self, lane: Lane) -> Inbox {
        Inbox { bus: self.clone(), lane, consumer: None }
    }
}

impl Inbox {
    /// Waits a little while for one message, or until `stop` completes.
    pub async fn next(&mut self, stop: impl Future<Output = ()>) -> Result<Option<Delivery>> {
        let request = BatchConfig { batch: 1, expires: Some(PULL_EXPIRY), ..Default::default() };
        Ok(self.pull(request, stop).await?.pop())
    }

    /// Up to `count` of the messages that are waiting now.
    pub async fn waiting(&mut self, count: usize) -> Result<Vec<Delivery>> {
        let request =
            BatchConfig { batch: count, no_wait: true, max_bytes: MAX_PULL_BYTES, ..Default::default() };
        self.pull(request, pending()).await
    }

    /// Any trouble leaves the consumer unbound, so that the next pull makes what is missing.
    async fn pull(&mut self, request: BatchConfig, stop: impl Future<Output = ()>) -> Result<Vec<Delivery>> {
        self.bus.check_connected()?;
        let consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => self.bus.ensure_consumer(self.lane).await?,
        };
        let (reply, count) = (self.bus.client.new_inbox(), request.batch);
        let mut replies = self.bus.client.subscribe(reply.clone()).await.map_err(unavailable("pulling"))?;
        consumer.request_batch(request, reply.into()).await.map_err(unavailable("pulling"))?;
        let mut deliveries = Vec::new();
        let ended = tokio::select! {
            ended = timeout(PULL_EXPIRY + PULL_GRACE, self.collect(&mut replies, count, &mut deliveries)) => {
                ended.map_err(unavailable("pulling")).flatten()
            }
            () = stop => {
                // What is already on its way is taken, not left to wait out its acknowledgement time.
                let _ = replies.drain().await;
                let _ = timeout(PULL_GRACE, self.collect(&mut replies, count, &mut deliveries)).await;
                Ok(())
            }
        };
        if ended.is_ok() {
            self.consumer = Some(consumer);
        }
        ended.or_else(|error| if deliveries.is_empty() { Err(error) } else { Ok(()) })?;
        Ok(deliveries)
    }

    async fn collect(&self, replies: &mut Subscriber, count: usize, into: &mut Vec<Delivery>) -> Result<()> {
        while into.len() < count
            && let Some(message) = replies.next().await
        {
            let over_bytes = message.description.as_deref().is_some_and(|text| text.contains("MaxBytes"));
            match message.status {
                None => into.push(Delivery(Message { message, context: self.bus.jetstream.clone() })),
                Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND) => break,
                Some(_) if over_bytes => break,
                Some(status) => {
                    return Err(Code::BusUnavailable.error(format!("NATS ended a pull with status {status}")));
                }
            }
        }
        Ok(())
    }
}

impl Delivery {
    /// How often to call [`Delivery::progress`] while working on it.
    pub const PROGRESS_EVERY: Duration = ACK_WAIT.checked_div(3).expect("3 is not 0");

    pub fn payload(&self) -> Bytes {
        self.0.payload.clone()
    }

    pub fn traceparent(&self) -> Option<&str> {
        Some(self.0.headers.as_ref()?.get(TRACEPARENT)?.as_str())
    }

    /// How many messages were waiting behind this one.
    pub fn behind(&self) -> usize {
        self.0.info().map_or(0, |info| usize::try_from(info.pending).unwrap_or(usize::MAX))
    }

    pub async fn acknowledge(&self) {
        self.reply(AckKind::Ack).await;
    }

    /// Hands it back, for this or another worker to take.
    pub async fn release(&self) {
        self.reply(AckKind::Nak(None)).await;
    }

    pub async fn progress(&self) {
        self.reply(AckKind::Progress).await;
    }

    /// A lost reply only makes the message come again, which is harmless.
    async fn reply(&self, kind: AckKind) {
        let _ = timeout(PULL_GRACE, self.0.ack_with(kind)).await;
    }
}
