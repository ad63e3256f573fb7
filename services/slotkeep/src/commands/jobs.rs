//! `slotkeep jobs`

use clap::{Args, Subcommand};
use slotkeep_model::{Code, Result};
use slotkeep_store::{JobId, JobSummary};

use crate::{
    instance::Instance,
    terminal::{or_dash, say, say_json, table},
};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the jobs as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List every job (the default)
    List,
    /// Stop a job. What it stored stays, and the slots that it did not get are no longer wanted
    Cancel { id: JobId },
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let store = instance.store().await?;
    let cancelled = match options.action {
        Some(Action::Cancel { id }) if store.cancel_job(id).await? => Some(id),
        Some(Action::Cancel { id }) => {
            return Err(Code::NotFound.error(format!("no unfinished job has the id {id}")));
        }
        Some(Action::List) | None => None,
    };
    let mut jobs = store.jobs().await?;
    jobs.retain(|job| cancelled.is_none_or(|id| id == job.id));
    if options.json {
        say_json(&jobs);
    } else if jobs.is_empty() {
        say("No backfill has been asked for.");
    } else {
        let header = ["JOB", "STATE", "DONE", "ENDPOINT", "WHAT", "RESULT"].map(String::from).to_vec();
        say(table(&[vec![header], jobs.into_iter().map(row).collect()].concat()));
    }
    Ok(true)
}

fn row(job: JobSummary) -> Vec<String> {
    let percent = job.done.saturating_mul(100).checked_div(job.total).map(|percent| format!("{percent}%"));
    vec![
        job.id.to_string(),
        job.state.to_string(),
        or_dash(percent),
        or_dash(job.endpoint_code),
        job.description,
        or_dash(job.note),
    ]
}
