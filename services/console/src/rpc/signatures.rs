//! `getSignaturesForAddress`

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, value::RawValue};
use slotkeep_model::{Address, Signature, Slot};
use slotkeep_store::{Commit, Direction, Position, Scan, Selection, WithinSlot};

use super::{
    Failure, Reply,
    params::{self, Context},
};
use crate::reader::Reader;

const MAX_LIMIT: usize = 1000;
const MEMO_PROGRAMS: [&str; 3] = [
    "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo",
    "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr",
    "Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH",
];

#[derive(Default, Deserialize)]
#[serde(expecting = "a configuration object")]
struct Config {
    before: Option<String>,
    until: Option<String>,
    limit: Option<usize>,
    #[serde(flatten)]
    context: Context,
}

pub(super) async fn get(reader: &Reader, params: &Value, reply: &Reply) -> Result<Bytes, Failure> {
    let (address, config) = params::split::<Address>(params)?;
    let config: Config = params::config(config)?;
    let limit = config.limit.unwrap_or(MAX_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Failure::invalid_params(format!("limit is from 1 to {MAX_LIMIT}")));
    }
    let mut reading = config.context.begin(reader).await?;
    let before = locate(&mut reading, config.before.as_deref()).await?;
    let until = locate(&mut reading, config.until.as_deref()).await?;

    let selection = Selection {
        account_key: Some(address),
        min_slot: until.map(|until| until.slot),
        ..Selection::default()
    };
    let mut scan = Scan::new(selection, Direction::Descending, WithinSlot::Execution).after(before);
    let mut page = reading.next_page(&mut scan, limit).await?;
    page.retain(|raw| until.is_none_or(|until| scan.precedes(raw.into(), until)));

    let times = reading.block_times(&page).await?;
    let entries = reading.signature_entries(&page, &MEMO_PROGRAMS).await?;
    let results = page.iter().zip(entries).map(|(raw, entry)| SignatureResult {
        signature: raw.signature,
        slot: raw.slot,
        err: entry.error,
        memo: entry.memos,
        block_time: times.get(&raw.slot).map(|time| time.seconds()),
        // The store takes only what cannot be rolled back.
        confirmation_status: "finalized",
    });
    reply.encode_result(results.collect::<Vec<_>>())
}

async fn locate(reading: &mut Commit, cursor: Option<&str>) -> Result<Option<Position>, Failure> {
    let Some(signature) = cursor.map(params::parse).transpose()? else { return Ok(None) };
    let found = reading.find_transactions(&[signature]).await?;
    found.first().map(|raw| Some(raw.into())).ok_or_else(|| Failure::unknown_cursor(signature))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SignatureResult {
    signature: Signature,
    slot: Slot,
    err: Option<Box<RawValue>>,
    #[serde(serialize_with = "serialize_memos")]
    memo: Vec<Vec<u8>>,
    block_time: Option<i64>,
    confirmation_status: &'static str,
}

fn serialize_memos<S: Serializer>(memos: &[Vec<u8>], serializer: S) -> Result<S::Ok, S::Error> {
    let show =
        |data: &Vec<u8>| format!("[{}] {}", data.len(), str::from_utf8(data).unwrap_or("(unparseable)"));
    (!memos.is_empty()).then(|| memos.iter().map(show).collect::<Vec<_>>().join("; ")).serialize(serializer)
}
