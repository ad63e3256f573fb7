//! Input: hints that rows of the extraction queue are waiting. Output: one commit that takes those rows
//! and extracts their transactions. Acknowledged after that commit.

use bytes::Bytes;
use prost::Message;
use slotkeep_bus::Lane;
use slotkeep_delivery::Consumer;
use slotkeep_model::{Code, Result, proto::Stored};
use slotkeep_runtime::{Meter, between_failpoints};
use slotkeep_store::{Commit, Store};

use crate::{core_processor::CoreProcessor, ledger::Ledger};

#[derive(Clone)]
pub(crate) struct Live {
    pub store: Store,
    pub ledger: Ledger<CoreProcessor>,
    pub meter: Meter,
}

impl Consumer for Live {
    type Message = Stored;

    const LANE: Lane = Lane::Stored;
    const TRANSACTIONS_PER_COMMIT: usize = 2000;

    fn decode(payload: Bytes) -> Result<Stored> {
        Stored::decode(payload).map_err(|_| Code::MessageInvalid.error("the message is not a stored hint"))
    }

    fn transactions(hint: &Stored) -> usize {
        hint.transactions as usize
    }

    async fn commit(&self, hints: Vec<Stored>) -> Result<()> {
        let queue_ids: Vec<_> = hints.into_iter().flat_map(|hint| hint.queue_ids).collect();
        self.extract_queued(self.store.begin().await?, &queue_ids).await
    }
}

impl Live {
    /// Extracts those of the queue's rows that nobody else has, and finishes `commit`.
    pub async fn extract_queued(&self, mut commit: Commit, queue_ids: &[i64]) -> Result<()> {
        let queued = commit.take_queued(queue_ids).await?;
        let ids = queued.iter().flat_map(|row| row.transaction_ids.iter().copied()).collect();
        let processed = self.ledger.process(&mut commit, ids, false).await?;
        for row in &queued {
            let failures =
                processed.failed.iter().filter(|(raw, _)| row.transaction_ids.contains(&raw.id)).count();
            if let Some(batch) = row.batch.filter(|_| failures > 0) {
                commit.add_failures(batch, failures).await?;
            }
        }
        between_failpoints("stored", commit.finish()).await?;
        processed.report(&self.meter);
        Ok(())
    }
}
