//! What the ledger guarantees to any processor. A new one is tested by passing it to [`conforms`].

#![allow(clippy::unwrap_used)]

use slotkeep_model::{Code, Result, document::Document, rpc_json::parse_transaction};
use slotkeep_private_servers::Postgres;
use slotkeep_simchain::{Block, Encoding, Traffic};
use slotkeep_store::{
    Commit, DEFAULT_PARTITION_SLOTS, NewTransaction, ProcessingState, RawTransaction, Schema, Store,
    TransactionId,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Attempts, Ledger, Processor};
use crate::core_processor::CoreProcessor;

/// `P` at another version, which may refuse one transaction after having written its rows.
#[derive(Clone)]
struct Variant<P> {
    processor: P,
    version: i32,
    refuses: Option<TransactionId>,
}

impl<P: Processor> Processor for Variant<P> {
    const STAGE: &str = P::STAGE;
    const NAME: &str = P::NAME;
    const REACHES: ProcessingState = P::REACHES;

    fn version(&self) -> i32 {
        self.version
    }

    async fn replace(
        &self,
        commit: &mut Commit,
        inputs: &[RawTransaction],
        attempts: &Attempts,
    ) -> Result<()> {
        self.processor.replace(commit, inputs, attempts).await?;
        if inputs.iter().any(|raw| Some(raw.id) == self.refuses) {
            return Err(Code::ExtractionFailed.error("refused"));
        }
        Ok(())
    }
}

struct Bench {
    store: Store,
    sql: PgConnection,
    block: Block,
    /// Of the block's transactions, which are stored without their logs.
    ids: Vec<TransactionId>,
}

fn document(block: &Block, index: usize) -> Document {
    parse_transaction(&block.transaction_json(index, Encoding::Base64).to_string(), None).unwrap().document
}

impl Bench {
    async fn new(url: &str) -> Self {
        let store = Store::open(url, DEFAULT_PARTITION_SLOTS).await.unwrap();
        let traffic = Traffic { transactions_per_block: 5, fee_only_percent: 0, ..Traffic::new(1) };
        let block = traffic.unbroken().block(1).unwrap();
        let mut partial = block.clone();
        let (mut commit, mut ids) = (store.begin().await.unwrap(), Vec::new());
        for index in 0..5 {
            partial.transactions[index].meta.as_mut().unwrap().log_messages = None;
            let document = document(&partial, index);
            let (signature, slot) = (document.signature(), document.slot());
            store.ensure_partitions(Schema::Raw, &[slot]).await.unwrap();
            let row = NewTransaction { signature, slot, tx_index: None, document: &document.pack().unwrap() };
            ids.extend(commit.insert_transactions(vec![row]).await.unwrap().into_values());
        }
        commit.finish().await.unwrap();
        Self { store, sql: PgConnection::connect(url).await.unwrap(), block, ids }
    }

    /// How many were done, skipped and failed.
    async fn process<P: Processor>(&self, processor: &P, force: bool) -> [usize; 3] {
        let ledger = Ledger::open(&self.store, processor.clone()).await.unwrap();
        let mut commit = self.store.begin().await.unwrap();
        let processed = ledger.process(&mut commit, self.ids.clone(), force).await.unwrap();
        commit.finish().await.unwrap();
        [processed.done.len(), processed.skipped, processed.failed.len()]
    }

    async fn enrich_first(&self) {
        let mut commit = self.store.begin().await.unwrap();
        let locked = commit.lock_transactions(&self.ids[..1]).await.unwrap();
        commit.replace_documents(&[(&locked[0], &document(&self.block, 0).pack().unwrap())]).await.unwrap();
        commit.finish().await.unwrap();
    }

    async fn number(&mut self, query: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(&mut self.sql).await.unwrap()
    }

    /// Those that have rows, those that have reached `P`'s state, and all their attempts.
    async fn totals<P: Processor>(&mut self, relation: &str) -> [i64; 3] {
        let reached =
            format!("SELECT count(*) FROM raw.transactions WHERE processing_state = '{}'", P::REACHES);
        [
            self.number(&format!("SELECT count(*) FROM {relation}")).await,
            self.number(&reached).await,
            self.number("SELECT coalesce(sum(attempt_count), 0) FROM ops.processing_ledger").await,
        ]
    }
}

/// `relation` has one row for each transaction that the processor has done.
async fn conforms<P: Processor>(make: impl Fn(&Store) -> P, relation: &str) {
    let dir = tempfile::tempdir().unwrap();
    let postgres = Postgres::start_throwaway(dir.path()).await.unwrap();
    let mut bench = Bench::new(&postgres.url().to_string()).await;
    let first = Variant { processor: make(&bench.store), version: 1, refuses: None };

    let mut unfinished = bench.store.begin().await.unwrap();
    let ledger = Ledger::open(&bench.store, first.clone()).await.unwrap();
    assert_eq!(ledger.process(&mut unfinished, bench.ids.clone(), false).await.unwrap().done.len(), 5);
    drop(unfinished);
    assert_eq!(bench.totals::<P>(relation).await, [0, 0, 0], "a rollback leaves nothing");

    let refusing = Variant { refuses: Some(bench.ids[2]), ..first.clone() };
    assert_eq!(bench.process(&refusing, false).await, [4, 0, 1], "a bad one fails alone");
    assert_eq!(bench.totals::<P>(relation).await, [4, 4, 5]);

    assert_eq!(bench.process(&first, false).await, [1, 4, 0], "only a success is skipped");
    assert_eq!(bench.process(&first, false).await, [0, 5, 0]);
    assert_eq!(bench.totals::<P>(relation).await, [5, 5, 6], "a skip is no attempt");

    assert_eq!(bench.process(&first, true).await, [5, 0, 0], "force turns the skip off");
    assert_eq!(bench.totals::<P>(relation).await, [5, 5, 11], "rows are replaced, not added");

    bench.enrich_first().await;
    assert_eq!(bench.process(&first, false).await, [1, 4, 0], "a new hash needs no force");

    let second = Variant { version: 2, ..first };
    assert_eq!(bench.process(&second, false).await, [5, 0, 0], "a new version needs no force");
    assert_eq!(bench.process(&second, false).await, [0, 5, 0]);
    assert_eq!(bench.totals::<P>(relation).await, [5, 5, 17]);
}

#[tokio::test]
async fn the_core_processor_conforms() {
    conforms(CoreProcessor::new, "core.transactions").await;
}
