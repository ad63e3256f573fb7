//! The transactions that pass some filters, and all that is known of one.

use axum::{
    Json,
    extract::{Path, State},
};
use serde::Serialize;
use serde_json::value::RawValue;
use slotkeep_model::{Code, Signature, Slot};
use slotkeep_store::{Direction, Scan, Selection, Story, Verdict, WithinSlot};

use super::{Answer, Problem, parameters::Parameters};
use crate::{limits::MAX_REPLY_BYTES, reader::Reader};

const MAX_SIGNATURE_CHARS: usize = 88;

#[derive(Serialize)]
pub(super) struct Listing {
    rows: Box<RawValue>,
    /// Whether the limit left some out.
    more: bool,
}

#[derive(Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    story: Story,
    core: Option<Box<RawValue>>,
}

pub(super) async fn list(State(reader): State<Reader>, mut parameters: Parameters) -> Answer<Listing> {
    let selection = selection(&mut parameters)?;
    let direction = parameters.take_with("order", "asc or desc", |order| match order {
        "asc" => Some(Direction::Ascending),
        "desc" => Some(Direction::Descending),
        _ => None,
    })?;
    let limit = usize::from(parameters.limit()?);
    parameters.finish()?;

    let mut scan = Scan::new(selection, direction.unwrap_or(Direction::Descending), WithinSlot::Execution);
    let mut reading = reader.begin().await?;
    let mut found = reading.next_page(&mut scan, limit + 1).await?;
    let more = found.len() > limit;
    found.truncate(limit);
    Ok(Json(Listing { rows: reading.outlines(&found).await?, more }))
}

pub(super) async fn show(State(reader): State<Reader>, Path(signature): Path<String>) -> Answer<Details> {
    let signature: Signature =
        signature.parse().map_err(|_| Problem::invalid("a signature is 64 bytes in base58"))?;
    let core = async { reader.begin().await?.core_contents(signature, MAX_REPLY_BYTES).await };
    let (story, core) = tokio::try_join!(reader.store()?.story(signature), core)?;
    if story.verdict == Verdict::NeverSeen {
        return Err(Code::NotFound.error("no source or import has brought this signature").into());
    }
    Ok(Json(Details { story, core }))
}

fn selection(parameters: &mut Parameters) -> Result<Selection, Problem> {
    let slot = format!("a whole number from 0 to {}", Slot::MAX);
    let (program, scope) = (parameters.address("program")?, parameters.choice("scope")?);
    let mut selection = Selection {
        signature_fragment: parameters.take_with("signature", "part of a signature, in base58", fragment)?,
        min_slot: parameters.take("min_slot", &slot)?,
        max_slot: parameters.take("max_slot", &slot)?,
        since: parameters.time("since")?,
        until: parameters.time("until")?,
        state: parameters.choice("state")?,
        ledger_status: parameters.choice("ledger_status")?,
        success: parameters.take("success", "true or false")?,
        programs: program.into_iter().collect(),
        scope: scope.unwrap_or_default(),
        ..Selection::default()
    };
    match (parameters.choice("entity")?, parameters.address("address")?) {
        (None, Some(_)) => return Err(Problem::invalid("address needs entity, to say what it is")),
        (Some(entity), Some(address)) => selection.set_entity(entity, address),
        (_, None) => {}
    }
    if selection.min_slot.zip(selection.max_slot).is_some_and(|(min, max)| min > max) {
        return Err(Problem::invalid("min_slot must not be above max_slot"));
    }
    if selection.since.zip(selection.until).is_some_and(|(since, until)| since > until) {
        return Err(Problem::invalid("since must not be after until"));
    }
    Ok(selection)
}

/// What no signature can hold is refused, and not searched for through the whole store.
fn fragment(text: &str) -> Option<String> {
    let is_base58 = |digit: u8| digit.is_ascii_alphanumeric() && !b"0OIl".contains(&digit);
    (text.len() <= MAX_SIGNATURE_CHARS && text.bytes().all(is_base58)).then(|| text.to_owned())
}
