//! `slotkeep status`

mod providers;

use bytesize::ByteSize;
use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;
use slotkeep_model::{Code, Result, SlotSet, document::IncompleteDocuments};
use slotkeep_runtime::Snapshot;
use slotkeep_store::{EndpointUse, Totals};
use uuid::Uuid;

use super::coverage::{count_slots, describe_incomplete_documents};
use crate::{
    instance::Instance,
    roles::running,
    terminal::{say, say_json, table},
};

#[derive(Args)]
pub struct Options {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print only the private database's URL, with its password
    #[arg(long, conflicts_with = "json")]
    url: bool,
    /// Print only the private NATS server's URL, with its password
    #[arg(long, conflicts_with_all = ["json", "url", "providers"])]
    nats_url: bool,
    /// Compare the live sources over the newest slots: who saw transactions first, how late, and what they missed
    #[arg(long, conflicts_with = "url")]
    providers: bool,
}

#[derive(Serialize)]
struct Report {
    network: String,
    /// Only those of private servers, without their passwords.
    database_url: Option<String>,
    nats_url: Option<String>,
    #[serde(flatten)]
    totals: Totals,
    /// Runs of slots in which some filter has a gap, and how many slots they hold.
    gaps: usize,
    gap_slots: u64,
    incomplete_documents: IncompleteDocuments,
    services: Vec<RunningService>,
    endpoints: Vec<EndpointUse>,
}

#[derive(Serialize)]
struct RunningService {
    process: Uuid,
    #[serde(flatten)]
    snapshot: Snapshot,
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let private = instance.private();
    if options.url || options.nats_url {
        let servers = private.filter(|servers| !servers.started_here()).ok_or_else(|| {
            Code::NotFound
                .error("no private database is running here: start `slotkeep run` first, or use DATABASE_URL")
        })?;
        say(if options.url { &servers.database_url } else { &servers.nats_url });
        return Ok(true);
    }
    let store = instance.store().await?;
    if options.providers {
        return providers::show(&store, options.json).await.map(|()| true);
    }
    let gaps = store.coverage().await?.into_iter().flat_map(|filter| filter.gaps);
    let gaps: SlotSet = gaps.map(|gap| gap.first..=gap.last).collect();
    let report = Report {
        network: store.identity().network.to_string(),
        database_url: private.and_then(|servers| remove_password(&servers.database_url)),
        nats_url: private.and_then(|servers| remove_password(&servers.nats_url)),
        totals: store.totals().await?,
        gaps: gaps.ranges().count(),
        gap_slots: gaps.count(),
        incomplete_documents: store.count_incomplete_documents(None).await?,
        services: running(&store)
            .await?
            .into_iter()
            .map(|(process, snapshot)| RunningService { process, snapshot })
            .collect(),
        endpoints: store.endpoint_use().await?,
    };
    if options.json {
        say_json(&report);
    } else {
        say(report.store(private.is_some_and(|servers| servers.started_here())));
        say(format!("\n{}", report.services()));
        if !report.endpoints.is_empty() {
            say(format!("\n{}", report.endpoints()));
        }
    }
    Ok(true)
}

fn remove_password(url: &str) -> Option<String> {
    let mut url = url::Url::parse(url).ok()?;
    url.set_password(None).ok()?;
    Some(url.into())
}

fn count(number: i64) -> String {
    HumanCount(number.unsigned_abs()).to_string()
}

impl Report {
    fn store(&self, servers_are_ours: bool) -> String {
        let totals = &self.totals;
        let about = if totals.transactions_estimated { "about " } else { "" };
        let slots = totals
            .min_slot
            .zip(totals.max_slot)
            .map(|(min, max)| format!(" in slots {min}..{max}"))
            .unwrap_or_default();
        let note = if servers_are_ours { "  (while `slotkeep run` is running)" } else { "" };
        let rows = [
            ("Network", Some(self.network.clone())),
            ("Database", self.database_url.as_ref().map(|url| format!("{url}{note}"))),
            ("NATS", self.nats_url.clone()),
            ("Transactions", Some(format!("{about}{}{slots}", count(totals.transactions)))),
            ("Size", Some(ByteSize(totals.database_bytes.unsigned_abs()).to_string())),
            (
                "Waiting",
                Some(format!(
                    "{} for hydration, {} for extraction",
                    count(totals.awaiting_hydration),
                    count(totals.awaiting_extraction)
                )),
            ),
            ("Gaps", Some(format!("{} ({})", self.gaps, count_slots(self.gap_slots)))),
            ("Metadata", describe_incomplete_documents(&self.incomplete_documents)),
            (
                "Deferred",
                (totals.awaiting_archive > 0)
                    .then(|| format!("{} sightings wait for an archive", count(totals.awaiting_archive))),
            ),
            (
                "Need a person",
                Some(format!(
                    "{} conflicts, {} dead letters, {} failed extractions",
                    count(totals.conflicts),
                    count(totals.dead_letters),
                    count(totals.failed)
                )),
            ),
        ];
        table(
            &rows
                .into_iter()
                .filter_map(|(name, value)| Some(vec![name.to_owned(), value?]))
                .collect::<Vec<_>>(),
        )
    }

    fn services(&self) -> String {
        if self.services.is_empty() {
            return "No service is running.".into();
        }
        let mut rows =
            vec![["SERVICE", "PROCESS", "STATE", "HEALTH", "QUEUE", "IN FLIGHT"].map(String::from).to_vec()];
        let mut faults = String::new();
        for RunningService { process, snapshot } in &self.services {
            rows.push(vec![
                snapshot.role.to_string(),
                format!("{:08x}", process.as_fields().0),
                snapshot.lifecycle.to_string(),
                snapshot.health.to_string(),
                ByteSize(snapshot.queue_depth_bytes + snapshot.window_depth_bytes).to_string(),
                snapshot.in_flight.to_string(),
            ]);
            faults.extend(
                snapshot.faults.iter().map(|(actor, fault)| format!("\n{} {actor}: {fault}", snapshot.role)),
            );
        }
        table(&rows) + &faults
    }

    fn endpoints(&self) -> String {
        let mut rows = vec![
            ["ENDPOINT", "CALLS TODAY", "DAILY CAP", "CALLS A SECOND", "QUOTA"].map(String::from).to_vec(),
        ];
        rows.extend(self.endpoints.iter().map(|endpoint| {
            vec![
                endpoint.endpoint_code.clone(),
                count(endpoint.calls_today),
                endpoint.daily_cap.map_or("none".into(), count),
                endpoint.rate.map_or("-".into(), |rate| format!("{rate:.1}")),
                if endpoint.quota_spent { "the provider's quota is spent" } else { "-" }.into(),
            ]
        }));
        table(&rows)
    }
}
