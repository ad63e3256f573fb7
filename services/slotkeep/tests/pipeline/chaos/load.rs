//! The simulated chain of a run, and the sources that follow it.
//!
//! Each transaction reaches one source alone, so that no source can make up for what another lost.

use std::{ops::RangeInclusive, time::Duration};

use slotkeep_simchain::{Block, Clock, Keypair, Replay, Settings, Traffic};

use crate::harness::{Bed, Live, START};

/// Two streams that prove their own slots, one direct and one hydrated; one that repair reconciles; a poll.
pub const SOURCES: [&str; 4] = ["yellowstone", "yellowstone-status", "logs-subscribe", "poll"];
const SLOT_TIME: Duration = Duration::from_millis(800);

pub struct Load {
    pub live: Live,
}

impl Load {
    /// Also writes the bed's settings file.
    pub fn new(bed: &Bed, seed: u64) -> Self {
        let traffic = Traffic { transactions_per_block: 2 * SOURCES.len(), ..Traffic::new(seed) };
        // A short outage is replayed by the stream, and a long one is left to repair.
        let settings = Settings { replay: Replay::Window(10), record_calls: false, ..Settings::default() };
        let live = Live::with(traffic, settings);
        let node = &live.node;
        let mut file = format!("[[endpoint]]\ncode = 'rpc'\nurl = '{}'\nrate = 1000\n", node.rpc_url());
        for (number, kind) in SOURCES.into_iter().enumerate() {
            let rest = match kind {
                "poll" => String::new(),
                "logs-subscribe" => format!("url = '{}'", node.ws_url()),
                _ => format!("url = '{}'\naudit = false", node.grpc_url()),
            };
            file += &format!(
                "[[source]]\ncode = '{kind}'\nkind = '{kind}'\naddresses = ['{}']\n\
                 interval = '1s'\nstall_timeout = '5s'\n{rest}\n",
                payer(number).address()
            );
        }
        bed.write("slotkeep.toml", file);
        Self { live }
    }

    /// Whether every source has fixed where it starts, so that the chain may move.
    pub async fn is_followed(&self, bed: &Bed) -> bool {
        self.live.node.open_subscriptions() >= SOURCES.len() - 1
            && bed.rows("SELECT 1 FROM ops.coverage WHERE live_from IS NOT NULL").await.len() == SOURCES.len()
    }

    pub fn play(&self) -> Clock {
        self.live.chain.play(self.blocks(self.tip() + 1..=u64::MAX), SLOT_TIME)
    }

    pub fn blocks(&self, slots: RangeInclusive<u64>) -> impl Iterator<Item = Block> + use<> {
        self.live.traffic.blocks(slots).map(|mut block| {
            for (index, transaction) in block.transactions.iter_mut().enumerate() {
                transaction.sign(&payer(index % SOURCES.len()));
            }
            block
        })
    }

    pub fn tip(&self) -> u64 {
        self.live.chain.tip().unwrap()
    }

    /// Whether core has as many transactions up to `slot` as the chain.
    pub async fn is_extracted(&self, bed: &Bed, slot: u64) -> bool {
        let on_chain = self.live.chain.signatures(START + 1..slot + 1, |_| true).len();
        usize::try_from(bed.count(&format!("core.transactions WHERE slot <= {slot}")).await).unwrap()
            >= on_chain
    }
}

/// The fee payer whose transactions a source takes.
fn payer(source: usize) -> Keypair {
    Keypair::numbered(source as u64)
}
