//! Fetches one block, with a second endpoint's signature list and the documents that complete its own.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use slotkeep_model::{
    Code, Filter, Result, Signature, Slot,
    evidence::{BlockEvidence, Comparison, Evidence, Link, prove},
    observation::{Sighting, Witness},
    proto::Provenance,
};
use slotkeep_rpc::{Answer, Ask, BlockAnswer, Detail, Pool, RawJson, Route};
use slotkeep_runtime::off_thread;

use super::read::{BlockVersion, FullBlockReader};
use crate::{ChainReader, FetchContext};

/// A block that is yet to be proven.
pub(super) struct Candidate {
    pub version: BlockVersion,
    pub comparison: Comparison,
    /// For an empty block, the length of the signature list that the same endpoint gives.
    pub listed_count: Option<u32>,
}

/// One attempt at a slot. Without `endpoint_code`, no endpoint had anything.
pub(super) struct Attempt {
    pub endpoint_code: Option<String>,
    pub candidate: Result<Candidate>,
}

/// With `filters` it fetches the whole block, and without them its header.
pub(super) async fn fetch_candidate(
    context: &FetchContext,
    slot: Slot,
    filters: Option<Vec<Arc<Filter>>>,
    avoid: Vec<String>,
) -> Attempt {
    let (chain, ask) = (&context.chain, Ask { avoid, ..context.make_ask() });
    let detail = if filters.is_some() { Detail::Full } else { Detail::None };
    let answer = match fetch_json(&chain.pool, slot, detail, &ask).await {
        Ok(answer) => answer,
        Err(error) => return Attempt { endpoint_code: None, candidate: Err(error) },
    };
    let code = answer.endpoint.code.clone();
    let candidate = async {
        let Some(filters) = filters else {
            let version = BlockVersion::read_outline(&answer.value, slot)?;
            let comparison = compare_block(chain, &code, &version.link, None, &ask).await;
            return Ok(Candidate { version, comparison, listed_count: None });
        };
        let make_witness = |route: &Route| context.make_block_witness(route);
        let mut version = read_full_block(&chain.pool, answer, slot, &filters, make_witness).await?;
        let comparison = compare_block(chain, &code, &version.link, Some(&version.signatures), &ask).await;
        let mut listed_count = None;
        if version.signatures.is_empty() && comparison == Comparison::Unavailable {
            let ask = Ask { only: Some(code.clone()), ..ask.clone() };
            let outline = fetch_outline(&chain.pool, slot, Detail::Signatures, &ask).await;
            listed_count = outline.ok().and_then(|outline| outline.facts.transaction_count);
        }
        complete_documents(context, &code, &mut version, &filters).await;
        Ok(Candidate { version, comparison, listed_count })
    };
    Attempt { candidate: candidate.await, endpoint_code: Some(code) }
}

pub(crate) async fn fetch_json(
    pool: &Pool,
    slot: Slot,
    detail: Detail,
    ask: &Ask,
) -> Result<Answer<RawJson>> {
    let Answer { value, endpoint, received_at } = pool.get_block(slot, detail, ask).await?;
    match value {
        BlockAnswer::Found(value) => Ok(Answer { value, endpoint, received_at }),
        BlockAnswer::Absent | BlockAnswer::NotYet => {
            Err(Code::NotFound.error("no endpoint has the block, and no later block proves the slot skipped"))
        }
    }
}

pub(crate) async fn fetch_outline(
    pool: &Pool,
    slot: Slot,
    detail: Detail,
    ask: &Ask,
) -> Result<BlockVersion> {
    BlockVersion::read_outline(&fetch_json(pool, slot, detail, ask).await?.value, slot)
}

async fn read_full_block(
    pool: &Pool,
    answer: Answer<RawJson>,
    slot: Slot,
    filters: &[Arc<Filter>],
    make_witness: impl FnOnce(&Route) -> Arc<Witness>,
) -> Result<BlockVersion> {
    let reader = FullBlockReader {
        filters: filters.to_vec(),
        witness: make_witness(&answer.endpoint),
        received_at: answer.received_at.into(),
        verifies_signatures: pool.network().verifies_signatures(),
    };
    off_thread(Code::ReplyInvalid, move || reader.read_block(&answer.value, slot)).await
}

