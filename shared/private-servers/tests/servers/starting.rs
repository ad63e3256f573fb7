//! Starting in awkward places, after crashes, and with things missing.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use tempfile::tempdir;
use tokio::process::Command;

use crate::clients::{self, connect_nats, execute, has_message, has_row, query, store_message, store_row};
use crate::holders::{Holder, PROGRAM, refusal};
use crate::processes::{self, wait_until};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_closed_folder_with_an_odd_name_works_and_stays_closed() {
    let parent = tempdir().unwrap();
    fs::set_permissions(parent.path(), fs::Permissions::from_mode(0o700)).unwrap();
    let dir = parent.path().join("mes données \"$1\"");
    let (holder, report) = Holder::start(&dir).await;
    store_row(&report.database_url).await;
    store_message(&report.nats_url).await;
    assert_eq!((mode(parent.path()), mode(&dir)), (0o700, 0o700));
    holder.release().await;
}

#[tokio::test]
async fn an_ordinary_user_and_root_can_take_turns() {
    // For anybody else, every other test is that of an ordinary user.
    if !rustix::process::geteuid().is_root() {
        return;
    }
    const USER: u32 = 65_534;
    let home = tempdir().unwrap();
    chown(home.path(), Some(USER), Some(USER)).unwrap();
    let copy_programs = r#"install "$0" hold && install "${SLOTKEEP_NATS_SERVER:-$(PATH=$PATH:/usr/sbin command -v nats-server)}" nats"#;
    let copied = Command::new("bash").args(["-c", copy_programs, PROGRAM]).current_dir(&home).status().await;
    assert!(copied.unwrap().success());

    let dir = home.path().join("data");
    let mut command = Command::new(home.path().join("hold"));
    command.arg(&dir).env("SLOTKEEP_NATS_SERVER", home.path().join("nats")).uid(USER).gid(USER);
    let mut user = Holder::spawn_with(&mut command);
    let report = user.report().await;
    store_row(&report.database_url).await;
    user.release().await;

    let mut as_root = Command::new(PROGRAM);
    let mut root =
        Holder::spawn_with(as_root.arg(&dir).env("SLOTKEEP_NATS_SERVER", home.path().join("nats")));
    root.report().await;
    assert!(has_row(&report.database_url).await);
    store_message(&report.nats_url).await;
    root.release().await;

    let mut user = Holder::spawn_with(&mut command);
    let report = user.report().await;
    assert!(has_row(&report.database_url).await && has_message(&report.nats_url).await);
    user.release().await;
}

#[tokio::test]
async fn secrets_are_required_and_kept_private() {
    let dir = tempdir().unwrap();
    let (holder, report) = Holder::start(dir.path()).await;
    let secrets = [clients::password(&report.database_url), clients::password(&report.nats_url)];
    assert!(execute(&report.database_url.replace(&secrets[0], "wrong"), "SELECT 1").await.is_err());
    assert!(connect_nats(&report.nats_url.replace(&secrets[1], "wrong")).await.is_err());
    let duplicate = "CREATE TABLE t (v text PRIMARY KEY); INSERT INTO t VALUES ('payload'), ('payload')";
    assert!(execute(&report.database_url, duplicate).await.is_err());

    for name in ["postgres.json", "nats.json", "nats.conf"] {
        assert_eq!(mode(&dir.path().join(name)), 0o600);
    }
    let logs = ["postgres.log", "nats.log"].map(|name| fs::read_to_string(dir.path().join(name)).unwrap());
    for text in processes::using(dir.path()).into_iter().map(processes::command_line).chain(logs) {
        assert!(!text.contains(&secrets[0]) && !text.contains(&secrets[1]) && !text.contains("payload"));
    }
    holder.release().await;
}

