//! The files of a backup directory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotkeep_model::{Code, Error, Result};
use slotkeep_store::retention::{ArchiveFile, ArchiveId};
use uuid::Uuid;

/// The output of `pg_dump --format custom`.
pub const DUMP_FILE: &str = "database.dump";
/// Holds `ARCHIVE-ID/FILE-NAME` for each archived pack.
pub const ARCHIVE_DIRECTORY: &str = "archive";
/// The hash of each archive file, in the format of `sha256sum`.
pub const CHECKSUM_FILE: &str = "archive.sha256";
/// Written last, so that its presence marks a complete backup.
pub const MANIFEST_FILE: &str = "manifest.json";

pub const FORMAT_VERSION: u32 = 1;
/// How many archive files are copied at once. Each is one pack of a few megabytes.
pub const COPY_CONCURRENCY: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub created_at: jiff::Timestamp,
    pub store_id: Uuid,
    pub network: String,
    pub genesis_hash: String,
    pub migration_count: usize,
    /// The major version of the server that was dumped.
    pub postgres_version: u32,
    pub dump_sha256: String,
    pub archive_ids: Vec<ArchiveId>,
    pub archive_file_count: u64,
    /// The hash of `CHECKSUM_FILE`.
    pub checksums_sha256: String,
}

impl Manifest {
    /// Reads the manifest, and checks the hashes of the dump and of the checksum file.
    pub fn read_verified(directory: &Path) -> Result<Self> {
        let path = directory.join(MANIFEST_FILE);
        let text = std::fs::read(&path)
            .map_err(|cause| build_read_error(&path, cause).within("this is not a complete backup"))?;
        let manifest = serde_json::from_slice::<Self>(&text).ok();
        let manifest =
            manifest.filter(|manifest| manifest.format_version == FORMAT_VERSION).ok_or_else(|| {
                Code::InputUnreadable
                    .error(format!("{} is damaged, or from a newer Slotkeep", path.display()))
            })?;
        for (name, expected) in
            [(DUMP_FILE, &manifest.dump_sha256), (CHECKSUM_FILE, &manifest.checksums_sha256)]
        {
            let path = directory.join(name);
            if hash_file(&path)? != *expected {
                return Err(build_mismatch_error(&path));
            }
        }
        Ok(manifest)
    }
}

/// The path of `file`, relative to the backup directory.
pub fn get_relative_path(file: &ArchiveFile) -> PathBuf {
    [ARCHIVE_DIRECTORY, &file.archive.to_string(), &file.name].iter().collect()
}

pub fn format_checksum_line(file: &ArchiveFile, content: &[u8]) -> String {
    format!("{}  {}\n", hash_bytes(content), get_relative_path(file).display())
}

/// Each archive file of the backup, with its hash.
pub fn read_checksums(directory: &Path) -> Result<impl Iterator<Item = Result<(ArchiveFile, String)>>> {
    let path = directory.join(CHECKSUM_FILE);
    let lines = BufReader::new(File::open(&path).map_err(|cause| build_read_error(&path, cause))?).lines();
    let parse_line = |line: &str| {
        let (hash, relative_path) = line.split_once(&format!("  {ARCHIVE_DIRECTORY}/"))?;
        let (archive, name) = relative_path.split_once('/')?;
        Some((ArchiveFile { archive: archive.parse().ok()?, name: name.to_owned() }, hash.to_owned()))
    };
    Ok(lines.map(move |line| {
        parse_line(&line.map_err(|cause| build_read_error(&path, cause))?)
            .ok_or_else(|| build_mismatch_error(&path))
    }))
}

pub fn hash_bytes(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

pub fn hash_file(path: &Path) -> Result<String> {
    let hash = || {
        let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        Ok(hex::encode(hasher.finalize()))
    };
    hash().map_err(|cause| build_read_error(path, cause))
}

pub fn build_mismatch_error(path: &Path) -> Error {
    Code::InputUnreadable.error(format!("{} is damaged: it does not match its SHA-256 hash", path.display()))
}

fn build_read_error(path: &Path, cause: io::Error) -> Error {
    Code::InputUnreadable.error(format!("cannot read {}: {cause}", path.display()))
}
