//! `slotkeep backfill`

mod addresses;
mod output;

use std::{collections::BTreeSet, ops::RangeInclusive, path::PathBuf};

use clap::Args;
use indicatif::HumanCount;
use serde_json::json;
use slotkeep_history::backfill::{Report, estimate};
use slotkeep_hydration::OwnJob;
use slotkeep_model::{Address, Code, Error, Result, Slot, observation::Time};
use slotkeep_rpc::Endpoint;
use slotkeep_runtime::Role;
use slotkeep_signal::signature_list;
use slotkeep_store::{JobRequest, JobState, Store};

use self::{
    addresses::AddressOption,
    output::{print_estimate, print_report},
};
use crate::{
    instance::{Instance, empty_pool, set_endpoints, warn_of_inactive_addresses},
    roles::{Roles, running, stop_on_signal},
    settings::{PipelineOptions, RpcOptions, Tables, values},
    terminal::{REDRAW_EVERY, progress_bar, say, say_json, warn},
};

#[derive(Args)]
pub struct Options {
    /// Every transaction of these slots, votes included, or with addresses just those that name one
    #[arg(long, value_name = "A..B", value_parser = values::slot_range)]
    slots: Option<RangeInclusive<Slot>>,
    #[command(flatten)]
    address: AddressOption,
    /// Every transaction of the slots or times, even if the settings name addresses
    #[arg(long)]
    all: bool,
    /// Only from this time on: a date, a time (UTC unless it has an offset), or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = values::instant)]
    since: Option<Time>,
    /// Only up to this time; a date means the midnight that starts it
    #[arg(long, value_name = "TIME", value_parser = values::instant)]
    until: Option<Time>,
    /// A file of signatures, one to a line, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["slots", "all", "since", "until", "force"])]
    signatures: Option<PathBuf>,
    /// Fetch slots that are already covered again, and report what that adds
    #[arg(long)]
    force: bool,
    /// Hand the job to the running services, to be fetched through their endpoint with this code
    #[arg(long, value_name = "CODE")]
    endpoint: Option<String>,
    /// Estimate the calls, and fetch nothing
    #[arg(long, conflicts_with = "endpoint")]
    dry_run: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    rpc: RpcOptions,
    #[command(flatten)]
    pipeline: PipelineOptions,
}

impl Options {
    pub fn endpoints(&self, tables: &Tables) -> Result<Vec<Endpoint>> {
        self.select_addresses(tables)?;
        let endpoints = self.rpc.endpoints(tables)?;
        if endpoints.is_empty() && self.endpoint.is_none() {
            return Err(Code::SettingsInvalid.error(
                "give --rpc URL to fetch here, or --endpoint CODE to hand the job to the running services",
            ));
        }
        Ok(endpoints)
    }

    /// Those of the flag, or else those of the settings and their sources.
    fn select_addresses(&self, tables: &Tables) -> Result<BTreeSet<Address>> {
        let AddressOption { addresses, is_flag } = &self.address;
        let mut addresses = BTreeSet::from_iter(addresses.iter().copied());
        match (is_flag, self.all || self.signatures.is_some()) {
            (true, true) => {
                return Err(
                    Code::SettingsInvalid.error("--address cannot be used with --all or --signatures")
                );
            }
            (true, false) => {}
            (false, true) => addresses.clear(),
            (false, false) => addresses.extend(tables.list_source_addresses()?),
        }
        let is_bounded =
            self.slots.is_some() || self.signatures.is_some() || (self.all && self.since.is_some());
        if addresses.is_empty() && !is_bounded {
            return Err(
                Code::SettingsInvalid.error("give --slots, --address, --signatures, or --all with --since")
            );
        }
        Ok(addresses)
    }

