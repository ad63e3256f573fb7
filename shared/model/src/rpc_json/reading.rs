//! Deserialising with errors that name the field and never quote the input.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, Unexpected, Visitor},
};
use serde_json::error::Category;

use crate::{Address, Code, Error, Result, Signature, base58};

/// Well-formed JSON of the wrong shape gets `shape_code`.
pub(super) fn read<'a, T: Deserialize<'a>>(json: &'a str, shape_code: Code) -> Result<T> {
    serde_json::from_str(json).map_err(|error| match error.classify() {
        Category::Data => shape_code.error(describe_shape::<T>(json, &error)),
        Category::Eof => syntax_error("JSON ends early", &error),
        Category::Syntax | Category::Io => syntax_error("JSON is malformed", &error),
    })
}

fn syntax_error(what: &str, error: &serde_json::Error) -> Error {
    Code::JsonInvalid.error(match error.line() {
        0 | 1 => format!("{what} at column {}", error.column()),
        line => format!("{what} at line {line}, column {}", error.column()),
    })
}

fn describe_shape<'a, T: Deserialize<'a>>(json: &'a str, error: &serde_json::Error) -> String {
    // Tracking the path is slow, so only JSON that has already failed is read that way.
    let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
    let field = match tracked {
        Err(error) if error.path().iter().len() > 0 => error.path().to_string(),
        _ => "the record".to_owned(),
    };
    // Serde quotes what it found ahead of what it expected. Only the latter is our own text.
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    match text.rsplit_once(", expected ") {
        Some((_, expected)) => format!("{field} must be {expected}"),
        None if text.starts_with("missing field") || text.starts_with("duplicate field") => {
            format!("{field} has a {text}")
        }
        None => format!("{field} has the wrong shape"),
    }
}

/// Tells a null member from an omitted one.
pub(super) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    member: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(member).map(Some)
}

/// A value that JSON holds as a string.
pub(super) trait FromText: Sized {
    const EXPECTED: &'static str;

    fn from_text(text: &str) -> Option<Self>;

    fn from_text_or<E: de::Error>(text: &str) -> Result<Self, E> {
        Self::from_text(text)
            .ok_or_else(|| E::invalid_value(Unexpected::Other("other text"), &Self::EXPECTED))
    }
}

/// Converts a string as it is read, without keeping a copy of it.
pub(super) struct Text<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(TextVisitor(PhantomData)).map(Text)
    }
}

struct TextVisitor<T>(PhantomData<T>);

impl<T: FromText> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text_or(text)
    }
}

impl FromText for Address {
    const EXPECTED: &'static str = "32 bytes in base58";

    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// An empty string stands for an unknown address.
impl FromText for Option<Address> {
    const EXPECTED: &'static str = Address::EXPECTED;

    fn from_text(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) }
    }
}

impl FromText for Signature {
    const EXPECTED: &'static str = "64 bytes in base58";

    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl FromText for String {
    const EXPECTED: &'static str = "a string";

    fn from_text(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }
}

pub(super) struct Base58Bytes(pub Vec<u8>);

impl FromText for Base58Bytes {
    const EXPECTED: &'static str = "at most 16 KiB in base58";

    fn from_text(text: &str) -> Option<Self> {
        base58::decode(text).map(Self)
    }
}

pub(super) struct Base64Bytes(pub Vec<u8>);

impl FromText for Base64Bytes {
    const EXPECTED: &'static str = "base64";

    fn from_text(text: &str) -> Option<Self> {
        base64_simd::STANDARD.decode_to_vec(text).ok().map(Self)
    }
}

impl From<Base58Bytes> for Vec<u8> {
    fn from(bytes: Base58Bytes) -> Self {
        bytes.0
    }
}

impl From<Base64Bytes> for Vec<u8> {
    fn from(bytes: Base64Bytes) -> Self {
        bytes.0
    }
}
