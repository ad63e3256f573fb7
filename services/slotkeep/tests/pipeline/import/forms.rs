//! Simulated transactions, saved as client libraries, subscriptions and command lines save them.

use std::collections::HashMap;

use serde_json::{Value, json};
use slotkeep_simchain::{Block, Encoding, Reward, Traffic, Transaction};

use super::{block, lines, results, serialisers::*};
use crate::harness::{Bed, Finished, python};

/// Has every transaction version, failures, and a reward.
fn create_varied_block(slot: u64) -> Block {
    let traffic = Traffic { failed_percent: 20, ..Traffic::new(1).unbroken() };
    let get_kind =
        |transaction: &Transaction| (transaction.message.version.number(), transaction.failure().is_some());
    let mut counts = HashMap::new();
    let candidates = (0..200).map(|index| traffic.transaction(slot, index));
    let is_new_kind = |transaction: &Transaction| {
        *counts.entry(get_kind(transaction)).and_modify(|count| *count += 1).or_insert(1) <= 3
    };
    let mut block = Block::new(slot, slot - 1, candidates.filter(is_new_kind).collect());
    for kind in [(None, false), (Some(0), false), (Some(0), true), (Some(1), false)] {
        assert!(counts.contains_key(&kind), "slot {slot} lacks {kind:?}");
    }
    let (pubkey, reward_type) = (block.transactions[0].message.account_keys[0], Some("Fee".into()));
    block.rewards = vec![Reward {
        pubkey,
        lamports: 7,
        post_balance: 9,
        reward_type,
        commission: None,
        commission_bps: None,
    }];
    block
}

fn to_kit(block: &Block) -> Value {
    convert_integers(block.to_json(Encoding::Json), |number| number.to_string().into())
}

