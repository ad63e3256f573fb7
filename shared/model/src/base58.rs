//! Base58 of any length. Fixed-size identifiers have their own, faster conversion.

use num_bigint::BigUint;

const ALPHABET: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const NOT_A_DIGIT: u8 = u8::MAX;
const DIGIT_VALUES: [u8; 256] = {
    let mut values = [NOT_A_DIGIT; 256];
    let mut value = 0u8;
    while value < 58 {
        values[ALPHABET[value as usize] as usize] = value;
        value += 1;
    }
    values
};

/// Conversion takes quadratic time, so its input is bounded. This many digits hold 16 KiB.
const MAX_DIGITS: usize = 22_400;

pub(crate) fn is_digit(character: u8) -> bool {
    DIGIT_VALUES[usize::from(character)] != NOT_A_DIGIT
}

/// `None` when the text is not base58, or is too long.
pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    if text.len() > MAX_DIGITS {
        return None;
    }
    let significant = text.trim_start_matches('1');
    let mut bytes = Vec::new();
    if !significant.is_empty() {
        let digits: Vec<u8> = significant.bytes().map(|digit| DIGIT_VALUES[usize::from(digit)]).collect();
        bytes = BigUint::from_radix_be(&digits, 58)?.to_bytes_le();
    }
    let leading_zeros = text.len() - significant.len();
    bytes.resize(bytes.len() + leading_zeros, 0);
    bytes.reverse();
    Some(bytes)
}

pub(crate) fn encode(bytes: &[u8]) -> String {
    let leading_zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    let mut text = "1".repeat(leading_zeros);
    if leading_zeros < bytes.len() {
        let digits = BigUint::from_bytes_be(bytes).to_radix_be(58);
        text.extend(digits.into_iter().map(|digit| char::from(ALPHABET[usize::from(digit)])));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversion_agrees_with_an_independent_implementation() {
        for zeros in 0..3 {
            for length in 0..=u8::MAX {
                let mut bytes = vec![0; zeros];
                bytes.extend((0..length).map(|byte| byte.wrapping_mul(151).wrapping_add(length)));
                let text = bs58::encode(&bytes).into_string();
                assert_eq!(encode(&bytes), text);
                assert_eq!(decode(&text), Some(bytes));
            }
        }
    }

    #[test]
    fn the_longest_data_decodes_and_other_text_is_refused() {
        let longest = vec![0xff; crate::wire::MAX_BYTES];
        assert_eq!(decode(&encode(&longest)), Some(longest));
        for text in ["0", "1O", "abl", "é", &"2".repeat(MAX_DIGITS + 1)] {
            assert_eq!(decode(text), None);
        }
    }
}
