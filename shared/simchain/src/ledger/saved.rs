//! Reads saved `getBlock` results.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, de};

use super::text;
use crate::{Address, Block, Config, Hash, Header, Instruction, Lookup, Message, Meta, Signature};
use crate::{Transaction, Version};

/// Loads files, and the files directly inside folders, in slot order. Of two files for one slot, the one
/// whose name sorts later is kept.
pub fn load_blocks(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Block>> {
    let mut files = Vec::new();
    for path in paths {
        let path = path.as_ref();
        if path.is_dir() {
            for entry in fs::read_dir(path).with_context(|| format!("listing {}", path.display()))? {
                files.push(entry?.path());
            }
        } else {
            files.push(path.to_owned());
        }
    }
    files.sort();
    let mut blocks = BTreeMap::new();
    for file in files {
        let block = load_block(&file).with_context(|| format!("loading {}", file.display()))?;
        blocks.insert(block.slot, block);
    }
    Ok(blocks.into_values().collect())
}

fn load_block(file: &Path) -> Result<Block> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let digits: String = name.chars().take_while(char::is_ascii_digit).collect();
    let slot = digits.parse().ok().context("the file's name must start with the block's slot")?;
    let mut json = fs::read(file)?;
    if name.ends_with(".zst") {
        json = zstd::decode_all(json.as_slice())?;
    }
    Ok(Block { slot, ..serde_json::from_slice(&json)? })
}

#[derive(Deserialize)]
struct Saved {
    transaction: Body,
    meta: Option<Meta>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a transaction in the base64, base58 or json encoding")]
enum Body {
    Wire(#[serde(with = "text::labelled")] Vec<u8>),
    Fields { signatures: Vec<Signature>, message: Fields },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    header: Header,
    account_keys: Vec<Address>,
    recent_blockhash: Hash,
    instructions: Vec<Instruction>,
    address_table_lookups: Option<Vec<Lookup>>,
    transaction_config: Option<Config>,
}

impl From<Fields> for Message {
    fn from(fields: Fields) -> Self {
        let version = match (fields.transaction_config, &fields.address_table_lookups) {
            (Some(config), _) => Version::V1(config),
            (None, Some(_)) => Version::V0,
            (None, None) => Version::Legacy,
        };
        Self {
            version,
            header: fields.header,
            account_keys: fields.account_keys,
            recent_blockhash: fields.recent_blockhash,
            instructions: fields.instructions,
            lookups: fields.address_table_lookups.unwrap_or_default(),
        }
    }
}

/// Reads a `getTransaction` result, or one entry of a block's `transactions`.
impl<'de> Deserialize<'de> for Transaction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Saved { transaction, meta } = Saved::deserialize(deserializer)?;
        Ok(match transaction {
            Body::Wire(wire) => Self { meta, ..Self::from_wire(&wire).map_err(de::Error::custom)? },
            Body::Fields { signatures, message } => Self { signatures, message: message.into(), meta },
        })
    }
}
