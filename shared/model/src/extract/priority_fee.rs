//! Works out how much of the fee paid for priority.

use solana_message::VersionedMessage;

use crate::{
    programs::{COMPUTE_BUDGET, is_precompile},
    wire::Wire,
};

const LAMPORTS_PER_SIGNATURE: u64 = 5_000;
const MICRO_LAMPORTS_PER_LAMPORT: u128 = 1_000_000;
const MAX_COMPUTE_UNITS: u32 = 1_400_000;

// The first byte of a ComputeBudget instruction.
const REQUEST_UNITS: u8 = 0;
const SET_COMPUTE_UNIT_LIMIT: u8 = 2;
const SET_COMPUTE_UNIT_PRICE: u8 = 3;

pub(super) fn lamports(wire: &Wire, fee: Option<u64>) -> Option<u64> {
    if let VersionedMessage::V1(message) = wire.message() {
        return Some(message.config.priority_fee.unwrap_or(0).min(fee.unwrap_or(u64::MAX)));
    }
    // An offer was not always charged: the rules for reading one changed over the years.
    let paid = fee.map(|fee| fee.saturating_sub(signature_fee(wire)));
    [offered(wire), paid].into_iter().flatten().min()
}

fn signature_fee(wire: &Wire) -> u64 {
    let precompiled: u64 = wire
        .program_calls()
        .filter(|(program, _)| is_precompile(program.as_array()))
        .filter_map(|(_, data)| data.first().copied().map(u64::from))
        .sum();
    (u64::from(wire.message().header().num_required_signatures) + precompiled) * LAMPORTS_PER_SIGNATURE
}

/// What the ComputeBudget instructions offer; `None` when they alone do not settle it.
fn offered(wire: &Wire) -> Option<u64> {
    let (mut flat_fee, mut limit, mut price) = (None, None, None);
    for (_, data) in wire.program_calls().filter(|(program, _)| **program == COMPUTE_BUDGET) {
        let repeated = match data.split_first()? {
            (&REQUEST_UNITS, units_then_fee) => {
                flat_fee.replace(u32::from_le_bytes(*units_then_fee.get(4..)?.first_chunk()?)).is_some()
            }
            (&SET_COMPUTE_UNIT_LIMIT, value) => {
                limit.replace(u32::from_le_bytes(*value.first_chunk()?)).is_some()
            }
            (&SET_COMPUTE_UNIT_PRICE, value) => {
                price.replace(u64::from_le_bytes(*value.first_chunk()?)).is_some()
            }
            _ => false,
        };
        if repeated {
            return None;
        }
    }
    match (flat_fee, price, limit) {
        (Some(lamports), None, _) => Some(lamports.into()),
        (None, None | Some(0), _) => Some(0),
        (None, Some(price), Some(limit)) => {
            let micro_lamports = u128::from(price) * u128::from(limit.min(MAX_COMPUTE_UNITS));
            micro_lamports.div_ceil(MICRO_LAMPORTS_PER_LAMPORT).try_into().ok()
        }
        // The default limit has changed between eras.
        _ => None,
    }
}
