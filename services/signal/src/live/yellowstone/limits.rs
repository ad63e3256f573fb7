//! Fits a subscribe request to a server's filter limits, which only its refusals reveal. No I/O.

use std::collections::{BTreeMap, HashMap};

use slotkeep_model::{Address, Code, Error, Result};
use tonic::Status;
use yellowstone_grpc_proto::geyser::{SubscribeRequest, SubscribeUpdate};

/// Every stream is a connection, of which providers allow few.
const MAX_STREAMS: usize = 16;
/// Joins a filter's name and the index of one of its parts. No filter's own name holds it.
const PART_SEPARATOR: char = '#';

/// Why a server refused the filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    TooManyKeys { limit: usize },
    TooManyFilters { limit: usize },
    NoCondition,
    ForbiddenAddress(Address),
    BlockTransactions,
}

impl Refusal {
    /// Reads the status texts of yellowstone-grpc-geyser, old and new. Only numbers and addresses are kept.
    pub fn parse(status: &Status) -> Option<Self> {
        let text = status.message();
        let get_word_after = |prefix| text.split_once(prefix)?.1.split_whitespace().next();
        let parse_limit = || get_word_after("reached, only ")?.parse().ok();
        if text.contains("Max amount of Pubkeys") {
            Some(Self::TooManyKeys { limit: parse_limit()? })
        } else if text.contains("Max amount of filters") {
            Some(Self::TooManyFilters { limit: parse_limit()? })
        } else if text.contains("`any` is not allowed") {
            Some(Self::NoCondition)
        } else if text.contains("`include_transactions` is not allowed") {
            Some(Self::BlockTransactions)
        } else {
            get_word_after("Pubkey ")
                .filter(|_| text.contains("not allowed"))?
                .parse()
                .ok()
                .map(Self::ForbiddenAddress)
        }
    }

    pub fn to_error(self) -> Error {
        build_refusal_error(&match self {
            Self::TooManyKeys { limit } => format!("it allows {limit} addresses in a filter"),
            Self::TooManyFilters { limit: 0 } | Self::BlockTransactions => {
                "it does not offer the updates that this kind of source needs; choose another --grpc-updates"
                    .into()
            }
            Self::TooManyFilters { limit } => format!("it allows {limit} filters in a subscription"),
            Self::NoCondition => {
                "it does not stream all transactions; give --address, or use another server".into()
            }
            Self::ForbiddenAddress(address) => {
                format!(
                    "it forbids the address {address} in filters; remove it, or follow it with --ws or --poll"
                )
            }
        })
    }
}

fn build_refusal_error(cause: &str) -> Error {
    Code::SourceFailed.error(format!("the server refused the filters: {cause}"))
}

/// What the refusals so far have shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    keys_per_filter: usize,
    filters_per_stream: usize,
    /// A filter needs a condition, so one that has none asks for `vote: false`.
    excludes_votes: bool,
}

/// Filters of one kind, by name.
type Filters<F> = HashMap<String, F>;

impl Limits {
    pub const NONE: Self =
        Self { keys_per_filter: usize::MAX, filters_per_stream: usize::MAX, excludes_votes: false };

    /// Fails if no stricter request can avoid `refusal`.
    pub fn learn(&mut self, refusal: Refusal, takes_votes: bool) -> Result<()> {
        match refusal {
            Refusal::TooManyKeys { limit } if (1..self.keys_per_filter).contains(&limit) => {
                self.keys_per_filter = limit
            }
            Refusal::TooManyFilters { limit } if (1..self.filters_per_stream).contains(&limit) => {
                self.filters_per_stream = limit
            }
            Refusal::NoCondition if !takes_votes && !self.excludes_votes => self.excludes_votes = true,
            _ => return Err(refusal.to_error()),
        }
        Ok(())
    }

    /// One request for each stream. Each keeps the filters for slots and block metas.
    pub fn split_request(&self, request: &SubscribeRequest) -> Result<Vec<SubscribeRequest>> {
        let mut request = request.clone();
        let filters = request.transactions.values_mut().chain(request.transactions_status.values_mut());
        for filter in filters.filter(|filter| self.excludes_votes && filter.account_include.is_empty()) {
            filter.vote.get_or_insert(false);
        }
        let transactions = self.split_filters(&request.transactions, |filter| &mut filter.account_include);
        let statuses = self.split_filters(&request.transactions_status, |filter| &mut filter.account_include);
        let blocks = self.split_filters(&request.blocks, |filter| &mut filter.account_include);
        let stream_count = transactions.len().max(statuses.len()).max(blocks.len());
        if stream_count > MAX_STREAMS {
            return Err(build_refusal_error(&format!(
                "its limit on filters ({} in a subscription) would need {stream_count} streams, and a source opens at \
                 most {MAX_STREAMS}; follow fewer addresses or filters, or have the limit raised",
                self.filters_per_stream
            )));
        }
        let build_request = |index: usize| SubscribeRequest {
            transactions: transactions.get(index).cloned().unwrap_or_default(),
            transactions_status: statuses.get(index).cloned().unwrap_or_default(),
            blocks: blocks.get(index).cloned().unwrap_or_default(),
            slots: request.slots.clone(),
            blocks_meta: request.blocks_meta.clone(),
            commitment: request.commitment,
            from_slot: request.from_slot,
            ..SubscribeRequest::default()
        };
        Ok((0..stream_count).map(build_request).collect())
    }

    /// The filters of each stream.
    fn split_filters<F: Clone>(
        &self,
        filters: &Filters<F>,
        get_keys: fn(&mut F) -> &mut Vec<String>,
    ) -> Vec<Filters<F>> {
        let mut parts = Vec::new();
        for (name, filter) in BTreeMap::from_iter(filters) {
            let mut template = filter.clone();
            if get_keys(&mut template).len() <= self.keys_per_filter {
                parts.push((name.clone(), template));
                continue;
            }
            let keys = std::mem::take(get_keys(&mut template));
            for (index, keys) in keys.chunks(self.keys_per_filter).enumerate() {
                let mut part = template.clone();
                *get_keys(&mut part) = keys.to_vec();
                parts.push((format!("{name}{PART_SEPARATOR}{index}"), part));
            }
        }
        parts.chunks(self.filters_per_stream).map(|parts| parts.iter().cloned().collect()).collect()
    }
}

/// Whether a refusal of `request` could be answered with a stricter request.
pub(super) fn is_adjustable(request: &SubscribeRequest) -> bool {
    let strictest = Limits { keys_per_filter: 1, filters_per_stream: 1, excludes_votes: true };
    !strictest.split_request(request).is_ok_and(|requests| requests == std::slice::from_ref(request))
}

/// Replaces the names of parts by those of the filters that they were split from.
pub(super) fn restore_filter_names(mut update: SubscribeUpdate) -> SubscribeUpdate {
    for name in &mut update.filters {
        name.truncate(name.find(PART_SEPARATOR).unwrap_or(name.len()));
    }
    update.filters.sort_unstable();
    update.filters.dedup();
    update
}
