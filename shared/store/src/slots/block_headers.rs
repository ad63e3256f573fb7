//! The header columns of `raw.slots`, and `raw.block_rewards`.

use std::{collections::BTreeMap, ops::RangeInclusive};

use slotkeep_model::{Address, Blockhash, Result, Slot, block::BlockFacts};

use crate::{
    Commit, Store,
    column::{Sql, column, integer},
    error::Coded,
};

/// The stored identity of a block.
#[derive(Clone, Copy, Debug)]
pub struct StoredHeader {
    pub blockhash: Blockhash,
    pub transaction_count: Option<u32>,
}

/// One header for each slot of `blocks`, by the rule that the upsert applies to the stored one.
fn merge_by_slot(blocks: &[&BlockFacts]) -> Vec<(BlockFacts, Option<u32>)> {
    let mut ordered = blocks.to_vec();
    ordered.sort_by_key(|block| !block.is_proven);
    let mut by_slot = BTreeMap::new();
    for block in ordered {
        let (known, reward_count) =
            by_slot.entry(block.slot).or_insert_with(|| (BlockFacts { rewards: None, ..*block }, None));
        known.block_time = known.block_time.or(block.block_time);
        if known.blockhash.zip(block.blockhash).is_none_or(|(known, other)| known == other) {
            known.parent_slot = known.parent_slot.or(block.parent_slot);
            known.blockhash = known.blockhash.or(block.blockhash);
            known.previous_blockhash = known.previous_blockhash.or(block.previous_blockhash);
            known.block_height = known.block_height.or(block.block_height);
            known.transaction_count = known.transaction_count.max(block.transaction_count);
            *reward_count = (*reward_count).max(block.rewards.as_ref().map(|rewards| rewards.total_count));
        }
    }
    by_slot.into_values().collect()
}

impl Commit {
    /// Fills in unknown fields, unless the stored blockhash differs. Counts only rise, because a saved block
    /// may have been trimmed. A proven header replaces the stored one.
    pub(crate) async fn upsert_block_headers(&mut self, blocks: &[&BlockFacts]) -> Result<()> {
        let headers = merge_by_slot(blocks);
        let proven: Vec<_> =
            headers.iter().map(|(header, _)| header).filter(|header| header.is_proven).collect();
        sqlx::query(
            "INSERT INTO raw.slots AS s (
                 slot, parent_slot, block_time, blockhash, previous_blockhash, block_height, transaction_count,
                 reward_count)
             SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (slot) DO UPDATE
             SET (parent_slot, block_time, blockhash, previous_blockhash, block_height, transaction_count, reward_count)
               = (SELECT parent_slot, block_time, blockhash, previous_blockhash, block_height, transaction_count,
                         reward_count
                  FROM ops.merge_block_headers(s, excluded, s.slot = ANY($9)))
             WHERE s IS DISTINCT FROM ops.merge_block_headers(s, excluded, s.slot = ANY($9))",
        )
        .bind(column(&headers, |(header, _)| Sql(header.slot)))
        .bind(column(&headers, |(header, _)| header.parent_slot.map(Sql)))
        .bind(column(&headers, |(header, _)| header.block_time.map(Sql)))
        .bind(column(&headers, |(header, _)| header.blockhash.map(Sql)))
        .bind(column(&headers, |(header, _)| header.previous_blockhash.map(Sql)))
        .bind(column(&headers, |(header, _)| header.block_height.map(i64::from)))
        .bind(column(&headers, |(header, _)| header.transaction_count.map(integer)))
        .bind(column(&headers, |(_, reward_count)| reward_count.map(integer)))
        .bind(column(&proven, |header| Sql(header.slot)))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Takes the rewards that belong to the stored header: a list of its blockhash and its length.
    pub(crate) async fn insert_block_rewards(&mut self, blocks: &[&BlockFacts]) -> Result<()> {
        let mut rows = Vec::new();
        for (block, rewards) in blocks.iter().filter_map(|block| Some((block, block.rewards.as_ref()?))) {
            for (position, reward) in (rewards.first_position..).zip(&rewards.entries) {
                rows.push((
                    block,
                    rewards.total_count,
                    position,
                    Address::try_from(&reward.address[..])?,
                    reward,
                ));
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "INSERT INTO raw.block_reward_rows AS r
                 (slot, position, address, lamports, post_balance, reward_type, commission, commission_bps)
             SELECT DISTINCT ON (slot, position)
                    slot, position, address, lamports, post_balance::numeric, reward_type, commission, commission_bps
             FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) AS arrived (
                 slot, blockhash, reward_count, position, address, lamports, post_balance, reward_type, commission,
                 commission_bps)
             JOIN raw.slots USING (slot, blockhash, reward_count)
             ORDER BY slot, position
             ON CONFLICT (slot, position) DO UPDATE
             SET address = excluded.address, lamports = excluded.lamports, post_balance = excluded.post_balance,
                 reward_type = excluded.reward_type, commission = excluded.commission,
                 commission_bps = excluded.commission_bps
             WHERE (r.address, r.lamports, r.post_balance) <> (excluded.address, excluded.lamports, excluded.post_balance)",
        )
        .bind(column(&rows, |(block, ..)| Sql(block.slot)))
        .bind(column(&rows, |(block, ..)| block.blockhash.map(Sql)))
        .bind(column(&rows, |(_, total_count, ..)| integer(*total_count)))
        .bind(column(&rows, |(_, _, position, ..)| integer(*position)))
        .bind(column(&rows, |(.., address, _)| Sql(*address)))
        .bind(column(&rows, |(.., reward)| reward.lamports))
        .bind(column(&rows, |(.., reward)| reward.post_balance.to_string()))
        .bind(column(&rows, |(.., reward)| reward.reward_type.as_deref()))
        .bind(column(&rows, |(.., reward)| reward.commission.map(integer)))
        .bind(column(&rows, |(.., reward)| reward.commission_bps.map(integer)))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}

impl Store {
    /// The blocks in `slots` whose hash is known.
    pub async fn list_block_headers(
        &self,
        slots: RangeInclusive<Slot>,
    ) -> Result<BTreeMap<Slot, StoredHeader>> {
        let rows: Vec<(Sql<Slot>, Sql<Blockhash>, Option<i32>)> = sqlx::query_as(
            "SELECT slot, blockhash, transaction_count FROM raw.slots
             WHERE slot BETWEEN $1 AND $2 AND blockhash IS NOT NULL",
        )
        .bind(Sql(*slots.start()))
        .bind(Sql(*slots.end()))
        .fetch_all(&self.pool)
        .await
        .coded()?;
        let to_entry = |(Sql(slot), Sql(blockhash), count): (_, _, Option<i32>)| {
            (slot, StoredHeader { blockhash, transaction_count: count.map(i32::unsigned_abs) })
        };
        Ok(rows.into_iter().map(to_entry).collect())
    }
}
