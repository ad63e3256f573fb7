//! Builds the `SubscribeRequest` of a source. No I/O.

use std::collections::HashMap;

use slotkeep_model::Commitment;
use yellowstone_grpc_proto::geyser::{
    CommitmentLevel, SubscribeRequest, SubscribeRequestFilterBlocks, SubscribeRequestFilterBlocksMeta,
    SubscribeRequestFilterSlots, SubscribeRequestFilterTransactions,
};

use crate::{Kind, Source};

/// The name of the filters that serve continuity only.
const CONTINUITY: &str = "slots";

pub(super) fn build_request(source: &Source) -> SubscribeRequest {
    let commitment = match source.commitment {
        Commitment::Confirmed => CommitmentLevel::Confirmed,
        Commitment::Finalized => CommitmentLevel::Finalized,
    };
    let mut request = SubscribeRequest { commitment: Some(commitment.into()), ..Default::default() };
    for (name, filter) in &source.filters {
        let account_include: Vec<_> = filter.addresses.iter().map(ToString::to_string).collect();
        if source.kind == Kind::YellowstoneBlocks {
            let blocks = SubscribeRequestFilterBlocks {
                account_include,
                include_transactions: Some(true),
                ..Default::default()
            };
            request.blocks.insert(name.clone(), blocks);
            continue;
        }
        // `vote` and `failed` are equality tests: unset takes both. Votes are subscribed to even when they are not
        // stored, since the server also flags a lone Withdraw as one, and a block's count includes them.
        let to_filter = |vote| SubscribeRequestFilterTransactions {
            vote,
            account_include: account_include.clone(),
            ..Default::default()
        };
        match source.kind {
            Kind::YellowstoneStatus if !filter.votes => {
                // A status has no instructions by which to tell a vote.
                request.transactions.insert(name.clone(), to_filter(Some(true)));
                request.transactions_status.insert(name.clone(), to_filter(Some(false)))
            }
            Kind::YellowstoneStatus => request.transactions_status.insert(name.clone(), to_filter(None)),
            _ => request.transactions.insert(name.clone(), to_filter(None)),
        };
    }
    if source.kind != Kind::YellowstoneBlocks {
        let slots = SubscribeRequestFilterSlots { filter_by_commitment: Some(true), ..Default::default() };
        request.slots = HashMap::from([(CONTINUITY.into(), slots)]);
        request.blocks_meta = HashMap::from([(CONTINUITY.into(), SubscribeRequestFilterBlocksMeta {})]);
    }
    request
}
