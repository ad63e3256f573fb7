//! Seeded combinations of faults, for each source. `FAULT_SEED` and `FAULT_CASES` choose other and more cases.

use std::collections::HashSet;

use slotkeep_simchain::{
    Address, Edit, Fault, Method, Node, Scope, Update,
    addresses::{COMMON_PROGRAM, SYSTEM_PROGRAM},
};

use super::{World, live_evidence::list_many_addresses};
use crate::harness::{Running, eventually};

const FIRST: u64 = 101;
const LAST: u64 = 128;
/// Faults strike up to here, so that later blocks can show a fork.
const LAST_FAULTY: u64 = 124;
const FAULTS_PER_CASE: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Source {
    Backfill,
    Poll,
    Yellowstone,
    /// With more addresses than are audited in full.
    SampledYellowstone,
    Logs,
    BlockSubscribe,
}

/// SplitMix64, so that a seed gives the same case with any version of any library.
struct Random(u64);

impl Random {
    fn draw_below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }
}

/// One fault that concerns a source, with its description. Without `has_second`, only one that a single
/// endpoint's own answers reveal.
fn draw_fault(
    random: &mut Random,
    source: Source,
    address: Option<Address>,
    has_second: bool,
) -> (String, Fault, Scope) {
    let slot = FIRST + random.draw_below(LAST_FAULTY - FIRST);
    let (listings, calls) =
        (Scope::call(Method::GetSignaturesForAddress), Scope::calls().slots(slot..=slot + 1));
    let block = Scope::call(Method::GetBlock).slots(slot..=slot);
    let mut faults = vec![
        ("parent too low", Fault::WrongParent(-2), calls.clone()),
        ("parent too high", Fault::WrongParent(1), calls.clone()),
        ("fork", Fault::ForkFrom(slot), block.clone()),
        ("emptied block", Fault::OmitTransactions(usize::MAX), block.clone()),
        ("forged", Fault::Edit(Edit::Tamper), calls.clone()),
        ("null meta", Fault::Edit(Edit::StripMeta), calls.clone()),
        ("no loaded addresses", Fault::Edit(Edit::StripLoadedAddresses), calls.clone()),
        ("no block list", Fault::EmptyList, Scope::call(Method::GetBlocks).every(2)),
        ("no later blocks", Fault::EmptyList, Scope::call(Method::GetBlocksWithLimit)),
        ("wrong tip", Fault::WrongSlot, Scope::call(Method::GetSlot).every(3)),
    ];
    if has_second {
        faults.push(("missing transaction", Fault::OmitTransactions(1), block));
        faults.push((
            "long fork",
            Fault::ForkFrom(slot),
            Scope::call(Method::GetBlock).slots(slot..=slot + 1),
        ));
    }
    if let Some(address) = address {
        faults.extend([
            ("own cursors only", Fault::OwnCursorsOnly, listings.clone()),
            ("clamped pages", Fault::ClampLimit(10), listings.clone()),
            ("short pages", Fault::ClampLimit(1), listings.clone().every(3)),
            ("two empty pages", Fault::EmptyList, listings.clone().times(2)),
            ("epochs reversed", Fault::ReverseEpochs(8), listings.clone()),
            ("slots reversed", Fault::ReverseWithinSlot, listings.clone().every(2)),
            ("shallow index", Fault::IndexFrom(slot), listings.clone()),
            ("address not indexed", Fault::IndexAddressFrom { address, slot: u64::MAX }, listings),
        ]);
    }
    if !matches!(source, Source::Backfill | Source::Poll) {
        let updates = Scope::updates().slots(slot..=slot + 1);
        let lost = [Update::Transaction, Update::Logs]
            .map(|kind| Scope::update(kind).every(3 + random.draw_below(5)));
        // Twice, so that most cases have a stream fault.
        for _ in 0..2 {
            faults.extend(lost.clone().map(|scope| ("lost updates", Fault::Omit, scope)));
            faults.push(("lost blocks", Fault::Omit, updates.clone()));
            faults.push(("forged updates", Fault::Edit(Edit::Tamper), updates.clone()));
            faults.push(("updates without logs", Fault::Edit(Edit::StripExtendedMeta), updates.clone()));
        }
    }
    let index = random.draw_below(faults.len() as u64);
    let (name, fault, scope) = faults.swap_remove(index.try_into().unwrap());
    (format!("{name} (slot {slot})"), fault, scope)
}

struct Case {
    world: World,
    source: Source,
    address: Option<Address>,
}

impl Case {
    fn list_expected(&self, first: u64, last: u64) -> Vec<slotkeep_simchain::Signature> {
        let takes_votes = matches!(self.source, Source::Backfill);
        let is_named =
            |it: &slotkeep_simchain::Transaction| self.address.is_none_or(|address| it.mentions(&address));
        self.world.chain.signatures(first..=last, |it| (takes_votes || !it.is_vote()) && is_named(it))
    }

