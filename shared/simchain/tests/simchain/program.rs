use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use slotkeep_simchain::{Encoding, GENESIS_HASH, Traffic};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::clients::{Rpc, base64, in_time};

#[tokio::test]
async fn the_program_follows_the_clock_serves_any_old_slot_and_stops_on_a_signal() {
    let mut program = Command::new(env!("CARGO_BIN_EXE_slotkeep-simchain"))
        .args(["--rpc-listen=127.0.0.1:0", "--ws-listen=127.0.0.1:0", "--grpc-listen=127.0.0.1:0"])
        .args(["--rate=100", "--slot-ms=50", "--seed=3"])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(program.stdout.take().unwrap()).lines();
    let urls: Value = serde_json::from_str(&in_time(lines.next_line()).await.unwrap().unwrap()).unwrap();
    let rpc = Rpc::new(urls["rpc"].as_str().unwrap().into());
    assert_eq!(rpc.result("getGenesisHash", json!([])).await, GENESIS_HASH);

    let traffic = Traffic { transactions_per_block: 5, slot_ms: 50, ..Traffic::new(3) };
    let live = traffic.blocks(traffic.current_slot()..).find(|block| !block.transactions.is_empty()).unwrap();
    let lookup = json!([live.transactions[0].signature(), base64()]);
    in_time(async {
        while rpc.result("getTransaction", lookup.clone()).await.is_null() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    })
    .await;
    let old: Vec<_> = traffic.blocks(1_000..=1_040).collect();
    let slots: Vec<_> = old.iter().map(|block| block.slot).collect();
    assert_eq!(rpc.result("getBlocks", json!([1_000, 1_040])).await, json!(slots));
    assert_eq!(rpc.result("getBlock", json!([slots[0], base64()])).await, old[0].to_json(Encoding::Base64));

    kill_process(Pid::from_raw(program.id().unwrap().cast_signed()).unwrap(), Signal::TERM).unwrap();
    assert!(in_time(program.wait()).await.unwrap().success());
}
