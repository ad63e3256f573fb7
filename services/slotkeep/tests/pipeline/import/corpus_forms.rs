//! Each row of the corpus's `saved-forms/INDEX.tsv` gives its expected result.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Bed, Finished, get_corpus_directory};

struct Case<'a> {
    bed: &'a Bed,
    directory: &'a Path,
    name: &'a str,
}

impl Case<'_> {
    async fn import(&self, flags: &[&str]) -> Finished {
        Finished::of(self.bed.command(&["import", "--json"]).arg(self.directory.join(self.name)).args(flags))
            .await
    }

    /// `expected` has the count of each slot, as `SLOT|COUNT`.
    async fn assert_stored(&self, expected: &[&str]) {
        let counts =
            self.bed.rows("SELECT slot, count(*) FROM core.transactions GROUP BY 1 ORDER BY 1").await;
        assert_eq!(counts, expected, "{}", self.name);
    }

    async fn import_whole(&self, expected: &[&str]) {
        self.import(&[]).await.ok();
        self.assert_stored(expected).await;
    }

    async fn get_signature(&self) -> String {
        self.bed.rows("SELECT signature FROM raw.transactions").await.remove(0)
    }

    async fn check(&self) {
        let (bed, control, two_blocks) = (self.bed, ["432104870|1"], ["39824200|2", "39824201|2"]);
        match self.name {
            "control-v0.json" | "yellowstone-update.json" => self.import_whole(&control).await,
            "solana-go/254170887.json" | "helius-page.json" => {
                self.import_whole(&["254170887|3"]).await;
                assert_eq!(
                    bed.count("core.transactions WHERE block_time = to_timestamp(1710441678)").await,
                    3
                );
            }
            "1601900000_block.json" => {
                self.import(&[]).await.failed_with("implausible for its parentSlot").failed_with("--slot");
                self.assert_stored(&[]).await;
            }
            "prefixed-names/" | "blocks-with-slot.jsonl" => self.import_whole(&two_blocks).await,
            "blocks-array.json" => {
                self.import(&[]).await.failed_with("record 2: input.slot_missing").failed_with("--slot");
                self.assert_stored(&two_blocks[..1]).await;
                self.import(&["--slot", "39824201"]).await.ok();
                self.assert_stored(&two_blocks).await;
            }
            "solana-confirm.json" => {
                self.import(&[]).await.failed_with("--slot");
                self.import(&["--slot", "432104870"]).await.ok();
                self.assert_stored(&control).await;
            }
            "web3js-v0-buffer.json" | "web3js-v0-uint8array.json" | "bigint-strings.json" => {
                self.import_whole(&control).await;
                let reference = &Bed::new().await;
                Case { bed: reference, name: "control-v0.json", ..*self }.import_whole(&control).await;
                let hashes = "SELECT content_hash FROM raw.transactions";
                assert_eq!(bed.rows(hashes).await, reference.rows(hashes).await);
            }
            "whole-numbers-with-point.json" => {
                self.import_whole(&["147558327|1"]).await;
                assert_eq!(bed.rows("SELECT fee FROM core.transactions").await, ["5000"]);
                let text = std::fs::read_to_string(self.directory.join(self.name)).unwrap();
                bed.write("inexact.json", text.replace("65966800251.0", "9007199254740993.0"));
                bed.slotkeep(&["import", "inexact.json"])
                    .await
                    .failed_with("meta.postBalances[0] must be below 2^53");
            }
            "no-loaded-addresses.json" => {
                self.import_whole(&control).await;
                for command in [&["why", &self.get_signature().await][..], &["status"]] {
                    let stdout = bed.slotkeep(command).await.ok().stdout.to_lowercase();
                    assert!(stdout.contains("incomplete"), "{stdout}");
                }
            }
            "scaled-ui-amount.json" => {
                self.import_whole(&control).await;
                self.check_scaled_amount().await;
            }
            "v13-logs.json" => {
                self.import_whole(&["43200000|1"]).await;
                let lines = "core.logs WHERE program_id = 'EUqojwWA2rd19FZrzeBncJsm38Jm1hEhE3zsmX3bRc2o' AND outer_position = 0";
                assert_eq!(bed.count(lines).await, 3);
            }
            "compute-budget-without-invoke.json" => {
                self.import_whole(&["133447493|1"]).await;
                assert_eq!(bed.count("core.logs WHERE outer_position IS NOT NULL").await, 165);
            }
            "signature-lists/" => self.check_signature_lists().await,
            name => panic!("INDEX.tsv has a row that this test does not know: {name}"),
        }
    }

    async fn check_scaled_amount(&self) {
        let (signature, running) = (self.get_signature().await, self.bed.run(&[]).await);
        let params = json!([signature, {"encoding": "json", "maxSupportedTransactionVersion": 0}]);
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "getTransaction", "params": params});
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut response: Value =
            client.post(running.url("/rpc")).json(&request).send().await.unwrap().json().await.unwrap();
        for result in [response["result"].take(), self.bed.slotkeep(&["get", &signature]).await.ok().json()] {
            assert_eq!(result["meta"]["postTokenBalances"][0]["uiTokenAmount"]["uiAmountString"], "517890");
        }
        running.stop().await.ok();
    }

    /// `replay` names each signature that is not stored, and `backfill --dry-run` counts them.
    async fn check_signature_lists(&self) {
        Case { name: "control-v0.json", ..*self }.import(&[]).await.ok();
        let node =
            slotkeep_simchain::Node::start(&slotkeep_simchain::Chain::new(), Default::default()).unwrap();
        for entry in self.directory.join(self.name).read_dir().unwrap() {
            let path = entry.unwrap().path();
            let (text, path) = (std::fs::read_to_string(&path).unwrap(), path.to_str().unwrap());
            let words = text.split(|character: char| !character.is_ascii_alphanumeric());
            let signatures: Vec<_> = words.filter(|word| word.len() > 80).collect();
            assert_eq!(signatures.len(), 3, "{path}");
            let replay = self.bed.slotkeep(&["replay", "--signatures", path]).await;
            signatures
                .iter()
                .for_each(|signature| _ = replay.failed_with(&format!("{signature} is not stored")));
            let backfill =
                ["backfill", "--signatures", path, "--rpc", &node.rpc_url(), "--dry-run", "--json"];
            assert_eq!(self.bed.slotkeep(&backfill).await.ok().json()["transactions"], 3, "{path}");
        }
    }
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn every_row_of_the_index_gives_its_expected_result() {
    let directory = get_corpus_directory().join("saved-forms");
    let index = std::fs::read_to_string(directory.join("INDEX.tsv")).unwrap();
    let names: Vec<_> = index.lines().skip(1).map(|row| row.split('\t').next().unwrap()).collect();
    assert!(!names.is_empty());
    for name in names {
        Case { bed: &Bed::new().await, directory: &directory, name }.check().await;
    }
}
