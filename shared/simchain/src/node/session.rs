//! One subscriber's stream, over either protocol: follows the chain, pings, and applies faults.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::faults::{Event, Faults, Topic, struck};
use super::socket::Link;
use super::state::State;
use crate::{Break, Edit, Fault, Prepared, Update};

/// How many frames may wait for a slow reader, besides those in the transport's buffers.
pub const QUEUED_FRAMES: usize = 256;
/// Lets the updates before a break reach the socket, which the transport gives no way to await.
const FLUSH_GRACE: Duration = Duration::from_millis(100);

pub trait Protocol {
    type Request;
    type Frame;
    /// Whatever `render` needs to know about a planned update.
    type Detail;

    /// Takes a client's request, and starts the cursor if it subscribes.
    async fn answer(&mut self, request: Self::Request, cursor: &mut Cursor) -> Option<Self::Frame>;
    /// The updates that the subscriptions call for, in order.
    fn plan(&self, prepared: &Prepared) -> Vec<Planned<Self::Detail>>;
    fn render(&self, prepared: &Prepared, planned: &Planned<Self::Detail>, faults: &Faults) -> Self::Frame;
    fn ping(&self) -> Self::Frame;
    /// The last frame of a stream that ends, cleanly or as lagged.
    fn farewell(&self, lagged: bool) -> Option<Self::Frame>;
}

pub struct Planned<Detail> {
    pub kind: Update,
    /// The position of the transaction, if the update is about one.
    pub index: Option<usize>,
    pub detail: Detail,
}

/// A subscriber's place in the chain.
#[derive(Default)]
pub struct Cursor {
    /// `None` until the client subscribes.
    next_slot: Option<u64>,
    /// Being behind counts as lag only from here, so that a replay does not.
    first_live_slot: u64,
}

impl Cursor {
    /// Starts after the node's tip, unless already started; or goes back to `replay_from`.
    pub fn start(&mut self, state: &State, replay_from: Option<u64>) {
        self.first_live_slot = state.tip_block().map_or(0, |tip| tip.slot + 1);
        let live = self.next_slot.unwrap_or(self.first_live_slot);
        self.next_slot = Some(replay_from.map_or(live, |slot| slot.min(live)));
    }

    /// Waits for the next block, or for the reader to be too far behind. Safe to cancel.
    async fn next(&mut self, state: &State) -> Result<Arc<Prepared>, Break> {
        let Some(next_slot) = &mut self.next_slot else { return std::future::pending().await };
        loop {
            let (published, mut settings) = (state.chain.changed(), state.settings.subscribe());
            let slot =
                state.chain.slot_from(state.first_slot().max(*next_slot)).filter(|slot| state.has(*slot));
            if let Some(prepared) = slot.and_then(|slot| state.chain.prepared(slot)) {
                let slot = prepared.block.slot;
                *next_slot = slot + 1;
                let lag = state.tip().saturating_sub(slot.max(self.first_live_slot));
                let limit = state.setting(|settings| settings.max_reader_lag_slots);
                return if limit.is_some_and(|limit| lag > limit) {
                    Err(Break::Lagged)
                } else {
                    Ok(prepared)
                };
            }
            tokio::select! {
                () = published => {}
                _ = settings.changed() => {}
            }
        }
    }
}

struct Session<'a, P: Protocol> {
    protocol: P,
    state: &'a State,
    frames: &'a mpsc::Sender<P::Frame>,
    cursor: Cursor,
    stalled: bool,
}

/// Serves one stream until it breaks, `requests` end, or nobody takes `frames`.
pub async fn run<P: Protocol>(
    protocol: P,
    state: &State,
    link: &Link,
    mut requests: impl Stream<Item = P::Request> + Unpin,
    frames: mpsc::Sender<P::Frame>,
) {
    let mut interruptions = state.interruptions.subscribe();
    let mut session = Session { protocol, state, frames: &frames, cursor: Cursor::default(), stalled: false };
    loop {
        let how = tokio::select! {
            biased;
            () = frames.closed() => return,
            Ok(how) = interruptions.recv() => how,
            how = session.follow(&mut requests) => how,
        };
        match how {
            Break::Stall => session.stalled = true,
            Break::Silence => {
                link.silence.cancel();
                session.stalled = true;
            }
            Break::Disconnect => {
                link.cut.cancel();
                // Ending the stream before the socket is gone could pass for a clean end.
                return frames.closed().await;
            }
            Break::End | Break::Lagged => {
                return session.send(session.protocol.farewell(how == Break::Lagged)).await;
            }
        }
    }
}

impl<P: Protocol> Session<'_, P> {
    async fn follow(&mut self, requests: &mut (impl Stream<Item = P::Request> + Unpin)) -> Break {
        let mut last_ping = Instant::now();
        loop {
            let ping_interval = self.state.setting(|settings| settings.ping_interval);
            tokio::select! {
                biased;
                request = requests.next() => {
                    let Some(request) = request else { return Break::End };
                    let reply = self.protocol.answer(request, &mut self.cursor).await;
                    self.send(reply).await;
                }
                () = sleep_until(last_ping + ping_interval) => {
                    self.send(Some(self.protocol.ping())).await;
                    last_ping = Instant::now();
                }
                next = self.cursor.next(self.state), if !self.stalled => {
                    if let Err(how) = async { self.send_block(&*next?).await }.await {
                        sleep(FLUSH_GRACE).await;
                        return how;
                    }
                }
            }
        }
    }

    async fn send_block(&self, prepared: &Prepared) -> Result<(), Break> {
        let block = &prepared.block;
        for planned in self.protocol.plan(prepared) {
            let transaction = planned.index.and_then(|index| block.transactions.get(index));
            let signature = transaction.map(|transaction| transaction.signature());
            let event = Event { topic: Topic::Update(planned.kind), slot: Some(block.slot), signature };
            let faults = self.state.faults(&event);
            faults.hold_up().await;
            let mut phantoms = 0;
            for fault in &faults.0 {
                match fault {
                    Fault::Break(how) => return Err(*how),
                    Fault::Phantoms(count) if transaction.is_some() => phantoms += count,
                    _ => {}
                }
            }
            if !struck!(faults, Fault::Omit) {
                self.send(Some(self.protocol.render(prepared, &planned, &faults))).await;
            }
            for number in 0..phantoms {
                let rename = Edit::with(move |real| real.signatures[0] = real.signature().phantom(number));
                let faults = Faults(vec![Fault::Edit(rename)]);
                self.send(Some(self.protocol.render(prepared, &planned, &faults))).await;
            }
        }
        Ok(())
    }

    async fn send(&self, frame: Option<P::Frame>) {
        if let Some(frame) = frame {
            // `run` notices a reader that has left.
            self.frames.send(frame).await.ok();
        }
    }
}
