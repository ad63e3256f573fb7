//! One JSON-RPC exchange over HTTP. The errors of `reqwest` quote the URL, so none leaves this file.

use std::{
    fmt,
    net::SocketAddr,
    ops::{Deref, Range},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use hyper_util::client::legacy::connect::HttpInfo;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    Client, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use slotkeep_model::{Code, Result};
use url::Url;

use crate::{
    Endpoint, LimitError,
    fault::{Fault, code},
};

/// Counted after decompression.
const MAX_REPLY_BYTES: usize = 256 << 20;
/// Scanning a longer reply on the async threads would make other calls miss their turn.
const MAX_INLINE_SCAN_BYTES: usize = 256 << 10;
/// A longer body of an HTTP error is a page, which names no limit.
const MAX_ERROR_BODY_BYTES: usize = 4 << 10;
pub const MIN_PAUSE: Duration = Duration::from_millis(100);
pub const DEFAULT_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(120);

/// The JSON text of a result, as a slice of the reply that carried it.
#[derive(Clone)]
pub struct RawJson {
    reply: Arc<String>,
    result: Range<usize>,
}

impl RawJson {
    pub(crate) fn is_null(&self) -> bool {
        &**self == "null"
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_str(self).map_err(|_| Fault::ResultMalformed)
    }
}

impl Deref for RawJson {
    type Target = str;

    fn deref(&self) -> &str {
        &self.reply[self.result.clone()]
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawJson({} bytes)", self.len())
    }
}

pub struct Request {
    pub method: &'static str,
    body: Bytes,
}

impl Request {
    pub fn new(method: &'static str, params: Value) -> Self {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        Self { method, body: body.to_string().into() }
    }
}

pub fn client() -> Result<Client> {
    // A redirect would hand the key in a URL to whoever it names.
    Client::builder()
        .redirect(Policy::none())
        .user_agent(concat!("slotkeep/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(|_| {
            Code::RuntimeInvalid.error("no HTTP client could be set up: are CA certificates installed?")
        })
}

pub struct Exchange {
    pub outcome: Result<RawJson, Fault>,
    /// The local address of the connection that carried the reply, which identifies that connection.
    pub connection: Option<SocketAddr>,
}

pub struct Wire {
    client: Client,
    url: Url,
    headers: HeaderMap,
    timeout: Duration,
}

impl Wire {
    pub fn new(client: Client, endpoint: &Endpoint) -> Result<Self> {
        let url = Url::parse(endpoint.url.expose_secret())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Code::SettingsInvalid.error("its URL is not a valid http or https URL"))?;
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(token) = endpoint.exposed_token() {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
                Code::SettingsInvalid.error("its token holds a line break or control character")
            })?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        Ok(Self { client, url, headers, timeout: endpoint.timeout })
    }

    pub async fn exchange(&self, request: &Request) -> Exchange {
        let mut connection = None;
        let outcome = match tokio::time::timeout(self.timeout, self.post(request, &mut connection)).await {
            Err(_) => Err(Fault::TimedOut),
            Ok(Err(fault)) => Err(fault),
            Ok(Ok(reply)) if reply.len() <= MAX_INLINE_SCAN_BYTES => open_envelope(reply),
            Ok(Ok(reply)) => {
                tokio::task::spawn_blocking(|| open_envelope(reply)).await.unwrap_or(Err(Fault::NotJsonRpc))
            }
        };
        Exchange { outcome, connection }
    }

    async fn post(&self, request: &Request, connection: &mut Option<SocketAddr>) -> Result<Vec<u8>, Fault> {
        let post =
            self.client.post(self.url.clone()).headers(self.headers.clone()).body(request.body.clone());
        let response = post.send().await.map_err(transport_fault)?;
        *connection = response.extensions().get().map(HttpInfo::local_addr);
        if response.status().is_success() {
            return read_body(response, MAX_REPLY_BYTES).await;
        }
        Err(classify_http_error(response).await)
    }
}

