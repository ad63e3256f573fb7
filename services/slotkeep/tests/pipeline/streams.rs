//! Every streaming source, through one gauntlet of faults: the store ends equal to the chain, and
//! coverage never runs ahead of it.

use std::collections::HashSet;

use slotkeep_simchain::{
    Address, Break, Edit, Fault, Method, Replay, Scope, Settings, Traffic, Transaction, Update,
    addresses::COMMON_PROGRAM,
};

use crate::harness::{Bed, Live, START, eventually};

struct Gauntlet {
    bed: Bed,
    live: Live,
    address: Option<Address>,
    tip: u64,
}

impl Gauntlet {
    fn wants(&self, transaction: &Transaction) -> bool {
        !transaction.is_vote() && self.address.is_none_or(|address| transaction.mentions(&address))
    }

    fn publish(&mut self) {
        self.live.publish(self.tip + 1..=self.tip + 4);
        self.tip += 4;
    }

    /// Coverage is read before the store, so whatever it claims must be there.
    async fn covered_slots(&self) -> Vec<u64> {
        let sql = format!(
            "SELECT slot FROM ops.coverage, generate_series({}, {}::bigint) slot WHERE covered @> slot",
            START + 1,
            self.tip
        );
        let covered: Vec<u64> = self.bed.rows(&sql).await.iter().map(|slot| slot.parse().unwrap()).collect();
        let stored: HashSet<_> =
            self.bed.rows("SELECT signature FROM raw.transactions").await.into_iter().collect();
        for slot in &covered {
            for signature in self.live.chain.signatures(slot..=slot, |transaction| self.wants(transaction)) {
                assert!(
                    stored.contains(&signature.to_string()),
                    "slot {slot} was claimed without {signature}"
                );
            }
        }
        covered
    }

    /// Publishes some blocks into whatever is wrong, and waits until they are covered. The last slot
    /// may be a skipped one, which only a later block can prove.
    async fn pass(&mut self, stage: &str) {
        self.publish();
        let last_block = self.live.chain.tip().unwrap();
        let is_whole = |covered: Vec<u64>| (START + 1..=last_block).all(|slot| covered.contains(&slot));
        eventually(&format!("all is covered after {stage}"), async || is_whole(self.covered_slots().await))
            .await;
        self.live.node.heal();
    }

    async fn run(source: &[&str], address: Option<Address>) {
        let traffic = Traffic {
            transactions_per_block: 6,
            vote_percent: 10,
            fee_only_percent: 10,
            skip_one_in: 7,
            ..Traffic::new(11)
        };
        let mut gauntlet = Self {
            bed: Bed::new().await,
            live: Live::with(traffic, Settings::default()),
            address,
            tip: START,
        };
        let node = &gauntlet.live.node;
        let (url, rpc) = (if source[0] == "--ws" { node.ws_url() } else { node.grpc_url() }, node.rpc_url());
        let filter = address.map(|address| format!("--address={address}"));
        let mut args = vec![
            source[0],
            &url,
            "--rpc",
            &rpc,
            "--rpc-rate=1000",
            "--interval=200ms",
            "--stall-timeout=1500ms",
        ];
        args.extend(source[1..].iter().copied().chain(filter.as_deref()));

        let running = gauntlet.bed.run(&args).await;
        gauntlet.bed.wait_for_count("ops.filters WHERE live_from IS NOT NULL", 1).await;
        gauntlet.live.subscribed().await;
        gauntlet.pass("no fault").await;
        gauntlet.stream_faults().await;
        gauntlet.rpc_faults().await;

        running.stop().await.ok();
        gauntlet.publish();
        gauntlet.publish();
        gauntlet.live.node.configure(|settings| settings.replay = Replay::Window(2));
        let _running = gauntlet.bed.run(&args).await;
        gauntlet.pass("downtime longer than the replay window").await;

        let expected = gauntlet.live.chain.signatures(START + 1.., |transaction| gauntlet.wants(transaction));
        gauntlet.bed.wait_for_exactly(expected).await;
        assert_eq!(
            gauntlet.bed.count("raw.conflicts").await + gauntlet.bed.count("ops.dead_letters").await,
            0
        );
        assert!(
            gauntlet
                .bed
                .count("raw.observations WHERE origin = 'live' AND raw_transaction_id IS NOT NULL")
                .await
                > 0
        );
    }

    async fn stream_faults(&mut self) {
        for how in [Break::Disconnect, Break::End, Break::Lagged, Break::Silence, Break::Stall] {
            self.live.subscribed().await;
            self.live.node.inject(Fault::Break(how), Scope::updates().after(1).times(1));
            self.pass(&format!("{how:?}")).await;
        }
        self.live.node.inject(Fault::Omit, Scope::updates().slots(self.tip + 2..=self.tip + 3));
        self.pass("a relay left out whole blocks").await;
        self.live
            .node
            .inject(Fault::Omit, Scope::update(Update::Transaction).slots(self.tip + 1..=self.tip + 2));
        self.live.node.inject(Fault::Omit, Scope::update(Update::Status).slots(self.tip + 1..=self.tip + 2));
        self.live.node.inject(Fault::Edit(Edit::PlaceholderSignature), Scope::update(Update::Logs).every(3));
        self.live.node.inject(Fault::Edit(Edit::ClaimSuccess), Scope::update(Update::Logs));
        self.pass("transactions were left out or misreported").await;
        for replay in [Replay::Empty, Replay::Disabled] {
            self.live.node.configure(|settings| settings.replay = replay);
            self.live.node.interrupt(Break::Disconnect);
            self.pass(&format!("{replay:?} replay")).await;
        }
    }

    /// With the stream silent, so that everything depends on RPC.
    async fn rpc_faults(&mut self) {
        let node = &self.live.node;
        node.inject(Fault::Omit, Scope::updates());
        node.inject(Fault::Http { status: 429, retry_after_seconds: None }, Scope::calls().every(4).times(3));
        node.inject(Fault::Null, Scope::call(Method::GetTransaction).times_each(1));
        node.inject(Fault::WrongSlot, Scope::call(Method::GetTransaction).every(3).times(3));
        node.inject(Fault::Error(-32007), Scope::call(Method::GetBlock).times_each(1));
        self.pass("429s, nulls, lies and false skips").await;
    }
}

macro_rules! gauntlets {
    ($($name:ident: $source:expr, $address:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            Gauntlet::run(&$source, $address).await;
        }
    )*};
}

gauntlets! {
    yellowstone_transactions_leave_no_hole: ["--grpc"], None;
    filtered_yellowstone_transactions_leave_no_hole: ["--grpc"], Some(COMMON_PROGRAM);
    yellowstone_statuses_leave_no_hole: ["--grpc", "--grpc-updates=status"], None;
    yellowstone_blocks_leave_no_hole: ["--grpc", "--grpc-updates=blocks"], None;
    logs_subscribe_leaves_no_hole: ["--ws"], Some(COMMON_PROGRAM);
    block_subscribe_leaves_no_hole: ["--ws", "--ws-method=block"], None;
    filtered_block_subscribe_leaves_no_hole: ["--ws", "--ws-method=block"], Some(COMMON_PROGRAM);
    transaction_subscribe_leaves_no_hole: ["--ws", "--ws-method=transaction"], Some(COMMON_PROGRAM);
}
