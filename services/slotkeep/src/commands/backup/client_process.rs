//! A running `pg_dump`, `pg_restore` or `psql`.

use std::process::Command;

use slotkeep_model::{Code, Error, Result};
use tempfile::NamedTempFile;
use tokio::process::Child;

/// Killed on drop. Its messages can quote rows and the server's address, so they go to a file that only the
/// user can read, which is kept after a failure.
pub struct ClientProcess {
    name: &'static str,
    child: Child,
    log: NamedTempFile,
}

impl ClientProcess {
    /// Consumes `command`, so that this process keeps no copy of the pipes given to it.
    pub fn spawn(name: &'static str, mut command: Command) -> Result<Self> {
        let spawn = || {
            let log =
                tempfile::Builder::new().prefix(&format!("slotkeep-{name}-")).suffix(".log").tempfile()?;
            command.arg("--no-password").stderr(log.reopen()?);
            let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
            Ok(Self { name, child, log })
        };
        spawn().map_err(|cause| build_run_error(name, cause))
    }

    pub async fn wait_for_success(mut self) -> Result<()> {
        let status = self.child.wait().await.map_err(|cause| build_run_error(self.name, cause))?;
        if status.success() {
            return Ok(());
        }
        self.log.disable_cleanup(true);
        Err(Code::RuntimeInvalid.error(format!(
            "{} failed ({status}): see {}",
            self.name,
            self.log.path().display()
        )))
    }
}

pub fn build_run_error(name: &str, cause: std::io::Error) -> Error {
    Code::RuntimeInvalid.error(format!("cannot run {name}: {cause}"))
}