/// Compares a block from `endpoint_code` with what the other endpoints have: by its hashes, and by `signatures`
/// if those are given. It stops at the first endpoint that agrees, or that has a transaction more.
pub async fn compare_block(
    chain: &ChainReader,
    endpoint_code: &str,
    link: &Link,
    signatures: Option<&[Signature]>,
    ask: &Ask,
) -> Comparison {
    let mut first_comparison = None;
    let detail = if signatures.is_some() { Detail::Signatures } else { Detail::None };
    for endpoint in chain.with_all_endpoints().list_endpoints(ask).iter().filter(|_| chain.cross_checks) {
        if endpoint.code == endpoint_code || !endpoint.holds_slot(link.slot).await {
            continue;
        }
        let other = match fetch_outline(&endpoint.pool, link.slot, detail, &endpoint.ask).await {
            Ok(other) => other,
            Err(error) => {
                endpoint.check_health_after(&error, link.slot).await;
                continue;
            }
        };
        let hashes = |link: &Link| (link.blockhash, link.previous_blockhash);
        let comparison = match signatures {
            _ if hashes(&other.link) != hashes(link) => Comparison::OtherFork,
            Some(signatures) => Comparison::from_lists(signatures, &other.signatures),
            None => Comparison::Equal,
        };
        if matches!(comparison, Comparison::Equal | Comparison::OtherHasMore) {
            return comparison;
        }
        first_comparison.get_or_insert(comparison);
    }
    first_comparison.unwrap_or(Comparison::Unavailable)
}

fn is_incomplete(observation: &Sighting) -> bool {
    observation.document().is_some_and(|document| !document.complete)
}

/// Asks every other endpoint for the block, until no matching document is incomplete.
async fn complete_documents(
    context: &FetchContext,
    endpoint_code: &str,
    version: &mut BlockVersion,
    filters: &[Arc<Filter>],
) {
    let (chain, slot) = (context.chain.with_all_endpoints(), version.link.slot);
    if !version.observations.iter().any(is_incomplete) {
        return;
    }
    for ask in chain.list_other_endpoints(endpoint_code, slot, &context.make_ask()).await {
        let Ok(answer) = fetch_json(&chain.pool, slot, Detail::Full, &ask).await else { continue };
        let other =
            read_full_block(&chain.pool, answer, slot, filters, |route| context.make_block_witness(route))
                .await;
        if let Some(other) = other.ok().filter(|other| other.link.blockhash == version.link.blockhash) {
            merge_documents(version, other);
        }
        if !version.observations.iter().any(is_incomplete) {
            break;
        }
    }
}

/// An incomplete document gives way to a complete one, and is joined by one that is incomplete in another way.
/// It is dropped if it matched only because its loaded addresses were unknown.
fn merge_documents(version: &mut BlockVersion, other: BlockVersion) {
    let judged: HashSet<_> = other.signatures.into_iter().filter(|_| other.error.is_none()).collect();
    let mut matching: HashMap<_, _> =
        other.observations.into_iter().map(|observation| (observation.signature, observation)).collect();
    for own in std::mem::take(&mut version.observations) {
        // The other endpoint's positions are not checked, so they are not used.
        let theirs =
            matching.remove(&own.signature).map(|theirs| Sighting { tx_index: own.tx_index, ..theirs });
        match theirs {
            _ if !is_incomplete(&own) => version.observations.push(own),
            Some(theirs) if !is_incomplete(&theirs) => version.observations.push(theirs),
            Some(theirs) if theirs.document() != own.document() => version.observations.extend([own, theirs]),
            None if judged.contains(&own.signature) && version.uncertain.contains(&own.signature) => {}
            _ => version.observations.push(own),
        }
    }
}

/// A signal for each transaction of the block in `slot` that certainly matches `filters`, to audit a stream by.
/// A block with a fault that can be seen is asked of the other endpoints, since it would hide the stream's losses.
pub async fn list_matching_signatures(
    chain: &ChainReader,
    slot: Slot,
    filters: &[Arc<Filter>],
    ask: &Ask,
) -> Result<Vec<Sighting>> {
    let (mut ask, mut sample) =
        (ask.clone(), Err(Code::NotFound.error("no endpoint has a sound copy of the block")));
    for _ in chain.pool.list_endpoints_on_network() {
        let answer = match fetch_json(&chain.pool, slot, Detail::Full, &ask).await {
            Ok(answer) => answer,
            Err(error) => return sample.or(Err(error)),
        };
        let code = answer.endpoint.code.clone();
        let make_witness = |_: &Route| Witness::new(Provenance::default());
        if let Ok(version) = read_full_block(&chain.pool, answer, slot, filters, make_witness).await {
            let comparison =
                compare_block(chain, &code, &version.link, Some(&version.signatures), &ask).await;
            let evidence = BlockEvidence {
                link: &version.link,
                older: None,
                newer: None,
                is_newer_anchored: false,
                leads_to_rejected_fork: false,
                delivered_count: version.facts.transaction_count,
                expected_count: None,
                has_fee_reward: version.facts.has_fee_reward(),
                has_invalid_transaction: version.error.is_some(),
                comparison,
            };
            if prove(&Evidence::Block(evidence)).is_ok() {
                let certain =
                    version.observations.into_iter().filter(|it| !version.uncertain.contains(&it.signature));
                sample = Ok(certain.map(|observation| Sighting { outcome: None, ..observation }).collect());
                if version.uncertain.is_empty() {
                    break;
                }
            }
        }
        ask.avoid.push(code);
    }
    sample
}
