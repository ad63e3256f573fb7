//! A block's slot comes from sources that agree, and is never guessed.

use serde_json::{Value, json};
use slotkeep_simchain::{Block, Encoding};

use super::{block, lines};
use crate::harness::Bed;

/// A block of one transaction.
fn create_block_json(slot: u64, parent_slot: u64) -> Value {
    Block::new(slot, parent_slot, block(slot).transactions[..1].to_vec()).to_json(Encoding::Base64)
}

async fn list_stored_slots(bed: &Bed) -> String {
    bed.rows("SELECT DISTINCT slot FROM raw.transactions ORDER BY 1").await.join(" ")
}

#[tokio::test]
async fn sources_that_disagree_are_named_and_nothing_is_stored() {
    let (bed, plain) = (Bed::new().await, create_block_json(50_000, 49_999));
    let mut with_entry_slot = plain.clone();
    with_entry_slot["transactions"][0]["slot"] = json!(50_002);
    let wrapped = json!({"slot": 50_001, "block": plain});
    let transaction = block(50_000).transaction_json(0, Encoding::Base64);
    let cases: [(&str, &Value, &[&str], &str); 14] = [
        ("block_2027-01-08.json", &create_block_json(1501, 1500), &[], "only its parentSlot 1500"),
        ("a.json", &json!({"filters": ["a"], "update_oneof": {}}), &[], "neither a getTransaction"),
        (
            "block.json",
            &plain,
            &[],
            "a block does not carry its slot, only its parentSlot 49999: give --slot",
        ),
        ("2024-backup.json", &plain, &[], "2024 in the file name is implausible for its parentSlot 49999"),
        ("1601900000_block.json", &plain, &[], "implausible for its parentSlot 49999: give --slot"),
        ("49999.json", &plain, &[], "the file name says 49999, its parentSlot is 49999"),
        ("50000-50010.json", &plain, &[], "the file name says 50000, the file name says 50010"),
        ("block.json", &plain, &["--slot", "49999"], "--slot says 49999, its parentSlot is 49999"),
        ("block.json", &plain, &["--slot", "1601900000"], "--slot says 1601900000, its parentSlot is 49999"),
        ("50000.json", &plain, &["--slot", "50001"], "--slot says 50001, the file name says 50000"),
        ("50000.json", &with_entry_slot, &[], "its first transaction says 50002, the file name says 50000"),
        ("50000.json", &wrapped, &[], "the record says 50001, the file name says 50000"),
        (
            "a.json",
            &json!({"number": 50_000, "parentNumber": 7, "block": plain}),
            &[],
            "parent slot 7, but its content says 49999",
        ),
        ("a.json", &transaction, &["--slot", "7"], "the transaction says slot 50000, but --slot says 7"),
    ];
    for (name, json, flags, expected) in cases {
        bed.write(name, json.to_string());
        bed.slotkeep(&[&["import", name], flags].concat()).await.failed_with(expected);
    }
    bed.slotkeep(&["import", "block.json", "a.json", "--slot", "50000"]).await.failed_with("one block");
    assert_eq!(bed.count("raw.transactions").await + bed.count("raw.slots").await, 0);
}

#[tokio::test]
async fn the_plausible_number_in_a_file_name_is_the_slot() {
    let bed = Bed::new().await;
    let names =
        ["block_#.json", "slot-#.json", "2024-03-14T10_#.json", "1601900000_#.json", "mainnet#v2.json"];
    for (slot, name) in (50_000..).step_by(10).zip(names) {
        bed.write(
            &format!("saved/{}", name.replace('#', &slot.to_string())),
            create_block_json(slot, slot - 5).to_string(),
        );
    }
    bed.slotkeep(&["import", "saved"]).await.ok();
    bed.write("1601900000_block.json", create_block_json(60_000, 59_999).to_string());
    bed.slotkeep(&["import", "1601900000_block.json", "--slot", "60000"]).await.ok();
    assert_eq!(list_stored_slots(&bed).await, "50000 50010 50020 50030 50040 60000");
}

#[tokio::test]
async fn in_a_file_of_several_blocks_each_takes_its_childs_parent_slot() {
    let bed = Bed::new().await;
    let ascending = [create_block_json(100, 98), create_block_json(103, 100), create_block_json(107, 103)];
    bed.write("blocks-99-110.json", json!(ascending).to_string());
    bed.slotkeep(&["import", "blocks-99-110.json"])
        .await
        .failed_with("record 3: input.slot_missing")
        .failed_with("--slot");
    assert_eq!(list_stored_slots(&bed).await, "100 103");
    bed.slotkeep(&["import", "blocks-99-110.json", "--slot", "102"])
        .await
        .failed_with("--slot says 102, but no block");
    bed.slotkeep(&["import", "blocks-99-110.json", "--slot", "107"]).await.ok();

    bed.write("descending.jsonl", lines(&[create_block_json(203, 202), create_block_json(202, 199)]));
    bed.slotkeep(&["import", "descending.jsonl", "--slot", "203"]).await.ok();

    // Neither is the other's child, and --slot is not plausible for the last one.
    bed.write("unlinked.jsonl", lines(&[create_block_json(402, 400), create_block_json(300, 299)]));
    let finished = bed.slotkeep(&["import", "unlinked.jsonl", "--slot", "402"]).await;
    finished.failed_with("record 1: input.slot_missing").failed_with("record 2: input.slot_missing");
    assert_eq!(list_stored_slots(&bed).await, "100 103 107 202 203");
}

#[tokio::test]
async fn a_transaction_without_a_slot_needs_the_flag() {
    let (bed, mut record) = (Bed::new().await, block(500).transaction_json(0, Encoding::Json));
    for slot in [json!(null), json!(0)] {
        record["slot"] = slot;
        bed.write("500.json", record.to_string());
        bed.slotkeep(&["import", "500.json"])
            .await
            .failed_with("does not state its slot: give it with --slot");
    }
    bed.slotkeep(&["import", "500.json", "--slot", "500"]).await.ok();
    assert_eq!(list_stored_slots(&bed).await, "500");
}
