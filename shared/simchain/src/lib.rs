//! A simulated Solana chain that serves JSON-RPC, WebSocket and Yellowstone gRPC, and injects faults.
//!
//! It shares no code with the product, so that the two cannot agree on a mistake.
//!
//! ```no_run
//! use slotkeep_simchain::{Chain, Fault, Method, Node, Scope, Settings, Traffic};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let chain = Chain::new();
//! let node = Node::start(&chain, Settings::default())?;
//! node.inject(Fault::Null, Scope::call(Method::GetTransaction).times_each(2));
//! // Point a client at `node.rpc_url()`, `node.ws_url()` or `node.grpc_url()`, then:
//! node.wait_for_subscriptions(1).await?;
//! chain.publish_all(Traffic::new(7).blocks(100..=120));
//! let expected = chain.signatures(100..=120, |transaction| !transaction.is_vote());
//! # Ok(())
//! # }
//! ```

pub mod addresses;
mod chain;
mod ledger;
mod node;
mod prepared;
mod traffic;

pub use chain::{Chain, Clock};
pub use ledger::block::{Block, Reward};
pub use ledger::json::Encoding;
pub use ledger::keys::{Address, Hash, Keypair, Signature};
pub use ledger::meta::{
    Failure, InnerGroup, InnerInstruction, LoadedAddresses, Meta, ReturnData, TokenAmount, TokenBalance,
};
pub use ledger::saved::load_blocks;
pub use ledger::transaction::{Config, Header, Instruction, Lookup, Message, Transaction, Version};
pub use node::FilterLimits;
pub use node::Node;
pub use node::calls::{Call, Method};
pub use node::faults::{Break, Edit, Fault, Scope, Update};
pub use node::provider::Provider;
pub use node::settings::{Replay, Settings};
pub use node::tls::Tls;
pub use node::usage::{Metered, RateLimit};
pub use prepared::{Prepared, Spool};
pub use traffic::Traffic;
pub use traffic::cloner::Cloner;
pub use traffic::draft::{Draft, Holding, Invocation, Outcome};

/// The genesis hash of the `slotkeep-simchain` program, which keeps its data out of a mainnet store.
pub const GENESIS_HASH: &str = "Simu1atedChain11111111111111111111111111111";

/// What a [`Node`] answers to `getGenesisHash` unless told otherwise.
pub const MAINNET_GENESIS_HASH: &str = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d";
