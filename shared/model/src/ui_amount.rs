//! A token amount in display units, as `uiAmount` and `uiAmountString` give it.

/// Room for 20 digits of an amount, 255 decimals and a multiplier.
const MAX_TEXT_BYTES: usize = 320;

/// `amount` divided by 10^`decimals`, without trailing zeros.
pub(crate) fn format_unscaled(amount: u64, decimals: u32) -> String {
    let decimals = decimals as usize;
    let digits = format!("{amount:0width$}", width = decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    }
}

/// A node's `uiAmountString`, if a scaled or interest-bearing mint makes it differ from [`format_unscaled`].
///
/// The two are compared as floats: old nodes padded the text with zeros, or derived it from a float.
pub(crate) fn get_scaled_text(text: &str, amount: u64, decimals: u32) -> Option<String> {
    let (stated, unscaled) = (parse_decimal(text)?, amount as f64 / 10_f64.powf(decimals.into()));
    ((stated - unscaled).abs() > unscaled * 4.0 * f64::EPSILON).then(|| text.to_owned())
}

/// `None` unless `text` is digits with at most one decimal point.
pub(crate) fn parse_decimal(text: &str) -> Option<f64> {
    let is_decimal =
        text.len() <= MAX_TEXT_BYTES && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    text.parse().ok().filter(|value: &f64| is_decimal && value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_that_differs_in_value_is_kept() {
        for (amount, decimals) in [(0, 0), (1, 9), (123_456_789, 6), (u64::MAX, 9), (u64::MAX, 255), (7, 23)]
        {
            assert_eq!(get_scaled_text(&format_unscaled(amount, decimals), amount, decimals), None);
        }
        for text in ["1.500000", "", "null", "1e9", "-2"] {
            assert_eq!(get_scaled_text(text, 1_500_000, 6), None);
        }
        assert_eq!(get_scaled_text("1.500001", 1_500_000, 6).as_deref(), Some("1.500001"));
    }
}
