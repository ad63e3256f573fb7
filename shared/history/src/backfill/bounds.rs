//! Turns a request's slots and times into one range of slots.

use std::ops::RangeInclusive;

use slotkeep_model::{Code, Result, Slot};
use slotkeep_rpc::{Ask, Pool};
use slotkeep_store::JobRequest;

use crate::{ChainReader, endpoints::list_blocks_from};

pub(super) async fn resolve(
    chain: &ChainReader,
    ask: &Ask,
    request: &JobRequest,
) -> Result<RangeInclusive<Slot>> {
    let (pool, tip) = (&chain.pool, chain.read_tip(ask).await?);
    let (mut first, mut last) = request.slots.clone().unwrap_or(Slot::MIN..=tip).into_inner();
    if last > tip {
        return Err(
            Code::SettingsInvalid.error(format!("slot {last} is past the chain's tip, which is {tip}"))
        );
    }
    if request.since.is_none() && request.until.is_none() {
        return Ok(first..=last);
    }
    let oldest = get_oldest_block(pool, ask).await?;
    if let Some(since) = request.since {
        match first_slot_from(pool, ask, oldest..=tip, since.seconds()).await? {
            Some(slot) => first = first.max(slot),
            // Nothing tells how far before that block the time lies.
            None if request.slots.is_none() && oldest > Slot::MIN.next() => {
                return Err(Code::SettingsInvalid.error(format!(
                    "--since is before the oldest block that the endpoints have, in slot {oldest}: \
                     give a later time, --slots or --archive-rpc"
                )));
            }
            None => {}
        }
    }
    if let Some(until) = request.until {
        let after =
            first_slot_from(pool, ask, oldest..=tip, until.seconds() + 1).await?.ok_or_else(|| {
                Code::SettingsInvalid.error("--until is before the oldest block that the endpoints have")
            })?;
        last = last.min(after.back(1));
    }
    if first > last {
        return Err(Code::SettingsInvalid.error("no slot of the chain lies within these bounds"));
    }
    Ok(first..=last)
}

/// The oldest block of any endpoint.
pub(super) async fn get_oldest_block(pool: &Pool, ask: &Ask) -> Result<Slot> {
    Ok(pool.first_available_block(&Ask { slot: Some(Slot::MIN), ..ask.clone() }).await?.value)
}

/// The slot after the last block of `history` that is older than `seconds`; `None` if no block is.
async fn first_slot_from(
    pool: &Pool,
    ask: &Ask,
    history: RangeInclusive<Slot>,
    seconds: i64,
) -> Result<Option<Slot>> {
    let (mut low, mut high) = (*history.start(), history.end().next());
    while low < high {
        let middle = low.ahead((high.get() - low.get()) / 2);
        match list_blocks_from(pool, ask, middle, 1).await?.first().filter(|block| **block < high) {
            Some(&block) if time_of(pool, ask, block).await? < seconds => low = block.next(),
            _ => high = middle,
        }
    }
    Ok((low > *history.start()).then_some(low))
}

async fn time_of(pool: &Pool, ask: &Ask, block: Slot) -> Result<i64> {
    pool.get_block_time(block, ask).await?.value.ok_or_else(|| {
        Code::NotFound
            .error(format!("no endpoint has the time of block {block}: give --slots in place of times"))
    })
}
