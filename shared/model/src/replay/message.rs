//! Reads what anyone may publish on the replay subjects, as JSON or protobuf.

use prost::Message;
use serde::{Deserialize, de::DeserializeOwned};

use super::request::{CampaignId, Request, SignatureList, invalid};
use crate::{
    Error, Result,
    proto::{ReplayCancel, ReplayRequest},
};

/// NATS's default limit, which holds here too on a server that allows more.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug)]
pub struct Rejection {
    /// The request's own, or `invalid-` and a hash of the message if it has no usable one.
    pub id: CampaignId,
    pub reason: String,
}

pub fn read_request(payload: &[u8]) -> Result<(Request, SignatureList), Rejection> {
    decode::<ReplayRequest>(payload).and_then(|message| Request::check(&message)).map_err(|error| Rejection {
        id: salvage_id(payload).unwrap_or_else(|| CampaignId::of_unreadable(payload)),
        reason: error.message,
    })
}

pub fn read_cancel(payload: &[u8]) -> Result<CampaignId> {
    decode::<ReplayCancel>(payload)?.id().parse()
}

/// The id alone, so that a rejection reaches whoever waits for it.
fn salvage_id(payload: &[u8]) -> Option<CampaignId> {
    #[derive(Deserialize)]
    struct Named {
        id: Option<String>,
    }
    let id = match serde_json::from_slice::<Named>(json_text(payload)) {
        Ok(named) => named.id,
        // Its only field is a request's first.
        Err(_) => ReplayCancel::decode(payload).ok()?.id,
    };
    id?.parse().ok()
}

fn json_text(payload: &[u8]) -> &[u8] {
    payload.strip_prefix(BYTE_ORDER_MARK).unwrap_or(payload).trim_ascii_start()
}

fn decode<M: Message + Default + DeserializeOwned>(payload: &[u8]) -> Result<M> {
    if payload.len() > MAX_MESSAGE_BYTES {
        return Err(invalid(format!("the message is larger than {MAX_MESSAGE_BYTES} bytes")));
    }
    // The first byte cannot tell them apart: the tag of `id` is a line feed.
    let text = json_text(payload);
    match serde_json::from_slice::<serde::de::IgnoredAny>(text) {
        Ok(_) if text.starts_with(b"{") => {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(text)).map_err(explain)
        }
        _ => match M::decode(payload) {
            Ok(message) if message.encoded_len() == payload.len() => Ok(message),
            Ok(_) => Err(invalid("the protobuf message has an unknown or repeated field")),
            Err(_) => Err(invalid("the message is neither a JSON object nor the protobuf message")),
        },
    }
}

/// The parser's own text quotes what it was given, so only a key that looks like one is repeated.
fn explain(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let is_plain = |key: &String| {
        key.len() <= 32 && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-[]".contains(&byte))
    };
    let key = Some(error.path().to_string()).filter(is_plain).unwrap_or_else(|| "a key".to_owned());
    let complaint = error.inner().to_string();
    invalid(if complaint.starts_with("unknown field") {
        format!("{key} is not a known key")
    } else if complaint.starts_with("duplicate field") {
        "a key is given twice".to_owned()
    } else {
        format!("{key} has a value of the wrong type or out of range")
    })
}
