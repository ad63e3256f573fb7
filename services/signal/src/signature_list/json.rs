//! Signatures in JSON: an array of strings, or of objects such as `getSignaturesForAddress` returns.

use std::{fmt, io::Read};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::error::Category;
use slotkeep_model::{Code, Error, Result};

use super::SignatureList;
use crate::import::unreadable;

/// Reads one document, or JSON Lines.
pub(super) fn read_json(text: impl Read, list: &mut SignatureList<'_>) -> Result<()> {
    let (mut documents, mut collector) =
        (serde_json::Deserializer::from_reader(text), Collector { list, error: None });
    while documents.end().is_err() {
        if let Err(error) = (&mut collector).deserialize(&mut documents) {
            let line = error.line();
            // Serde's own messages quote the input.
            let cause = collector.error.unwrap_or_else(|| match error.classify() {
                Category::Io => unreadable(error.into()),
                Category::Eof => Code::JsonInvalid.error("the JSON is truncated"),
                Category::Syntax => Code::JsonInvalid.error("the JSON is malformed"),
                Category::Data => {
                    Code::JsonInvalid.error("expected a signature, or an object with a \"signature\"")
                }
            });
            return Err(cause.within(format_args!("line {line}")));
        }
    }
    Ok(())
}

/// `Signature` is a member that holds one signature or a list of them.
#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Key {
    #[serde(alias = "Signature", alias = "signatures", alias = "result", alias = "data")]
    Signature,
    #[serde(other)]
    Other,
}

struct Collector<'a, 'b> {
    list: &'a mut SignatureList<'b>,
    /// Why the visitor stopped, which serde's error type cannot carry.
    error: Option<Error>,
}

impl Collector<'_, '_> {
    fn fail<E: de::Error>(&mut self, error: Error) -> E {
        self.error = Some(error);
        E::custom("see Collector::error")
    }
}

impl<'de> DeserializeSeed<'de> for &mut Collector<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Collector<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a signature, an array or an object")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.list.add(text).map_err(|error| self.fail(error))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut has_signature = false;
        while let Some(key) = members.next_key()? {
            match key {
                Key::Signature if !has_signature => {
                    members.next_value_seed(&mut *self)?;
                    has_signature = true;
                }
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        if !has_signature {
            return Err(self.fail(Code::JsonInvalid.error("an object has no \"signature\"")));
        }
        Ok(())
    }
}
