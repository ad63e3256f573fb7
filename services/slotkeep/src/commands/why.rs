//! `slotkeep why`

use clap::Args;
use serde::Serialize;
use slotkeep_model::{Result, Signature};
use slotkeep_store::{Story, Verdict};

use crate::{
    instance::Instance,
    settings::values::typed,
    terminal::{moment, or_dash, say, say_json, table},
};

#[derive(Args)]
pub struct Options {
    /// The signature, in base58
    #[arg(value_parser = typed::<Signature>)]
    signature: Signature,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    story: Story,
    next_step: Option<String>,
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let story = instance.store().await?.story(options.signature).await?;
    let next_step = next_step(&story);
    if options.json {
        say_json(&Report { story, next_step });
        return Ok(true);
    }
    let next_step = next_step.map(|step| format!("Next: {step}"));
    let parts = [Some(headline(story.verdict).to_owned()), facts(&story), sightings(&story), next_step];
    say(parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"));
    Ok(true)
}

fn headline(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Purged => "Purged: it was stored, and retention has removed its document.",
        Verdict::InConflict => "In conflict: it is stored, and another sighting contradicts it.",
        Verdict::ExtractionFailed => "Extraction failed: it is stored, but core is not up to date with it.",
        Verdict::AwaitingExtraction => "Waiting for extraction: it is stored, and core follows.",
        Verdict::Stored => "Stored and extracted.",
        Verdict::AwaitingHydration => "Waiting for hydration: it was signalled, and is still to be fetched.",
        Verdict::DeadLettered => "Dead-lettered: it is not stored, and is no longer tried.",
        Verdict::Missing => "Missing: it was asked for, and no endpoint gave it.",
        Verdict::NeverSeen => "Never seen: no source, import or backfill has brought this signature.",
    }
}

fn next_step(story: &Story) -> Option<String> {
    let fetch = "put the signature in a file, and run `slotkeep backfill --signatures FILE --rpc URL`";
    Some(match story.verdict {
        Verdict::Purged | Verdict::Stored | Verdict::InConflict => {
            match story.conflicts.iter().find(|conflict| conflict.resolution.is_none()) {
                Some(open) => format!("compare the two sides with `slotkeep conflicts show {}`", open.id),
                None if story.verdict == Verdict::Stored && !story.transaction.as_ref()?.is_complete => {
                    format!("to ask another endpoint for the rest of its metadata, {fetch}")
                }
                None => return None,
            }
        }
        Verdict::ExtractionFailed => "mend the cause above, then run `slotkeep replay --failed`".into(),
        Verdict::AwaitingExtraction => "wait, if `slotkeep status` shows core-extract running".into(),
        Verdict::AwaitingHydration => {
            "wait, if `slotkeep status` shows hydration running; `slotkeep doctor` checks its endpoints"
                .into()
        }
        Verdict::DeadLettered => {
            let id = story.dead_letters.last()?.id;
            format!(
                "mend the cause above, or add an endpoint that has it, then run `slotkeep dead-letters retry {id}`"
            )
        }
        Verdict::Missing => format!("to ask another endpoint, {fetch}"),
        Verdict::NeverSeen => {
            format!("`slotkeep coverage` shows which slots and addresses are held; to fetch it, {fetch}")
        }
    })
}

fn facts(story: &Story) -> Option<String> {
    let mut rows = Vec::new();
    let mut add = |name: &str, value: String| rows.push(vec![name.to_owned(), value]);
    if let Some(stored) = &story.transaction {
        let index = stored.tx_index.map(|index| format!(", index {index}")).unwrap_or_default();
        let time = stored.block_time.map(|time| format!(", block time {}", moment(time))).unwrap_or_default();
        add("Slot", format!("{}{index}{time}", stored.slot));
        add("Stored", format!("{}, hash {}", moment(stored.created_at), stored.content_hash));
        add("State", format!("{}, retention {}", stored.processing_state, stored.retention_state));
        if !stored.is_complete {
            add(
                "Metadata",
                "incomplete: no source had its logs, inner instructions or loaded addresses".into(),
            );
        }
        if let Some(reason) = &stored.lifecycle_reason {
            add("Reason", reason.clone());
        }
    }
    for line in &story.ledger {
        let input = if line.input_is_current { "" } else { ", for an earlier document" };
        let processor = format!("{} version {}", line.processor_name, line.processor_version);
        add("Ledger", format!("{processor} {} at attempt {}{input}", line.status, line.attempt_count));
        if line.output_removed {
            add("Note", "retention has dropped its core rows".into());
        }
    }
    for task in &story.hydration {
        let (since, next) = (moment(task.created_at), moment(task.next_try_at));
        add("Hydration", format!("{} attempts since {since}; the next is due {next}", task.attempts));
    }
    for conflict in &story.conflicts {
        let state = conflict.resolution.as_deref().unwrap_or("open");
        add("Conflict", format!("{} over {}: {state}", conflict.id, conflict.field));
    }
    for disagreement in &story.disagreements {
        add(
            "Note",
            format!("nodes differed in {}, as they may; raw.disagreements has the other", disagreement.field),
        );
    }
    for letter in &story.dead_letters {
        let state = letter.resolution.as_deref().unwrap_or("open");
        add("Dead letter", format!("{} ({state}): {}: {}", letter.id, letter.error_code, letter.reason));
    }
    (!rows.is_empty()).then(|| table(&rows))
}

fn sightings(story: &Story) -> Option<String> {
    let mut rows =
        vec![["SEEN", "ENDPOINT", "METHOD", "ORIGIN", "SLOT", "OUTCOME"].map(String::from).to_vec()];
    rows.extend(story.observations.iter().map(|seen| {
        let outcome = match (&seen.error_code, &seen.error_message) {
            (Some(code), Some(message)) if seen.status == "error" => format!("{code}: {message}"),
            _ => seen.status.clone(),
        };
        vec![
            moment(seen.received_at),
            seen.endpoint_code.clone(),
            seen.acquisition_method.clone(),
            seen.origin.clone(),
            or_dash(seen.slot),
            outcome,
        ]
    }));
    (rows.len() > 1).then(|| table(&rows))
}
