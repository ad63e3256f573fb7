//! Stored transactions whose metadata lacks something that a node normally records.

use slotkeep_model::{Result, Slot, SlotSet, document::IncompleteDocuments};

use crate::{Store, column::Sql, error::Coded};

/// The count stops here: whole early epochs have no metadata.
const MAX_COUNTED_DOCUMENTS: i64 = 100_000;

impl Store {
    /// Counts them in `slots`, or in the whole store, whatever addresses they name. Purged ones are left out.
    pub async fn count_incomplete_documents(&self, slots: Option<&SlotSet>) -> Result<IncompleteDocuments> {
        let slots = slots.cloned().unwrap_or_else(|| (Slot::MIN..=Slot::MAX).into());
        let mut commit = self.begin().await?;
        let (count, first_slot, last_slot): (i64, Option<Sql<Slot>>, Option<Sql<Slot>>) = sqlx::query_as(
            "SELECT count(*), min(slot), max(slot) FROM (
                 SELECT slot FROM unnest($1) AS slots, LATERAL (
                     SELECT slot FROM raw.transactions
                     WHERE NOT is_complete AND retention_state <> 'purged' AND slot >= lower(slots) AND slot < upper(slots)
                     ORDER BY slot LIMIT $2
                 ) in_range LIMIT $2
             ) counted",
        )
        .bind(Sql(slots))
        .bind(MAX_COUNTED_DOCUMENTS)
        .fetch_one(commit.connection())
        .await
        .coded()?;
        commit.finish().await?;
        Ok(IncompleteDocuments {
            count: count.unsigned_abs(),
            is_truncated: count == MAX_COUNTED_DOCUMENTS,
            first_slot: first_slot.map(|slot| slot.0),
            last_slot: last_slot.map(|slot| slot.0),
        })
    }
}
