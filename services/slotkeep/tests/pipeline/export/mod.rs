//! `slotkeep export` and `/rpc`: what leaves the store is what went in, as other people's software reads it.

mod files;
mod formats;
mod manifest_coverage;
mod options;
mod query;
mod rpc;

use slotkeep_simchain::{
    Address, Block, Draft, Holding, Invocation, Keypair, Traffic, Version, addresses::TOKEN_PROGRAM,
};

use crate::harness::{Bed, Finished, python};

const FORMULA: &str = "=HYPERLINK(\"a;b\")\r\nnext";

/// Simulated blocks, then one transaction that moves 2^64-1 units and logs a formula.
fn blocks() -> Vec<Block> {
    let holding = |number, before, after| Holding {
        account: Address::numbered(number),
        mint: Address::numbered(9),
        owner: Address::numbered(number + 10),
        decimals: 0,
        before,
        after,
    };
    let transfer = Invocation {
        writable: vec![Address::numbered(1), Address::numbered(2)],
        logs: vec![FORMULA.to_owned()],
        ..Invocation::new(TOKEN_PROGRAM, vec![3])
    };
    let mut draft = Draft::new(Keypair::numbered(1), Version::Legacy).invoke(transfer);
    draft.holdings = vec![holding(1, u64::MAX, 0), holding(2, 0, u64::MAX)];
    let mut blocks: Vec<_> = Traffic::new(2).unbroken().blocks([500, 501, 9_000_000]).collect();
    blocks.push(Block::new(9_000_001, 9_000_000, vec![draft.build()]));
    blocks
}

async fn loaded_bed() -> (Bed, Vec<Block>) {
    let (bed, blocks) = (Bed::new().await, blocks());
    bed.import_blocks(&blocks).await;
    (bed, blocks)
}

/// Runs a script of this folder, which must succeed, and gives what it printed.
async fn run_python(bed: &Bed, script: &str, args: &[&str]) -> String {
    let mut command = python();
    command.arg(format!("{}/tests/pipeline/export/{script}", env!("CARGO_MANIFEST_DIR"))).args(args);
    Finished::of(command.current_dir(bed.dir.path())).await.ok().stdout.trim().to_owned()
}

fn read(bed: &Bed, name: &str) -> String {
    std::fs::read_to_string(bed.dir.path().join(name)).unwrap()
}
