//! Moves documents into packs and out of them.

use slotkeep_model::Result;
use slotkeep_packs::{FULL_PACK_BYTES, Pack};

use super::{ArchiveFile, ArchiveId, Candidate, Position, due::ROWS_PER_STRETCH};
use crate::{
    Commit, RetentionState, Store,
    column::{Sql, column, slot_bounds},
    error::Coded,
};

pub type PackId = i64;

pub struct NewPack {
    pub pack: Pack,
    /// In the order of their slots; never empty.
    pub members: Vec<Candidate>,
}

impl NewPack {
    pub fn first_slot(&self) -> slotkeep_model::Slot {
        self.members[0].raw.slot
    }

    fn is_small(&self) -> bool {
        let few = i64::try_from(self.members.len()).is_ok_and(|count| count < ROWS_PER_STRETCH / 8);
        few && self.pack.plain_bytes < FULL_PACK_BYTES / 8
    }
}

/// A pack that is stale or small.
#[derive(Debug, sqlx::FromRow)]
pub struct UntidyPack {
    #[sqlx(flatten)]
    pub position: Position,
    pub id: PackId,
    pub is_stale: bool,
}

impl Store {
    /// The next untidy packs in `archive`, or with `None` in PostgreSQL.
    pub async fn untidy_packs(
        &self,
        archive: Option<ArchiveId>,
        after: Position,
        count: usize,
    ) -> Result<Vec<UntidyPack>> {
        sqlx::query_as(
            "SELECT first_slot AS slot, id, is_stale FROM raw.packs
             WHERE (is_stale OR is_small) AND (first_slot, id) > ($1, $2) AND archive_id IS NOT DISTINCT FROM $3
             ORDER BY first_slot, id LIMIT $4",
        )
        .bind(after.slot)
        .bind(after.id)
        .bind(archive)
        .bind(i64::try_from(count).unwrap_or(i64::MAX))
        .fetch_all(&self.pool)
        .await
        .coded()
    }
}

impl Commit {
    /// Makes `new` the home of `moving`, which are those of its members that are locked and unchanged.
    /// With a `file`, that holds the pack already.
    pub async fn insert_pack(
        &mut self,
        new: &NewPack,
        file: Option<&ArchiveFile>,
        moving: &[Candidate],
    ) -> Result<()> {
        let id: PackId = sqlx::query_scalar(
            "WITH adopted AS (DELETE FROM ops.loose_files WHERE archive_id = $4 AND file_name = $5)
             INSERT INTO raw.packs (
                 first_slot, first_arrival, size_bytes, archive_id, file_name, is_small, is_stale, transaction_ids)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             RETURNING id",
        )
        .bind(Sql(new.first_slot()))
        .bind(new.members.iter().map(|member| member.arrived).min_by_key(|time| time.micros()).map(Sql))
        .bind(i64::try_from(new.pack.body.len()).unwrap_or(i64::MAX))
        .bind(file.map(|file| file.archive))
        .bind(file.map(|file| &file.name))
        .bind(new.is_small())
        .bind(moving.len() < new.members.len())
        .bind(column(&new.members, |member| member.raw.id))
        .fetch_one(self.connection())
        .await
        .coded()?;
        if file.is_some() {
            return self.relocate(moving, RetentionState::Archived, Some(id)).await;
        }
        sqlx::query("INSERT INTO raw.pack_bodies (slot, pack_id, body) VALUES ($1, $2, $3)")
            .bind(Sql(new.first_slot()))
            .bind(id)
            .bind(&new.pack.body[..])
            .execute(self.connection())
            .await
            .coded()?;
        self.relocate(moving, RetentionState::Compacted, Some(id)).await
    }

    /// Leaves tombstones of locked transactions. What packs hold of them goes when those are tidied.
    pub async fn purge(&mut self, locked: &[Candidate]) -> Result<()> {
        self.relocate(locked, RetentionState::Purged, None).await
    }

    /// An enriched transaction still names the pack with its former document, so that one turns stale too.
    /// A pack that is left with no member goes at once.
    async fn relocate(
        &mut self,
        locked: &[Candidate],
        state: RetentionState,
        pack: Option<PackId>,
    ) -> Result<()> {
        let slots = column(locked, |candidate| candidate.raw.slot.signed());
        let (min_slot, max_slot) = slot_bounds(&slots);
        let left: Vec<PackId> = sqlx::query_scalar(
            "WITH documents AS (
                 DELETE FROM raw.documents d USING unnest($1, $2) AS old (slot, id)
                 WHERE d.slot = old.slot AND d.transaction_id = old.id AND d.slot BETWEEN $3 AND $4
             ),
             moved AS (
                 UPDATE raw.transactions SET retention_state = $5, pack_id = $6, updated_at = now()
                 WHERE id = ANY($2)
             )
             UPDATE raw.packs SET is_stale = true
             WHERE id = ANY (ARRAY(SELECT DISTINCT pack_id FROM raw.transactions WHERE id = ANY($2)))
             RETURNING id",
        )
        .bind(slots)
        .bind(column(locked, |candidate| candidate.raw.id))
        .bind(min_slot)
        .bind(max_slot)
        .bind(<&str>::from(state))
        .bind(pack)
        .fetch_all(self.connection())
        .await
        .coded()?;
        self.drop_empty_packs(&left).await
    }

    /// Drops those of `packs` that have no member. Their files become loose.
    pub async fn drop_empty_packs(&mut self, packs: &[PackId]) -> Result<()> {
        sqlx::query(
            "WITH dropped AS (
                 DELETE FROM raw.packs p
                 WHERE id = ANY($1) AND NOT EXISTS (
                     SELECT FROM raw.transactions t
                     WHERE t.id = ANY (p.transaction_ids) AND t.pack_id = p.id
                       AND t.retention_state IN ('compacted', 'archived'))
                 RETURNING id, first_slot, archive_id, file_name
             ),
             bodies AS (
                 DELETE FROM raw.pack_bodies b USING dropped WHERE b.slot = dropped.first_slot AND b.pack_id = dropped.id
             )
             INSERT INTO ops.loose_files SELECT archive_id, file_name FROM dropped WHERE archive_id IS NOT NULL",
        )
        .bind(packs)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
