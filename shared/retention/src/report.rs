//! What a pass did, and how far it is.

use serde::Serialize;
use slotkeep_model::Error;
use slotkeep_store::retention::Candidate;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Amount {
    pub count: u64,
    /// What they took before, indexes aside.
    pub bytes: u64,
}

impl Amount {
    pub(crate) fn add(&mut self, count: u64, bytes: u64) {
        self.count += count;
        self.bytes += bytes;
    }

    pub(crate) fn add_documents(&mut self, of: &[Candidate]) {
        self.add(of.len() as u64, of.iter().map(|candidate| candidate.bytes).sum());
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    pub compacted: Amount,
    pub archived: Amount,
    pub purged: Amount,
    /// Counts transactions, not their rows.
    pub core_dropped: Amount,
    pub observations_dropped: Amount,
    /// Due, but not extracted yet; or due for purging, but with an open conflict or a deferred sighting.
    pub held_back: u64,
    /// Left where they are, because they do not match their hashes.
    pub unreadable: u64,
    /// The size of the packs written, to PostgreSQL and to the archive.
    pub bytes_packed: u64,
    /// How much PostgreSQL's files shrank.
    pub bytes_returned: u64,
    /// Some space or archive files were still in use, and are left for the next pass.
    pub cleanup_postponed: bool,
    /// What needed an archive was left undone, and the rest was done.
    #[serde(serialize_with = "error_text")]
    pub archive_error: Option<Error>,
}

fn error_text<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    #[default]
    Starting,
    Archives,
    Packs,
    Documents,
    Core,
    Observations,
    Cleanup,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub step: Step,
    pub done: u64,
    pub total: u64,
}
