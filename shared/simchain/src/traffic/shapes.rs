//! The kinds of transaction that generated traffic holds: swaps, payments and votes.

use std::sync::LazyLock;

use rand::RngExt;

use crate::addresses::{
    ASSOCIATED_TOKEN_PROGRAM, COMMON_PROGRAM, INNER_PROGRAM, LOADED_ADDRESS, RARE_PROGRAM, SYSTEM_PROGRAM,
    TOKEN_PROGRAM, VOTE_PROGRAM, padded,
};
use crate::ledger::keys::{Random, seeded};
use crate::{Address, Config, Draft, Holding, Invocation, Keypair, Version};

const POOL_COUNT: u64 = 256;
const MINT_COUNT: u64 = 64;
const EXCHANGES: [Address; 3] = [INNER_PROGRAM, padded("SimCurveExchange"), padded("SimBookExchange")];
const TIP_ACCOUNT: Address = padded("SimTips");

static POOLS: LazyLock<Vec<Pool>> = LazyLock::new(|| (0..POOL_COUNT).map(Pool::numbered).collect());

/// A market, whose addresses recur from one transaction to the next.
struct Pool {
    exchange: Address,
    table: Address,
    authority: Address,
    mints: [Address; 2],
    vaults: [Address; 2],
    state: [Address; 4],
}

impl Pool {
    fn numbered(number: u64) -> Self {
        let random = &mut seeded("pool", &[number]);
        let mint = |number| fresh(&mut seeded("mint", &[number]));
        Self {
            exchange: EXCHANGES[random.random_range(0..EXCHANGES.len())],
            table: fresh(random),
            authority: fresh(random),
            mints: [mint(0), mint(1 + number % MINT_COUNT)],
            vaults: random.random::<[_; 2]>().map(Address),
            state: random.random::<[_; 4]>().map(Address),
        }
    }

    fn table(&self) -> (Address, Vec<Address>) {
        let singles = [self.exchange, self.authority, LOADED_ADDRESS];
        (self.table, [&singles[..], &self.mints, &self.vaults, &self.state].concat())
    }
}

fn fresh(random: &mut Random) -> Address {
    Address(random.random())
}

fn noise(random: &mut Random, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes[..]);
    bytes
}

pub fn vote(random: &mut Random) -> Draft {
    let validator = random.random_range(0..1_000);
    let payer = Keypair::numbered(validator);
    let writable = vec![Address::numbered(validator), payer.address()];
    let data = [&14u32.to_le_bytes()[..], &noise(random, 112)].concat();
    let vote = Invocation { writable, units: 2_100, ..Invocation::new(VOTE_PROGRAM, data) };
    Draft::new(payer, Version::Legacy).invoke(vote)
}

pub fn ordinary(random: &mut Random) -> Draft {
    let version = match random.random_range(0..100) {
        0..30 => Version::Legacy,
        30..88 => Version::V0,
        _ => Version::V1(Config { loaded_accounts_data_size_limit: Some(1 << 20), ..Config::default() }),
    };
    let draft = Draft::new(Keypair::random(random), version)
        .budget(random.random_range(300_000..600_000), random.random_range(1..200_000));
    match random.random_range(0..100) {
        0..70 => swap(draft, COMMON_PROGRAM, random),
        70..75 => swap(draft, RARE_PROGRAM, random),
        _ => draft.transfer(fresh(random), random.random_range(1..1_000_000_000)),
    }
}

/// A router that calls one exchange for each pool on its route. As on mainnet, most find no trade.
fn swap(mut draft: Draft, router: Address, random: &mut Random) -> Draft {
    let payer = draft.payer.address();
    let hops = if draft.version == Version::Legacy { 1 } else { random.random_range(1..=4) };
    // Nesting the ranges makes the first pools hot.
    let reach = random.random_range(1..POOLS.len() - hops);
    let route = &POOLS[random.random_range(0..reach)..][..hops];
    let trades = random.random_ratio(1, 4);
    let mut routing = Invocation {
        readonly: vec![payer, TOKEN_PROGRAM, fresh(random), fresh(random)],
        logs: vec!["Program log: Instruction: Route".into()],
        units: random.random_range(5_000..30_000),
        ..Invocation::new(router, noise(random, 24 + 12 * hops))
    };
    if draft.version == Version::V0 && random.random_ratio(1, 4) {
        routing.readonly.push(LOADED_ADDRESS);
    }
    for pool in route {
        let exchange = exchange(&mut draft, pool, trades, random);
        routing.writable.extend(&exchange.writable);
        routing.readonly.extend([pool.exchange, pool.authority, pool.mints[0], pool.mints[1]]);
        routing.inner.push(exchange);
        draft.tables.push(pool.table());
    }
    if trades {
        routing.returns = noise(random, 8);
    }
    if random.random_ratio(1, 2) {
        draft = draft.transfer(TIP_ACCOUNT, random.random_range(1_000..100_000));
    }
    if random.random_ratio(3, 4) {
        draft = draft.invoke(ensure_account(payer, routing.writable[0], route[0].mints[0]));
    }
    draft.invoke(routing)
}

fn ensure_account(payer: Address, account: Address, mint: Address) -> Invocation {
    Invocation {
        writable: vec![payer, account],
        readonly: vec![mint, SYSTEM_PROGRAM, TOKEN_PROGRAM],
        logs: vec!["Program log: CreateIdempotent".into()],
        units: 4_338,
        ..Invocation::new(ASSOCIATED_TOKEN_PROGRAM, vec![1])
    }
}

/// The payer sells the pool's first mint for its second, or only looks at the price.
fn exchange(draft: &mut Draft, pool: &Pool, trades: bool, random: &mut Random) -> Invocation {
    let payer = draft.payer.address();
    let wallets = [fresh(random), fresh(random)];
    let event = base64_simd::STANDARD.encode_to_string(noise(random, 96));
    let mut exchange = Invocation {
        writable: [&wallets[..], &pool.vaults, &pool.state].concat(),
        readonly: vec![pool.authority, payer, TOKEN_PROGRAM],
        logs: vec!["Program log: Instruction: Swap".into(), format!("Program data: {event}")],
        units: random.random_range(10_000..45_000),
        ..Invocation::new(pool.exchange, noise(random, 25))
    };
    let legs = [
        (pool.mints[0], 9, (wallets[0], payer), (pool.vaults[0], pool.authority)),
        (pool.mints[1], 6, (pool.vaults[1], pool.authority), (wallets[1], payer)),
    ];
    for (mint, decimals, (source, sender), (destination, receiver)) in legs {
        let amount = if trades { random.random_range(1..1_000_000_000) } else { 0 };
        let before = random.random_range(1_000_000_000..1_000_000_000_000);
        let sent = Holding { account: source, mint, owner: sender, decimals, before, after: before - amount };
        let before = random.random_range(0..1_000_000_000_000);
        let received =
            Holding { account: destination, owner: receiver, before, after: before + amount, ..sent };
        draft.holdings.extend([sent, received]);
        if trades {
            exchange.inner.push(token_transfer(&sent, destination, amount));
        }
    }
    exchange
}

fn token_transfer(source: &Holding, destination: Address, amount: u64) -> Invocation {
    Invocation {
        writable: vec![source.account, destination],
        readonly: vec![source.owner],
        logs: vec!["Program log: Instruction: Transfer".into()],
        units: 4_645,
        ..Invocation::new(TOKEN_PROGRAM, [&[3][..], &amount.to_le_bytes()].concat())
    }
}
