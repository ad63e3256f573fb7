//! The built-in programs that are treated specially.

use solana_message::Address;

pub(crate) const COMPUTE_BUDGET: Address =
    Address::from_str_const("ComputeBudget111111111111111111111111111111");

pub const VOTE_PROGRAM: crate::Address =
    crate::Address(Address::from_str_const("Vote111111111111111111111111111111111111111").to_bytes());

/// Vote, VoteSwitch, UpdateVoteState, CompactUpdateVoteState and TowerSync, the last three with their
/// `Switch` variants. The program's other instructions, such as Withdraw, manage a vote account.
const VOTING_DISCRIMINANTS: [u32; 8] = [2, 6, 8, 9, 12, 13, 14, 15];

/// Whether `data`, given to the vote program, casts a vote.
pub fn is_voting_instruction(data: &[u8]) -> bool {
    data.first_chunk().is_some_and(|bytes| VOTING_DISCRIMINANTS.contains(&u32::from_le_bytes(*bytes)))
}

const PRECOMPILES: [Address; 3] = [
    Address::from_str_const("Ed25519SigVerify111111111111111111111111111"),
    Address::from_str_const("KeccakSecp256k11111111111111111111111111111"),
    Address::from_str_const("Secp256r1SigVerify1111111111111111111111111"),
];

/// Precompiles check signatures outside the runtime: they log nothing and pay for each signature.
pub(crate) fn is_precompile(program: &[u8; 32]) -> bool {
    PRECOMPILES.iter().any(|precompile| precompile.as_array() == program)
}
