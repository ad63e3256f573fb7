//! `slotkeep restore`

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
};

use clap::Args;
use futures::{TryStreamExt, stream};
use secrecy::ExposeSecret;
use slotkeep_model::{Code, Network, Result};
use slotkeep_packs::{Archive, Location};
use slotkeep_runtime::{failpoint, off_thread};
use slotkeep_store::{
    DEFAULT_PARTITION_SLOTS, Identity,
    backup::{RestoreTarget, count_pending_migrations},
    retention::{ArchiveFile, ArchiveId},
};
use uuid::Uuid;

use super::backup::{
    client_process::{ClientProcess, build_run_error},
    directory::{
        ARCHIVE_DIRECTORY, COPY_CONCURRENCY, DUMP_FILE, Manifest, build_mismatch_error, get_relative_path,
        hash_bytes, read_checksums,
    },
};
use crate::{
    instance::Instance,
    postgres_client::build_client_command,
    terminal::{REDRAW_EVERY, progress_bar, say},
};

type ArchiveLocations = BTreeMap<ArchiveId, Location>;

#[derive(Args)]
pub struct Options {
    /// A directory that `slotkeep backup` wrote
    directory: PathBuf,
    /// Where to put the backup's archive files: a directory or s3://BUCKET/PREFIX [default with private servers: DATA-DIR/archive]
    #[arg(long, env = "SLOTKEEP_ARCHIVE_TO", value_name = "LOCATION", hide_env_values = true)]
    archive_to: Option<String>,
}

pub async fn run(instance: &Instance, options: Options, data_dir: &Path) -> Result<bool> {
    let target = RestoreTarget::check(instance.database_url().expose_secret()).await?;
    let spinner = progress_bar(None, "{spinner} restoring, {elapsed}");
    spinner.enable_steady_tick(REDRAW_EVERY);
    let directory = options.directory.clone();
    let manifest = off_thread(Code::RuntimeInvalid, move || Manifest::read_verified(&directory)).await?;
    let pending_count = check_compatibility(instance, &manifest, &target)?;
    let default_root = instance.private().map(|_| data_dir.join("archive").display().to_string());
    let root = options.archive_to.or(default_root).map(|root| root.parse()).transpose()?;
    let locations = choose_archive_locations(&manifest, root)?;

    let restored = async {
        copy_archive_files(&options.directory, &locations).await?;
        load_dump(instance, &options.directory, &target, &locations).await
    };
    if let Err(error) = restored.await {
        // Only if the database is known to be empty still: a commit whose reply was lost needs the files.
        if RestoreTarget::check(instance.database_url().expose_secret()).await.is_ok() {
            let _ = delete_archive_files(&options.directory, &locations).await;
        }
        return Err(error);
    }
    drop(spinner);
    say(format!("Restored the {} store as it was at {:.0}.", manifest.network, manifest.created_at));
    for location in locations.values() {
        say(format!("Its archived documents are in {location}."));
    }
    if pending_count > 0 {
        say("It is from an older Slotkeep: run `slotkeep migrate` to use it with this one.");
    }
    Ok(true)
}

/// Returns how many migrations the restored store will lack.
fn check_compatibility(instance: &Instance, manifest: &Manifest, target: &RestoreTarget) -> Result<usize> {
    let network = Network::new(&manifest.network, Some(&manifest.genesis_hash))?;
    Identity { id: manifest.store_id, network, partition_slots: DEFAULT_PARTITION_SLOTS }
        .check_network(instance.network())?;
    if target.server_version < manifest.postgres_version {
        return Err(Code::SettingsInvalid.error(format!(
            "the backup is of PostgreSQL {}, and cannot be restored into the older {}",
            manifest.postgres_version, target.server_version
        )));
    }
    count_pending_migrations(manifest.migration_count).map_err(|error| error.within("the backup"))
}

/// Each archive gets a new directory, even under the original's `--archive-to`: two stores that shared files
/// would delete each other's.
fn choose_archive_locations(manifest: &Manifest, root: Option<Location>) -> Result<ArchiveLocations> {
    let choose = |id: &ArchiveId| {
        let root = root.as_ref().ok_or_else(|| {
            Code::SettingsInvalid
                .error("the backup includes an archive: say where to put it with --archive-to")
        })?;
        Ok((*id, root.join(&format!("restored-{}", Uuid::new_v4()))))
    };
    manifest.archive_ids.iter().map(choose).collect()
}

