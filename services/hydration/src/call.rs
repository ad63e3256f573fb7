//! The RPC calls of one attempt: the first answer, and the other endpoints' where its documents are incomplete.

use std::sync::Arc;

use slotkeep_history::{ChainReader, compare_block};
use slotkeep_model::{Code, Result, Signature, Slot, evidence::Comparison};
use slotkeep_rpc::{Ask, BlockAnswer, Detail, Route};
use slotkeep_runtime::off_thread;

use crate::admission::{BlockReading, Fetched, Found, read_block, read_transaction, reject_forgeries};

pub(crate) struct Response {
    /// `None` when no endpoint answered.
    pub endpoint: Option<Arc<Route>>,
    /// One for each signature.
    pub found: Vec<Found>,
}

/// Fetches the block in `block_slot`, or without one the only transaction of `signatures`.
pub(crate) async fn fetch_tasks(
    chain: &ChainReader,
    block_slot: Option<Slot>,
    signatures: &[Signature],
    ask: &Ask,
) -> Response {
    let mut endpoint = None;
    let found = async {
        let mut found = match block_slot {
            Some(slot) => fetch_block(chain, slot, signatures, ask, &mut endpoint).await?,
            None => {
                let answer = chain.pool.get_transaction(signatures[0], ask).await?;
                endpoint = Some(answer.endpoint);
                vec![answer.value.map(|json| read_transaction(&json, None)).transpose()]
            }
        };
        if !chain.pool.network().verifies_signatures() {
            return Ok(found);
        }
        off_thread(Code::ReplyInvalid, move || {
            reject_forgeries(&mut found);
            Ok(found)
        })
        .await
    };
    let found = found.await.unwrap_or_else(|error| vec![Err(error); signatures.len()]);
    Response { endpoint, found }
}

async fn fetch_block(
    chain: &ChainReader,
    slot: Slot,
    signatures: &[Signature],
    ask: &Ask,
    endpoint: &mut Option<Arc<Route>>,
) -> Result<Vec<Found>> {
    let answer = chain.pool.get_block(slot, Detail::Full, ask).await?;
    let route = endpoint.insert(answer.endpoint);
    let BlockAnswer::Found(json) = answer.value else { return Ok(vec![Ok(None); signatures.len()]) };
    let wanted = signatures.to_vec();
    let BlockReading { found, link, signatures } =
        off_thread(Code::ReplyInvalid, move || read_block(&json, slot, &wanted)).await?;
    // Positions come from the order of the block, so one that lacks a transaction would store wrong ones.
    if let Some(link) = link.filter(|_| ask.only.is_none())
        && let Comparison::OtherHasMore | Comparison::Different | Comparison::OtherFork =
            compare_block(chain, &route.code, &link, Some(&signatures), ask).await
    {
        return Err(Code::ReplyInvalid.error("another endpoint has other transactions in this block"));
    }
    Ok(found)
}

/// Asks every other endpoint for the documents that `first` has incomplete, until each is complete. Returns the
/// ones that differ, each with its index in `signatures`.
pub(crate) async fn fetch_completions(
    chain: &ChainReader,
    block_slot: Option<Slot>,
    signatures: &[Signature],
    ask: &Ask,
    first: &Response,
) -> Vec<(usize, Arc<Route>, Fetched)> {
    let fetched = first
        .found
        .iter()
        .enumerate()
        .filter_map(|(index, found)| Some((index, found.as_ref().ok()?.as_ref()?)));
    let mut incomplete: Vec<_> = fetched.filter(|(_, fetched)| !fetched.is_complete()).collect();
    let (chain, mut completions) = (&chain.with_all_endpoints(), Vec::new());
    let Some((route, (_, sample))) = first.endpoint.as_ref().zip(incomplete.first()) else {
        return completions;
    };
    for ask in chain.list_other_endpoints(&route.code, sample.block_facts().slot, ask).await {
        let Response { endpoint: Some(route), found } =
            fetch_tasks(chain, block_slot, signatures, &ask).await
        else {
            continue;
        };
        incomplete.retain(|(index, own)| {
            let other = found[*index]
                .as_ref()
                .ok()
                .and_then(Option::as_ref)
                .filter(|other| other.has_other_document(own));
            completions.extend(other.map(|other| (*index, route.clone(), other.clone())));
            !other.is_some_and(Fetched::is_complete)
        });
        if incomplete.is_empty() {
            break;
        }
    }
    completions
}
