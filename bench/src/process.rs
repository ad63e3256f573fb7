//! One `slotkeep` process. It is reaped only on drop, so that its CPU time can be read after it ends.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitIdStatus, waitid};
use tokio::{sync::watch, time::sleep};

use crate::usage;

const LOOK_EVERY: Duration = Duration::from_millis(20);
const LOG_LINES_SHOWN: usize = 10;

pub struct Process {
    pub name: String,
    child: Child,
    output: PathBuf,
    log: PathBuf,
    peak_memory: watch::Receiver<u64>,
}

impl Process {
    pub fn spawn(name: &str, mut command: Command, folder: &Path) -> Result<Self> {
        let [output, log] = ["out", "log"].map(|extension| folder.join(format!("{name}.{extension}")));
        let child = command
            .stdin(Stdio::null())
            .stdout(File::create(&output)?)
            .stderr(File::create(&log)?)
            .spawn()?;
        let (peak, peak_memory) = watch::channel(0);
        let pid = child.id();
        // The kernel forgets the peak when the process ends.
        tokio::spawn(async move {
            while usage::peak_memory_bytes(pid).is_some_and(|bytes| peak.send(bytes).is_ok()) {
                sleep(LOOK_EVERY).await;
            }
        });
        Ok(Self { name: name.into(), child, output, log, peak_memory })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn peak_memory_bytes(&self) -> u64 {
        *self.peak_memory.borrow()
    }

    /// Standard output so far.
    pub fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.output)?)
    }

    /// Waits until a `slotkeep run` is ready, and gives the URL that it answers on.
    pub async fn address(&self) -> Result<String> {
        loop {
            self.ensure_running()?;
            let log = fs::read_to_string(&self.log)?;
            let announced =
                log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(char::is_whitespace));
            match announced {
                Some((address, _)) => return Ok(address.into()),
                None => sleep(LOOK_EVERY).await,
            }
        }
    }

    /// Waits for the end, which must be a success.
    pub async fn succeeded(&self) -> Result<()> {
        loop {
            match self.ending()? {
                Some(status) if status.exit_status() == Some(0) => return Ok(()),
                Some(_) => bail!("{} failed:\n{}", self.name, self.end_of_log()?),
                None => sleep(LOOK_EVERY).await,
            }
        }
    }

    pub fn ensure_running(&self) -> Result<()> {
        ensure!(self.ending()?.is_none(), "{} ended early:\n{}", self.name, self.end_of_log()?);
        Ok(())
    }

    fn ending(&self) -> Result<Option<WaitIdStatus>> {
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.child)), without_reaping)?)
    }

    fn end_of_log(&self) -> Result<String> {
        let log = fs::read_to_string(&self.log)?;
        let lines: Vec<_> = log.lines().collect();
        Ok(lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
