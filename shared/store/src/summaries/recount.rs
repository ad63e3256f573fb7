//! Counts one span again from its core rows.
//!
//! Its marks are taken before its rows are read, so a change that comes too late leaves a mark.

use slotkeep_model::Result;
use sqlx::AssertSqlSafe;
use strum::IntoEnumIterator;

use super::{SPAN_BITS, Subject, mentions::COUNTS};
use crate::{Commit, error::Coded};

/// A key becomes tracked when it is among this many of the most frequent in a span, and occurs twice.
const TRACKED_PER_SPAN: i64 = 1000;
/// A span rests this many times as long as it took to count. Otherwise a trickle of transactions would have
/// the newest span counted again after each of them.
const REST_PER_WORK: f64 = 20.0;

impl Commit {
    /// `span` is from [`Commit::take_outdated_span`], in this commit.
    pub async fn recount_span(&mut self, span: i64) -> Result<()> {
        self.run("SET LOCAL work_mem = '48MB'; SET LOCAL max_parallel_workers_per_gather = 0").await?;
        sqlx::query(
            "WITH counts AS (DELETE FROM ops.summary_counts WHERE span = $1)
             DELETE FROM ops.summary_spans WHERE span = $1",
        )
        .bind(span)
        .execute(self.connection())
        .await
        .coded()?;
        for subject in Subject::iter() {
            let newly_tracked = self.count_span(subject, span).await?;
            if !subject.is_tracked_whole() && !newly_tracked.is_empty() {
                self.count_in_other_spans(subject, &newly_tracked, span).await?;
            }
            sqlx::query("DELETE FROM ops.summary_keys WHERE subject = $1 AND transactions = 0")
                .bind(<&str>::from(subject))
                .persistent(false)
                .execute(self.connection())
                .await
                .coded()?;
        }
        self.let_rest(span).await
    }

    async fn let_rest(&mut self, span: i64) -> Result<()> {
        sqlx::query(
            "UPDATE ops.summary_spans SET rests_until = now() + $2 * (clock_timestamp() - now())
             WHERE subject = 'account_key' AND span = $1",
        )
        .bind(span)
        .bind(REST_PER_WORK)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Returns the keys that are tracked from now on.
    async fn count_span(&mut self, subject: Subject, span: i64) -> Result<Vec<String>> {
        let mentions = subject.mentions_in("id BETWEEN $3 AND $4");
        let sql = format!(
            "WITH counted AS MATERIALIZED (
                 SELECT m.key, {COUNTS},
                        (SELECT id FROM ops.summary_keys WHERE subject = $1 AND key = m.key) AS key_id
                 FROM {mentions}
                 WHERE m.key IS NOT NULL
                 GROUP BY m.key
             ),
             bar AS MATERIALIZED (
                 SELECT CASE WHEN $5 THEN 0
                             ELSE coalesce((SELECT transactions FROM counted ORDER BY 1 DESC OFFSET $6 LIMIT 1), 1)
                        END AS untracked_most
             ),
             newcomer AS MATERIALIZED (
                 SELECT nextval('ops.summary_keys_id_seq') AS id, counted.*
                 FROM counted, bar
                 WHERE key_id IS NULL AND transactions > untracked_most
             ),
             new_keys AS (
                 INSERT INTO ops.summary_keys (id, subject, key) OVERRIDING SYSTEM VALUE
                 SELECT id, $1, key FROM newcomer
             ),
             new_counts AS (
                 INSERT INTO ops.summary_counts (span, key_id, transactions, occurrences, outers, inners, min_slot, max_slot)
                 SELECT $2, id, transactions, occurrences, outers, inners, min_slot, max_slot
                 FROM (SELECT key_id AS id, * FROM counted WHERE key_id IS NOT NULL UNION ALL TABLE newcomer) tracked
             ),
             new_span AS (
                 INSERT INTO ops.summary_spans (subject, span, untracked_most, min_slot, max_slot)
                 SELECT $1, $2, untracked_most, min(min_slot), max(max_slot) FROM counted, bar GROUP BY untracked_most
             )
             SELECT key FROM newcomer"
        );
        sqlx::query_scalar(AssertSqlSafe(sql))
            .bind(<&str>::from(subject))
            .bind(span)
            .bind(span << SPAN_BITS)
            .bind(((span + 1) << SPAN_BITS) - 1)
            .bind(subject.is_tracked_whole())
            .bind(TRACKED_PER_SPAN)
            .persistent(false)
            .fetch_all(self.connection())
            .await
            .coded()
    }

    /// These keys were rare in the spans counted before, so the indexes find them there cheaply.
    async fn count_in_other_spans(&mut self, subject: Subject, keys: &[String], span: i64) -> Result<()> {
        let (min_slot, max_slot): (Option<i64>, Option<i64>) = sqlx::query_as(
            "SELECT min(min_slot), max(max_slot) FROM ops.summary_spans WHERE subject = $1 AND span <> $2",
        )
        .bind(<&str>::from(subject))
        .bind(span)
        .fetch_one(self.connection())
        .await
        .coded()?;
        let Some((min_slot, max_slot)) = min_slot.zip(max_slot) else { return Ok(()) };
        // IS TRUE keeps the list of spans a hashed one, where a join would look each id up.
        let mentions = subject.mentions_of_keys(&format!(
            "(id >> {SPAN_BITS} IN (SELECT span FROM ops.summary_spans WHERE subject = $4 AND span <> $5)) IS TRUE"
        ));
        let sql = format!(
            "INSERT INTO ops.summary_counts (span, key_id, transactions, occurrences, outers, inners, min_slot, max_slot)
             SELECT m.transaction_id >> {SPAN_BITS},
                    (SELECT id FROM ops.summary_keys WHERE subject = $4 AND key = m.key), {COUNTS}
             FROM {mentions}
             GROUP BY 1, m.key"
        );
        sqlx::query(AssertSqlSafe(sql))
            .bind(keys)
            .bind(min_slot)
            .bind(max_slot)
            .bind(<&str>::from(subject))
            .bind(span)
            .persistent(false)
            .execute(self.connection())
            .await
            .coded()
            .map(drop)
    }
}
