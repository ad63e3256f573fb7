//! The task behind a producer.
//!
//! Input: numbered batches, each holding its share of the window. Output: publishes, repeated for a
//! batch that has left its stream without a receipt. A batch is let go once PostgreSQL shows it
//! finished. The task ends with its last producer.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use slotkeep_bus::{Lane, Published};
use slotkeep_model::Result;
use slotkeep_runtime::{Counter, Meter, failpoint, pause_between_polls};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use uuid::Uuid;

use crate::{
    Links,
    producer::{Progress, Ticket, Until, WINDOW_BYTES},
};

/// Short, because an import's last wait and hydration's claims both last this long.
const POLL_EVERY: Duration = Duration::from_millis(15);
/// How often to make sure that the stream still has what has no receipt.
const AUDIT_EVERY: Duration = Duration::from_secs(2);
/// After this long without a receipt, the audit also checks that the consumer has not skipped the batch.
const RECEIPT_OVERDUE_AFTER: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(250);
const POLL_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Letter {
    pub sequence: i64,
    pub lane: Lane,
    pub payload: Bytes,
    pub traceparent: Option<String>,
    /// Lasts until the batch is finished.
    pub _span: tracing::Span,
    pub permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unsent,
    /// Unsent, and already counted as having waited for room.
    Refused,
    Sent {
        stream_sequence: u64,
        sent_at: Instant,
    },
    Stored,
}

pub(crate) struct Courier {
    producer: Uuid,
    name: String,
    links: Links,
    meter: Meter,
    until: Until,
    progress: watch::Sender<Progress>,
    open: BTreeMap<i64, (Letter, State)>,
    last_sequence: i64,
    next_poll: Instant,
    next_audit: Instant,
}

impl Courier {
    pub fn new(
        producer: Uuid,
        links: Links,
        meter: Meter,
        until: Until,
        progress: watch::Sender<Progress>,
    ) -> Self {
        let (name, now) = (format!("courier-{:08x}", producer.as_fields().0), Instant::now());
        meter.window(WINDOW_BYTES.cast_signed(), 0);
        Self {
            producer,
            name,
            links,
            meter,
            until,
            progress,
            open: BTreeMap::new(),
            last_sequence: 0,
            next_poll: now,
            next_audit: now + AUDIT_EVERY,
        }
    }

    pub async fn run(mut self, mut letters: mpsc::UnboundedReceiver<Letter>) {
        let mut arrived = Vec::new();
        loop {
            tokio::select! {
                count = letters.recv_many(&mut arrived, usize::MAX) => if count == 0 { return },
                () = sleep_until(self.next_poll), if !self.open.is_empty() => {}
            }
            for letter in arrived.drain(..) {
                self.meter.window(0, letter.permit.num_permits().cast_signed());
                self.last_sequence = letter.sequence;
                self.open.insert(letter.sequence, (letter, State::Unsent));
            }
            // Either server may be away while the other works.
            let (published, polled) = (self.publish().await, self.poll().await);
            match published.and(polled) {
                Err(error) if !self.open.is_empty() => {
                    self.meter.fault(&self.name, &error);
                    sleep(PAUSE_AFTER_FAULT).await;
                }
                _ => self.meter.recovered(&self.name),
            }
        }
    }

    async fn publish(&mut self) -> Result<()> {
        let mut full = Vec::new();
        for (letter, state) in self.open.values_mut() {
            if !matches!(state, State::Unsent | State::Refused) || full.contains(&letter.lane) {
                continue;
            }
            failpoint("batch.before_publish")?;
            let published = self
                .links
                .bus
                .publish(letter.lane, letter.payload.clone(), letter.traceparent.as_deref())
                .await?;
            failpoint("batch.after_publish")?;
            match published {
                Published::At { sequence } => {
                    *state = State::Sent { stream_sequence: sequence, sent_at: Instant::now() }
                }
                Published::Full => {
                    if std::mem::replace(state, State::Refused) == State::Unsent {
                        self.meter.count(Counter::BackpressureWaits, 1);
                    }
                    full.push(letter.lane);
                }
            }
        }
        Ok(())
    }

    async fn poll(&mut self) -> Result<()> {
        let now = Instant::now();
        let Some(&oldest) = self.open.keys().next().filter(|_| now >= self.next_poll) else { return Ok(()) };
        // The stream is read first: what had left it by then was committed before the receipts are read.
        let gone = if now >= self.next_audit { self.gone_from_streams().await } else { Ok(Vec::new()) };
        let Ok(receipts) = timeout(POLL_DEADLINE, self.links.store.receipts(self.producer, oldest)).await
        else {
            return Ok(());
        };
        // A long backlog moves slowly, and asking about it costs more.
        let usual = POLL_EVERY * u32::try_from(1 + self.open.len() / 64).unwrap_or(1);
        self.next_poll = now + pause_between_polls(usual, now.elapsed());
        let mut progress = *self.progress.borrow();
        for receipt in receipts? {
            let Some((letter, state)) = self.open.get_mut(&receipt.sequence) else { continue };
            *state = State::Stored;
            if self.until == Until::Stored || receipt.extracted {
                self.meter.window(0, -letter.permit.num_permits().cast_signed());
                self.open.remove(&receipt.sequence);
                progress.tally += receipt.tally;
            }
        }
        progress.finished = Ticket(self.open.keys().next().map_or(self.last_sequence, |oldest| oldest - 1));
        self.progress.send_replace(progress);
        for sequence in gone? {
            if let Some((_, state @ State::Sent { .. })) = self.open.get_mut(&sequence) {
                *state = State::Unsent;
                self.meter.count(Counter::BatchesResent, 1);
            }
        }
        Ok(())
    }

    /// The batches that were published and that their stream no longer holds, or will never deliver.
    async fn gone_from_streams(&mut self) -> Result<Vec<i64>> {
        self.next_audit = Instant::now() + AUDIT_EVERY;
        let mut gone = Vec::new();
        for lane in [Lane::Signal, Lane::Ingress] {
            let held = self.links.bus.backlog(lane).await?.sequences;
            let list_sent = || {
                self.open.values().filter_map(|(letter, state)| match *state {
                    State::Sent { stream_sequence, sent_at } if letter.lane == lane => {
                        Some((letter.sequence, stream_sequence, sent_at.elapsed() >= RECEIPT_OVERDUE_AFTER))
                    }
                    _ => None,
                })
            };
            let has_overdue = list_sent().any(|(_, _, is_overdue)| is_overdue);
            let passed = if has_overdue { self.links.bus.get_passed_sequence(lane).await? } else { 0 };
            let lost = list_sent().filter(|&(_, stream_sequence, is_overdue)| {
                !held.contains(&stream_sequence) || is_overdue && stream_sequence <= passed
            });
            gone.extend(lost.map(|(sequence, ..)| sequence));
        }
        Ok(gone)
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        let held: usize = self.open.values().map(|(letter, _)| letter.permit.num_permits()).sum();
        self.meter.window(-WINDOW_BYTES.cast_signed(), -held.cast_signed());
        self.meter.forget(&self.name);
    }
}
