//! Recognises providers' limit errors. Their codes are ambiguous, so the text decides; it is never kept.

use std::fmt;

/// QuickNode, whose code means "slot skipped" on a node, says "15/second request limit reached".
const RATE_PHRASES: [&str; 5] =
    ["rate limit", "rate exceeded", "request limit", "too many requests", "overload"];
/// A limit for so short a period is no quota, even if it is counted in credits.
const SHORT_PERIODS: [&str; 4] = ["/sec", "per second", "/min", "per minute"];
/// Chainstack says "monthly quota", Helius "max usage reached" and Alchemy "Monthly capacity limit".
const QUOTA_PHRASES: [&str; 5] = ["quota", "max usage", "monthly", "daily", "credits"];
const RATE_CODES: [i64; 2] = [429, -32429];
const MAX_SCANNED_CHARS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitError {
    /// Too many calls for now.
    Rate,
    /// The plan's calls or credits for the day or month are used up.
    Quota,
}

impl LimitError {
    /// `code` is an HTTP status or a JSON-RPC error code, and `text` the body or message with it.
    pub fn classify(code: i64, text: &str) -> Option<Self> {
        let text = text.chars().take(MAX_SCANNED_CHARS).collect::<String>().to_lowercase();
        // An error may quote a URL, whose host name can hold any word.
        let text = text.split([' ', '"']).filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ");
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if has_any(&SHORT_PERIODS) {
            return Some(Self::Rate);
        }
        if has_any(&QUOTA_PHRASES) {
            return Some(Self::Quota);
        }
        (RATE_CODES.contains(&code) || has_any(&RATE_PHRASES)).then_some(Self::Rate)
    }
}

impl fmt::Display for LimitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rate => "the provider's rate limit is reached",
            Self::Quota => {
                "the provider's quota is spent: raise the plan's limit, or wait for its next period"
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limit_errors_are_classified_by_text_before_code() {
        let (rate, quota) = (Some(LimitError::Rate), Some(LimitError::Quota));
        for (code, text, expected) in [
            (-32007, "15/second request limit reached - reduce calls per second", rate),
            (-32007, "Slot 5 was skipped, or missing due to ledger jump to recent snapshot", None),
            (-32007, "Slot 5 was skipped (https://daily-quota.example.com/secret)", None),
            (-32012, "credits limited to 6000/sec", rate),
            (429, "", rate),
            (429, "max usage reached", quota),
            (429, r#"{"error":{"code":429,"message":"Monthly capacity limit exceeded."}}"#, quota),
            (403, "You've reached your monthly quota of Request Units (RUs).", quota),
            (403, "Forbidden", None),
            (-32003, "daily request limit reached", quota),
            (-32005, "Node is unhealthy", None),
        ] {
            assert_eq!(LimitError::classify(code, text), expected, "{text}");
        }
    }
}
