//! The programs, mints, owners and account keys that occur most.

use axum::{Json, extract::State};
use serde::Serialize;
use slotkeep_store::{Counted, KeyCounts, Subject};

use super::{Answer, parameters::Parameters};
use crate::{names, reader::Reader};

#[derive(Serialize)]
pub(super) struct Table {
    rows: Vec<Row>,
    counted: Counted,
    outdated_spans: i64,
    complete_above: i64,
}

#[derive(Serialize)]
struct Row {
    key: String,
    transactions: i64,
    #[serde(flatten)]
    mentions: Mentions,
    min_slot: i64,
    max_slot: i64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Mentions {
    Program { name: Option<&'static str>, outer_instructions: i64, inner_instructions: i64, log_lines: i64 },
    Entity { occurrences: i64 },
}

pub(super) async fn rank(
    subject: Subject,
    State(reader): State<Reader>,
    mut parameters: Parameters,
) -> Answer<Table> {
    let (key, limit) = (parameters.address("key")?, parameters.limit()?);
    parameters.finish()?;
    let mut reading = reader.begin().await?;
    let ranking = match key {
        Some(key) => reading.counts_of(subject, key).await?,
        None => reading.ranking(subject, limit).await?,
    };
    Ok(Json(Table {
        rows: ranking.rows.into_iter().map(|counts| row(subject, counts)).collect(),
        counted: ranking.counted,
        outdated_spans: ranking.outdated_spans,
        complete_above: ranking.complete_above,
    }))
}

fn row(subject: Subject, counts: KeyCounts) -> Row {
    let KeyCounts { key, transactions, occurrences, outers, inners, min_slot, max_slot } = counts;
    let mentions = match subject {
        Subject::Program => Mentions::Program {
            name: names::of_program(&key),
            outer_instructions: outers,
            inner_instructions: inners,
            log_lines: occurrences - outers - inners,
        },
        _ => Mentions::Entity { occurrences },
    };
    Row { key, transactions, mentions, min_slot, max_slot }
}
