//! Recomputes hashes and core rows from raw, verifies signatures, and reports whatever differs. It changes
//! nothing, and is safe beside running services, as each chunk is read as it stood at one instant.

use std::{ops::Range, sync::Arc};

use foldhash::{HashMap, HashSet};
use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{once, select, try_unfold},
};
use slotkeep_model::{
    Code, Result, Signature, document::Document, extract::extract, signing::verify_signatures,
};
use slotkeep_runtime::{chunks_at_once, off_thread};
use slotkeep_store::{
    Commit, CoreRows, DocumentBatch, LedgerEntry, ProcessingState, ProcessorId, RawTransaction,
    RetentionState, Store, TransactionId,
};

use crate::{core_processor::CoreProcessor, ledger::Ledger};

const TRANSACTIONS_PER_CHUNK: i64 = 2000;
/// Decoded documents are held for batch verification until their encoded size reaches this.
const SIGNATURE_BATCH_BYTES: usize = 512 << 10;

const SIGNATURE_INVALID_DETAIL: &str = "its first signature does not verify, so the stored document is not what was \
    signed. To replace it, `slotkeep import` a node's getTransaction result for this signature, then run \
    `slotkeep conflicts resolve ID --take` on the resulting conflict";

#[derive(Debug, serde::Serialize)]
pub struct Anomaly {
    pub signature: Option<Signature>,
    pub kind: Kind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, serde::Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    DocumentCorrupt,
    SignatureInvalid,
    ArchiveUnavailable,
    ExtractionFailed,
    NotQueued,
    LedgerStale,
    CoreDiffers,
    OrphanRows,
}

#[derive(Debug, Default)]
pub struct Checked {
    pub transactions: usize,
    /// Still in the extraction queue, so only their documents were checked.
    pub awaiting_extraction: usize,
    pub anomalies: Vec<Anomaly>,
}

impl Checked {
    fn report(&mut self, raw: &RawTransaction, kind: Kind, detail: impl Into<String>) {
        self.anomalies.push(Anomaly { signature: Some(raw.signature), kind, detail: detail.into() });
    }

    /// Reports each of `documents` whose first signature is invalid, and empties the list.
    fn check_signatures(&mut self, documents: &mut Vec<Document>) {
        let results = verify_signatures(&Vec::from_iter(&*documents));
        let invalid = documents.drain(..).zip(results).filter(|(_, is_valid)| !is_valid);
        self.anomalies.extend(invalid.map(|(document, _)| Anomaly {
            signature: Some(document.signature()),
            kind: Kind::SignatureInvalid,
            detail: SIGNATURE_INVALID_DETAIL.into(),
        }));
    }
}

/// Checks the transactions and the address index side by side, and then looks for rows that belong to no transaction.
pub async fn verify(store: &Store) -> Result<impl Stream<Item = Result<Checked>>> {
    let processor = Ledger::open(store, CoreProcessor::new(store)).await?.id;
    let chunks = try_unfold(0, move |after| async move {
        let mut reading = store.begin_reading().await?;
        let chunk = reading.transactions_after(after, TRANSACTIONS_PER_CHUNK).await?;
        Ok(chunk.last().map(|raw| raw.id).map(|last| ((reading, chunk), last)))
    });
    let verifies_signatures = store.identity().network.verifies_signatures();
    let checks =
        chunks.map_ok(move |(reading, chunk)| spawned(check(reading, chunk, processor, verifies_signatures)));
    let buckets = try_unfold(0, move |slot| async move {
        let buckets = store.buckets_from(slot, TRANSACTIONS_PER_CHUNK).await?;
        Ok(buckets.map(|buckets| (buckets.clone(), buckets.end)))
    });
    let index_checks = buckets.map_ok(move |buckets| spawned(check_index(store.clone(), buckets)));
    let at_once = chunks_at_once();
    Ok(select(checks.try_buffered(at_once), index_checks.try_buffered(at_once)).chain(once(orphans(store))))
}

/// So that a reader who pauses, as a pager does, leaves no check halfway.
async fn spawned(check: impl Future<Output = Result<Checked>> + Send + 'static) -> Result<Checked> {
    tokio::spawn(check).await.map_err(|_| Code::RuntimeInvalid.error("a check panicked"))?
}

async fn check_index(store: Store, buckets: Range<i64>) -> Result<Checked> {
    let anomalies = store.unindexed(buckets).await?.into_iter().map(|signature| Anomaly {
        signature: Some(signature),
        kind: Kind::CoreDiffers,
        detail: "core.address_index does not list it under each of its keys".into(),
    });
    Ok(Checked { anomalies: anomalies.collect(), ..Checked::default() })
}

