//! Multiplies a sample of real traffic into any number of distinct, validly signed transactions.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use rand::RngExt;

use crate::ledger::keys::seeded;
use crate::{Address, Block, Keypair, Signature, Transaction};

/// A key in no more of the sample's transactions than this is rarely used, and gets fresh values.
const RARE_USES: usize = 2;

/// Cycles through the sample's non-vote transactions. Each clone has a fresh fee payer, who signs it;
/// further signatures are random. Rarely used keys change with each cycle. Hot keys, programs and mints stay.
///
/// A block depends on its slot alone, so threads can share the work.
pub struct Cloner {
    seed: u64,
    transactions_per_block: usize,
    templates: Vec<Template>,
}

struct Template {
    transaction: Transaction,
    /// Whether each of the transaction's replaceable addresses is rare, in their order.
    rare: Vec<bool>,
}

impl Cloner {
    pub fn new(
        sample: impl IntoIterator<Item = Block>,
        transactions_per_block: usize,
        seed: u64,
    ) -> Result<Self> {
        let transactions = sample.into_iter().flat_map(|block| block.transactions);
        let mut transactions: Vec<_> = transactions.filter(|transaction| !transaction.is_vote()).collect();
        ensure!(!transactions.is_empty(), "the sample holds no transactions but votes");
        let rare_keys = rare_keys(&mut transactions);
        let templates = transactions.into_iter().map(|mut transaction| Template {
            rare: replaceable(&mut transaction).map(|address| rare_keys.contains(address)).collect(),
            transaction,
        });
        Ok(Self { seed, transactions_per_block, templates: templates.collect() })
    }

    /// A block of clones whose parent is the slot before.
    pub fn block(&self, slot: u64) -> Block {
        let count = self.transactions_per_block as u64;
        let clones = (slot * count..(slot + 1) * count).map(|number| self.clone_numbered(number));
        Block::new(slot, slot.saturating_sub(1), clones.collect())
    }

    /// One block for each of `slots`, made as it is asked for.
    pub fn blocks(&self, slots: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Block> {
        slots.into_iter().map(|slot| self.block(slot))
    }

    fn clone_numbered(&self, number: u64) -> Transaction {
        let count = self.templates.len() as u64;
        let template = &self.templates[usize::try_from(number % count).expect("it is below a length")];
        let mask: [u8; 32] = seeded("cycle", &[self.seed, number / count]).random();
        let random = &mut seeded("clone", &[self.seed, number]);
        let payer = Keypair::random(random);
        let mut clone = template.transaction.clone();
        let former_payer = clone.message.account_keys[0];
        for (address, rare) in replaceable(&mut clone).zip(&template.rare) {
            if *address == former_payer {
                *address = payer.address();
            } else if *rare {
                address.0.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
            }
        }
        clone.signatures[1..].fill_with(|| Signature(random.random()));
        clone.sign(&payer);
        clone
    }
}

/// Static keys, loaded addresses and the owners of token accounts.
fn replaceable(transaction: &mut Transaction) -> impl Iterator<Item = &mut Address> {
    let in_meta = transaction.meta.iter_mut().flat_map(|meta| {
        let loaded = meta.loaded_addresses.iter_mut();
        let balances = meta.pre_token_balances.iter_mut().chain(&mut meta.post_token_balances).flatten();
        loaded
            .flat_map(|loaded| loaded.writable.iter_mut().chain(&mut loaded.readonly))
            .chain(balances.filter_map(|balance| balance.owner.as_mut()))
    });
    transaction.message.account_keys.iter_mut().chain(in_meta)
}

fn rare_keys(transactions: &mut [Transaction]) -> HashSet<Address> {
    let mut uses = HashMap::<Address, usize>::new();
    for transaction in transactions.iter_mut() {
        for address in replaceable(transaction).map(|address| *address).collect::<HashSet<_>>() {
            *uses.entry(address).or_default() += 1;
        }
    }
    for address in transactions.iter().flat_map(programs_and_mints) {
        uses.remove(&address);
    }
    uses.into_iter().filter(|(_, uses)| *uses <= RARE_USES).map(|(address, _)| address).collect()
}

/// Logs and token balances name these too, so they cannot change.
fn programs_and_mints(transaction: &Transaction) -> Vec<Address> {
    let mut indexes: Vec<_> =
        transaction.message.instructions.iter().map(|outer| outer.program_id_index).collect();
    let mut addresses = Vec::new();
    if let Some(meta) = &transaction.meta {
        let inner = meta.inner_instructions.iter().flatten().flat_map(|group| &group.instructions);
        indexes.extend(inner.map(|inner| inner.program_id_index));
        let balances = meta.pre_token_balances.iter().chain(&meta.post_token_balances).flatten();
        addresses.extend(balances.map(|balance| balance.mint));
    }
    addresses.extend(indexes.into_iter().filter_map(|index| transaction.keys().nth(index.into())));
    addresses
}
