//! The processor that turns canonical documents into core rows, and tells the feed of them.

use std::sync::Arc;

use slotkeep_model::{
    Code, Result,
    extract::{PROCESSOR_VERSION, extract},
};
use slotkeep_runtime::{failpoint, off_thread};
use slotkeep_store::{Commit, CoreRows, DocumentBatch, ProcessingState, RawTransaction, Schema, Store};
use tokio::sync::Semaphore;

use crate::{
    feed,
    ledger::{Attempts, Processor},
};

/// The decompressed size of the documents that all workers of a process extract and insert at one time.
const IN_FLIGHT_BYTES: u32 = 20 << 20;

#[derive(Clone)]
pub(crate) struct CoreProcessor {
    store: Store,
    in_flight_bytes: Arc<Semaphore>,
}

impl CoreProcessor {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), in_flight_bytes: Arc::new(Semaphore::new(IN_FLIGHT_BYTES as usize)) }
    }
}

impl Processor for CoreProcessor {
    const STAGE: &str = "core_extraction";
    const NAME: &str = "canonical_to_core";
    const REACHES: ProcessingState = ProcessingState::CoreExtracted;

    fn version(&self) -> i32 {
        PROCESSOR_VERSION
    }

    async fn replace(
        &self,
        commit: &mut Commit,
        inputs: &[RawTransaction],
        attempts: &Attempts,
    ) -> Result<()> {
        let mut inputs = inputs.to_vec();
        // The order of the tables' indexes.
        inputs.sort_unstable_by_key(|raw| (raw.slot, raw.id));
        self.store
            .ensure_partitions(Schema::Core, &inputs.iter().map(|raw| raw.slot).collect::<Vec<_>>())
            .await?;
        let indexed = Arc::new(commit.delete_core_rows(&inputs, |id| attempts.contains_key(&id)).await?);
        commit.add_to_outbox(&feed::message(&inputs, attempts)).await?;
        while let Some(DocumentBatch { transactions, documents, size_bytes }) =
            commit.take_document_batch(&mut inputs).await?
        {
            documents.check_archives()?;
            // Its holders wait for no row lock, so it cannot deadlock with the locks of `commit`.
            let permit_count = u32::try_from(size_bytes).unwrap_or(u32::MAX).min(IN_FLIGHT_BYTES);
            let _permit = self.in_flight_bytes.acquire_many(permit_count).await;
            let indexed = Arc::clone(&indexed);
            let rows = off_thread(Code::ExtractionFailed, move || {
                let mut rows = CoreRows::default();
                for raw in &transactions {
                    rows.add(
                        raw,
                        &extract(&documents.open(raw)?),
                        indexed.get(&raw.id).copied().unwrap_or(0),
                    );
                }
                Ok(rows.seal())
            });
            commit.insert_core_rows(&rows.await?).await?;
        }
        failpoint("core.after_inserts")
    }
}
