//! The size and the replica count that were last asked of the streams.

use slotkeep_model::Result;

use crate::{Store, error::Coded};

impl Store {
    /// The bytes and the replicas, each if it was ever chosen.
    pub async fn stream_shape(&self) -> Result<(Option<u64>, Option<usize>)> {
        let (bytes, replicas): (Option<i64>, Option<i64>) =
            sqlx::query_as("SELECT stream_bytes, stream_replicas FROM ops.store")
                .fetch_one(&self.pool)
                .await
                .coded()?;
        Ok((bytes.map(i64::unsigned_abs), replicas.and_then(|replicas| replicas.try_into().ok())))
    }

    /// What is `None` stays as it is.
    pub async fn set_stream_shape(&self, bytes: Option<u64>, replicas: Option<usize>) -> Result<()> {
        sqlx::query(
            "UPDATE ops.store SET stream_bytes = coalesce($1, stream_bytes), stream_replicas = coalesce($2, stream_replicas)",
        )
        .bind(bytes.and_then(|bytes| i64::try_from(bytes).ok()))
        .bind(replicas.and_then(|replicas| i64::try_from(replicas).ok()))
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }
}
