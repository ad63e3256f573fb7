//! The record of what clients asked.

use std::time::Instant;

use serde_json::Value;
use strum::EnumString;

use crate::Signature;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "camelCase")]
pub enum Method {
    GetBlock,
    GetBlocks,
    GetBlocksWithLimit,
    GetBlockTime,
    GetFirstAvailableBlock,
    GetGenesisHash,
    GetHealth,
    GetSignaturesForAddress,
    GetSlot,
    GetTransaction,
    GetVersion,
    BlockSubscribe,
    LogsSubscribe,
    RootSubscribe,
    SlotSubscribe,
    TransactionSubscribe,
    /// A Yellowstone subscribe request that sets filters.
    #[strum(disabled)]
    GrpcSubscribe,
    /// A Yellowstone subscribe request that carries a ping, or a WebSocket ping frame.
    #[strum(disabled)]
    Ping,
    #[strum(disabled)]
    Unknown,
}

impl Method {
    pub(super) fn reads_history(self) -> bool {
        use Method::*;
        matches!(
            self,
            GetBlock
                | GetBlocks
                | GetBlocksWithLimit
                | GetBlockTime
                | GetFirstAvailableBlock
                | GetSignaturesForAddress
                | GetTransaction
        )
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// The signature that `getTransaction` asked for.
    pub signature: Option<Signature>,
    /// The slot that was asked for, a range's first, or Yellowstone's `from_slot`.
    pub slot: Option<u64>,
    /// The JSON-RPC parameters, as sent.
    pub params: Value,
    pub at: Instant,
    /// Refused for exceeding a rate limit or the quota.
    pub over_limit: bool,
}

impl Call {
    pub(super) fn new(method: Method, params: Value) -> Self {
        let subject = &params[0];
        Self {
            method,
            signature: subject.as_str().and_then(|text| text.parse().ok()),
            slot: subject.as_u64(),
            params,
            at: Instant::now(),
            over_limit: false,
        }
    }

    pub(super) fn from_request(request: &Value) -> Self {
        let method = request["method"].as_str().and_then(|name| name.parse().ok());
        Self::new(method.unwrap_or(Method::Unknown), request["params"].clone())
    }
}
