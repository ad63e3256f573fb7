use std::time::{Duration, Instant};

use axum::http::header::RETRY_AFTER;
use futures::future::join_all;
use slotkeep_model::Code;
use slotkeep_rpc::{BlockAnswer, Detail};

use crate::mock::*;

#[tokio::test]
async fn passing_failures_are_retried() {
    let node = Mock::start("node").await;
    node.on("getSlot", [Reply::Http(503), Reply::Http(200), Reply::Error(-32005), result("x"), result(7)]);
    assert_eq!(pool([&node]).get_slot(&live()).await.unwrap().value, slot(7));
    assert_eq!(node.calls("getSlot"), 5);
}

#[tokio::test]
async fn retries_end_with_an_error_that_names_endpoint_method_and_cause() {
    let node = Mock::start("node").await;
    node.on("getSlot", [Reply::Error(-32603)]);
    let error = pool([&node]).get_slot(&live()).await.unwrap_err();
    assert_eq!(
        error,
        Code::SourceFailed.error("endpoint node: getSlot: it refused the call (JSON-RPC error -32603)")
    );
    assert_eq!(node.calls("getSlot"), 7);
}

#[tokio::test]
async fn refused_credentials_are_reported_and_not_retried() {
    let node = Mock::start("node").await;
    node.on("getGenesisHash", [Reply::Http(401)]);
    let error = pool([&node]).get_slot(&live()).await.unwrap_err();
    assert_eq!(error.message, "endpoint node: getGenesisHash: the credentials were refused (HTTP 401)");
    assert_eq!(node.calls("getGenesisHash"), 1);
}

#[tokio::test]
async fn a_silent_endpoint_is_passed_over_until_it_answers_again() {
    let (mut silent, spare) = (Mock::start("silent").await, Mock::start("spare").await);
    silent.endpoint.timeout = Duration::from_secs(1);
    silent.on("getSlot", [Reply::Silence]);
    let (pool, ask) = (pool([&silent, &spare]), live());
    assert_eq!(served_by(&pool, &ask).await, "spare");

    // However many call, only one of them is spent on finding out.
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(join_all((0..20).map(|_| served_by(&pool, &ask))).await, ["spare"; 20]);
    assert!(silent.calls("getSlot") <= 2);

    silent.on("getSlot", [result(7)]);
    let recovery = async { while served_by(&pool, &ask).await != "silent" {} };
    tokio::time::timeout(Duration::from_secs(60), recovery).await.unwrap();
}

#[tokio::test]
async fn a_failing_endpoint_does_not_hold_up_an_absent_block() {
    let (failing, working) = (Mock::start("failing").await, Mock::start("working").await);
    failing.on("getGenesisHash", [Reply::Http(502)]);
    working.on("getBlock", [Reply::Error(-32007)]);
    let block = pool([&failing, &working]).get_block(slot(5), Detail::Full, &live()).await.unwrap();
    std::assert_matches!(block.value, BlockAnswer::Absent);
}

#[tokio::test]
async fn retry_after_is_waited_out_when_there_is_no_other_endpoint() {
    let node = Mock::start("node").await;
    node.on("getSlot", [Reply::HttpWith(429, RETRY_AFTER, "1".into()), result(7)]);
    let (pool, start) = (pool([&node]), Instant::now());
    assert_eq!(served_by(&pool, &live()).await, "node");
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn retry_after_moves_every_call_to_another_endpoint() {
    let (throttled, archive) = (Mock::start("throttled").await, Mock::start_archive().await);
    throttled.on("getSlot", [Reply::HttpWith(429, RETRY_AFTER, "100".into()), result(7)]);
    let pool = pool([&throttled, &archive]);
    for _ in 0..5 {
        assert_eq!(served_by(&pool, &live()).await, "archive");
    }
    assert_eq!(throttled.calls("getSlot"), 1);
}

#[tokio::test]
async fn a_reply_without_end_is_cut_off() {
    let node = Mock::start("node").await;
    node.on("getSlot", [Reply::Endless]);
    let error = pool([&node]).get_slot(&live()).await.unwrap_err();
    assert_eq!(error.message, "endpoint node: getSlot: the reply is larger than 256 MiB");
}
