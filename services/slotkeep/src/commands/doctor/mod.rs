//! `slotkeep doctor`

mod endpoints;
mod servers;
mod sources;

use std::{sync::Arc, time::Duration};

use clap::Args;
use futures::future::join_all;
use serde::Serialize;
use slotkeep_model::{Code, Result};
use slotkeep_rpc::{LocalBudget, Pool};
use tokio::time::{Instant, timeout, timeout_at};

use super::run::{self, Acquisition};
use crate::{
    instance::Instance,
    settings::{Tables, values::duration},
    terminal::{REDRAW_EVERY, progress_bar, say, say_json, table},
};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// How long each server, endpoint and source has for its checks
    #[arg(long, default_value = "20s", value_name = "TIME")]
    #[arg(value_parser = duration(Duration::from_millis(100)..=Duration::from_secs(600)))]
    timeout: Duration,
    #[command(flatten)]
    run: run::Options,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Ok,
    /// Worth knowing, but Slotkeep works.
    Warning,
    Failed,
}

/// How a check came out, and what it saw.
type Finding = (Outcome, String);

#[derive(Serialize)]
struct Check {
    subject: String,
    check: String,
    outcome: Outcome,
    detail: String,
}

/// The checks of one server, endpoint or source.
struct Chart {
    subject: String,
    checks: Vec<Check>,
}

impl Chart {
    fn new(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), checks: Vec::new() }
    }

    fn note(&mut self, check: impl Into<String>, finding: Result<Finding>) {
        let (outcome, detail) = finding.unwrap_or_else(|error| (Outcome::Failed, error.to_string()));
        self.checks.push(Check { subject: self.subject.clone(), check: check.into(), outcome, detail });
    }

    /// Notes a failure; a success is for the caller to describe.
    fn require<T>(&mut self, check: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.note(check, Err(error))).ok()
    }
}

/// `code` is that of the error when `work` is not done by `deadline`.
async fn by<T>(deadline: Instant, code: Code, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout_at(deadline, work).await.unwrap_or_else(|_| Err(code.error("no answer came within --timeout")))
}

pub async fn run(instance: &Instance, options: &Options, tables: &Tables) -> Result<bool> {
    let spinner = progress_bar(None, "{spinner} checking");
    spinner.enable_steady_tick(REDRAW_EVERY);
    let charts = examine(instance, options.run.acquisition(tables)?, options.timeout).await?;
    drop(spinner);
    let checks: Vec<_> = charts.into_iter().flat_map(|chart| chart.checks).collect();
    let count = |outcome| checks.iter().filter(|check| check.outcome == outcome).count();
    let (failed, warnings) = (count(Outcome::Failed), count(Outcome::Warning));
    if options.json {
        say_json(&serde_json::json!({"failed": failed, "warnings": warnings, "checks": checks}));
    } else {
        let row = |it: &Check| {
            vec![it.outcome.to_string(), it.subject.clone(), it.check.clone(), it.detail.clone()]
        };
        say(table(&checks.iter().map(row).collect::<Vec<_>>()));
        let next = if failed == 0 { "" } else { ". Next: mend what failed, and run this again" };
        say(format!("\n{} checks: {failed} failed, {warnings} with a warning{next}", checks.len()));
    }
    Ok(failed == 0)
}

async fn examine(instance: &Instance, acquisition: Acquisition, patience: Duration) -> Result<Vec<Chart>> {
    // First, since the store says which network the others must be on.
    let (postgres, identity, has_final_network) =
        servers::postgres(instance, Instant::now() + patience).await;
    let store_is_known =
        identity.is_some() || postgres.checks.iter().all(|check| check.outcome == Outcome::Ok);
    let mut bus_settings = instance.bus_settings(identity.as_ref())?;
    if !has_final_network
        && let Ok(predicted) = timeout(patience, instance.predict_network(&acquisition.endpoints)).await
    {
        bus_settings.network = predicted?.unwrap_or(bus_settings.network);
    }
    // A budget of its own, so that the endpoints can be checked while PostgreSQL is away.
    let budget = Arc::new(LocalBudget::default());
    let pool = Pool::new(bus_settings.network.clone(), acquisition.endpoints, budget)?;
    let deadline = Instant::now() + patience;
    let (nats, endpoints, sources) = tokio::join!(
        servers::nats(instance, bus_settings, store_is_known, deadline),
        endpoints::examine(&pool, deadline),
        join_all(acquisition.sources.iter().map(|source| sources::examine(source, &pool, deadline))),
    );
    Ok([postgres, nats].into_iter().chain(endpoints).chain(sources).collect())
}
