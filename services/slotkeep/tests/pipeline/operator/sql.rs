//! `slotkeep sql`

use std::fs::File;

use rustix::process::Signal;
use tokio::process::Command;

use crate::harness::{Bed, Finished, Running};

/// `build_command` gives `slotkeep` with these arguments, on the database of `bed`.
pub async fn check_sql_command(bed: &Bed, build_command: impl Fn(&[&str]) -> Command) {
    let run_sql = async |args: &[&str]| Finished::of(build_command(&["sql"]).args(args)).await;
    run_sql(&["--write", "CREATE TABLE notes AS SELECT 7 AS number"]).await.ok();
    assert_eq!(run_sql(&["--csv", "SELECT number FROM notes"]).await.ok().stdout, "number\n7\n");
    for query in [
        "DELETE FROM notes",
        "BEGIN; SELECT 1; COMMIT; DELETE FROM notes",
        "BEGIN; DELETE FROM notes; COMMIT",
    ] {
        run_sql(&[query]).await.failed_with("read-only transaction");
    }

    let script =
        File::open(bed.write("script.sql", "SELECT 41 + 1;\nDELETE FROM notes;\nSELECT 98 + 1;\n")).unwrap();
    let finished = Finished::of(build_command(&["sql"]).stdin(script)).await;
    assert_eq!(finished.code, Some(3), "{finished:?}");
    assert!(finished.stdout.contains("42") && !finished.stdout.contains("99"), "{finished:?}");
    assert_eq!(bed.count("notes").await, 1);
    // No pooled session has been left read-only.
    run_sql(&["--write", "DROP TABLE notes"]).await.ok();
}

#[tokio::test]
async fn sql_is_read_only_unless_asked_and_passes_on_the_exit_status() {
    let bed = Bed::new().await;
    check_sql_command(&bed, |args| bed.command(args)).await;
}

#[tokio::test]
async fn psql_has_no_password_in_its_arguments_and_ends_with_its_parent() {
    let bed = Bed::new().await;
    let running = Running::spawn(&mut bed.command(&["sql", "SELECT pg_sleep(600)"]));
    bed.wait_for_count("pg_stat_activity WHERE wait_event = 'PgSleep'", 1).await;
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap();
    let children: String =
        threads.flat_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("children"))).collect();
    let arguments_path = format!("/proc/{}/cmdline", children.trim());
    let arguments = std::fs::read_to_string(&arguments_path).unwrap();
    let url = url::Url::parse(&bed.postgres.url()).unwrap();
    assert!(arguments.contains("pg_sleep") && !arguments.contains(url.password().unwrap()), "{arguments}");

    running.signal(Signal::TERM);
    assert_ne!(running.wait().await.code, Some(0));
    assert!(!std::fs::exists(arguments_path).unwrap());
}
