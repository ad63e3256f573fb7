//! The signed wire formats: legacy, version 0 and version 1.

use anyhow::{Context, Result, bail, ensure};

use crate::{Address, Config, Header, Instruction, Lookup, Message, Signature, Transaction, Version};

const V0_PREFIX: u8 = 0x80;
const V1_PREFIX: u8 = 0x81;

impl Transaction {
    /// # Panics
    /// If a list is longer than the format can count.
    pub fn to_wire(&self) -> Vec<u8> {
        let mut wire = Vec::with_capacity(1232);
        let signatures = self.signatures.iter().map(|signature| &signature.0);
        if let Version::V1(_) = self.message.version {
            self.message.write(&mut wire);
            signatures.for_each(|signature| wire.extend_from_slice(signature));
        } else {
            write_length(&mut wire, self.signatures.len());
            signatures.for_each(|signature| wire.extend_from_slice(signature));
            self.message.write(&mut wire);
        }
        wire
    }

    /// Reads wire bytes, which carry no metadata.
    pub fn from_wire(wire: &[u8]) -> Result<Self> {
        let mut reader = Reader(wire);
        let (signatures, message) = if reader.skip(V1_PREFIX) {
            let message = reader.v1_message()?;
            (reader.repeat(message.header.num_required_signatures.into(), Reader::signature)?, message)
        } else {
            (reader.list(Reader::signature)?, reader.compact_message()?)
        };
        ensure!(reader.0.is_empty(), "bytes follow the transaction");
        Ok(Self { signatures, message, meta: None })
    }
}

impl Message {
    /// The bytes that are signed.
    pub fn to_wire(&self) -> Vec<u8> {
        let mut wire = Vec::with_capacity(1232);
        self.write(&mut wire);
        wire
    }

    fn write(&self, wire: &mut Vec<u8>) {
        match self.version {
            Version::Legacy => self.write_compact(wire),
            Version::V0 => {
                wire.push(V0_PREFIX);
                self.write_compact(wire);
                self.write_lookups(wire);
            }
            Version::V1(config) => self.write_v1(config, wire),
        }
    }

    fn write_header(&self, wire: &mut Vec<u8>) {
        wire.push(self.header.num_required_signatures);
        wire.push(self.header.num_readonly_signed_accounts);
        wire.push(self.header.num_readonly_unsigned_accounts);
    }

    fn write_compact(&self, wire: &mut Vec<u8>) {
        self.write_header(wire);
        write_length(wire, self.account_keys.len());
        self.account_keys.iter().for_each(|key| wire.extend_from_slice(&key.0));
        wire.extend_from_slice(&self.recent_blockhash.0);
        write_length(wire, self.instructions.len());
        for instruction in &self.instructions {
            wire.push(instruction.program_id_index);
            write_bytes(wire, &instruction.accounts);
            write_bytes(wire, &instruction.data);
        }
    }

    fn write_lookups(&self, wire: &mut Vec<u8>) {
        write_length(wire, self.lookups.len());
        for lookup in &self.lookups {
            wire.extend_from_slice(&lookup.account_key.0);
            write_bytes(wire, &lookup.writable_indexes);
            write_bytes(wire, &lookup.readonly_indexes);
        }
    }

    fn write_v1(&self, config: Config, wire: &mut Vec<u8>) {
        let limits = [config.compute_unit_limit, config.loaded_accounts_data_size_limit, config.heap_size];
        let mut mask: u32 = if config.priority_fee.is_some() { 0b11 } else { 0 };
        for (bit, limit) in (2..).zip(limits) {
            mask |= u32::from(limit.is_some()) << bit;
        }
        wire.push(V1_PREFIX);
        self.write_header(wire);
        wire.extend(mask.to_le_bytes());
        wire.extend_from_slice(&self.recent_blockhash.0);
        wire.push(narrow(self.instructions.len()));
        wire.push(narrow(self.account_keys.len()));
        self.account_keys.iter().for_each(|key| wire.extend_from_slice(&key.0));
        wire.extend(config.priority_fee.into_iter().flat_map(u64::to_le_bytes));
        wire.extend(limits.into_iter().flatten().flat_map(u32::to_le_bytes));
        for instruction in &self.instructions {
            wire.extend([instruction.program_id_index, narrow(instruction.accounts.len())]);
            wire.extend(narrow::<u16>(instruction.data.len()).to_le_bytes());
        }
        for instruction in &self.instructions {
            wire.extend_from_slice(&instruction.accounts);
            wire.extend_from_slice(&instruction.data);
        }
    }
}

