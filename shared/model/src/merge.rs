//! Combines two sightings of one transaction, with the same result in any order.

use prost::Message;
use sha2::{Digest, Sha256};

use crate::{
    chain_error::ChainError,
    document::{Document, LOG_TRUNCATED},
    proto::{
        InnerGroup, InnerInstruction, InnerInstructions, Logs, Meta, Reward, TokenBalance, TokenBalances,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct Merged {
    pub document: Document,
    /// The first field on which the nodes differed, as they may, and a fixed rule chose.
    pub disagreement: Option<&'static str>,
}

/// Both documents know `field`, and differ on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the documents differ in {field}")]
pub struct Incompatible {
    pub field: &'static str,
}

type Outcome<T> = Result<T, Incompatible>;

/// Commutative, associative and idempotent over documents that are compatible.
pub fn merge(stored: &Document, arrived: &Document) -> Result<Merged, Incompatible> {
    same(stored.transaction().bytes(), arrived.transaction().bytes(), "transaction")?;
    let slot = same(&stored.slot(), &arrived.slot(), "slot")?;
    let (left, right) = match (stored.meta(), arrived.meta()) {
        (Some(left), Some(right)) => (left, right),
        (_, None) => return Ok(Merged { document: stored.clone(), disagreement: None }),
        (None, _) => return Ok(Merged { document: arrived.clone(), disagreement: None }),
    };
    let document = Document::new(slot, stored.transaction().clone(), Some(meta(left, right)?))
        .map_err(|_| Incompatible { field: "meta" })?;
    Ok(Merged { document, disagreement: disagreement(left, right) })
}

fn meta(left: &Meta, right: &Meta) -> Outcome<Meta> {
    Ok(Meta {
        error: error(&left.error, &right.error)?,
        fee: same(&left.fee, &right.fee, "fee")?,
        pre_balances: same(&left.pre_balances, &right.pre_balances, "preBalances")?,
        post_balances: same(&left.post_balances, &right.post_balances, "postBalances")?,
        loaded_addresses: fill(&left.loaded_addresses, &right.loaded_addresses, "loadedAddresses")?,
        inner_instructions: fill_with(
            &left.inner_instructions,
            &right.inner_instructions,
            inner_instructions,
        )?,
        pre_token_balances: fill_with(&left.pre_token_balances, &right.pre_token_balances, |left, right| {
            token_balances(left, right, "preTokenBalances")
        })?,
        post_token_balances: fill_with(
            &left.post_token_balances,
            &right.post_token_balances,
            |left, right| token_balances(left, right, "postTokenBalances"),
        )?,
        logs: fill_with(&left.logs, &right.logs, |left, right| Ok(better_logs(left, right).clone()))?,
        rewards: pairwise_unless_empty(&left.rewards, &right.rewards, "rewards", reward)?,
        return_data: fill(&left.return_data, &right.return_data, "returnData")?,
        compute_units: left.compute_units.max(right.compute_units),
        cost_units: left.cost_units.max(right.cost_units),
    })
}

fn error(left: &Option<ChainError>, right: &Option<ChainError>) -> Outcome<Option<ChainError>> {
    match (left, right) {
        (Some(named), Some(other)) | (Some(other), Some(named)) if named.may_name(other) => {
            Ok(Some(named.clone()))
        }
        _ => same(left, right, "err"),
    }
}

fn inner_instructions(left: &InnerInstructions, right: &InnerInstructions) -> Outcome<InnerInstructions> {
    Ok(InnerInstructions { groups: pairwise(&left.groups, &right.groups, "innerInstructions", inner_group)? })
}

fn inner_group(left: &InnerGroup, right: &InnerGroup, field: &'static str) -> Outcome<InnerGroup> {
    Ok(InnerGroup {
        outer_position: same(&left.outer_position, &right.outer_position, field)?,
        instructions: pairwise(&left.instructions, &right.instructions, field, inner_instruction)?,
    })
}

fn inner_instruction(
    left: &InnerInstruction,
    right: &InnerInstruction,
    field: &'static str,
) -> Outcome<InnerInstruction> {
    Ok(InnerInstruction {
        program: same(&left.program, &right.program, field)?,
        accounts: same(&left.accounts, &right.accounts, field)?,
        data: same(&left.data, &right.data, field)?,
        stack_height: fill(&left.stack_height, &right.stack_height, field)?,
    })
}

fn token_balances(
    left: &TokenBalances,
    right: &TokenBalances,
    field: &'static str,
) -> Outcome<TokenBalances> {
    Ok(TokenBalances {
        balances: pairwise_unless_empty(&left.balances, &right.balances, field, token_balance)?,
    })
}

fn token_balance(left: &TokenBalance, right: &TokenBalance, field: &'static str) -> Outcome<TokenBalance> {
    Ok(TokenBalance {
        account: same(&left.account, &right.account, field)?,
        mint: same(&left.mint, &right.mint, field)?,
        owner: fill(&left.owner, &right.owner, field)?,
        program: fill(&left.program, &right.program, field)?,
        decimals: same(&left.decimals, &right.decimals, field)?,
        amount: same(&left.amount, &right.amount, field)?,
        // Nodes may differ here, since interest depends on their clock. Any text beats none.
        scaled_ui_amount: left.scaled_ui_amount.clone().max(right.scaled_ui_amount.clone()),
    })
}

fn reward(left: &Reward, right: &Reward, field: &'static str) -> Outcome<Reward> {
    Ok(Reward {
        address: same(&left.address, &right.address, field)?,
        lamports: same(&left.lamports, &right.lamports, field)?,
        post_balance: same(&left.post_balance, &right.post_balance, field)?,
        reward_type: fill(&left.reward_type, &right.reward_type, field)?,
        commission: fill(&left.commission, &right.commission, field)?,
        commission_bps: fill(&left.commission_bps, &right.commission_bps, field)?,
    })
}

/// How much a list of log lines tells, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LogExtent {
    /// Old storage gives an empty list for logs that were never recorded.
    Empty,
    Truncated {
        lines_before: usize,
    },
    Complete,
}

fn extent(logs: &Logs) -> LogExtent {
    match logs.lines.iter().position(|line| line == LOG_TRUNCATED) {
        Some(lines_before) => LogExtent::Truncated { lines_before },
        None if logs.lines.is_empty() => LogExtent::Empty,
        None => LogExtent::Complete,
    }
}

/// The greater in one total order, which is what makes arrival order irrelevant.
fn better_logs<'a>(left: &'a Logs, right: &'a Logs) -> &'a Logs {
    std::cmp::max_by_key(left, right, |logs| {
        (extent(logs), logs.lines.len(), <[u8; 32]>::from(Sha256::digest(logs.encode_to_vec())))
    })
}

fn logs_differ(left: &Logs, right: &Logs) -> bool {
    let (lesser, greater) = if extent(left) <= extent(right) { (left, right) } else { (right, left) };
    match extent(lesser) {
        LogExtent::Empty => false,
        LogExtent::Truncated { lines_before } => !greater.lines.starts_with(&lesser.lines[..lines_before]),
        LogExtent::Complete => lesser != greater,
    }
}

fn disagreement(left: &Meta, right: &Meta) -> Option<&'static str> {
    let differ =
        |left: Option<u64>, right: Option<u64>| left.zip(right).is_some_and(|(left, right)| left != right);
    if left.logs.as_ref().zip(right.logs.as_ref()).is_some_and(|(left, right)| logs_differ(left, right)) {
        Some("logMessages")
    } else if differ(left.compute_units, right.compute_units) {
        Some("computeUnitsConsumed")
    } else if differ(left.cost_units, right.cost_units) {
        Some("costUnits")
    } else {
        None
    }
}

