//! Integers, byte strings and lists, in each JSON form that client libraries give them.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor},
};

use super::reading::{FromText, Text};
use crate::wire::MAX_BYTES;

/// 2^53 - 1: no other integer rounds to a 64-bit float of this magnitude or less.
pub(super) const MAX_EXACT_FLOAT: u64 = (1 << 53) - 1;

/// An integer written as `5000`, `"5000"`, `"5000n"` (a JavaScript `BigInt`) or `5000.0` (pandas).
#[derive(Clone, Copy, Default)]
pub(super) struct Integer<T>(pub T);

impl<T> Integer<T> {
    pub fn get(self) -> T {
        self.0
    }
}

pub(super) trait IntegerType: TryFrom<i128> {
    const RANGE: &'static str;
}

impl IntegerType for u8 {
    const RANGE: &'static str = "from 0 to 255";
}

impl IntegerType for u32 {
    const RANGE: &'static str = "from 0 and below 2^32";
}

impl IntegerType for u64 {
    const RANGE: &'static str = "from 0 and below 2^64";
}

impl IntegerType for i64 {
    const RANGE: &'static str = "from -2^63 and below 2^63";
}

impl<'de, T: IntegerType> Deserialize<'de> for Integer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IntegerVisitor(PhantomData)).map(Self)
    }
}

struct IntegerVisitor<T>(PhantomData<T>);

impl<T: IntegerType> IntegerVisitor<T> {
    fn convert<E: de::Error>(self, value: Option<i128>) -> Result<T, E> {
        value
            .and_then(|value| T::try_from(value).ok())
            .ok_or_else(|| E::invalid_value(Unexpected::Other("another value"), &self))
    }
}

impl<T: IntegerType> Visitor<'_> for IntegerVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a whole number {}", T::RANGE)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.convert(Some(value.into()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.convert(Some(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        if value.abs() > MAX_EXACT_FLOAT as f64 {
            let expected =
                "below 2^53 when it has a decimal point or an exponent, since a larger float is rounded";
            return Err(E::invalid_value(Unexpected::Float(value), &expected));
        }
        self.convert(value.to_string().parse().ok())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.convert(text.strip_suffix('n').unwrap_or(text).parse().ok())
    }
}

/// An array of at most `MAX_LEN` items, for items that take far more memory than JSON text.
pub(super) struct List<T, const MAX_LEN: usize>(pub Vec<T>);

impl<T, const MAX_LEN: usize> List<Integer<T>, MAX_LEN> {
    pub fn into_integers(self) -> Vec<T> {
        self.0.into_iter().map(Integer::get).collect()
    }
}

impl<T, const MAX_LEN: usize> Default for List<T, MAX_LEN> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const MAX_LEN: usize> IntoIterator for List<T, MAX_LEN> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de, T: Deserialize<'de>, const MAX_LEN: usize> Deserialize<'de> for List<T, MAX_LEN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de, T: Deserialize<'de>, const MAX_LEN: usize> Visitor<'de> for List<T, MAX_LEN> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an array of at most {MAX_LEN} items")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MAX_LEN {
                return Err(de::Error::invalid_length(MAX_LEN + 1, &self));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

/// A byte string, written as text that `T` decodes, as `[1, 2]`, as Node's `Buffer`
/// (`{"type": "Buffer", "data": [1, 2]}`) or as a `Uint8Array` (`{"0": 1, "1": 2}`).
pub(super) enum Binary<T> {
    Bytes(Vec<u8>),
    Text(T),
}

type ByteArray = List<Integer<u8>, MAX_BYTES>;

impl<T: Into<Vec<u8>>> Binary<T> {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Text(text) => text.into(),
        }
    }
}

impl<T> Default for Binary<T> {
    fn default() -> Self {
        Self::Bytes(Vec::new())
    }
}

impl<'de, T: FromText> Deserialize<'de> for Binary<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BinaryVisitor(PhantomData))
    }
}

enum BinaryKey {
    Type,
    Data,
    Index(usize),
}

impl FromText for BinaryKey {
    const EXPECTED: &'static str = "a Buffer or a Uint8Array of at most 16 KiB";

    fn from_text(text: &str) -> Option<Self> {
        match text {
            "type" => Some(Self::Type),
            "data" => Some(Self::Data),
            _ => text.parse().ok().filter(|index| *index < MAX_BYTES).map(Self::Index),
        }
    }
}

struct BinaryVisitor<T>(PhantomData<T>);

impl<'de, T: FromText> Visitor<'de> for BinaryVisitor<T> {
    type Value = Binary<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an array of bytes or {}", T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Binary<T>, E> {
        T::from_text_or(text).map(Binary::Text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Binary<T>, A::Error> {
        ByteArray::default().visit_seq(items).map(|bytes| Binary::Bytes(bytes.into_integers()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Binary<T>, A::Error> {
        let (mut buffer, mut indexed_bytes) = (None, Vec::new());
        while let Some(Text(key)) = members.next_key()? {
            match key {
                BinaryKey::Type => _ = members.next_value::<IgnoredAny>()?,
                BinaryKey::Data => buffer = Some(members.next_value::<ByteArray>()?.into_integers()),
                BinaryKey::Index(_) if indexed_bytes.len() == MAX_BYTES => {
                    return Err(de::Error::invalid_length(MAX_BYTES + 1, &BinaryKey::EXPECTED));
                }
                BinaryKey::Index(index) => {
                    indexed_bytes.push((index, members.next_value::<Integer<u8>>()?.0))
                }
            }
        }
        // Tools that sort keys put "10" before "2".
        indexed_bytes.sort_unstable();
        if !indexed_bytes.iter().map(|(index, _)| *index).eq(0..indexed_bytes.len()) {
            return Err(de::Error::invalid_value(Unexpected::Map, &BinaryKey::EXPECTED));
        }
        Ok(Binary::Bytes(buffer.unwrap_or_else(|| indexed_bytes.iter().map(|(_, byte)| *byte).collect())))
    }
}
