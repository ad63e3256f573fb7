//! `slotkeep backup`

pub(super) mod client_process;
pub(super) mod directory;

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufWriter, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    pin::pin,
};

use clap::Args;
use futures::TryStreamExt;
use secrecy::ExposeSecret;
use slotkeep_model::{Code, Error, Result};
use slotkeep_packs::{Archive, Location};
use slotkeep_runtime::{failpoint, off_thread};
use slotkeep_store::backup::BackupSnapshot;

use self::{
    client_process::ClientProcess,
    directory::{
        ARCHIVE_DIRECTORY, CHECKSUM_FILE, COPY_CONCURRENCY, DUMP_FILE, FORMAT_VERSION, MANIFEST_FILE,
        Manifest, format_checksum_line, hash_file,
    },
};
use crate::{
    instance::Instance,
    postgres_client::build_client_command,
    roles::stop_on_signal,
    terminal::{REDRAW_EVERY, progress_bar, say, say_json},
};

#[derive(Args)]
pub struct Options {
    /// A new or empty directory for the backup
    directory: PathBuf,
    /// Print the backup's manifest as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(instance: &Instance, Options { directory, json }: Options) -> Result<bool> {
    let stop = stop_on_signal()?;
    let snapshot = BackupSnapshot::export(instance.database_url().expose_secret()).await?;
    snapshot.identity.check_network(instance.network())?;
    let dump = create_dump_file(&directory).map_err(build_write_error(&directory))?;
    let spinner = progress_bar(None, "{spinner} backing up, {elapsed}");
    spinner.enable_steady_tick(REDRAW_EVERY);
    let written = stop.run_until_cancelled(write_backup(instance, snapshot, &directory, dump)).await;
    drop(spinner);
    let interrupted = || Err(Code::OutputUnwritable.error("the backup was interrupted"));
    let manifest = written.unwrap_or_else(interrupted).inspect_err(|_| remove_partial_backup(&directory))?;
    if json {
        say_json(&manifest);
    } else {
        let (network, file_count) = (manifest.network, manifest.archive_file_count);
        say(format!(
            "Backed up the {network} store and {file_count} archive files to {}.",
            directory.display()
        ));
    }
    Ok(true)
}

/// Fails unless `directory` is new or empty. Of two commands given the same one, only one creates the file.
fn create_dump_file(directory: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // The root of a new file system has `lost+found`.
    if directory.read_dir()?.flatten().any(|entry| entry.file_name() != "lost+found") {
        return Err(io::ErrorKind::DirectoryNotEmpty.into());
    }
    File::options().write(true).create_new(true).mode(0o600).open(directory.join(DUMP_FILE))
}

async fn write_backup(
    instance: &Instance,
    mut snapshot: BackupSnapshot,
    directory: &Path,
    dump: File,
) -> Result<Manifest> {
    let created_at = jiff::Timestamp::now();
    let mut command =
        build_client_command("pg_dump", instance.database_url(), Some(snapshot.server_version)).await?;
    // Large objects would put a COMMIT of their own into the restore's one transaction.
    command
        .args(["--format=custom", "--no-blobs", "--snapshot", &snapshot.id, "--file"])
        .arg(directory.join(DUMP_FILE));
    ClientProcess::spawn("pg_dump", command)?.wait_for_success().await?;
    dump.sync_all().map_err(build_write_error(directory))?;
    failpoint("backup.after_dump")?;
    let archive_file_count = copy_archive_files(&mut snapshot, directory).await?;

    let paths = [DUMP_FILE, CHECKSUM_FILE].map(|name| directory.join(name));
    let hash_files = move || Ok((hash_file(&paths[0])?, hash_file(&paths[1])?));
    let (dump_sha256, checksums_sha256) = off_thread(Code::RuntimeInvalid, hash_files).await?;
    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        created_at,
        store_id: snapshot.identity.id,
        network: snapshot.identity.network.name().to_owned(),
        genesis_hash: snapshot.identity.network.genesis_hash().to_owned(),
        migration_count: snapshot.migration_count,
        postgres_version: snapshot.server_version,
        dump_sha256,
        archive_ids: snapshot.archives.keys().copied().collect(),
        archive_file_count,
        checksums_sha256,
    };
    write_manifest(&manifest, directory).map_err(build_write_error(directory))?;
    Ok(manifest)
}

/// Returns how many files were copied.
async fn copy_archive_files(snapshot: &mut BackupSnapshot, directory: &Path) -> Result<u64> {
    let root =
        std::path::absolute(directory.join(ARCHIVE_DIRECTORY)).map_err(build_write_error(directory))?;
    let (root, sources) = (&Location::Folder(root), &snapshot.archives.clone());
    Archive::create(root)?;
    let copies = snapshot.list_archive_files().map_ok(async |(file, size_bytes)| {
        let content = Archive::open(&sources[&file.archive])?.read(&file.name).await?;
        if content.len() as u64 != size_bytes {
            let message = format!("archive file {} has {} bytes, not {size_bytes}", file.name, content.len());
            return Err(Code::DocumentCorrupt.error(message));
        }
        Archive::open(root)?.write(&format!("{}/{}", file.archive, file.name), &content).await?;
        Ok(format_checksum_line(&file, &content))
    });
    let mut lines = pin!(copies.try_buffer_unordered(COPY_CONCURRENCY));
    let path = directory.join(CHECKSUM_FILE);
    let mut checksums = BufWriter::new(File::create(&path).map_err(build_write_error(&path))?);
    let mut file_count = 0;
    while let Some(line) = lines.try_next().await? {
        checksums.write_all(line.as_bytes()).map_err(build_write_error(&path))?;
        file_count += 1;
    }
    checksums.flush().and_then(|()| checksums.get_ref().sync_all()).map_err(build_write_error(&path))?;
    Ok(file_count)
}

fn write_manifest(manifest: &Manifest, directory: &Path) -> io::Result<()> {
    let mut file = File::create(directory.join(MANIFEST_FILE))?;
    writeln!(file, "{}", serde_json::to_string_pretty(manifest)?)?;
    file.sync_all()?;
    File::open(directory)?.sync_all()
}

/// Best effort: what remains has no manifest, so `restore` refuses it.
fn remove_partial_backup(directory: &Path) {
    for name in [MANIFEST_FILE, DUMP_FILE, CHECKSUM_FILE] {
        let _ = fs::remove_file(directory.join(name));
    }
    let _ = fs::remove_dir_all(directory.join(ARCHIVE_DIRECTORY));
}

fn build_write_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        Code::OutputUnwritable.error(format!("cannot write the backup to {}: {cause}", path.display()))
    }
}
