//! `slotkeep dead-letters`: work leaves the list only when it is safe elsewhere, and coverage never lies.

use serde_json::json;
use slotkeep_simchain::{Block, Chain, Fault, Method, Node, Scope, Settings};

use super::{import, refuse_rows, report, signature, small_block, stop_refusing};
use crate::harness::{Bed, Running, eventually};

async fn is_covered(bed: &Bed, slot: u64) -> bool {
    bed.count(&format!("ops.coverage WHERE covered @> {slot}::bigint")).await == 1
}

/// A running store whose endpoint lacks the first transaction of the block that is returned.
async fn lacking_one(deadline: &str) -> (Bed, Node, Running, Block) {
    let (bed, chain, block) = (Bed::new().await, Chain::new(), small_block(501));
    let node = Node::start(&chain, Settings::default()).unwrap();
    chain.publish(small_block(499));
    node.inject(
        Fault::Null,
        Scope::call(Method::GetTransaction).signatures([block.transactions[0].signature()]),
    );
    node.inject(Fault::Null, Scope::call(Method::GetBlock).slots(501..=501));
    let (grpc, rpc) = (node.grpc_url(), format!("main={}", node.rpc_url()));
    let args = ["--grpc", &grpc, "--grpc-updates", "status", "--rpc", &rpc, "--hydration-deadline", deadline];
    let services = bed.run(&args).await;
    node.wait_for_subscriptions(1).await.unwrap();
    chain.publish_all([small_block(500), block.clone(), small_block(502), small_block(503)]);
    (bed, node, services, block)
}

/// Waits until that transaction is all that keeps its slot from being covered.
async fn wait_for_letter(bed: &Bed, block: &Block) -> String {
    let letter = format!("ops.dead_letters WHERE signature = '{}'", signature(block, 0));
    bed.wait_for_count(&letter, 1).await;
    eventually("the slot is listed", async || {
        bed.count("ops.filters WHERE listed @> 501::bigint").await == 1
    })
    .await;
    assert!(!is_covered(bed, 501).await);
    bed.rows(&format!("SELECT id FROM {letter}")).await.remove(0)
}

#[tokio::test]
async fn why_names_the_endpoint_that_lacks_a_transaction_that_is_waited_for() {
    let (bed, _node, _services, block) = lacking_one("1h").await;
    let why = ["why", &signature(&block, 0)];
    eventually("an endpoint has answered", async || report(&bed, &why).await["observations"] != json!([]))
        .await;
    let story = report(&bed, &why).await;
    assert_eq!(
        (&story["verdict"], &story["observations"][0]["status"]),
        (&json!("awaiting_hydration"), &json!("missing"))
    );
    assert!(story["observations"][0]["endpoint_code"].as_str().unwrap().ends_with(":http.main"));
    assert!(
        story["hydration"][0]["attempts"].as_u64() >= Some(1)
            && story["hydration"][0]["next_try_at"].is_string()
    );
}

#[tokio::test]
async fn why_tells_a_wrong_answer_from_none_and_remembers_both() {
    let (bed, node, services, block) = lacking_one("1h").await;
    let lacking = signature(&block, 0);
    let seen_as = |status| format!("raw.observations WHERE signature = '{lacking}' AND status = '{status}'");
    eventually("it is missing", async || bed.count(&seen_as("missing")).await > 0).await;
    // Down meanwhile, so that no right answer slips through between the two faults.
    node.configure(|settings| settings.down = true);
    node.heal();
    node.inject(Fault::WrongEncoding, Scope::calls());
    node.configure(|settings| settings.down = false);
    let wrong = format!("{} AND error_code = 'hydration.encoding_mismatch'", seen_as("error"));
    eventually("it is answered wrongly", async || bed.count(&wrong).await > 0).await;
    services.stop().await.ok();

    bed.execute("DELETE FROM ops.hydration_tasks").await;
    assert_eq!(report(&bed, &["why", &lacking]).await["verdict"], "missing");
    let text = bed.slotkeep(&["why", &lacking]).await.stdout;
    assert!(text.contains("  missing\n") && text.contains("did not answer in base64"), "{text}");
}

