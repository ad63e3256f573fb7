//! Slots, signatures, addresses and blockhashes.

use std::{fmt, str::FromStr};

use crate::{Code, Error, Result};

/// A slot number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub struct Slot(i64);

impl Slot {
    pub const MIN: Self = Self(0);
    /// Thousands of years of slots away, and low enough for the address index to pack it into a key.
    pub const MAX: Self = Self((1 << 40) - 1);

    pub fn get(self) -> u64 {
        self.0.cast_unsigned()
    }

    /// The slot as PostgreSQL's `bigint`.
    pub fn signed(self) -> i64 {
        self.0
    }

    /// Stops at [`Slot::MAX`].
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1).min(Self::MAX)
    }

    /// Stops at [`Slot::MAX`].
    #[must_use]
    pub fn ahead(self, slots: u64) -> Self {
        Self(self.0.saturating_add_unsigned(slots)).min(Self::MAX)
    }

    /// Stops at [`Slot::MIN`].
    #[must_use]
    pub fn back(self, slots: u64) -> Self {
        Self(self.0.saturating_sub_unsigned(slots)).max(Self::MIN)
    }

    fn out_of_range() -> Error {
        Code::TransactionInvalid.error(format!("a slot is a whole number from 0 to {}", Self::MAX))
    }
}

impl TryFrom<i64> for Slot {
    type Error = Error;

    fn try_from(slot: i64) -> Result<Self> {
        (0..=Self::MAX.0).contains(&slot).then_some(Self(slot)).ok_or_else(Self::out_of_range)
    }
}

impl TryFrom<u64> for Slot {
    type Error = Error;

    fn try_from(slot: u64) -> Result<Self> {
        i64::try_from(slot).map_err(|_| Self::out_of_range())?.try_into()
    }
}

impl FromStr for Slot {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse::<i64>().map_err(|_| Self::out_of_range())?.try_into()
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! base58_id {
    ($(#[$doc:meta])* $name:ident, $noun:literal, $bytes:literal, $digits:literal, $encode:path, $decode:path) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            /// The base58 text, without allocating.
            pub fn base58(&self) -> Base58<$digits> {
                let mut digits = [0; $digits];
                let len = $encode(&self.0, &mut digits);
                Base58 { digits, len }
            }
        }

        impl TryFrom<&[u8]> for $name {
            type Error = Error;

            fn try_from(bytes: &[u8]) -> Result<Self> {
                bytes.try_into().map(Self).map_err(|_| {
                    Code::TransactionInvalid.error(format!("{} has {} bytes, not {}", $noun, $bytes, bytes.len()))
                })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let mut bytes = [0; $bytes];
                $decode(text, &mut bytes).map_err(|_| {
                    Code::TransactionInvalid.error(format!("{} is {} bytes in base58", $noun, $bytes))
                })?;
                Ok(Self(bytes))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.base58().as_str())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.base58().as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                use serde::de::{Error, Unexpected};
                let expected = concat!($noun, " in base58");
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(|_| D::Error::invalid_value(Unexpected::Other("other text"), &expected))
            }
        }
    };
}

base58_id!(
    /// The first signature of a transaction, which identifies it.
    Signature,
    "a signature",
    64,
    88,
    five8::encode_64,
    five8::decode_64
);
base58_id!(
    /// An account or program address.
    Address,
    "an address",
    32,
    44,
    five8::encode_32,
    five8::decode_32
);
base58_id!(
    /// The hash that identifies a block.
    Blockhash,
    "a blockhash",
    32,
    44,
    five8::encode_32,
    five8::decode_32
);

/// Base58 text held on the stack.
#[derive(Clone, Copy)]
pub struct Base58<const DIGITS: usize> {
    digits: [u8; DIGITS],
    len: u8,
}

impl<const DIGITS: usize> Base58<DIGITS> {
    pub fn as_bytes(&self) -> &[u8] {
        &self.digits[..usize::from(self.len)]
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(self.as_bytes()).expect("base58 digits are ASCII")
    }
}
