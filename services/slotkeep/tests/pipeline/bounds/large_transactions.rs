//! Transactions of 600 kB, through every stage and command that reads documents or core rows.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::workload::{Metadata, TRANSACTIONS_PER_SLOT, send_transactions};
use crate::harness::{Bed, MEMORY_LIMIT_BYTES, run_with_limits};

const SMALL_RELATIONS: [&str; 6] = [
    "transactions",
    "core.transactions",
    "core.account_keys",
    "core.instructions",
    "core.inner_instructions",
    "core.balance_changes",
];

struct Scenario {
    bed: Bed,
    transaction_count: u64,
    metadata: Metadata,
    memory_limit_bytes: u64,
}

impl Scenario {
    async fn new(transaction_count: u64, metadata: Metadata) -> Self {
        Self { bed: Bed::new().await, transaction_count, metadata, memory_limit_bytes: MEMORY_LIMIT_BYTES }
    }

    /// For each step. It grows no faster than the job, and allows for a debug build on a loaded machine.
    fn get_timeout(&self) -> Duration {
        let millis_per_transaction = if matches!(self.metadata, Metadata::ShortLines) { 10_000 } else { 300 };
        Duration::from_secs(120) + Duration::from_millis(self.transaction_count * millis_per_transaction)
    }

    #[track_caller]
    fn assert_memory(&self, step: &str, peak_memory_bytes: u64) {
        assert!(peak_memory_bytes <= self.memory_limit_bytes, "{step} used {peak_memory_bytes} bytes");
    }

    /// Returns the JSON report, which an export to a device prints on standard error.
    async fn run_command(&self, args: &[&str]) -> Value {
        let measured = run_with_limits(self.bed.command(args).arg("--json"), self.get_timeout()).await;
        self.assert_memory(&args.join(" "), measured.peak_memory_bytes);
        let finished = measured.finished.ok();
        if args[0] == "export" {
            finished.stderr.lines().last().unwrap().parse().unwrap()
        } else {
            finished.json()
        }
    }

    async fn export_row_count(&self, source: [&str; 2], format: &str) -> Value {
        self.run_command(&["export", source[0], source[1], "--format", format, "-o", "/dev/null"]).await["rows"].take()
    }

    async fn ingest(&self) {
        let (bed, count, started_at) = (&self.bed, self.transaction_count, Instant::now());
        let raw_persist = bed.run(&["--role", "raw-persist"]).await;
        let ingestion = async {
            let inserted = send_transactions(bed, 0..count / 2, self.metadata).await.inserted;
            // A queue row that no hint names, which only the sweeper takes.
            bed.execute(
                "WITH hinted AS (DELETE FROM ops.extraction_queue RETURNING transaction_ids)
                 INSERT INTO ops.extraction_queue (transaction_ids)
                 SELECT array_agg(id) FROM hinted, unnest(transaction_ids) AS id",
            )
            .await;
            let core_extract = bed.run(&["--role", "core-extract"]).await;
            let inserted = inserted + send_transactions(bed, count / 2..count, self.metadata).await.inserted;
            assert_eq!(inserted.unsigned_abs(), count);
            while bed.count("ops.extraction_queue").await > 0 {
                sleep(Duration::from_millis(200)).await;
            }
            // Each of these small documents is merged with the large stored one.
            let merged = send_transactions(bed, 0..count, Metadata::Absent).await;
            assert_eq!(merged.already_present.unsigned_abs(), count);
            core_extract
        };
        let core_extract = timeout(self.get_timeout() * 2, ingestion).await.expect("ingestion timed out");
        println!("ingestion, by raw-persist and then core-extract: {:.1?}", started_at.elapsed());
        self.assert_memory("raw-persist", raw_persist.check_peak_memory());
        self.assert_memory("core-extract", core_extract.check_peak_memory());
        assert_eq!(bed.count("core.transactions").await.unsigned_abs(), count);
    }

