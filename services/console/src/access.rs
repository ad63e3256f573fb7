//! Who may use the console: this machine's own browsers, or whoever has the token.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use slotkeep_model::{Code, Result};
use subtle::ConstantTimeEq;

use crate::api::Problem;

/// Nothing slows a guesser down, so the token itself must be out of reach.
const MIN_TOKEN_CHARS: usize = 16;

#[derive(Clone)]
pub(crate) enum Access {
    Local,
    /// The token's hash, so that comparing takes the same time whatever its length.
    Token([u8; 32]),
}

impl Access {
    pub fn new(address: SocketAddr, token: Option<&SecretString>) -> Result<Self> {
        match token.map(ExposeSecret::expose_secret) {
            Some(token)
                if token.len() >= MIN_TOKEN_CHARS && token.bytes().all(|byte| byte.is_ascii_graphic()) =>
            {
                Ok(Self::Token(Sha256::digest(token).into()))
            }
            Some(_) => Err(Code::SettingsInvalid.error(format!(
                "--console-token must be at least {MIN_TOKEN_CHARS} ASCII characters without spaces: \
                 `openssl rand -hex 16` makes one"
            ))),
            None if address.ip().to_canonical().is_loopback() => Ok(Self::Local),
            None => Err(Code::SettingsInvalid.error(format!(
                "other machines can reach {address}, so the console needs a token: \
                 set SLOTKEEP_CONSOLE_TOKEN, or name the other roles with --role"
            ))),
        }
    }
}

pub(crate) async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    match access {
        Access::Local if !names_this_machine(request.headers()) => {
            let message =
                "without --console-token, the console answers only to localhost and loopback addresses";
            Problem::new(StatusCode::FORBIDDEN, "host_refused", message).into_response()
        }
        Access::Token(hash) if !has_token(request.headers(), &hash) => {
            let message = "give the console's token as a bearer token, or as the password with any user name";
            let challenge =
                [(WWW_AUTHENTICATE, r#"Basic realm="Slotkeep: the password is the console token""#)];
            (challenge, Problem::new(StatusCode::UNAUTHORIZED, "token_required", message)).into_response()
        }
        _ => next.run(request).await,
    }
}

/// A web page can point its own domain at 127.0.0.1, but its requests still carry that domain.
fn names_this_machine(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

fn has_token(headers: &HeaderMap, hash: &[u8; 32]) -> bool {
    offered_token(headers).is_some_and(|offered| Sha256::digest(offered).as_slice().ct_eq(hash).into())
}

fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let user_and_password = base64_simd::STANDARD.decode_to_vec(credentials.trim()).ok()?;
            user_and_password.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}
