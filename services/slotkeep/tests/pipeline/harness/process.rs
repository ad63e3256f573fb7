//! Runs the `slotkeep` binary.

use std::{
    path::Path,
    process::{ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use super::{PATIENCE, eventually};

/// The binary with nothing of the developer's own settings.
pub fn slotkeep(directory: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slotkeep"));
    let is_setting = |name: &str| {
        name.starts_with("SLOTKEEP_") && !["SLOTKEEP_POSTGRES_BIN", "SLOTKEEP_NATS_SERVER"].contains(&name)
    };
    for (name, _) in
        std::env::vars().filter(|(name, _)| is_setting(name) || name == "DATABASE_URL" || name == "NATS_URL")
    {
        command.env_remove(name);
    }
    command.args(args).current_dir(directory).stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub async fn of(command: &mut Command) -> Self {
        let output = timeout(PATIENCE, command.output()).await.expect("the command did not end").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    /// Checks that it failed, and that standard error holds `text`.
    #[track_caller]
    pub fn failed_with(&self, text: &str) -> &Self {
        assert!(
            matches!(self.code, Some(1 | 2)) && self.stderr.contains(text),
            "expected {text:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

/// A process in the background. It is killed on drop, and its log is shown if the test failed.
pub struct Running {
    child: Child,
    output: [NamedTempFile; 2],
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let output = [NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap()];
        let child =
            command.stdout(output[0].reopen().unwrap()).stderr(output[1].reopen().unwrap()).spawn().unwrap();
        Self { child, output }
    }

    /// Starts a `slotkeep run` command on a free port, and waits until its services are running.
    pub async fn ready(command: &mut Command) -> Self {
        let mut running = Self::spawn(command.env("SLOTKEEP_LISTEN", "127.0.0.1:0"));
        eventually("slotkeep run listens", async || {
            let listening = running.log().contains("listening on ");
            assert!(listening || running.ended().is_none(), "slotkeep run ended");
            listening
        })
        .await;
        running
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.output[1]).unwrap()
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log holds {text:?}"), async || self.log().contains(text)).await;
    }

    pub fn url(&self, path: &str) -> String {
        let log = self.log();
        let base = log.split("listening on ").nth(1).unwrap().split_whitespace().next().unwrap();
        format!("{base}{path}")
    }

    pub async fn get(&self, path: &str) -> reqwest::Response {
        reqwest::Client::builder().no_proxy().build().unwrap().get(self.url(path)).send().await.unwrap()
    }

    pub async fn snapshot(&self, role: &str) -> Value {
        let snapshots: Vec<Value> = self.get("/snapshot").await.json().await.unwrap();
        snapshots.into_iter().find(|snapshot| snapshot["role"] == role).unwrap()
    }

    pub async fn total(&self, role: &str, counter: &str) -> u64 {
        self.snapshot(role).await["totals"][counter].as_u64().unwrap()
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub async fn wait(mut self) -> Finished {
        let status = timeout(PATIENCE, self.child.wait()).await.expect("the process did not end").unwrap();
        Finished {
            code: status.code(),
            stdout: std::fs::read_to_string(&self.output[0]).unwrap(),
            stderr: self.log(),
        }
    }

    pub async fn stop(self) -> Finished {
        self.signal(Signal::TERM);
        self.wait().await
    }

    pub async fn kill(self) {
        self.signal(Signal::KILL);
        self.wait().await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the log of a background slotkeep ---\n{}", self.log());
        }
    }
}
