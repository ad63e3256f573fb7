//! A process's hold on the servers of a data directory.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use slotkeep_model::{Code, Result};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::access::Access;
use crate::files::{self, cannot};
use crate::keeper::{self, Vacancy};
use crate::locks::{self, Claim, Lock, Mode, POLL_INTERVAL};
use crate::logs::KEEPER_LOG;
use crate::{disk, nats, postgres};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// The servers of a data directory, which run for as long as any process has one of these.
///
/// Dropping it, or dying, gives up the hold too, but without waiting for the servers to stop.
pub struct Servers {
    pub database_url: String,
    pub nats_url: String,
    data_dir: PathBuf,
    started_here: bool,
    keeper_watch: JoinSet<()>,
    hold: Lock,
}

impl Servers {
    /// Joins the servers that are running in `data_dir`, or starts them.
    ///
    /// This executable is run again as their keeper: see [`crate::keeper_main_if_asked`].
    pub async fn acquire(data_dir: &Path) -> Result<Self> {
        let executable = std::env::current_exe().map_err(cannot("find", Path::new("this executable")))?;
        Self::acquire_with_keeper(data_dir, &executable).await
    }

    /// Like [`Self::acquire`], for a caller such as a test, whose own `main` cannot be the keeper.
    pub async fn acquire_with_keeper(data_dir: &Path, executable: &Path) -> Result<Self> {
        let data_dir = files::ensure_folder(data_dir)?;
        let hold = Lock::take(&data_dir.join(locks::HOLDERS), Mode::Shared).await?;
        let started_here = ensure_keeper(&data_dir, executable).await?;
        let database_url = saved_access(&data_dir.join(postgres::ACCESS_FILE))?.database_url();
        let nats_url = saved_access(&data_dir.join(nats::ACCESS_FILE))?.nats_url();
        let mut keeper_watch = JoinSet::new();
        keeper_watch.spawn(replace_lost_keepers(data_dir.clone(), executable.to_owned()));
        Ok(Self { database_url, nats_url, data_dir, started_here, keeper_watch, hold })
    }

    /// Whether servers have ever been started in `data_dir`. A folder that cannot be read counts.
    pub fn exist_in(data_dir: &Path) -> bool {
        data_dir.join(postgres::FOLDER).try_exists().unwrap_or(true)
    }

    /// Whether acquiring started the servers, rather than joined them.
    pub fn started_here(&self) -> bool {
        self.started_here
    }

    /// The bytes that the servers can still write. Below [`crate::MIN_FREE_BYTES`] the disk counts as full.
    pub fn get_free_bytes(&self) -> Result<u64> {
        disk::get_free_bytes(&self.data_dir)
    }

    /// Gives up the hold. For the last holder, returns only once the servers have stopped.
    pub async fn release(mut self) -> Result<()> {
        self.keeper_watch.shutdown().await;
        self.hold.unlock();
        while let Some(vacancy) = Vacancy::find(&self.data_dir).await? {
            if Lock::try_take(&self.data_dir.join(locks::KEEPER), Mode::Exclusive)?.is_some() {
                // The servers of a keeper that was killed may still be stopping.
                Claim::take(&self.data_dir.join(postgres::FOLDER)).await?;
                Claim::take(&self.data_dir.join(nats::FOLDER)).await?;
                break;
            }
            drop(vacancy);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Servers")
            .field("data_dir", &self.data_dir)
            .field("started_here", &self.started_here)
            .finish_non_exhaustive()
    }
}

fn saved_access(path: &Path) -> Result<Access> {
    Access::load(path)?.ok_or_else(|| {
        Code::RuntimeInvalid.error(format!(
            "{} is missing: stop everything that uses this data directory, and start again",
            path.display()
        ))
    })
}

/// Waits until a keeper has both servers up, and tells whether this call started it.
async fn ensure_keeper(data_dir: &Path, executable: &Path) -> Result<bool> {
    let mut own_keeper: Option<Child> = None;
    while Lock::try_take(&data_dir.join(locks::READY), Mode::Shared)?.is_some() {
        if let Some(ended) = own_keeper.take_if(|keeper| !matches!(keeper.try_wait(), Ok(None))) {
            return Err(Code::RuntimeInvalid.error(reason_for_end(ended, data_dir).await));
        }
        if own_keeper.is_none()
            && let Some(lock) = Lock::try_take(&data_dir.join(locks::KEEPER), Mode::Exclusive)?
        {
            own_keeper = Some(spawn_keeper(data_dir, executable, lock)?);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(own_keeper.is_some())
}

fn spawn_keeper(data_dir: &Path, executable: &Path, lock: Lock) -> Result<Child> {
    Command::new(executable)
        .arg(keeper::FLAG)
        .arg(data_dir)
        .stdin(lock.into_file())
        .stdout(Stdio::piped())
        .stderr(files::open_for_append(&data_dir.join(KEEPER_LOG))?)
        .spawn()
        .map_err(cannot("run", executable))
}

async fn reason_for_end(keeper: Child, data_dir: &Path) -> String {
    match keeper.wait_with_output().await {
        Ok(output) if !output.stdout.is_empty() => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        _ => format!("the servers' keeper ended early: see {}", data_dir.join(KEEPER_LOG).display()),
    }
}

/// A keeper that is killed takes its servers with it, though they are still wanted.
async fn replace_lost_keepers(data_dir: PathBuf, executable: PathBuf) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        match ensure_keeper(&data_dir, &executable).await {
            Ok(false) => {}
            Ok(true) => tracing::warn!("the private servers had ended, and were started again"),
            Err(error) => tracing::error!(%error, "the private servers have ended, and did not start again"),
        }
    }
}