async fn orphans(store: &Store) -> Result<Checked> {
    let tables = store.orphans().await?.into_iter().filter(|(_, rows)| *rows > 0);
    let anomalies = tables.map(|(table, rows)| Anomaly {
        signature: None,
        kind: Kind::OrphanRows,
        detail: format!("{rows} rows of {table} belong to no stored transaction"),
    });
    Ok(Checked { anomalies: anomalies.collect(), ..Checked::default() })
}

async fn check(
    mut reading: Commit,
    mut chunk: Vec<RawTransaction>,
    processor: ProcessorId,
    verifies_signatures: bool,
) -> Result<Checked> {
    let mut checked = Checked { transactions: chunk.len(), ..Checked::default() };
    chunk.retain(|raw| raw.retention_state != RetentionState::Purged);
    let ids: Vec<_> = chunk.iter().map(|raw| raw.id).collect();
    let entries = reading.ledger_entries(processor, &ids).await?;
    let received = chunk.iter().filter(|raw| raw.processing_state == ProcessingState::Received);
    let queued = reading.queued_among(&received.map(|raw| raw.id).collect::<Vec<_>>()).await?;
    let context = Arc::new(ChunkContext { processor, verifies_signatures, entries, queued });

    while let Some(batch) = reading.take_document_batch(&mut chunk).await? {
        let context = Arc::clone(&context);
        let (comparable, expected);
        (checked, comparable, expected) = off_thread(Code::ExtractionFailed, move || {
            let (comparable, expected) = context.check_documents(batch, &mut checked);
            Ok((checked, comparable, expected))
        })
        .await?;
        for (id, table) in reading.core_differences(&comparable, &expected).await? {
            if let Ok(position) = comparable.binary_search_by_key(&id, |raw| raw.id) {
                let detail = format!("its rows in {table} are not what its document gives");
                checked.report(&comparable[position], Kind::CoreDiffers, detail);
            }
        }
    }
    reading.finish().await.map(|()| checked)
}

/// What the batches of one chunk are checked against.
struct ChunkContext {
    processor: ProcessorId,
    verifies_signatures: bool,
    entries: HashMap<TransactionId, LedgerEntry>,
    queued: HashSet<TransactionId>,
}

impl ChunkContext {
    /// Returns the transactions whose core rows can be compared, and the rows that they should have.
    fn check_documents(
        &self,
        batch: DocumentBatch,
        checked: &mut Checked,
    ) -> (Vec<RawTransaction>, CoreRows) {
        let (mut comparable, mut expected) = (Vec::new(), CoreRows::default());
        let (mut unverified, mut unverified_bytes) = (Vec::new(), 0);
        for raw in batch.transactions {
            let document = match batch.documents.open(&raw) {
                Ok(document) => document,
                Err(error) if error.code == Code::ArchiveUnavailable => {
                    checked.report(&raw, Kind::ArchiveUnavailable, error.message);
                    continue;
                }
                Err(error) => {
                    checked.report(&raw, Kind::DocumentCorrupt, error.message);
                    continue;
                }
            };
            unverified_bytes += batch.documents.get_size_bytes(&raw);
            let entry = self.entries.get(&raw.id);
            if self.queued.contains(&raw.id) {
                checked.awaiting_extraction += 1;
            } else if let Some((kind, detail)) = state_anomaly(&raw, entry, self.processor) {
                checked.report(&raw, kind, detail);
            } else {
                if !entry.is_some_and(|entry| entry.output_removed) {
                    expected.add(&raw, &extract(&document), 0);
                }
                comparable.push(raw);
            }
            unverified.extend(self.verifies_signatures.then_some(document));
            if unverified_bytes >= SIGNATURE_BATCH_BYTES {
                checked.check_signatures(&mut unverified);
                unverified_bytes = 0;
            }
        }
        checked.check_signatures(&mut unverified);
        (comparable, expected)
    }
}

/// Why a transaction that is not queued cannot be expected to have current core rows.
fn state_anomaly(
    raw: &RawTransaction,
    entry: Option<&LedgerEntry>,
    processor: ProcessorId,
) -> Option<(Kind, &'static str)> {
    match raw.processing_state {
        ProcessingState::Received => {
            Some((Kind::NotQueued, "it awaits extraction but is not queued: run `slotkeep replay --pending`"))
        }
        ProcessingState::Failed => Some((Kind::ExtractionFailed, "see its lifecycle_reason")),
        _ if entry.is_some_and(|entry| entry.output_removed || entry.is_current(processor, raw)) => None,
        _ => Some((Kind::LedgerStale, "the ledger has no success for its hash and this processor version")),
    }
}
