//! The comparisons behind `slotkeep verify`.

use std::ops::Range;

use foldhash::HashSet;
use slotkeep_model::{Result, Signature};
use sqlx::AssertSqlSafe;

use crate::{
    Commit, CoreRows, RawTransaction, Store, TransactionId,
    column::{Sql, column, slot_bounds},
    copy::Rows,
    core_rows::{BUCKET_SLOTS, bucket_of},
    core_tables::CORE_TABLES,
    error::Coded,
    transactions::select_raw,
};

/// The tables outside core whose rows belong to a row of `raw.transactions`, and whether they repeat the slot.
const DEPENDENT_TABLES: [(&str, bool); 3] =
    [("raw.documents", true), ("raw.matched_observations", true), ("ops.ledger_entries", false)];

impl Store {
    /// How many rows of each table belong to no stored transaction.
    pub async fn orphans(&self) -> Result<Vec<(&'static str, i64)>> {
        let mut orphans = Vec::new();
        for (table, has_slot) in DEPENDENT_TABLES.into_iter().chain(CORE_TABLES.map(|table| (table, true))) {
            let same_slot = if has_slot { "AND t.slot = d.slot" } else { "" };
            let sql = format!(
                "SELECT count(*) FROM {table} d
                 WHERE NOT EXISTS (SELECT FROM raw.transactions t WHERE t.id = d.transaction_id {same_slot})"
            );
            orphans
                .push((table, sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&self.pool).await.coded()?));
        }
        Ok(orphans)
    }

    /// The whole buckets of the address index, from the one that starts at `slot`, that hold the next `count`
    /// transactions of core.
    pub async fn buckets_from(&self, slot: i64, count: i64) -> Result<Option<Range<i64>>> {
        let last: Option<i64> = sqlx::query_scalar(
            "SELECT max(slot) FROM (SELECT slot FROM core.transaction_rows WHERE slot >= $1 ORDER BY slot LIMIT $2) next",
        )
        .bind(slot)
        .bind(count)
        .fetch_one(&self.pool)
        .await
        .coded()?;
        Ok(last.map(|last| slot..bucket_of(last) + BUCKET_SLOTS))
    }

    /// The transactions of `buckets` that the address index does not list under each of their keys.
    /// A busy address has a row for each commit, so anything less than a bucket would read those many times.
    pub async fn unindexed(&self, buckets: Range<i64>) -> Result<Vec<Signature>> {
        let mut reading = self.begin_reading().await?;
        // Whatever the statistics say, as they may be from before the load.
        reading.run("SET LOCAL enable_nestloop = off").await?;
        let unindexed: Vec<Option<Sql<Signature>>> = sqlx::query_scalar(
            "SELECT (SELECT signature FROM raw.transactions WHERE id = r.transaction_id)
             FROM core.transaction_rows r
             LEFT JOIN (
                 SELECT slot, id, array_agg(address_hash) AS hashes
                 FROM (SELECT slot, address_hash, unnest(transaction_ids) AS id FROM core.address_index
                       WHERE slot >= $1 AND slot < $2) postings
                 GROUP BY id, slot
             ) listed ON listed.id = r.transaction_id AND listed.slot = r.slot / $3 * $3
             WHERE r.slot >= $1 AND r.slot < $2
               AND NOT ARRAY(SELECT core.address_hash(unnest(r.account_keys || r.other_programs)))
                       <@ coalesce(listed.hashes, '{}')",
        )
        .bind(buckets.start)
        .bind(buckets.end)
        .bind(BUCKET_SLOTS)
        .persistent(false)
        .fetch_all(reading.connection())
        .await
        .coded()?;
        reading.finish().await?;
        // One with no signature is an orphan.
        Ok(unindexed.into_iter().flatten().map(|signature| signature.0).collect())
    }
}

impl Commit {
    /// The next `count` transactions in the order of their ids.
    pub async fn transactions_after(&mut self, id: TransactionId, count: i64) -> Result<Vec<RawTransaction>> {
        sqlx::query_as(select_raw!("FROM raw.transactions t WHERE id > $1 ORDER BY id LIMIT $2"))
            .bind(id)
            .bind(count)
            .fetch_all(self.connection())
            .await
            .coded()
    }

    /// Those of `ids` that wait in the extraction queue.
    pub async fn queued_among(&mut self, ids: &[TransactionId]) -> Result<HashSet<TransactionId>> {
        if ids.is_empty() {
            return Ok(HashSet::default());
        }
        let queued: Vec<TransactionId> = sqlx::query_scalar(
            "SELECT unnest(transaction_ids) FROM ops.extraction_queue INTERSECT SELECT unnest($1)",
        )
        .bind(ids)
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(queued.into_iter().collect())
    }

    /// Each table in which one of the transactions `of` does not have exactly its `expected` rows.
    pub async fn core_differences(
        &mut self,
        of: &[RawTransaction],
        expected: &CoreRows,
    ) -> Result<Vec<(TransactionId, &'static str)>> {
        let (slots, ids) = (column(of, |raw| raw.slot.signed()), column(of, |raw| raw.id));
        let (min_slot, max_slot) = slot_bounds(&slots);
        let mut differences = Vec::new();
        for rows in expected.tables() {
            let (scratch, table, columns) =
                (self.copy_to_scratch(rows).await?, rows.table(), rows.column_list());
            let sql = format!(
                "WITH actual AS MATERIALIZED (
                     SELECT found.* FROM unnest($1, $2) AS wanted (at_slot, id)
                     CROSS JOIN LATERAL (
                         SELECT {columns} FROM {table}
                         WHERE slot = wanted.at_slot AND transaction_id = wanted.id AND slot BETWEEN $3 AND $4
                         OFFSET 0
                     ) found
                 )
                 SELECT DISTINCT transaction_id
                 FROM (SELECT *, 1 AS side FROM actual UNION ALL SELECT {columns}, -1 FROM {scratch}) both_sides
                 GROUP BY {columns}
                 HAVING sum(side) <> 0"
            );
            let query =
                sqlx::query_scalar(AssertSqlSafe(sql)).bind(&slots).bind(&ids).bind(min_slot).bind(max_slot);
            let differing: Vec<TransactionId> = query.fetch_all(self.connection()).await.coded()?;
            differences.extend(differing.into_iter().map(|id| (id, table)));
        }
        Ok(differences)
    }

    /// Makes `rows` the content of a temporary table, which is empty again when this commit ends.
    async fn copy_to_scratch(&mut self, rows: &Rows) -> Result<String> {
        let table = rows.table();
        let scratch = format!("pg_temp.expected_{}", table.replace('.', "_"));
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {scratch} (LIKE {table} INCLUDING ALL EXCLUDING INDEXES) ON COMMIT DELETE ROWS;
             TRUNCATE {scratch}"
        );
        sqlx::raw_sql(AssertSqlSafe(create)).execute(self.connection()).await.coded()?;
        self.copy_into(&scratch, rows).await?;
        Ok(scratch)
    }
}
