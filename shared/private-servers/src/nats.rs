//! One nats-server, with JetStream.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use slotkeep_model::Result;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::access::{Access, free_port};
use crate::account::Account;
use crate::binaries;
use crate::files;
use crate::locks::Claim;
use crate::logs::NATS_LOG;
use crate::process::{Process, Signals};

pub(crate) const FOLDER: &str = "nats";
pub(crate) const ACCESS_FILE: &str = "nats.json";

const LOGIN_TIMEOUT: Duration = Duration::from_secs(2);
const SIGNALS: Signals = Signals { clean: Signal::TERM, prompt: Signal::KILL };

/// A nats-server on loopback that ends when it is dropped, or when this process ends.
pub struct Nats {
    dir: PathBuf,
    access: Access,
    /// The settings that make it part of a cluster, if it is.
    membership: String,
    process: Process,
}

impl Nats {
    /// Starts the server whose files are in `dir`, creating them if needed.
    pub async fn start(dir: &Path) -> Result<Self> {
        let dir = files::ensure_folder(dir)?;
        let claim = Claim::take(&files::ensure_folder(&dir.join(FOLDER))?).await?;
        let access_file = dir.join(ACCESS_FILE);
        let mut access = match Access::load(&access_file)? {
            Some(access) => access,
            None => {
                let access = Access::generate()?;
                access.save(&access_file)?;
                access
            }
        };
        access.move_if_taken(&access_file)?;
        let process = serve(&dir, &claim, &access, "").await?;
        Ok(Self { dir, access, membership: String::new(), process })
    }

    /// Starts a throwaway cluster in `dir`, with one password. Each server's name is its index.
    pub async fn start_cluster(dir: &Path, size: usize) -> Result<Vec<Self>> {
        let password = Access::generate()?.password;
        let mut ports = BTreeSet::new();
        while ports.len() < 2 * size {
            ports.insert(free_port()?);
        }
        let ports = Vec::from_iter(ports);
        let (client_ports, route_ports) = ports.split_at(size);
        let routes: Vec<_> =
            route_ports.iter().map(|port| format!("nats://slotkeep:{password}@127.0.0.1:{port}")).collect();
        let mut servers = Vec::new();
        for (index, (&port, route_port)) in client_ports.iter().zip(route_ports).enumerate() {
            let membership = format!(
                "\
server_name: \"{index}\"
cluster {{
  name: slotkeep
  listen: \"127.0.0.1:{route_port}\"
  authorization {{ user: slotkeep, password: \"{password}\" }}
  routes: {routes:?}
}}
"
            );
            let dir = files::ensure_folder(&dir.join(index.to_string()))?;
            let claim = Claim::take(&files::ensure_folder(&dir.join(FOLDER))?).await?;
            let access = Access { port, password: password.clone() };
            let process = serve(&dir, &claim, &access, &membership).await?;
            servers.push(Self { dir, access, membership, process });
        }
        Ok(servers)
    }

    /// The server's URL, with its user and password.
    pub fn url(&self) -> String {
        self.access.nats_url()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_running()
    }

    /// Shuts the server down cleanly, and returns when it has gone.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.stop().await
    }

    /// Crashes the server with SIGKILL.
    pub async fn kill(&mut self) -> Result<()> {
        self.process.kill().await
    }

    /// Starts the server again at the same URL, stopping it first if it is running.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop().await?;
        let claim = Claim::take(&files::ensure_folder(&self.dir.join(FOLDER))?).await?;
        self.process = serve(&self.dir, &claim, &self.access, &self.membership).await?;
        Ok(())
    }

    /// Stops the server and removes all its streams. It stays stopped until [`Self::restart`].
    pub async fn wipe(&mut self) -> Result<()> {
        self.stop().await?;
        files::remove_folder(&self.dir.join(FOLDER).join("jetstream"))
    }
}

async fn serve(dir: &Path, claim: &Claim, access: &Access, membership: &str) -> Result<Process> {
    let settings_file = dir.join("nats.conf");
    let account = Account::owning(&dir.join(FOLDER))?;
    files::replace(&settings_file, settings(access) + membership, account)?;
    let mut command = Command::new(binaries::nats_server()?);
    if let Some(account) = account {
        command.uid(account.uid).gid(account.gid);
    }
    command.arg("--config").arg(settings_file).arg("--store_dir").arg(dir.join(FOLDER));

    let mut server = Process::spawn(command, claim, &dir.join(NATS_LOG), SIGNALS)?;
    server.wait_until_ready(|| async { Ok(accepts_login(access).await) }).await?;
    Ok(server)
}

fn settings(Access { port, password }: &Access) -> String {
    format!(
        "\
# Rewritten at every start.
listen: \"127.0.0.1:{port}\"
authorization {{ user: slotkeep, password: \"{password}\" }}
# Each stream has its own bound. The default here follows the free space at start, and streams whose
# bounds no longer fit in it would not be loaded.
jetstream {{ max_file_store: 1TB }}
"
    )
}

/// Whether the server on the port accepts our password, which a foreign one would not. The log cannot tell
/// this, since on a full disk it lacks the server's lines.
async fn accepts_login(Access { port, password }: &Access) -> bool {
    let login = async {
        let mut socket = BufReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).await?);
        let (mut info, mut reply) = (String::new(), String::new());
        socket.read_line(&mut info).await?;
        if !info.contains(r#""auth_required":true"#) {
            return Ok(false);
        }
        let credentials = serde_json::json!({"verbose": false, "user": "slotkeep", "pass": password});
        socket.write_all(format!("CONNECT {credentials}\r\nPING\r\n").as_bytes()).await?;
        socket.read_line(&mut reply).await?;
        io::Result::Ok(reply == "PONG\r\n")
    };
    matches!(tokio::time::timeout(LOGIN_TIMEOUT, login).await, Ok(Ok(true)))
}
