//! Detects a connection pooler, and refuses one that mixes up prepared statements.
//!
//! Slotkeep keeps no state in a session: every setting and lock is local to a transaction, and so is every
//! unnamed statement. Named prepared statements are the one exception, and PgBouncer 1.21 can track them.

use slotkeep_model::{Code, Error, Result};
use sqlx::{Connection, Executor, PgConnection, Row};

use crate::error::Coded;

/// Whether `connection` passes through a pooler. A pooler opens the server's session itself, so that our
/// `application_name` does not arrive as a startup parameter.
pub(crate) async fn is_pooled(connection: &mut PgConnection) -> Result<bool> {
    get_flag(connection, "SELECT source <> 'client' FROM pg_settings WHERE name = 'application_name'").await
}

/// Fails if a statement that `connection` prepares is visible to `other_connection`. Such a pooler would run
/// one client's statement with another's parameters. A pooler hands out the session that was released last.
pub(crate) async fn check_prepared_statements(
    connection: &mut PgConnection,
    other_connection: &mut PgConnection,
) -> Result<()> {
    let mut transaction = connection.begin().await.coded()?;
    sqlx::query("SELECT").execute(&mut *transaction).await.coded()?;
    transaction.commit().await.coded()?;
    let is_leaked = "SELECT EXISTS (SELECT FROM pg_prepared_statements WHERE starts_with(name, 'sqlx_s_'))";
    if get_flag(other_connection, is_leaked).await? { Err(build_unsupported_error()) } else { Ok(()) }
}

pub(crate) fn build_unsupported_error() -> Error {
    Code::SettingsInvalid.error(
        "DATABASE_URL names a connection pooler that does not support prepared statements: use PgBouncer 1.21 \
         or later with max_prepared_statements above 0 (the default from 1.24), pool_mode = session, or \
         PostgreSQL's own port",
    )
}

/// Explains a login that PgBouncer refused. It uses SQLSTATE 08P01 for every cause, outages included.
pub(crate) fn explain_refused_login(message: &str) -> Option<&'static str> {
    [
        ("authentication failed", "PgBouncer refused the user or password in DATABASE_URL"),
        ("no such user", "PgBouncer refused the user or password in DATABASE_URL"),
        ("no such database", "PgBouncer has no entry for the database named in DATABASE_URL"),
        (
            "unsupported startup parameter",
            "PgBouncer does not accept `options` in DATABASE_URL, or PGOPTIONS",
        ),
    ]
    .into_iter()
    .find_map(|(text, explanation)| message.contains(text).then_some(explanation))
}

/// Uses the simple protocol, which prepares nothing.
async fn get_flag(connection: &mut PgConnection, sql: &'static str) -> Result<bool> {
    connection.fetch_one(sql).await.and_then(|row| row.try_get(0)).coded()
}
