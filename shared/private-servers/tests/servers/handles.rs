//! The servers without a keeper.

use slotkeep_private_servers::{Nats, Postgres};
use tempfile::tempdir;

use crate::clients::{connect_nats, has_message, has_row, store_message, store_row};
use crate::processes::{self, wait_until};

#[tokio::test]
async fn postgres_keeps_its_url_and_data_through_a_stop_and_a_crash() {
    let dir = tempdir().unwrap();
    let mut postgres = Postgres::start_throwaway(dir.path()).await.unwrap();
    let url = postgres.url();
    store_row(&url).await;

    postgres.kill().await.unwrap();
    assert!(!has_row(&url).await);
    postgres.restart().await.unwrap();
    assert!(has_row(&url).await);

    postgres.stop().await.unwrap();
    assert!(!has_row(&url).await);
    postgres.restart().await.unwrap();
    assert!(has_row(&url).await);
}

#[tokio::test]
async fn nats_keeps_its_messages_through_a_crash_but_not_a_wipe() {
    let dir = tempdir().unwrap();
    let mut nats = Nats::start(dir.path()).await.unwrap();
    let url = nats.url();
    store_message(&url).await;

    nats.kill().await.unwrap();
    assert!(connect_nats(&url).await.is_err());
    nats.restart().await.unwrap();
    assert!(has_message(&url).await);

    nats.wipe().await.unwrap();
    nats.restart().await.unwrap();
    assert!(connect_nats(&url).await.is_ok() && !has_message(&url).await);
}

#[tokio::test]
async fn servers_outlive_the_thread_that_started_them_but_not_their_handles() {
    let dir = tempdir().unwrap();
    let path = dir.path().to_owned();
    let start = move || {
        let both = async { tokio::try_join!(Postgres::start_throwaway(&path), Nats::start(&path)) };
        tokio::runtime::Runtime::new().unwrap().block_on(both).unwrap()
    };
    let (postgres, nats) = std::thread::spawn(start).join().unwrap();
    store_row(&postgres.url()).await;
    store_message(&nats.url()).await;

    drop((postgres, nats));
    wait_until("no orphan is left", async || processes::using(dir.path()).is_empty()).await;
}
