//! Holders in other processes.

use std::path::Path;
use std::process::Stdio;

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_slotkeep-hold-servers");

#[derive(Deserialize)]
pub struct Report {
    pub database_url: String,
    pub nats_url: String,
    pub started_here: bool,
}

pub struct Holder(pub Child);

impl Holder {
    pub fn spawn(dir: &Path) -> Self {
        Self::spawn_with(Command::new(PROGRAM).arg(dir))
    }

    pub fn spawn_with(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
        Self(command.spawn().unwrap())
    }

    pub async fn start(dir: &Path) -> (Self, Report) {
        let mut holder = Self::spawn(dir);
        let report = holder.report().await;
        (holder, report)
    }

    pub async fn report(&mut self) -> Report {
        let line = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();
        serde_json::from_str(&line.expect("the holder failed")).unwrap()
    }

    /// Waiting closes the holder's input.
    pub async fn release(mut self) {
        assert!(self.0.wait().await.unwrap().success());
    }

    pub async fn kill(mut self) {
        self.0.kill().await.unwrap();
    }
}

/// What a holder says when it cannot have the servers.
pub async fn refusal(dir: &Path, variables: &[(&str, &Path)]) -> String {
    let mut command = Command::new(PROGRAM);
    let output =
        command.arg(dir).envs(variables.iter().copied()).stdin(Stdio::null()).output().await.unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}
