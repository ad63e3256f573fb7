//! A child process that cannot outlive this one.

use std::io::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal};
use slotkeep_model::{Code, Error, Result};

use crate::files::{self, cannot};
use crate::locks::{Claim, POLL_INTERVAL};

/// How long a dropped process has to give back its shared memory before it is killed.
const DROP_GRACE: Duration = Duration::from_secs(5);

/// How a program is asked to end.
#[derive(Clone, Copy)]
pub(crate) struct Signals {
    /// For a stop, and for the death of this process.
    pub clean: Signal,
    /// For a drop.
    pub prompt: Signal,
}

pub(crate) struct Process {
    child: Child,
    program: PathBuf,
    log: PathBuf,
    signals: Signals,
    _parent_thread: mpsc::Sender<()>,
}

impl Process {
    /// Runs `command` in a process group of its own, out of reach of Ctrl-C, with its output in `log`.
    pub fn spawn(mut command: Command, claim: &Claim, log: &Path, signals: Signals) -> Result<Self> {
        let program = PathBuf::from(command.get_program());
        command
            .stdin(Stdio::piped())
            .stdout(files::open_for_append(log)?)
            .stderr(files::open_for_append(log)?);
        command.current_dir("/").process_group(0);
        prepare_child(&mut command, claim.descriptor(), signals.clean);
        let (child, parent_thread) = spawn_from_own_thread(command).map_err(|cause| {
            let verb = match cause.kind() {
                io::ErrorKind::PermissionDenied => "run (install it where every user may run it)",
                _ => "run",
            };
            cannot(verb, &program)(cause)
        })?;
        Ok(Self { child, program, log: log.to_owned(), signals, _parent_thread: parent_thread })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Gives a program its input, and waits for it to succeed.
    pub async fn finish(mut self, input: &str) -> Result<()> {
        let written = self.child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()));
        let status = self.wait().await?;
        if !status.success() {
            return Err(self.failure(status));
        }
        written.map_err(cannot("write to", &self.program))
    }

    /// Has no deadline, because recovery after a crash takes as long as the log to be replayed.
    pub async fn wait_until_ready<F>(&mut self, is_ready: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<bool>>,
    {
        while self.is_running() {
            if is_ready().await? {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let status = self.wait().await?;
        Err(self.failure(status))
    }

    pub async fn stop(&mut self) -> Result<()> {
        self.signal(self.signals.clean);
        self.wait().await.map(drop)
    }

    pub async fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL);
        self.wait().await.map(drop)
    }

    async fn wait(&mut self) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.child.try_wait().map_err(cannot("wait for", &self.program))? {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn signal(&mut self, signal: Signal) {
        // Once the child is reaped, its id may be somebody else's.
        if self.is_running() {
            // A paused process would not act on the signal. Either call fails only if it has just ended.
            let _ = kill_process(Pid::from_child(&self.child), signal);
            let _ = kill_process(Pid::from_child(&self.child), Signal::CONT);
        }
    }

    fn failure(&self, status: ExitStatus) -> Error {
        let (program, log) = (self.program.display(), self.log.display());
        Code::RuntimeInvalid.error(format!("{program} failed ({status}): see {log}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(self.signals.prompt);
        let deadline = Instant::now() + DROP_GRACE;
        while self.is_running() && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.signal(Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Has the child inherit `descriptor`, and receive `death_signal` when its parent ends.
#[expect(unsafe_code, reason = "both can only be arranged between fork and exec")]
fn prepare_child(command: &mut Command, descriptor: RawFd, death_signal: Signal) {
    let parent = getpid();
    // The standard library runs this after changing the user, which would clear the death signal.
    let prepare = move || {
        // SAFETY: the caller's `Claim` keeps the descriptor open until the child has been spawned.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?;
        set_parent_process_death_signal(Some(death_signal))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// The death signal is sent when the spawning *thread* ends, so each child gets a thread that lives
/// until the returned sender is dropped.
fn spawn_from_own_thread(mut command: Command) -> io::Result<(Child, mpsc::Sender<()>)> {
    let (report, spawned) = mpsc::channel();
    let (keep_alive, dropped) = mpsc::channel();
    std::thread::Builder::new().name("server-parent".into()).spawn(move || {
        let _ = report.send(command.spawn());
        let _ = dropped.recv();
    })?;
    Ok((spawned.recv().map_err(io::Error::other)??, keep_alive))
}
