//! How times and bytes are written in the formats that have no type for them.

/// RFC 3339 in UTC, for `micros` since the Unix epoch. A time beyond four-digit years is written as infinite.
pub(crate) fn iso_time(micros: i64) -> String {
    match jiff::Timestamp::from_microsecond(micros) {
        Ok(time) => time.to_string(),
        Err(_) if micros < 0 => "-infinity".into(),
        Err(_) => "infinity".into(),
    }
}

/// The prefix keeps a spreadsheet from taking it for a number.
pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    format!("0x{}", hex::encode(bytes))
}

/// PostgreSQL's spelling of a `number` that is not finite.
pub(crate) fn get_non_finite_name(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
