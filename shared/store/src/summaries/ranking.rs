//! The most frequent keys, and the counts of any one key.

use serde::Serialize;
use slotkeep_model::{Address, Result, Slot};
use sqlx::AssertSqlSafe;

use super::{Subject, mentions::COUNTS};
use crate::{Commit, column::Sql, error::Coded};

/// A store this small is counted while the caller waits, if the summaries have no whole answer.
const COUNTED_DIRECTLY_UP_TO: i64 = 20_000;

#[derive(Debug, sqlx::FromRow)]
pub struct KeyCounts {
    pub key: String,
    pub transactions: i64,
    /// For a program: its outer and inner instructions, and its log lines.
    pub occurrences: i64,
    pub outers: i64,
    pub inners: i64,
    pub min_slot: i64,
    pub max_slot: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Counted {
    Directly,
    FromSummaries,
}

#[derive(Debug)]
pub struct Ranking {
    /// By transactions, most first, then by key.
    pub rows: Vec<KeyCounts>,
    pub counted: Counted,
    /// The spans whose latest changes the counts leave out.
    pub outdated_spans: i64,
    /// A key in no more transactions than this may be missing although the limit had room for it.
    pub complete_above: i64,
}

impl Ranking {
    fn direct(rows: Vec<KeyCounts>) -> Self {
        Self { rows, counted: Counted::Directly, outdated_spans: 0, complete_above: 0 }
    }
}

impl Commit {
    /// The `limit` keys that occur in the most transactions.
    pub async fn ranking(&mut self, subject: Subject, limit: u16) -> Result<Ranking> {
        let summarised = self.summarised(subject, None, limit).await?;
        let is_whole = summarised.outdated_spans == 0 && summarised.complete_above == 0;
        if is_whole || !self.is_small().await? {
            return Ok(summarised);
        }
        let sql = format!(
            "SELECT m.key, {COUNTS} FROM {} WHERE m.key IS NOT NULL
             GROUP BY m.key ORDER BY transactions DESC, m.key LIMIT $1",
            subject.mentions()
        );
        self.run("SET LOCAL work_mem = '48MB'").await?;
        let rows = sqlx::query_as(AssertSqlSafe(sql)).bind(i64::from(limit)).fetch_all(self.connection());
        rows.await.coded().map(Ranking::direct)
    }

    /// One row if `key` occurs, however rarely.
    pub async fn counts_of(&mut self, subject: Subject, key: Address) -> Result<Ranking> {
        let summarised = self.summarised(subject, Some(key), 1).await?;
        if !summarised.rows.is_empty() && (summarised.outdated_spans == 0 || !self.is_small().await?) {
            return Ok(Ranking { complete_above: 0, ..summarised });
        }
        let sql = format!("SELECT m.key, {COUNTS} FROM {} GROUP BY m.key", subject.mentions_of_keys("true"));
        let rows = sqlx::query_as(AssertSqlSafe(sql))
            .bind([key.to_string()])
            .bind(Sql(Slot::MIN))
            .bind(Sql(Slot::MAX))
            .persistent(false)
            .fetch_all(self.connection());
        rows.await.coded().map(Ranking::direct)
    }

    async fn summarised(&mut self, subject: Subject, key: Option<Address>, limit: u16) -> Result<Ranking> {
        let rows: Vec<KeyCounts> = sqlx::query_as(
            "SELECT key, transactions, occurrences, outers, inners,
                    (SELECT min(min_slot) FROM ops.summary_counts WHERE key_id = k.id) AS min_slot,
                    (SELECT max(max_slot) FROM ops.summary_counts WHERE key_id = k.id) AS max_slot
             FROM (SELECT * FROM ops.summary_keys WHERE subject = $1 AND ($2::text IS NULL OR key = $2)
                   ORDER BY transactions DESC, key LIMIT $3) k
             ORDER BY transactions DESC, key",
        )
        .bind(<&str>::from(subject))
        .bind(key.map(|key| key.to_string()))
        .bind(i64::from(limit))
        .persistent(false)
        .fetch_all(self.connection())
        .await
        .coded()?;
        let (outdated_spans, untracked_most): (i64, i64) = sqlx::query_as(
            "SELECT (SELECT count(DISTINCT span) FROM ops.summary_marks),
                    (SELECT coalesce(sum(untracked_most), 0)::bigint FROM ops.summary_spans WHERE subject = $1)",
        )
        .bind(<&str>::from(subject))
        .fetch_one(self.connection())
        .await
        .coded()?;
        let outranks_the_untracked =
            rows.len() == usize::from(limit) && rows.iter().all(|row| row.transactions > untracked_most);
        let complete_above = if outranks_the_untracked { 0 } else { untracked_most };
        Ok(Ranking { rows, counted: Counted::FromSummaries, outdated_spans, complete_above })
    }

    async fn is_small(&mut self) -> Result<bool> {
        sqlx::query_scalar("SELECT NOT EXISTS (SELECT FROM core.transaction_rows OFFSET $1)")
            .bind(COUNTED_DIRECTLY_UP_TO)
            .fetch_one(self.connection())
            .await
            .coded()
    }
}
