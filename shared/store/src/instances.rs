//! `ops.instances`: the latest snapshot of each running service, for `status`.

use serde_json::Value;
use slotkeep_model::Result;
use uuid::Uuid;

use crate::{Store, error::Coded};

impl Store {
    /// `snapshots` is a JSON array of objects that each have a `role`. Rows of dead processes go too.
    pub async fn report_instances(&self, process: Uuid, snapshots: Value) -> Result<()> {
        sqlx::query(
            "WITH dead AS (
                 DELETE FROM ops.instances WHERE process <> $1 AND seen_at < now() - interval '10 minutes'
             )
             INSERT INTO ops.instances (process, role, snapshot)
             SELECT $1, snapshot ->> 'role', snapshot FROM jsonb_array_elements($2) AS snapshot
             ON CONFLICT (process, role) DO UPDATE SET snapshot = excluded.snapshot, seen_at = now()",
        )
        .bind(process)
        .bind(snapshots)
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }

    pub async fn forget_instances(&self, process: Uuid) -> Result<()> {
        sqlx::query("DELETE FROM ops.instances WHERE process = $1")
            .bind(process)
            .execute(&self.pool)
            .await
            .coded()
            .map(drop)
    }

    /// The snapshots reported in the last few seconds.
    pub async fn running_instances(&self) -> Result<Vec<(Uuid, Value)>> {
        sqlx::query_as("SELECT process, snapshot FROM ops.instances WHERE seen_at > now() - interval '5 seconds' ORDER BY process")
            .fetch_all(self.begin_reading().await?.connection())
            .await
            .coded()
    }
}
