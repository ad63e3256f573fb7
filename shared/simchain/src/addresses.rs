//! Addresses that generated traffic uses whatever its seed, for tests to filter on.

use crate::Address;

/// Invoked at top level by about seven in ten non-vote transactions.
pub const COMMON_PROGRAM: Address = padded("SimCommonProgram");
/// Invoked at top level by about one in twenty.
pub const RARE_PROGRAM: Address = padded("SimRareProgram");
/// Invoked only by other programs.
pub const INNER_PROGRAM: Address = padded("SimNestedProgram");
/// Named only through a lookup table, never among the static keys.
pub const LOADED_ADDRESS: Address = padded("SimLoadedAddress");

pub const SYSTEM_PROGRAM: Address = Address([0; 32]);
pub const COMPUTE_BUDGET_PROGRAM: Address = padded("ComputeBudget");
pub const VOTE_PROGRAM: Address = padded("Vote");
pub const TOKEN_PROGRAM: Address = decoded(b"TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA");
pub const ASSOCIATED_TOKEN_PROGRAM: Address = decoded(b"ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL");

/// Fills a name out with ones, as the built-in programs' ids do. Any 43 base58 digits that start with a
/// letter are 32 bytes.
pub(crate) const fn padded(name: &str) -> Address {
    let mut text = [b'1'; 43];
    text.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
    decoded(&text)
}

const fn decoded(text: &[u8]) -> Address {
    Address(bs58::decode(text).into_array_const_unwrap())
}
