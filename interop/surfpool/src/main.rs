//! Runs an offline surfpool node on loopback until Ctrl-C. Prints one line: its RPC URL, its
//! WebSocket URL, and the key of a funded account that exists only in this node.

use surfpool_sdk::{BlockProductionMode, Surfnet};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = Surfnet::builder()
        .offline(true)
        .block_production_mode(BlockProductionMode::Clock)
        .slot_time_ms(400)
        .start()
        .await?;
    println!("{} {} {}", node.rpc_url(), node.ws_url(), node.payer().to_base58_string());
    tokio::signal::ctrl_c().await?;
    Ok(())
}