#[tokio::test]
async fn settings_are_safe_and_the_user_has_the_last_word() {
    let dir = tempdir().unwrap();
    let (holder, report) = Holder::start(dir.path()).await;
    let url = report.database_url;
    let settings = "SELECT string_agg(current_setting(name), ' ' ORDER BY name) FROM unnest(ARRAY['fsync', \
        'jit', 'listen_addresses', 'max_wal_size', 'server_encoding', 'synchronous_commit', 'work_mem']) name";
    assert_eq!(query(&url, settings).await.unwrap(), "on off 127.0.0.1 8GB UTF8 on 32MB");
    execute(&url, "ALTER SYSTEM SET work_mem = '7MB'").await.unwrap();
    holder.release().await;

    let file = dir.path().join("postgres/data/postgresql.conf");
    fs::write(&file, fs::read_to_string(&file).unwrap() + "max_wal_size = 3GB\n").unwrap();
    let (holder, _) = Holder::start(dir.path()).await;
    assert_eq!(query(&url, settings).await.unwrap(), "on off 127.0.0.1 3GB UTF8 on 7MB");
    holder.release().await;
}

#[tokio::test]
async fn data_survives_killing_everything_even_if_a_stranger_gets_the_pid() {
    let dir = tempdir().unwrap();
    let (_holder, report) = Holder::start(dir.path()).await;
    store_row(&report.database_url).await;
    store_message(&report.nats_url).await;
    let old_pid = processes::postgres(dir.path()).unwrap().to_string();
    processes::kill_everything(dir.path()).await;

    let pid_file = dir.path().join("postgres/data/postmaster.pid");
    let owner = pid_file.metadata().unwrap().uid();
    let stranger = Holder::spawn_with(Command::new("cat").uid(owner));
    let stale = fs::read_to_string(&pid_file).unwrap();
    fs::write(&pid_file, stale.replacen(&old_pid, &stranger.0.id().unwrap().to_string(), 1)).unwrap();

    let (holder, _) = Holder::start(dir.path()).await;
    assert!(has_row(&report.database_url).await && has_message(&report.nats_url).await);
    holder.release().await;
}

#[tokio::test]
async fn an_interrupted_first_start_leaves_nothing_half_made() {
    let dir = tempdir().unwrap();
    let _interrupted = Holder::spawn(dir.path());
    let begun = dir.path().join("postgres/data.unfinished/PG_VERSION");
    wait_until("initdb is under way", async || begun.exists()).await;
    processes::kill_everything(dir.path()).await;

    let (holder, report) = Holder::start(dir.path()).await;
    store_row(&report.database_url).await;
    assert!(!begun.exists());
    holder.release().await;
}

#[tokio::test]
async fn a_taken_port_or_a_lost_password_is_replaced() {
    let dir = tempdir().unwrap();
    let (holder, first) = Holder::start(dir.path()).await;
    store_row(&first.database_url).await;
    holder.release().await;

    let _squatters = [&first.database_url, &first.nats_url]
        .map(|url| TcpListener::bind(("127.0.0.1", clients::port(url))).unwrap());
    let (holder, moved) = Holder::start(dir.path()).await;
    assert!(has_row(&moved.database_url).await && connect_nats(&moved.nats_url).await.is_ok());
    holder.release().await;

    fs::remove_file(dir.path().join("postgres.json")).unwrap();
    let (holder, renewed) = Holder::start(dir.path()).await;
    assert!(has_row(&renewed.database_url).await);
    holder.release().await;
}

#[tokio::test]
async fn a_failed_start_says_what_to_do_and_leaves_nothing_running() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    assert!(refusal(dir, &[("SLOTKEEP_POSTGRES_BIN", dir)]).await.contains("apt install postgresql"));
    let absent = dir.join("absent");
    assert!(refusal(dir, &[("SLOTKEEP_NATS_SERVER", &absent)]).await.contains("SLOTKEEP_NATS_SERVER"));

    Holder::spawn(dir).release().await;
    fs::write(dir.join("postgres/data/postgresql.conf"), "nonsense").unwrap();
    assert!(refusal(dir, &[]).await.contains(dir.join("postgres.log").to_str().unwrap()));
    fs::write(dir.join("postgres/data/PG_VERSION"), "99\n").unwrap();
    assert!(refusal(dir, &[]).await.contains("written by PostgreSQL 99"));
    assert_eq!(processes::using(dir), []);
}
