//! `slotkeep conflicts`: either side can win, and the other is neither lost nor raised again.

use serde_json::{Value, json};
use slotkeep_simchain::{Address, Block, Encoding, Traffic};

use super::{import, report, signature, small_block, with_higher_fee};
use crate::harness::Bed;

/// A store that holds `stored`, and to which `other` has come as a conflict.
async fn disputed(stored: &Block, other: &Block) -> Bed {
    let bed = Bed::new().await;
    import(&bed, stored).await.ok();
    assert_ne!(import(&bed, other).await.json()["conflicts"], 0);
    bed
}

async fn assert_holds(bed: &Bed, block: &Block) {
    for index in 0..block.transactions.len() {
        let (stored, expected) = (
            report(bed, &["get", &signature(block, index)]).await,
            block.transaction_json(index, Encoding::Base64),
        );
        for key in ["slot", "blockTime", "transaction", "meta"] {
            assert_eq!(stored[key], expected[key], "{key}");
        }
        let row = format!("core.transactions WHERE slot = {} AND tx_index = {index}", block.slot);
        assert_eq!(bed.rows(&format!("SELECT signature FROM {row}")).await, [signature(block, index)]);
    }
    let verified = report(bed, &["verify"]).await;
    assert_eq!((&verified["anomaly_count"], &verified["awaiting_extraction"]), (&json!(0), &json!(0)));
}

/// Both sides come again, and nothing is raised.
async fn assert_settled(bed: &Bed, sides: [&Block; 2]) {
    for side in sides {
        assert_eq!(import(bed, side).await.ok().json()["conflicts"], 0);
    }
    assert_eq!(report(bed, &["status"]).await["conflicts"], 0);
}

async fn id_of(bed: &Bed, resolution: &str) -> String {
    bed.rows(&format!("SELECT id FROM raw.conflicts WHERE resolution = '{resolution}'")).await.remove(0)
}

fn fee(block: &Block) -> Value {
    block.transactions[0].meta.as_ref().unwrap().fee.into()
}

#[tokio::test]
async fn a_kept_side_stays_and_the_rejected_one_is_not_raised_again() {
    let stored = small_block(500);
    let other = with_higher_fee(&stored, 0, 1);
    let bed = disputed(&stored, &other).await;
    let listed = report(&bed, &["conflicts"]).await;
    assert_eq!(
        (&listed["open"], &listed["conflicts"][0]["signature"]),
        (&json!(1), &json!(signature(&stored, 0)))
    );
    let shown = report(&bed, &["conflicts", "show", "1"]).await;
    assert_eq!(
        shown["differences"],
        json!([{"path": "meta.fee", "stored": fee(&stored), "other": fee(&other)}])
    );
    assert!(bed.slotkeep(&["conflicts", "show", "1"]).await.ok().stdout.contains("resolve 1 --keep"));
    bed.slotkeep(&["conflicts", "resolve", "1"]).await.failed_with("--keep");
    bed.slotkeep(&["conflicts", "resolve", "--keep"]).await.failed_with("--all");
    bed.slotkeep(&["conflicts", "resolve", "9", "--keep"]).await.failed_with("there is no conflict 9");

    assert_eq!(report(&bed, &["conflicts", "resolve", "1", "--keep"]).await["kept"], 1);
    assert_settled(&bed, [&stored, &other]).await;
    // The same side by another route, with no index and less detail.
    let mut lone = other.transaction_json(0, Encoding::Base64);
    lone.as_object_mut().unwrap().remove("transactionIndex");
    lone["meta"]["logMessages"] = Value::Null;
    bed.write("lone.json", lone.to_string());
    bed.slotkeep(&["import", "lone.json"]).await.ok();
    assert_holds(&bed, &stored).await;
    assert_eq!(report(&bed, &["conflicts", "list"]).await["conflicts"], json!([]));
    assert_eq!(report(&bed, &["conflicts", "show", "1"]).await["other"], shown["other"]);

    assert_eq!(
        import(&bed, &with_higher_fee(&stored, 0, 2)).await.json()["conflicts"],
        1,
        "a third side is new"
    );
}

#[tokio::test]
async fn a_taken_document_replaces_the_stored_one_and_can_be_given_back() {
    let stored = small_block(500);
    let other = with_higher_fee(&stored, 0, 1);
    let bed = disputed(&stored, &other).await;
    let observations = bed.count("raw.observations").await;

    assert_eq!(report(&bed, &["conflicts", "resolve", "1", "--take"]).await["taken"], 1);
    assert_holds(&bed, &other).await;
    assert_settled(&bed, [&stored, &other]).await;
    assert_eq!(bed.count("raw.observations").await, observations);
    let story = report(&bed, &["why", &signature(&stored, 0)]).await;
    assert_eq!(
        (&story["observations"][0]["status"], &story["observations"][1]["status"]),
        (&json!("conflict"), &json!("inserted"))
    );
    bed.slotkeep(&["conflicts", "resolve", "1", "--keep"]).await.failed_with("was taken");

    report(&bed, &["conflicts", "resolve", &id_of(&bed, "displaced").await, "--take"]).await;
    assert_holds(&bed, &stored).await;
    assert_eq!(
        (id_of(&bed, "displaced").await.as_str(), bed.count("raw.observations").await),
        ("1", observations)
    );
}

