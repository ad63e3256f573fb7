//! Inserting and deleting the core rows of transactions.

use foldhash::HashMap;
use slotkeep_model::Result;

use crate::{
    Commit, RawTransaction, SealedRows, TransactionId,
    column::{column, slot_bounds},
    error::Coded,
};

/// The tables whose rows belong to one transaction each.
pub(crate) const CORE_TABLES: [&str; 4] =
    ["core.transaction_rows", "core.instruction_rows", "core.inner_instruction_rows", "core.balance_rows"];

/// For each transaction that had core rows, how many of its keys the address index lists it under.
/// Keys only ever grow, when enrichment brings the loaded ones, so a replay adds nothing to the index.
pub type Indexed = HashMap<TransactionId, usize>;

impl Commit {
    pub async fn insert_core_rows(&mut self, sealed: &SealedRows) -> Result<()> {
        for table in sealed.rows.tables().into_iter().chain([&sealed.address_index]) {
            self.copy(table).await?;
        }
        Ok(())
    }

    /// Deletes the core rows of locked transactions. Those in `seen_before` are looked for in every table;
    /// the others only if they turn out to have a main row.
    pub async fn delete_core_rows(
        &mut self,
        of: &[RawTransaction],
        seen_before: impl Fn(TransactionId) -> bool + Send,
    ) -> Result<Indexed> {
        self.outdate_summaries(of).await?;
        let slots = column(of, |raw| raw.slot.signed());
        let (min_slot, max_slot) = slot_bounds(&slots);
        let deleted: Vec<(TransactionId, i32)> = sqlx::query_as(
            "DELETE FROM core.transaction_rows r USING unnest($1, $2) AS old (slot, id)
             WHERE r.slot = old.slot AND r.transaction_id = old.id AND r.slot BETWEEN $3 AND $4
             RETURNING r.transaction_id, cardinality(r.account_keys)",
        )
        .bind(slots)
        .bind(column(of, |raw| raw.id))
        .bind(min_slot)
        .bind(max_slot)
        .fetch_all(self.connection())
        .await
        .coded()?;
        let indexed: Indexed =
            deleted.into_iter().map(|(id, keys)| (id, keys.unsigned_abs() as usize)).collect();
        let old: Vec<_> =
            of.iter().filter(|raw| indexed.contains_key(&raw.id) || seen_before(raw.id)).collect();
        if old.is_empty() {
            return Ok(indexed);
        }
        sqlx::query(
            "WITH old AS (SELECT * FROM unnest($1, $2) AS old (slot, id)),
             instructions AS (
                 DELETE FROM core.instruction_rows r USING old
                 WHERE r.slot = old.slot AND r.transaction_id = old.id AND r.slot BETWEEN $3 AND $4
             ),
             inner_instructions AS (
                 DELETE FROM core.inner_instruction_rows r USING old
                 WHERE r.slot = old.slot AND r.transaction_id = old.id AND r.slot BETWEEN $3 AND $4
             )
             DELETE FROM core.balance_rows r USING old
             WHERE r.slot = old.slot AND r.transaction_id = old.id AND r.slot BETWEEN $3 AND $4",
        )
        .bind(column(&old, |raw| raw.slot.signed()))
        .bind(column(&old, |raw| raw.id))
        .bind(min_slot)
        .bind(max_slot)
        .execute(self.connection())
        .await
        .coded()?;
        Ok(indexed)
    }
}
