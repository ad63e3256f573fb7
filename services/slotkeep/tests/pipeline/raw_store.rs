//! What happens when a signature is met again: enrichment, conflicts, and `get`.

use serde_json::{Value, json};
use slotkeep_simchain::{Encoding, Traffic};

use crate::harness::{Bed, Finished};

/// A successful transaction with inner instructions, as `getTransaction` gives it.
fn whole() -> (String, Value) {
    let block = Traffic::new(5).unbroken().block(700).unwrap();
    let has_inner = |inner: &Option<Vec<_>>| inner.as_ref().is_some_and(|groups| !groups.is_empty());
    let suits = |meta: &slotkeep_simchain::Meta| meta.err.is_none() && has_inner(&meta.inner_instructions);
    let index = block
        .transactions
        .iter()
        .position(|transaction| transaction.meta.as_ref().is_some_and(suits))
        .unwrap();
    (block.transactions[index].signature().to_string(), block.transaction_json(index, Encoding::Base64))
}

fn edited(record: &Value, edits: &[(&str, Value)]) -> Value {
    let mut record = record.clone();
    for (pointer, value) in edits {
        *record.pointer_mut(pointer).unwrap() = value.clone();
    }
    record
}

async fn import(bed: &Bed, records: &[&Value]) -> Finished {
    bed.write("records.json", json!(records).to_string());
    bed.slotkeep(&["import", "records.json", "--json"]).await
}

#[tokio::test]
async fn partial_sightings_add_up_to_the_whole_in_any_order_and_any_batching() {
    let (signature, whole) = whole();
    let no_meta = edited(&whole, &[("/meta", Value::Null), ("/blockTime", Value::Null)]);
    let no_logs = edited(&whole, &[("/meta/logMessages", Value::Null), ("/transactionIndex", Value::Null)]);
    let cut_logs = json!([whole["meta"]["logMessages"][0], "Log truncated"]);
    let no_inner =
        edited(&whole, &[("/meta/innerInstructions", Value::Null), ("/meta/logMessages", cut_logs)]);
    let only_logs = edited(&whole, &[("/meta/innerInstructions", Value::Null)]);

    let (one_by_one, together) = tokio::join!(Bed::new(), Bed::new());
    for record in [&no_meta, &no_inner, &no_logs, &only_logs] {
        import(&one_by_one, &[record]).await.ok();
    }
    let report = import(&together, &[&only_logs, &no_logs, &no_inner, &no_meta]).await.ok().json();
    assert_eq!(
        (&report["inserted"], &report["enriched"], &report["already_present"]),
        (&json!(1), &json!(1), &json!(2))
    );

    for bed in [&one_by_one, &together] {
        assert_eq!(bed.slotkeep(&["get", &signature]).await.ok().json(), whole);
        assert_eq!(bed.count("raw.observations").await, 4);
        assert_eq!(
            bed.count("core.logs").await,
            whole["meta"]["logMessages"].as_array().map(Vec::len).unwrap().try_into().unwrap_or(-1_i64)
        );
        bed.slotkeep(&["verify"]).await.ok();
    }
    assert_eq!(one_by_one.rows("SELECT attempt_count FROM ops.processing_ledger").await, ["4"]);
}

#[tokio::test]
async fn a_contradiction_is_kept_whole_and_overwrites_nothing() {
    let (bed, (signature, whole)) = (Bed::new().await, whole());
    import(&bed, &[&whole]).await.ok();
    let others = [("/meta/fee", 1), ("/slot", 701), ("/transactionIndex", 999), ("/blockTime", 1)];
    let others = others.map(|(pointer, value)| edited(&whole, &[(pointer, value.into())]));
    for _ in 0..2 {
        let finished = import(&bed, &others.each_ref()).await;
        assert_eq!(finished.failed_with("content_conflict").json()["conflicts"], 4);
    }

    let kept = bed.rows("SELECT field, body IS NOT NULL FROM raw.conflicts ORDER BY field").await;
    assert_eq!(kept, ["block_time|f", "fee|t", "slot|t", "transactionIndex|t"]);
    assert_eq!(
        bed.count("raw.observations WHERE status = 'conflict' AND raw_transaction_id IS NOT NULL").await,
        3
    );
    assert_eq!(bed.slotkeep(&["get", &signature]).await.ok().json(), whole);
}

#[tokio::test]
async fn nodes_that_word_a_log_differently_do_not_conflict_and_neither_wording_is_lost() {
    let (bed, (_, whole)) = (Bed::new().await, whole());
    let reworded = edited(&whole, &[("/meta/logMessages/1", "Program log: another wording".into())]);
    import(&bed, &[&whole, &reworded]).await.ok();
    assert_eq!(bed.rows("SELECT field FROM raw.disagreements").await, ["logMessages"]);
    assert_eq!(bed.count("raw.disagreements d JOIN raw.transactions t USING (content_hash)").await, 0);
}

#[tokio::test]
async fn get_says_so_when_a_signature_is_unknown_or_malformed() {
    let (bed, (signature, _)) = (Bed::new().await, whole());
    bed.slotkeep(&["get", &signature]).await.failed_with(&format!("not_found: {signature} is not stored"));
    bed.slotkeep(&["get", "abc"]).await.failed_with("a signature is 64 bytes in base58");
}
