//! The commands for what needs a person: `why`, `conflicts`, `dead-letters`, `doctor` and `verify`.

mod conflicts;
mod dead_letters;
pub mod doctor;
mod help;
pub mod sql;
mod verify;
mod why;

use serde_json::Value;
use slotkeep_simchain::{Block, Encoding, Traffic};

use crate::harness::{Bed, Finished};

/// A block of a few transactions that are no votes.
fn small_block(slot: u64) -> Block {
    let mut block = Traffic::new(1).unbroken().block(slot).unwrap();
    block.transactions.retain(|transaction| !transaction.is_vote());
    block.transactions.truncate(3);
    block
}

fn signature(block: &Block, index: usize) -> String {
    block.transactions[index].signature().to_string()
}

/// Imports one block, whatever comes of it.
async fn import(bed: &Bed, block: &Block) -> Finished {
    bed.write_blocks("offered", std::slice::from_ref(block), Encoding::Base64);
    bed.slotkeep(&["import", &format!("offered/{}.json", block.slot), "--json"]).await
}

/// The JSON report of a command that must succeed.
async fn report(bed: &Bed, args: &[&str]) -> Value {
    bed.slotkeep(&[args, &["--json"]].concat()).await.ok().json()
}

/// Makes PostgreSQL refuse every new row of `table`, until [`stop_refusing`].
async fn refuse_rows(bed: &Bed, table: &str) {
    bed.slotkeep(&["migrate"]).await.ok();
    bed.execute(&format!("ALTER TABLE {table} ADD CONSTRAINT refusal CHECK (slot < 0)")).await;
}

async fn stop_refusing(bed: &Bed, table: &str) {
    bed.execute(&format!("ALTER TABLE {table} DROP CONSTRAINT refusal")).await;
}

fn with_higher_fee(block: &Block, index: usize, by: u64) -> Block {
    let mut block = block.clone();
    block.transactions[index].meta.as_mut().unwrap().fee += by;
    block
}
