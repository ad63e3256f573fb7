//! A simulated transaction with fixed keys, written in each source's form without the model's help.

use base64_simd::STANDARD as BASE64;
use ed25519_dalek::{Signer, SigningKey};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use slotkeep_model::{
    Address, Result, Slot,
    document::Document,
    rpc_json::{Parsed, parse_transaction},
};
use yellowstone_grpc_proto::prelude as geyser;

const SLOT: u64 = 450_000_000;
const BLOCKHASH: Address = key(99);
const TABLE: Address = key(50);
pub const PROGRAM: Address = key(2);
pub const CALLEE: Address = key(3);
pub const MINT: Address = key(60);
pub const OWNER: Address = key(61);

pub const fn key(seed: u8) -> Address {
    Address([seed; 32])
}

pub fn slot() -> Slot {
    SLOT.try_into().unwrap()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn try_parse(result: &Value) -> Result<Parsed> {
    parse_transaction(&result.to_string(), None)
}

pub fn parse(result: &Value) -> Document {
    try_parse(result).unwrap().document
}

pub fn base58(bytes: &[u8]) -> String {
    bs58::encode(bytes).into_string()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Legacy,
    /// Looks up one writable and one read-only address.
    V0,
    V0WithoutLookups,
    V1 {
        priority_fee: Option<u64>,
        compute_unit_limit: Option<u32>,
    },
}

pub const FORMATS: [Format; 5] = [
    Format::Legacy,
    Format::V0,
    Format::V1 { priority_fee: Some(700), compute_unit_limit: Some(20_000) },
    Format::V1 { priority_fee: None, compute_unit_limit: None },
    Format::V1 { priority_fee: Some(0), compute_unit_limit: None },
];

pub struct Sample {
    pub format: Format,
    pub header: [u8; 3],
    pub keys: Vec<Address>,
    /// Program, accounts and data.
    pub instructions: Vec<(u8, Vec<u8>, Vec<u8>)>,
}

fn payer() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

/// Below 128, a compact length is one byte.
fn length<T>(items: &[T]) -> u8 {
    i8::try_from(items.len()).unwrap().cast_unsigned()
}

impl Sample {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            header: [1, 0, 2],
            keys: vec![Address(payer().verifying_key().to_bytes()), key(1), PROGRAM, CALLEE],
            instructions: vec![(2, vec![0, 1, 3], vec![0, 0, 9, 255])],
        }
    }

    fn message(&self) -> Vec<u8> {
        let keys: Vec<u8> = self.keys.iter().flat_map(|key| key.0).collect();
        if let Format::V1 { priority_fee, compute_unit_limit } = self.format {
            let mask = priority_fee.map_or(0, |_| 0b11) | compute_unit_limit.map_or(0, |_| 0b100);
            let counts = [length(&self.instructions), length(&self.keys)];
            let mut bytes =
                [&[0x81], &self.header[..], &[mask, 0, 0, 0], &BLOCKHASH.0, &counts, &keys].concat();
            bytes.extend(priority_fee.into_iter().flat_map(u64::to_le_bytes));
            bytes.extend(compute_unit_limit.into_iter().flat_map(u32::to_le_bytes));
            for (program, accounts, data) in &self.instructions {
                bytes.extend([*program, length(accounts), length(data), 0]);
            }
            bytes
                .extend(self.instructions.iter().flat_map(|(_, accounts, data)| accounts.iter().chain(data)));
            return bytes;
        }
        let mut bytes = [&self.header[..], &[length(&self.keys)], &keys, &BLOCKHASH.0].concat();
        bytes.push(length(&self.instructions));
        for (program, accounts, data) in &self.instructions {
            bytes.extend([&[*program, length(accounts)], &accounts[..], &[length(data)], data].concat());
        }
        match self.format {
            Format::V0 => [&[0x80], &bytes[..], &[1], &TABLE.0, &[1, 4, 1, 8]].concat(),
            Format::V0WithoutLookups => [&[0x80], &bytes[..], &[0]].concat(),
            _ => bytes,
        }
    }

    pub fn signature(&self) -> [u8; 64] {
        payer().sign(&self.message()).to_bytes()
    }

    pub fn wire(&self) -> Vec<u8> {
        match self.format {
            Format::V1 { .. } => [&self.message()[..], &self.signature()].concat(),
            _ => [&[1], &self.signature()[..], &self.message()].concat(),
        }
    }

    /// The loaded writable and read-only addresses.
    fn loaded(&self) -> [Vec<Address>; 2] {
        if self.format == Format::V0 { [vec![key(51)], vec![key(52)]] } else { [vec![], vec![]] }
    }

    fn balances(&self, payer: u64) -> Vec<u64> {
        let mut balances = vec![1; self.keys.len() + self.loaded().concat().len()];
        balances[0] = payer;
        balances
    }

    pub fn base64(&self) -> Value {
        self.result(json!([BASE64.encode_to_string(self.wire()), "base64"]))
    }

    pub fn json(&self) -> Value {
        let instructions = self.instructions.iter().map(|(program, accounts, data)| {
            json!({"programIdIndex": program, "accounts": accounts, "data": base58(data), "stackHeight": 1})
        });
        let mut message = json!({
            "header": {
                "numRequiredSignatures": self.header[0],
                "numReadonlySignedAccounts": self.header[1],
                "numReadonlyUnsignedAccounts": self.header[2],
            },
            "accountKeys": self.keys,
            "recentBlockhash": BLOCKHASH,
            "instructions": instructions.collect::<Value>(),
        });
        match self.format {
            Format::Legacy => {}
            Format::V0WithoutLookups => message["addressTableLookups"] = json!([]),
            Format::V0 => {
                message["addressTableLookups"] =
                    json!([{"accountKey": TABLE, "writableIndexes": [4], "readonlyIndexes": [8]}]);
            }
            Format::V1 { priority_fee, compute_unit_limit } => {
                message["transactionConfig"] = json!({
                    "priorityFee": priority_fee,
                    "computeUnitLimit": compute_unit_limit,
                    "loadedAccountsDataSizeLimit": null,
                    "heapSize": null,
                });
            }
        }
        self.result(json!({"signatures": [base58(&self.signature())], "message": message}))
    }

    pub fn result(&self, transaction: Value) -> Value {
        let [writable, readonly] = self.loaded();
        let token = |amount: &str, ui_amount: Option<f64>, ui_text: &str| {
            json!([{
                "accountIndex": 1,
                "mint": MINT,
                "owner": OWNER,
                "programId": CALLEE,
                "uiTokenAmount": {"amount": amount, "decimals": 6, "uiAmount": ui_amount, "uiAmountString": ui_text},
            }])
        };
        json!({
            "slot": SLOT,
            "blockTime": 1_790_000_000,
            "transactionIndex": 12,
            "version": match self.format {
                Format::Legacy => json!("legacy"),
                Format::V0 | Format::V0WithoutLookups => json!(0),
                Format::V1 { .. } => json!(1),
            },
            "transaction": transaction,
            "meta": {
                "err": null,
                "status": {"Ok": null},
                "fee": 5700,
                "preBalances": self.balances(100_000),
                "postBalances": self.balances(94_300),
                "loadedAddresses": {"writable": writable, "readonly": readonly},
                "innerInstructions": [{
                    "index": 0,
                    "instructions": [{"programIdIndex": 3, "accounts": [1], "data": base58(&[0, 3]), "stackHeight": 2}],
                }],
                "logMessages": logs(),
                "preTokenBalances": token("0", None, "0"),
                "postTokenBalances": token("1500000", Some(1.5), "1.5"),
                "rewards": [{
                    "pubkey": key(1), "lamports": -3, "postBalance": 1,
                    "rewardType": "Rent", "commission": 5, "commissionBps": 500,
                }],
                "returnData": {"programId": PROGRAM, "data": ["AQI=", "base64"]},
                "computeUnitsConsumed": 1200,
                "costUnits": 2500,
            },
        })
    }

    pub fn yellowstone(&self) -> geyser::SubscribeUpdateTransactionInfo {
        let instructions = self.instructions.iter().cloned().map(|(program, accounts, data)| {
            geyser::CompiledInstruction { program_id_index: program.into(), accounts, data }
        });
        let lookup = geyser::MessageAddressTableLookup {
            account_key: TABLE.0.into(),
            writable_indexes: vec![4],
            readonly_indexes: vec![8],
        };
        let message = geyser::Message {
            header: Some(geyser::MessageHeader {
                num_required_signatures: self.header[0].into(),
                num_readonly_signed_accounts: self.header[1].into(),
                num_readonly_unsigned_accounts: self.header[2].into(),
            }),
            account_keys: vectors(&self.keys),
            recent_blockhash: BLOCKHASH.0.into(),
            instructions: instructions.collect(),
            versioned: self.format != Format::Legacy,
            address_table_lookups: if self.format == Format::V0 { vec![lookup] } else { vec![] },
            config: match self.format {
                Format::V1 { priority_fee, compute_unit_limit } => {
                    Some(geyser::TransactionConfig { priority_fee, compute_unit_limit, ..Default::default() })
                }
                _ => None,
            },
        };
        let signature = self.signature().to_vec();
        geyser::SubscribeUpdateTransactionInfo {
            transaction: Some(geyser::Transaction {
                signatures: vec![signature.clone()],
                message: Some(message),
            }),
            meta: Some(self.yellowstone_meta()),
            signature,
            is_vote: false,
            index: 12,
        }
    }

    fn yellowstone_meta(&self) -> geyser::TransactionStatusMeta {
        let [writable, readonly] = self.loaded();
        let token = |amount: &str| geyser::TokenBalance {
            account_index: 1,
            mint: MINT.to_string(),
            owner: OWNER.to_string(),
            program_id: CALLEE.to_string(),
            ui_token_amount: Some(geyser::UiTokenAmount {
                amount: amount.into(),
                decimals: 6,
                ..Default::default()
            }),
        };
        let inner = geyser::InnerInstruction {
            program_id_index: 3,
            accounts: vec![1],
            data: vec![0, 3],
            stack_height: Some(2),
        };
        geyser::TransactionStatusMeta {
            fee: 5700,
            pre_balances: self.balances(100_000),
            post_balances: self.balances(94_300),
            loaded_writable_addresses: vectors(&writable),
            loaded_readonly_addresses: vectors(&readonly),
            inner_instructions: vec![geyser::InnerInstructions { index: 0, instructions: vec![inner] }],
            log_messages: logs(),
            pre_token_balances: vec![token("0")],
            post_token_balances: vec![token("1500000")],
            rewards: vec![geyser::Reward {
                pubkey: key(1).to_string(),
                lamports: -3,
                post_balance: 1,
                reward_type: geyser::RewardType::Rent.into(),
                commission: "5".into(),
                commission_bps: "500".into(),
            }],
            return_data: Some(geyser::ReturnData { program_id: PROGRAM.0.into(), data: vec![1, 2] }),
            compute_units_consumed: Some(1200),
            cost_units: Some(2500),
            ..Default::default()
        }
    }
}

fn vectors(addresses: &[Address]) -> Vec<Vec<u8>> {
    addresses.iter().map(|address| address.0.into()).collect()
}

pub fn invoke(program: Address, depth: u32) -> String {
    format!("Program {program} invoke [{depth}]")
}

pub fn success(program: Address) -> String {
    format!("Program {program} success")
}

pub fn logs() -> Vec<String> {
    let own_line = "Program log: Instruction: Transfer".to_owned();
    vec![invoke(PROGRAM, 1), invoke(CALLEE, 2), own_line, success(CALLEE), success(PROGRAM)]
}

/// The version 0 sample in base64, with members replaced by JSON pointer.
pub fn edited(edits: &[(&str, Value)]) -> Value {
    let mut result = Sample::new(Format::V0).base64();
    for (pointer, value) in edits {
        *result.pointer_mut(pointer).unwrap() = value.clone();
    }
    result
}
