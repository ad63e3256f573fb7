//! What a stream yields, whatever its protocol, and the conversion pipeline that all streams share.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream::BoxStream};
use slotkeep_model::{
    Code, Error, Result, Signature, Slot,
    document::Document,
    evidence::Link,
    observation::{Sighting, Time},
    parcel::{BlockFacts, Parcel},
    signing::verify_signatures,
};
use slotkeep_runtime::{chunks_at_once, off_thread};

use super::chunks::{UPDATES_PER_CHUNK, chunks};

/// Nothing that follows an error may be used.
pub(crate) type Feed = BoxStream<'static, Result<Harvest>>;

/// What a stream says about its slots, in the order that it said it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Transaction(Slot, Signature),
    /// Something of this slot could not be used, so the stream does not prove it.
    Invalid(Slot),
    Block(BlockEnd),
    /// The slot's status, which follows all else of that slot.
    Status(Slot),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BlockEnd {
    pub link: Link,
    /// All of the block's transactions, matching or not, where the stream tells.
    pub transaction_count: Option<u32>,
    pub has_fee_reward: bool,
    /// Whether its transactions came in the same message.
    pub is_whole: bool,
}

impl Mark {
    pub fn slot(&self) -> Slot {
        match self {
            Self::Transaction(slot, _) | Self::Invalid(slot) | Self::Status(slot) => *slot,
            Self::Block(block) => block.link.slot,
        }
    }
}

/// The yield of some consecutive updates.
#[derive(Default)]
pub(crate) struct Harvest {
    pub parcel: Parcel,
    pub marks: Vec<Mark>,
    pub unusable: usize,
    /// Documents count only once their signatures verify, which is cheaper in batches.
    unverified: Vec<(Sighting, Document)>,
}

impl Harvest {
    /// Takes a whole transaction. Without a usable document it stays a signal, and is hydrated.
    pub fn add(&mut self, sighting: Sighting, document: Option<Document>) {
        match document.filter(|document| document.signature() == sighting.signature) {
            Some(document) => self.unverified.push((sighting, document)),
            None => self.parcel.sightings.push(sighting),
        }
    }

    /// `is_counted` is whether the count in `facts` comes from the server, and not from the length of a list.
    pub fn add_block(&mut self, facts: BlockFacts, is_counted: bool, is_whole: bool) {
        let Some(link) = Link::from_facts(&facts) else {
            return self.record_invalid_update(Some(facts.slot));
        };
        let (transaction_count, has_fee_reward) =
            (facts.transaction_count.filter(|_| is_counted), facts.has_fee_reward());
        self.marks.push(Mark::Block(BlockEnd { link, transaction_count, has_fee_reward, is_whole }));
        self.parcel.blocks.push(facts);
    }

    pub fn record_invalid_update(&mut self, slot: Option<Slot>) {
        self.unusable += 1;
        self.marks.extend(slot.map(Mark::Invalid));
    }

    /// Packs the documents. One whose signature does not verify becomes a signal.
    pub fn finish(mut self, verifies_signatures: bool) -> Self {
        let unverified = std::mem::take(&mut self.unverified);
        let documents: Vec<_> = unverified.iter().map(|(_, document)| document).collect();
        let verified =
            if verifies_signatures { verify_signatures(&documents) } else { vec![true; documents.len()] };
        for ((signal, document), is_verified) in unverified.into_iter().zip(verified) {
            let whole = is_verified.then(|| signal.clone().with_document(&document).ok()).flatten();
            self.parcel.sightings.push(whole.unwrap_or(signal));
        }
        self
    }
}

/// A live stream has no good end.
pub(crate) fn ended() -> Error {
    Code::SourceFailed.error("the server ended the stream")
}

/// Converts `updates` in chunks, away from the async threads and in order. With `whole_blocks`, each
/// update is large enough to be a chunk.
pub(crate) fn feed<U: Send + 'static>(
    updates: impl Stream<Item = Result<U>> + Send + 'static,
    whole_blocks: bool,
    get_bytes: fn(&U) -> usize,
    convert: impl Fn(Vec<(U, Time)>) -> Harvest + Send + Sync + 'static,
) -> Feed {
    let stamped = updates.map(|update| update.map(|update| (update, Time::now())));
    let convert = Arc::new(convert);
    let sizes = if whole_blocks { 1..=1 } else { UPDATES_PER_CHUNK };
    chunks(stamped, sizes, move |update| update.as_ref().map_or(0, |(update, _)| get_bytes(update)))
        .map(move |chunk| {
            let (mut updates, mut failure) = (Vec::with_capacity(chunk.len()), None);
            for update in chunk {
                match update {
                    Ok(update) if failure.is_none() => updates.push(update),
                    Ok(_) => {}
                    Err(error) => failure = failure.or(Some(Err(error))),
                }
            }
            let convert = convert.clone();
            async move {
                // An empty harvest would count as a sign of life.
                let harvest = match updates.is_empty() {
                    true => None,
                    false => Some(off_thread(Code::SourceFailed, move || Ok(convert(updates))).await),
                };
                futures::stream::iter([harvest, failure].into_iter().flatten())
            }
        })
        .buffered(chunks_at_once())
        .flatten()
        .boxed()
}