fn same<T: Clone + PartialEq>(left: &T, right: &T, field: &'static str) -> Outcome<T> {
    if left == right { Ok(left.clone()) } else { Err(Incompatible { field }) }
}

/// Known beats unknown, and two known values must be the same.
fn fill<T: Clone + PartialEq>(
    left: &Option<T>,
    right: &Option<T>,
    field: &'static str,
) -> Outcome<Option<T>> {
    fill_with(left, right, |left, right| same(left, right, field))
}

fn fill_with<T: Clone>(
    left: &Option<T>,
    right: &Option<T>,
    both: impl FnOnce(&T, &T) -> Outcome<T>,
) -> Outcome<Option<T>> {
    match (left, right) {
        (Some(left), Some(right)) => both(left, right).map(Some),
        (known, None) | (None, known) => Ok(known.clone()),
    }
}

type MergeItem<T> = fn(&T, &T, &'static str) -> Outcome<T>;

fn pairwise<T>(left: &[T], right: &[T], field: &'static str, item: MergeItem<T>) -> Outcome<Vec<T>> {
    same(&left.len(), &right.len(), field)?;
    left.iter().zip(right).map(|(left, right)| item(left, right, field)).collect()
}

/// For the lists that a node's storage turns into empty ones when it lacks them.
fn pairwise_unless_empty<T: Clone>(
    left: &[T],
    right: &[T],
    field: &'static str,
    item: MergeItem<T>,
) -> Outcome<Vec<T>> {
    match (left, right) {
        (known, []) | ([], known) => Ok(known.to_vec()),
        _ => pairwise(left, right, field, item),
    }
}