    fn request(&self, tables: &Tables) -> Result<JobRequest> {
        let addresses = self.select_addresses(tables)?;
        if !addresses.is_empty() && !self.address.is_flag {
            warn(format!(
                "Fetching the {} addresses of the settings; --all takes every transaction.",
                addresses.len()
            ));
        }
        Ok(JobRequest {
            addresses,
            is_forced: self.force,
            slots: self.slots.clone(),
            since: self.since,
            until: self.until,
            signatures: self.signatures.as_deref().map(signature_list::read).transpose()?.unwrap_or_default(),
        })
    }
}

pub async fn run(instance: &Instance, options: &Options, tables: &Tables) -> Result<bool> {
    let request = options.request(tables)?;
    if let Some(code) = &options.endpoint {
        return hand_over(&instance.store().await?, request, code, options.json).await.map(|()| true);
    }
    let stop = stop_on_signal()?;
    let links = instance.links().await?;
    let pool = empty_pool(&links.store)?;
    set_endpoints(&links.store, &pool, options.endpoints(tables)?).await?;
    let chain = options.rpc.make_chain_reader(&pool);
    if options.dry_run {
        let estimate =
            stop.run_until_cancelled(estimate(&links.store, &chain, &request)).await.transpose()?;
        return Ok(estimate.inspect(|estimate| print_estimate(estimate, options.json)).is_some());
    }

    let (job, is_unfinished) = links.store.submit_job(request, None).await?;
    if is_unfinished {
        warn(format!("Continuing job {}, as soon as no other process runs it.", job.id));
    }
    let own = OwnJob::new(job);
    let mut roles = Roles::new(&links, options.pipeline);
    roles.add(slotkeep_hydration::start_for(&own, &links, &chain, options.rpc.hydration()).await?);
    let outcome = tokio::select! {
        outcome = outcome_of(&own) => outcome,
        () = stop.cancelled() => Ok(Report::new(&own.job, JobState::Interrupted)),
        error = roles.stand_in() => Err(error),
        error = show_progress(&own) => Err(error),
    };
    let drained = roles.drain().await;
    let report = outcome.and_then(|report| drained.map(|()| report))?;
    let request = &own.job.request;
    print_report(&report, request, options.json);
    // An address with no transactions cannot be the only one of a run that found some.
    if report.state != JobState::Interrupted && (report.tally.held() == 0 || request.addresses.len() > 1) {
        stop.run_until_cancelled(warn_of_inactive_addresses(&pool, request.addresses.clone())).await;
    }
    Ok(report.state == JobState::Finished)
}

async fn outcome_of(own: &OwnJob) -> Result<Report> {
    let ended =
        own.outcome.subscribe().wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
    ended.expect("the job keeps its channel open")
}

async fn show_progress(own: &OwnJob) -> Error {
    let bar = progress_bar(None, "[{bar:30}] {percent}%, {msg}, {eta} left");
    loop {
        let progress = *own.progress.borrow();
        bar.set_length(progress.total.max(1));
        bar.set_position(progress.done);
        bar.set_message(format!("{} transactions", HumanCount(progress.transactions)));
        tokio::time::sleep(REDRAW_EVERY).await;
    }
}

async fn hand_over(store: &Store, request: JobRequest, code: &str, json: bool) -> Result<()> {
    let code = values::code("--endpoint", code)?;
    let known: Vec<_> = store.endpoint_use().await?.into_iter().map(|used| used.endpoint_code).collect();
    if !known.contains(&code) {
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        return Err(Code::SettingsInvalid
            .error(format!("no service has had an endpoint with that code; the known ones are: {known}")));
    }
    let (job, _) = store.submit_job(request, Some(code)).await?;
    if json {
        say_json(&json!({"job": job.id, "state": JobState::Waiting}));
    } else {
        say(format!("Job {} is handed over; `slotkeep jobs` shows how far it is.", job.id));
    }
    if !running(store).await?.iter().any(|(_, snapshot)| snapshot.role == Role::Hydration) {
        warn("warning: no hydration service is running; the job waits for one with that endpoint");
    }
    Ok(())
}
