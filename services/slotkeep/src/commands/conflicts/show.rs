//! `slotkeep conflicts show`

use serde::Serialize;
use serde_json::{Value, json};
use slotkeep_model::{
    Result, Signature, document::Document, observation::Time, render::transaction_result, rpc_json::Encoding,
};
use slotkeep_raw_persist::find_side;
use slotkeep_store::{Commit, ConflictId, RetentionState, Side, Store};

use crate::terminal::{say, say_json, table};

/// The JSON report has every difference, whole.
const MAX_SHOWN_DIFFERENCES: usize = 20;
const MAX_SHOWN_CHARS: usize = 48;

#[derive(Serialize)]
struct Report {
    id: ConflictId,
    signature: Option<Signature>,
    field: String,
    resolution: Option<String>,
    differences: Vec<Difference>,
    /// Each as a getTransaction result, or as much of one as is known. Null once purged.
    stored: Value,
    other: Value,
}

#[derive(Serialize)]
struct Difference {
    path: String,
    stored: Value,
    other: Value,
}

pub(super) async fn run(store: &Store, id: ConflictId, json: bool) -> Result<bool> {
    let mut reading = store.begin_reading().await?;
    let side = find_side(&mut reading, id).await?;
    let (stored, other) = both_sides(&mut reading, &side).await?;
    let mut differences = Vec::new();
    compare("", &stored, &other, &mut differences);
    let Side { signature, field, resolution, .. } = side;
    let report = Report { id, signature, field, resolution, differences, stored, other };
    if json {
        say_json(&report);
    } else {
        report.print();
    }
    Ok(true)
}

async fn both_sides(reading: &mut Commit, side: &Side) -> Result<(Value, Value)> {
    let Some(signature) = side.signature else {
        let at = |time: Option<Time>| json!({"slot": side.slot, "blockTime": time.map(Time::seconds)});
        return Ok((at(reading.block_time(side.slot).await?), at(side.block_time)));
    };
    // Block time belongs to the slot, and is no part of either side.
    let render =
        |document: &Document, tx_index| transaction_result(document, None, tx_index, Encoding::Base64);
    let found = reading.find_transactions(&[signature]).await?;
    let stored = match found.iter().find(|raw| raw.retention_state != RetentionState::Purged) {
        Some(raw) => render(&reading.read_documents(&found).await?.open(raw)?, raw.tx_index),
        None => Value::Null,
    };
    let other = match side.document()? {
        Some(document) => render(&document, side.tx_index),
        None => json!({"slot": side.slot, "transactionIndex": side.tx_index}),
    };
    Ok((stored, other))
}

/// What one side lacks is unknown to it, and no difference; but a null `err` says that all went well.
fn compare(path: &str, stored: &Value, other: &Value, found: &mut Vec<Difference>) {
    match (stored, other) {
        (Value::Object(ours), Value::Object(theirs)) if ours.keys().any(|key| theirs.contains_key(key)) => {
            for (key, value) in ours {
                compare(&format!("{path}.{key}"), value, &other[key], found);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (position, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                compare(&format!("{path}[{position}]"), ours, theirs, found);
            }
        }
        (Value::Null, _) | (_, Value::Null) if path != ".meta.err" => {}
        _ if stored == other => {}
        _ => found.push(Difference {
            path: path.trim_start_matches('.').into(),
            stored: stored.clone(),
            other: other.clone(),
        }),
    }
}

/// As JSON, so that a log line's control characters do not reach the terminal.
fn abridged(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

impl Report {
    fn print(&self) {
        let Self { id, field, differences, .. } = self;
        let subject =
            self.signature.map_or_else(|| format!("slot {}", self.other["slot"]), |it| it.to_string());
        say(format!(
            "Conflict {id} over {field} of {subject}: {}\n",
            self.resolution.as_deref().unwrap_or("open")
        ));
        let mut rows = vec![["FIELD", "STORED", "OTHER"].map(String::from).to_vec()];
        for Difference { path, stored, other } in differences.iter().take(MAX_SHOWN_DIFFERENCES) {
            rows.push(vec![path.clone(), abridged(stored), abridged(other)]);
        }
        say(match (&self.stored, differences.len()) {
            (Value::Null, _) => "The stored side has been purged.".into(),
            (_, 0) => "This side agrees with what is stored now.".into(),
            _ => table(&rows),
        });
        say(format!("\nDifferences: {}. --json prints both sides whole.", differences.len()));
        if let Some(signature) = self.signature {
            say(format!("Who said what: `slotkeep why {signature}`"));
        }
        match self.resolution {
            None => {
                say(format!("Next: `slotkeep conflicts resolve {id} --keep`, or --take for the other side"))
            }
            Some(_) if differences.is_empty() => {}
            Some(_) => say(format!("To take this side after all: `slotkeep conflicts resolve {id} --take`")),
        }
    }
}
