//! Getting in to NATS: addresses, credentials and TLS.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use slotkeep_model::{Code, Error, Result, tls};

/// The files that the `--nats-*` flags name. Those of TLS are read again for each connection.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub creds: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Access {
    /// `urls` are separated by commas. The first that has credentials gives them for all.
    pub(crate) async fn connect(&self, urls: &str) -> Result<Client> {
        let servers: Vec<ServerAddr> = urls
            .split(',')
            .map(|url| url.trim().parse())
            .collect::<Result<_, _>>()
            .map_err(|_| Code::SettingsInvalid.error("NATS_URL is not a valid NATS URL"))?;
        let options = self.with_tls(self.credentials(&servers)?)?;
        let connecting = options
            .name("slotkeep")
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|attempts| {
                Duration::from_millis(100 * attempts.saturating_sub(1).min(10) as u64)
            })
            .connect(servers);
        connecting.await.map_err(|error| self.explain(&error))
    }

    fn credentials(&self, servers: &[ServerAddr]) -> Result<ConnectOptions> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = servers.iter().find_map(|server| Some((server.username()?, server.password())));
        match (&self.creds, in_url) {
            (Some(_), Some(_)) => {
                Err(Code::SettingsInvalid
                    .error("give credentials in NATS_URL or with --nats-creds, not both"))
            }
            (Some(path), None) => ConnectOptions::with_credentials(&read("--nats-creds", path)?)
                .map_err(|_| Code::SettingsInvalid.error("--nats-creds must hold a user's JWT and its seed")),
            (None, Some((user, Some(password)))) => {
                Ok(ConnectOptions::with_user_and_password(decode(user), decode(password)))
            }
            (None, Some((token, None))) => Ok(ConnectOptions::with_token(decode(token))),
            (None, None) => Ok(ConnectOptions::new()),
        }
    }

    fn with_tls(&self, mut options: ConnectOptions) -> Result<ConnectOptions> {
        if let Some(ca) = &self.ca {
            options = options.add_root_certificates(pem("--nats-ca", ca, "CERTIFICATE")?).require_tls(true);
        }
        match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => {
                let cert = pem("--nats-cert", cert, "CERTIFICATE")?;
                Ok(options
                    .add_client_certificate(cert, pem("--nats-key", key, "PRIVATE KEY")?)
                    .require_tls(true))
            }
            (None, None) => Ok(options),
            _ => Err(Code::SettingsInvalid.error("--nats-cert and --nats-key must be given together")),
        }
    }

    fn explain(&self, error: &ConnectError) -> Error {
        let tls_failed = |cause| {
            Code::SettingsInvalid.error(format!(
                "TLS with NATS failed: {cause}; check NATS_URL, --nats-ca, --nats-cert and --nats-key"
            ))
        };
        match (error.kind(), tls::refusal(error)) {
            (ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation, _) => {
                let place = if self.creds.is_some() { "--nats-creds" } else { "NATS_URL" };
                Code::SettingsInvalid.error(format!("NATS refused the credentials in {place}"))
            }
            (ConnectErrorKind::Configuration, _) => {
                Code::SettingsInvalid.error("NATS_URL must start with nats:// or tls://")
            }
            (_, Some(cause)) => tls_failed(cause),
            (ConnectErrorKind::Tls, None) => {
                tls_failed("a certificate is damaged, or the key is not its own")
            }
            (kind, None) => Code::BusUnavailable.error(format!("NATS is unreachable: {kind}")),
        }
    }
}

/// The refusal does not quote the path, which may be the secret itself in the wrong place.
fn read(flag: &str, path: &Path) -> Result<String> {
    std::fs::read_to_string(path)
        .map_err(|error| Code::SettingsInvalid.error(format!("the file of {flag} cannot be read: {error}")))
}

/// The client would take a file with nothing of use in it, and blame the server.
fn pem(flag: &str, path: &Path, label: &str) -> Result<PathBuf> {
    if !read(flag, path)?.contains(&format!("{label}-----")) {
        return Err(
            Code::SettingsInvalid.error(format!("{flag} must hold a {} in PEM form", label.to_lowercase()))
        );
    }
    Ok(path.to_owned())
}
