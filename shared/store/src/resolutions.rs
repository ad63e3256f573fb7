//! Reading the sides in `raw.conflicts`, and what a person decides about them.

use slotkeep_model::{Result, Signature, Slot, document::Document, observation::Time, proto::PackedDocument};
use sqlx::{FromRow, Row, postgres::PgRow, types::Json};

use crate::{
    Commit, ConflictLine, RawTransaction, Store,
    column::{Sql, column, integer},
    core_rows::bucket_of,
    error::Coded,
};

pub type ConflictId = i64;

/// The side that a row of `raw.conflicts` holds.
pub struct Side {
    pub id: ConflictId,
    /// `None` when the conflict is over a slot's block time.
    pub signature: Option<Signature>,
    pub field: String,
    pub slot: Slot,
    pub tx_index: Option<u32>,
    pub block_time: Option<Time>,
    pub content_hash: Option<Vec<u8>>,
    body: Option<Vec<u8>>,
    /// `rejected`, `taken` or `displaced`; `None` while the conflict is open.
    pub resolution: Option<String>,
}

impl Side {
    pub fn document(&self) -> Result<Option<Document>> {
        let packed = self.body.as_ref().zip(self.content_hash.as_ref());
        packed.map(|(body, hash)| Document::unpack(body, hash)).transpose()
    }
}

impl FromRow<'_, PgRow> for Side {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            signature: row.try_get::<Option<Sql<Signature>>, _>("signature")?.map(|signature| signature.0),
            field: row.try_get("field")?,
            slot: row.try_get::<Sql<Slot>, _>("slot")?.0,
            tx_index: row.try_get::<Option<i32>, _>("tx_index")?.map(i32::unsigned_abs),
            block_time: row.try_get::<Option<Sql<Time>>, _>("block_time")?.map(|time| time.0),
            content_hash: row.try_get("content_hash")?,
            body: row.try_get("body")?,
            resolution: row.try_get("resolution")?,
        })
    }
}

impl Store {
    /// The oldest open conflicts, or the oldest of all.
    pub async fn conflicts(&self, resolved_too: bool, limit: usize) -> Result<Vec<ConflictLine>> {
        let lines: Vec<Json<ConflictLine>> = sqlx::query_scalar(
            "SELECT to_json(line) FROM (
                 SELECT id, signature, field, slot, resolution, created_at, resolved_at FROM raw.conflicts
                 WHERE $1 OR resolution IS NULL ORDER BY id LIMIT $2
             ) line",
        )
        .bind(resolved_too)
        .bind(i64::try_from(limit).unwrap_or(i64::MAX))
        .fetch_all(&self.pool)
        .await
        .coded()?;
        Ok(lines.into_iter().map(|line| line.0).collect())
    }

    /// Keeps the stored side in the open conflict `id`, or in all. Returns how many those were.
    pub async fn reject_sides(&self, id: Option<ConflictId>) -> Result<u64> {
        let update = sqlx::query(
            "UPDATE raw.conflicts SET resolution = 'rejected', resolved_at = now()
             WHERE resolution IS NULL AND id BETWEEN coalesce($1, 0) AND coalesce($1, id)",
        );
        Ok(update.bind(id).execute(&self.pool).await.coded()?.rows_affected())
    }

    /// How many transactions of the conflicts `ids` could not be extracted.
    pub async fn failed_among(&self, ids: &[ConflictId]) -> Result<u64> {
        let count = sqlx::query_scalar(
            "SELECT count(*) FROM raw.transactions
             WHERE processing_state = 'failed'
               AND id IN (SELECT raw_transaction_id FROM raw.conflicts WHERE id = ANY($1))",
        );
        count.bind(ids).fetch_one(&self.pool).await.coded().map(i64::unsigned_abs)
    }
}

impl Commit {
    pub async fn side(&mut self, id: ConflictId) -> Result<Option<Side>> {
        let query = sqlx::query_as("SELECT * FROM raw.conflicts WHERE id = $1");
        query.bind(id).fetch_optional(self.connection()).await.coded()
    }

