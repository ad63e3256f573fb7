//! The faults, and the order that a seed gives them.

use rand::{RngExt, rngs::StdRng, seq::SliceRandom};
use slotkeep_runtime::Role::{self, CoreExtract, Hydration, RawPersist, Signal};

pub const ROLES: [Role; 4] = [Signal, Hydration, RawPersist, CoreExtract];

/// `(role, A, B)` stands for the failpoints `A.before_B` and `A.after_B`.
const STEPS: [(Role, &str, &str); 26] = [
    (Signal, "batch", "publish"),
    (Signal, "coverage", "commit"),
    (Signal, "horizon", "commit"),
    (Signal, "poll", "commit"),
    (Signal, "history", "commit"),
    (Hydration, "signal", "commit"),
    (Hydration, "signal", "acknowledge"),
    (Hydration, "claim", "commit"),
    (Hydration, "batch", "publish"),
    (Hydration, "hydration", "commit"),
    (Hydration, "history", "commit"),
    (RawPersist, "ingress", "commit"),
    (RawPersist, "dead_letter", "commit"),
    (RawPersist, "ingress", "acknowledge"),
    (CoreExtract, "stored", "commit"),
    (CoreExtract, "stored", "acknowledge"),
    (CoreExtract, "feed", "commit"),
    (CoreExtract, "summary", "commit"),
    (CoreExtract, "campaign.accept", "commit"),
    (CoreExtract, "campaign.select", "commit"),
    (CoreExtract, "campaign.admit", "commit"),
    (CoreExtract, "replay", "commit"),
    (CoreExtract, "campaign.end", "commit"),
    (CoreExtract, "campaign.announce", "commit"),
    (CoreExtract, "replay.request", "acknowledge"),
    (CoreExtract, "replay.cancel", "acknowledge"),
];

/// A failpoint, in either replica of one role.
#[derive(Clone, Debug)]
pub struct Place(pub Role, pub String);

impl Place {
    pub fn all() -> Vec<Self> {
        let sides =
            |(role, step, act)| ["before", "after"].map(|side| Self(role, format!("{step}.{side}_{act}")));
        let singles =
            ["core.after_inserts", "feed.before_publish"].map(|name| Self(CoreExtract, name.into()));
        STEPS.into_iter().flat_map(sides).chain(singles).collect()
    }

    /// The summariser gives way to all other work, so on a slow machine it waits for the chain to stop.
    pub fn is_reached_under_load(&self) -> bool {
        !self.1.starts_with("summary.")
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// SIGKILL for these of a role's two replicas.
    Kill(Role, &'static [usize]),
    KillNats,
    WipeNats,
    KillPostgres,
    CutStreams,
    /// SIGSTOP for the lease holder that gets here, until another replica has taken over.
    PauseLeaseHolder(Place),
    /// SIGSTOP for the replica that gets here, until the other has done its work.
    PauseWorker(Place),
    KillAt(Place),
    ErrorAt(Place),
}

/// Two of every five faults come from outside, and three are at failpoints. Each kind is dealt from a
/// shuffled deck, so 25 faults hold all of the first kind, and 180 all of the second.
pub fn deal(random: &mut StdRng, count: usize) -> Vec<Fault> {
    let (mut outside, mut inside) = (Vec::new(), Vec::new());
    let draw = |number| {
        let (deck, fresh): (_, fn(&mut StdRng) -> Vec<Fault>) = if [1, 3].contains(&(number % 5)) {
            (&mut outside, from_outside)
        } else {
            (&mut inside, at_failpoints)
        };
        if deck.is_empty() {
            *deck = fresh(random);
            deck.shuffle(random);
        }
        deck.pop().unwrap()
    };
    (0..count).map(draw).collect()
}

fn from_outside(random: &mut StdRng) -> Vec<Fault> {
    const VICTIMS: [&[usize]; 3] = [&[0], &[1], &[0, 1]];
    let kills = ROLES.map(|role| Fault::Kill(role, VICTIMS[random.random_range(0..VICTIMS.len())]));
    let others = [
        Fault::KillNats,
        Fault::WipeNats,
        Fault::KillPostgres,
        Fault::CutStreams,
        Fault::PauseLeaseHolder(Place(Signal, "coverage.after_commit".into())),
        Fault::PauseLeaseHolder(Place(Hydration, "history.after_commit".into())),
    ];
    kills.into_iter().chain(others).collect()
}

fn at_failpoints(_: &mut StdRng) -> Vec<Fault> {
    // Within a commit, whose locks PostgreSQL has to take away.
    let pauses = [
        Fault::PauseLeaseHolder(Place(Signal, "coverage.before_commit".into())),
        Fault::PauseWorker(Place(RawPersist, "ingress.before_commit".into())),
        Fault::PauseWorker(Place(CoreExtract, "stored.before_commit".into())),
    ];
    let both = |place: Place| [Fault::KillAt(place.clone()), Fault::ErrorAt(place)];
    Place::all().into_iter().filter(Place::is_reached_under_load).flat_map(both).chain(pauses).collect()
}
