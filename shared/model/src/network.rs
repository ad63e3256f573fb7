//! Which chain a store belongs to, and how settled its data must be.

use std::{fmt, str::FromStr};

use crate::{Address, Code, Error, Result};

const GENESIS_HASHES: [(&str, &str); 4] = [
    ("mainnet", "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"),
    ("devnet", "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"),
    ("testnet", "4uhcVJyU9pJkvQyS88uRDiswHXSCkY3zQawwpjk2NsNY"),
    ("simulated", "Simu1atedChain11111111111111111111111111111"),
];
/// The cluster's official name, as in `api.mainnet-beta.solana.com`.
const MAINNET_ALIAS: &str = "mainnet-beta";
/// The name of a network that is known only by its genesis hash.
const CUSTOM_NAME: &str = "custom";
const MAX_NAME_CHARS: usize = 32;

/// A chain: a name that is safe as a NATS subject token, and the genesis hash that identifies it.
#[derive(Clone, Debug, Eq)]
pub struct Network {
    name: String,
    genesis_hash: String,
    /// A setting of this process, which takes no part in equality.
    verifies_signatures: bool,
}

impl PartialEq for Network {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.genesis_hash == other.genesis_hash
    }
}

impl Network {
    /// A known network needs no genesis hash, and accepts none but its own. Any other needs one.
    pub fn new(name: &str, genesis_hash: Option<&str>) -> Result<Self> {
        let invalid = |reason: String| Err(Code::SettingsInvalid.error(reason));
        // With an explicit hash, the alias is the name of a store that was created as a custom network.
        let name = if name == MAINNET_ALIAS && genesis_hash.is_none() { "mainnet" } else { name };
        if !is_subject_token(name) {
            return invalid(format!(
                "a network's name is 1 to {MAX_NAME_CHARS} characters of a-z, 0-9 and -"
            ));
        }
        let known = GENESIS_HASHES.iter().find(|(known, _)| *known == name).map(|(_, hash)| *hash);
        let Some(genesis_hash) = genesis_hash.or(known) else {
            let names = GENESIS_HASHES.map(|(name, _)| name).join(", ");
            return invalid(format!("network {name} needs --genesis-hash, since it is none of {names}"));
        };
        if genesis_hash.parse::<Address>().is_err() {
            return invalid("--genesis-hash is 32 bytes in base58".into());
        }
        if known.is_some_and(|known| known != genesis_hash) {
            return invalid(format!("--genesis-hash is not that of {name}: give --network another name"));
        }
        Ok(Self { name: name.into(), genesis_hash: genesis_hash.into(), verifies_signatures: true })
    }

    /// The known network with `genesis_hash`, or else a network named `custom`.
    pub fn from_genesis_hash(genesis_hash: &str) -> Result<Self> {
        Self::new(Self::name_of(genesis_hash).unwrap_or(CUSTOM_NAME), Some(genesis_hash))
    }

    /// Whether it is the user's own: its genesis hash is not that of a known network, whatever its name.
    pub fn is_custom(&self) -> bool {
        Self::name_of(&self.genesis_hash).is_none()
    }

    /// Whether this process verifies the first signature of each transaction.
    pub fn verifies_signatures(&self) -> bool {
        self.verifies_signatures
    }

    /// Fails unless the network [is custom](Self::is_custom).
    pub fn without_signature_verification(self) -> Result<Self> {
        if !self.is_custom() {
            return Err(Code::SettingsInvalid.error(format!(
                "--verify-signatures false is only for a network of your own, and {self} is not one"
            )));
        }
        Ok(Self { verifies_signatures: false, ..self })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn genesis_hash(&self) -> &str {
        &self.genesis_hash
    }

    /// The known network that has this genesis hash.
    pub fn name_of(genesis_hash: &str) -> Option<&'static str> {
        GENESIS_HASHES.iter().find(|(_, hash)| *hash == genesis_hash).map(|(name, _)| *name)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

fn is_subject_token(name: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// How settled a block must be before it is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Commitment {
    #[default]
    Confirmed,
    Finalized,
}

impl Commitment {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Confirmed => "confirmed",
            Self::Finalized => "finalized",
        }
    }
}

impl FromStr for Commitment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "confirmed" => Ok(Self::Confirmed),
            "finalized" => Ok(Self::Finalized),
            "processed" => Err(Code::SettingsInvalid.error(
                "commitment processed is refused, since such blocks may be rolled back: use confirmed or finalized",
            )),
            _ => Err(Code::SettingsInvalid.error("commitment is confirmed or finalized")),
        }
    }
}

impl TryFrom<String> for Commitment {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Commitment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_networks_are_found_by_name_and_by_hash() {
        for (name, hash) in GENESIS_HASHES {
            assert_eq!(Network::new(name, None).unwrap().genesis_hash(), hash);
            assert_eq!(Network::name_of(hash), Some(name));
        }
    }

    #[test]
    fn another_network_needs_a_plain_name_and_a_hash() {
        let hash = Address([7; 32]).to_string();
        assert_eq!(Network::new("lab-1", Some(&hash)).unwrap().genesis_hash(), hash);
        let hash = Some(hash.as_str());
        for (name, hash) in [("lab", None), ("lab", Some("x")), ("a.b", hash), ("", hash), ("devnet", hash)] {
            assert_eq!(Network::new(name, hash).unwrap_err().code, Code::SettingsInvalid);
        }
    }

    #[test]
    fn mainnet_beta_is_an_alias_of_mainnet() {
        assert_eq!(Network::new("mainnet-beta", None), Network::new("mainnet", None));
    }

    #[test]
    fn only_a_custom_network_can_disable_signature_verification() {
        let custom = Network::from_genesis_hash(&Address([7; 32]).to_string()).unwrap();
        let unverified = custom.clone().without_signature_verification().unwrap();
        assert!(custom.verifies_signatures() && !unverified.verifies_signatures());
        assert_eq!(custom, unverified);
        for (_, hash) in GENESIS_HASHES {
            let renamed = Network::new("lab", Some(hash)).unwrap();
            assert_eq!(renamed.without_signature_verification().unwrap_err().code, Code::SettingsInvalid);
        }
    }

    #[test]
    fn processed_is_refused_with_the_reason() {
        let refusal = serde_json::from_str::<Commitment>("\"processed\"").unwrap_err();
        assert!(refusal.to_string().contains("rolled back"));
    }
}
