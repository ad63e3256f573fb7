//! Merging keeps the most that is known, in any order of arrival.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};
use slotkeep_model::{
    document::Document,
    merge::{Incompatible, Merged, merge},
    yellowstone,
};
use yellowstone_grpc_proto::prelude as geyser;

use crate::sample::{Format, Sample, edited, key, logs, parse, seeded, slot};

/// What a node may not know, inner members ahead of those that hold them.
const FILLABLE: [&str; 14] = [
    "/meta/innerInstructions/0/instructions/0/stackHeight",
    "/meta/innerInstructions",
    "/meta/preTokenBalances/0/owner",
    "/meta/postTokenBalances/0/programId",
    "/meta/preTokenBalances",
    "/meta/postTokenBalances",
    "/meta/rewards/0/commissionBps",
    "/meta/rewards",
    "/meta/loadedAddresses",
    "/meta/returnData",
    "/meta/logMessages",
    "/meta/computeUnitsConsumed",
    "/meta/costUnits",
    "/meta",
];

fn with(pointer: &str, value: Value) -> Document {
    parse(&edited(&[(pointer, value)]))
}

fn truncated(lines_before: usize, after: &[&str]) -> Value {
    let logs = logs();
    logs[..lines_before]
        .iter()
        .map(String::as_str)
        .chain(["Log truncated"])
        .chain(after.iter().copied())
        .collect()
}

#[track_caller]
fn assert_wins(better: &Document, worse: &Document, disagreement: Option<&'static str>) {
    let expected = Ok(Merged { document: better.clone(), disagreement });
    assert_eq!(merge(better, worse), expected);
    assert_eq!(merge(worse, better), expected);
}

#[test]
fn known_beats_unknown() {
    let full = parse(&edited(&[]));
    for pointer in FILLABLE {
        assert_wins(&full, &with(pointer, Value::Null), None);
    }
    assert_wins(&full, &with("/meta/preTokenBalances", json!([])), None);
    let halves = [with("/meta/logMessages", Value::Null), with("/meta/innerInstructions", Value::Null)];
    assert_eq!(merge(&halves[0], &halves[1]).unwrap().document, full);
}

#[test]
fn fuller_logs_win() {
    let best_first = [
        json!(logs()),
        truncated(3, &[]),
        truncated(2, &["a", "b"]),
        truncated(2, &[]),
        json!([]),
        Value::Null,
    ];
    let documents = best_first.map(|logs| with("/meta/logMessages", logs));
    for (position, better) in documents.iter().enumerate() {
        for worse in &documents[position..] {
            assert_wins(better, worse, None);
        }
    }
}

#[test]
fn what_nodes_may_differ_on_is_settled_and_reported() {
    let full = parse(&edited(&[]));
    assert_wins(&full, &with("/meta/logMessages", json!(["other"])), Some("logMessages"));
    assert_wins(&full, &with("/meta/logMessages", json!(["other", "Log truncated"])), Some("logMessages"));
    assert_wins(&full, &with("/meta/computeUnitsConsumed", json!(1)), Some("computeUnitsConsumed"));
    assert_wins(&full, &with("/meta/costUnits", json!(1)), Some("costUnits"));
}

#[test]
fn different_known_values_conflict() {
    let full = parse(&edited(&[]));
    let cases = [
        // A failed durable-nonce transaction could land again, in a later slot.
        ("/slot", json!(1), "slot"),
        ("/meta/err", json!("AccountInUse"), "err"),
        ("/meta/fee", json!(1), "fee"),
        ("/meta/preBalances/1", json!(2), "preBalances"),
        ("/meta/postBalances/1", json!(2), "postBalances"),
        ("/meta/loadedAddresses/readonly/0", json!(key(9)), "loadedAddresses"),
        ("/meta/innerInstructions", json!([]), "innerInstructions"),
        ("/meta/innerInstructions/0/instructions/0/stackHeight", json!(3), "innerInstructions"),
        ("/meta/preTokenBalances/0/owner", json!(key(9)), "preTokenBalances"),
        ("/meta/postTokenBalances/0/uiTokenAmount/amount", json!("1"), "postTokenBalances"),
        ("/meta/rewards/0/lamports", json!(1), "rewards"),
        ("/meta/returnData/programId", json!(key(9)), "returnData"),
    ];
    for (pointer, value, field) in cases {
        let other = with(pointer, value);
        assert_eq!(merge(&full, &other), Err(Incompatible { field }));
        assert_eq!(merge(&other, &full), Err(Incompatible { field }));
    }
    let legacy = parse(&Sample::new(Format::Legacy).base64());
    assert_eq!(merge(&full, &legacy), Err(Incompatible { field: "transaction" }));
}

#[test]
fn only_an_unknown_variant_can_name_undecodable_error_bytes() {
    let mut info = Sample::new(Format::V0).yellowstone();
    info.meta.as_mut().unwrap().err = Some(geyser::TransactionError { err: vec![200, 0, 0, 0] });
    let opaque = yellowstone::document(info, slot()).unwrap();
    assert_wins(&with("/meta/err", json!("Novel")), &opaque, None);
    assert_eq!(merge(&opaque, &with("/meta/err", json!("AccountInUse"))), Err(Incompatible { field: "err" }));
}

/// One node's view of the sample: it lacks some things, and has its own logs and cost.
fn sighting() -> impl Strategy<Value = Document> {
    let log_lists = vec![
        json!(logs()),
        json!(["one wording"]),
        json!(["another wording"]),
        json!([]),
        truncated(0, &[]),
        truncated(2, &["a"]),
        truncated(2, &["b"]),
        truncated(4, &[]),
    ];
    let unknown = prop::sample::subsequence(&FILLABLE, 0..8);
    (prop::sample::select(log_lists), 0..3_u64, any::<bool>(), unknown).prop_map(
        |(logs, cost, emptied, unknown)| {
            let mut edits = vec![("/meta/logMessages", logs), ("/meta/costUnits", json!(cost))];
            for pointer in unknown {
                let is_empty = emptied && pointer.ends_with("TokenBalances");
                edits.push((pointer, if is_empty { json!([]) } else { Value::Null }));
            }
            parse(&edited(&edits))
        },
    )
}

fn joined(left: Document, right: Document) -> Document {
    merge(&left, &right).unwrap().document
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn order_grouping_and_repeats_do_not_matter(
        (sightings, shuffled) in vec(sighting(), 2..6).prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())),
        repeated in any::<Index>(),
    ) {
        let from_the_left = sightings.iter().cloned().reduce(joined).unwrap();
        let from_the_right = shuffled.into_iter().rev().reduce(|right, left| joined(left, right)).unwrap();
        prop_assert_eq!(from_the_left.encode(), from_the_right.encode());
        prop_assert_eq!(joined(from_the_right, repeated.get(&sightings).clone()), from_the_left);
    }
}
