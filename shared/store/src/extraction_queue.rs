//! `ops.extraction_queue`: the transactions that wait for extraction, batch by batch.

use std::time::Duration;

use slotkeep_model::{Result, parcel::BatchId};
use uuid::Uuid;

use crate::{Commit, Store, TransactionId, error::Coded};

pub struct Queued {
    /// The batch whose producer waits for these, if any does.
    pub batch: Option<BatchId>,
    pub transaction_ids: Vec<TransactionId>,
}

type QueuedRow = (Option<Uuid>, Option<i64>, Vec<TransactionId>);

fn queued((producer, sequence, transaction_ids): QueuedRow) -> Queued {
    Queued {
        batch: producer.zip(sequence).map(|(producer, sequence)| BatchId { producer, sequence }),
        transaction_ids,
    }
}

impl Commit {
    /// Returns the new rows' ids.
    pub async fn enqueue(&mut self, rows: &[Queued]) -> Result<Vec<i64>> {
        let mut ids = Vec::new();
        for row in rows.iter().filter(|row| !row.transaction_ids.is_empty()) {
            let insert = sqlx::query_scalar(
                "INSERT INTO ops.extraction_queue (producer, sequence, transaction_ids) VALUES ($1, $2, $3) RETURNING id",
            )
            .bind(row.batch.map(|batch| batch.producer))
            .bind(row.batch.map(|batch| batch.sequence))
            .bind(&row.transaction_ids);
            ids.push(insert.fetch_one(self.connection()).await.coded()?);
        }
        Ok(ids)
    }

    /// Takes those of the rows `ids` that nobody else has. They come back if this commit does not finish.
    pub async fn take_queued(&mut self, ids: &[i64]) -> Result<Vec<Queued>> {
        let rows = sqlx::query_as(
            "DELETE FROM ops.extraction_queue
             WHERE id = ANY (ARRAY(SELECT id FROM ops.extraction_queue WHERE id = ANY($1) FOR UPDATE SKIP LOCKED))
             RETURNING producer, sequence, transaction_ids",
        )
        .bind(ids)
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(rows.into_iter().map(queued).collect())
    }

    /// The oldest rows that have waited `age` and that nobody has, up to about `transactions` in all.
    pub async fn overdue(&mut self, age: Duration, transactions: usize) -> Result<Vec<i64>> {
        sqlx::query_scalar(
            "SELECT id FROM (
                 SELECT id, sum(size) OVER (ORDER BY id) - size AS before
                 FROM (SELECT id, cardinality(transaction_ids) AS size FROM ops.extraction_queue
                       WHERE created_at <= now() - $1 * interval '1 second'
                       ORDER BY id LIMIT 16 FOR UPDATE SKIP LOCKED) oldest
             ) sized
             WHERE before < $2",
        )
        .bind(age.as_secs_f64())
        .bind(i64::try_from(transactions).unwrap_or(i64::MAX))
        .fetch_all(self.connection())
        .await
        .coded()
    }
}

impl Store {
    /// The ids of the oldest and the newest row that wait.
    pub async fn queue_span(&self) -> Result<Option<(i64, i64)>> {
        let (oldest, newest): (Option<i64>, Option<i64>) =
            sqlx::query_as("SELECT min(id), max(id) FROM ops.extraction_queue")
                .fetch_one(&self.pool)
                .await
                .coded()?;
        Ok(oldest.zip(newest))
    }

    /// Waits until all that is queued for extraction now has left the queue.
    pub async fn extraction_caught_up(&self) -> Result<()> {
        let Some((_, newest)) = self.queue_span().await? else { return Ok(()) };
        while self.queue_span().await?.is_some_and(|(oldest, _)| oldest <= newest) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        Ok(())
    }
}
