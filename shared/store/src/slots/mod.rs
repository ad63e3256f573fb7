//! `raw.slots`: block times, and the conflicts over them.

mod block_headers;

use std::collections::BTreeMap;

use slotkeep_model::{Result, Slot, observation::Time, parcel::BlockFacts};

use crate::{
    Commit, RawTransaction,
    column::{Sql, column},
    error::Coded,
};

impl Commit {
    /// Stores headers and rewards. A block time that contradicts the stored one goes to `raw.conflicts`;
    /// those slots and times are returned, unless a person has already decided against them.
    pub async fn record_blocks(&mut self, blocks: &[&BlockFacts]) -> Result<Vec<(Slot, Time)>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        self.upsert_block_headers(blocks).await?;
        self.insert_block_rewards(blocks).await?;
        let contradicting: Vec<(Sql<Slot>, Sql<Time>)> = sqlx::query_as(
            "WITH contradicting AS (
                 SELECT DISTINCT arrived.slot, arrived.block_time
                 FROM unnest($1, $2) AS arrived (slot, block_time)
                 JOIN raw.slots s ON s.slot = arrived.slot AND s.block_time <> arrived.block_time
             ),
             kept AS (
                 INSERT INTO raw.conflicts (field, slot, block_time)
                 SELECT 'block_time', slot, block_time FROM contradicting
                 ON CONFLICT DO NOTHING
             )
             SELECT slot, block_time FROM contradicting arrived
             WHERE NOT EXISTS (
                 SELECT FROM raw.conflicts c
                 WHERE c.signature IS NULL AND c.field = 'block_time' AND c.slot = arrived.slot
                   AND c.block_time = arrived.block_time AND c.resolution IS NOT NULL
             )",
        )
        .bind(column(blocks, |block| Sql(block.slot)))
        .bind(column(blocks, |block| block.block_time.map(Sql)))
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(contradicting.into_iter().map(|(slot, time)| (slot.0, time.0)).collect())
    }

    /// The block times that are known, of the slots of `of`.
    pub async fn block_times(&mut self, of: &[RawTransaction]) -> Result<BTreeMap<Slot, Time>> {
        let times: Vec<(Sql<Slot>, Sql<Time>)> = sqlx::query_as(
            "SELECT slot, block_time FROM raw.slots WHERE slot = ANY($1) AND block_time IS NOT NULL",
        )
        .bind(column(of, |raw| Sql(raw.slot)))
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(times.into_iter().map(|(slot, time)| (slot.0, time.0)).collect())
    }

    /// The last slot known to be earlier than `since`, and the first known to be later than `until`.
    pub async fn slots_around(
        &mut self,
        since: Option<Time>,
        until: Option<Time>,
    ) -> Result<(Option<Slot>, Option<Slot>)> {
        let (before, after): (Option<Sql<Slot>>, Option<Sql<Slot>>) = sqlx::query_as(
            "SELECT (SELECT slot FROM raw.slots WHERE block_time < $1 ORDER BY block_time DESC, slot DESC LIMIT 1),
                    (SELECT slot FROM raw.slots WHERE block_time > $2 ORDER BY block_time, slot LIMIT 1)",
        )
        .bind(since.map(Sql))
        .bind(until.map(Sql))
        .fetch_one(self.connection())
        .await
        .coded()?;
        Ok((before.map(|slot| slot.0), after.map(|slot| slot.0)))
    }

    pub async fn block_time(&mut self, slot: Slot) -> Result<Option<Time>> {
        let time: Option<Option<Sql<Time>>> =
            sqlx::query_scalar("SELECT block_time FROM raw.slots WHERE slot = $1")
                .bind(Sql(slot))
                .fetch_optional(self.connection())
                .await
                .coded()?;
        Ok(time.flatten().map(|time| time.0))
    }
}
