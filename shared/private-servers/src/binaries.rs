//! Finds the programs of PostgreSQL and NATS.

use std::env;
use std::path::{Path, PathBuf};

use slotkeep_model::{Code, Result};
use tokio::process::Command;

use crate::files::cannot;

const OLDEST_POSTGRES: u32 = 15;

pub(crate) fn nats_server() -> Result<PathBuf> {
    if let Some(program) = path_in("SLOTKEEP_NATS_SERVER")? {
        return Ok(program);
    }
    search_path().map(|folder| folder.join("nats-server")).find(|program| program.is_file()).ok_or_else(
        || {
            Code::RuntimeInvalid.error(
                "nats-server was not found: install 2.9 or later (apt install nats-server) or name it in \
             SLOTKEEP_NATS_SERVER; or set DATABASE_URL and NATS_URL to use servers of your own",
            )
        },
    )
}

/// Finds the folder of a PostgreSQL of the data's major version, or of any supported one if there is
/// no data yet.
pub(crate) async fn postgres_folder(data_version: Option<u32>) -> Result<PathBuf> {
    let mut others = Vec::new();
    for folder in list_postgres_directories("initdb")? {
        let Some(version) = major_version(&folder.join("postgres")).await else { continue };
        if data_version.map_or(version >= OLDEST_POSTGRES, |wanted| version == wanted) {
            return Ok(folder);
        }
        others.push(format!("{version} in {}", folder.display()));
    }
    let found = if others.is_empty() { "none".to_owned() } else { others.join(", ") };
    Err(Code::RuntimeInvalid.error(match data_version {
        Some(version) => format!(
            "the data was written by PostgreSQL {version} (found: {found}): install that version and name \
             its bin folder in SLOTKEEP_POSTGRES_BIN, or convert the data with pg_upgrade"
        ),
        None => format!(
            "PostgreSQL {OLDEST_POSTGRES} or later is needed (found: {found}): install it (apt install \
             postgresql) or name its bin folder in SLOTKEEP_POSTGRES_BIN; or set DATABASE_URL and NATS_URL \
             to use servers of your own"
        ),
    }))
}

/// Finds a client such as `psql` or `pg_dump`: that of the major version `min_version`, else the oldest newer one.
pub async fn find_postgres_client(program: &str, min_version: u32) -> Result<PathBuf> {
    let mut candidates = Vec::new();
    for directory in list_postgres_directories(program)? {
        let path = directory.join(program);
        candidates.extend(major_version(&path).await.map(|version| (version, path)));
    }
    let suitable = candidates.into_iter().filter(|(version, _)| *version >= min_version);
    // Among equals the last wins: Debian's wrapper on PATH picks its version anew for each call.
    suitable.rev().min_by_key(|(version, _)| *version).map(|(_, path)| path).ok_or_else(|| {
        let version = if min_version > 0 { format!(" {min_version} or later") } else { String::new() };
        Code::RuntimeInvalid.error(format!(
            "{program} of PostgreSQL{version} was not found: install it (apt install postgresql-client) or \
             name its directory in SLOTKEEP_POSTGRES_BIN"
        ))
    })
}

/// The directories that may hold `program`, in order of preference.
fn list_postgres_directories(program: &str) -> Result<Vec<PathBuf>> {
    if let Some(folder) = path_in("SLOTKEEP_POSTGRES_BIN")? {
        return Ok(vec![folder]);
    }
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let mut packaged: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    packaged.sort();
    Ok(search_path().chain(packaged.into_iter().rev()).filter(|bin| bin.join(program).is_file()).collect())
}

/// Reads the 15 in "postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)".
async fn major_version(program: &Path) -> Option<u32> {
    let output = Command::new(program).arg("--version").output().await.ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

fn path_in(variable: &str) -> Result<Option<PathBuf>> {
    let Some(path) = env::var_os(variable).filter(|value| !value.is_empty()) else { return Ok(None) };
    let path = Path::new(&path);
    path.canonicalize().map(Some).map_err(|cause| cannot("find", path)(cause).within(variable))
}

fn search_path() -> impl Iterator<Item = PathBuf> {
    let listed: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    listed.into_iter().filter(|folder| folder.is_absolute()).chain(["/usr/sbin".into()])
}