    /// Publishes the slots, and starts to fetch them through `endpoints`.
    async fn start(&self, endpoints: &[&Node]) -> Running {
        let World { bed, node, .. } = &self.world;
        let mut args: Vec<String> =
            endpoints.iter().map(|node| format!("--rpc={}", node.rpc_url())).collect();
        args.extend(self.address.map(|address| match self.source {
            Source::SampledYellowstone => format!("--address={}", list_many_addresses()),
            _ => format!("--address={address}"),
        }));
        args.extend(match self.source {
            Source::Backfill => {
                self.world.publish(FIRST..=LAST + 200);
                return Running::spawn(
                    bed.command(&["backfill", &format!("--slots={FIRST}..{LAST}")]).args(args),
                );
            }
            Source::Poll => vec![],
            Source::Yellowstone | Source::SampledYellowstone => vec![format!("--grpc={}", node.grpc_url())],
            Source::Logs => vec![format!("--ws={}", node.ws_url())],
            Source::BlockSubscribe => vec![format!("--ws={}", node.ws_url()), "--ws-method=block".into()],
        });
        let running =
            Running::ready(bed.command(&["run", "--interval=200ms", "--stall-timeout=2s"]).args(args)).await;
        self.world.live_from().await;
        let is_poll = matches!(self.source, Source::Poll);
        eventually("the stream is open", async || is_poll || node.open_subscriptions() > 0).await;
        self.world.publish(FIRST..=LAST + 2);
        running
    }

    /// Waits until each slot is covered, or has failed by both methods, or holds a dead letter. Throughout, each
    /// covered slot must be stored whole.
    async fn check_claims(&self, may_have_gaps: bool) {
        let bed = &self.world.bed;
        let slots = format!("generate_series({FIRST}, {LAST}::bigint) slot");
        let covered = format!("SELECT DISTINCT slot FROM ops.coverage, {slots} WHERE covered @> slot");
        let failed = format!(
            "{covered} UNION SELECT slot FROM ops.deferrals, {slots} WHERE failures > 1 AND slots @> slot
                       UNION SELECT slot FROM ops.dead_letters WHERE slot BETWEEN {FIRST} AND {LAST}"
        );
        eventually("every slot has its outcome", async || {
            let ended_count = bed.rows(if may_have_gaps { &failed } else { &covered }).await.len();
            // Coverage is read before the store, so whatever it claims must be there.
            let claimed = bed.rows(&covered).await;
            let stored: HashSet<_> =
                bed.rows("SELECT signature FROM raw.transactions").await.into_iter().collect();
            for slot in claimed.iter().map(|slot| slot.parse().unwrap()) {
                for signature in self.list_expected(slot, slot) {
                    assert!(
                        stored.contains(&signature.to_string()),
                        "slot {slot} was claimed without {signature}"
                    );
                }
            }
            ended_count as u64 == LAST - FIRST + 1
        })
        .await;
    }
}

async fn run_case(source: Source, address: Option<Address>, seed: u64, has_second: bool) {
    let case = Case { world: World::new(90..=100).await, source, address };
    let World { bed, node, chain, .. } = &case.world;
    let (mut random, second) = (Random(seed * 2 + u64::from(has_second)), case.world.other_node());
    for _ in 0..FAULTS_PER_CASE {
        let (description, fault, scope) = draw_fault(&mut random, source, address, has_second);
        println!("{source:?}, seed {seed}, second endpoint {has_second}: {description}");
        node.inject(fault, scope);
    }
    let endpoints = match (has_second, random.draw_below(4)) {
        (false, _) => vec![node],
        (true, 0) => vec![&second, node],
        (true, _) => vec![node, &second],
    };
    let running = case.start(&endpoints).await;
    let _running = match source {
        Source::Backfill => {
            let finished = running.wait().await;
            assert!(finished.code == Some(0) || (!has_second && finished.code == Some(1)), "{finished:#?}");
            None
        }
        _ => Some(running),
    };
    case.check_claims(!has_second).await;
    for signature in bed.rows("SELECT signature FROM raw.transactions").await {
        assert!(chain.find(&signature.parse().unwrap()).is_some(), "{signature} is not on the chain");
    }
    if has_second {
        let last = if matches!(source, Source::Backfill) { LAST } else { LAST + 2 };
        bed.wait_for_exactly(case.list_expected(FIRST, last)).await;
        bed.wait_for_count("raw.transactions WHERE NOT is_complete", 0).await;
        case.world.assert_stored_as_on_chain().await;
    }
}

async fn run_cases(name: &str, source: Source, address: Option<Address>) {
    let read_number =
        |variable, default| std::env::var(variable).map_or(default, |text| text.parse().unwrap());
    // Each source gets other faults from the same seed.
    let first_seed = read_number("FAULT_SEED", 1) * 10_000 + name.bytes().map(u64::from).sum::<u64>();
    for seed in first_seed..first_seed + read_number("FAULT_CASES", 1) {
        tokio::join!(run_case(source, address, seed, false), run_case(source, address, seed, true));
    }
}

macro_rules! sources {
    ($($name:ident: $source:ident, $address:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            run_cases(stringify!($name), Source::$source, $address).await;
        }
    )*};
}

sources! {
    backfill_by_slots: Backfill, None;
    backfill_by_address: Backfill, Some(COMMON_PROGRAM);
    backfill_of_a_built_in_program: Backfill, Some(SYSTEM_PROGRAM);
    polling_of_all_transactions: Poll, None;
    polling_by_address: Poll, Some(COMMON_PROGRAM);
    unfiltered_yellowstone: Yellowstone, None;
    filtered_yellowstone: Yellowstone, Some(COMMON_PROGRAM);
    sampled_yellowstone: SampledYellowstone, Some(COMMON_PROGRAM);
    logs_subscribe: Logs, Some(COMMON_PROGRAM);
    block_subscribe: BlockSubscribe, None;
}
