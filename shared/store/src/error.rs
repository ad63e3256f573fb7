//! Maps what PostgreSQL answers to a code, and so to a fate.

use slotkeep_model::{Code, Error, Result};
use sqlx::postgres::{PgDatabaseError, PgSeverity};

pub(crate) trait Coded<T> {
    fn coded(self) -> Result<T>;
}

impl<T> Coded<T> for sqlx::Result<T> {
    fn coded(self) -> Result<T> {
        self.map_err(classify)
    }
}

pub(crate) fn classify(error: sqlx::Error) -> Error {
    match error {
        sqlx::Error::Database(error) => match error.try_downcast_ref::<PgDatabaseError>() {
            Some(error) => classify_answer(error),
            None => Code::StoreFailed.error("PostgreSQL gave an answer that is not understood"),
        },
        sqlx::Error::Io(error) => {
            Code::StoreUnavailable.error(format!("PostgreSQL is unreachable: {}", error.kind()))
        }
        sqlx::Error::PoolTimedOut
        | sqlx::Error::PoolClosed
        | sqlx::Error::Protocol(_)
        | sqlx::Error::BeginFailed => {
            Code::StoreUnavailable.error("no connection to PostgreSQL could be had")
        }
        sqlx::Error::Tls(_) => Code::StoreUnavailable.error("the TLS handshake with PostgreSQL failed"),
        sqlx::Error::Configuration(_) => {
            Code::SettingsInvalid.error("DATABASE_URL is not a valid PostgreSQL URL")
        }
        other => Code::StoreFailed.error(other.to_string()),
    }
}

/// The server's text can quote the data, so it is passed on only for classes where it cannot.
fn classify_answer(error: &PgDatabaseError) -> Error {
    let state = error.code();
    let spoken = || format!("PostgreSQL: {} ({state})", error.message());
    match state.get(..2).unwrap_or_default() {
        // Retention dropped the partition after it was looked for; the next attempt makes it again.
        _ if error.routine() == Some("ExecFindPartition") => {
            Code::StoreUnavailable.error("a partition was missing")
        }
        // A prepared statement is a duplicate, or does not exist.
        _ if matches!(state, "42P05" | "26000") => crate::pooler::build_unsupported_error(),
        // Connection, read-only or timed-out transaction, deadlock, resources, locks, shutdown, I/O.
        "08" | "25" | "40" | "53" | "55" | "57" | "58" => Code::StoreUnavailable.error(spoken()),
        // Bad value, broken constraint, row too large, or a user's trigger.
        "22" | "23" | "54" | "P0" => {
            let place =
                error.constraint().or(error.table()).map(|name| format!(" at {name}")).unwrap_or_default();
            Code::StoreRejected.error(format!("PostgreSQL refused the rows with SQLSTATE {state}{place}"))
        }
        "28" => Code::SettingsInvalid.error("PostgreSQL refused the user or password in DATABASE_URL"),
        "3D" => Code::SettingsInvalid.error("the database named in DATABASE_URL does not exist"),
        "42" | "3F" | "0A" => Code::StoreFailed.error(spoken()),
        // On a full disk, a new session ends with this when it cannot write its catalog cache.
        "XX" if matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic) => Code::StoreUnavailable
            .error(format!("PostgreSQL ended the session with SQLSTATE {state}; its disk may be full")),
        _ => Code::StoreFailed.error(format!("PostgreSQL failed with SQLSTATE {state}")),
    }
}
