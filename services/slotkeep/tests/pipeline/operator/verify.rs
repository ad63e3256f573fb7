//! `slotkeep verify` on a stored document whose signature is invalid.

use serde_json::json;
use slotkeep_simchain::{Encoding, Traffic};

use super::report;
use crate::harness::{Bed, Finished};

const OWN_NETWORK: [&str; 4] = ["--network", "private", "--genesis-hash", "11111111111111111111111111111112"];
const WITHOUT_VERIFICATION: [&str; 2] = ["--verify-signatures", "false"];

async fn run_on_own_network(bed: &Bed, args: &[&str]) -> Finished {
    bed.slotkeep(&[args, &OWN_NETWORK].concat()).await
}

#[tokio::test]
async fn each_invalid_signature_is_an_anomaly_until_its_document_is_replaced() {
    let bed = Bed::new().await;
    let genuine = Traffic { transactions_per_block: 150, ..Traffic::new(1).unbroken() }.block(7).unwrap();
    let (mut changed, indexes) = (genuine.clone(), [3, 140]);
    for index in indexes {
        changed.transactions[index].message.recent_blockhash.0[0] ^= 1;
    }
    bed.write_blocks("changed", &[changed], Encoding::Base64);
    run_on_own_network(&bed, &[&["import", "changed"][..], &WITHOUT_VERIFICATION].concat()).await.ok();
    run_on_own_network(&bed, &[&["verify"][..], &WITHOUT_VERIFICATION].concat()).await.ok();

    let mut expected = indexes.map(|index| genuine.transactions[index].signature().to_string());
    expected.sort_unstable();
    for is_compacted in [false, true] {
        if is_compacted {
            assert_eq!(report(&bed, &["retain", "--compact-before", "8"]).await["compacted"]["count"], 150);
        }
        let verified = bed.slotkeep(&["verify", "--json"]).await;
        let mut anomalies = verified.json()["anomalies"].as_array().unwrap().clone();
        anomalies.sort_by_key(|anomaly| anomaly["signature"].to_string());
        let found: Vec<_> =
            anomalies.iter().map(|anomaly| json!([anomaly["signature"], anomaly["kind"]])).collect();
        assert_eq!(found, expected.each_ref().map(|signature| json!([signature, "signature_invalid"])));
        assert!(anomalies[0]["detail"].as_str().unwrap().contains("conflicts resolve ID --take"));
        assert_eq!(verified.code, Some(1));
    }

    for index in indexes {
        bed.write(
            &format!("genuine/{index}-result.json"),
            genuine.transaction_json(index, Encoding::Base64).to_string(),
        );
    }
    assert_eq!(bed.slotkeep(&["import", "genuine", "--json"]).await.json()["conflicts"], 2);
    for id in bed.rows("SELECT id FROM raw.conflicts").await {
        report(&bed, &["conflicts", "resolve", &id, "--take"]).await;
    }
    assert_eq!(report(&bed, &["verify"]).await["anomaly_count"], 0);
}
