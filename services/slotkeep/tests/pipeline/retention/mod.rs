//! `slotkeep retain`, and the policy that `slotkeep run` applies.

mod documents;
mod faults;
mod replay;
mod rows;
mod s3;
mod space;

use std::{ops::Range, path::PathBuf};

use serde_json::Value;
use slotkeep_simchain::{Block, Encoding, Traffic};

use crate::harness::{Bed, Finished};

const ARCHIVE_ALL: [&str; 4] = ["--archive-before", "9000", "--archive-to", "cold"];

/// Twenty transactions in each.
fn blocks(slots: Range<u64>) -> Vec<Block> {
    Traffic::new(4).unbroken().blocks(slots).collect()
}

fn without_metadata(mut blocks: Vec<Block>) -> Vec<Block> {
    blocks
        .iter_mut()
        .flat_map(|block| &mut block.transactions)
        .for_each(|transaction| transaction.meta = None);
    blocks
}

async fn bed_with(blocks: &[Block]) -> Bed {
    let bed = Bed::new().await;
    bed.import_blocks(blocks).await;
    bed
}

async fn import(bed: &Bed, blocks: &[Block]) -> Finished {
    let folder = uuid::Uuid::new_v4().to_string();
    bed.write_blocks(&folder, blocks, Encoding::Base64);
    bed.slotkeep(&["import", &folder, "--json"]).await
}

async fn try_retain(bed: &Bed, rules: &[&str]) -> Finished {
    Finished::of(bed.command(&["retain", "--json"]).args(rules)).await
}

async fn retain(bed: &Bed, rules: &[&str]) -> Value {
    try_retain(bed, rules).await.ok().json()
}

async fn get(bed: &Bed, block: &Block) -> Finished {
    bed.slotkeep(&["get", &block.transactions[3].signature().to_string()]).await
}

async fn assert_verifies(bed: &Bed) {
    bed.slotkeep(&["verify"]).await.ok();
}

/// How many transactions are in each retention state.
async fn states(bed: &Bed) -> Vec<String> {
    bed.rows("SELECT retention_state, count(*) FROM raw.transactions GROUP BY 1 ORDER BY 1").await
}

/// Every file in the folder `cold`.
fn archive_files(bed: &Bed) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(bed.dir.path().join("cold")).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// Checks that packs and archive files hold one entry for each packed transaction, and nothing else.
async fn assert_no_junk(bed: &Bed) {
    let packed = bed.count("raw.transactions WHERE retention_state IN ('compacted', 'archived')").await;
    assert_eq!(bed.count("raw.packs, unnest(transaction_ids)").await, packed);
    assert_eq!(bed.count("raw.pack_bodies").await, bed.count("raw.packs WHERE archive_id IS NULL").await);
    assert_eq!(
        bed.count("raw.documents").await,
        bed.count("raw.transactions WHERE retention_state = 'full'").await
    );
    assert_eq!(
        archive_files(bed).len(),
        bed.rows("SELECT id FROM raw.packs WHERE archive_id IS NOT NULL").await.len()
    );
    assert_eq!(bed.count("ops.loose_files").await, 0);
}
