//! What core holds of some transactions, as the console's JSON. Amounts are text, so that none is rounded.

use serde_json::value::RawValue;
use slotkeep_model::{Code, Result, Signature};
use sqlx::types::Json;

use crate::{
    Commit, RawTransaction,
    column::{Sql, column},
    error::Coded,
};

const OUTLINES: &str = "
    SELECT coalesce(json_agg(line ORDER BY chosen.n), '[]')
    FROM unnest($1) WITH ORDINALITY AS chosen (id, n)
    CROSS JOIN LATERAL (
        SELECT t.signature, t.slot, t.tx_index, t.processing_state, t.retention_state,
               r.slot IS NOT NULL AS in_core, r.success,
               coalesce(e.status, 'not_started') AS ledger_status, e.processor_version,
               coalesce(e.attempt_count, 0) AS attempt_count,
               called.outer_instructions, called.inner_instructions, called.programs,
               greatest(t.updated_at, e.finished_at) AS updated_at
        FROM raw.transactions t
        LEFT JOIN LATERAL (
            SELECT slot, success FROM core.transaction_rows WHERE slot = t.slot AND transaction_id = t.id OFFSET 0
        ) r ON true
        LEFT JOIN LATERAL (
            SELECT * FROM ops.ledger_entries
            WHERE transaction_id = t.id AND processor_id = (SELECT id FROM ops.core_processor)
            OFFSET 0
        ) e ON true
        LEFT JOIN LATERAL (
            SELECT coalesce(sum(outers), 0) AS outer_instructions, coalesce(sum(inners), 0) AS inner_instructions,
                   count(DISTINCT program_id) AS programs
            FROM (SELECT program_id, cardinality(calls), 0 FROM core.instruction_rows
                  WHERE slot = t.slot AND transaction_id = t.id
                  UNION ALL
                  SELECT program_id, 0, cardinality(calls) FROM core.inner_instruction_rows
                  WHERE slot = t.slot AND transaction_id = t.id
            ) calls (program_id, outers, inners)
        ) called ON r.slot IS NOT NULL
        WHERE t.id = chosen.id
        OFFSET 0
    ) line";

const CONTENTS: &str = "
    SELECT CASE WHEN octet_length(rendered::text) <= $2 THEN rendered END FROM (SELECT to_json(contents) AS rendered FROM (
        SELECT version, success, error::text, fee::text, priority_fee::text, compute_units::text, fee_payer,
               is_vote, logs_truncated,
               ARRAY(SELECT to_json(line) FROM (
                   SELECT position, account_key, is_signer, is_writable, source
                   FROM core.account_keys WHERE signature = $1 ORDER BY position
               ) line) AS account_keys,
               ARRAY(SELECT to_json(line) FROM (
                   SELECT position AS outer_position, NULL AS inner_position, NULL AS parent_position,
                          program_id, accounts, encode(data, 'hex') AS data
                   FROM core.instructions WHERE signature = $1
                   UNION ALL
                   SELECT outer_position, position, parent_position, program_id, accounts, encode(data, 'hex')
                   FROM core.inner_instructions WHERE signature = $1
                   ORDER BY outer_position, inner_position NULLS FIRST
               ) line) AS instructions,
               ARRAY(SELECT to_json(line) FROM (
                   SELECT position, program_id, outer_position, inner_position, message
                   FROM core.logs WHERE signature = $1 ORDER BY position
               ) line) AS logs,
               ARRAY(SELECT to_json(line) FROM (
                   SELECT account_key, mint, owner, pre_owner, decimals,
                          pre_amount::text, post_amount::text, delta::text
                   FROM core.balance_changes WHERE signature = $1 ORDER BY mint NULLS FIRST, account_key
               ) line) AS balance_changes
        FROM core.transactions WHERE signature = $1
    ) contents OFFSET 0) sized";

impl Commit {
    /// An array with one line of states and counts for each of `transactions`, in their order.
    pub async fn outlines(&mut self, transactions: &[RawTransaction]) -> Result<Box<RawValue>> {
        self.look_up_by_key().await?;
        let query = sqlx::query_scalar(OUTLINES).bind(column(transactions, |raw| raw.id));
        let Json(lines) = query.fetch_one(self.connection()).await.coded()?;
        Ok(lines)
    }

    /// Every core row of one transaction, unless it has none. Fails with `too_large` past `max_bytes` of JSON.
    pub async fn core_contents(
        &mut self,
        signature: Signature,
        max_bytes: usize,
    ) -> Result<Option<Box<RawValue>>> {
        self.look_up_by_key().await?;
        let query = sqlx::query_scalar(CONTENTS)
            .bind(Sql(signature))
            .bind(i64::try_from(max_bytes).unwrap_or(i64::MAX));
        match query.fetch_optional(self.connection()).await.coded()? {
            Some(Some(Json(contents))) => Ok(Some(contents)),
            Some(None) => Err(Code::TooLarge.error(format!(
                "the transaction's core rows exceed {max_bytes} bytes as JSON: use `slotkeep export --signature`"
            ))),
            None => Ok(None),
        }
    }

    /// Planning these statements takes longer than running them, so one plan is kept, and held to the indexes.
    async fn look_up_by_key(&mut self) -> Result<()> {
        self.run(
            "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off;
             SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
             SET LOCAL max_parallel_workers_per_gather = 0",
        )
        .await
    }
}
