//! `slotkeep conflicts resolve`

use std::collections::HashSet;

use clap::{ArgGroup, Args};
use serde::Serialize;
use slotkeep_model::{Code, Fate, Result};
use slotkeep_raw_persist::{find_side, take_side};
use slotkeep_store::{ConflictId, Store};

use crate::{
    instance::Instance,
    roles::{Roles, stop_on_signal},
    settings::{PipelineOptions, Which},
    terminal::{progress_bar, say, say_json, warn},
};

#[derive(Args)]
#[command(group = ArgGroup::new("side").required(true))]
pub struct Options {
    #[command(flatten)]
    which: Which,
    /// Keep what is stored
    #[arg(long, group = "side")]
    keep: bool,
    /// Store the other side instead, and extract it again. This also undoes an earlier resolution
    #[arg(long, group = "side")]
    take: bool,
}

#[derive(Default, Serialize)]
struct Report {
    kept: u64,
    taken: usize,
    left_open: usize,
    /// Transactions whose taken side could not be extracted.
    failed: u64,
    interrupted: bool,
}

pub(super) async fn run(
    instance: &Instance,
    options: Options,
    pipeline: PipelineOptions,
    json: bool,
) -> Result<bool> {
    let mut report = Report::default();
    if options.keep {
        report.kept = keep(&instance.store().await?, options.which.id).await?;
    } else {
        let (links, stop) = (instance.links().await?, stop_on_signal()?);
        let mut roles = Roles::new(&links, pipeline);
        let work = async {
            let taken = match options.which.id {
                Some(id) => take_side(&links.store, id).await?,
                None => take_all(&links.store, &mut report).await?,
            };
            report.taken = taken.len();
            links.store.extraction_caught_up().await?;
            links.store.failed_among(&taken).await.map(|failed| report.failed = failed)
        };
        let worked = tokio::select! {
            worked = stop.run_until_cancelled(work) => worked.transpose(),
            error = roles.stand_in() => Err(error),
        };
        let drained = roles.drain().await;
        report.interrupted = worked?.is_none();
        drained?;
    }
    let Report { kept, taken, left_open, failed, interrupted } = report;
    if json {
        say_json(&report);
    } else {
        say(format!(
            "{kept} kept, {taken} taken, {left_open} left open; `slotkeep conflicts --resolved` lists each side"
        ));
    }
    if interrupted {
        warn("error: interrupted; what was taken is extracted when core-extract next runs");
    }
    if failed > 0 {
        warn(format!("error: {failed} of the taken could not be extracted: see `slotkeep status`"));
    }
    Ok(left_open == 0 && failed == 0 && !interrupted)
}

async fn keep(store: &Store, id: Option<ConflictId>) -> Result<u64> {
    if let Some(id) = id
        && find_side(&mut store.begin_reading().await?, id).await?.resolution.as_deref() == Some("taken")
    {
        return Err(Code::ContentConflict.error(format!(
            "the side of conflict {id} was taken: to undo that, --take the displaced one in `slotkeep conflicts --resolved`"
        )));
    }
    store.reject_sides(id).await
}

/// Where a transaction has several other sides, the oldest is taken and the rest are left to a person.
async fn take_all(store: &Store, report: &mut Report) -> Result<Vec<ConflictId>> {
    let open = store.conflicts(false, usize::MAX).await?;
    let bar =
        progress_bar(Some(open.len() as u64), "[{bar:30}] {human_pos}/{human_len} conflicts, {eta} left");
    let (mut taken, mut decided) = (HashSet::new(), HashSet::new());
    for conflict in bar.wrap_iter(open.into_iter()) {
        if taken.contains(&conflict.id) {
            continue;
        }
        let subject = conflict.signature.unwrap_or_else(|| conflict.slot.to_string());
        let outcome = match decided.insert(subject) {
            true => take_side(store, conflict.id).await,
            false => Err(Code::ContentConflict.error("it is a third side, so resolve it by its id")),
        };
        match outcome {
            Ok(ids) => taken.extend(ids),
            Err(error) if error.fate() == Fate::SetAside => {
                warn(format!("error: conflict {} is left open: {error}", conflict.id));
                report.left_open += 1;
            }
            Err(error) => return Err(error),
        }
        report.taken = taken.len();
    }
    Ok(Vec::from_iter(taken))
}
