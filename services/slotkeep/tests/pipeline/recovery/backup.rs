//! `slotkeep backup` and `slotkeep restore`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use rustix::process::Signal;
use serde_json::Value;
use slotkeep_simchain::Traffic;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{
    harness::{Bed, Finished, Running, eventually, slotkeep},
    released_store::{check_released_store, load_released_store},
};

/// A store with 20 transactions in each of slots 500 (archived), 501 (archived), 502 (compacted) and 503.
async fn create_store() -> Bed {
    let bed = Bed::new().await;
    bed.import_blocks(&Traffic::new(4).unbroken().blocks(500..504).collect::<Vec<_>>()).await;
    bed.slotkeep(&["retain", "--archive-before=502", "--archive-to=cold", "--compact-before=503"]).await.ok();
    bed
}

/// The row count and a hash of the rows of each view and table in raw and core, but for the archives' locations.
async fn hash_relations(database_url: &str) -> Vec<String> {
    let mut connection = PgConnection::connect(database_url).await.unwrap();
    let list = "SELECT table_schema || '.' || table_name FROM information_schema.tables
                WHERE table_schema IN ('raw', 'core') AND table_name <> 'archives' ORDER BY 1";
    let mut hashes = Vec::new();
    for name in sqlx::query_scalar::<_, String>(list).fetch_all(&mut connection).await.unwrap() {
        let hash = format!("SELECT concat_ws(' ', '{name}', count(*), sum(hashtext(t::text))) FROM {name} t");
        hashes.push(sqlx::query_scalar(AssertSqlSafe(hash)).fetch_one(&mut connection).await.unwrap());
    }
    hashes
}

