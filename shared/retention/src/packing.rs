//! Writes documents into new packs. No lock is held while they are read, compressed or sent: the commit
//! moves only the transactions that have not changed meanwhile.

use slotkeep_model::{Code, Result};
use slotkeep_packs::{Archive, Location, PackWriter};
use slotkeep_runtime::{failpoint, off_thread};
use slotkeep_store::{
    Documents, Schema,
    retention::{ArchiveFile, ArchiveId, Candidate, NewPack},
};
use uuid::Uuid;

use crate::pass::Pass;

/// Keeps an archive's folders to some ten thousand files each, at mainnet's rate.
const SLOTS_PER_FOLDER: u64 = 10_000;

pub(crate) enum Home {
    Database,
    Archive(ArchiveId, Location),
}

impl Pass<'_> {
    /// Each store has a folder of its own in the archive.
    pub async fn policy_archive(&self) -> Result<Home> {
        let root = self.policy.archive_to.as_ref();
        let root = root.ok_or_else(|| Code::SettingsInvalid.error("archiving needs --archive-to"))?;
        let location = root.join(&self.store.identity().id.to_string());
        let known = self.store.archives().await?.into_iter().find(|(_, known)| *known == location);
        let id = match known {
            Some((id, _)) => id,
            None => {
                Archive::create(&location)?;
                self.store.add_archive(&location).await?
            }
        };
        Ok(Home::Archive(id, location))
    }

    /// Returns those that moved. Only one pack's documents are in memory at a time.
    pub async fn repack(&mut self, candidates: &[Candidate], home: &Home) -> Result<Vec<Candidate>> {
        let (mut remaining, mut moved) = (candidates.to_vec(), Vec::new());
        remaining.sort_unstable_by_key(|Candidate { raw, .. }| (raw.slot, raw.tx_index, raw.id));
        while let Some((members, documents)) = self.take_pack_members(&mut remaining).await? {
            let member_count = members.len();
            let pack = off_thread(Code::RuntimeInvalid, move || build_pack(members, &documents)).await?;
            let packed_count = pack.as_ref().map_or(0, |pack| pack.members.len());
            self.report.unreadable += (member_count - packed_count) as u64;
            let Some(pack) = pack else { continue };
            moved.extend(match home {
                Home::Database => self.keep_in_database(&pack).await?,
                Home::Archive(id, location) => self.send_to_archive(&pack, *id, location).await?,
            });
            self.report.bytes_packed += pack.pack.body.len() as u64;
        }
        Ok(moved)
    }

    /// Removes the members of the next pack from `remaining`, and reads their documents. Each call has its own
    /// snapshot, so that none is open while a pack is written.
    async fn take_pack_members(
        &self,
        remaining: &mut Vec<Candidate>,
    ) -> Result<Option<(Vec<Candidate>, Documents)>> {
        if remaining.is_empty() {
            return Ok(None);
        }
        let mut reading = self.store.begin_reading().await?;
        *remaining = reading.unmoved(remaining).await?;
        let mut unread = remaining.iter().map(|candidate| candidate.raw.clone()).collect();
        let batch = reading.take_document_batch(&mut unread).await?;
        reading.finish().await?;
        let Some(batch) = batch else { return Ok(None) };
        batch.documents.check_archives()?;
        Ok(Some((remaining.drain(..batch.transactions.len()).collect(), batch.documents)))
    }

    async fn keep_in_database(&self, pack: &NewPack) -> Result<Vec<Candidate>> {
        self.store.ensure_partitions(Schema::Raw, &[pack.first_slot()]).await?;
        self.commit_pack(pack, None).await
    }

    async fn send_to_archive(
        &self,
        pack: &NewPack,
        id: ArchiveId,
        location: &Location,
    ) -> Result<Vec<Candidate>> {
        let (archive, slot) = (Archive::open(location)?, pack.first_slot().get());
        let folder = slot - slot % SLOTS_PER_FOLDER;
        let file = ArchiveFile {
            archive: id,
            name: format!("{folder}/{slot}-{}.pack.zst", Uuid::new_v4().simple()),
        };
        self.store.add_loose_file(&file).await?;
        failpoint("retention.before_write")?;
        archive.write(&file.name, &pack.pack.body).await?;
        failpoint("retention.after_write")?;
        let committed = self.commit_pack(pack, Some(&file)).await;
        if committed.as_ref().is_err_and(|error| error.code == Code::LeaseLost) {
            // The new holder may have cleared it away before it was written.
            self.store.add_loose_file(&file).await?;
        }
        committed
    }

    async fn commit_pack(&self, pack: &NewPack, file: Option<&ArchiveFile>) -> Result<Vec<Candidate>> {
        let mut commit = self.begin().await?;
        let moving = commit.lock_unchanged(&pack.members).await?;
        commit.insert_pack(pack, file, &moving).await?;
        failpoint("retention.before_commit")?;
        commit.finish().await?;
        failpoint("retention.after_commit")?;
        Ok(moving)
    }
}

/// Leaves out the documents that do not match their hashes; `None` if none is left.
fn build_pack(mut members: Vec<Candidate>, documents: &Documents) -> Result<Option<NewPack>> {
    let mut writer = PackWriter::default();
    members.retain(|Candidate { raw, .. }| {
        documents.encoded(raw).map(|encoded| writer.add(raw.id, &encoded)).is_ok()
    });
    if members.is_empty() {
        return Ok(None);
    }
    Ok(Some(NewPack { pack: writer.finish()?, members }))
}
