//! The signed bytes of a transaction, and what they say.

use bytes::Bytes;
use solana_message::{
    Hash, MessageHeader, VersionedMessage, compiled_instruction::CompiledInstruction, legacy, v0, v1,
};
use solana_transaction::versioned::VersionedTransaction;

use crate::{Address, Code, Result, Signature};

/// Bounds a transaction, and an inner instruction's data. The chain allows 4 KiB and 10 KiB.
pub(crate) const MAX_BYTES: usize = 16 << 10;

/// Instructions name their accounts with one byte.
pub(crate) const MAX_KEYS: usize = 256;

const SIGNATURE_BYTES: usize = 64;

/// The format of a transaction's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Legacy,
    V0,
    V1,
}

impl Version {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::V0 => "0",
            Self::V1 => "1",
        }
    }
}

/// A transaction with a signature, a fee payer, and every account index in range.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wire {
    bytes: Bytes,
    transaction: VersionedTransaction,
}

/// A transaction that its source delivered field by field.
#[derive(Clone)]
pub(crate) struct Fields {
    pub version: Version,
    pub signatures: Vec<Signature>,
    pub header: MessageHeader,
    pub keys: Vec<Address>,
    pub blockhash: [u8; 32],
    pub instructions: Vec<CompiledInstruction>,
    pub lookups: Vec<v0::MessageAddressTableLookup>,
    pub config: Option<v1::TransactionConfig>,
}

impl Fields {
    fn into_transaction(self) -> Result<VersionedTransaction> {
        let Self { version, signatures, header, keys, blockhash, instructions, lookups, config } = self;
        let account_keys = keys.into_iter().map(|key| key.0.into()).collect();
        let recent_blockhash = Hash::new_from_array(blockhash);
        let message = match (version, config) {
            (Version::Legacy, None) if lookups.is_empty() => VersionedMessage::Legacy(legacy::Message {
                header,
                account_keys,
                recent_blockhash,
                instructions,
            }),
            (Version::V0, None) => VersionedMessage::V0(v0::Message {
                header,
                account_keys,
                recent_blockhash,
                instructions,
                address_table_lookups: lookups,
            }),
            (Version::V1, config) if lookups.is_empty() => VersionedMessage::V1(v1::Message {
                header,
                config: config.unwrap_or_default(),
                lifetime_specifier: recent_blockhash,
                account_keys,
                instructions,
            }),
            _ => {
                return Err(Code::TransactionInvalid
                    .error("only version 0 has address table lookups, and only version 1 has a config"));
            }
        };
        let signatures = signatures.into_iter().map(|signature| signature.0.into()).collect();
        Ok(VersionedTransaction { signatures, message })
    }
}

impl Wire {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            let size = bytes.len();
            return Err(
                Code::TooLarge.error(format!("the transaction has {size} bytes; the limit is {MAX_BYTES}"))
            );
        }
        let transaction = wincode::deserialize_exact(&bytes).map_err(|error| {
            Code::TransactionInvalid.error(match error {
                wincode::ReadError::TrailingBytes => "bytes follow the end of the transaction",
                wincode::ReadError::Io(_) => "the transaction's bytes end early",
                _ => "the bytes are not a legacy, version 0 or version 1 transaction",
            })
        })?;
        let wire = Self { bytes, transaction };
        wire.validate()?;
        Ok(wire)
    }

    pub fn rebuild(fields: Fields) -> Result<Self> {
        let unfit = || Code::TransactionInvalid.error("the transaction's fields do not fit its wire format");
        let transaction = fields.into_transaction()?;
        let wire = Self::parse(wincode::serialize(&transaction).map_err(|_| unfit())?.into())?;
        // The serialiser cuts counts that are too large, so the bytes must read back the same.
        if wire.transaction != transaction {
            return Err(unfit());
        }
        Ok(wire)
    }

    /// Looser than today's runtime, which would refuse some of what the chain's history holds.
    fn validate(&self) -> Result<()> {
        let signers = usize::from(self.message().header().num_required_signatures);
        let signatures = self.signatures().len();
        let static_keys = self.message().static_account_keys().len();
        if signers == 0 || signers > signatures || signers > static_keys {
            return Err(Code::TransactionInvalid.error(format!(
                "the header asks for {signers} signers, with {signatures} signatures and {static_keys} keys"
            )));
        }
        let keys = self.key_count();
        if keys > MAX_KEYS {
            return Err(
                Code::TransactionInvalid.error(format!("{keys} account keys; the limit is {MAX_KEYS}"))
            );
        }
        for (position, instruction) in self.message().instructions().iter().enumerate() {
            let program = instruction.program_id_index.into();
            let highest = highest_index(program, &instruction.accounts);
            check_index(format_args!("instruction {position}"), highest, keys)?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn signatures(&self) -> &[solana_transaction::Signature] {
        &self.transaction.signatures
    }

    pub fn message(&self) -> &VersionedMessage {
        &self.transaction.message
    }

    pub fn version(&self) -> Version {
        match self.message() {
            VersionedMessage::Legacy(_) => Version::Legacy,
            VersionedMessage::V0(_) => Version::V0,
            VersionedMessage::V1(_) => Version::V1,
        }
    }

    /// The part that the signatures cover.
    pub fn message_bytes(&self) -> &[u8] {
        let signature_bytes = self.signatures().len() * SIGNATURE_BYTES;
        match self.version() {
            Version::V1 => &self.bytes[..self.bytes.len() - signature_bytes],
            Version::Legacy | Version::V0 => &self.bytes[1 + signature_bytes..],
        }
    }

    /// How many writable and how many read-only addresses the message looks up.
    pub fn loaded_counts(&self) -> (usize, usize) {
        let lookups = self.message().address_table_lookups().unwrap_or_default();
        let writable = lookups.iter().map(|lookup| lookup.writable_indexes.len()).sum();
        let readonly = lookups.iter().map(|lookup| lookup.readonly_indexes.len()).sum();
        (writable, readonly)
    }

    /// Static and loaded keys together.
    pub fn key_count(&self) -> usize {
        let (writable, readonly) = self.loaded_counts();
        self.message().static_account_keys().len() + writable + readonly
    }

    /// The outer instructions whose program is a static key, as the runtime requires, each with it.
    pub fn program_calls(&self) -> impl Iterator<Item = (&solana_message::Address, &[u8])> {
        let keys = self.message().static_account_keys();
        self.message().instructions().iter().filter_map(|instruction| {
            Some((keys.get(usize::from(instruction.program_id_index))?, instruction.data.as_slice()))
        })
    }
}

pub(crate) fn highest_index(program: u32, accounts: &[u8]) -> u32 {
    program.max(accounts.iter().copied().max().unwrap_or(0).into())
}

pub(crate) fn check_index(place: std::fmt::Arguments<'_>, index: u32, keys: usize) -> Result<()> {
    if index as usize >= keys {
        return Err(Code::TransactionInvalid
            .error(format!("{place} names account {index}, but there are {keys} keys")));
    }
    Ok(())
}
