//! How much disk a store takes for each transaction.

use anyhow::Result;
use serde::Serialize;

use crate::rig::Rig;

#[derive(Serialize)]
pub struct Disk {
    pub bytes_per_transaction: f64,
    pub relations: Vec<Relation>,
}

/// A table with its TOAST, or an index, summed over its partitions.
#[derive(Serialize, sqlx::FromRow)]
pub struct Relation {
    pub name: String,
    pub bytes_per_transaction: f64,
}

impl Disk {
    /// Counts every table and index but PostgreSQL's own, as they are, without a vacuum.
    pub async fn measure(rig: &Rig) -> Result<Self> {
        let relations: Vec<Relation> = sqlx::query_as(
            "SELECT coalesce(pg_partition_root(c.oid), c.oid)::regclass::text AS name,
                    sum(pg_table_size(c.oid))::float8 / (SELECT count(*) FROM raw.transactions) AS bytes_per_transaction
             FROM pg_class c
             JOIN pg_namespace n ON n.oid = c.relnamespace
             WHERE c.relkind IN ('r', 'i', 'm') AND n.nspname !~ '^(pg_|information_schema)'
             GROUP BY 1
             ORDER BY 1",
        )
        .fetch_all(&rig.database)
        .await?;
        let bytes_per_transaction = relations.iter().map(|relation| relation.bytes_per_transaction).sum();
        Ok(Self { bytes_per_transaction, relations })
    }
}
