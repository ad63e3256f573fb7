//! The store's migrations, tables and campaigns, as JSON arrays for the console's overview.

use serde_json::value::RawValue;
use slotkeep_model::Result;
use sqlx::types::Json;

use crate::{Commit, error::Coded};

impl Commit {
    pub async fn migrations(&mut self) -> Result<Box<RawValue>> {
        self.json(
            "SELECT coalesce(json_agg(line ORDER BY version), '[]')
             FROM (SELECT version, description, installed_on, success FROM public.slotkeep_migrations) line",
        )
        .await
    }

    /// Largest first, each with its partitions and indexes. `rows` is PostgreSQL's running estimate.
    pub async fn table_sizes(&mut self) -> Result<Box<RawValue>> {
        self.json(
            "SELECT coalesce(json_agg(line ORDER BY bytes DESC, name), '[]')
             FROM (
                 SELECT coalesce(pg_partition_root(oid), oid)::regclass::text AS name,
                        sum(greatest(pg_stat_get_live_tuples(oid), 0)) AS rows,
                        coalesce(sum(pg_total_relation_size(oid)), 0) AS bytes,
                        coalesce(sum(pg_indexes_size(oid)), 0) AS index_bytes
                 FROM pg_class
                 WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('raw', 'core', 'ops', 'parts')
                 GROUP BY 1
             ) line",
        )
        .await
    }

    /// Those that are running, then the newest; twenty in all.
    pub async fn recent_campaigns(&mut self) -> Result<Box<RawValue>> {
        self.json(
            "SELECT coalesce(json_agg(line), '[]')
             FROM (
                 SELECT id, request ->> 'mode' AS mode, state, reason, selected, completed, extracted, skipped,
                        failed, created_at, ended_at
                 FROM ops.campaigns ORDER BY state = 'running' DESC, created_at DESC LIMIT 20
             ) line",
        )
        .await
    }

    async fn json(&mut self, sql: &'static str) -> Result<Box<RawValue>> {
        let Json(value) = sqlx::query_scalar(sql).fetch_one(self.connection()).await.coded()?;
        Ok(value)
    }
}
