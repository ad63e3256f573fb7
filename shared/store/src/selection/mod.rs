//! Choosing transactions by filter, and paging through them in slot order.
//!
//! A [`Scan`] takes candidates from one index (or one for each program), some whole slots at a time (`candidates`), and checks every
//! filter on those (`check`). The index is chosen here and not by the planner, which has no statistics
//! on a store that was just loaded, nor ever on the parent of a partitioned table.

mod addresses;
mod candidates;
mod check;
mod scan;

pub use scan::{Direction, Position, Scan, WithinSlot};
use slotkeep_model::{Address, Scope, Slot, observation::Time};

use crate::ProcessingState;

/// The transactions that pass every filter given. Bounds are inclusive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Any part of the signature's base58 text. Eight or more characters that begin a stored signature
    /// are taken as a prefix.
    pub signature_fragment: Option<String>,
    pub min_slot: Option<Slot>,
    pub max_slot: Option<Slot>,
    /// Bounds on the block time, which a transaction whose block time is unknown never passes.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub state: Option<ProcessingState>,
    pub ledger_status: Option<LedgerStatus>,
    /// This and the filters below read core, so only extracted transactions pass them.
    pub success: Option<bool>,
    /// A transaction passes if it has any of these within `scope`.
    pub programs: Vec<Address>,
    pub scope: Scope,
    /// When both are given, one balance change must have both.
    pub mint: Option<Address>,
    pub owner: Option<Address>,
    pub account_key: Option<Address>,
}

impl Selection {
    pub fn set_entity(&mut self, entity: Entity, address: Address) {
        let filter = match entity {
            Entity::Mint => &mut self.mint,
            Entity::Owner => &mut self.owner,
            Entity::AccountKey => &mut self.account_key,
        };
        *filter = Some(address);
    }

    /// The other filters, if this has any that read core.
    fn without_core_filters(&self) -> Option<Self> {
        let rest = Self {
            success: None,
            programs: Vec::new(),
            mint: None,
            owner: None,
            account_key: None,
            ..self.clone()
        };
        (rest != *self).then_some(rest)
    }
}

/// What the ledger says of a transaction's extraction into core.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum LedgerStatus {
    NotStarted,
    Running,
    Succeeded,
    Failed,
}

/// Mints and owners are those of balance changes.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Entity {
    Mint,
    Owner,
    AccountKey,
}
