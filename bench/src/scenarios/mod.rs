//! The scenarios. To add one, write a file like `import.rs` and list it here.

mod backfill;
mod baseline;
mod compaction;
mod console;
mod export;
mod hydration;
mod import;
mod latency;
mod replay;
mod yellowstone;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use crate::{bench::Bench, outcome::Outcome};

pub type Scenario = fn(&mut Bench) -> LocalBoxFuture<'_, Result<Outcome>>;

pub const BASELINE: &str = "baseline";

/// In the order in which they run.
pub const SCENARIOS: &[(&str, Scenario)] = &[
    (BASELINE, |bench| Box::pin(baseline::run(bench))),
    ("import", |bench| Box::pin(import::run(bench))),
    ("backfill", |bench| Box::pin(backfill::run(bench))),
    ("yellowstone", |bench| Box::pin(yellowstone::run(bench))),
    ("yellowstone-split", |bench| Box::pin(yellowstone::run_split(bench))),
    ("hydration", |bench| Box::pin(hydration::run(bench))),
    ("latency", |bench| Box::pin(latency::run(bench))),
    ("compaction", |bench| Box::pin(compaction::run(bench))),
    ("console", |bench| Box::pin(console::run(bench))),
    ("export", |bench| Box::pin(export::run(bench))),
    ("replay", |bench| Box::pin(replay::run_forced(bench))),
    ("replay-skipped", |bench| Box::pin(replay::run_skipped(bench))),
];
