//! What each filter means.

use slotkeep_model::Result;

use super::{Selection, scan::Unread};
use crate::{
    Commit, RawTransaction, TransactionId,
    column::{Sql, column},
    error::Coded,
    transactions::select_raw,
};

/// Planned anew each time, so that the filters not given fold away. `OFFSET 0` holds each subquery
/// to a lookup of one transaction's rows.
const CHECK: &str = select_raw!(
    "FROM unnest($1) AS candidate (id)
     CROSS JOIN LATERAL (SELECT * FROM raw.transactions WHERE id = candidate.id OFFSET 0) t
     WHERE t.slot BETWEEN $2 AND $3
       AND ($4::text IS NULL OR strpos(t.signature, $4) > 0)
       AND (coalesce($5, $6) IS NULL OR
            (SELECT block_time FROM raw.slots WHERE slot = t.slot)
            BETWEEN coalesce($5, '-infinity') AND coalesce($6, 'infinity'))
       AND ($7::text IS NULL OR t.processing_state = $7)
       AND ($8::text IS NULL OR $8 = coalesce((
            SELECT status FROM ops.ledger_entries
            WHERE transaction_id = t.id AND processor_id = (SELECT id FROM ops.core_processor)
       ), 'not_started'))
       AND ($9::boolean IS NULL OR $9 = (
            SELECT success FROM core.transaction_rows WHERE slot = t.slot AND transaction_id = t.id))
       AND (cardinality($10::text[]) = 0
            OR $11 IN ('any', 'outer') AND $10 && ARRAY(
                SELECT program_id FROM core.instruction_rows WHERE slot = t.slot AND transaction_id = t.id)
            OR $11 IN ('any', 'inner') AND $10 && ARRAY(
                SELECT program_id FROM core.inner_instruction_rows WHERE slot = t.slot AND transaction_id = t.id)
            OR $11 IN ('any', 'logs') AND (
                SELECT $10 && ARRAY(SELECT core.logged_program(mark, account_keys, other_programs)
                                    FROM (SELECT DISTINCT unnest(log_marks) & 65535 AS mark) marks)
                FROM core.transaction_rows WHERE slot = t.slot AND transaction_id = t.id))
       AND (coalesce($12::text, $13::text) IS NULL OR EXISTS (
            SELECT FROM (SELECT mint, owner FROM core.balance_rows
                         WHERE slot = t.slot AND transaction_id = t.id OFFSET 0) changes
            WHERE ($12 IS NULL OR mint = $12) AND ($13 IS NULL OR owner = $13) OFFSET 0))
       AND ($14::text IS NULL OR (
            SELECT $14 = ANY (account_keys) FROM core.transaction_rows WHERE slot = t.slot AND transaction_id = t.id))"
);

impl Commit {
    /// Those of `ids` that lie in `slots` and pass every filter, in no order.
    pub(super) async fn check(
        &mut self,
        selection: &Selection,
        slots: Unread,
        mut ids: Vec<TransactionId>,
    ) -> Result<Vec<RawTransaction>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        ids.sort_unstable();
        ids.dedup();
        sqlx::query_as(CHECK)
            .bind(ids)
            .bind(slots.min)
            .bind(slots.max)
            .bind(&selection.signature_fragment)
            .bind(selection.since.map(Sql))
            .bind(selection.until.map(Sql))
            .bind(selection.state.map(<&str>::from))
            .bind(selection.ledger_status.map(<&str>::from))
            .bind(selection.success)
            .bind(column(&selection.programs, |program| Sql(*program)))
            .bind(<&str>::from(selection.scope))
            .bind(selection.mint.map(Sql))
            .bind(selection.owner.map(Sql))
            .bind(selection.account_key.map(Sql))
            .persistent(false)
            .fetch_all(self.connection())
            .await
            .coded()
    }
}