async fn copy_archive_files(directory: &Path, locations: &ArchiveLocations) -> Result<()> {
    locations.values().try_for_each(Archive::create)?;
    let source: &Location = &directory.join(ARCHIVE_DIRECTORY).display().to_string().parse()?;
    let copy_file = async |(file, expected_hash): (ArchiveFile, String)| {
        let path = directory.join(get_relative_path(&file));
        let content = Archive::open(source)?.read(&format!("{}/{}", file.archive, file.name)).await?;
        let location = locations.get(&file.archive).filter(|_| hash_bytes(&content) == expected_hash);
        Archive::open(location.ok_or_else(|| build_mismatch_error(&path))?)?.write(&file.name, &content).await
    };
    stream::iter(read_checksums(directory)?).try_for_each_concurrent(COPY_CONCURRENCY, copy_file).await
}

async fn delete_archive_files(directory: &Path, locations: &ArchiveLocations) -> Result<()> {
    for entry in read_checksums(directory)? {
        let (file, _) = entry?;
        if let Some(location) = locations.get(&file.archive) {
            Archive::open(location)?.delete(&file.name).await?;
        }
    }
    Ok(())
}

/// Pipes `pg_restore` into one transaction of `psql`. `COMMIT` is sent only after `pg_restore` has succeeded,
/// so a failure or a kill at any point leaves the database empty.
async fn load_dump(
    instance: &Instance,
    directory: &Path,
    target: &RestoreTarget,
    locations: &ArchiveLocations,
) -> Result<()> {
    let (database_url, version) = (instance.database_url(), Some(target.server_version));
    let mut psql = build_client_command("psql", database_url, version).await?;
    let mut pg_restore = build_client_command("pg_restore", database_url, version).await?;
    let build_pipe_error = |cause| build_run_error("psql", cause);
    let (reader, mut writer) = io::pipe().map_err(build_pipe_error)?;
    let (script_reader, script_writer) = io::pipe().map_err(build_pipe_error)?;
    writer.write_all(target.build_prologue().as_bytes()).map_err(build_pipe_error)?;
    psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]).stdin(reader).stdout(Stdio::null());
    pg_restore.args(["--no-owner", "--no-privileges", "--no-tablespaces", "--file=-"]);
    // The leading dot keeps a relative path from being read as an option.
    pg_restore.arg(Path::new(".").join(directory).join(DUMP_FILE)).stdout(script_writer);
    let (psql, pg_restore) =
        (ClientProcess::spawn("psql", psql)?, ClientProcess::spawn("pg_restore", pg_restore)?);

    let copy = move || copy_script(script_reader, &mut writer).map(|()| writer).map_err(build_pipe_error);
    let copied = off_thread(Code::RuntimeInvalid, copy).await;
    let sent = pg_restore.wait_for_success().await.and(copied).and_then(|mut writer| {
        failpoint("restore.before_commit")?;
        writer.write_all(target.build_epilogue(locations).as_bytes()).map_err(build_pipe_error)
    });
    // When psql fails, pg_restore fails too, with only a broken pipe to report.
    psql.wait_for_success().await.and(sent)
}

/// Leaves out the header's `SET transaction_timeout`, which `pg_restore` 17 and later write even for an older
/// server that lacks the setting. The header's timeouts come before `SET client_encoding`.
fn copy_script(script: impl Read, output: &mut impl Write) -> io::Result<()> {
    let (mut script, mut line) = (BufReader::new(script), Vec::new());
    while !line.starts_with(b"SET client_encoding") {
        line.clear();
        if script.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.starts_with(b"SET transaction_timeout") {
            output.write_all(&line)?;
        }
    }
    io::copy(&mut script, output).map(drop)
}

#[cfg(test)]
mod tests {
    use super::copy_script;

    #[test]
    fn only_the_header_loses_its_transaction_timeout() {
        let (timeout, encoding) = ("SET transaction_timeout = 0;\n", "SET client_encoding = 'UTF8';\n");
        let mut output = Vec::new();
        copy_script(format!("--\n{timeout}{encoding}{timeout}").as_bytes(), &mut output).unwrap();
        assert_eq!(output, format!("--\n{encoding}{timeout}").as_bytes());
    }
}
