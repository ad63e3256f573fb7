//! Pins calls to one endpoint. Its tip, its oldest block, its address index and its cursors are valid only there.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use slotkeep_model::{Code, Error, Result, Slot};
use slotkeep_rpc::{Ask, Pool};
use tokio::time::Instant;

use super::{lock, tip::TipHistory};
use crate::listings::IndexState;

/// A node prunes continuously.
const OLDEST_BLOCK_TTL: Duration = Duration::from_secs(60);
/// The slots that `getBlocks` is asked for when `getBlocksWithLimit` gives nothing.
const NEXT_BLOCK_SPAN: u64 = 1000;

#[derive(Default)]
pub(crate) struct EndpointState {
    pub(super) tips: Mutex<TipHistory>,
    /// Held across `getSlot`, so that concurrent callers share one call.
    pub(super) tip_refresh: tokio::sync::Mutex<()>,
    oldest_block: Mutex<Option<(Slot, Instant)>>,
    pub index: IndexState,
}

#[derive(Clone)]
pub(crate) struct PinnedEndpoint {
    pub pool: Pool,
    pub ask: Ask,
    pub code: String,
    pub state: Arc<EndpointState>,
}

impl PinnedEndpoint {
    pub(super) fn new(pool: &Pool, code: &str, ask: &Ask, state: Arc<EndpointState>) -> Self {
        let ask = Ask { only: Some(code.to_owned()), avoid: Vec::new(), ..ask.clone() };
        Self { pool: pool.clone(), ask, code: code.to_owned(), state }
    }

    pub fn make_error(&self, cause: impl std::fmt::Display) -> Error {
        Code::SourceFailed.error(format!("endpoint {}: {cause}", self.code))
    }

    pub async fn get_oldest_block(&self) -> Result<Slot> {
        let cached = *lock(&self.state.oldest_block);
        if let Some((slot, _)) = cached.filter(|(_, read_at)| read_at.elapsed() < OLDEST_BLOCK_TTL) {
            return Ok(slot);
        }
        self.read_oldest_block().await
    }

    pub async fn read_oldest_block(&self) -> Result<Slot> {
        let slot = self.pool.first_available_block(&self.ask).await?.value;
        *lock(&self.state.oldest_block) = Some((slot, Instant::now()));
        Ok(slot)
    }

    /// Whether an earlier reading of its oldest block was above `slot`.
    pub(super) fn has_pruned(&self, slot: Slot) -> bool {
        lock(&self.state.oldest_block)
            .is_some_and(|(oldest, read_at)| slot < oldest && read_at.elapsed() < OLDEST_BLOCK_TTL)
    }

    /// Whether it is worth asking for a second copy of `slot`.
    pub async fn holds_slot(&self, slot: Slot) -> bool {
        !self.is_failing()
            && !self.has_pruned(slot)
            && self.wait_for_slot(slot).await.is_ok_and(|tip| tip >= slot)
    }
}

/// Up to `limit` slots with blocks, from `first` on. Call it only for a `first` that is not past the tip: an empty
/// list is then how a node reports a failure of its long-term storage.
pub(crate) async fn list_blocks_from(pool: &Pool, ask: &Ask, first: Slot, limit: usize) -> Result<Vec<Slot>> {
    let mut ask = ask.clone();
    for _ in 0..pool.endpoint_codes().len() {
        let answer = pool.get_blocks_with_limit(first, limit as u64, &ask).await?;
        let mut slots = answer.value;
        if slots.is_empty() {
            slots = pool.get_blocks(first..=first.ahead(NEXT_BLOCK_SPAN), &ask).await?.value;
        }
        if !slots.is_empty() {
            slots.truncate(limit);
            return Ok(slots);
        }
        if ask.only.is_some() {
            break;
        }
        ask.avoid.push(answer.endpoint.code.clone());
    }
    Err(Code::SourceFailed.error(format!(
        "getBlocksWithLimit lists no block from slot {first} on, which is below the tip: the endpoint's storage is failing"
    )))
}
