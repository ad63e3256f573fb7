//! Runs PostgreSQL's client programs on the store's database.

use std::process::Command;

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use slotkeep_model::{Code, Result};
use slotkeep_private_servers::find_postgres_client;
use url::Url;

/// libpq trusts no public authority unless it is given their file.
const SYSTEM_CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The command for `program` of at least `server_version` (a major version), connected to `database_url`.
/// The connection is passed in `PG*` variables, since other users can read a process's arguments.
pub async fn build_client_command(
    program: &str,
    database_url: &SecretString,
    server_version: Option<u32>,
) -> Result<Command> {
    let url = Url::parse(database_url.expose_secret())
        .map_err(|_| Code::SettingsInvalid.error("DATABASE_URL is not a valid PostgreSQL URL"))?;
    let mut command = Command::new(find_postgres_client(program, server_version.unwrap_or(0)).await?);
    // libpq would prefer these to the URL's host, and Slotkeep's own driver does not.
    command.env_remove("PGSERVICE").env_remove("PGHOSTADDR").envs(list_connection_variables(&url));
    Ok(command)
}

/// Of two values for one variable the later applies, as a query parameter overrides the rest of `url`.
fn list_connection_variables(url: &Url) -> Vec<(&'static str, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut variables = vec![
        ("PGHOST", decode(url.host_str().unwrap_or_default().trim_matches(['[', ']']))),
        ("PGPORT", url.port().map(|port| port.to_string()).unwrap_or_default()),
        ("PGUSER", decode(url.username())),
        ("PGPASSWORD", decode(url.password().unwrap_or_default())),
        ("PGDATABASE", decode(url.path().trim_start_matches('/'))),
    ];
    variables.retain(|(_, value)| !value.is_empty());
    for (parameter, value) in url.query_pairs() {
        let name = match &*parameter {
            "host" => "PGHOST",
            "hostaddr" => "PGHOSTADDR",
            "port" => "PGPORT",
            "user" => "PGUSER",
            "password" => "PGPASSWORD",
            "dbname" => "PGDATABASE",
            "options" => "PGOPTIONS",
            "sslmode" => "PGSSLMODE",
            "sslrootcert" => "PGSSLROOTCERT",
            "sslcert" => "PGSSLCERT",
            "sslkey" => "PGSSLKEY",
            _ => continue,
        };
        if name == "PGSSLMODE" && value.starts_with("verify") && std::env::var_os("PGSSLROOTCERT").is_none() {
            variables.insert(0, ("PGSSLROOTCERT", SYSTEM_CERTIFICATES.into()));
        }
        variables.push((name, value.into_owned()));
    }
    variables
}
