//! The limits that a Yellowstone server puts on filters, with the server's own wording.

use anyhow::{Result, bail, ensure};
use yellowstone_grpc_proto::geyser::SubscribeRequest;

use crate::Address;

/// They hold for transaction, status and block filters alike. The default is no limit.
#[derive(Clone, Debug)]
pub struct FilterLimits {
    /// Of each kind, in one subscription.
    pub max_filters: usize,
    pub max_keys: usize,
    pub allows_no_condition: bool,
    pub forbidden_keys: Vec<Address>,
}

impl Default for FilterLimits {
    fn default() -> Self {
        Self {
            max_filters: usize::MAX,
            max_keys: usize::MAX,
            allows_no_condition: true,
            forbidden_keys: Vec::new(),
        }
    }
}

impl FilterLimits {
    pub(super) fn check_request(&self, request: &SubscribeRequest) -> Result<()> {
        let filter_count =
            request.transactions.len().max(request.transactions_status.len()).max(request.blocks.len());
        ensure!(
            filter_count <= self.max_filters,
            "Max amount of filters/data_slices reached, only {} allowed",
            self.max_filters
        );
        for filter in request.transactions.values().chain(request.transactions_status.values()) {
            self.check_filter(&filter.account_include, filter.vote.or(filter.failed).is_some())?;
        }
        request.blocks.values().try_for_each(|filter| self.check_filter(&filter.account_include, false))
    }

    fn check_filter(&self, keys: &[String], has_other_condition: bool) -> Result<()> {
        ensure!(
            self.allows_no_condition || has_other_condition || !keys.is_empty(),
            "Subscribe on full stream with `any` is not allowed, at least one filter required"
        );
        ensure!(keys.len() <= self.max_keys, "Max amount of Pubkeys reached, only {} allowed", self.max_keys);
        if let Some(key) = self.forbidden_keys.iter().find(|key| keys.contains(&key.to_string())) {
            bail!("Pubkey {key} in filters is not allowed");
        }
        Ok(())
    }
}
