use serde_json::json;
use slotkeep_model::{Address, Code, Commitment};
use slotkeep_rpc::{Ask, BlockAnswer, Detail, Listed, Page};

use crate::mock::*;

#[tokio::test]
async fn transactions_and_blocks_are_asked_for_in_base64_up_to_version_1() {
    let node = Mock::start("node").await;
    node.on("getTransaction", [result(json!({"slot": 5}))]);
    node.on("getBlock", [result(json!({"padding": "x".repeat(1 << 20)}))]);
    let pool = pool([&node]);
    let ask = Ask { commitment: Commitment::Finalized, ..live() };

    let transaction = pool.get_transaction(SIGNATURE, &ask).await.unwrap();
    assert_eq!(transaction.value.as_deref(), Some(r#"{"slot":5}"#));
    let block = pool.get_block(slot(5), Detail::Full, &ask).await.unwrap();
    assert!(
        matches!(block.value, BlockAnswer::Found(json) if json.starts_with(r#"{"padding""#) && json.ends_with("x\"}"))
    );

    let mut options =
        json!({"commitment": "finalized", "encoding": "base64", "maxSupportedTransactionVersion": 1});
    assert_eq!(node.params("getTransaction"), [json!([SIGNATURE.to_string(), options])]);
    options["transactionDetails"] = "full".into();
    options["rewards"] = true.into();
    assert_eq!(node.params("getBlock"), [json!([5, options])]);
}

#[tokio::test]
async fn a_live_null_gets_one_second_look_which_spares_the_archive() {
    let (node, archive) = (Mock::start("node").await, Mock::start_archive().await);
    node.on("getTransaction", [NULL, result(json!({})), NULL]);
    let pool = pool([&node, &archive]);
    assert!(pool.get_transaction(SIGNATURE, &live()).await.unwrap().value.is_some());
    assert!(pool.get_transaction(SIGNATURE, &live()).await.unwrap().value.is_none());
    assert_eq!((node.calls("getTransaction"), archive.calls("getTransaction")), (4, 0));
}

#[tokio::test]
async fn a_background_null_is_taken_to_the_archive() {
    let (node, archive) = (Mock::start("node").await, Mock::start_archive().await);
    node.on("getTransaction", [NULL]);
    archive.on("getTransaction", [result(json!({}))]);
    let answer = pool([&node, &archive]).get_transaction(SIGNATURE, &background()).await.unwrap();
    assert!(answer.value.is_some());
    assert_eq!((answer.endpoint.code.as_str(), node.calls("getTransaction")), ("archive", 1));
}

#[tokio::test]
async fn a_block_is_absent_only_once_every_endpoint_has_said_so() {
    let mocks = [Mock::start("first").await, Mock::start("second").await, Mock::start_archive().await];
    mocks[0].on("getBlock", [Reply::Error(-32007)]);
    mocks[1].on("getBlock", [NULL]);
    mocks[2].on("getBlock", [Reply::Error(-32009), result(json!({}))]);
    let pool = pool(mocks.each_ref());
    let block = async || pool.get_block(slot(5), Detail::Full, &live()).await.unwrap().value;
    std::assert_matches!(block().await, BlockAnswer::Absent);
    assert_eq!(mocks.each_ref().map(|mock| mock.calls("getBlock")), [1, 1, 1]);
    std::assert_matches!(block().await, BlockAnswer::Found(_));
}

#[tokio::test]
async fn a_block_that_is_early_pruned_or_too_new_is_never_called_absent() {
    let node = Mock::start("node").await;
    let pool = pool([&node]);
    let block = async |code| {
        node.on("getBlock", [Reply::Error(code)]);
        pool.get_block(slot(5), Detail::Full, &live()).await
    };
    std::assert_matches!(block(-32004).await.unwrap().value, BlockAnswer::NotYet);
    for code in [-32001, -32015] {
        let error = block(code).await.unwrap_err();
        assert_eq!(error.code, Code::SourceFailed);
        assert!(
            error.message.starts_with("endpoint node: getBlock: ")
                && error.message.contains(&code.to_string())
        );
    }
}

#[tokio::test]
async fn times_and_lists_are_read_and_implausible_ones_asked_again() {
    let node = Mock::start("node").await;
    node.on("getBlockTime", [result(1_700_000_000), Reply::Error(-32009)]);
    node.on("getBlocks", [Reply::Error(-32602), result([5, 3]), result([3, 99]), result([3, 5])]);
    node.on("getBlocksWithLimit", [result([5])]);
    let (pool, ask) = (pool([&node]), live());

    assert_eq!(pool.get_block_time(slot(5), &ask).await.unwrap().value, Some(1_700_000_000));
    assert_eq!(pool.get_block_time(slot(4), &ask).await.unwrap().value, None);
    assert_eq!(pool.get_blocks(slot(3)..=slot(6), &ask).await.unwrap().value, [slot(3), slot(5)]);
    assert_eq!(pool.get_blocks_with_limit(slot(4), 1, &ask).await.unwrap().value, [slot(5)]);
    assert_eq!(pool.get_blocks(slot(0)..=slot(500_001), &ask).await.unwrap_err().code, Code::TooLarge);
}

#[tokio::test]
async fn a_cursor_that_one_endpoint_does_not_know_is_taken_to_the_next() {
    let (first, second) = (Mock::start("first").await, Mock::start("second").await);
    first.on("getSignaturesForAddress", [Reply::Error(-32020)]);
    let entry = json!({"signature": SIGNATURE, "slot": 5, "blockTime": 8, "err": {"InstructionError": []}});
    second.on("getSignaturesForAddress", [result([entry])]);
    let (address, page) = (Address([1; 32]), Page { before: Some(SIGNATURE), limit: 10, ..Page::default() });

    let listing = pool([&first, &second]).signatures_for_address(address, page, &live()).await.unwrap();
    assert_eq!(
        listing.value,
        [Listed { signature: SIGNATURE, slot: slot(5), block_time: Some(8), failed: true }]
    );
    let options = json!({"commitment": "confirmed", "before": SIGNATURE, "limit": 10});
    assert_eq!(first.params("getSignaturesForAddress"), [json!([address, options])]);
}

#[tokio::test]
async fn an_address_history_does_not_end_until_the_archive_has_said_so() {
    let (node, archive) = (Mock::start("node").await, Mock::start_archive().await);
    node.on("getSignaturesForAddress", [result(json!([]))]);
    archive.on("getSignaturesForAddress", [Reply::Http(403), result(json!([]))]);
    let pool = pool([&node, &archive]);
    let list = async || pool.signatures_for_address(Address([1; 32]), Page::default(), &background()).await;
    assert_eq!(list().await.unwrap_err().code, Code::SourceFailed);
    assert_eq!(list().await.unwrap().endpoint.code, "archive");
}
