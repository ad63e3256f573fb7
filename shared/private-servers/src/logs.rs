//! Rotation of the log files in a data directory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files;

pub(crate) const POSTGRES_LOG: &str = "postgres.log";
pub(crate) const NATS_LOG: &str = "nats.log";
pub(crate) const KEEPER_LOG: &str = "keeper.log";

const MAX_LOG_BYTES: u64 = 4 << 20;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Rotates each log in `data_dir` that exceeds `MAX_LOG_BYTES`, for as long as it is polled.
pub(crate) async fn rotate_periodically(data_dir: PathBuf) {
    loop {
        for name in [POSTGRES_LOG, NATS_LOG, KEEPER_LOG] {
            // A log that is missing or unreadable is tried again after `CHECK_INTERVAL`.
            let _ = rotate_if_oversized(&data_dir.join(name));
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// Moves the last `MAX_LOG_BYTES` of `path` to `path.1`. The file is truncated rather than renamed, because
/// its writers keep it open in append mode.
fn rotate_if_oversized(path: &Path) -> io::Result<()> {
    let Some(excess_bytes) = path.metadata()?.len().checked_sub(MAX_LOG_BYTES) else { return Ok(()) };
    let mut log = File::options().read(true).write(true).open(path)?;
    let mut tail = Vec::new();
    log.seek(SeekFrom::Start(excess_bytes))?;
    (&log).take(MAX_LOG_BYTES).read_to_end(&mut tail)?;
    // Truncating first frees the space for the copy on a full disk.
    log.set_len(0)?;
    files::replace(&path.with_added_extension("1"), tail, None).map_err(io::Error::other)
}
