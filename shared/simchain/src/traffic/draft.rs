//! Builds a signed transaction, with consistent metadata, from a description of what it does.

use super::execution;
use crate::addresses::{COMPUTE_BUDGET_PROGRAM, SYSTEM_PROGRAM, TOKEN_PROGRAM};
use crate::ledger::wire::narrow;
use crate::{
    Address, Config, Failure, Hash, Header, Instruction, Keypair, LoadedAddresses, Lookup, Message, Meta,
};
use crate::{TokenAmount, TokenBalance, Transaction, Version};

const LAMPORTS_PER_SIGNATURE: u64 = 5_000;
const PAYER_LAMPORTS: u64 = 1_000_000_000_000;
const RENT_EXEMPT_LAMPORTS: u64 = 2_039_280;

/// A transaction before it is compiled, run and signed.
#[derive(Clone)]
pub struct Draft {
    pub payer: Keypair,
    pub version: Version,
    pub recent_blockhash: Hash,
    pub invocations: Vec<Invocation>,
    /// Lookup tables and their contents. Version 0 loads from them whatever it can.
    pub tables: Vec<(Address, Vec<Address>)>,
    pub holdings: Vec<Holding>,
    pub outcome: Outcome,
    compute_unit_limit: u32,
    priority_fee: u64,
    payments: Vec<(Address, u64)>,
}

/// One call of a program, and the calls that it makes.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub program: Address,
    pub writable: Vec<Address>,
    pub readonly: Vec<Address>,
    pub data: Vec<u8>,
    /// Whole log entries, such as `Program log: hello`.
    pub logs: Vec<String>,
    pub inner: Vec<Invocation>,
    pub returns: Vec<u8>,
    /// Compute units, not counting those of `inner`.
    pub units: u64,
}

/// A token account, which some invocation must name, and its amounts.
#[derive(Clone, Copy, Debug)]
pub struct Holding {
    pub account: Address,
    pub mint: Address,
    pub owner: Address,
    pub decimals: u8,
    pub before: u64,
    pub after: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Succeeds,
    /// The last top-level instruction fails.
    Fails,
    /// Loading fails: the fee is paid, and logs and inner instructions are null.
    FeeOnly,
}

impl Invocation {
    pub fn new(program: Address, data: Vec<u8>) -> Self {
        Self {
            program,
            writable: Vec::new(),
            readonly: Vec::new(),
            data,
            logs: Vec::new(),
            inner: Vec::new(),
            returns: Vec::new(),
            units: 150,
        }
    }

    /// Visits each address that this call or its callees name, and says whether it is written to.
    fn visit(&self, visitor: &mut impl FnMut(Address, bool)) {
        self.writable.iter().for_each(|address| visitor(*address, true));
        self.readonly.iter().for_each(|address| visitor(*address, false));
        visitor(self.program, false);
        self.inner.iter().for_each(|callee| callee.visit(visitor));
    }

    pub(super) fn compile(&self, keys: &[Address]) -> Instruction {
        Instruction {
            program_id_index: position(keys, &self.program),
            accounts: self.writable.iter().chain(&self.readonly).map(|key| position(keys, key)).collect(),
            data: self.data.clone(),
        }
    }
}

fn position(keys: &[Address], key: &Address) -> u8 {
    narrow(keys.iter().position(|candidate| candidate == key).expect("an invocation names the address"))
}

impl Draft {
    pub fn new(payer: Keypair, version: Version) -> Self {
        Self {
            payer,
            version,
            recent_blockhash: Hash::numbered(0),
            invocations: Vec::new(),
            tables: Vec::new(),
            holdings: Vec::new(),
            outcome: Outcome::Succeeds,
            compute_unit_limit: 200_000,
            priority_fee: 0,
            payments: Vec::new(),
        }
    }

    /// Adds a top-level instruction.
    pub fn invoke(mut self, invocation: Invocation) -> Self {
        self.invocations.push(invocation);
        self
    }

    /// Adds a transfer from the payer, who starts with 1,000 SOL.
    pub fn transfer(mut self, recipient: Address, lamports: u64) -> Self {
        self.payments.push((recipient, lamports));
        let data = [&2u32.to_le_bytes()[..], &lamports.to_le_bytes()].concat();
        let writable = vec![self.payer.address(), recipient];
        self.invoke(Invocation { writable, ..Invocation::new(SYSTEM_PROGRAM, data) })
    }

    /// Bids for priority, in the way of the draft's version, and raises the fee to match.
    pub fn budget(mut self, limit: u32, micro_lamports_per_unit: u64) -> Self {
        self.compute_unit_limit = limit;
        self.priority_fee = (u64::from(limit) * micro_lamports_per_unit).div_ceil(1_000_000);
        if let Version::V1(config) = &mut self.version {
            *config =
                Config { priority_fee: Some(self.priority_fee), compute_unit_limit: Some(limit), ..*config };
            return self;
        }
        let set_limit = [&[2][..], &limit.to_le_bytes()].concat();
        let set_price = [&[3][..], &micro_lamports_per_unit.to_le_bytes()].concat();
        self.invoke(Invocation::new(COMPUTE_BUDGET_PROGRAM, set_limit))
            .invoke(Invocation::new(COMPUTE_BUDGET_PROGRAM, set_price))
    }