#[tokio::test]
async fn a_taken_slot_moves_every_row_to_another_partition() {
    let stored = small_block(500);
    let other = Block { slot: 9_000_000, parent_slot: 8_999_999, ..stored.clone() };
    let bed = disputed(&stored, &other).await;
    let services = bed.run(&[]).await;
    assert_eq!(report(&bed, &["conflicts", "resolve", "--all", "--take"]).await["taken"], 3);
    assert_holds(&bed, &other).await;
    assert_settled(&bed, [&stored, &other]).await;
    assert_eq!(bed.count("core.address_index WHERE slot < 1024").await, 0);
    assert_eq!(
        bed.count("raw.observations WHERE slot = 9000000 AND status = 'inserted' AND signature IS NOT NULL")
            .await,
        3
    );
    let payer = stored.transactions[0].message.account_keys[0];
    let found = format!("SELECT signature FROM core.transactions_with('{payer}', 9000000, 9000000)");
    assert!(bed.rows(&found).await.contains(&signature(&stored, 0)));
    services.stop().await.ok();
}

#[tokio::test]
async fn taken_indexes_and_block_times_reach_core() {
    let stored = small_block(500);
    let mut other = Block { block_time: stored.block_time.map(|time| time + 7), ..stored.clone() };
    other.transactions.swap(0, 1);
    let bed = disputed(&stored, &other).await;
    let time = bed.rows("SELECT id FROM raw.conflicts WHERE field = 'block_time'").await.remove(0);
    assert_eq!(
        report(&bed, &["conflicts", "show", &time]).await["differences"][0]["other"],
        json!(other.block_time)
    );
    assert_eq!(report(&bed, &["conflicts", "resolve", "--all", "--take"]).await["taken"], 3);
    assert_holds(&bed, &other).await;
    assert_settled(&bed, [&stored, &other]).await;
    assert_eq!(bed.count("raw.conflicts WHERE resolution = 'displaced'").await, 3);
}

#[tokio::test]
async fn the_address_index_follows_a_taken_lookup() {
    let blocks = Traffic::new(1).blocks(500..520);
    let loads = |it: &slotkeep_simchain::Transaction| it.keys().count() > it.message.account_keys.len();
    let transaction = blocks.flat_map(|block| block.transactions).find(loads).unwrap();
    let stored = Block::new(500, 499, vec![transaction]);
    let (mut other, new) = (stored.clone(), Address::numbered(987_654));
    let loaded = other.transactions[0].meta.as_mut().unwrap().loaded_addresses.as_mut().unwrap();
    let old = std::mem::replace(loaded.readonly.iter_mut().chain(&mut loaded.writable).next().unwrap(), new);
    let bed = disputed(&stored, &other).await;
    report(&bed, &["conflicts", "resolve", "1", "--take"]).await;
    assert_eq!(bed.count(&format!("core.transactions_with('{new}')")).await, 1);
    assert_eq!(
        bed.count(&format!("core.address_index WHERE address_hash = core.address_hash('{old}')")).await,
        0
    );
    bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn taking_all_leaves_a_third_side_and_a_purged_transaction_to_a_person() {
    let stored = small_block(500);
    let second = with_higher_fee(&stored, 0, 1);
    let bed = disputed(&stored, &second).await;
    import(&bed, &with_higher_fee(&with_higher_fee(&stored, 0, 2), 1, 1)).await;
    let purge = format!(
        "UPDATE raw.transactions SET retention_state = 'purged' WHERE signature = '{}'",
        signature(&stored, 1)
    );
    bed.execute(&purge).await;

    let resolved = bed.slotkeep(&["conflicts", "resolve", "--all", "--take", "--json"]).await;
    let counts = resolved.failed_with("third side").failed_with("was purged").json();
    assert_eq!((&counts["taken"], &counts["left_open"]), (&json!(1), &json!(2)));
    assert_eq!(report(&bed, &["get", &signature(&stored, 0)]).await["meta"]["fee"], fee(&second));
    assert_eq!(report(&bed, &["conflicts", "resolve", "--all", "--keep"]).await["kept"], 2);
    assert_eq!(report(&bed, &["conflicts", "--resolved"]).await["conflicts"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_taken_side_that_cannot_be_extracted_is_a_failure() {
    let stored = small_block(500);
    let bed = disputed(&stored, &with_higher_fee(&stored, 0, 1)).await;
    bed.execute("ALTER TABLE core.transaction_rows ADD CONSTRAINT refusal CHECK (slot < 0) NOT VALID").await;

    let resolved = bed.slotkeep(&["conflicts", "resolve", "1", "--take", "--json"]).await;
    let counts = resolved.failed_with("1 of the taken could not be extracted").json();
    assert_eq!((&counts["taken"], &counts["failed"]), (&json!(1), &json!(1)));
}

#[tokio::test]
async fn a_compacted_transaction_can_be_displaced_and_compacted_again() {
    let stored = small_block(500);
    let other = Block { slot: 9_000_000, parent_slot: 8_999_999, ..stored.clone() };
    let bed = disputed(&stored, &other).await;
    report(&bed, &["retain", "--compact-before", "9000001"]).await;
    assert_eq!(bed.count("raw.transactions WHERE retention_state = 'compacted'").await, 3);
    assert_eq!(report(&bed, &["conflicts", "resolve", "--all", "--take"]).await["taken"], 3);
    assert_holds(&bed, &other).await;
    report(&bed, &["retain", "--compact-before", "9000001"]).await;
    assert_holds(&bed, &other).await;
}