fn list_subscription_messages(block: &Block) -> Vec<Value> {
    let to_message = |(index, transaction): (usize, &Value)| {
        let result = json!({"transaction": transaction, "slot": block.slot, "transactionIndex": index});
        json!({"method": "transactionNotification", "params": {"result": result}})
    };
    block.to_json(Encoding::Base64)["transactions"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
        .map(to_message)
        .collect()
}

fn list_infos(block: &Block, encode: fn(&[u8]) -> Value) -> Vec<Value> {
    block
        .transactions
        .iter()
        .enumerate()
        .map(|(index, item)| to_yellowstone_info(item, index, encode))
        .collect()
}

fn list_updates(block: &Block, encode: fn(&[u8]) -> Value) -> Vec<Value> {
    let to_update = |info| json!({"filters": ["a"], "transaction": {"transaction": info, "slot": block.slot.to_string()}});
    list_infos(block, encode).into_iter().map(to_update).collect()
}

fn to_yellowstone_block(block: &Block) -> Value {
    let rewards = block.rewards.iter().map(|reward| {
        json!({"pubkey": reward.pubkey, "lamports": reward.lamports.to_string(), "postBalance": reward.post_balance.to_string(), "rewardType": 1})
    });
    json!({"filters": ["a"], "block": {
        "slot": block.slot.to_string(),
        "blockhash": block.blockhash,
        "rewards": {"rewards": rewards.collect::<Value>()},
        "blockTime": {"timestamp": block.block_time.unwrap().to_string()},
        "blockHeight": {"blockHeight": block.block_height.unwrap().to_string()},
        "parentSlot": block.parent_slot.to_string(),
        "parentBlockhash": block.previous_blockhash,
        "executedTransactionCount": block.transactions.len().to_string(),
        "transactions": list_infos(block, to_buffer),
    }})
}

fn to_notification(block: &Block) -> Value {
    let value = json!({"slot": block.slot, "block": block.to_json(Encoding::Base64), "err": null});
    json!({"method": "blockNotification", "params": {"result": {"context": {"slot": 9999}, "value": value}}})
}

/// Through the real solders, which has no transaction version 1.
async fn save_with_solders(bed: &Bed, slot: u64) -> Block {
    let mut block = create_varied_block(slot);
    block.transactions.retain(|transaction| transaction.message.version.number() != Some(1));
    let response = json!({"jsonrpc": "2.0", "id": 1, "result": block.to_json(Encoding::Json)});
    let script = "import sys; from solders.rpc.responses import GetBlockResp; \
                  print(GetBlockResp.from_json(open(sys.argv[1]).read()).to_json())";
    let saved =
        Finished::of(python().args(["-c", script]).arg(bed.write("response", response.to_string()))).await;
    bed.write(&format!("saved/{slot}.json"), &saved.ok().stdout);
    block
}

#[tokio::test]
async fn every_saved_form_gives_the_documents_of_the_nodes_own_answer() {
    let forms: [fn(&Block) -> String; _] = [
        |block| to_solana_go(block, Encoding::Base64).to_string(),
        |block| to_solana_go(block, Encoding::Json).to_string(),
        |block| to_web3js(block, to_buffer).to_string(),
        |block| to_web3js(block, to_uint8_array).to_string(),
        |block| to_kit(block).to_string(),
        |block| convert_integers(block.to_json(Encoding::Json), |number| json!(number.as_f64())).to_string(),
        |block| json!({"number": block.slot, "block": block.to_json(Encoding::Json)}).to_string(),
        |block| {
            json!({"result": {"data": results(block, Encoding::Base64), "paginationToken": "5:9"}})
                .to_string()
        },
        |block| lines(&list_subscription_messages(block)),
        |block| {
            let others =
                [json!({"filters": [], "ping": {}}), json!({"filters": ["a"], "slot": {"slot": "5"}})];
            lines(&others) + &lines(&list_updates(block, to_buffer))
        },
        |block| lines(&list_updates(block, to_base58)),
        |block| {
            lines(&list_updates(block, to_base64).into_iter().map(to_protobuf_mapping).collect::<Vec<_>>())
        },
        |block| to_yellowstone_block(block).to_string(),
    ];
    let (bed, reference) = tokio::join!(Bed::new(), Bed::new());
    let mut blocks = vec![save_with_solders(&bed, 500).await];
    for (slot, serialise) in (501..).zip(forms) {
        bed.write(&format!("saved/{slot}.json"), serialise(blocks.push_mut(create_varied_block(slot))));
    }
    bed.slotkeep(&["import", "saved"]).await.ok();
    reference.import_blocks(&blocks).await;

    let documents = "SELECT slot, tx_index, content_hash FROM raw.transactions ORDER BY 1, 2";
    let (actual, expected) = (bed.rows(documents).await, reference.rows(documents).await);
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(&expected).for_each(|(actual, expected)| assert_eq!(actual, expected));
}

#[tokio::test]
async fn a_blocks_header_is_stored_as_far_as_its_form_proves_it() {
    let bed = Bed::new().await;
    let [plain, kit, update, notification] = [500, 510, 520, 530].map(create_varied_block);
    bed.write("saved/500.json", plain.to_json_text(Encoding::Base64));
    bed.write("saved/510.json", to_kit(&kit).to_string());
    bed.write("saved/update.json", to_yellowstone_block(&update).to_string());
    bed.write("saved/notification.json", to_notification(&notification).to_string());
    bed.slotkeep(&["import", "saved"]).await.ok();

    for Block { slot, parent_slot, blockhash, previous_blockhash, block_time, transactions, .. } in
        [plain, kit, update, notification]
    {
        // A notification may be filtered, so it gives neither the count nor the indexes.
        let count = if slot == 530 { String::new() } else { transactions.len().to_string() };
        let header = format!(
            "SELECT parent_slot, blockhash, previous_blockhash, extract(epoch FROM block_time)::bigint, block_height,
                    transaction_count, (SELECT max(tx_index) + 1 FROM raw.transactions t WHERE t.slot = s.slot),
                    (SELECT sum(lamports) FROM raw.block_rewards r WHERE r.slot = s.slot)
             FROM raw.slots s WHERE slot = {slot}"
        );
        let time = block_time.unwrap();
        let expected =
            format!("{parent_slot}|{blockhash}|{previous_blockhash}|{time}|{slot}|{count}|{count}|7");
        assert_eq!(bed.rows(&header).await, [expected]);
    }
}

#[tokio::test]
async fn a_form_that_cannot_be_read_is_named_with_the_way_to_a_readable_one() {
    let (bed, block) = (Bed::new().await, block(500));
    let signature = block.transactions[0].signature();
    let mut rounded = to_web3js(&block, to_buffer)["transactions"][0].take();
    (rounded["slot"], rounded["meta"]["preBalances"][0]) = (json!(500), json!(9_007_199_254_740_994_u64));
    let record = block.transaction_json(0, Encoding::Json);
    let header = json!({"blockhash": block.blockhash, "parentSlot": 499});
    let cases = [
        (
            json!({"result": [{"signature": signature, "slot": 5}]}),
            "getSignaturesForAddress",
            "backfill --signatures",
        ),
        (
            json!([{"signature": signature, "feePayer": "a", "type": "SWAP"}]),
            "\"enhanced\"",
            "backfill --signatures",
        ),
        (json!({"filters": [], "transactionStatus": {}}), "status update", "backfill --signatures"),
        (json!({"confirmationStatus": "finalized"}), "signature's status", "solana confirm -v"),
        (record["transaction"].clone(), "member alone", "whole getTransaction result"),
        (json!({"slot": 5, "transaction": {"feePayer": "a"}}), "getConfirmedTransaction", "\"base64\""),
        (json!({"result": {"transaction": {"message": "@{header=}"}}}), "ConvertTo-Json", "-Depth 100"),
        (json!({"parentSlot": 499, "transactions": ["@{meta=}"]}), "ConvertTo-Json", "-Depth 100"),
        (header, "transactionDetails \"signatures\"", "transactionDetails \"full\""),
        (rounded, "meta.preBalances[0] is 2^53 or more, which web3.js rounds", "node's own response"),
    ];
    for (json, form, remedy) in cases {
        bed.write("form.json", json.to_string());
        bed.slotkeep(&["import", "form.json"]).await.failed_with(form).failed_with(remedy);
    }
    assert_eq!(bed.count("raw.transactions").await, 0);
}

#[tokio::test]
async fn a_scaled_amount_enriches_a_stored_transaction_and_is_given_back() {
    let (bed, block) = (Bed::new().await, block(500));
    let has_tokens = |record: &Value| record["meta"]["postTokenBalances"][0].is_object();
    let plain = results(&block, Encoding::Base64).into_iter().find(has_tokens).unwrap();
    let mut scaled = plain.clone();
    let amount = &mut scaled["meta"]["postTokenBalances"][0]["uiTokenAmount"];
    (amount["uiAmountString"], amount["uiAmount"]) = (json!("12.5"), json!(12.5));
    for (record, outcome) in [(&plain, "inserted"), (&scaled, "enriched"), (&plain, "already_present")] {
        bed.write("record.json", record.to_string());
        assert_eq!(bed.slotkeep(&["import", "record.json", "--json"]).await.ok().json()[outcome], 1);
    }
    let signature = &bed.rows("SELECT signature FROM raw.transactions").await[0];
    let stored = bed.slotkeep(&["get", signature]).await.ok().json();
    assert_eq!(stored["meta"]["postTokenBalances"], scaled["meta"]["postTokenBalances"]);
}
