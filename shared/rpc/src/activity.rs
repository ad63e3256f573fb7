//! Finds addresses that have no transactions at all, which are usually mistyped or of another network.

use std::time::Duration;

use futures::future::join_all;
use serde::de::IgnoredAny;
use serde_json::json;
use slotkeep_model::{Address, Result};

use crate::{Ask, Pool, Priority, call::Reading};

/// Each address costs at least one call, so only this many of a list are checked.
pub const MAX_ACTIVITY_CHECKS: usize = 20;
/// A node can return an empty page by mistake, and twice in a row.
const REQUIRED_EMPTY_REPLIES: usize = 3;
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// The addresses of the built-in programs, without the `1`s that pad them. The first is the System program.
const RESERVED_STEMS: [&str; 18] = [
    "",
    "AddressLookupTab1e",
    "BPFLoader",
    "BPFLoader2",
    "BPFLoaderUpgradeab1e",
    "ComputeBudget",
    "Config",
    "Ed25519SigVerify",
    "Feature",
    "KeccakSecp256k",
    "LoaderV4",
    "NativeLoader",
    "Secp256r1SigVerify",
    "Stake",
    "StakeConfig",
    "Vote",
    "ZkE1Gama1Proof",
    "ZkTokenProof",
];

/// Whether `address` is that of a built-in program or a sysvar, which nodes may leave out of their address index.
pub fn is_reserved_address(address: &Address) -> bool {
    let text = address.to_string();
    RESERVED_STEMS.contains(&text.trim_end_matches('1'))
        || (text.starts_with("Sysvar") && text.ends_with("11111111"))
}

impl Pool {
    /// Those of the first [`MAX_ACTIVITY_CHECKS`] `addresses` for which every endpoint lists no signature.
    /// An address is left out if it is reserved, or if any endpoint fails to answer.
    pub async fn list_addresses_without_transactions(
        &self,
        addresses: impl IntoIterator<Item = Address>,
    ) -> Vec<Address> {
        let indexed = addresses.into_iter().filter(|address| !is_reserved_address(address));
        let checks = indexed
            .take(MAX_ACTIVITY_CHECKS)
            .map(async |address| (self.has_no_transactions(address).await == Ok(true)).then_some(address));
        join_all(checks).await.into_iter().flatten().collect()
    }

    async fn has_no_transactions(&self, address: Address) -> Result<bool> {
        let endpoints = self.list_endpoints_on_network();
        let call_count = endpoints.len().max(REQUIRED_EMPTY_REPLIES);
        for (index, endpoint) in endpoints.iter().cycle().take(call_count).enumerate() {
            if index >= endpoints.len() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
            let only = Some(endpoint.code.clone());
            let ask = Ask { priority: Priority::Background, only, ..Ask::default() };
            let params = json!([address, {"commitment": ask.commitment, "limit": 1}]);
            let call = self.call("getSignaturesForAddress", params, &ask, None);
            let page = call.run(|reply| reply?.decode::<Vec<IgnoredAny>>().map(Reading::Final)).await?;
            if !page.value.is_empty() {
                return Ok(false);
            }
        }
        Ok(!endpoints.is_empty())
    }
}
