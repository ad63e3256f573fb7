//! One test's servers and folder, and ways to look into its database.

use std::{collections::BTreeSet, path::PathBuf};

use slotkeep_private_servers::{Nats, Postgres};
use slotkeep_simchain::{Block, Encoding};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::process::Command;

use super::{Finished, Running, eventually, process};

pub struct Bed {
    pub postgres: Postgres,
    pub nats: Nats,
    /// The working directory of its commands.
    pub dir: TempDir,
}

impl Bed {
    pub async fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let servers = dir.path().join("servers");
        let (postgres, nats) = tokio::join!(Postgres::start_throwaway(&servers), Nats::start(&servers));
        Self { postgres: postgres.unwrap(), nats: nats.unwrap(), dir }
    }

    /// `slotkeep` on this bed's servers, for a test that needs to set more.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = process::slotkeep(self.dir.path(), args);
        command.env("DATABASE_URL", self.postgres.url()).env("NATS_URL", self.nats.url());
        command
    }

    /// Runs a command to its end.
    pub async fn slotkeep(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.command(args)).await
    }

    /// Starts `slotkeep run` with `args`, and waits until it is ready.
    pub async fn run(&self, args: &[&str]) -> Running {
        Running::ready(self.command(&["run"]).args(args)).await
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Saves each block as `folder/SLOT.json`.
    pub fn write_blocks(&self, folder: &str, blocks: &[Block], encoding: Encoding) {
        for block in blocks {
            self.write(&format!("{folder}/{}.json", block.slot), block.to_json_text(encoding));
        }
    }

    /// Imports `blocks`, which must succeed.
    pub async fn import_blocks(&self, blocks: &[Block]) {
        let folder = format!("blocks-{}", uuid::Uuid::new_v4());
        self.write_blocks(&folder, blocks, Encoding::Base64);
        self.slotkeep(&["import", &folder]).await.ok();
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.postgres.url().to_string()).await.unwrap()
    }

    /// Runs one or more statements.
    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connect().await).await.unwrap();
    }

    /// The rows of a query, each as its values joined by `|`, with nothing for null.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        use sqlx::Row;
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.connect().await).await.unwrap();
        let text = |row: &sqlx::postgres::PgRow| {
            let values =
                (0..row.len()).map(|column| row.get_unchecked::<Option<&str>, _>(column).unwrap_or(""));
            values.collect::<Vec<_>>().join("|")
        };
        rows.iter().map(text).collect()
    }

    /// How many rows `FROM relation` gives; it may go on with `WHERE`.
    pub async fn count(&self, relation: &str) -> i64 {
        self.rows(&format!("SELECT count(*) FROM {relation}")).await[0].parse().unwrap()
    }

    /// Waits until `FROM relation` gives exactly `expected` rows.
    pub async fn wait_for_count(&self, relation: &str, expected: i64) {
        eventually(&format!("{relation} has {expected} rows"), async || {
            self.count(relation).await == expected
        })
        .await;
    }

    /// Waits until core holds each of `expected`, and checks that raw holds nothing else.
    pub async fn wait_for_exactly(&self, expected: impl IntoIterator<Item = impl ToString>) {
        let expected: BTreeSet<_> = expected.into_iter().map(|signature| signature.to_string()).collect();
        assert!(!expected.is_empty());
        let held = async |relation| {
            BTreeSet::from_iter(self.rows(&format!("SELECT signature FROM {relation}")).await)
        };
        eventually("core holds every expected signature", async || {
            held("core.transactions").await.is_superset(&expected)
        })
        .await;
        assert_eq!(held("raw.transactions").await, expected);
    }

    /// A hash of every row version in raw, core and the ledger, which any write changes.
    pub async fn fingerprint(&self) -> Vec<String> {
        let tables = "SELECT schemaname || '.' || tablename FROM pg_tables
                      WHERE schemaname IN ('raw', 'core') OR tablename = 'ledger_entries' ORDER BY 1";
        let mut hashes = Vec::new();
        for table in self.rows(tables).await {
            let hash =
                format!("SELECT '{table}', count(*), sum(hashtext(t.xmin::text || t::text)) FROM {table} t");
            hashes.extend(self.rows(&hash).await);
        }
        hashes
    }
}
