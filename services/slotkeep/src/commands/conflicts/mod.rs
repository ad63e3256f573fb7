//! `slotkeep conflicts`

mod resolve;
mod show;

use clap::{Args, Subcommand};
use serde_json::json;
use slotkeep_model::Result;
use slotkeep_store::{ConflictId, Store};

use crate::{
    instance::Instance,
    settings::{ListOptions, PipelineOptions},
    terminal::{moment, or_dash, say, say_json, table},
};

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
    /// List the open conflicts, oldest first (the default)
    List(ListOptions),
    /// Show both sides of a conflict, and where they differ
    Show { id: ConflictId },
    /// Keep the stored side or take the other. The side that loses stays in raw.conflicts
    Resolve(resolve::Options),
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let Options { action, list: listing, json, pipeline } = options;
    match action.unwrap_or(Action::List(listing)) {
        Action::List(listing) => list(&instance.store().await?, listing, json).await,
        Action::Show { id } => show::run(&instance.store().await?, id, json).await,
        Action::Resolve(choice) => resolve::run(instance, choice, pipeline, json).await,
    }
}

async fn list(store: &Store, listing: ListOptions, json: bool) -> Result<bool> {
    let conflicts = store.conflicts(listing.resolved, listing.limit).await?;
    let open = store.totals().await?.conflicts;
    if json {
        say_json(&json!({"open": open, "conflicts": conflicts}));
        return Ok(true);
    }
    let mut rows = vec![["ID", "RAISED", "SLOT", "FIELD", "STATE", "SIGNATURE"].map(String::from).to_vec()];
    rows.extend(conflicts.into_iter().map(|conflict| {
        vec![
            conflict.id.to_string(),
            moment(conflict.created_at),
            conflict.slot.to_string(),
            conflict.field,
            conflict.resolution.unwrap_or_else(|| "open".into()),
            or_dash(conflict.signature),
        ]
    }));
    if rows.len() > 1 {
        say(table(&rows) + "\n");
    }
    say(match open {
        0 => "No conflict is open.".into(),
        _ => format!(
            "{open} open. Next: `slotkeep conflicts show ID`, then `slotkeep conflicts resolve ID` with --keep or --take"
        ),
    });
    Ok(true)
}
