//! Which transactions a source or a backfill is after.

use std::collections::BTreeSet;

use crate::{Address, document::Document, extract};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// A transaction matches if it names any of these, loaded ones included. Empty matches all.
    pub addresses: BTreeSet<Address>,
    /// Whether vote transactions match too.
    pub votes: bool,
}

impl Filter {
    /// A document whose loaded addresses are unknown may name any address, so it is not passed over.
    pub fn matches(&self, document: &Document) -> bool {
        self.check_match(document).unwrap_or(true)
    }

    /// `None` if the answer depends on loaded addresses that are unknown.
    pub fn check_match(&self, document: &Document) -> Option<bool> {
        if !self.votes && document.is_vote() {
            return Some(false);
        }
        if self.addresses.is_empty() {
            return Some(true);
        }
        let keys = extract::keys(document);
        let is_named = keys.iter().any(|key| self.addresses.contains(key));
        (is_named || keys.len() == document.transaction().key_count()).then_some(is_named)
    }
}
