//! The `extracted` feed, read by the example consumer.

use std::{cell::RefCell, collections::BTreeSet};

use super::{blocks, follow_extracted, seventy};
use crate::harness::{Bed, Finished, eventually};

/// The ledger's latest attempts, as the example prints them.
async fn attempts(bed: &Bed) -> BTreeSet<String> {
    let lines = "SELECT concat_ws(' ', signature, slot, attempt_count, encode(content_hash, 'hex'))
                 FROM raw.transactions JOIN ops.processing_ledger ON input_key = signature";
    bed.rows(lines).await.into_iter().collect()
}

async fn expect_in_feed(bed: &Bed, expected: BTreeSet<String>) {
    let (nats, lines) =
        (follow_extracted::connect(&bed.nats.url()).await.unwrap(), RefCell::new(BTreeSet::new()));
    tokio::select! {
        ended = follow_extracted::follow(nats, "mainnet", |line| _ = lines.borrow_mut().insert(line)) => {
            panic!("the consumer ended: {ended:?}")
        }
        () = eventually("the feed has told of each", async || lines.borrow().len() >= expected.len()) => {}
    }
    assert_eq!(lines.into_inner(), expected);
}

#[tokio::test]
async fn an_idle_service_makes_the_lost_stream_again_for_its_readers() {
    let mut bed = Bed::new().await;
    let _running = bed.run(&["--role", "core-extract"]).await;
    bed.nats.wipe().await.unwrap();
    bed.nats.restart().await.unwrap();
    let nats = async_nats::jetstream::new(follow_extracted::connect(&bed.nats.url()).await.unwrap());
    eventually("the stream is back", async || nats.get_stream("slotkeep_mainnet_extracted").await.is_ok())
        .await;
}

#[tokio::test]
async fn short_lived_commands_publish_what_they_extract_before_they_exit() {
    let bed = seventy().await;
    assert_eq!(bed.count("ops.feed_outbox").await, 0);
    let mut expected = attempts(&bed).await;
    bed.slotkeep(&["replay", "--slots", "10..11", "--force"]).await.ok();
    expected.extend(attempts(&bed).await);
    assert_eq!(expected.len(), 90);
    expect_in_feed(&bed, expected).await;
}

#[tokio::test]
async fn what_was_committed_but_never_published_is_published_by_the_next_process() {
    let bed = Bed::new().await;
    bed.write_blocks("blocks", &blocks(2), slotkeep_simchain::Encoding::Base64);
    Finished::of(bed.command(&["import", "blocks"]).env("FAILPOINTS", "feed.before_publish=return"))
        .await
        .ok();
    assert!(bed.count("ops.feed_outbox").await > 0);
    let _slotkeep = bed.run(&[]).await;
    expect_in_feed(&bed, attempts(&bed).await).await;
}

#[tokio::test]
async fn the_stream_and_the_outbox_both_drop_their_oldest() {
    let mut bed = Bed::new().await;
    let slotkeep = bed.run(&["--stream-size", "4MiB"]).await;
    let thirty =
        "INSERT INTO ops.feed_outbox (message) SELECT repeat('x', 100000)::bytea FROM generate_series(1, 30)";
    bed.execute(thirty).await;
    bed.wait_for_count("ops.feed_outbox", 0).await;
    let jetstream = async_nats::jetstream::new(follow_extracted::connect(&bed.nats.url()).await.unwrap());
    let stream = jetstream.get_stream("slotkeep_mainnet_extracted").await.unwrap();
    let state = &stream.cached_info().state;
    assert!(state.messages == 20 && state.last_sequence >= 30);

    bed.nats.stop().await.unwrap();
    bed.execute(thirty).await;
    bed.wait_for_count("ops.feed_outbox", 20).await;
    assert_eq!(bed.rows("SELECT min(id) FROM ops.feed_outbox").await, ["41"]);
    let metric = "slotkeep_feed_messages_dropped_total{role=\"core-extract\"} 10\n";
    eventually("the dropped messages are counted", async || {
        slotkeep.get("/metrics").await.text().await.unwrap().contains(metric)
    })
    .await;
    bed.nats.restart().await.unwrap();
    bed.wait_for_count("ops.feed_outbox", 0).await;
}
