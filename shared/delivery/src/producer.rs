//! The sending side: numbers batches, and holds each in a bounded window until it has its receipt.

use std::sync::Arc;

use slotkeep_bus::Lane;
use slotkeep_model::parcel::{BatchId, Parcel};
use slotkeep_runtime::{Counter, Meter, trace};
use slotkeep_store::Tally;
use tokio::sync::{Mutex, Semaphore, mpsc, watch};
use uuid::Uuid;

use crate::{
    Links,
    courier::{Courier, Letter},
};

/// Leaves room for headers within a NATS message of 1 MiB.
const MAX_BATCH_BYTES: usize = 1_000_000;
/// Enough to keep both stages behind it busy with full commits.
pub(crate) const WINDOW_BYTES: usize = 16 << 20;
/// A small batch takes up this much of the window, which bounds their number too.
const MIN_BATCH_WEIGHT: usize = 4096;

/// When a batch counts as finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// Its receipt is committed.
    Stored,
    /// Its transactions have been through core extraction too, which also keeps the sender to that pace.
    Extracted,
}

/// Stands for everything that a producer was given up to some point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(crate) i64);

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Batches finish in any order; this advances only over unbroken work.
    pub finished: Ticket,
    pub tally: Tally,
}

/// Clones share one window. Batches that are unfinished when the last clone goes are not sent again.
#[derive(Clone)]
pub struct Producer {
    id: Uuid,
    meter: Meter,
    window: Arc<Semaphore>,
    /// The last sequence given out; held while sending, so that a ticket covers all before it.
    last: Arc<Mutex<Ticket>>,
    outbox: mpsc::UnboundedSender<Letter>,
    progress: watch::Receiver<Progress>,
}

impl Producer {
    pub fn new(links: &Links, meter: &Meter, until: Until) -> Self {
        let id = Uuid::new_v4();
        let (outbox, letters) = mpsc::unbounded_channel();
        let (report, progress) = watch::channel(Progress::default());
        tokio::spawn(Courier::new(id, links.clone(), meter.clone(), until, report).run(letters));
        let window = Arc::new(Semaphore::new(WINDOW_BYTES));
        Self { id, meter: meter.clone(), window, last: Arc::default(), outbox, progress }
    }

    /// Sends signals to hydration and all else to ingress, waiting while the window is full.
    pub async fn send(&self, parcel: Parcel) -> Ticket {
        let (signals, sightings) =
            parcel.sightings.into_iter().partition(|sighting| sighting.outcome.is_none());
        let lanes = [
            (Lane::Ingress, Parcel { sightings, blocks: parcel.blocks }),
            (Lane::Signal, Parcel { sightings: signals, blocks: Vec::new() }),
        ];
        let mut last = self.last.lock().await;
        for (lane, parcel) in lanes {
            for part in parcel.split(MAX_BATCH_BYTES) {
                let sequence = last.0 + 1;
                let payload = part.encode(BatchId { producer: self.id, sequence });
                let weight =
                    u32::try_from(payload.len().clamp(MIN_BATCH_WEIGHT, WINDOW_BYTES)).unwrap_or(u32::MAX);
                if self.window.available_permits() < weight as usize {
                    self.meter.count(Counter::BackpressureWaits, 1);
                }
                let permit =
                    self.window.clone().acquire_many_owned(weight).await.expect("the window is never closed");
                let documents =
                    part.sightings.iter().filter(|sighting| sighting.document().is_some()).count();
                self.meter.add([
                    (Counter::Admitted, part.sightings.len() as u64),
                    (Counter::Canonicalised, documents as u64),
                ]);
                let span = tracing::debug_span!("produce", otel.name = format!("produce {lane}"), otel.kind = "producer", role = %self.meter.role(), sequence, sightings = part.sightings.len());
                let traceparent = span.in_scope(trace::current_parent);
                // The courier ends only after the last producer has gone.
                let _ =
                    self.outbox.send(Letter { sequence, lane, payload, traceparent, _span: span, permit });
                last.0 = sequence;
            }
        }
        *last
    }

    pub fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    pub fn is_finished(&self, ticket: Ticket) -> bool {
        self.progress().finished >= ticket
    }

    /// Waits, through any outage, until all that `ticket` stands for is finished.
    pub async fn finished(&self, ticket: Ticket) -> Progress {
        let mut progress = self.progress.clone();
        *progress
            .wait_for(|progress| progress.finished >= ticket)
            .await
            .expect("the courier outlives its producers")
    }

    /// Waits until everything sent so far is finished.
    pub async fn settle(&self) -> Progress {
        let last = *self.last.lock().await;
        self.finished(last).await
    }
}
