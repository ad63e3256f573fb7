//! The connection pool.

use std::{str::FromStr, sync::Arc, time::Duration};

use slotkeep_model::{Code, Error, Result, tls};
use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
};

use crate::{
    Identity,
    error::{Coded, classify},
    pooler,
};

/// Connections open on demand; this is room for every role of one process at its highest concurrency.
const MAX_CONNECTIONS: u32 = 48;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A migrated store whose network has been checked.
#[derive(Clone)]
pub struct Store {
    pub(crate) pool: PgPool,
    pub(crate) read_only_timeout: Option<Duration>,
    identity: Arc<Identity>,
}

impl Store {
    pub(crate) fn new(options: PgConnectOptions, identity: Identity) -> Self {
        Self { pool: pool(options, MAX_CONNECTIONS), read_only_timeout: None, identity: Arc::new(identity) }
    }

    /// The same store for outside callers. It has `connections` of its own, so that they cannot starve this
    /// pool's users. In its commits PostgreSQL refuses every write, and ends any statement after `timeout`.
    #[must_use]
    pub fn read_only(&self, connections: u32, timeout: Duration) -> Self {
        let options = (*self.pool.connect_options()).clone();
        Self { pool: pool(options, connections), read_only_timeout: Some(timeout), ..self.clone() }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1").execute(&self.pool).await.coded().map(drop)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn pool(options: PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(CONNECT_TIMEOUT)
        .idle_timeout(Duration::from_secs(60))
        // A dead connection fails its statement, which is retried like any outage.
        .test_before_acquire(false)
        .connect_lazy_with(options)
}

/// One connection outside the pool, which would hide the cause of a failure behind its time-out.
pub(crate) async fn connect(url: &str) -> Result<(PgConnectOptions, PgConnection)> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(Code::SettingsInvalid.error("DATABASE_URL must start with postgres://"));
    }
    let options = PgConnectOptions::from_str(url)
        .coded()?
        .application_name("slotkeep")
        // PgBouncer refuses this startup parameter. PostgreSQL's default is already lossless.
        .extra_float_digits(None)
        .disable_statement_logging();
    check_tls_parameters(url, options.get_ssl_mode())?;
    let open_checked_connection = async {
        let mut connection = options.connect().await.map_err(explain)?;
        if pooler::is_pooled(&mut connection).await? {
            let mut other_connection = options.connect().await.map_err(explain)?;
            pooler::check_prepared_statements(&mut connection, &mut other_connection).await?;
            other_connection.close().await.coded()?;
        }
        Result::Ok(connection)
    };
    let connection = tokio::time::timeout(CONNECT_TIMEOUT, open_checked_connection)
        .await
        .map_err(|_| Code::StoreUnavailable.error("PostgreSQL did not answer"))??;
    Ok((options, connection))
}

/// The driver passes over a parameter that it does not know, so a misspelt `sslmode` would check nothing.
/// Unlike `psql`, it also passes over `sslrootcert` unless the mode verifies.
fn check_tls_parameters(url: &str, mode: PgSslMode) -> Result<()> {
    let Ok(url) = url::Url::parse(url) else { return Ok(()) };
    let verifies = matches!(mode, PgSslMode::VerifyCa | PgSslMode::VerifyFull);
    for (name, value) in url.query_pairs().filter(|(name, _)| name.to_lowercase().starts_with("ssl")) {
        let why = match &*name {
            "sslmode" => continue,
            "sslrootcert" if !verifies => {
                "sslrootcert in DATABASE_URL would not be used: add sslmode=verify-full".into()
            }
            "sslrootcert" | "sslcert" | "sslkey" => match std::fs::read(&*value) {
                Ok(_) => continue,
                Err(error) => format!("the file of {name} in DATABASE_URL cannot be read: {error}"),
            },
            _ => "the TLS parameters of DATABASE_URL are sslmode, sslrootcert, sslcert and sslkey".into(),
        };
        return Err(Code::SettingsInvalid.error(why));
    }
    Ok(())
}

/// At the first connection, a refusal is a wrong setting and no outage.
fn explain(error: sqlx::Error) -> Error {
    let tls_failed = |cause| {
        format!("TLS with PostgreSQL failed: {cause}; check the host and the ssl parameters in DATABASE_URL")
    };
    let why = match (&error, tls::refusal(&error)) {
        (sqlx::Error::Database(answer), _) if answer.code().is_some_and(|code| code == "28000") => {
            "PostgreSQL refused the user in DATABASE_URL: it is unknown, or pg_hba.conf wants TLS, a client \
             certificate or another address"
                .into()
        }
        (sqlx::Error::Database(answer), _)
            if answer.code().is_some_and(|code| code == "08P01")
                && let Some(explanation) = pooler::explain_refused_login(answer.message()) =>
        {
            explanation.into()
        }
        (sqlx::Error::Io(_) | sqlx::Error::Tls(_), Some(cause)) => tls_failed(cause),
        (sqlx::Error::Tls(_), None) => tls_failed("a certificate is damaged, or the key is not its own"),
        _ => return classify(error),
    };
    Code::SettingsInvalid.error(why)
}
