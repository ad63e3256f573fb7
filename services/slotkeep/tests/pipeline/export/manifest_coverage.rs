//! What a manifest claims about its slot range.

use serde_json::{Value, json};
use slotkeep_simchain::{
    Encoding,
    addresses::{COMMON_PROGRAM, RARE_PROGRAM},
};

use super::{blocks, loaded_bed};
use crate::harness::Bed;

const COVER_ALL: &str = "DELETE FROM ops.filters;
    INSERT INTO ops.filters (address, votes, wanted, listed) VALUES (NULL, true, '{[500,510]}', '{[500,510]}')";

async fn export_coverage(bed: &Bed, args: &[&str]) -> Value {
    bed.slotkeep(&[&["export", "--json"], args].concat()).await.ok().json()["coverage"].clone()
}

#[tokio::test]
async fn the_manifest_claims_only_the_coverage_that_bears_on_its_filters() {
    let (bed, _) = loaded_bed().await;
    let program = COMMON_PROGRAM.to_string();
    bed.execute(&format!(
        "DELETE FROM ops.filters;
         INSERT INTO ops.filters (address, votes, wanted, listed)
         VALUES (NULL, true, '{{[500,500]}}', '{{[500,500]}}'), ('{program}', false, '{{[501,510]}}', '{{[501,510]}}')"
    ))
    .await;
    let coverage = async |filter: &[&str]| {
        let args = [&["export", "--json", "--slots", "500..505"], filter].concat();
        let coverage = bed.slotkeep(&args).await.ok().json()["coverage"].clone();
        Value::from_iter(
            ["slots", "complete", "unproven", "unproven_with_votes"].map(|key| (key, coverage[key].clone())),
        )
    };
    let rest = json!([[501, 505]]);
    let expected = |complete, unproven| json!({"slots": [500, 505], "complete": complete, "unproven": unproven, "unproven_with_votes": rest});
    assert_eq!(coverage(&[]).await, expected(false, rest.clone()));
    assert_eq!(coverage(&["--mint", &program]).await, expected(false, rest.clone()));
    assert_eq!(coverage(&["--program", &program]).await, expected(true, json!([])));

    bed.slotkeep(&["retain", "--drop-core-before", "501"]).await.ok();
    assert_eq!(coverage(&["--program", &program]).await, expected(false, json!([])));
    let passed_over = async |slots| {
        let manifest = bed.slotkeep(&["export", "--json", "--slots", slots, "--program", &program]).await;
        manifest.ok().json()["not_in_core"]["count"].clone()
    };
    assert_eq!([passed_over("500..505").await, passed_over("501..505").await], [20, 0]);
}

#[tokio::test]
async fn a_window_of_time_is_complete_only_between_slots_known_to_be_outside_it() {
    let (bed, _) = loaded_bed().await;
    bed.execute(
        "DELETE FROM ops.filters;
         INSERT INTO ops.filters (address, votes, wanted, listed) VALUES (NULL, true, '{[500,510]}', '{[500,510]}');
         UPDATE raw.slots SET block_time = CASE slot WHEN 500 THEN '2020-06-01'::timestamptz
                                                     WHEN 501 THEN '2021-06-01' ELSE '2022-06-01' END",
    )
    .await;
    let coverage = async |since, until| {
        let manifest =
            bed.slotkeep(&["export", "--json", "--since", since, "--until", until]).await.ok().json();
        json!([manifest["coverage"]["slots"], manifest["coverage"]["complete"]])
    };
    assert_eq!(coverage("2020-01-01", "2021-01-01").await, json!([[500, 501], false]));
    assert_eq!(coverage("2021-01-01", "2022-01-01").await, json!([[500, 9_000_000], false]));
    bed.execute("INSERT INTO raw.slots (slot, block_time) VALUES (505, '2022-02-01')").await;
    assert_eq!(coverage("2021-01-01", "2022-01-01").await, json!([[500, 505], true]));
}

