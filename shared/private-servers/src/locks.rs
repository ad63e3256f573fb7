//! File locks, which the kernel releases however their holder ends.
//!
//! Waiting is done by polling, so that it can be cancelled.

use std::fs::{File, TryLockError};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use slotkeep_model::{Code, Result};

use crate::files::{self, cannot};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Time for an earlier server to write its last checkpoint.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(120);

/// Shared by every process that wants the servers; exclusive while the keeper stops them.
pub(crate) const HOLDERS: &str = "holders.lock";
/// Held while asking whether any holder is left, so that one who asks is not taken for a holder.
pub(crate) const CENSUS: &str = "census.lock";
/// Held by the keeper for all its life.
pub(crate) const KEEPER: &str = "keeper.lock";
/// Held by the keeper from when both servers are up until it stops them.
pub(crate) const READY: &str = "ready.lock";

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Shared,
    Exclusive,
}

/// Held until it is dropped here and in every process that inherited it.
pub(crate) struct Lock(File);

impl Lock {
    pub fn try_take(path: &Path, mode: Mode) -> Result<Option<Self>> {
        let file = if path.is_dir() {
            File::open(path).map_err(cannot("open", path))?
        } else {
            files::open_for_append(path)?
        };
        let attempt = match mode {
            Mode::Shared => file.try_lock_shared(),
            Mode::Exclusive => file.try_lock(),
        };
        match attempt {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cannot("lock", path)(cause)),
        }
    }

    pub async fn take(path: &Path, mode: Mode) -> Result<Self> {
        loop {
            if let Some(lock) = Self::try_take(path, mode)? {
                return Ok(lock);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Unlike a drop, takes effect even while a process that is being forked has a copy.
    pub fn unlock(self) {
        // Should this fail, closing the file still releases the lock.
        let _ = self.0.unlock();
    }

    pub fn into_file(self) -> File {
        self.0
    }
}

/// The sole right to a server's folder. The server and all its children inherit it, so it can be had
/// again exactly when the last of them has ended.
pub(crate) struct Claim(Lock);

impl Claim {
    pub async fn take(folder: &Path) -> Result<Self> {
        let in_use = |_| Code::RuntimeInvalid.error(format!("another server is using {}", folder.display()));
        let lock = tokio::time::timeout(CLAIM_TIMEOUT, Lock::take(folder, Mode::Exclusive)).await;
        lock.map_err(in_use)?.map(Self)
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.0.as_raw_fd()
    }

    /// The path by which a child reaches `name` in the folder. It passes through none of the folders
    /// above, which the child's user may be forbidden to enter.
    pub fn path_for_child(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.descriptor()).into()
    }
}
