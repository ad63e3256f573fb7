//! The core relations, through SQL, and `verify` on a damaged store.

use serde_json::json;
use slotkeep_simchain::{
    Block, Encoding, Traffic,
    addresses::{COMMON_PROGRAM, LOADED_ADDRESS},
};

use crate::harness::{Bed, transaction_count};

fn blocks(slots: impl IntoIterator<Item = u64>) -> Vec<Block> {
    Traffic::new(9).unbroken().blocks(slots).collect()
}

#[tokio::test]
async fn the_views_show_what_the_chain_holds() {
    let (bed, blocks) = (Bed::new().await, blocks(10..=12));
    bed.import_blocks(&blocks).await;
    let (mut keys, mut instructions) = (Vec::new(), Vec::new());
    for transaction in blocks.iter().flat_map(|block| &block.transactions) {
        let all: Vec<_> = transaction.keys().map(ToString::to_string).collect();
        let source =
            |position| if position < transaction.message.account_keys.len() { "static" } else { "lookup" };
        keys.extend(
            all.iter().enumerate().map(|(position, key)| format!("{position}|{key}|{}", source(position))),
        );
        instructions.extend(transaction.message.instructions.iter().map(|instruction| {
            let accounts: Vec<_> =
                instruction.accounts.iter().map(|index| all[usize::from(*index)].as_str()).collect();
            format!(
                "{}|{{{}}}|{}|pending",
                all[usize::from(instruction.program_id_index)],
                accounts.join(","),
                instruction.data.len()
            )
        }));
    }
    let in_order = "JOIN core.transactions t USING (signature, slot) ORDER BY slot, tx_index, position";
    assert_eq!(
        bed.rows(&format!("SELECT position, account_key, source FROM core.account_keys {in_order}")).await,
        keys
    );
    let sql = format!(
        "SELECT program_id, accounts, length(data), processing_state FROM core.instructions {in_order}"
    );
    assert_eq!(bed.rows(&sql).await, instructions);

    // Every line that names an inner call is that call's program's.
    let of_inner_calls = "core.logs l JOIN core.inner_instructions i
        ON (i.signature, i.outer_position, i.position) = (l.signature, l.outer_position, l.inner_position)";
    assert!(bed.count(of_inner_calls).await > 0);
    assert_eq!(bed.count(&format!("{of_inner_calls} WHERE i.program_id <> l.program_id")).await, 0);
    assert_eq!(
        bed.rows("SELECT DISTINCT version FROM core.transactions ORDER BY 1").await,
        ["0", "1", "legacy"]
    );
}

#[tokio::test]
async fn the_largest_amounts_and_nul_survive() {
    let (bed, block) = (Bed::new().await, blocks([10]).remove(0));
    let mut record = block.transaction_json(0, Encoding::Base64);
    record["meta"]["preBalances"][0] = u64::MAX.into();
    record["meta"]["postBalances"][0] = 0.into();
    record["meta"]["fee"] = u64::MAX.into();
    record["meta"]["logMessages"] = json!(["a\0b"]);
    bed.write("record.json", record.to_string());
    bed.slotkeep(&["import", "record.json"]).await.ok();

    let payer = "SELECT fee, pre_amount, post_amount, delta FROM core.balance_changes JOIN core.transactions USING (signature)
                 WHERE account_key = fee_payer AND mint IS NULL";
    assert_eq!(bed.rows(payer).await, [format!("{0}|{0}|0|-{0}", u64::MAX)]);
    assert_eq!(bed.rows("SELECT program_id, message FROM core.logs").await, ["|a\u{fffd}b"]);
    assert_eq!(
        bed.slotkeep(&["get", &block.transactions[0].signature().to_string()]).await.ok().json(),
        record
    );
}

#[tokio::test]
async fn log_lines_that_nearly_have_a_usual_form_come_back_as_written() {
    let (bed, block) = (Bed::new().await, blocks([10]).remove(0));
    let lines = [
        format!("Program {COMMON_PROGRAM} invoke [1]"),
        format!("Program {COMMON_PROGRAM} invoke ["),
        format!("Program {COMMON_PROGRAM} consumed compute units"),
        format!("Program {COMMON_PROGRAM} consumed 1 of 2 compute units"),
        format!("Program {COMMON_PROGRAM} successful"),
        format!("Program {COMMON_PROGRAM}"),
        format!("Program {LOADED_ADDRESS} consumed 1 of 2 compute units"),
        format!("Program {}", "é".repeat(44)),
        "Program log: Instruction: ".into(),
        "Program log: ".into(),
        String::new(),
        format!("Program {COMMON_PROGRAM} failed: %s"),
        format!("Program {COMMON_PROGRAM} success"),
    ];
    let mut record = block.transaction_json(0, Encoding::Base64);
    record["meta"]["logMessages"] = json!(lines);
    bed.write("record.json", record.to_string());
    bed.slotkeep(&["import", "record.json"]).await.ok();

    assert_eq!(bed.rows("SELECT message FROM core.logs ORDER BY position").await, lines);
}

