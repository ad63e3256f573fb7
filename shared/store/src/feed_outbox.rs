//! `ops.feed_outbox`: the messages of the `extracted` feed that are not published yet.
//!
//! A row is deleted once published, so one that commits late is never passed over.

use bytes::Bytes;
use slotkeep_model::Result;

use crate::{Commit, Store, error::Coded};

impl Commit {
    pub async fn add_to_outbox(&mut self, message: &[u8]) -> Result<()> {
        let insert = sqlx::query("INSERT INTO ops.feed_outbox (message) VALUES ($1)").bind(message);
        insert.execute(self.connection()).await.coded().map(drop)
    }

    /// Takes the oldest few messages up to the id `through` that nobody else has.
    /// They come back if this commit does not finish.
    pub async fn take_from_outbox(&mut self, through: i64) -> Result<Vec<Bytes>> {
        // Should a crash undo the deletion, they are only published again.
        sqlx::query("SET LOCAL synchronous_commit = off").execute(self.connection()).await.coded()?;
        let mut rows: Vec<(i64, Vec<u8>)> = sqlx::query_as(
            "DELETE FROM ops.feed_outbox
             WHERE id = ANY (ARRAY(
                 SELECT id FROM ops.feed_outbox WHERE id <= $1 ORDER BY id LIMIT 8 FOR UPDATE SKIP LOCKED
             ))
             RETURNING id, message",
        )
        .bind(through)
        .fetch_all(self.connection())
        .await
        .coded()?;
        rows.sort_unstable_by_key(|(id, _)| *id);
        Ok(rows.into_iter().map(|(_, message)| message.into()).collect())
    }
}

impl Store {
    pub async fn newest_in_outbox(&self) -> Result<Option<i64>> {
        sqlx::query_scalar("SELECT max(id) FROM ops.feed_outbox").fetch_one(&self.pool).await.coded()
    }

    /// Drops the oldest messages beyond `bytes`, and returns how many.
    pub async fn trim_outbox(&self, bytes: u64) -> Result<u64> {
        let trimmed = sqlx::query(
            "DELETE FROM ops.feed_outbox
             WHERE id <= (
                 SELECT max(id)
                 FROM (SELECT id, sum(octet_length(message)) OVER (ORDER BY id DESC) AS bytes FROM ops.feed_outbox) newer
                 WHERE bytes > $1
             )",
        )
        .bind(i64::try_from(bytes).unwrap_or(i64::MAX))
        .execute(&self.pool)
        .await
        .coded()?;
        Ok(trimmed.rows_affected())
    }
}
