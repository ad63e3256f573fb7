//! Addresses, signatures and signing keys.

use std::fmt;
use std::str::FromStr;

use anyhow::anyhow;
use ed25519_dalek::{Signer, SigningKey};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

macro_rules! base58_bytes {
    ($name:ident, $bytes:literal, $digits:literal, $encode:path, $decode:path) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $bytes]);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut text = [0; $digits];
                let length = usize::from($encode(&self.0, &mut text));
                formatter.write_str(str::from_utf8(&text[..length]).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }

        impl FromStr for $name {
            type Err = anyhow::Error;

            fn from_str(text: &str) -> anyhow::Result<Self> {
                let mut bytes = [0; $bytes];
                $decode(text, &mut bytes).map_err(|_| anyhow!("expected {} bytes in base58", $bytes))?;
                Ok(Self(bytes))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

base58_bytes!(Address, 32, 44, five8::encode_32, five8::decode_32);
base58_bytes!(Signature, 64, 88, five8::encode_64, five8::decode_64);

/// A block hash is written like an address.
pub type Hash = Address;

impl Address {
    /// An arbitrary address, always the same for one number.
    pub fn numbered(number: u64) -> Self {
        Self(seeded("address", &[number]).random())
    }
}

impl Signature {
    /// Sixty-four ones in base58: what nodes have put in log notifications by mistake.
    pub const PLACEHOLDER: Self = Self([0; 64]);

    /// The `number`th signature that [`Fault::Phantoms`](crate::Fault::Phantoms) derives from this one.
    pub fn phantom(self, number: u64) -> Self {
        let mask: [u8; 64] = seeded("phantom", &[number]).random();
        Self(std::array::from_fn(|at| self.0[at] ^ mask[at]))
    }
}

/// An Ed25519 signing key.
#[derive(Clone)]
pub struct Keypair(SigningKey);

impl Keypair {
    /// An arbitrary key, always the same for one number.
    pub fn numbered(number: u64) -> Self {
        Self::random(&mut seeded("keypair", &[number]))
    }

    pub(crate) fn random(random: &mut Random) -> Self {
        Self(SigningKey::from_bytes(&random.random()))
    }

    pub fn address(&self) -> Address {
        Address(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message).to_bytes())
    }
}

pub type Random = Xoshiro256PlusPlus;

/// A generator that depends on nothing but its purpose and the numbers given.
pub fn seeded(purpose: &str, numbers: &[u64]) -> Random {
    let name = purpose.bytes().fold(0, |name: u64, byte| name.rotate_left(7) ^ u64::from(byte));
    let mut random = Random::seed_from_u64(name);
    for number in numbers {
        random = Random::seed_from_u64(random.random::<u64>() ^ number);
    }
    random
}
