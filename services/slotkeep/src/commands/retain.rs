//! `slotkeep retain`

use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use slotkeep_model::{Code, Result};
use slotkeep_retention::{Amount, Policy, Progress, Report, dry_run, try_pass};
use slotkeep_store::Store;
use tokio::{sync::watch, time::sleep};

use crate::{
    instance::Instance,
    roles::stop_on_signal,
    settings::RetentionOptions,
    terminal::{REDRAW_EVERY, progress_bar, say, say_json, table, warn},
};

#[derive(Args)]
pub struct Options {
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    retention: RetentionOptions,
}

impl Options {
    pub fn policy(&self) -> Result<Policy> {
        Some(self.retention.policy()?).filter(Policy::is_on).ok_or_else(|| {
            Code::SettingsInvalid
                .error("there is no retention policy: give a rule such as --compact-after 7d")
        })
    }
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let (policy, stop) = (options.policy()?, stop_on_signal()?);
    let (store, progress) = (instance.store().await?, watch::Sender::default());
    let report = tokio::select! {
        report = apply(&store, &policy, options.dry_run, &progress) => report?,
        never = show_progress(progress.subscribe()) => never,
        () = stop.cancelled() => {
            warn("error: interrupted; nothing is lost, and the next pass does the rest");
            return Ok(false);
        }
    };
    if options.json {
        say_json(&report);
    } else {
        print(&report, options.dry_run);
    }
    if report.unreadable > 0 {
        let (code, count) = (Code::DocumentCorrupt, report.unreadable);
        warn(format!(
            "error: {code}: {count} damaged documents were left alone; `slotkeep verify` lists them"
        ));
    }
    report.archive_error.map_or(Ok(report.unreadable == 0), Err)
}

async fn apply(
    store: &Store,
    policy: &Policy,
    is_dry_run: bool,
    progress: &watch::Sender<Progress>,
) -> Result<Report> {
    if is_dry_run {
        return dry_run(store, policy, progress).await;
    }
    let mut has_said_so = false;
    loop {
        if let Some(report) = try_pass(store, policy, progress).await? {
            return Ok(report);
        }
        if !std::mem::replace(&mut has_said_so, true) {
            warn("waiting for another retention pass to end");
        }
        sleep(Duration::from_millis(500)).await;
    }
}

async fn show_progress(progress: watch::Receiver<Progress>) -> ! {
    let bar = progress_bar(Some(1), "[{bar:30}] {percent}% {msg}");
    loop {
        let Progress { step, done, total } = *progress.borrow();
        bar.set_length(total.max(1));
        bar.set_position(done);
        bar.set_message(step.to_string());
        sleep(REDRAW_EVERY).await;
    }
}

fn print(report: &Report, is_dry_run: bool) {
    let row = |what: &str, Amount { count, bytes }: Amount| {
        vec![what.to_owned(), HumanCount(count).to_string(), HumanBytes(bytes).to_string()]
    };
    let header =
        if is_dry_run { ["WOULD BE", "COUNT", "SIZE NOW"] } else { ["DONE", "COUNT", "SIZE BEFORE"] };
    say(table(&[
        header.map(str::to_owned).to_vec(),
        row("documents compacted", report.compacted),
        row("documents archived", report.archived),
        row("documents purged", report.purged),
        row("transactions dropped from core", report.core_dropped),
        row("observations dropped", report.observations_dropped),
    ]));
    if report.held_back > 0 {
        say(format!(
            "{} documents are due but stay, since they are not extracted, or have an open conflict or a deferred sighting.",
            HumanCount(report.held_back)
        ));
    }
    if !is_dry_run {
        let (packed, returned) = (HumanBytes(report.bytes_packed), HumanBytes(report.bytes_returned));
        say(format!("{packed} of packs written; {returned} of disk space returned."));
    }
    if report.cleanup_postponed {
        say("Some space or archive files were still in use; the next pass frees them.");
    }
}
