//! The keeper: a detached process that is the parent of both servers.
//!
//! It restarts a server that dies, restarts nats-server after a full disk, rotates the logs, and stops both
//! servers when no holder is left. Its standard input is the keeper lock, taken by the holder that started
//! it; on its standard output it tells that holder why it failed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slotkeep_model::{Code, Result};

use crate::disk::{self, DiskMonitor};
use crate::files::cannot;
use crate::locks::{self, Lock, Mode};
use crate::{Nats, Postgres, logs};

pub(crate) const FLAG: &str = "--keep-private-servers";

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// If this process was started as a keeper, does that job and exits; otherwise returns at once.
///
/// A program that calls [`crate::Servers::acquire`] must call this first in `main`, before it starts an
/// async runtime.
pub fn keeper_main_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    let (Some(flag), Some(data_dir)) = (arguments.next(), arguments.next()) else { return };
    if flag != FLAG {
        return;
    }
    let outcome = run(&PathBuf::from(data_dir));
    if let Err(error) = &outcome {
        note(&error.message);
        // The holder that started this keeper may be long gone.
        let _ = writeln!(std::io::stdout(), "{}", error.message);
    }
    std::process::exit(outcome.is_err().into());
}

fn run(data_dir: &Path) -> Result<()> {
    // In a session of its own, neither Ctrl-C nor a closed terminal reaches the keeper.
    rustix::process::setsid()
        .map_err(|cause| Code::RuntimeInvalid.error(format!("cannot detach the keeper: {cause}")))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(cannot("start the keeper of", data_dir))?.block_on(keep(data_dir))
}

async fn keep(data_dir: &Path) -> Result<()> {
    tokio::spawn(logs::rotate_periodically(data_dir.to_owned()));
    let (mut postgres, mut nats) = tokio::try_join!(Postgres::start(data_dir), Nats::start(data_dir))?;
    let ready = Lock::take(&data_dir.join(locks::READY), Mode::Exclusive).await?;
    let mut disk_monitor = DiskMonitor::default();
    let _newcomers_wait = loop {
        if let Some(vacancy) = Vacancy::find(data_dir).await? {
            break vacancy;
        }
        // A stream keeps its write error until the server restarts. Unlike replacing the stream, a restart
        // keeps its messages.
        if disk::get_free_bytes(data_dir).is_ok_and(|free_bytes| disk_monitor.has_space_returned(free_bytes))
        {
            note("the disk was full and has free space again: restarting nats-server");
            // After a failed write an old server can deadlock, and then ignores SIGTERM.
            if tokio::time::timeout(STOP_TIMEOUT, nats.stop()).await.is_err() {
                nats.kill().await?;
            }
        }
        if !postgres.is_running() {
            note_restart("PostgreSQL", postgres.restart().await).await;
        }
        if !nats.is_running() {
            note_restart("nats-server", nats.restart().await).await;
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    };
    ready.unlock();
    let (postgres_stopped, nats_stopped) = tokio::join!(postgres.stop(), nats.stop());
    postgres_stopped.and(nats_stopped)
}

async fn note_restart(server: &str, outcome: Result<()>) {
    match outcome {
        Ok(()) => note(&format!("{server} had ended, and was restarted")),
        Err(error) => {
            note(&format!("{server} has ended, and did not restart: {}", error.message));
            tokio::time::sleep(RESTART_PAUSE).await;
        }
    }
}

/// Writes to the keeper's log. A full disk must not end the keeper.
fn note(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Proof that nobody holds the servers. Nobody can begin to while it lives.
pub(crate) struct Vacancy {
    // Fields drop in this order, so the next census does not take this one for a holder.
    _holders: Lock,
    _census: Lock,
}

impl Vacancy {
    pub async fn find(data_dir: &Path) -> Result<Option<Self>> {
        let census = Lock::take(&data_dir.join(locks::CENSUS), Mode::Exclusive).await?;
        let holders = Lock::try_take(&data_dir.join(locks::HOLDERS), Mode::Exclusive)?;
        Ok(holders.map(|holders| Self { _holders: holders, _census: census }))
    }
}