    /// The resolved sides of `signatures`, or the open ones.
    pub async fn sides_of(&mut self, signatures: &[Signature], resolved: bool) -> Result<Vec<Side>> {
        if signatures.is_empty() {
            return Ok(Vec::new());
        }
        sqlx::query_as(
            "SELECT * FROM raw.conflicts WHERE signature = ANY($1) AND (resolution IS NOT NULL) = $2",
        )
        .bind(column(signatures, |signature| Sql(*signature)))
        .bind(resolved)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    /// Waits for every writer of transactions and holds off the next. A repeat takes no row lock, and
    /// would otherwise file its observation under the slot that its transaction is leaving.
    pub async fn exclude_writers(&mut self) -> Result<()> {
        let lock = "SET LOCAL lock_timeout = '10s'; LOCK raw.transactions IN EXCLUSIVE MODE";
        sqlx::Executor::execute(self.connection(), lock).await.coded().map(drop)
    }

    /// Makes the stored side of locked `raw` a side of a resolved conflict, with its observations.
    pub async fn displace(
        &mut self,
        raw: &RawTransaction,
        document: &PackedDocument,
        field: &str,
    ) -> Result<()> {
        sqlx::query(
            "WITH lost AS (
                 DELETE FROM raw.matched_observations WHERE slot = $4 AND transaction_id = $1 RETURNING *
             ),
             refiled AS (
                 INSERT INTO raw.unmatched_observations (
                     observation_key, transaction_id, signature, slot, provenance_id, detected_at, received_at,
                     normalized_at, persisted_at, payload_size_bytes, source_payload_hash, status, error_code,
                     error_message)
                 SELECT observation_key, transaction_id, $2, slot, provenance_id, detected_at, received_at,
                        normalized_at, persisted_at, payload_size_bytes, source_payload_hash, 'conflict',
                        'content_conflict', 'see raw.conflicts'
                 FROM lost
                 ON CONFLICT DO NOTHING
             )
             INSERT INTO raw.conflicts AS c (
                 raw_transaction_id, signature, field, slot, tx_index, content_hash, body, observation_keys,
                 resolution, resolved_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, ARRAY(SELECT observation_key FROM lost), 'displaced', now())
             ON CONFLICT (signature, field, slot, tx_index, block_time, content_hash) DO UPDATE
             SET observation_keys = ARRAY(SELECT DISTINCT unnest(c.observation_keys || excluded.observation_keys)),
                 resolution = 'displaced', resolved_at = now()",
        )
        .bind(raw.id)
        .bind(Sql(raw.signature))
        .bind(field)
        .bind(Sql(raw.slot))
        .bind(raw.tx_index.map(integer))
        .bind(&document.content_hash[..])
        .bind(&document.body[..])
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Gives locked `raw` a document that contradicts its own. Nothing derived from the old one stays,
    /// since extraction counts on a transaction's slot and keys never changing.
    pub async fn overwrite(
        &mut self,
        raw: &RawTransaction,
        slot: Slot,
        document: &PackedDocument,
    ) -> Result<()> {
        self.unindex_addresses(raw).await?;
        self.delete_core_rows(std::slice::from_ref(raw), |_| true).await?;
        // A success for this very document, from before an earlier overwrite, would skip its extraction.
        sqlx::query(
            "WITH outdated AS (DELETE FROM raw.documents WHERE slot = $2 AND transaction_id = $1),
             void AS (DELETE FROM ops.ledger_entries WHERE transaction_id = $1 AND input_hash = $4)
             UPDATE raw.transactions SET slot = $3 WHERE id = $1",
        )
        .bind(raw.id)
        .bind(Sql(raw.slot))
        .bind(Sql(slot))
        .bind(&document.content_hash[..])
        .execute(self.connection())
        .await
        .coded()?;
        self.replace_documents(&[(&RawTransaction { slot, ..raw.clone() }, document)]).await
    }

    async fn unindex_addresses(&mut self, raw: &RawTransaction) -> Result<()> {
        sqlx::query(
            "WITH hashes AS (
                 SELECT core.address_hash(unnest(account_keys || other_programs)) AS hash
                 FROM core.transaction_rows WHERE slot = $2 AND transaction_id = $1
             ),
             emptied AS (
                 DELETE FROM core.address_index
                 WHERE slot = $3 AND address_hash = ANY (ARRAY(TABLE hashes)) AND transaction_ids <@ ARRAY[$1]
             )
             UPDATE core.address_index SET transaction_ids = array_remove(transaction_ids, $1)
             WHERE slot = $3 AND address_hash = ANY (ARRAY(TABLE hashes))
               AND $1 = ANY (transaction_ids) AND NOT transaction_ids <@ ARRAY[$1]",
        )
        .bind(raw.id)
        .bind(Sql(raw.slot))
        .bind(bucket_of(raw.slot.signed()))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Records that locked `raw`, now at `slot` and `tx_index`, is what `sides` said. Their observations
    /// become its own.
    pub async fn adopt(
        &mut self,
        raw: &RawTransaction,
        (slot, tx_index): (Slot, Option<u32>),
        sides: &[ConflictId],
    ) -> Result<()> {
        sqlx::query(
            "WITH placed AS (UPDATE raw.transactions SET tx_index = $3, updated_at = now() WHERE id = $1),
             taken AS (
                 UPDATE raw.conflicts SET resolution = 'taken', resolved_at = now() WHERE id = ANY($4)
                 RETURNING observation_keys
             ),
             won AS (
                 DELETE FROM raw.unmatched_observations
                 WHERE observation_key = ANY (ARRAY(SELECT unnest(observation_keys) FROM taken))
                 RETURNING *
             )
             INSERT INTO raw.matched_observations (
                 slot, transaction_id, provenance_id, detected_at, received_at, normalized_at, persisted_at,
                 observation_key, payload_size_bytes, source_payload_hash, status)
             SELECT $2, $1, provenance_id, detected_at, received_at, normalized_at, persisted_at,
                    observation_key, payload_size_bytes, source_payload_hash,
                    CASE row_number() OVER (ORDER BY persisted_at) WHEN 1 THEN 'inserted' ELSE 'already_present' END
             FROM won
             ON CONFLICT DO NOTHING",
        )
        .bind(raw.id)
        .bind(Sql(slot))
        .bind(tx_index.map(integer))
        .bind(sides)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Gives a slot the block time of `side`; the one that it had becomes a side of its own.
    pub async fn adopt_block_time(&mut self, side: &Side) -> Result<()> {
        sqlx::query(
            "WITH old AS (SELECT slot, block_time FROM raw.slots WHERE slot = $2 AND block_time <> $3 FOR UPDATE),
             displaced AS (
                 INSERT INTO raw.conflicts (field, slot, block_time, resolution, resolved_at)
                 SELECT 'block_time', slot, block_time, 'displaced', now() FROM old
                 ON CONFLICT (signature, field, slot, tx_index, block_time, content_hash) DO UPDATE
                 SET resolution = 'displaced', resolved_at = now()
             ),
             replaced AS (UPDATE raw.slots s SET block_time = $3 FROM old WHERE s.slot = old.slot)
             UPDATE raw.conflicts SET resolution = 'taken', resolved_at = now() WHERE id = $1",
        )
        .bind(side.id)
        .bind(Sql(side.slot))
        .bind(side.block_time.map(Sql))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
