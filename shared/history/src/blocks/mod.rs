//! A fetch task by block: which slots to read, in what order, and how many at once. `walk` judges each block.

mod fetch;
mod limiter;
mod matcher;
mod read;
mod walk;

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

pub use fetch::{compare_block, list_matching_signatures};
pub(crate) use fetch::{fetch_json, fetch_outline};
use futures::{StreamExt, TryStreamExt, stream};
pub(crate) use limiter::{BlockLimiter, get_download_limit};
use slotkeep_model::{
    Code, Error, Result, Slot, SlotSet,
    evidence::{Comparison, ProofSet},
};
use slotkeep_rpc::Ask;
use slotkeep_store::Need;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::{
    fetch::{Attempt, fetch_candidate},
    matcher::Matcher,
    walk::Walk,
};
use crate::{FetchContext, coverage_update::CoverageUpdate, endpoints::list_blocks_from};

/// `getBlocks` is also asked for this many slots on either side of a range, to find its neighbours.
const MARGIN_SLOTS: u64 = 64;
/// Bounds the headers read above a range.
const MAX_ANCHOR_HEADERS: usize = 16;
const MAX_CONCURRENT_RANGES: usize = 8;

/// Sends what `needs` match in the blocks of `slots`.
pub(crate) async fn fetch_blocks(
    context: &Arc<FetchContext>,
    limiter: &Arc<BlockLimiter>,
    slots: &SlotSet,
    needs: &[Need],
    update: &mut CoverageUpdate,
) -> Result<()> {
    let matcher = Matcher::new(needs);
    let is_retry = needs.iter().any(|need| need.failures > 0);
    let task = BlockTask { context, limiter, matcher: &matcher, needs, is_retry };
    let walks: Vec<_> = slots.ranges().rev().map(|range| task.walk_range(range)).collect();
    let walks: Vec<_> = stream::iter(walks).buffer_unordered(MAX_CONCURRENT_RANGES).try_collect().await?;

    let mut proofs = ProofSet::default();
    for walk in &walks {
        proofs.extend(&walk.proofs);
        update.refuted |= &walk.refuted;
    }
    // A refuted neighbour lies outside `slots`, and must be fetched before it is claimed again.
    proofs.remove(&(&update.refuted - slots));
    let mut unexplained = slots - proofs.slots();
    let is_total_failure = !slots.is_empty() && unexplained == *slots;
    let mut failures = Vec::<(Error, SlotSet)>::new();
    for (&slot, error) in
        walks.iter().flat_map(|walk| &walk.failures).filter(|(slot, _)| unexplained.contains(**slot))
    {
        match failures.iter_mut().find(|(known, _)| known == error) {
            Some((_, slots)) => slots.insert(slot..=slot),
            None => failures.push((error.clone(), (slot..=slot).into())),
        }
    }
    failures.iter().for_each(|(_, slots)| unexplained -= slots);
    if !unexplained.is_empty() {
        let message =
            "no block is listed there, and no two blocks that chain by hash prove the slots skipped";
        failures.push((Code::NotFound.error(message), unexplained));
    }
    if let ([(_, failed), ..], Some(first)) = (&mut failures[..], slots.first())
        && is_total_failure
        && is_past_history(context, first).await
    {
        // Trying every older slot in turn could take days.
        *failed |= &(&SlotSet::from(Slot::MIN..=first.back(1)) - proofs.slots());
    }
    for (error, slots) in &failures {
        needs.iter().try_for_each(|need| update.add_failure(need, slots, error))?;
    }
    needs.iter().for_each(|need| update.add_proofs(need, &proofs));
    Ok(())
}

/// Also true when no endpoint answers at all.
async fn is_past_history(context: &FetchContext, slot: Slot) -> bool {
    let (pool, ask) = (&context.chain.pool, Ask { slot: Some(Slot::MIN), ..context.make_ask() });
    match pool.first_available_block(&ask).await {
        Ok(oldest) => slot < oldest.value,
        Err(_) => pool.get_slot(&ask).await.is_err(),
    }
}

struct BlockTask<'a> {
    context: &'a Arc<FetchContext>,
    limiter: &'a Arc<BlockLimiter>,
    matcher: &'a Matcher,
    needs: &'a [Need],
    /// A retry trusts `getBlocks` less: it asks for every slot, and for one more header above the range.
    is_retry: bool,
}

