//! Parsing, canonical documents, merging and extraction, without I/O.

mod base58;
pub mod block;
mod chain_error;
pub mod document;
mod error;
pub mod evidence;
pub mod extract;
mod filter;
mod ids;
pub mod merge;
mod network;
pub mod observation;
pub mod parcel;
mod programs;
pub mod render;
pub mod replay;
pub mod rpc_json;
mod scope;
pub mod signing;
mod slot_set;
pub mod tls;
mod ui_amount;
mod wire;
pub mod yellowstone;

pub use error::{Code, Error, Fate, Result};
pub use filter::Filter;
pub use ids::{Address, Base58, Blockhash, Signature, Slot};
pub use network::{Commitment, Network};
pub use programs::{VOTE_PROGRAM, is_voting_instruction};
pub use scope::Scope;
pub use slot_set::SlotSet;

/// The messages of `proto/`.
#[allow(clippy::all)]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/slotkeep.v1.rs"));
}