    /// # Panics
    /// With more than 256 keys, or a holding whose account no invocation names.
    pub fn build(&self) -> Transaction {
        let (mut writable, mut readonly) = self.named_addresses();
        let (lookups, loaded) = self.look_up(&mut writable, &mut readonly);
        let account_keys = [&[self.payer.address()][..], &writable, &readonly].concat();
        let keys = [&account_keys[..], &loaded.writable, &loaded.readonly].concat();
        let message = Message {
            version: self.version,
            header: Header {
                num_required_signatures: 1,
                num_readonly_signed_accounts: 0,
                num_readonly_unsigned_accounts: narrow(readonly.len()),
            },
            account_keys,
            recent_blockhash: self.recent_blockhash,
            instructions: self.invocations.iter().map(|invocation| invocation.compile(&keys)).collect(),
            lookups,
        };
        let meta = Meta { loaded_addresses: Some(loaded), ..self.meta(&keys) };
        Transaction { signatures: vec![self.payer.sign(&message.to_wire())], message, meta: Some(meta) }
    }

    /// The writable and the read-only addresses, each once and without the payer.
    fn named_addresses(&self) -> (Vec<Address>, Vec<Address>) {
        let payer = self.payer.address();
        let (mut writable, mut readonly) = (Vec::new(), Vec::new());
        for invocation in &self.invocations {
            invocation.visit(&mut |address, written| {
                let list = if written { &mut writable } else { &mut readonly };
                if address != payer && !list.contains(&address) {
                    list.push(address);
                }
            });
        }
        readonly.retain(|address| !writable.contains(address));
        (writable, readonly)
    }

    /// Takes out of the two lists whatever the tables hold.
    fn look_up(
        &self,
        writable: &mut Vec<Address>,
        readonly: &mut Vec<Address>,
    ) -> (Vec<Lookup>, LoadedAddresses) {
        let mut lookups = Vec::new();
        let mut loaded = LoadedAddresses::default();
        for (account_key, table) in self.tables.iter().filter(|_| self.version == Version::V0) {
            let load = |from: &mut Vec<Address>, into: &mut Vec<Address>| -> Vec<u8> {
                let start = into.len();
                into.extend(from.extract_if(.., |address| table.contains(address)));
                into[start..].iter().map(|address| position(table, address)).collect()
            };
            let writable_indexes = load(writable, &mut loaded.writable);
            let readonly_indexes = load(readonly, &mut loaded.readonly);
            if !writable_indexes.is_empty() || !readonly_indexes.is_empty() {
                lookups.push(Lookup { account_key: *account_key, writable_indexes, readonly_indexes });
            }
        }
        (lookups, loaded)
    }

    fn meta(&self, keys: &[Address]) -> Meta {
        let succeeds = self.outcome == Outcome::Succeeds;
        let fee = LAMPORTS_PER_SIGNATURE + self.priority_fee;
        let mut pre_balances = vec![RENT_EXEMPT_LAMPORTS; keys.len()];
        pre_balances[0] = PAYER_LAMPORTS;
        let mut post_balances = pre_balances.clone();
        post_balances[0] -= fee;
        for (recipient, lamports) in self.payments.iter().filter(|_| succeeds) {
            post_balances[0] -= lamports;
            post_balances[usize::from(position(keys, recipient))] += lamports;
        }
        let executed = match self.outcome {
            Outcome::FeeOnly => Meta {
                err: Some(Failure::program_not_found()),
                compute_units_consumed: Some(0),
                ..Meta::default()
            },
            _ => execution::run(&self.invocations, keys, self.compute_unit_limit.into(), succeeds),
        };
        let amount_after = |holding: &Holding| if succeeds { holding.after } else { holding.before };
        Meta {
            fee,
            pre_balances,
            post_balances,
            pre_token_balances: Some(self.token_balances(keys, |holding| holding.before)),
            post_token_balances: Some(self.token_balances(keys, amount_after)),
            rewards: Some(Vec::new()),
            cost_units: executed.compute_units_consumed.map(|units| units + 720 + 150 * keys.len() as u64),
            ..executed
        }
    }

    fn token_balances(&self, keys: &[Address], amount: impl Fn(&Holding) -> u64) -> Vec<TokenBalance> {
        let describe = |holding: &Holding| TokenBalance {
            account_index: position(keys, &holding.account),
            mint: holding.mint,
            ui_token_amount: TokenAmount::new(amount(holding), holding.decimals),
            owner: Some(holding.owner),
            program_id: Some(TOKEN_PROGRAM),
        };
        let mut balances: Vec<_> = self.holdings.iter().map(describe).collect();
        balances.sort_by_key(|balance| balance.account_index);
        balances
    }
}
