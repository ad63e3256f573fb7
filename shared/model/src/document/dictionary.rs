//! The compression dictionary: addresses and log lines that most transactions repeat.
//!
//! Stored documents cannot be read without it. It is part of the format, and never changes.

use crate::Address;

/// Each goes in as bytes, and as text within its usual log lines. The commonest come last, where
/// references to them are shortest.
const PROGRAMS: &[&str] = &[
    "metaqbxxUerdq28cj1RbAWkYQm3ybzjb6a8bt518x1s",
    "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr",
    "srmqPvymJeFKQ4zGQed1GFppgkRHL9kaELCbyksJtPX",
    "CPMMoo8L3F4NbTegBCKVNunggL7H1ZpdTHKxQB5qKP1C",
    "CAMMCzo5YL8w4VFF8KVHrK22GGUsp5VTaW7grrKgrWqK",
    "675kPX9MHTjS2zt1qfr1NYHuzeLXfQM9H24wFSUt1Mp8",
    "whirLbMiicVdio4qvUfM5KAg6Ct8VwpYzGff3uctyCc",
    "LBUZKhRxPF3XUpBCjp4YzTKgLccjZhTSDM9YuVaPwxo",
    "6EF8rrecthR5Dkzon8Nwu78hRvfCKubJ14M5uBEwF6P",
    "pAMMBay6oceH9fJKBRHGP5D4bD4sWpmSwMn52FMfXEA",
    "JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4",
    "Vote111111111111111111111111111111111111111",
    "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb",
    "ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL",
    "11111111111111111111111111111111",
    "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA",
    "ComputeBudget111111111111111111111111111111",
];

/// Sysvars and the mints of USDT, USDC and wrapped SOL. Each goes in as bytes.
const ACCOUNTS: &[&str] = &[
    "SysvarS1otHashes111111111111111111111111111",
    "SysvarRecentB1ockHashes11111111111111111111",
    "Sysvar1nstructions1111111111111111111111111",
    "SysvarC1ock11111111111111111111111111111111",
    "SysvarRent111111111111111111111111111111111",
    "Es9vMFrzaCERmJfrF4H2FYD4KCoNkY11McCe8BenwNYB",
    "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v",
    "So11111111111111111111111111111111111111112",
];

const LOG_LINES: &[&str] = &[
    "Program log: AnchorError occurred. Error Code: SlippageToleranceExceeded. Error Number: 6001. \
     Error Message: Slippage tolerance exceeded.",
    "Program log: AnchorError thrown in programs/",
    " failed: custom program error: 0x1",
    "Program log: Error: insufficient funds",
    "Program log: ray_log: ",
    "Program log: Instruction: SharedAccountsRoute",
    "Program log: Instruction: Route",
    "Program log: Instruction: Buy",
    "Program log: Instruction: Sell",
    "Program log: Instruction: Swap",
    "Program log: Instruction: MintTo",
    "Program log: Instruction: SyncNative",
    "Program log: Instruction: CloseAccount",
    "Program log: CreateIdempotent",
    "Program log: Instruction: GetAccountDataSize",
    "Program return: TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA pQAAAAAAAAA=",
    "Program log: Initialize the associated token account",
    "Program log: Instruction: InitializeImmutableOwner",
    "Program log: Please upgrade to SPL Token 2022 for immutable owner support",
    "Program log: Instruction: InitializeAccount3",
    "Program log: Instruction: TransferChecked",
    "Program data: AAAAAAAAAAAAAAAA",
    " consumed 4645 of 200000 compute units",
];

const ERROR_JSON: &str = r#"{"InstructionError":[2,{"Custom":6001}]}"#;

/// The protobuf tag of a log line, which its length follows.
const LINE_TAG: u8 = 0x0a;

pub(super) fn content() -> Vec<u8> {
    let mut content = ERROR_JSON.as_bytes().to_vec();
    for address in ACCOUNTS.iter().chain(PROGRAMS) {
        content.extend(address.parse::<Address>().expect("the listed addresses are valid").0);
    }
    let calls = PROGRAMS
        .iter()
        .flat_map(|program| [format!("Program {program} invoke [1]"), format!("Program {program} success")]);
    for line in LOG_LINES.iter().map(|&line| line.to_owned()).chain(calls) {
        content.push(LINE_TAG);
        prost::encode_length_delimiter(line.len(), &mut content).expect("a vector grows");
        content.extend(line.as_bytes());
    }
    content
}
