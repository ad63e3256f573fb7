//! `--delimiter`, several programs, and `--mint` with `--owner`.

use serde_json::json;
use slotkeep_simchain::{
    Address,
    addresses::{COMMON_PROGRAM, TOKEN_PROGRAM},
};

use super::{loaded_bed, read};
use crate::harness::Bed;

async fn export_signatures(bed: &Bed, filters: &[&str]) -> Vec<String> {
    let exported = bed.slotkeep(&[&["export", "-o", "-"], filters].concat()).await;
    exported.ok().stdout.lines().skip(1).map(|line| line.split(';').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn the_delimiter_separates_the_header_and_the_rows_and_is_quoted_in_values() {
    let (bed, _) = loaded_bed().await;
    let query = ["export", "--query", "SELECT 'a,b;c' AS first, E'd\\te' AS second"];
    let cases: [(&[&str], &str); 4] = [
        (&["-o", "comma.csv", "--delimiter", ","], "first,second\r\n\"a,b;c\",d\te\r\n"),
        (&["-o", "tab.txt", "--delimiter", "\\t"], "first\tsecond\r\na,b;c\t\"d\te\"\r\n"),
        (&["-o", "tab.tsv"], "first\tsecond\r\na,b;c\t\"d\te\"\r\n"),
        (&["-o", "default.csv"], "first;second\r\n\"a,b;c\";d\te\r\n"),
    ];
    for (args, expected) in cases {
        bed.slotkeep(&[&query, args].concat()).await.ok();
        assert_eq!(read(&bed, args[1]), format!("\u{feff}{expected}"));
    }
    let manifest = bed.slotkeep(&["export", "--delimiter", "|", "-o", "all.csv", "--json"]).await.ok().json();
    assert_eq!(manifest["delimiter"], "|");
    assert!(read(&bed, "all.csv").lines().all(|line| line.matches('|').count() == 19));

    for invalid in ["", ",,", "\"", "=", "\n", "é", "a"] {
        bed.slotkeep(&["export", "--delimiter", invalid])
            .await
            .failed_with("one ASCII punctuation character");
    }
    bed.slotkeep(&["export", "--delimiter", ",", "-o", "all.jsonl"]).await.failed_with("applies to csv");
}

#[tokio::test]
async fn several_programs_select_their_union_in_execution_order() {
    let (bed, _) = loaded_bed().await;
    let (common, token) = (COMMON_PROGRAM.to_string(), TOKEN_PROGRAM.to_string());
    let callers = ["instructions", "inner_instructions", "logs"]
        .map(|name| format!("SELECT signature FROM core.{name} WHERE program_id IN ('{common}', '{token}')"))
        .join(" UNION ");
    let expected =
        bed.rows(&format!("SELECT signature FROM raw.transactions JOIN ({callers}) callers USING (signature) ORDER BY slot, tx_index")).await;
    assert!(export_signatures(&bed, &["--program", &common]).await.len() < expected.len());
    assert_eq!(export_signatures(&bed, &["--program", &common, "--program", &token]).await, expected);
    let list = format!("{token},{common},{token}");
    assert_eq!(export_signatures(&bed, &["--program", &list]).await, expected);
    let manifest = bed.slotkeep(&["export", "--json", "--program", &common, "--program", &token]).await;
    assert_eq!(manifest.ok().json()["filters"]["program"], json!([common, token]));
}

#[tokio::test]
async fn a_mint_and_an_owner_must_be_those_of_one_balance_change() {
    let (bed, blocks) = loaded_bed().await;
    let transfer = &blocks[3].transactions[0];
    let [mint, owner, account] = [9, 11, 1].map(|number| Address::numbered(number).to_string());
    let expected = [transfer.signature().to_string()];
    assert_eq!(export_signatures(&bed, &["--mint", &mint, "--owner", &owner]).await, expected);
    assert_eq!(
        export_signatures(&bed, &["--mint", &mint, "--owner", &owner, "--account-key", &account]).await,
        expected
    );

    // The transaction still has the mint, in the other owner's balance change.
    bed.execute(&format!("UPDATE core.balance_rows SET mint = '{account}' WHERE owner = '{owner}'")).await;
    assert_eq!(export_signatures(&bed, &["--mint", &mint]).await, expected);
    assert_eq!(export_signatures(&bed, &["--owner", &owner]).await, expected);
    assert_eq!(export_signatures(&bed, &["--mint", &mint, "--owner", &owner]).await, [""; 0]);
}
