//! What a node tells of each signature in an address's history.

use slotkeep_model::{Result, Slot};

use crate::{
    Commit, RawTransaction,
    column::{Sql, column},
    error::Coded,
};

#[derive(sqlx::FromRow)]
pub struct SignatureEntry {
    #[sqlx(json(nullable))]
    pub error: Option<Box<serde_json::value::RawValue>>,
    /// The data of its outer instructions to the memo programs, in order.
    pub memos: Vec<Vec<u8>>,
}

impl Commit {
    /// One entry for each of `of`, in that order. They come from core, so no document is read.
    pub async fn signature_entries(
        &mut self,
        of: &[RawTransaction],
        memo_programs: &[&str],
    ) -> Result<Vec<SignatureEntry>> {
        sqlx::query_as(
            "SELECT (SELECT error FROM core.transaction_rows
                     WHERE slot = wanted.slot AND transaction_id = wanted.id) AS error,
                    ARRAY(SELECT c.data
                          FROM (SELECT program_id, calls FROM core.instruction_rows
                                WHERE slot = wanted.slot AND transaction_id = wanted.id OFFSET 0) called
                          CROSS JOIN LATERAL core.unpack_calls(calls) c
                          WHERE program_id = ANY($3)
                          ORDER BY c.outer_position) AS memos
             FROM unnest($1, $2) WITH ORDINALITY AS wanted (slot, id, n)
             ORDER BY n",
        )
        .bind(column(of, |raw| Sql(raw.slot)))
        .bind(column(of, |raw| raw.id))
        .bind(memo_programs)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    pub async fn highest_slot(&mut self) -> Result<Option<Slot>> {
        let slot: Option<Sql<Slot>> = sqlx::query_scalar("SELECT max(slot) FROM raw.transactions")
            .fetch_one(self.connection())
            .await
            .coded()?;
        Ok(slot.map(|slot| slot.0))
    }
}
