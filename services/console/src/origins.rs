//! Which web pages may send requests to the console: its own, and those that `--cors-origin` names.

use std::{str::FromStr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, Method, StatusCode,
        header::{
            ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
            ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, HOST,
            ORIGIN,
        },
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use slotkeep_model::{Code, Error, Result};
use url::Url;

use crate::api::Problem;

/// One value of `--cors-origin`: `*`, or an origin as a browser serialises it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CorsOrigin(String);

impl FromStr for CorsOrigin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "*" {
            return Ok(Self(text.into()));
        }
        let url = Url::parse(text).ok().filter(|url| url.origin().is_tuple() && url.path() == "/");
        let origin = url.map(|url| url.origin().ascii_serialization()).filter(|origin| !origin.contains('*'));
        origin.map(Self).ok_or_else(|| {
            Code::SettingsInvalid
                .error("it must be *, or an http or https URL with a whole host name and no path")
        })
    }
}

/// Runs before authentication, because a preflight request carries no credentials.
pub(crate) async fn check_origin(
    State(allowed_origins): State<Arc<[CorsOrigin]>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let Some(origin) = headers.get(ORIGIN).cloned() else { return next.run(request).await };
    if !allowed_origins.iter().any(|CorsOrigin(allowed)| allowed == "*" || origin == allowed) {
        if is_same_origin(headers) {
            return next.run(request).await;
        }
        let message = "the request's Origin is not the console's own, and --cors-origin does not allow it";
        return Problem::new(StatusCode::FORBIDDEN, "origin_refused", message).into_response();
    }
    let is_preflight =
        request.method() == Method::OPTIONS && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
    let response = if is_preflight {
        // Clients add headers of their own, such as `solana-client`.
        let allowed_headers = headers
            .get(ACCESS_CONTROL_REQUEST_HEADERS)
            .map(|names| [(ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
        let permissions = [(ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"), (ACCESS_CONTROL_MAX_AGE, "600")];
        (StatusCode::NO_CONTENT, permissions, allowed_headers, ()).into_response()
    } else {
        next.run(request).await
    };
    ([(ACCESS_CONTROL_ALLOW_ORIGIN, origin)], response).into_response()
}

/// `Sec-Fetch-Site`, which a page cannot set, also holds behind a proxy that rewrites `Host`. Browsers send it
/// only to HTTPS and loopback addresses.
fn is_same_origin(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    let get_text = |name| headers.get(name)?.to_str().ok();
    let authority = get_text(ORIGIN).and_then(|origin| origin.split_once("://"));
    authority.zip(get_text(HOST)).is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host))
}
