//! Times the real `slotkeep` binary on real servers, beside the row baseline.

mod bench;
mod counts;
mod disk;
mod machine;
mod outcome;
mod process;
mod report;
mod rig;
mod scenarios;
mod stopwatch;
mod timeline;
mod usage;
mod workload;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use clap::{Parser, builder::PossibleValuesParser, value_parser};

use crate::{bench::Bench, machine::Machine, report::Report, scenarios::SCENARIOS};

/// Times Slotkeep beside the row baseline.
///
/// The traffic is cloned from the busy blocks in $SLOTKEEP_CORPUS/blocks, or simulated without that variable.
#[derive(Parser)]
#[command(name = "slotkeep-bench", bin_name = "./dev bench")]
struct Options {
    /// What to run after the baseline [default: all]
    #[arg(value_name = "SCENARIO", value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|(name, _)| name)))]
    scenarios: Vec<String>,
    /// How many transactions a scenario takes; those with a set pace stop at 20 seconds' worth
    #[arg(long, default_value = "100000", value_name = "N", value_parser = value_parser!(u32).range(100..))]
    transactions: u32,
    /// The most transactions that the baseline takes; it holds their rows in memory
    #[arg(long, default_value = "10000", value_name = "N", value_parser = value_parser!(u32).range(100..=200_000))]
    baseline_transactions: u32,
    /// Leave out the baseline, and so the ratios
    #[arg(long)]
    no_baseline: bool,
    /// How far apart the bursts of the latency scenario are
    #[arg(long, default_value = "200", value_name = "MS", value_parser = value_parser!(u32).range(5..=1000))]
    burst_ms: u32,
    /// Show the rate of each tenth, and the size of each table and index
    #[arg(long)]
    detail: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Work under this folder, and leave each scenario's data and logs there [default: a temporary folder in /var/tmp]
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

impl Options {
    fn runs(&self, scenario: &str) -> bool {
        match scenario {
            scenarios::BASELINE => !self.no_baseline,
            _ => self.scenarios.is_empty() || self.scenarios.iter().any(|wanted| wanted == scenario),
        }
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        code = run(options) => code,
    }
}

/// A scenario that fails does not cost the figures of the others.
async fn run(options: Options) -> Result<ExitCode> {
    let mut bench = Bench::new(options)?;
    let mut report = Report::new(bench.source.to_string(), Machine::describe(&bench).await?);
    let mut code = ExitCode::SUCCESS;
    for (name, scenario) in SCENARIOS.iter().filter(|(name, _)| bench.options.runs(name)).collect::<Vec<_>>()
    {
        eprintln!("running {name}");
        match bench.run(name, *scenario).await {
            Ok(outcome) => report.add(name, outcome),
            Err(error) => {
                eprintln!("error: {name}: {error:#}");
                code = ExitCode::FAILURE;
            }
        }
    }
    if bench.options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        report.print(bench.options.detail)?;
    }
    Ok(code)
}