#[tokio::test]
async fn each_range_has_the_weakest_basis_of_its_programs_and_incomplete_documents_are_counted() {
    let (bed, mut blocks) = (Bed::new().await, blocks());
    blocks[1].transactions[0].meta = None;
    bed.import_blocks(&blocks).await;
    let (common, rare) = (COMMON_PROGRAM.to_string(), RARE_PROGRAM.to_string());
    bed.execute(&format!(
        "DELETE FROM ops.filters;
         INSERT INTO ops.filters (address, votes, wanted, listed, cross_checked, verified) VALUES
             (NULL, false, '{{[500,500]}}', '{{[500,500]}}', '{{}}', '{{[500,500]}}'),
             ('{common}', false, '{{[500,505]}}', '{{[500,505]}}', '{{[500,503]}}', '{{}}'),
             ('{rare}', false, '{{[500,504]}}', '{{[500,504]}}', '{{[500,501]}}', '{{}}')"
    ))
    .await;
    let build_ranges = |cross_checked_last: u64, last: u64| {
        json!([
            {"first": 500, "last": 500, "basis": "verified"},
            {"first": 501, "last": cross_checked_last, "basis": "cross_checked"},
            {"first": cross_checked_last + 1, "last": last, "basis": "single_source"},
        ])
    };
    let one = export_coverage(&bed, &["--slots", "500..505", "--program", &common]).await;
    assert_eq!((&one["ranges"], &one["complete"]), (&build_ranges(503, 505), &json!(true)));
    assert_eq!(one["incomplete_documents"]["count"], 1);
    let both =
        export_coverage(&bed, &["--slots", "500..505", "--program", &common, "--program", &rare]).await;
    assert_eq!((&both["ranges"], &both["complete"]), (&build_ranges(501, 504), &json!(false)));
    assert_eq!(both["unproven"], json!([[505, 505]]));
    assert_eq!(export_coverage(&bed, &["--slots", "500..500"]).await["incomplete_documents"]["count"], 0);
}

#[tokio::test]
async fn an_export_is_not_complete_once_retention_has_removed_what_it_reads() {
    let (bed, _) = loaded_bed().await;
    bed.execute(COVER_ALL).await;
    // Documents, stored transactions with their core columns, and a core relation.
    let get_completeness = async |slots| {
        let mut completeness = Vec::new();
        for kind in [["--format", "jsonl"], ["--format", "csv"], ["--relation", "core.logs"]] {
            let coverage = export_coverage(&bed, &["--slots", slots, kind[0], kind[1]]).await;
            completeness.push(coverage["complete"].as_bool().unwrap());
        }
        completeness
    };
    bed.slotkeep(&["retain", "--purge-before", "501", "--drop-observations-before", "502"]).await.ok();
    assert_eq!(get_completeness("500..505").await, [false, true, true]);
    assert_eq!(get_completeness("501..505").await, [true, true, true]);
    bed.slotkeep(&["retain", "--drop-core-before", "502"]).await.ok();
    assert_eq!(get_completeness("501..505").await, [true, false, false]);
}

#[tokio::test]
async fn an_export_is_not_complete_while_a_slot_has_an_open_conflict() {
    let (bed, mut blocks) = loaded_bed().await;
    blocks[1].transactions[0].meta.as_mut().unwrap().fee += 1;
    bed.write_blocks("conflicting", &blocks[1..2], Encoding::Base64);
    assert_eq!(bed.slotkeep(&["import", "conflicting", "--json"]).await.json()["conflicts"], 1);
    bed.execute(COVER_ALL).await;
    let coverage = export_coverage(&bed, &["--slots", "500..505"]).await;
    assert_eq!((&coverage["complete"], &coverage["unproven"]), (&json!(false), &json!([[501, 501]])));
    bed.slotkeep(&["conflicts", "resolve", "--all", "--keep"]).await.ok();
    assert_eq!(export_coverage(&bed, &["--slots", "500..505"]).await["complete"], true);
}