/// Fits a count or position into its field. Only a transaction built by hand can overflow one.
pub fn narrow<T: TryFrom<usize>>(count: usize) -> T {
    T::try_from(count).unwrap_or_else(|_| panic!("{count} does not fit its field in a transaction"))
}

fn write_length(wire: &mut Vec<u8>, length: usize) {
    let mut rest: u16 = narrow(length);
    while rest >= 0x80 {
        wire.push(rest.to_le_bytes()[0] | 0x80);
        rest >>= 7;
    }
    wire.push(rest.to_le_bytes()[0]);
}

fn write_bytes(wire: &mut Vec<u8>, bytes: &[u8]) {
    write_length(wire, bytes.len());
    wire.extend_from_slice(bytes);
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take(&mut self, length: usize) -> Result<&[u8]> {
        self.0.split_off(..length).context("the transaction is cut short")
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into()?)
    }

    fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    fn skip(&mut self, prefix: u8) -> bool {
        self.0.first() == Some(&prefix) && self.byte().is_ok()
    }

    fn address(&mut self) -> Result<Address> {
        self.array().map(Address)
    }

    fn signature(&mut self) -> Result<Signature> {
        self.array().map(Signature)
    }

    fn length(&mut self) -> Result<usize> {
        let mut length = 0;
        for shift in [0, 7, 14] {
            let byte = self.byte()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(u16::try_from(length)?.into());
            }
        }
        bail!("a length takes more than three bytes")
    }

    fn repeat<T>(&mut self, count: usize, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| read(self)).collect()
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.length()?;
        self.repeat(count, read)
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let length = self.length()?;
        Ok(self.take(length)?.to_vec())
    }

    fn header(&mut self) -> Result<Header> {
        Ok(Header {
            num_required_signatures: self.byte()?,
            num_readonly_signed_accounts: self.byte()?,
            num_readonly_unsigned_accounts: self.byte()?,
        })
    }

    fn instruction(&mut self) -> Result<Instruction> {
        Ok(Instruction { program_id_index: self.byte()?, accounts: self.bytes()?, data: self.bytes()? })
    }

    fn lookup(&mut self) -> Result<Lookup> {
        Ok(Lookup {
            account_key: self.address()?,
            writable_indexes: self.bytes()?,
            readonly_indexes: self.bytes()?,
        })
    }

    fn compact_message(&mut self) -> Result<Message> {
        let versioned = self.skip(V0_PREFIX);
        Ok(Message {
            version: if versioned { Version::V0 } else { Version::Legacy },
            header: self.header()?,
            account_keys: self.list(Self::address)?,
            recent_blockhash: self.address()?,
            instructions: self.list(Self::instruction)?,
            lookups: if versioned { self.list(Self::lookup)? } else { Vec::new() },
        })
    }

    fn config_value<const N: usize>(&mut self, mask: u32, bit: u32) -> Result<Option<[u8; N]>> {
        (mask >> bit & 1 == 1).then(|| self.array()).transpose()
    }

    fn v1_message(&mut self) -> Result<Message> {
        let header = self.header()?;
        let mask = u32::from_le_bytes(self.array()?);
        let recent_blockhash = self.address()?;
        let [instruction_count, key_count] = self.array()?;
        let account_keys = self.repeat(key_count.into(), Self::address)?;
        let version = Version::V1(Config {
            priority_fee: self.config_value(mask, 0)?.map(u64::from_le_bytes),
            compute_unit_limit: self.config_value(mask, 2)?.map(u32::from_le_bytes),
            loaded_accounts_data_size_limit: self.config_value(mask, 3)?.map(u32::from_le_bytes),
            heap_size: self.config_value(mask, 4)?.map(u32::from_le_bytes),
        });
        let mut instructions = Vec::new();
        for [program_id_index, accounts, low, high] in self.repeat(instruction_count.into(), Self::array)? {
            instructions.push(Instruction {
                program_id_index,
                accounts: self.take(accounts.into())?.to_vec(),
                data: self.take(u16::from_le_bytes([low, high]).into())?.to_vec(),
            });
        }
        Ok(Message { version, header, account_keys, recent_blockhash, instructions, lookups: Vec::new() })
    }
}
