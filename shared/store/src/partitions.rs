//! Slot partitions, made when the first row needs them.

use std::collections::BTreeSet;

use slotkeep_model::{Result, Slot};

use crate::{Store, error::Coded};

/// Raw and core have partitions of their own, as they have retentions of their own.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Schema {
    Raw,
    Core,
}

impl Store {
    /// Each partition is made in a short transaction of its own, so that a commit never holds DDL locks.
    pub async fn ensure_partitions(&self, schema: Schema, slots: &[Slot]) -> Result<()> {
        let span = self.identity().partition_slots;
        let first_slots: BTreeSet<i64> = slots.iter().map(|slot| slot.signed() / span * span).collect();
        for first_slot in first_slots {
            sqlx::query("SELECT ops.ensure_partitions($1, $2)")
                .bind(<&str>::from(schema))
                .bind(first_slot)
                .execute(&self.pool)
                .await
                .coded()?;
        }
        Ok(())
    }
}
