//! The servers live exactly as long as some process holds them.

use std::path::Path;

use rustix::process::{Pid, Signal, getsid, kill_process_group};
use slotkeep_private_servers::Servers;
use tempfile::tempdir;
use tokio::task::JoinSet;

use crate::clients::{execute, has_message, has_row, password, store_message, store_row};
use crate::holders::{Holder, PROGRAM};
use crate::processes::{self, assert_stopped_cleanly, wait_until};

#[tokio::test]
async fn servers_outlive_their_starter_and_end_with_the_last_release() {
    let dir = tempdir().unwrap();
    let (starter, report) = Holder::start(dir.path()).await;
    let joined = Servers::acquire_with_keeper(dir.path(), Path::new(PROGRAM)).await.unwrap();
    assert!(report.started_here && !joined.started_here());
    assert_eq!((&joined.database_url, &joined.nats_url), (&report.database_url, &report.nats_url));
    let shown = format!("{joined:?}");
    assert!(!shown.contains(&password(&joined.database_url)) && !shown.contains(&password(&joined.nats_url)));

    let postgres = processes::postgres(dir.path());
    starter.release().await;
    store_row(&joined.database_url).await;
    store_message(&joined.nats_url).await;
    assert_eq!(processes::postgres(dir.path()), postgres);

    joined.release().await.unwrap();
    assert_stopped_cleanly(dir.path());

    let (next, again) = Holder::start(dir.path()).await;
    assert!(again.started_here);
    assert!(has_row(&report.database_url).await && has_message(&report.nats_url).await);
    next.release().await;
}

#[tokio::test]
async fn holders_that_start_and_end_at_once_share_one_pair() {
    let dir = tempdir().unwrap();
    let mut holders: Vec<_> = (0..8).map(|_| Holder::spawn(dir.path())).collect();
    let mut reports = Vec::new();
    for holder in &mut holders {
        reports.push(holder.report().await);
    }
    assert_eq!(reports.iter().filter(|report| report.started_here).count(), 1);
    assert!(reports.iter().all(|report| report.database_url == reports[0].database_url));

    holders.into_iter().map(Holder::release).collect::<JoinSet<_>>().join_all().await;
    assert_stopped_cleanly(dir.path());
}

#[tokio::test]
async fn a_holder_that_arrives_as_the_last_one_leaves_gets_working_servers() {
    let dir = tempdir().unwrap();
    for pause_milliseconds in (0..100).step_by(10) {
        let (holder, report) = Holder::start(dir.path()).await;
        execute(&report.database_url, "SELECT 1").await.unwrap();
        holder.kill().await;
        tokio::time::sleep(std::time::Duration::from_millis(pause_milliseconds)).await;
    }
    Holder::spawn(dir.path()).release().await;
    assert_stopped_cleanly(dir.path());
}

#[tokio::test]
async fn killing_the_last_holder_stops_the_servers_cleanly() {
    let dir = tempdir().unwrap();
    let (holder, _) = Holder::start(dir.path()).await;
    holder.kill().await;
    wait_until("no orphan is left", async || processes::using(dir.path()).is_empty()).await;
    assert_stopped_cleanly(dir.path());
}

#[tokio::test]
async fn ctrl_c_does_not_reach_the_servers() {
    let dir = tempdir().unwrap();
    let (mut starter, report) = Holder::start(dir.path()).await;
    let (other, _) = Holder::start(dir.path()).await;
    let servers = || [processes::keeper, processes::postgres, processes::nats].map(|find| find(dir.path()));
    let before = servers();
    // The keeper leads their session. Ours cannot be asked for: in a container it may have no id.
    assert_eq!(before.map(|pid| getsid(pid).ok()), [before[0]; 3]);

    let group = Pid::from_raw(starter.0.id().unwrap().try_into().unwrap()).unwrap();
    kill_process_group(group, Signal::INT).unwrap();
    starter.0.wait().await.unwrap();
    store_row(&report.database_url).await;
    store_message(&report.nats_url).await;
    assert_eq!(servers(), before);
    other.release().await;
}

#[tokio::test]
async fn a_killed_server_or_keeper_comes_back_at_the_same_url() {
    let dir = tempdir().unwrap();
    let (holder, report) = Holder::start(dir.path()).await;
    store_row(&report.database_url).await;
    store_message(&report.nats_url).await;

    for find in [processes::postgres, processes::nats, processes::keeper] {
        let victim = find(dir.path());
        processes::kill(victim);
        wait_until("it is replaced", async || find(dir.path()).is_some_and(|pid| Some(pid) != victim)).await;
        wait_until("the row is back", async || has_row(&report.database_url).await).await;
        wait_until("the message is back", async || has_message(&report.nats_url).await).await;
    }
    holder.release().await;
    assert_stopped_cleanly(dir.path());
}

#[tokio::test]
async fn killing_the_keeper_and_its_holder_leaves_no_orphan() {
    let dir = tempdir().unwrap();
    let (holder, _) = Holder::start(dir.path()).await;
    processes::kill(processes::keeper(dir.path()));
    holder.kill().await;
    wait_until("no orphan is left", async || processes::using(dir.path()).is_empty()).await;
    assert_stopped_cleanly(dir.path());
}
