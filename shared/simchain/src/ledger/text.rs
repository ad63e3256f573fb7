//! How JSON-RPC writes byte strings, as serde adapters.

/// A bare base58 string.
pub mod base58 {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&bs58::encode(bytes).into_string())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        bs58::decode(String::deserialize(deserializer)?).into_vec().map_err(de::Error::custom)
    }
}

/// The pair `[text, "base64"]`. Reading also takes `[text, "base58"]`.
pub mod labelled {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        (base64_simd::STANDARD.encode_to_string(bytes), "base64").serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let (text, label) = <(String, String)>::deserialize(deserializer)?;
        match label.as_str() {
            "base64" => base64_simd::STANDARD.decode_to_vec(text).map_err(de::Error::custom),
            "base58" => bs58::decode(text).into_vec().map_err(de::Error::custom),
            other => Err(de::Error::unknown_variant(other, &["base64", "base58"])),
        }
    }
}
