//! Drives a processor: locks, skips what is current, records each attempt and moves the state.
//! Nothing here is particular to core.

use foldhash::HashMap;
use slotkeep_model::{Error, Result};
use slotkeep_runtime::{Counter, Meter};
use slotkeep_store::{
    Attempt, Commit, ProcessingState, ProcessorId, RawTransaction, RetentionState, Store, TransactionId,
    Write,
};

/// Bounds one savepoint's statements and its feed message. The processor bounds its own memory in bytes.
const TRANSACTIONS_PER_WRITE: usize = 1024;

/// How many attempts each transaction has had, if any.
pub(crate) type Attempts = HashMap<TransactionId, u32>;

/// A stage that derives rows from stored transactions.
pub(crate) trait Processor: Clone + Send + Sync + 'static {
    const STAGE: &str;
    const NAME: &str;
    /// The state of a transaction once this stage has succeeded.
    const REACHES: ProcessingState;

    fn version(&self) -> i32;

    /// Replaces the rows of `inputs`, which are locked. `attempts` leaves this one out.
    /// An error whose fate is `SetAside` is narrowed down to the inputs that cause it.
    fn replace(
        &self,
        commit: &mut Commit,
        inputs: &[RawTransaction],
        attempts: &Attempts,
    ) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone)]
pub(crate) struct Ledger<P> {
    processor: P,
    pub id: ProcessorId,
}

/// What became of some transactions.
#[derive(Default)]
pub(crate) struct Processed {
    pub done: Vec<RawTransaction>,
    pub skipped: usize,
    pub failed: Vec<(RawTransaction, Error)>,
    /// Left as they were, for want of a document. Those that are current and not forced are also `skipped`.
    pub purged: usize,
}

impl Processed {
    /// Counts and logs it, once it has committed.
    pub fn report(&self, meter: &Meter) {
        meter.add([
            (Counter::Extracted, self.done.len() as u64),
            (Counter::ExtractionsSkipped, self.skipped as u64),
            (Counter::ExtractionsFailed, self.failed.len() as u64),
        ]);
        for (raw, error) in &self.failed {
            tracing::warn!(signature = %raw.signature, code = %error.code, "could not be extracted: {}", error.message);
        }
    }
}

impl<P: Processor> Ledger<P> {
    pub async fn open(store: &Store, processor: P) -> Result<Self> {
        let id = store.register_processor(P::STAGE, P::NAME, processor.version()).await?;
        Ok(Self { processor, id })
    }

    /// Rows, ledger entries and states all become visible with `commit`. The locks that it takes keep
    /// each document as it was read until then.
    pub async fn process(
        &self,
        commit: &mut Commit,
        mut ids: Vec<TransactionId>,
        force: bool,
    ) -> Result<Processed> {
        ids.sort_unstable();
        ids.dedup();
        let (pass, mut processed) = (Pass { ledger: self, force }, Processed::default());
        for ids in ids.chunks(TRANSACTIONS_PER_WRITE) {
            let isolated = commit.isolate(&pass, ids).await?;
            for mut part in isolated.done {
                processed.done.append(&mut part.done);
                processed.skipped += part.skipped;
                processed.purged += part.purged;
            }
            for (id, error) in isolated.set_aside {
                let inputs = commit.lock_transactions(&[*id]).await?;
                commit
                    .record_attempt(Attempt {
                        processor: self.id,
                        inputs: &inputs,
                        error: Some(&error),
                        is_first: false,
                    })
                    .await?;
                commit.set_state(&[*id], ProcessingState::Failed, Some(&error.to_string())).await?;
                processed.failed.extend(inputs.into_iter().map(|raw| (raw, error.clone())));
            }
        }
        Ok(processed)
    }
}

struct Pass<'a, P> {
    ledger: &'a Ledger<P>,
    force: bool,
}

impl<P: Processor> Write for Pass<'_, P> {
    type Item = TransactionId;
    type Done = Processed;

    async fn write(&self, commit: &mut Commit, ids: &[TransactionId]) -> Result<Processed> {
        let Ledger { processor, id } = self.ledger;
        let locked = commit.lock_transactions(ids).await?;
        let is_purged = |raw: &RawTransaction| raw.retention_state == RetentionState::Purged;
        let purged = locked.iter().filter(|raw| is_purged(raw)).count();
        // Read after the lock, so that it shows what the last holder did.
        let entries = commit.ledger_entries(*id, ids).await?;
        let advancing: Vec<_> = locked
            .iter()
            .filter(|raw| !is_purged(raw) && raw.processing_state.precedes(P::REACHES))
            .map(|raw| raw.id)
            .collect();
        let is_current =
            |raw: &RawTransaction| entries.get(&raw.id).is_some_and(|entry| entry.is_current(*id, raw));
        let (mut done, skipped): (Vec<_>, Vec<_>) =
            locked.into_iter().partition(|raw| self.force || !is_current(raw));
        done.retain(|raw| !is_purged(raw));
        if !done.is_empty() {
            let attempts =
                entries.iter().map(|(id, entry)| (*id, entry.attempt_count.unsigned_abs())).collect();
            processor.replace(commit, &done, &attempts).await?;
            commit
                .record_attempt(Attempt {
                    processor: *id,
                    inputs: &done,
                    error: None,
                    is_first: entries.is_empty(),
                })
                .await?;
        }
        commit.set_state(&advancing, P::REACHES, None).await?;
        Ok(Processed { done, skipped: skipped.len(), failed: Vec::new(), purged })
    }
}

#[cfg(test)]
mod conformance;
