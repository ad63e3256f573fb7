//! Compares the balances before and after a transaction.

use super::narrow;
use crate::{
    Address,
    document::address,
    proto::{Meta, TokenBalance, TokenBalances},
};

const SOL_DECIMALS: u8 = 9;

/// A balance whose amount or owner changed. A token account present on one side only is 0 on the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BalanceChange {
    /// An index into the keys.
    pub account: u8,
    /// `None` for SOL, which has no owners either.
    pub mint: Option<Address>,
    /// The owner after, else before.
    pub owner: Option<Address>,
    pub pre_owner: Option<Address>,
    pub decimals: u8,
    pub pre_amount: u64,
    pub post_amount: u64,
}

pub(super) fn changes(meta: &Meta, keys: &[Address]) -> Vec<BalanceChange> {
    let mut changes = Vec::new();
    for (account, (&pre_amount, &post_amount)) in
        meta.pre_balances.iter().zip(&meta.post_balances).enumerate()
    {
        if pre_amount != post_amount && !is_listed_again(keys, account) {
            changes.push(BalanceChange {
                account: narrow(account),
                mint: None,
                owner: None,
                pre_owner: None,
                decimals: SOL_DECIMALS,
                pre_amount,
                post_amount,
            });
        }
    }
    changes.extend(token_holdings(meta, keys).iter().filter_map(Holding::change));
    changes
}

/// Early messages could list an address twice. It is still one account, and its last entry counts.
fn is_listed_again(keys: &[Address], account: usize) -> bool {
    keys.get(account).is_some_and(|key| keys[account + 1..].contains(key))
}

/// One account's balance of one mint, on each side that has it.
struct Holding<'a> {
    latest: &'a TokenBalance,
    sides: [Option<&'a TokenBalance>; 2],
}

/// The outer join of the two lists. It is quadratic in at most 256 entries, and mostly in a few.
fn token_holdings<'a>(meta: &'a Meta, keys: &[Address]) -> Vec<Holding<'a>> {
    let mut holdings: Vec<Holding> = Vec::new();
    for (side, list) in [&meta.pre_token_balances, &meta.post_token_balances].into_iter().enumerate() {
        for balance in list.iter().flat_map(|TokenBalances { balances }| balances) {
            let known = holdings.iter().position(|holding| is_same_holding(holding.latest, balance, keys));
            let holding = match known {
                Some(position) => &mut holdings[position],
                None => holdings.push_mut(Holding { latest: balance, sides: [None; 2] }),
            };
            holding.latest = balance;
            holding.sides[side] = Some(balance);
        }
    }
    holdings
}

fn is_same_holding(left: &TokenBalance, right: &TokenBalance, keys: &[Address]) -> bool {
    let key = |balance: &TokenBalance| keys.get(balance.account as usize);
    let same_account = left.account == right.account || (key(left).is_some() && key(left) == key(right));
    same_account && left.mint == right.mint
}

impl Holding<'_> {
    fn change(&self) -> Option<BalanceChange> {
        let [pre_amount, post_amount] = self.sides.map(|side| side.map_or(0, |balance| balance.amount));
        let [pre_owner, post_owner] = self.sides.map(|side| side?.owner.as_deref().map(address));
        let owner_changed = pre_owner.zip(post_owner).is_some_and(|(pre, post)| pre != post);
        (pre_amount != post_amount || owner_changed).then(|| BalanceChange {
            account: narrow(self.latest.account),
            mint: Some(address(&self.latest.mint)),
            owner: post_owner.or(pre_owner),
            pre_owner,
            decimals: narrow(self.latest.decimals),
            pre_amount,
            post_amount,
        })
    }
}
