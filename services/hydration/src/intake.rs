//! Input: signal batches. Output: one commit that makes each signal a durable task, merged with any
//! other for its transaction, and gives each batch its receipt. Acknowledged after that commit, so no
//! slow fetch ever holds a message.

use std::sync::Arc;

use bytes::Bytes;
use slotkeep_bus::Lane;
use slotkeep_delivery::{Consumer, unreceipted};
use slotkeep_model::{
    Code, Result,
    parcel::{BatchId, Parcel},
};
use slotkeep_runtime::{between_failpoints, trace};
use slotkeep_store::{Store, Tally};
use tokio::sync::Notify;

#[derive(Clone)]
pub(crate) struct Intake {
    pub store: Store,
    /// Spares this process's fetchers their next poll.
    pub arrived: Arc<Notify>,
}

impl Consumer for Intake {
    type Message = (BatchId, Parcel);

    const LANE: Lane = Lane::Signal;
    const TRANSACTIONS_PER_COMMIT: usize = 5000;

    fn decode(payload: Bytes) -> Result<Self::Message> {
        let (id, parcel) = Parcel::decode(payload)?;
        if !parcel.blocks.is_empty() || parcel.sightings.iter().any(|sighting| sighting.outcome.is_some()) {
            return Err(Code::MessageInvalid.error("a batch on the signal subject holds more than signals"));
        }
        Ok((id, parcel))
    }

    fn transactions((_, parcel): &Self::Message) -> usize {
        parcel.sightings.len()
    }

    async fn commit(&self, batches: Vec<Self::Message>) -> Result<()> {
        let mut commit = self.store.begin().await?;
        let batches = unreceipted(&mut commit, batches).await?;
        commit
            .insert_receipts(&batches.iter().map(|(id, _)| (*id, Tally::default())).collect::<Vec<_>>())
            .await?;
        let signals: Vec<_> = batches.into_iter().flat_map(|(_, parcel)| parcel.sightings).collect();
        commit.add_signals(&signals, trace::current_parent().as_deref()).await?;
        between_failpoints("signal", commit.finish()).await?;
        self.arrived.notify_waiters();
        Ok(())
    }
}