    async fn verify(&self) {
        assert_eq!(self.run_command(&["verify"]).await["transactions"], self.transaction_count);
    }

    async fn read_documents(&self) {
        let replay = self.run_command(&["replay", "--slots", "0..999999", "--force"]).await;
        assert_eq!(replay["extracted"], self.transaction_count);
        self.verify().await;
        assert_eq!(
            self.export_row_count(["--relation", "transactions"], "jsonl").await,
            self.transaction_count
        );
    }

    async fn export_rows(&self, small_relations: &[&str]) {
        let line_count =
            &self.bed.rows("SELECT sum(cardinality(log_marks)) FROM core.transaction_rows").await[0];
        for format in ["csv", "jsonl", "parquet"] {
            assert_eq!(
                self.export_row_count(["--relation", "core.logs"], format).await.to_string(),
                *line_count
            );
            for relation in
                small_relations.iter().filter(|relation| (**relation, format) != ("transactions", "jsonl"))
            {
                let expected =
                    self.bed.count(&format!("core.{}", relation.trim_start_matches("core."))).await;
                assert_eq!(self.export_row_count(["--relation", relation], format).await, expected);
            }
        }
        let query = ["--query", "SELECT message FROM core.logs"];
        assert_eq!(self.export_row_count(query, "parquet").await.to_string(), *line_count);
    }

    /// Leaves the lower half of the slots archived, and the rest compacted.
    async fn pack_documents(&self) {
        let count = self.transaction_count;
        let compacted = self.run_command(&["retain", "--compact-before", "999999"]).await;
        assert_eq!(compacted["compacted"]["count"], count);
        let middle_slot = (count / 2 / TRANSACTIONS_PER_SLOT + 1).to_string();
        let archived =
            self.run_command(&["retain", "--archive-before", &middle_slot, "--archive-to", "cold"]).await;
        assert_eq!(archived["archived"]["count"], count / 2);
    }

    async fn remove_everything(&self) {
        // The first slot ends inside a pack, which is then written again.
        let purged = self.run_command(&["retain", "--purge-before", "2"]).await;
        assert_eq!(purged["purged"]["count"], TRANSACTIONS_PER_SLOT);
        let rules = ["--purge-before", "--drop-core-before", "--drop-observations-before"];
        let report =
            self.run_command(&["retain", rules[0], "999999", rules[1], "999999", rules[2], "999999"]).await;
        assert_eq!(report["purged"]["count"], self.transaction_count - TRANSACTIONS_PER_SLOT);
        assert_eq!(report["core_dropped"]["count"], self.transaction_count);
        assert_eq!(self.bed.count("raw.observations").await, 0);
    }

    async fn run_every_step(&self) {
        self.ingest().await;
        self.read_documents().await;
        self.export_rows(&SMALL_RELATIONS).await;
        self.pack_documents().await;
        self.read_documents().await;
        self.remove_everything().await;
    }
}

/// The documents take 180 MB, so with the 40 to 60 MB of an idle debug build, a step that holds them all fails.
#[tokio::test]
async fn no_step_holds_all_of_its_documents_in_memory() {
    let scenario =
        Scenario { memory_limit_bytes: 200_000_000, ..Scenario::new(300, Metadata::Compressible).await };
    scenario.ingest().await;
    scenario.export_rows(&[]).await;
    scenario.pack_documents().await;
    scenario.read_documents().await;
    scenario.remove_everything().await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn usual_size_compressible() {
    Scenario::new(1000, Metadata::Compressible).await.run_every_step().await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn usual_size_incompressible() {
    Scenario::new(1000, Metadata::Incompressible).await.run_every_step().await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn many_rows_from_each_transaction() {
    Scenario::new(40, Metadata::ShortLines).await.run_every_step().await;
}

#[tokio::test]
#[ignore = "takes up to an hour: ./dev bounds"]
async fn tenfold_size_compressible() {
    Scenario::new(10_000, Metadata::Compressible).await.run_every_step().await;
}