fn list_files(directory: &Path) -> Vec<std::path::PathBuf> {
    let entries = WalkDir::new(directory).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

#[tokio::test]
async fn a_backup_restored_into_an_empty_data_directory_reads_back_equal() {
    let bed = create_store().await;
    let signatures = bed.rows("SELECT signature FROM raw.transactions WHERE tx_index = 3").await;
    let mut expected_documents: Vec<Value> = Vec::new();
    for signature in &signatures {
        expected_documents.push(bed.slotkeep(&["get", signature]).await.ok().json());
    }
    let services = bed.run(&[]).await;
    assert_eq!(bed.slotkeep(&["backup", "first", "--json"]).await.ok().json()["archive_file_count"], 1);
    services.stop().await.ok();
    let first_backup = bed.dir.path().join("first");
    assert_eq!(first_backup.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    bed.slotkeep(&["backup", "first"]).await.failed_with("not empty");
    fs::remove_dir_all(bed.dir.path().join("cold")).unwrap();

    let directory = TempDir::with_prefix("it's ").unwrap();
    let run_privately = async |args: &[&str]| Finished::of(&mut slotkeep(directory.path(), args)).await;
    let restore = ["restore", first_backup.to_str().unwrap()];
    run_privately(&restore).await.ok();
    let services = Running::ready(&mut slotkeep(directory.path(), &["run"])).await;
    let database_url = run_privately(&["status", "--url"]).await.ok().stdout.trim().to_owned();
    let expected_hashes = hash_relations(&bed.postgres.url()).await;
    assert_eq!(hash_relations(&database_url).await, expected_hashes);
    for (signature, expected) in signatures.iter().zip(&expected_documents) {
        assert_eq!(&run_privately(&["get", signature]).await.ok().json(), expected);
    }
    assert_eq!(run_privately(&["verify", "--json"]).await.ok().json()["transactions"], 80);
    run_privately(&["doctor"]).await.ok();
    run_privately(&restore).await.failed_with("already holds a store");

    // From private servers back to external ones, where ingestion goes on.
    let second_backup = directory.path().join("second");
    run_privately(&["backup", "second"]).await.ok();
    services.stop().await.ok();
    let target = Bed::new().await;
    let restore = ["restore", second_backup.to_str().unwrap(), "--archive-to=cold"];
    target.slotkeep(&restore[..2]).await.failed_with("--archive-to");
    target.slotkeep(&[&restore[..], &["--network=devnet"]].concat()).await.failed_with("belongs to mainnet");
    target.slotkeep(&restore).await.ok();
    assert_eq!(hash_relations(&target.postgres.url()).await, expected_hashes);
    target.import_blocks(&[Traffic::new(4).unbroken().block(504).unwrap()]).await;
    assert_eq!(target.slotkeep(&["verify", "--json"]).await.ok().json()["transactions"], 100);
}

#[tokio::test]
async fn retention_during_a_backup_or_in_the_copy_deletes_no_file_that_the_other_needs() {
    let bed = create_store().await;
    let expected_hashes = hash_relations(&bed.postgres.url()).await;
    let trigger = bed.write("failpoints/backup.after_dump", "pause");
    let backup =
        Running::spawn(bed.command(&["backup", "backup"]).env("FAILPOINT_TRAPS", trigger.parent().unwrap()));
    eventually("the backup is paused", async || {
        fs::read_to_string(format!("/proc/{}/status", backup.pid())).unwrap().contains("(stopped)")
    })
    .await;
    let report = bed.slotkeep(&["retain", "--purge-before=501", "--json"]).await.ok().json();
    assert_eq!((&report["purged"]["count"], &report["cleanup_postponed"]), (&20.into(), &true.into()));
    backup.signal(Signal::CONT);
    backup.wait().await.ok();

    let target = Bed::new().await;
    let [backup, archive] = ["backup", "cold"].map(|name| bed.dir.path().join(name).display().to_string());
    target.slotkeep(&["restore", &backup, "--archive-to", &archive]).await.ok();
    assert_eq!(hash_relations(&target.postgres.url()).await, expected_hashes);
    bed.slotkeep(&["retain", "--purge-before=501"]).await.ok();
    target.slotkeep(&["verify"]).await.ok();
    target.slotkeep(&["retain", "--purge-before=502"]).await.ok();
    bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn a_failed_backup_or_restore_leaves_nothing_behind() {
    let bed = create_store().await;
    bed.execute("CREATE TABLE public.notes (note text)").await;
    bed.slotkeep(&["backup", "backup"]).await.ok();
    fs::remove_file(&list_files(&bed.dir.path().join("cold"))[0]).unwrap();
    bed.slotkeep(&["backup", "failed"]).await.failed_with("is missing");
    assert!(list_files(&bed.dir.path().join("failed")).is_empty());

    let (target, backup) = (Bed::new().await, bed.dir.path().join("backup"));
    target.slotkeep(&["backup", "backup"]).await.failed_with("holds no store");
    target.slotkeep(&["restore", "absent"]).await.failed_with("not a complete backup");
    let restore = ["restore", backup.to_str().unwrap(), "--archive-to=cold"];
    for path in list_files(&backup) {
        let content = fs::read(&path).unwrap();
        fs::write(&path, &content[..content.len() / 2]).unwrap();
        target.slotkeep(&restore).await.failed_with(&format!("{} is damaged", path.display()));
        fs::write(&path, content).unwrap();
    }

    target.execute("CREATE TABLE public.notes (note text)").await;
    let refused = Finished::of(target.command(&restore).env("TMPDIR", target.dir.path())).await;
    let log_path = refused.failed_with("psql failed").stderr.split("see ").nth(1).unwrap().trim();
    assert!(fs::read_to_string(log_path).unwrap().contains("already exists"));
    assert!(list_files(&target.dir.path().join("cold")).is_empty());
    target.execute("DROP TABLE public.notes").await;

    // While psql waits for the commit, no process has the password in its arguments.
    let trigger = target.write("failpoints/restore.before_commit", "pause");
    let mut command = target.command(&restore);
    let paused = Running::spawn(
        command.env("FAILPOINT_TRAPS", trigger.parent().unwrap()).env("TMPDIR", target.dir.path()),
    );
    eventually("the restore is paused", async || !trigger.exists()).await;
    let password = url::Url::parse(&target.postgres.url()).unwrap().password().unwrap().to_owned();
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", paused.pid())).unwrap();
    let arguments = fs::read_to_string(format!("/proc/{}/cmdline", children.trim())).unwrap();
    assert!(arguments.contains("psql") && !arguments.contains(&password), "{arguments}");
    paused.kill().await;
    target.wait_for_count("pg_stat_activity WHERE application_name = 'psql'", 0).await;
    assert_eq!(target.count("pg_tables WHERE schemaname IN ('ops', 'public')").await, 0);

    target.slotkeep(&restore).await.ok();
    target.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn a_released_store_is_backed_up_before_its_migration() {
    let (bed, target) = tokio::join!(Bed::new(), Bed::new());
    load_released_store(&bed).await;
    let backup = bed.dir.path().join("backup").display().to_string();
    bed.slotkeep(&["backup", &backup]).await.ok();
    target.slotkeep(&["restore", &backup, "--archive-to=cold"]).await.ok();
    let list_migrations = "SELECT * FROM public.slotkeep_migrations ORDER BY version";
    assert_eq!(target.rows(list_migrations).await, bed.rows(list_migrations).await);
    target.slotkeep(&["migrate"]).await.ok();
    check_released_store(&target).await;
}
