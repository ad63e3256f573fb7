//! A pipeline of separate processes under live load and seeded faults, against an undisturbed one.
//!
//! `./dev chaos` sets `CHAOS_SEED` and `CHAOS_FAULTS`. The seed fixes the chain, the faults and their order;
//! what each one meets depends on timing.

mod fleet;
mod load;
mod plan;
mod user;
mod verdict;

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use slotkeep_simchain::{Break, Clock};
use tokio::time::sleep;

use self::{
    fleet::Fleet,
    load::Load,
    plan::{Fault, Place},
    user::{LAST_REPLAYED_SLOT, User},
};
use crate::harness::{Bed, START, eventually};

/// After this many faults, what the chain held before the first of them must be in core. So faults overlap
/// the recovery from others, and yet never keep the pipeline from working.
const FAULTS_PER_ROUND: usize = 10;
/// Longer than any recovery that waits for a lease or a claim to end.
const HOLD_CHAIN_AFTER: Duration = Duration::from_secs(15);
/// Each query takes a new connection, and CPU from the pipeline.
const QUERY_EVERY: Duration = Duration::from_millis(700);
/// A lease that ends later than this after some instant was renewed since.
const BEYOND_A_TERM: &str = "interval '7 seconds'";

#[tokio::test]
async fn raw_and_core_end_as_in_an_undisturbed_run() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (seed, count) = (setting("CHAOS_SEED", 1), setting("CHAOS_FAULTS", 25));
    let began = Instant::now();
    eprintln!("chaos: seed {seed}, {count} faults");

    let mut random = StdRng::seed_from_u64(seed);
    let faults = plan::deal(&mut random, count.try_into().unwrap());
    let mut run = Run::start(seed).await;
    eventually("the first slots are extracted", async || {
        run.load.tip() >= LAST_REPLAYED_SLOT && run.load.is_extracted(&run.bed, LAST_REPLAYED_SLOT).await
    })
    .await;
    // However few faults were asked for, every failpoint has to fire.
    Place::all().iter().for_each(|place| run.fleet.arm(place, "error"));
    for round in faults.chunks(FAULTS_PER_ROUND) {
        let tip = run.load.tip();
        for fault in round {
            eprintln!("{:>5} s  {fault:?}", began.elapsed().as_secs());
            run.inject(fault, Duration::from_millis(random.random_range(100..1000))).await;
        }
        run.until_extracted(tip).await;
    }
    for place in Place::all().into_iter().filter(Place::is_reached_under_load) {
        run.until_fired(&place).await;
    }
    run.until_extracted(run.load.tip()).await;
    run.clock = None;

    let Run { bed, load, mut fleet, .. } = run;
    eventually("every failpoint has fired", async || {
        fleet.revive(&bed);
        !Place::all().iter().any(|place| fleet.is_armed(place))
    })
    .await;
    verdict::wait_until_complete(&bed, &load).await;
    let deaths = fleet.deaths;
    fleet.stop().await;
    verdict::assert_sound(&bed).await;
    verdict::assert_equal(&bed, &undisturbed(seed, load.tip()).await).await;
    eprintln!(
        "chaos: seed {seed}: after {count} faults, an error at each of {} failpoints and {deaths} killed processes, \
         all {} transactions are as in an undisturbed run ({} s)",
        Place::all().len(),
        load.live.signatures().len(),
        began.elapsed().as_secs()
    );
}

/// A store that one process has filled from the same chain.
async fn undisturbed(seed: u64, tip: u64) -> Bed {
    const SLOTS_AT_ONCE: u64 = 200;
    let bed = Bed::new().await;
    let load = Load::new(&bed, seed);
    let running = bed.run(&[]).await;
    eventually("the sources have started", async || load.is_followed(&bed).await).await;
    for first in (START + 1..=tip).step_by(SLOTS_AT_ONCE.try_into().unwrap()) {
        load.live.chain.publish_all(load.blocks(first..=tip.min(first + SLOTS_AT_ONCE - 1)));
        eventually("the undisturbed run keeps up", async || load.is_extracted(&bed, load.tip()).await).await;
    }
    verdict::wait_until_complete(&bed, &load).await;
    running.stop().await.ok();
    bed
}

