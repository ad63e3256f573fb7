//! Merges the streams of a split subscription into the one stream that an unsplit subscription would give.
//!
//! The streams are read a slot at a time. What proves a slot (its block, block meta or status) is passed on
//! only if every stream delivered it, so a slot that any stream lost stays a gap.

use std::collections::HashMap;

use futures::{Stream, StreamExt, TryStreamExt, future::try_join_all, stream::BoxStream};
use slotkeep_model::Result;
use yellowstone_grpc_proto::geyser::{SlotStatus, SubscribeUpdate, subscribe_update::UpdateOneof};

use crate::live::harvest::ended;

pub(super) struct Input {
    updates: BoxStream<'static, Result<SubscribeUpdate>>,
    /// The number of block updates in each slot: one for each block filter.
    block_filter_count: usize,
    /// The updates of the oldest slot that is not passed on, and whether no more of them will come.
    segment: Vec<SubscribeUpdate>,
    is_segment_complete: bool,
    /// The first update of the next segment, if that is what ended this one.
    lookahead: Option<SubscribeUpdate>,
}

/// Equal for the updates that different streams or filter parts deliver about one thing.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    Transaction(Vec<u8>),
    TransactionStatus(Vec<u8>),
    Block { blockhash: String, filters: Vec<String> },
    BlockMeta { blockhash: String },
    SlotStatus(i32),
}

fn get_slot(update: &SubscribeUpdate) -> Option<u64> {
    match update.update_oneof.as_ref()? {
        UpdateOneof::Transaction(update) => Some(update.slot),
        UpdateOneof::TransactionStatus(update) => Some(update.slot),
        UpdateOneof::Block(update) => Some(update.slot),
        UpdateOneof::BlockMeta(update) => Some(update.slot),
        // Lesser statuses prove nothing, and come out of order with the slots that are being delivered.
        UpdateOneof::Slot(update) => {
            matches!(update.status(), SlotStatus::SlotConfirmed | SlotStatus::SlotFinalized)
                .then_some(update.slot)
        }
        _ => None,
    }
}

fn get_subject(update: &SubscribeUpdate) -> Option<Subject> {
    Some(match update.update_oneof.as_ref()? {
        UpdateOneof::Transaction(update) => Subject::Transaction(
            update.transaction.as_ref().map(|info| info.signature.clone()).unwrap_or_default(),
        ),
        UpdateOneof::TransactionStatus(status) => Subject::TransactionStatus(status.signature.clone()),
        UpdateOneof::Block(block) => {
            Subject::Block { blockhash: block.blockhash.clone(), filters: update.filters.clone() }
        }
        UpdateOneof::BlockMeta(meta) => Subject::BlockMeta { blockhash: meta.blockhash.clone() },
        UpdateOneof::Slot(update) => Subject::SlotStatus(update.status),
        _ => return None,
    })
}

impl Input {
    pub fn new(updates: BoxStream<'static, Result<SubscribeUpdate>>, block_filter_count: usize) -> Self {
        Self { updates, block_filter_count, segment: Vec::new(), is_segment_complete: false, lookahead: None }
    }

    /// Reads to the end of the segment, and returns its slot.
    async fn fill_segment(&mut self) -> Result<u64> {
        loop {
            let segment_slot = self.segment.first().and_then(get_slot);
            if let Some(slot) = segment_slot.filter(|_| self.is_segment_complete) {
                return Ok(slot);
            }
            let update = match self.lookahead.take() {
                Some(update) => update,
                None => self.updates.next().await.ok_or_else(ended)??,
            };
            let Some(slot) = get_slot(&update) else { continue };
            if segment_slot.is_some_and(|segment_slot| segment_slot != slot) {
                (self.lookahead, self.is_segment_complete) = (Some(update), true);
                continue;
            }
            let is_status = matches!(update.update_oneof, Some(UpdateOneof::Slot(_)));
            self.segment.push(update);
            self.is_segment_complete = is_status || self.segment.len() == self.block_filter_count;
        }
    }

    fn take_segment(&mut self) -> Vec<SubscribeUpdate> {
        self.is_segment_complete = false;
        std::mem::take(&mut self.segment)
    }
}

pub(super) fn merge_streams(inputs: Vec<Input>) -> impl Stream<Item = Result<SubscribeUpdate>> {
    let slots = futures::stream::try_unfold((inputs, false), async |(mut inputs, mut has_started)| {
        let slots = try_join_all(inputs.iter_mut().map(Input::fill_segment)).await?;
        let oldest_slot = slots.iter().min();
        let block_count = inputs.iter().map(|input| input.block_filter_count).sum();
        let oldest = inputs.iter_mut().zip(&slots).filter(|(_, slot)| Some(*slot) == oldest_slot);
        let segments: Vec<_> = oldest.map(|(input, _)| input.take_segment()).collect();
        // A stream may begin in the middle of a slot, and the reader distrusts only the first slot that it
        // sees. So nothing is passed on until the last stream has begun.
        has_started |= segments.len() == slots.len();
        let updates =
            if has_started { merge_segments(segments, slots.len(), block_count) } else { Vec::new() };
        Ok(Some((futures::stream::iter(updates).map(Ok), (inputs, has_started))))
    });
    slots.try_flatten()
}

/// The updates of one slot: transactions first, each once and with the names of all filters that matched.
fn merge_segments(
    segments: Vec<Vec<SubscribeUpdate>>,
    stream_count: usize,
    block_count: usize,
) -> Vec<SubscribeUpdate> {
    let (mut merged, mut indexes) = (Vec::<(Subject, SubscribeUpdate, usize)>::new(), HashMap::new());
    let mut block_counts = HashMap::<String, usize>::new();
    for update in segments.into_iter().flatten() {
        let Some(subject) = get_subject(&update) else { continue };
        if let Subject::Block { blockhash, .. } = &subject {
            *block_counts.entry(blockhash.clone()).or_default() += 1;
        }
        let index = *indexes.entry(subject.clone()).or_insert(merged.len());
        match merged.get_mut(index) {
            Some((_, first, count)) => {
                *count += 1;
                combine_updates(first, update);
            }
            None => merged.push((subject, update, 1)),
        }
    }
    merged.retain(|(subject, _, count)| match subject {
        Subject::Transaction(_) | Subject::TransactionStatus(_) => true,
        Subject::Block { blockhash, .. } => block_counts[blockhash] == block_count,
        Subject::BlockMeta { .. } | Subject::SlotStatus(_) => *count == stream_count,
    });
    merged.sort_by_key(|(subject, ..)| match subject {
        Subject::Transaction(_) | Subject::TransactionStatus(_) => 0,
        Subject::Block { .. } | Subject::BlockMeta { .. } => 1,
        Subject::SlotStatus(_) => 2,
    });
    merged.into_iter().map(|(_, update, _)| update).collect()
}

fn combine_updates(first: &mut SubscribeUpdate, other: SubscribeUpdate) {
    first.filters.extend(other.filters);
    first.filters.sort_unstable();
    first.filters.dedup();
    if let (Some(UpdateOneof::Block(block)), Some(UpdateOneof::Block(other))) =
        (&mut first.update_oneof, other.update_oneof)
    {
        block.transactions.extend(other.transactions);
        block.transactions.sort_by_key(|info| info.index);
        block.transactions.dedup_by(|a, b| a.signature == b.signature);
    }
}
