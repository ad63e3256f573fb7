//! The log as JSON.

use serde_json::Value;

use crate::harness::{Bed, Running};

fn entries(log: &str) -> Vec<Value> {
    log.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}

#[tokio::test]
async fn every_line_is_an_object_with_its_fields_down_to_the_last_error() {
    let mut bed = Bed::new().await;
    let running = Running::ready(bed.command(&["run"]).env("SLOTKEEP_LOG_FORMAT", "json")).await;
    bed.nats.stop().await.unwrap();
    running.wait_for_log("bus_unavailable").await;
    bed.nats.restart().await.unwrap();
    let log = entries(&running.stop().await.stderr);
    for entry in &log {
        entry["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(entry["message"].is_string());
    }
    assert!(log.iter().any(|entry| entry["level"] == "INFO" && entry["network"] == "mainnet"));
    assert!(log.iter().any(|entry| entry["level"] == "WARN"
        && entry["code"] == "bus_unavailable"
        && entry["role"].is_string()));

    bed.slotkeep(&["status", "--network=mainnet"]).await.ok();
    let failed = bed.slotkeep(&["status", "--network=devnet", "--log-format=json"]).await;
    let log = entries(&failed.failed_with("belongs to mainnet").stderr);
    assert!(log.len() == 1 && log[0]["level"] == "ERROR" && log[0]["code"] == "network_mismatch");
}
