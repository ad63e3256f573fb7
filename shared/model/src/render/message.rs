//! A transaction in the `json` encoding.

use serde::Serialize;
use solana_message::{VersionedMessage, v0, v1};

use crate::{Address, Signature, base58, wire::Wire};

#[derive(Serialize)]
pub(super) struct TransactionJson<'a> {
    signatures: Vec<Signature>,
    message: Message<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    header: Header,
    account_keys: Vec<Address>,
    recent_blockhash: Address,
    instructions: Vec<Instruction<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address_table_lookups: Option<Vec<Lookup<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transaction_config: Option<Config>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    num_required_signatures: u8,
    num_readonly_signed_accounts: u8,
    num_readonly_unsigned_accounts: u8,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Instruction<'a> {
    program_id_index: u32,
    accounts: &'a [u8],
    data: String,
    stack_height: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Lookup<'a> {
    account_key: Address,
    writable_indexes: &'a [u8],
    readonly_indexes: &'a [u8],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    priority_fee: Option<u64>,
    compute_unit_limit: Option<u32>,
    loaded_accounts_data_size_limit: Option<u32>,
    heap_size: Option<u32>,
}

impl<'a> TransactionJson<'a> {
    pub fn new(wire: &'a Wire) -> Self {
        let signatures = wire.signatures().iter().map(|&signature| Signature(signature.into())).collect();
        Self { signatures, message: Message::new(wire.message()) }
    }
}

impl<'a> Message<'a> {
    fn new(message: &'a VersionedMessage) -> Self {
        let header = message.header();
        let (address_table_lookups, transaction_config) = match message {
            VersionedMessage::Legacy(_) => (None, None),
            VersionedMessage::V0(v0) => {
                (Some(v0.address_table_lookups.iter().map(Lookup::new).collect()), None)
            }
            VersionedMessage::V1(v1) => (None, Some(Config::new(&v1.config))),
        };
        let instructions = message.instructions().iter().map(|outer| {
            Instruction::new(outer.program_id_index.into(), &outer.accounts, &outer.data, Some(1))
        });
        Self {
            header: Header {
                num_required_signatures: header.num_required_signatures,
                num_readonly_signed_accounts: header.num_readonly_signed_accounts,
                num_readonly_unsigned_accounts: header.num_readonly_unsigned_accounts,
            },
            account_keys: message.static_account_keys().iter().map(|key| Address(key.to_bytes())).collect(),
            recent_blockhash: Address(message.recent_blockhash().to_bytes()),
            instructions: instructions.collect(),
            address_table_lookups,
            transaction_config,
        }
    }
}

impl<'a> Instruction<'a> {
    pub fn new(program: u32, accounts: &'a [u8], data: &[u8], stack_height: Option<u32>) -> Self {
        Self { program_id_index: program, accounts, data: base58::encode(data), stack_height }
    }
}

impl<'a> Lookup<'a> {
    fn new(lookup: &'a v0::MessageAddressTableLookup) -> Self {
        Self {
            account_key: Address(lookup.account_key.to_bytes()),
            writable_indexes: &lookup.writable_indexes,
            readonly_indexes: &lookup.readonly_indexes,
        }
    }
}

impl Config {
    fn new(config: &v1::TransactionConfig) -> Self {
        Self {
            priority_fee: config.priority_fee,
            compute_unit_limit: config.compute_unit_limit,
            loaded_accounts_data_size_limit: config.loaded_accounts_data_size_limit,
            heap_size: config.heap_size,
        }
    }
}
