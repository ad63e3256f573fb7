//! The transaction filter of Yellowstone, which the WebSocket subscriptions are cases of.

use std::collections::HashSet;

use serde::Deserialize;

use crate::{Address, Signature, Transaction};

/// Every part that is set must hold. Loaded addresses count as keys.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Filter {
    pub vote: Option<bool>,
    pub failed: Option<bool>,
    pub signature: Option<Signature>,
    pub account_include: HashSet<Address>,
    pub account_exclude: HashSet<Address>,
    pub account_required: HashSet<Address>,
}

impl Filter {
    pub fn matches(&self, transaction: &Transaction) -> bool {
        let names_any = |addresses: &HashSet<Address>| transaction.keys().any(|key| addresses.contains(key));
        self.vote.is_none_or(|vote| vote == transaction.is_vote())
            && self.failed.is_none_or(|failed| failed == transaction.failure().is_some())
            && self.signature.is_none_or(|signature| signature == transaction.signature())
            && (self.account_include.is_empty() || names_any(&self.account_include))
            && (self.account_exclude.is_empty() || !names_any(&self.account_exclude))
            && self.account_required.iter().all(|address| transaction.mentions(address))
    }
}
