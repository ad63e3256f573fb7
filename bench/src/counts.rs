//! How many rows a workload should become, worked out without the product's extraction.

use std::iter::Sum;

use anyhow::{Result, ensure};
use slotkeep_simchain::{Block, Transaction};

use crate::rig::Rig;

/// A relation, and how many of its rows one transaction gives.
type Rule = (&'static str, fn(&Transaction) -> usize);

const RULES: [Rule; 9] = [
    ("raw.transactions", |_| 1),
    ("raw.observations", |_| 1),
    ("ops.ledger_entries WHERE status = 'succeeded'", |_| 1),
    ("core.transactions", |_| 1),
    ("core.account_keys", |transaction| transaction.keys().count()),
    ("core.instructions", |transaction| transaction.message.instructions.len()),
    ("core.inner_instructions", inner_instructions),
    ("core.logs", |transaction| transaction.logs().map_or(0, <[_]>::len)),
    ("core.balance_changes WHERE mint IS NULL", lamport_changes),
];

#[derive(Clone, Copy, Default)]
pub struct Counts([usize; RULES.len()]);

impl Counts {
    pub fn of(block: &Block) -> Self {
        Self(RULES.map(|(_, rows)| block.transactions.iter().map(rows).sum()))
    }

    /// Fails unless each relation has exactly its rows.
    pub async fn check(&self, rig: &Rig) -> Result<()> {
        for ((relation, _), expected) in RULES.iter().zip(self.0) {
            let found = usize::try_from(rig.count(relation).await?)?;
            ensure!(found == expected, "{relation} has {found} rows, and should have {expected}");
        }
        Ok(())
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, next| Self(std::array::from_fn(|rule| sum.0[rule] + next.0[rule])))
    }
}

fn inner_instructions(transaction: &Transaction) -> usize {
    let groups = transaction.meta.iter().flat_map(|meta| meta.inner_instructions.iter().flatten());
    groups.map(|group| group.instructions.len()).sum()
}

fn lamport_changes(transaction: &Transaction) -> usize {
    let balances = transaction.meta.iter().flat_map(|meta| meta.pre_balances.iter().zip(&meta.post_balances));
    balances.filter(|(before, after)| before != after).count()
}