impl<'a> BlockTask<'a> {
    async fn walk_range(&self, range: RangeInclusive<Slot>) -> Result<Walk<'a>> {
        let (context, (first, last)) = (self.context, range.clone().into_inner());
        let surroundings = first.back(MARGIN_SLOTS)..=last.ahead(MARGIN_SLOTS);
        let listed = context.chain.pool.get_blocks(surroundings.clone(), &context.make_ask()).await;
        let listed: BTreeSet<_> = listed.map(|answer| answer.value).unwrap_or_default().into_iter().collect();
        let mut slots: Vec<_> = if self.is_retry || listed.is_empty() {
            (0..=last.get() - first.get()).map(|offset| last.back(offset)).collect()
        } else {
            listed.range(range.clone()).rev().copied().collect()
        };
        // The parent of the lowest block proves the skipped slots between them.
        slots.extend(listed.range(..first).next_back().filter(|_| !listed.contains(&first)));

        let stored = context.store.list_block_headers(surroundings).await?;
        let stored =
            stored.into_iter().map(|(slot, header)| (slot, (header.blockhash, header.transaction_count)));
        let mut walk = Walk::new(context, self.matcher, self.needs, range.clone().into(), stored.collect());
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let prefetch = async {
            let sender = sender;
            for slot in slots {
                let mut permit = self.limiter.acquire(&context.chain.pool).await;
                let filters = range.contains(&slot).then(|| self.matcher.list_filters(slot));
                let (context, limiter) = (context.clone(), self.limiter.clone());
                let fetch = tokio::spawn(async move {
                    let attempt = fetch_candidate(&context, slot, filters, Vec::new()).await;
                    let version = attempt.candidate.as_ref().ok().map(|candidate| &candidate.version);
                    let (json_bytes, kept_bytes) =
                        version.map_or((0, 0), |version| (version.json_bytes, version.get_packed_bytes()));
                    limiter.finish_download(&mut permit, json_bytes, kept_bytes);
                    (attempt, permit)
                });
                // The receiver ends first only with an error, which ends this future too.
                let _ = sender.send((slot, AbortOnDropHandle::new(fetch)));
            }
            Ok(())
        };
        let consume = async {
            let later = listed.range(last.next()..).copied().collect();
            for (slot, attempt) in self.fetch_anchors(&walk, last, later).await.into_iter().rev() {
                walk.visit(slot, attempt).await?;
            }
            while let Some((slot, fetch)) = receiver.recv().await {
                walk.visit_unlisted_parents(Some(slot)).await?;
                let panicked = |_| Code::RuntimeInvalid.error(format!("fetching block {slot} panicked"));
                let (attempt, _permit) = fetch.await.map_err(panicked)?;
                walk.visit(slot, attempt).await?;
            }
            walk.visit_unlisted_parents(None).await?;
            walk.finish().await
        };
        tokio::try_join!(prefetch, consume)?;
        Ok(walk)
    }

    /// The headers just above `last`, ascending, which confirm the newest block of the range. Where endpoints are
    /// on different forks, they go on to the first block that those share. `listed` are the slots to try.
    async fn fetch_anchors(
        &self,
        walk: &Walk<'_>,
        last: Slot,
        mut listed: Vec<Slot>,
    ) -> Vec<(Slot, Attempt)> {
        let (chain, ask) = (&self.context.chain, self.context.make_ask());
        if listed.is_empty() {
            let Some(tip) = chain.find_tip_above(last, &ask).await.ok().filter(|tip| *tip > last) else {
                return Vec::new();
            };
            let every_slot = || {
                (1..=tip.get() - last.get())
                    .map(|offset| last.ahead(offset))
                    .take(MAX_ANCHOR_HEADERS)
                    .collect()
            };
            listed = list_blocks_from(&chain.pool, &ask, last.next(), MAX_ANCHOR_HEADERS)
                .await
                .unwrap_or_else(|_| every_slot());
        }
        let (mut anchors, required_count) = (Vec::new(), 1 + usize::from(self.is_retry));
        for slot in listed.into_iter().take(MAX_ANCHOR_HEADERS) {
            let attempt = walk.fetch(slot, Vec::new()).await;
            let comparison = match &attempt.candidate {
                Ok(candidate) => candidate.comparison,
                Err(error) if error.code == Code::NotFound => continue,
                Err(_) => break,
            };
            anchors.push((slot, attempt));
            if comparison != Comparison::OtherFork && anchors.len() >= required_count {
                break;
            }
        }
        anchors
    }
}
