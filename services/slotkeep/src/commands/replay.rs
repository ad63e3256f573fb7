//! `slotkeep replay`

use std::{ops::RangeInclusive, path::PathBuf};

use clap::{ArgGroup, Args};
use indicatif::HumanCount;
use slotkeep_core_extract::ReplayClient;
use slotkeep_model::{
    Address, Code, Result, Scope, Slot,
    replay::{CampaignId, DEFAULT_CONCURRENCY, Event, MAX_CONCURRENCY, Mode, Request, SignatureList, State},
};
use slotkeep_runtime::Stop;
use slotkeep_signal::signature_list;
use tokio::time::timeout;

use crate::{
    instance::Instance,
    roles::{Roles, stop_on_signal},
    settings::{
        PipelineOptions,
        values::{slot_range, typed},
    },
    terminal::{progress_bar, say, say_json, warn},
};

#[derive(Args)]
#[command(group = ArgGroup::new("mode").required(true))]
pub struct Options {
    /// Those listed in FILE, one to a line, at most 1,000,000; - is standard input
    #[arg(long, group = "mode", value_name = "FILE")]
    signatures: Option<PathBuf>,
    /// Those in the state received
    #[arg(long, group = "mode")]
    pending: bool,
    /// Those in the state failed
    #[arg(long, group = "mode")]
    failed: bool,
    /// Those in an inclusive range of slots
    #[arg(long, group = "mode", value_name = "A..B", value_parser = slot_range)]
    slots: Option<RangeInclusive<Slot>>,
    /// Those already indexed with this program
    #[arg(long, group = "mode", value_name = "ID", value_parser = typed::<Address>)]
    program: Option<Address>,
    /// Those whose ledger entry has another version or hash than the current one
    #[arg(long, group = "mode")]
    stale: bool,
    /// Cancel the campaign with this id, and start none
    #[arg(long, group = "mode", value_name = "ID", conflicts_with_all = ["id", "force", "limit", "concurrency"], value_parser = typed::<CampaignId>)]
    cancel: Option<CampaignId>,
    /// Where the program is looked for: any, outer, inner or logs [default: any]
    #[arg(long, conflicts_with_all = ["signatures", "pending", "failed", "slots", "stale", "cancel"])]
    scope: Option<Scope>,
    /// Extract even what the ledger says is current
    #[arg(long)]
    force: bool,
    /// Take only the first N, by slot and then signature [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// The most chunks of 1,000 in flight, over all replicas
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CONCURRENCY)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_CONCURRENCY)))]
    concurrency: u16,
    /// The campaign's name. The same request with the same id follows the same campaign [default: a new one]
    #[arg(long, value_parser = typed::<CampaignId>)]
    id: Option<CampaignId>,
    /// Return once the request is accepted, and leave the work to `slotkeep run`
    #[arg(long)]
    no_wait: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineOptions,
}

impl Options {
    fn request(&self, list: &SignatureList) -> Request {
        let mode = match self {
            Self { pending: true, .. } => Mode::Pending,
            Self { failed: true, .. } => Mode::Failed,
            Self { stale: true, .. } => Mode::Stale,
            Self { slots: Some(slots), .. } => Mode::Slots(slots.clone()),
            Self { program: Some(program), scope, .. } => Mode::Program(*program, scope.unwrap_or_default()),
            _ => Mode::Signatures(list.digest()),
        };
        let id = self.id.clone().unwrap_or_else(CampaignId::random);
        Request { id, mode, force: self.force, limit: self.limit, concurrency: self.concurrency }
    }
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let listed = options.signatures.as_deref().map(signature_list::read).transpose()?;
    let (list, stop) = (SignatureList::new(listed.unwrap_or_default()), stop_on_signal()?);
    let links = instance.links().await?;
    let mut roles = Roles::new(&links, options.pipeline);
    let mut client = match &options.cancel {
        Some(id) => ReplayClient::cancelling(&links, id).await?,
        None => ReplayClient::requesting(&links, options.request(&list), &list).await?,
    };
    let followed = tokio::select! {
        followed = follow(&mut client, &options, &stop) => followed,
        error = roles.stand_in() => Err(error),
    };
    let drained = roles.drain().await;
    let mut event = followed?;
    drained?;

    if event.missing > event.missing_signatures.len() as u64 {
        event.missing_signatures = client.not_stored(&list).await?;
    }
    if options.json {
        say_json(&event);
    } else {
        say(summary(&event));
    }
    let faults = if options.cancel.is_some() { Vec::new() } else { faults(&event) };
    faults.iter().for_each(|fault| warn(format!("error: {fault}")));
    Ok(faults.is_empty())
}

/// After Ctrl-C, cancels the campaign and gives it `shutdown_drain_timeout` to end.
async fn follow(client: &mut ReplayClient, options: &Options, stop: &Stop) -> Result<Event> {
    if let Some(ended) = stop.run_until_cancelled(watch(client, options.no_wait)).await {
        return ended;
    }
    client.cancel();
    let patience = options.pipeline.shutdown_drain_timeout;
    timeout(patience, watch(client, false)).await.map_err(|_| {
        Code::DrainTimeout
            .error(format!("the campaign may still run: `slotkeep replay --cancel {}`", client.id()))
    })?
}

async fn watch(client: &mut ReplayClient, no_wait: bool) -> Result<Event> {
    let bar = progress_bar(Some(0), "[{bar:30}] {human_pos}/{human_len}, {msg}, {eta} left");
    loop {
        let event = client.next().await?;
        if no_wait || event.state != State::Running {
            return Ok(event);
        }
        bar.set_length(event.selected);
        bar.set_position(event.completed);
        bar.set_message(match event {
            Event { cancelled: true, .. } => "cancelling".to_owned(),
            Event { selecting: true, .. } => "selecting".to_owned(),
            Event { extracted, .. } => format!("{} extracted", HumanCount(extracted)),
        });
    }
}

fn summary(event: &Event) -> String {
    let Event { id, state, selected, extracted, skipped, failed, unavailable, .. } = event;
    let mut line = format!(
        "Campaign {id} {state}: {selected} selected, {extracted} extracted, {skipped} skipped, {failed} failed"
    );
    if event.cancelled {
        line += &format!(", {} stopped short, {} not started", event.cancelled_candidates, event.not_started);
    }
    if *unavailable > 0 {
        line += &format!("; {unavailable} unavailable, as their documents were purged");
    }
    line
}

fn faults(event: &Event) -> Vec<String> {
    let mut faults: Vec<_> =
        event.missing_signatures.iter().map(|signature| format!("{signature} is not stored")).collect();
    faults.extend(event.reason.as_ref().map(|reason| format!("the request was rejected: {reason}")));
    if event.failed > 0 {
        faults.push(format!(
            "{} could not be extracted: see lifecycle_reason and retention_state in raw.transactions",
            event.failed
        ));
    }
    if event.cancelled {
        faults.push("the campaign was cancelled".to_owned());
    }
    faults
}
