//! Free space on the file systems that hold the servers' data.

use std::path::Path;

use slotkeep_model::Result;

use crate::files::cannot;
use crate::{nats, postgres};

/// Below this the disk counts as full: it is one WAL segment of PostgreSQL.
pub const MIN_FREE_BYTES: u64 = 16 << 20;

/// The bytes available to the server that has fewer. Their directories may be separate mounts.
pub(crate) fn get_free_bytes(data_dir: &Path) -> Result<u64> {
    let [postgres, nats] = [postgres::FOLDER, nats::FOLDER].map(|name| {
        let directory = data_dir.join(name);
        let statistics = rustix::fs::statvfs(&directory).map_err(Into::into);
        statistics.map(|it| it.f_bavail.saturating_mul(it.f_frsize)).map_err(cannot("inspect", &directory))
    });
    Ok(postgres?.min(nats?))
}

/// Detects the end of a full-disk period from successive samples.
#[derive(Default)]
pub(crate) struct DiskMonitor {
    was_exhausted: bool,
}

impl DiskMonitor {
    /// A write can have failed only below this. The distance to `MIN_FREE_BYTES` is the hysteresis.
    const EXHAUSTED_BYTES: u64 = 1 << 20;

    /// Returns true once for each period, at the first sample with `MIN_FREE_BYTES` available.
    pub fn has_space_returned(&mut self, free_bytes: u64) -> bool {
        self.was_exhausted |= free_bytes < Self::EXHAUSTED_BYTES;
        free_bytes >= MIN_FREE_BYTES && std::mem::take(&mut self.was_exhausted)
    }
}