#[tokio::test]
async fn transactions_with_finds_static_and_loaded_addresses_across_buckets_and_partitions() {
    let (bed, blocks) = (Bed::new().await, blocks([1022, 1023, 1024, 5000, 9_000_000, 400_000_000]));
    bed.import_blocks(&blocks).await;
    for address in [COMMON_PROGRAM, LOADED_ADDRESS] {
        for (bounds, slots) in
            [("", 0..=u64::MAX), (", 1023, 9000000", 1023..=9_000_000), (", NULL, 1023", 0..=1023)]
        {
            let named = blocks
                .iter()
                .filter(|block| slots.contains(&block.slot))
                .flat_map(|block| &block.transactions);
            let expected: Vec<_> = named
                .filter(|found| found.mentions(&address))
                .map(|found| found.signature().to_string())
                .collect();
            assert!(!expected.is_empty());
            let sql = format!(
                "SELECT signature FROM core.transactions_with('{address}'{bounds}) ORDER BY slot, tx_index"
            );
            assert_eq!(bed.rows(&sql).await, expected);
        }
    }
}

#[tokio::test]
async fn lookups_by_signature_slot_program_mint_and_owner_have_an_index() {
    let bed = Bed::new().await;
    bed.import_blocks(&blocks(10..=12)).await;
    let mut lookups = vec![
        ("instructions", "program_id"),
        ("inner_instructions", "program_id"),
        ("balance_changes", "mint"),
        ("balance_changes", "owner"),
    ];
    for relation in
        ["transactions", "account_keys", "instructions", "inner_instructions", "logs", "balance_changes"]
    {
        lookups.extend([(relation, "signature"), (relation, "slot")]);
    }
    for (relation, column) in lookups {
        let plan = bed
            .rows(&format!(
                "SET enable_seqscan = off; EXPLAIN SELECT * FROM core.{relation} WHERE {column} = '11'"
            ))
            .await;
        let is_indexed = plan
            .iter()
            .any(|line| line.contains("Index Cond") && line.contains(&format!("({column} = '11'")));
        assert!(is_indexed && !plan.concat().contains("Seq Scan"), "{relation}.{column}: {plan:#?}");
    }
}

#[tokio::test]
async fn verify_finds_one_key_missing_from_the_address_index_of_any_bucket() {
    let (bed, blocks) = (Bed::new().await, blocks((1023..1150).chain([2048, 9_000_000])));
    bed.import_blocks(&blocks).await;
    assert!(bed.count("core.transactions WHERE slot < 2048").await > 2000, "one step takes them all");
    // The entries stay, but in the next bucket, where no reader would look.
    let moved = "WITH moved AS (
                     UPDATE core.address_index SET slot = slot + 1024
                     WHERE (slot, address_hash) IN (SELECT slot, min(address_hash) FROM core.address_index GROUP BY 1)
                     RETURNING transaction_ids
                 )
                 SELECT signature FROM raw.transactions
                 WHERE id IN (SELECT unnest(transaction_ids) FROM moved) ORDER BY 1";
    let expected = bed.rows(moved).await;
    assert!(expected.len() >= 4);

    let report = bed.slotkeep(&["verify", "--json"]).await.json();
    let anomalies = report["anomalies"].as_array().unwrap().iter();
    let mut found: Vec<_> = anomalies.map(|one| one["signature"].as_str().unwrap()).collect();
    found.sort_unstable();
    assert_eq!(found, expected);
}

#[tokio::test]
async fn verify_names_each_kind_of_damage() {
    let (bed, blocks) = (Bed::new().await, blocks([10]));
    bed.import_blocks(&blocks).await;
    assert_eq!(
        bed.slotkeep(&["verify", "--json"]).await.ok().json()["transactions"],
        transaction_count(&blocks)
    );
    let id = |index| format!("(SELECT id FROM raw.transactions WHERE tx_index = {index})");
    let damage = [
        format!(
            "UPDATE raw.documents SET body = set_byte(body, 40, get_byte(body, 40) # 1) WHERE transaction_id = {}",
            id(0)
        ),
        format!("UPDATE core.transaction_rows SET fee = fee + 1 WHERE transaction_id = {}", id(1)),
        format!(
            "INSERT INTO core.instruction_rows SELECT * FROM core.instruction_rows WHERE transaction_id = {}",
            id(2)
        ),
        format!("UPDATE core.address_index SET transaction_ids = array_remove(transaction_ids, {})", id(3)),
        format!("DELETE FROM ops.ledger_entries WHERE transaction_id = {}", id(4)),
        format!("UPDATE raw.transactions SET processing_state = 'received' WHERE id = {}", id(5)),
        "INSERT INTO raw.documents VALUES (10, -1, '')".into(),
    ];
    bed.execute(&damage.join(";")).await;

    let finished = bed.slotkeep(&["verify", "--json"]).await;
    assert_eq!(finished.code, Some(1));
    let signature = |index: usize| json!(blocks[0].transactions[index].signature().to_string());
    let kinds =
        ["document_corrupt", "core_differs", "core_differs", "core_differs", "ledger_stale", "not_queued"];
    let mut expected: Vec<_> =
        kinds.iter().enumerate().map(|(index, kind)| format!("{} \"{kind}\"", signature(index))).collect();
    expected.push("null \"orphan_rows\"".into());
    let report = finished.json();
    let mut found: Vec<_> = report["anomalies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{} {}", one["signature"], one["kind"]))
        .collect();
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
}
