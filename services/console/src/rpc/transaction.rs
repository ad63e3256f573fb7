//! `getTransaction`

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use slotkeep_model::{
    Code, Error, Signature, observation::Time, render::TransactionResult, rpc_json::Encoding,
};
use slotkeep_store::RetentionState;

use super::{
    Failure, Reply,
    params::{self, Context},
};
use crate::reader::Reader;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a configuration object")]
struct Config {
    encoding: Option<String>,
    max_supported_transaction_version: Option<u8>,
    #[serde(flatten)]
    context: Context,
}

impl Config {
    /// Early clients give the encoding alone.
    fn read(config: &Value) -> Result<Self, Failure> {
        match config {
            Value::String(encoding) => Ok(Self { encoding: Some(encoding.clone()), ..Self::default() }),
            _ => params::config(config),
        }
    }

    fn encoding(&self) -> Result<Encoding, Failure> {
        let why = match self.encoding.as_deref() {
            None | Some("json") => return Ok(Encoding::Json),
            Some("base64") => return Ok(Encoding::Base64),
            Some("base58") if self.max_supported_transaction_version < Some(1) => {
                return Ok(Encoding::Base58);
            }
            Some("base58") => "base58 cannot carry version 1 transactions: ask for base64",
            Some("jsonParsed") => "Slotkeep has no program parsers, so no jsonParsed: ask for json or base64",
            Some(_) => "encoding is json, base64 or base58",
        };
        Err(Failure::invalid_params(why))
    }
}

pub(super) async fn get(reader: &Reader, params: &Value, reply: &Reply) -> Result<Bytes, Failure> {
    let (signature, config) = params::split::<Signature>(params)?;
    let config = Config::read(config)?;
    let encoding = config.encoding()?;
    let mut reading = config.context.begin(reader).await?;
    let found = reading.find_transactions(&[signature]).await?;
    let Some(raw) = found.first().filter(|raw| raw.retention_state != RetentionState::Purged) else {
        return reply.encode_result(Value::Null);
    };
    let document = reading.read_documents(&found).await.map_err(without_location)?.open(raw)?;
    let block_time = reading.block_time(raw.slot).await?.map(Time::seconds);
    let result = TransactionResult::new(&document, block_time, raw.tx_index, encoding);
    reply.encode_result(within_ceiling(result, config.max_supported_transaction_version)?)
}

/// A client that names no ceiling predates versions: it gets legacy transactions alone, without `version`.
fn within_ceiling(
    mut result: TransactionResult<'_>,
    ceiling: Option<u8>,
) -> Result<TransactionResult<'_>, Failure> {
    if let Some(version) = result.version.as_u64()
        && ceiling.is_none_or(|ceiling| version > ceiling.into())
    {
        return Err(Failure::unsupported_version(version));
    }
    if ceiling.is_none() {
        result.version = Value::Null;
    }
    Ok(result)
}

/// An archive's error names the server's files, which are no business of a client's.
fn without_location(error: Error) -> Error {
    match error.code {
        Code::ArchiveUnavailable => error.code.error("the archive that holds the transaction cannot be read"),
        _ => error,
    }
}