struct Run {
    fleet: Fleet,
    user: User,
    clock: Option<Clock>,
    load: Load,
    bed: Bed,
}

impl Run {
    async fn start(seed: u64) -> Self {
        let bed = Bed::new().await;
        bed.slotkeep(&["migrate"]).await.ok();
        let (load, fleet) = (Load::new(&bed, seed), Fleet::start(&bed));
        eventually("the sources have started", async || load.is_followed(&bed).await).await;
        Self { fleet, user: User::of(&bed).await, clock: Some(load.play()), load, bed }
    }

    /// What was killed stays away for `downtime`, unless it died at a failpoint.
    async fn inject(&mut self, fault: &Fault, downtime: Duration) {
        match fault {
            Fault::Kill(role, which) => {
                self.fleet.signal(*role, which, Signal::KILL);
                sleep(downtime).await;
            }
            Fault::KillNats | Fault::WipeNats => {
                self.bed.nats.kill().await.unwrap();
                if matches!(fault, Fault::WipeNats) {
                    self.bed.nats.wipe().await.unwrap();
                }
                sleep(downtime).await;
                self.bed.nats.restart().await.unwrap();
            }
            Fault::KillPostgres => {
                self.bed.postgres.kill().await.unwrap();
                sleep(downtime).await;
                self.bed.postgres.restart().await.unwrap();
            }
            Fault::CutStreams => self.load.live.node.interrupt(Break::Disconnect),
            Fault::PauseLeaseHolder(place) => {
                let fences = self.bed.rows("SELECT sum(fence) FROM ops.leases").await.remove(0);
                self.pause_at(place).await;
                let renewed = self.bed.rows(&format!("SELECT now() + {BEYOND_A_TERM}")).await.remove(0);
                let taken_over = format!(
                    "SELECT 1 FROM ops.leases HAVING sum(fence) > {fences} AND min(expires_at) > '{renewed}'"
                );
                self.until("another replica holds the lease", async |run| {
                    sleep(QUERY_EVERY).await;
                    !run.bed.rows(&taken_over).await.is_empty()
                })
                .await;
                self.fleet.signal(place.0, &[0, 1], Signal::CONT);
            }
            Fault::PauseWorker(place) => {
                self.pause_at(place).await;
                self.until_extracted(self.load.tip()).await;
                self.fleet.signal(place.0, &[0, 1], Signal::CONT);
            }
            Fault::KillAt(place) => self.arm(place, "kill").await,
            Fault::ErrorAt(place) => self.arm(place, "error").await,
        }
        let next = Instant::now() + downtime / 2;
        self.until("the next fault is due", async |_| Instant::now() >= next).await;
    }

    async fn arm(&mut self, place: &Place, action: &str) {
        self.until_fired(place).await;
        self.fleet.arm(place, action);
    }

    async fn pause_at(&mut self, place: &Place) {
        self.arm(place, "pause").await;
        self.until_fired(place).await;
    }

    async fn until_fired(&mut self, place: &Place) {
        self.until(&format!("{place:?} has fired"), async |run| !run.fleet.is_armed(place)).await;
    }

    /// A machine too slow to catch up under load has the chain held for it.
    async fn until_extracted(&mut self, slot: u64) {
        let (what, began) = (format!("core is whole up to slot {slot}"), Instant::now());
        let is_whole = async |run: &Self| {
            sleep(QUERY_EVERY).await;
            run.load.is_extracted(&run.bed, slot).await
        };
        self.until(&what, async |run| is_whole(run).await || began.elapsed() > HOLD_CHAIN_AFTER).await;
        if began.elapsed() > HOLD_CHAIN_AFTER {
            self.clock = None;
            let gaps = self.bed.rows("SELECT gaps FROM ops.coverage").await;
            eprintln!("         the chain waits until {what}; gaps: {}", gaps.join(" "));
            self.until(&what, is_whole).await;
            self.clock = Some(self.load.play());
        }
    }

    /// Waits, while the fleet is kept whole and the user goes on.
    async fn until(&mut self, what: &str, condition: impl AsyncFn(&Self) -> bool) {
        eventually(what, async || {
            self.fleet.revive(&self.bed);
            self.user.act_when_due(&self.bed).await;
            condition(self).await
        })
        .await;
    }
}
