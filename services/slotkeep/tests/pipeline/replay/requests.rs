//! What may be published on the request subject, and what becomes of it.

use prost::Message;
use serde_json::{Value, json};
use slotkeep_model::proto::ReplayRequest;

use super::{CANCELLATIONS, REQUESTS, User, counts, everything, seventy};

#[tokio::test]
async fn bad_requests_are_rejected_with_a_reason_and_block_nothing() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let signature = "1".repeat(64);
    let named = [
        (json!({"mode": "everything"}), "mode must be"),
        (json!({"mode": "stale", "froce": true}), "froce is not a known key"),
        (json!({"mode": "stale", "force": "yes"}), "force has a value of the wrong type"),
        (json!({"mode": "stale", "limit": -1}), "limit has a value"),
        (json!({"mode": "stale", "limit": 0}), "limit must be at least 1"),
        (json!({"mode": "stale", "concurrency": 70_000}), "concurrency must be"),
        (json!({"mode": "pending", "min_slot": 1}), "min_slot belongs to mode slots"),
        (json!({"mode": "slots", "min_slot": 2, "max_slot": 1}), "min_slot is above max_slot"),
        (json!({"mode": "slots", "min_slot": 2}), "needs both"),
        (json!({"mode": "program", "program": "0"}), "32 bytes"),
        (json!({"mode": "program", "program": "1".repeat(32), "scope": "deep"}), "scope must be"),
        (json!({"mode": "signatures", "signatures": [" "]}), "at least one"),
        (json!({"mode": "signatures", "signatures": [signature, "", "\0"]}), "entry 3"),
        (json!({"mode": "signatures", "signatures": vec![&signature; 10_001]}), "at most 10000"),
        (json!({"mode": "signatures", "list": "0".repeat(32)}), "names no list"),
    ];
    for (number, (mut request, reason)) in named.into_iter().enumerate() {
        request["id"] = json!(format!("bad-{number}"));
        let end = user.replay(request).await;
        assert!(end["state"] == "rejected" && end["reason"].as_str().unwrap().contains(reason), "{end}");
    }
    let long_id = json!({"id": "x".repeat(129), "mode": "stale"}).to_string();
    let nameless: [&[u8]; 6] = [
        b"",
        b"\xff\0",
        b"[]",
        br#"{"id": "cut", "#,
        br#"{"id": "a.b", "mode": "stale"}"#,
        long_id.as_bytes(),
    ];
    for payload in nameless {
        user.publish(REQUESTS, payload).await;
        let end = user.next_end().await;
        assert!(end["state"] == "rejected" && end["id"].as_str().unwrap().starts_with("invalid-"), "{end}");
    }
    assert_eq!(bed.count("ops.campaigns WHERE state = 'rejected' AND reason <> ''").await, 21);

    user.publish(CANCELLATIONS, "{").await;
    user.publish(CANCELLATIONS, r#"{"id": "nobody"}"#).await;
    bed.wait_for_count("ops.dead_letters WHERE lane = 'replay.cancel'", 1).await;
    assert_eq!(user.replay(everything("good", true)).await["extracted"], 70);
}

#[tokio::test]
async fn the_same_request_is_one_campaign_and_another_cannot_take_its_id() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let listed = bed.rows("SELECT signature FROM raw.transactions LIMIT 2").await;
    let first =
        user.replay(json!({"id": "one", "mode": "signatures", "signatures": listed, "force": true})).await;
    assert_eq!(first["extracted"], 2);

    assert_eq!(user.replay(everything("one", true)).await["state"], "rejected");
    assert_eq!(user.replay(json!({"id": "one", "mode": "?"})).await["state"], "rejected");

    let again = ReplayRequest {
        id: Some("one".into()),
        mode: Some("signatures".into()),
        signatures: vec![format!(" {}\r", listed[1]), String::new(), listed[0].clone(), listed[0].clone()],
        force: Some(true),
        ..ReplayRequest::default()
    };
    let answer = user.nats.request(REQUESTS, again.encode_to_vec().into()).await.unwrap();
    assert!(serde_json::from_slice::<Value>(&answer.payload).unwrap()["seq"].is_u64());
    assert_eq!(user.next_end().await, first);
    assert_eq!(bed.rows("SELECT sum(attempt_count) FROM ops.processing_ledger").await, ["72"]);
}

#[tokio::test]
async fn the_manuals_lines_work_as_written() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let manual = include_str!("../../../../../docs/replay.md");
    for line in manual.lines().filter(|line| line.starts_with("nats pub ")) {
        let words = shlex::split(line).unwrap();
        user.publish(&words[2], words[3].as_str()).await;
        assert_eq!(user.next_end().await["state"], "finished", "{line}");
    }
    assert_eq!(bed.count("(SELECT DISTINCT request ->> 'mode' FROM ops.campaigns) modes").await, 6);
    assert_eq!(counts(user.seen.last().unwrap(), ["selected", "extracted"]), [70, 70]);
    for key in user.seen[0].as_object().unwrap().keys() {
        assert!(manual.contains(&format!("`{key}`")), "{key} is not in the manual");
    }
    let catch_up = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(bed.rows(catch_up).await.len(), 70);
}
