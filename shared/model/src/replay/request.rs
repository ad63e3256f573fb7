//! A request that has been checked, with its defaults filled in, so that equal requests compare equal.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use sha2::{Digest, Sha256};

use crate::{Address, Code, Error, Result, Scope, Signature, Slot, proto::ReplayRequest};

pub const DEFAULT_CONCURRENCY: u16 = 8;
pub const MAX_CONCURRENCY: u16 = 1024;
/// As JSON, this many fit a NATS message of the default 1 MiB.
pub const MAX_INLINE_SIGNATURES: usize = 10_000;
const MAX_ID_BYTES: usize = 128;

/// One subject token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CampaignId(String);

impl CampaignId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    /// Stands in for the id of a message that has no usable one.
    pub(super) fn of_unreadable(payload: &[u8]) -> Self {
        Self(format!("invalid-{}", fingerprint(payload)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for CampaignId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let breaks_token = |character: char| {
            character.is_whitespace() || character.is_control() || matches!(character, '.' | '*' | '>')
        };
        if text.is_empty() || text.len() > MAX_ID_BYTES || text.contains(breaks_token) {
            return Err(invalid(format!(
                "id must be one subject token: 1 to {MAX_ID_BYTES} bytes, without spaces, '.', '*' or '>'"
            )));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for CampaignId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Distinct signatures, in an order that does not depend on how they were written.
#[derive(Clone, Debug, Default)]
pub struct SignatureList(Vec<Signature>);

impl SignatureList {
    pub fn new(mut signatures: Vec<Signature>) -> Self {
        signatures.sort_unstable();
        signatures.dedup();
        Self(signatures)
    }

    fn parse(entries: &[String]) -> Result<Self> {
        if entries.len() > MAX_INLINE_SIGNATURES {
            return Err(invalid(format!(
                "a request lists at most {MAX_INLINE_SIGNATURES} signatures: `slotkeep replay --signatures` takes more"
            )));
        }
        let trimmed = entries.iter().map(|entry| entry.trim_start_matches('\u{feff}').trim());
        let signatures = trimmed.zip(1..).filter(|(entry, _)| !entry.is_empty()).map(|(entry, number)| {
            entry
                .parse()
                .map_err(|error: Error| invalid(format!("signatures, entry {number}: {}", error.message)))
        });
        signatures.collect::<Result<_>>().map(Self::new)
    }

    pub fn signatures(&self) -> &[Signature] {
        &self.0
    }

    pub fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        self.0.iter().for_each(|signature| hasher.update(signature.0));
        fingerprint(&hasher.finalize())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    /// The digest of a [`SignatureList`].
    Signatures(String),
    Pending,
    Failed,
    Slots(RangeInclusive<Slot>),
    Program(Address, Scope),
    Stale,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub id: CampaignId,
    pub mode: Mode,
    pub force: bool,
    pub limit: Option<u64>,
    pub concurrency: u16,
}

impl Request {
    /// Also gives the signatures that `message` itself lists.
    pub fn check(message: &ReplayRequest) -> Result<(Self, SignatureList)> {
        let id = message.id.as_deref().unwrap_or_default().parse()?;
        let listed = SignatureList::parse(&message.signatures)?;
        let mode = mode(message, &listed)?;
        refuse_keys_of_other_modes(message, (&mode).into())?;
        if message.limit == Some(0) {
            return Err(invalid("limit must be at least 1: leave it out to take all"));
        }
        let concurrency = u16::try_from(message.concurrency.unwrap_or(DEFAULT_CONCURRENCY.into()))
            .ok()
            .filter(|concurrency| (1..=MAX_CONCURRENCY).contains(concurrency))
            .ok_or_else(|| invalid(format!("concurrency must be from 1 to {MAX_CONCURRENCY}")))?;
        Ok((Self { id, mode, force: message.force(), limit: message.limit, concurrency }, listed))
    }

    /// A list of signatures appears as its digest.
    pub fn message(&self) -> ReplayRequest {
        let mut message = ReplayRequest {
            id: Some(self.id.to_string()),
            mode: Some(<&str>::from(&self.mode).to_owned()),
            force: Some(self.force),
            limit: self.limit,
            concurrency: Some(self.concurrency.into()),
            ..ReplayRequest::default()
        };
        match &self.mode {
            Mode::Signatures(digest) => message.list = Some(digest.clone()),
            Mode::Slots(slots) => {
                (message.min_slot, message.max_slot) = (Some(slots.start().get()), Some(slots.end().get()));
            }
            Mode::Program(program, scope) => {
                (message.program, message.scope) = (Some(program.to_string()), Some(scope.to_string()));
            }
            Mode::Pending | Mode::Failed | Mode::Stale => {}
        }
        message
    }
}

fn mode(message: &ReplayRequest, listed: &SignatureList) -> Result<Mode> {
    match message.mode() {
        "signatures" => list_digest(message, listed).map(Mode::Signatures),
        "pending" => Ok(Mode::Pending),
        "failed" => Ok(Mode::Failed),
        "slots" => slots(message).map(Mode::Slots),
        "program" => program(message),
        "stale" => Ok(Mode::Stale),
        _ => Err(invalid("mode must be signatures, pending, failed, slots, program or stale")),
    }
}

fn list_digest(message: &ReplayRequest, listed: &SignatureList) -> Result<String> {
    match (&message.list, listed.0.is_empty()) {
        (None, false) => Ok(listed.digest()),
        (None, true) => Err(invalid("mode signatures needs at least one entry in signatures")),
        (Some(_), false) => Err(invalid("give signatures or list, not both")),
        (Some(digest), true) if digest.len() == 32 && digest.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Ok(digest.clone())
        }
        (Some(_), true) => {
            Err(invalid("list must be a digest from `slotkeep replay`: give signatures instead"))
        }
    }
}

fn slots(message: &ReplayRequest) -> Result<RangeInclusive<Slot>> {
    let (min_slot, max_slot) = (message.min_slot.zip(message.max_slot))
        .ok_or_else(|| invalid("mode slots needs both min_slot and max_slot"))?;
    if min_slot > max_slot {
        return Err(invalid("min_slot is above max_slot"));
    }
    let first = Slot::try_from(min_slot).map_err(|error| invalid(format!("min_slot: {}", error.message)))?;
    // Any huge number is a natural way to say "to the end".
    Ok(first..=Slot::try_from(max_slot).unwrap_or(Slot::MAX))
}

fn program(message: &ReplayRequest) -> Result<Mode> {
    let program = message.program().parse();
    let program =
        program.map_err(|_| invalid("mode program needs program, an address of 32 bytes in base58"))?;
    let scope = message.scope.as_deref().map_or(Ok(Scope::Any), str::parse);
    Ok(Mode::Program(program, scope.map_err(|_| invalid("scope must be any, outer, inner or logs"))?))
}

fn refuse_keys_of_other_modes(message: &ReplayRequest, mode: &str) -> Result<()> {
    let keys = [
        ("signatures", "signatures", !message.signatures.is_empty()),
        ("list", "signatures", message.list.is_some()),
        ("min_slot", "slots", message.min_slot.is_some()),
        ("max_slot", "slots", message.max_slot.is_some()),
        ("program", "program", message.program.is_some()),
        ("scope", "program", message.scope.is_some()),
    ];
    match keys.into_iter().find(|(_, owner, given)| *given && *owner != mode) {
        Some((key, owner, _)) => Err(invalid(format!("{key} belongs to mode {owner}, not to mode {mode}"))),
        None => Ok(()),
    }
}

fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn invalid(reason: impl Into<String>) -> Error {
    Code::MessageInvalid.error(reason)
}
