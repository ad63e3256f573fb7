//! Import's splitter and records.
//!
//! Their files are compiled here as they are: their crate would bring every server's client into the
//! instrumented build.

#[allow(dead_code)]
#[path = "../../../services/signal/src/import/files.rs"]
mod files;
#[path = "../../../services/signal/src/import/layout.rs"]
mod layout;
#[allow(dead_code)]
#[path = "../../../services/signal/src/import/reader.rs"]
mod reader;
#[path = "../../../services/signal/src/import/record.rs"]
mod record;
#[path = "../../../services/signal/src/import/records.rs"]
mod records;
#[path = "../../../services/signal/src/import/rejection.rs"]
mod rejection;
#[path = "../../../services/signal/src/import/slots.rs"]
mod slots;
#[path = "../../../services/signal/src/import/splitter.rs"]
mod splitter;

use std::{io::Read, ops::ControlFlow};

use bytes::Bytes;
use serde_json::value::RawValue;
use slotkeep_model::{
    Slot,
    document::Document,
    parcel::{BatchId, Parcel},
};

use self::{files::Input, reader::Reader, record::Record, rejection::Rejection, splitter::Splitter};

/// What the splitter reads at once.
const READ_BYTES: usize = 256 << 10;

/// The slot of the seeds' block and transactions.
const SEED_SLOT: u64 = 9;

/// Each piece as its line, and its text unless it is broken. An array that is left open adds none.
fn split(text: impl Read) -> Vec<(u64, Option<Bytes>)> {
    let read_text = |record: Record| record.read(0..record.size_bytes).unwrap();
    Splitter::new(text).flatten().map(|piece| (piece.line, piece.record.ok().map(read_text))).collect()
}

pub(crate) fn check_splitter(input: &[u8]) {
    let pieces = split(input);

    // Records are stretches of the input, in order, that start on the lines that they name.
    let line_starts: Vec<_> =
        [0].into_iter().chain(memchr::memchr_iter(b'\n', input).map(|at| at + 1)).collect();
    let mut end = 0;
    for (line, text) in &pieces {
        let line = usize::try_from(*line).unwrap();
        let from = end.max(line_starts[line - 1]);
        if let Some(text) = text {
            let start = from + memchr::memmem::find(&input[from..], text).unwrap();
            assert_eq!(line_starts.partition_point(|line_start| *line_start <= start), line);
            end = start + text.len();
        }
    }

    // Valid JSON is cut as a parser cuts it, unless an array of transactions has an item that is not an object.
    let has_key = |key: &str| memchr::memmem::find(input, format!("\"{key}\"").as_bytes()).is_some();
    let is_refused = ["transactions", "data", "result", "value"].into_iter().any(has_key)
        && pieces.iter().any(|(_, text)| text.is_none());
    let parsed = serde_json::from_slice::<Vec<&RawValue>>(input)
        .ok()
        .or_else(|| serde_json::Deserializer::from_slice(input).into_iter().collect::<Result<_, _>>().ok());
    if let Some(values) =
        parsed.filter(|values| !is_refused && values.iter().all(|value| value.get().starts_with('{')))
    {
        let texts = pieces.iter().map(|(_, text)| text.as_deref());
        assert!(texts.eq(values.iter().map(|value| Some(value.get().as_bytes()))));
    }

    // No damage takes the next line with it.
    let good = br#"{"good":[{"\"":"}"}]}"#;
    let last = split(input.chain(&b"\n"[..]).chain(&good[..])).pop().unwrap();
    assert_eq!(last, (line_starts.len() as u64 + 1, Some(Bytes::from_static(good))));

    // Nothing depends on where one read ends and the next begins.
    let padding =
        format!("{{\"\":\"{}\"}}", "x".repeat(READ_BYTES - 7 - (input.len() / 2).min(READ_BYTES / 2)));
    assert_eq!(split(padding.as_bytes().chain(input))[1..], pieces);
}

fn convert(input: &[u8]) -> (Parcel, Vec<Rejection>) {
    let mut items = Vec::new();
    let mut reader = Reader::new(Slot::try_from(SEED_SLOT).ok(), |chunk| {
        items.extend(chunk);
        ControlFlow::Continue(())
    });
    assert!(reader.read_file(&Input::Standard, input).is_continue() && reader.flush().is_continue());
    records::convert(items, true)
}

/// What an import of `input` sends.
pub fn parcel_of(input: &[u8]) -> Parcel {
    convert(input).0
}

/// No record vanishes without a word, and what is taken can be sent, extracted and printed again.
pub(crate) fn check_records(input: &[u8]) {
    let (parcel, rejections) = convert(input);
    // An empty page and a stream's other updates give nothing.
    let may_be_empty = |record: &Record| {
        let text = record.read(0..record.size_bytes).unwrap();
        let has_word = |word: &str| memchr::memmem::find(&text, word.as_bytes()).is_some();
        record.layout.array.is_some()
            || ["filters", "ping", "pong", "parent", "\\u"].into_iter().any(has_word)
    };
    let records =
        Splitter::new(input).flatten().filter(|piece| !piece.record.as_ref().is_ok_and(may_be_empty));
    assert!(parcel.sightings.len() + parcel.blocks.len() + rejections.len() >= records.count());
    for Rejection { line, record, message, .. } in rejections {
        assert_eq!(line.is_some(), record.is_some());
        crate::check_message(&message);
    }
    crate::bus::check_parcel(BatchId::default(), &parcel);
    for sighting in &parcel.sightings {
        let packed = sighting.document().unwrap();
        let document = Document::unpack(&packed.body, &packed.content_hash).unwrap();
        assert_eq!((document.signature(), Some(document.slot())), (sighting.signature, sighting.slot));
        crate::document::check_imported(&document);
    }
}