async fn classify_http_error(response: Response) -> Fault {
    let (status, pause) = (response.status(), pause_asked(response.headers(), Timestamp::now()));
    let body = read_body(response, MAX_ERROR_BODY_BYTES).await.unwrap_or_default();
    let may_be_limit = status.is_client_error() && status != StatusCode::UNAUTHORIZED;
    let limit = LimitError::classify(status.as_u16().into(), &String::from_utf8_lossy(&body));
    match limit.filter(|_| may_be_limit) {
        _ if status == StatusCode::PAYMENT_REQUIRED => Fault::QuotaSpent,
        Some(LimitError::Quota) => Fault::QuotaSpent,
        Some(LimitError::Rate) => Fault::Throttled { pause },
        // Gateways give this error under a status of their own choice.
        _ if matches!(open_envelope(body), Err(Fault::Rpc(code::METHOD_UNKNOWN))) => {
            Fault::Rpc(code::METHOD_UNKNOWN)
        }
        _ => Fault::Http(status.as_u16()),
    }
}

fn transport_fault(error: reqwest::Error) -> Fault {
    if error.is_connect() { Fault::Unreachable } else { Fault::ConnectionLost }
}

async fn read_body(mut response: Response, limit_bytes: usize) -> Result<Vec<u8>, Fault> {
    let too_large = Fault::TooLarge { limit_bytes };
    let announced = usize::try_from(response.content_length().unwrap_or(0)).map_err(|_| too_large)?;
    if announced > limit_bytes {
        return Err(too_large);
    }
    let mut body = Vec::with_capacity(announced);
    while let Some(chunk) = response.chunk().await.map_err(transport_fault)? {
        if body.len() + chunk.len() > limit_bytes {
            return Err(too_large);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn pause_asked(headers: &HeaderMap, now: Timestamp) -> Duration {
    let parse = |text: &str| {
        if let Ok(seconds) = text.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let until = DateTimeParser::new().parse_timestamp(text).ok()?;
        now.duration_until(until).try_into().ok()
    };
    let text = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    text.and_then(parse).unwrap_or(DEFAULT_PAUSE).clamp(MIN_PAUSE, MAX_PAUSE)
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    code: i64,
    #[serde(default)]
    message: Value,
}

/// A null result is an answer; a missing one is not.
fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

fn open_envelope(reply: Vec<u8>) -> Result<RawJson, Fault> {
    let reply = String::from_utf8(reply).map_err(|_| Fault::NotJsonRpc)?;
    let envelope: Envelope<'_> = serde_json::from_str(&reply).map_err(|_| Fault::NotJsonRpc)?;
    if let Some(refusal) = envelope.error {
        return Err(match LimitError::classify(refusal.code, refusal.message.as_str().unwrap_or_default()) {
            Some(LimitError::Rate) => Fault::Throttled { pause: DEFAULT_PAUSE },
            Some(LimitError::Quota) => Fault::QuotaSpent,
            None => Fault::Rpc(refusal.code),
        });
    }
    let result = envelope.result.ok_or(Fault::NotJsonRpc)?.get();
    let result = reply.substr_range(result).expect("the result is borrowed from the reply").into();
    Ok(RawJson { result, reply: Arc::new(reply) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_a_date_and_bounded() {
        let now = "2026-10-21T07:28:00Z".parse().unwrap();
        for (text, pause) in [
            ("7", Duration::from_secs(7)),
            ("Wed, 21 Oct 2026 07:28:09 GMT", Duration::from_secs(9)),
            ("Wed, 21 Oct 2026 07:00:00 GMT", DEFAULT_PAUSE),
            ("0", MIN_PAUSE),
            ("86400", MAX_PAUSE),
            ("soon", DEFAULT_PAUSE),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, HeaderValue::from_static(text))]);
            assert_eq!(pause_asked(&headers, now), pause, "{text}");
        }
    }

    #[test]
    fn a_result_keeps_its_exact_text_and_a_missing_one_is_not_null() {
        let open = |reply: &str| open_envelope(reply.into());
        assert_eq!(&*open(r#"{"id":1, "result": {"é": 1.10} ,"error":null}"#).unwrap(), r#"{"é": 1.10}"#);
        assert!(open(r#"{"result": null }"#).unwrap().is_null());
        assert_eq!(open(r#"{"result":null,"error":{"code":-1}}"#).unwrap_err(), Fault::Rpc(-1));
        for broken in [r#"{"id":1}"#, r#"{"result":{"slot":"#, "<html>", ""] {
            assert_eq!(open(broken).unwrap_err(), Fault::NotJsonRpc);
        }
    }
}
