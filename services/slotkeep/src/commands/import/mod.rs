//! `slotkeep import`

mod rejections;

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;
use slotkeep_delivery::{Producer, Until};
use slotkeep_model::{Code, Error, Result, Slot};
use slotkeep_runtime::{Meter, Role};
use slotkeep_signal::import::Import;
use slotkeep_store::Tally;

use self::rejections::Rejections;
use crate::{
    instance::Instance,
    roles::{Roles, stop_on_signal},
    settings::{PipelineOptions, values::typed},
    terminal::{REDRAW_EVERY, progress_bar, say, say_json, warn},
};

#[derive(Args)]
pub struct Options {
    /// Files, directories, or - for standard input. Each holds one result, an array or JSON Lines, as a node,
    /// a client library or Yellowstone gave them; plain, gzip or zstd
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The slot of a block or transaction that does not state its own [default for a block: from its file's name]
    #[arg(long, value_parser = typed::<Slot>)]
    slot: Option<Slot>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pipeline: PipelineOptions,
}

#[derive(Default, Serialize)]
struct Report {
    files: usize,
    #[serde(flatten)]
    tally: Tally,
    #[serde(flatten)]
    rejections: Rejections,
    interrupted: bool,
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let (import, stop) = (Import::new(&options.paths, options.slot)?, stop_on_signal()?);
    let links = instance.links().await?;
    let mut roles = Roles::new(&links, options.pipeline);
    let producer = Producer::new(&links, &Meter::new(Role::Signal), Until::Extracted);
    let mut report = Report { files: import.files(), ..Report::default() };

    let work = async {
        import
            .send(&producer, &links.store.identity().network, &stop, |rejection| {
                report.rejections.add(rejection)
            })
            .await?;
        if stop.run_until_cancelled(producer.settle()).await.is_none() {
            tokio::time::timeout(options.pipeline.shutdown_drain_timeout, producer.settle()).await.map_err(
                |_| Code::DrainTimeout.error("some of what was read is not stored yet: import it again"),
            )?;
        }
        Ok(())
    };
    let worked = tokio::select! {
        worked = work => worked,
        error = roles.stand_in() => Err(error),
        error = show_progress(&import, &producer) => Err(error),
    };
    report.rejections.print_omitted();
    worked.and(roles.drain().await)?;

    (report.tally, report.interrupted) = (producer.progress().tally, stop.is_cancelled());
    if options.json {
        say_json(&report)
    } else {
        report.print()
    }
    let Tally { conflicts, failed, deferred, .. } = report.tally;
    Ok(report.rejections.total_count == 0 && conflicts + failed + deferred == 0 && !report.interrupted)
}

async fn show_progress(import: &Import, producer: &Producer) -> Error {
    let bar = match import.total_bytes() {
        Some(total) => progress_bar(Some(total), "[{bar:30}] {bytes}/{total_bytes}, {msg}, {eta} left"),
        None => progress_bar(None, "{spinner} {bytes}, {msg}"),
    };
    loop {
        bar.set_message(format!("{} transactions", HumanCount(producer.progress().tally.held())));
        bar.set_position(import.bytes_read());
        tokio::time::sleep(REDRAW_EVERY).await;
    }
}

impl Report {
    fn print(&self) {
        let Tally { conflicts, failed, deferred, .. } = self.tally;
        say(format!("{}, {} rejected", self.tally, self.rejections.total_count));
        if conflicts > 0 {
            warn(format!(
                "error: {}: the stored side is kept, and `slotkeep conflicts` shows the other",
                Code::ContentConflict
            ));
        }
        if failed > 0 {
            warn(
                "error: some could not be stored or extracted: see `slotkeep dead-letters` and raw.transactions.lifecycle_reason",
            );
        }
        if deferred > 0 {
            warn(format!(
                "error: {}: {deferred} differ from archived documents; `slotkeep run` merges them once the archive is back",
                Code::ArchiveUnavailable
            ));
        }
        if self.interrupted {
            warn("error: interrupted before the end; importing again adds only what is missing");
        }
    }
}
