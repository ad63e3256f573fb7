//! The one error type, its stable codes, and the fate of each.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure with a stable code.
///
/// The message goes to logs and error columns, so it never holds a payload, a URL, a credential or
/// a remote party's text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    pub fn fate(&self) -> Fate {
        self.code.fate()
    }

    /// Puts `place` in front of the message.
    #[must_use]
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        self.code.error(format!("{place}: {}", self.message))
    }
}

/// What is done about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Something outside is away: wait, and do the same again.
    Retry,
    /// This record will never work: keep it with its reason, and carry on with the rest.
    SetAside,
    /// The actor starts afresh; if that keeps happening, the process ends.
    Restart,
    /// The process cannot go on.
    Stop,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    SettingsInvalid,
    RuntimeInvalid,
    NetworkMismatch,
    CounterExhausted,
    DrainTimeout,

    StoreUnavailable,
    BusUnavailable,
    ArchiveUnavailable,
    SourceFailed,
    LeaseLost,

    StoreFailed,

    StoreRejected,
    ContentConflict,
    MessageInvalid,
    DocumentCorrupt,
    ExtractionFailed,
    NotFound,

    #[strum(serialize = "input.unreadable")]
    InputUnreadable,
    #[strum(serialize = "input.json_invalid")]
    JsonInvalid,
    #[strum(serialize = "input.encoding_unsupported")]
    EncodingUnsupported,
    #[strum(serialize = "input.slot_missing")]
    SlotMissing,
    #[strum(serialize = "input.transaction_invalid")]
    TransactionInvalid,
    #[strum(serialize = "input.signature_unverified")]
    SignatureUnverified,
    #[strum(serialize = "input.too_large")]
    TooLarge,

    #[strum(serialize = "output.unwritable")]
    OutputUnwritable,
    #[strum(serialize = "output.closed")]
    OutputClosed,

    #[strum(serialize = "hydration.slot_mismatch")]
    SlotMismatch,
    #[strum(serialize = "hydration.index_mismatch")]
    IndexMismatch,
    #[strum(serialize = "hydration.encoding_mismatch")]
    EncodingMismatch,
    #[strum(serialize = "hydration.signature_mismatch")]
    SignatureMismatch,
    #[strum(serialize = "hydration.reply_invalid")]
    ReplyInvalid,
    #[strum(serialize = "hydration.deadline_passed")]
    DeadlinePassed,
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }

    pub fn fate(self) -> Fate {
        match self {
            Self::SettingsInvalid
            | Self::RuntimeInvalid
            | Self::NetworkMismatch
            | Self::CounterExhausted
            | Self::DrainTimeout => Fate::Stop,
            Self::StoreUnavailable
            | Self::BusUnavailable
            | Self::ArchiveUnavailable
            | Self::SourceFailed
            | Self::LeaseLost => Fate::Retry,
            Self::StoreFailed => Fate::Restart,
            _ => Fate::SetAside,
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_these_codes_with_their_fates() {
        let rows = include_str!("../../../docs/errors.md").lines().filter(|line| line.starts_with("| `"));
        let mut listed: Vec<_> =
            rows.map(|row| row.split(" | ").take(2).collect::<Vec<_>>().join(" ")).collect();
        let fate = |code: Code| format!("{:?}", code.fate()).to_lowercase().replace("setaside", "set aside");
        let mut defined: Vec<_> = Code::iter().map(|code| format!("| `{code}` {}", fate(code))).collect();
        listed.sort();
        defined.sort();
        assert_eq!(listed, defined);
    }
}
