//! Bounded values, codes and secrets, read the same way from flags, variables and the file.

use std::{
    fs::File,
    io,
    net::{SocketAddr, ToSocketAddrs},
    ops::RangeInclusive,
    path::Path,
    str::FromStr,
    time::Duration,
};

use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use slotkeep_model::{Code, Error, Result, Slot, observation::Time};

/// Two of these, joined into a composite code, still fit an observation.
const MAX_CODE_CHARS: usize = 48;

pub fn count(bounds: RangeInclusive<usize>) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| {
        let count = text.parse().ok().filter(|count| bounds.contains(count));
        count.ok_or_else(|| format!("it must be a whole number from {} to {}", bounds.start(), bounds.end()))
    }
}

pub fn duration(bounds: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let span = text.parse::<jiff::Span>().ok();
        let length = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
        let length = length
            .and_then(|length| Duration::try_from(length).ok())
            .filter(|length| bounds.contains(length));
        length.ok_or_else(|| {
            format!(
                "it must be a time such as 500ms, 30s or 2h, from {:?} to {:?}",
                bounds.start(),
                bounds.end()
            )
        })
    }
}

pub fn size(bounds: RangeInclusive<ByteSize>) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| {
        let size = text.parse().ok().filter(|size| bounds.contains(size));
        size.map(|size: ByteSize| size.as_u64()).ok_or_else(|| {
            format!("it must be a size such as 64MiB, from {} to {}", bounds.start(), bounds.end())
        })
    }
}

/// A value of the model. Its error code is left out, being about records and not flags.
pub fn typed<T: FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error: Error| error.message)
}

/// `HOST:PORT`. Of a name's addresses an IPv4 one is preferred, since a container may have no IPv6.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr, String> {
    let expected = "it must be HOST:PORT, such as localhost:7878 or 0.0.0.0:7878";
    let addresses = text.trim().to_socket_addrs().map_err(|error| format!("{expected} ({error})"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| expected.into())
}

/// `A..B`, both included, or one slot alone.
pub fn slot_range(text: &str) -> Result<RangeInclusive<Slot>, String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let slot = |text: &str| {
        text.trim().parse::<Slot>().map_err(|error| format!("it must be FIRST..LAST; {}", error.message))
    };
    let (first, last) = (slot(first)?, slot(last)?);
    if first > last {
        return Err(format!("its first slot is after its last: write {last}..{first}"));
    }
    Ok(first..=last)
}

/// A date or a time, in UTC unless it has an offset, or how long ago. A date means its midnight.
pub fn instant(text: &str) -> Result<Time, String> {
    let in_utc =
        || text.parse::<jiff::civil::DateTime>().and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time));
    let ago = || {
        let length =
            text.parse::<jiff::Span>()?.abs().to_duration(jiff::SpanRelativeTo::days_are_24_hours())?;
        jiff::Timestamp::now().checked_sub(length)
    };
    let instant = text.parse::<jiff::Timestamp>().or_else(|_| in_utc()).or_else(|_| ago());
    instant.ok().and_then(|instant| Time::from_micros(instant.as_microsecond())).ok_or_else(|| {
        "it must be a date or time from 1970 on, such as 2026-12-01 or 2026-12-01T14:30:00Z, or an age such as 7d"
            .into()
    })
}

/// Reads a value of the file's tables with the parser of its flag.
pub fn from_file<T>(
    key: &str,
    text: Option<&str>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    text.map(parse).transpose().map_err(|why| Code::SettingsInvalid.error(format!("{key}: {why}")))
}

fn is_code_like(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

/// The refusal does not quote the text, which may be a URL in the wrong place.
pub fn code(what: &str, text: &str) -> Result<String> {
    if !is_code_like(text) || text.len() > MAX_CODE_CHARS {
        return Err(Code::SettingsInvalid
            .error(format!("{what} must be 1 to {MAX_CODE_CHARS} letters, digits, - or _")));
    }
    Ok(text.to_owned())
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell's `>` writes it.
pub fn read_text_file(path: &Path) -> io::Result<String> {
    io::read_to_string(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?),
    )
}

/// The value itself, or with `file:PATH` what that file holds.
pub fn secret(what: &str, text: &str) -> Result<SecretString> {
    let Some(path) = text.strip_prefix("file:") else { return Ok(text.trim().into()) };
    let content = read_text_file(Path::new(path))
        .map_err(|error| Code::SettingsInvalid.error(format!("{what}: cannot read {path}: {error}")))?;
    Ok(content.trim().into())
}

pub fn url(what: &str, text: &str, schemes: [&str; 2]) -> Result<SecretString> {
    let url = secret(what, text)?;
    match url::Url::parse(url.expose_secret()) {
        Ok(parsed) if schemes.contains(&parsed.scheme()) && parsed.has_host() => {
            Ok(String::from(parsed).into())
        }
        _ => Err(Code::SettingsInvalid
            .error(format!("{what} must be a URL that starts with {}:// or {}://", schemes[0], schemes[1]))),
    }
}

/// Reads `[CODE=]URL`. A code is made from the URL's hash, so that processes which are given one URL
/// share its limits and its lease, and those given different ones do not.
pub fn coded_url(flag: &str, text: &str, schemes: [&str; 2]) -> Result<(String, SecretString)> {
    let (named, text) = text
        .split_once('=')
        .filter(|(code, _)| is_code_like(code))
        .map_or((None, text), |(code, url)| (Some(code), url));
    let url = url(&format!("--{flag}"), text, schemes)?;
    let digest = Sha256::digest(url.expose_secret());
    let made = format!("{flag}-{:02x}{:02x}{:02x}", digest[0], digest[1], digest[2]);
    Ok((code(&format!("the code in --{flag}"), named.unwrap_or(&made))?, url))
}