#[tokio::test]
async fn a_retried_signal_is_hydrated_and_closes_its_gap() {
    let (bed, node, services, block) = lacking_one("1s").await;
    let id = wait_for_letter(&bed, &block).await;
    let why = ["why", &signature(&block, 0)];
    assert_eq!(report(&bed, &why).await["verdict"], "dead_lettered");
    assert!(bed.slotkeep(&why).await.stdout.contains(&format!("dead-letters retry {id}")));
    assert!(bed.slotkeep(&["dead-letters"]).await.ok().stdout.contains("hydration.deadline_passed"));
    services.stop().await.ok();

    bed.slotkeep(&["dead-letters", "retry", &id]).await.failed_with("hydration, which is not running");
    assert_eq!(report(&bed, &why).await["verdict"], "dead_lettered");

    node.heal();
    let _services = bed.run(&["--rpc", &node.rpc_url(), "--poll", "false"]).await;
    bed.wait_for_count("ops.instances WHERE role = 'hydration'", 1).await;
    assert_ne!(report(&bed, &["dead-letters", "retry", "--all"]).await["awaiting_hydration"], 0);
    assert_eq!(bed.count(&format!("ops.dead_letters WHERE id = {id}")).await, 0);
    eventually("it is stored", async || report(&bed, &why).await["verdict"] == "stored").await;
    eventually("its slot is covered", async || is_covered(&bed, 501).await).await;
}

#[tokio::test]
async fn a_discarded_letter_holds_its_gap_until_the_transaction_comes_by_another_route() {
    let (bed, _node, _services, block) = lacking_one("1s").await;
    wait_for_letter(&bed, &block).await;
    bed.wait_for_count("ops.hydration_tasks", 0).await;
    assert_ne!(report(&bed, &["dead-letters", "discard", "--all"]).await["discarded"], 0);
    assert_eq!(report(&bed, &["status"]).await["dead_letters"], 0);
    assert_eq!(
        report(&bed, &["dead-letters", "--resolved"]).await["dead_letters"][0]["resolution"],
        "discarded"
    );
    assert!(!is_covered(&bed, 501).await);

    import(&bed, &block).await.ok();
    eventually("the janitor has closed the gap", async || is_covered(&bed, 501).await).await;
}

#[tokio::test]
async fn a_refused_document_stays_a_letter_until_it_is_stored() {
    let (bed, block) = (Bed::new().await, small_block(500));
    refuse_rows(&bed, "raw.transactions").await;
    assert_eq!(import(&bed, &block).await.json()["failed"], 3);
    let again = bed.slotkeep(&["dead-letters", "retry", "--all", "--json"]).await;
    assert_eq!((again.code, &again.json()["failed"]), (Some(1), &json!(3)));
    let listed = report(&bed, &["dead-letters", "--limit", "1"]).await;
    assert_eq!((&listed["open"], listed["dead_letters"].as_array().unwrap().len()), (&json!(3), 1));

    stop_refusing(&bed, "raw.transactions").await;
    let id = listed["dead_letters"][0]["id"].to_string();
    assert_eq!(report(&bed, &["dead-letters", "retry", &id]).await["inserted"], 1);
    assert_eq!((bed.count("core.transactions").await, bed.count("ops.dead_letters").await), (1, 2));
    bed.slotkeep(&["dead-letters", "retry", &id]).await.failed_with("there is no dead letter");

    import(&bed, &block).await.ok();
    assert_eq!(report(&bed, &["dead-letters"]).await["open"], 0);
}

#[tokio::test]
async fn a_letter_outlives_a_retry_that_gets_no_receipt() {
    let (bed, block) = (Bed::new().await, small_block(500));
    refuse_rows(&bed, "raw.transactions").await;
    import(&bed, &block).await;
    stop_refusing(&bed, "raw.transactions").await;
    let mut holder = bed.connect().await;
    sqlx::raw_sql("BEGIN; LOCK raw.documents IN EXCLUSIVE MODE").execute(&mut holder).await.unwrap();
    let retrying = Running::spawn(&mut bed.command(&["dead-letters", "retry", "--all"]));
    eventually("the work is being written", async || bed.count("pg_locks WHERE NOT granted").await > 0).await;
    retrying.kill().await;
    drop(holder);
    assert_eq!(report(&bed, &["dead-letters"]).await["open"], 3);
}

#[tokio::test]
async fn an_unreadable_message_can_only_be_discarded() {
    let bed = Bed::new().await;
    bed.slotkeep(&["migrate"]).await.ok();
    bed.execute("INSERT INTO ops.dead_letters (lane, error_code, reason, payload) VALUES ('ingress', 'message_invalid', '', 'junk')").await;
    bed.slotkeep(&["dead-letters", "retry", "1"]).await.failed_with("can only be discarded");
    assert_eq!(report(&bed, &["dead-letters", "resolve", "1"]).await["discarded"], 1);
    assert_eq!(bed.count("ops.dead_letters WHERE payload = 'junk'").await, 1);
}
