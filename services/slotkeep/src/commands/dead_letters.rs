//! `slotkeep dead-letters`

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use slotkeep_delivery::{Links, Producer, Until};
use slotkeep_model::{Code, Result, parcel::Parcel};
use slotkeep_runtime::{Meter, Role};
use slotkeep_store::{Store, Tally};

use crate::{
    instance::Instance,
    roles::{Roles, running, stop_on_signal},
    settings::{ListOptions, PipelineOptions, Which},
    terminal::{moment, or_dash, progress_bar, say, say_json, table, warn},
};

const LETTERS_PER_ROUND: usize = 256;
/// Bounds the memory of a retry.
const BYTES_PER_ROUND: i64 = 8 << 20;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: ListOptions,
    /// Print the report as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineOptions,
}

#[derive(Subcommand)]
enum Action {
    /// List the open dead letters, oldest first (the default)
    List(ListOptions),
    /// Send the work through the pipeline again. A letter goes once its work has a receipt
    Retry(Which),
    /// Give the work up. The letter is kept, and its slot stays a gap until the transaction is stored
    #[command(visible_alias = "resolve")]
    Discard(Which),
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let Options { action, list: listing, json, pipeline } = options;
    let store = instance.store().await?;
    store.settle_dead_letters().await?;
    match action.unwrap_or(Action::List(listing)) {
        Action::List(listing) => list(&store, listing, json).await,
        Action::Retry(which) => {
            let ids = store.pick_dead_letters(which.id).await?;
            retry(&instance.links().await?, &ids, pipeline, json).await
        }
        Action::Discard(which) => {
            let discarded = store.discard_dead_letters(&store.pick_dead_letters(which.id).await?).await?;
            if json {
                say_json(&json!({"discarded": discarded}));
            } else {
                say(format!("{discarded} discarded; a slot whose transaction is not stored stays a gap"));
            }
            Ok(true)
        }
    }
}

async fn list(store: &Store, listing: ListOptions, json: bool) -> Result<bool> {
    let letters = store.dead_letters(listing.resolved, listing.limit).await?;
    let open = store.totals().await?.dead_letters;
    if json {
        say_json(&json!({"open": open, "dead_letters": letters}));
        return Ok(true);
    }
    let mut rows =
        vec![["ID", "SET ASIDE", "SLOT", "STATE", "REASON", "SIGNATURE"].map(String::from).to_vec()];
    rows.extend(letters.into_iter().map(|letter| {
        vec![
            letter.id.to_string(),
            moment(letter.created_at),
            or_dash(letter.slot),
            letter.resolution.unwrap_or_else(|| "open".into()),
            format!("{}: {}", letter.error_code, letter.reason),
            or_dash(letter.signature),
        ]
    }));
    if rows.len() > 1 {
        say(table(&rows) + "\n");
    }
    say(match open {
        0 => "No dead letter is open.".into(),
        _ => format!(
            "{open} open. Next: mend the cause and run `slotkeep dead-letters retry ID` (or --all), or `discard` them"
        ),
    });
    Ok(true)
}

#[derive(Default, Serialize)]
struct Retried {
    retried: usize,
    /// Of those retried, how many were handed to hydration.
    awaiting_hydration: usize,
    not_retried: usize,
    #[serde(flatten)]
    tally: Tally,
    interrupted: bool,
}

async fn retry(links: &Links, ids: &[i64], pipeline: PipelineOptions, json: bool) -> Result<bool> {
    let (stop, mut roles, mut report) = (stop_on_signal()?, Roles::new(links, pipeline), Retried::default());
    let worked = tokio::select! {
        worked = stop.run_until_cancelled(report.send(links, ids)) => worked.transpose(),
        error = roles.stand_in() => Err(error),
    };
    let drained = roles.drain().await;
    report.interrupted = worked?.is_none();
    drained?;
    if json {
        say_json(&report);
    } else {
        report.print();
    }
    Ok(report.not_retried == 0
        && report.tally.failed == 0
        && report.tally.conflicts == 0
        && !report.interrupted)
}

impl Retried {
    async fn send(&mut self, links: &Links, mut ids: &[i64]) -> Result<()> {
        let producer = Producer::new(links, &Meter::new(Role::Signal), Until::Extracted);
        let bar = progress_bar(Some(ids.len() as u64), "[{bar:30}] {human_pos}/{human_len} dead letters");
        while !ids.is_empty() {
            let round = &ids[..ids.len().min(LETTERS_PER_ROUND)];
            let payloads = links.store.dead_letter_payloads(round, BYTES_PER_ROUND).await?;
            let done_count =
                payloads.last().map_or(round.len(), |(last, _)| round.partition_point(|id| id <= last));
            let hydration_runs =
                running(&links.store).await?.iter().any(|(_, it)| it.role == Role::Hydration);
            let (mut work, mut sent, mut signalled) = (Parcel::default(), Vec::new(), 0);
            for (id, payload) in payloads {
                match sendable(payload, hydration_runs) {
                    Ok(parcel) => {
                        signalled += usize::from(has_signals(&parcel));
                        work.append(parcel);
                        sent.push(id);
                    }
                    Err(error) => {
                        warn(format!("error: dead letter {id} is not retried: {error}"));
                        self.not_retried += 1;
                    }
                }
            }
            self.tally = producer.finished(producer.send(work).await).await.tally;
            // The work is now stored, a hydration task or a new letter, and each of those minds the slot.
            links.store.remove_dead_letters(&sent).await?;
            self.retried += sent.len();
            self.awaiting_hydration += signalled;
            bar.inc(done_count as u64);
            ids = &ids[done_count..];
        }
        Ok(())
    }

    fn print(&self) {
        let Self { retried, awaiting_hydration, not_retried, tally, interrupted } = self;
        say(format!(
            "{retried} retried: {awaiting_hydration} handed to hydration, {} in conflict, {} failed again; {not_retried} not retried",
            tally.conflicts, tally.failed
        ));
        if *awaiting_hydration > 0 || tally.conflicts > 0 || tally.failed > 0 {
            say(
                "Next: `slotkeep status` counts what waits or needs a person, and `slotkeep why SIGNATURE` follows one",
            );
        }
        if *interrupted {
            warn("error: interrupted; the letters whose work has no receipt are still listed");
        }
    }
}

fn has_signals(parcel: &Parcel) -> bool {
    parcel.sightings.iter().any(|sighting| sighting.outcome.is_none())
}

fn sendable(payload: Vec<u8>, hydration_runs: bool) -> Result<Parcel> {
    let (_, parcel) = Parcel::decode(payload.into())
        .map_err(|error| error.code.error(format!("{}, so it can only be discarded", error.message)))?;
    if has_signals(&parcel) && !hydration_runs {
        return Err(
            Code::NotFound.error("it needs hydration, which is not running: start `slotkeep run` with --rpc")
        );
    }
    Ok(parcel)
}
