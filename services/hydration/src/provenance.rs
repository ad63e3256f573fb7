//! The provenance of a hydrated signal, which names both who signalled and who answered.

use std::sync::Arc;

use slotkeep_model::{observation::Witness, proto::Provenance};
use slotkeep_rpc::Route;

/// The call that brought an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    GetTransaction,
    GetBlock,
}

pub(crate) fn composite(signal: &Witness, answered: &Route, call: Call) -> Arc<Witness> {
    let signal = signal.provenance();
    let side = match signal.protocol.as_str() {
        "yellowstone" => Some("ys"),
        "websocket" => Some("ws"),
        _ => None,
    };
    let join = |signalled: &str, answered: &str| match side {
        Some(side) => format!("{side}.{signalled}:http.{answered}"),
        None => answered.to_owned(),
    };
    let call = match call {
        Call::GetTransaction => "get_transaction",
        Call::GetBlock => "get_block",
    };
    Witness::new(Provenance {
        provider: join(&signal.provider, &answered.provider),
        endpoint_code: join(&signal.endpoint_code, &answered.code),
        protocol: side.map_or_else(|| "http".to_owned(), |_| format!("{}_http", signal.protocol)),
        acquisition_method: format!("{}_{call}", signal.acquisition_method),
        ..signal.clone()
    })
}
