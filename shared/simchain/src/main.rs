//! Serves a simulated chain until interrupted.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use serde_json::json;
use slotkeep_simchain::{Chain, GENESIS_HASH, Hash, Node, Provider, Replay, Settings, Traffic, load_blocks};
use tokio::signal::unix::{SignalKind, signal};

/// Bounds memory. Older blocks are made again when they are asked for.
const HELD_TRANSACTIONS: u64 = 20_000;
/// How many of those are made before serving, so that a restart leaves recent history searchable.
const TRANSACTIONS_AT_START: u64 = 1_000;
/// A reader further behind than this is dropped, as a real node would drop it.
const MAX_READER_LAG_SLOTS: u64 = 300;

/// Serves a simulated Solana chain over JSON-RPC, WebSocket and Yellowstone gRPC.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Where to serve JSON-RPC. Port 0 picks a free one.
    #[arg(long, default_value = "127.0.0.1:8899")]
    rpc_listen: SocketAddr,
    /// Where to serve WebSocket subscriptions.
    #[arg(long, default_value = "127.0.0.1:8900")]
    ws_listen: SocketAddr,
    /// Where to serve Yellowstone gRPC.
    #[arg(long, default_value = "127.0.0.1:10000")]
    grpc_listen: SocketAddr,
    /// Transactions a second, rounded up to a whole number in each block.
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u64).range(..=50_000))]
    rate: u64,
    /// The length of a slot in milliseconds.
    #[arg(long, default_value_t = 400, value_parser = value_parser!(u64).range(10..=10_000))]
    slot_ms: u64,
    /// With the rate and the slot length, decides every block.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Serve these saved getBlock results (files or folders) in place of generated traffic.
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["rate", "slot_ms", "seed"])]
    blocks: Vec<PathBuf>,
    /// What getGenesisHash answers.
    #[arg(long, default_value = GENESIS_HASH)]
    genesis_hash: Hash,
    /// Whose free plan to imitate: its limits, its errors and the methods that it lacks.
    #[arg(long, value_enum, default_value_t)]
    provider: Provider,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let mut settings = Settings {
        rpc_listen: options.rpc_listen,
        ws_listen: options.ws_listen,
        grpc_listen: options.grpc_listen,
        genesis_hash: options.genesis_hash.to_string(),
        record_calls: false,
        ..options.provider.get_settings()
    };
    let chain = if options.blocks.is_empty() {
        settings.max_reader_lag_slots = Some(MAX_READER_LAG_SLOTS);
        generated_chain(&options)?
    } else {
        settings.replay = Replay::Window(u64::MAX);
        let chain = Chain::new();
        chain.publish_all(load_blocks(&options.blocks)?);
        chain
    };
    let node = Node::start(&chain, settings)?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    println!("{}", json!({"rpc": node.rpc_url(), "ws": node.ws_url(), "grpc": node.grpc_url()}));
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// A chain that keeps up with the wall clock for as long as the process lives.
fn generated_chain(options: &Options) -> Result<Chain> {
    let per_block = (options.rate * options.slot_ms).div_ceil(1000);
    ensure!(
        per_block <= HELD_TRANSACTIONS,
        "a block holds at most {HELD_TRANSACTIONS}: lower --rate or --slot-ms"
    );
    let traffic = Traffic {
        transactions_per_block: per_block.try_into()?,
        slot_ms: options.slot_ms,
        ..Traffic::new(options.seed)
    };
    // Two slots in a row always have a block between them.
    let slots_holding = |transactions: u64| (transactions / per_block.max(1)).max(2);
    let held_slots = slots_holding(HELD_TRANSACTIONS);
    let first_live = traffic.current_slot();
    let chain = Chain::with_archive(traffic);
    chain.publish_all(
        traffic.blocks(first_live.saturating_sub(slots_holding(TRANSACTIONS_AT_START))..first_live),
    );
    let live = chain.clone();
    thread::spawn(move || {
        for block in traffic.blocks(first_live..) {
            let slot = block.slot;
            thread::sleep(traffic.end_of(slot).duration_since(SystemTime::now()).unwrap_or(Duration::ZERO));
            live.publish(block);
            live.prune_before(slot.saturating_sub(held_slots));
        }
    });
    Ok(chain)
}
