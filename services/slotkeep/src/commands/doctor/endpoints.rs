//! The checks of the RPC endpoints: five calls to each, one of them for a whole block.

use futures::future::join_all;
use slotkeep_model::{
    Code, Result, Slot,
    extract::{Version, extract},
    observation::Time,
    rpc_json::read_block_answer,
};
use slotkeep_rpc::{Ask, BlockAnswer, Detail, Pool};
use tokio::time::Instant;

use super::{Chart, Finding, Outcome, by};

/// About a minute. Healthy nodes are within a few slots of each other.
const MAX_LAG_SLOTS: u64 = 150;
const MAX_BLOCK_AGE_SECONDS: i64 = 120;
/// How far below the tip a block is looked for; more than a few leaders' skipped slots.
const RECENT_SLOTS: u64 = 64;

pub(super) async fn examine(pool: &Pool, deadline: Instant) -> Vec<Chart> {
    let mut examined =
        join_all(pool.endpoint_codes().into_iter().map(|code| examine_one(pool, code, deadline))).await;
    let highest = examined.iter().filter_map(|(_, tip)| *tip).max();
    for (chart, tip) in &mut examined {
        if let Some((tip, highest)) = tip.zip(highest) {
            chart.note("tip", Ok(lag(tip, highest)));
        }
    }
    examined.into_iter().map(|(chart, _)| chart).collect()
}

async fn examine_one(pool: &Pool, code: String, deadline: Instant) -> (Chart, Option<Slot>) {
    let mut chart = Chart::new(format!("endpoint {code}"));
    let ask = Ask { only: Some(code.clone()), ..Ask::default() };
    // The pool checks the genesis hash before its first call.
    let tip = by(deadline, Code::SourceFailed, pool.get_slot(&ask)).await;
    let Some(tip) = chart.require("access", tip).map(|answer| answer.value) else { return (chart, None) };
    let detail = match pool.is_network_assumed(&code) {
        true => format!("it answers, but gives no genesis hash; its settings vouch for {}", pool.network()),
        false => format!("it answers, with the genesis hash of {}", pool.network()),
    };
    chart.note("access", Ok((Outcome::Ok, detail)));
    let (first, block) = tokio::join!(
        by(deadline, Code::SourceFailed, pool.first_available_block(&ask)),
        by(deadline, Code::SourceFailed, recent_block(pool, tip, &ask)),
    );
    chart.note("history", Ok(history(first.map(|answer| answer.value), tip)));
    if let Some(block) = chart.require("blocks", block) {
        chart.note("blocks", Ok(block.versions()));
        chart.note("freshness", Ok(block.freshness()));
    }
    (chart, Some(tip))
}

fn lag(tip: Slot, highest: Slot) -> Finding {
    match highest.get() - tip.get() {
        0 => (Outcome::Ok, format!("slot {tip}")),
        behind @ ..=MAX_LAG_SLOTS => (Outcome::Ok, format!("slot {tip}, {behind} behind another endpoint")),
        behind => {
            (Outcome::Failed, format!("slot {tip}, {behind} behind another endpoint: it is not keeping up"))
        }
    }
}

fn history(first: Result<Slot>, tip: Slot) -> Finding {
    match first {
        Ok(first) => {
            (Outcome::Ok, format!("from slot {first}, {} slots deep", tip.get().saturating_sub(first.get())))
        }
        // Some providers withhold the method, and the pool does without.
        Err(error) => (Outcome::Warning, format!("its depth is unknown: {}", error.message)),
    }
}

struct RecentBlock {
    slot: Slot,
    block_time: Option<i64>,
    transactions: usize,
    version_1: usize,
}

/// Fetched and read as hydration and backfill do it.
async fn recent_block(pool: &Pool, tip: Slot, ask: &Ask) -> Result<RecentBlock> {
    let lacking =
        || Code::SourceFailed.error("it gives no recent block, so gaps cannot be repaired through it");
    let from = Slot::try_from(tip.get().saturating_sub(RECENT_SLOTS))?;
    let slot = *pool.get_blocks(from..=tip, ask).await?.value.last().ok_or_else(lacking)?;
    let BlockAnswer::Found(json) = pool.get_block(slot, Detail::Full, ask).await?.value else {
        return Err(lacking());
    };
    let (facts, transactions) = read_block_answer(&json, slot)?;
    let block_time = facts.block_time.map(Time::seconds);
    let mut block = RecentBlock { slot, block_time, transactions: 0, version_1: 0 };
    for transaction in transactions {
        block.transactions += 1;
        block.version_1 += usize::from(extract(&transaction?.0.document).version == Version::V1);
    }
    Ok(block)
}

impl RecentBlock {
    fn versions(&self) -> Finding {
        let Self { slot, transactions, version_1, .. } = self;
        let detail =
            format!("it takes requests for version 1; block {slot} has {version_1} such, of {transactions}");
        (Outcome::Ok, detail)
    }

    fn freshness(&self) -> Finding {
        match self.block_time.map(|time| Time::now().seconds().saturating_sub(time).max(0)) {
            Some(age @ ..=MAX_BLOCK_AGE_SECONDS) => (Outcome::Ok, format!("its newest block is {age} s old")),
            Some(age) => {
                (Outcome::Warning, format!("its newest block is {age} s old: it lags, or a clock is wrong"))
            }
            None => (Outcome::Warning, "its newest block has no time".into()),
        }
    }
}
