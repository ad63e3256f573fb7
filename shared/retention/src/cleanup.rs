//! Removes what has become dead, whichever pass made it so: entries of packs, archive files, lists of the
//! address index, and the free space in partitions.

use std::time::Duration;

use slotkeep_model::Result;
use slotkeep_packs::{Archive, Location};
use slotkeep_runtime::failpoint;
use slotkeep_store::retention::{ArchiveId, PackId, Partition, Position};

use crate::{Step, packing::Home, pass::Pass};

/// This many small packs are joined into one; fewer are left until there are more.
const PACKS_JOINED: usize = 8;
const FILES_PER_LISTING: i64 = 1000;
/// How long readers that began before the deletions get to finish.
const READER_PATIENCE: Duration = Duration::from_secs(5);
/// Less than this is not worth a lock, and is more than an empty partition takes.
const WORTH_RETURNING_BYTES: u64 = 128 << 10;
/// A partition is rewritten below this share of live rows. Large rows can leave half of a fresh one free.
const MOSTLY_DEAD_PERCENT: u64 = 40;

impl Pass<'_> {
    pub async fn clean_up(&mut self, end_slot: i64) -> Result<()> {
        self.show(Step::Cleanup, 0, 1);
        self.store.remove_copies_of_purged().await?;
        self.prune_address_index().await?;
        self.tidy_packs(&Home::Database).await?;
        let archives = self.store.archives().await?;
        for (id, location) in &archives {
            let tidied = self.tidy_packs(&Home::Archive(*id, location.clone())).await;
            self.despite_archive(tidied)?;
        }

        let partitions = self.mostly_dead_partitions(end_slot).await?;
        if partitions.is_empty() && !self.store.has_loose_files().await? {
            return Ok(());
        }
        if !self.store.outlast_readers(READER_PATIENCE).await? {
            self.report.cleanup_postponed = true;
            return Ok(());
        }
        for (id, location) in &archives {
            let deleted = self.delete_loose_files(*id, location).await;
            self.despite_archive(deleted)?;
        }
        self.return_space(&partitions).await
    }

    async fn prune_address_index(&self) -> Result<()> {
        loop {
            let mut commit = self.begin().await?;
            let pruned = commit.prune_address_bucket().await?;
            commit.finish().await?;
            if !pruned {
                return Ok(());
            }
        }
    }

    async fn tidy_packs(&mut self, home: &Home) -> Result<()> {
        let archive = match home {
            Home::Database => None,
            Home::Archive(id, _) => Some(*id),
        };
        let mut position = Position::default();
        loop {
            let packs = self.store.untidy_packs(archive, position, PACKS_JOINED).await?;
            let Some(last) = packs.last() else { return Ok(()) };
            position = last.position;
            for stale in packs.iter().filter(|pack| pack.is_stale) {
                self.rewrite(&[stale.id], home).await?;
            }
            let small: Vec<_> = packs.iter().filter(|pack| !pack.is_stale).map(|pack| pack.id).collect();
            if small.len() == PACKS_JOINED {
                self.rewrite(&small, home).await?;
            }
        }
    }

    async fn rewrite(&mut self, packs: &[PackId], home: &Home) -> Result<()> {
        let mut commit = self.begin().await?;
        commit.drop_empty_packs(packs).await?;
        let members = commit.pack_members(packs).await?;
        commit.finish().await?;
        self.repack(&members, home).await.map(drop)
    }

    async fn delete_loose_files(&self, id: ArchiveId, location: &Location) -> Result<()> {
        loop {
            let mut commit = self.begin().await?;
            let files = commit.loose_files(id, FILES_PER_LISTING).await?;
            commit.finish().await?;
            if files.is_empty() {
                return Ok(());
            }
            for file in files {
                Archive::open(location)?.delete(&file.name).await?;
                failpoint("retention.after_delete")?;
                self.store.forget_loose_file(&file).await?;
            }
        }
    }

    async fn return_space(&mut self, partitions: &[Partition]) -> Result<()> {
        for (done, partition) in (0..).zip(partitions) {
            self.show(Step::Cleanup, done, partitions.len() as u64);
            // A later holder may have deleted rows whose readers this one has not outlasted.
            self.begin().await?.finish().await?;
            match self.store.shrink(partition).await? {
                Some(bytes) => self.report.bytes_returned += partition.total_bytes.saturating_sub(bytes),
                None => self.report.cleanup_postponed = true,
            }
        }
        Ok(())
    }

    async fn mostly_dead_partitions(&self, end_slot: i64) -> Result<Vec<Partition>> {
        let mut found = Vec::new();
        for partition in self.store.partitions_below(end_slot).await? {
            if self.is_mostly_dead(&partition).await? {
                found.push(partition);
            }
        }
        Ok(found)
    }

    async fn is_mostly_dead(&self, partition: &Partition) -> Result<bool> {
        if partition.total_bytes < WORTH_RETURNING_BYTES {
            return Ok(false);
        }
        let size = partition.table_bytes;
        Ok(self.store.live_bytes(partition).await?.is_none_or(|live| {
            live * 100 < size * MOSTLY_DEAD_PERCENT && size - live >= WORTH_RETURNING_BYTES
        }))
    }
}
