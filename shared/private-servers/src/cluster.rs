//! PostgreSQL's files, and the programs that work on them.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use slotkeep_model::{Code, Result};

use crate::access::Access;
use crate::account::Account;
use crate::binaries;
use crate::files::{self, cannot};
use crate::locks::Claim;
use crate::process::{Process, Signals};
use crate::tuning::{self, Purpose};

const DATA: &str = "data";
/// Becomes `DATA` only once it is whole.
const UNFINISHED: &str = "data.unfinished";

/// Fast and immediate shutdown.
const SERVER_SIGNALS: Signals = Signals { clean: Signal::INT, prompt: Signal::QUIT };
const TOOL_SIGNALS: Signals = Signals { clean: Signal::TERM, prompt: Signal::TERM };

pub(crate) struct Cluster {
    folder: PathBuf,
    log: PathBuf,
    binaries: PathBuf,
    account: Option<Account>,
    purpose: Purpose,
}

impl Cluster {
    /// Opens the cluster in `folder`, creating it if there is none.
    pub async fn open(folder: &Path, claim: &Claim, log: PathBuf, purpose: Purpose) -> Result<Self> {
        let data_version = data_version(&folder.join(DATA))?;
        let binaries = binaries::postgres_folder(data_version).await?;
        let account = Account::unprivileged(folder)?;
        let cluster = Self { folder: folder.to_owned(), log, binaries, account, purpose };
        if data_version.is_none() {
            cluster.create(claim).await?;
        }
        cluster.write(DATA, "slotkeep.conf", &tuning::settings(purpose))?;
        Ok(cluster)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn exists_in(folder: &Path) -> bool {
        folder.join(DATA).exists()
    }

    pub async fn set_password(&self, claim: &Claim, access: &Access) -> Result<()> {
        self.remove_stale_pid_file()?;
        let statement = format!("ALTER ROLE slotkeep PASSWORD '{}'\n", access.scram_verifier());
        self.run(self.single_user(claim, DATA, &[]), claim, &statement).await
    }

    pub async fn serve(&self, claim: &Claim, port: u16) -> Result<Process> {
        self.remove_stale_pid_file()?;
        let mut command = self.command("postgres");
        command.arg("-D").arg(claim.path_for_child(DATA)).args(["-p", &port.to_string()]);
        let mut server = Process::spawn(command, claim, &self.log, SERVER_SIGNALS)?;
        let pid = server.id();
        server.wait_until_ready(|| async { self.is_ready(pid) }).await?;
        Ok(server)
    }

    async fn create(&self, claim: &Claim) -> Result<()> {
        let unfinished = self.folder.join(UNFINISHED);
        files::remove_folder(&unfinished)?;
        let initdb = |options: &[&str]| {
            let mut command = self.command("initdb");
            command.arg("-D").arg(claim.path_for_child(UNFINISHED)).args(options);
            command
        };
        let options = ["--username=slotkeep", "--auth=reject", "--encoding=UTF8", "--locale=C", "--no-sync"];
        self.run(initdb(&options), claim, "").await?;

        let unsynced = self.single_user(claim, UNFINISHED, &["-c", "fsync=off"]);
        self.run(unsynced, claim, "CREATE DATABASE slotkeep STRATEGY file_copy\n").await?;
        self.write(UNFINISHED, "postgresql.conf", tuning::USER_SETTINGS)?;
        self.write(UNFINISHED, "pg_hba.conf", tuning::AUTHENTICATION)?;
        if self.purpose == Purpose::Store {
            self.run(initdb(&["--sync-only"]), claim, "").await?;
        }

        let data = self.folder.join(DATA);
        fs::rename(&unfinished, &data).map_err(cannot("create", &data))?;
        File::open(&self.folder).and_then(|folder| folder.sync_all()).map_err(cannot("sync", &self.folder))
    }

    /// Runs the statements on its input, with no server listening.
    fn single_user(&self, claim: &Claim, data: &str, options: &[&str]) -> Command {
        let mut command = self.command("postgres");
        command.args(["--single", "-D"]).arg(claim.path_for_child(data));
        command.args(["-c", "exit_on_error=on", "-c", "log_statement=none"]).args(options).arg("postgres");
        command
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.binaries.join(program));
        if let Some(account) = self.account {
            command.uid(account.uid).gid(account.gid);
        }
        // The caller's PG* variables are meant for other servers, and its locale may not be installed.
        command.env_clear().env("LC_ALL", "C");
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        command
    }

    async fn run(&self, command: Command, claim: &Claim, input: &str) -> Result<()> {
        Process::spawn(command, claim, &self.log, TOOL_SIGNALS)?.finish(input).await
    }

    fn write(&self, data: &str, name: &str, content: &str) -> Result<()> {
        files::replace(&self.folder.join(data).join(name), content, self.account)
    }

    fn pid_file(&self) -> PathBuf {
        self.folder.join(DATA).join("postmaster.pid")
    }

    /// The pid file's first line is the server's id, and its last the server's state.
    fn is_ready(&self, pid: u32) -> Result<bool> {
        let text = files::read(&self.pid_file())?.unwrap_or_default();
        Ok(text.starts_with(&format!("{pid}\n")) && text.trim_end().ends_with("\nready"))
    }

    /// PostgreSQL refuses to start while any process has the id in its pid file, even a zombie or a
    /// stranger. The file stays only if that process is a PostgreSQL, perhaps one started by hand.
    fn remove_stale_pid_file(&self) -> Result<()> {
        let path = self.pid_file();
        let Some(text) = files::read(&path)? else { return Ok(()) };
        let pid = text.lines().next().unwrap_or_default().trim_start_matches('-');
        let command_line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let program = command_line.split('\0').next().unwrap_or_default();
        if program.ends_with("postgres") || program.ends_with("postmaster") {
            return Ok(());
        }
        files::remove_file(&path)
    }
}

fn data_version(data: &Path) -> Result<Option<u32>> {
    let path = data.join("PG_VERSION");
    let damaged = |_| Code::RuntimeInvalid.error(format!("{} holds no version number", path.display()));
    files::read(&path)?.map(|text| text.trim().parse().map_err(damaged)).transpose()
}
