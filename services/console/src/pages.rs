//! The page and its assets, embedded in the binary, and the headers that every answer carries.

use axum::{
    Router,
    http::{
        HeaderName, StatusCode,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
        },
    },
    response::{Html, IntoResponse, Response},
    routing::get,
};

use crate::{api::Problem, reader::Reader};

/// Trusted types make the browser refuse any string as markup, so outside text can only ever be text.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'self'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (CACHE_CONTROL, "no-store"),
];

/// The page shows one view or another by its path.
const VIEWS: [&str; 7] =
    ["/", "/transactions", "/transactions/{signature}", "/programs", "/mints", "/owners", "/account-keys"];

macro_rules! assets {
    ($($kind:literal: [$($name:literal),+]),+) => {
        [$($((concat!("/assets/", $name), $kind, include_str!(concat!("../assets/", $name)))),+),+]
    };
}

/// Path, media type and content.
const ASSETS: &[(&str, &str, &str)] = &assets!(
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": ["base.css", "tables.css", "views.css"],
    "text/javascript; charset=utf-8": [
        "api.js", "call-tree.js", "coverage.js", "csv.js", "dom.js", "filters.js", "format.js", "identifiers.js",
        "main.js", "overview.js", "pipeline.js", "rankings.js", "selector.js", "selector-table.js", "table.js", "table-state.js",
        "transaction.js", "transactions.js", "widgets.js"
    ]
);

pub(crate) fn routes() -> Router<Reader> {
    let description = ("/api/openapi.json", "application/json", include_str!("../assets/openapi.json"));
    let mut routes = Router::new();
    for path in VIEWS {
        routes = routes.route(path, get(Html(include_str!("../assets/index.html"))));
    }
    for &(path, kind, content) in ASSETS.iter().chain([&description]) {
        routes = routes.route(path, get(([(CONTENT_TYPE, kind)], content)));
    }
    routes
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "not_found", "there is nothing at this path"))
}

pub(crate) async fn protect(response: Response) -> impl IntoResponse {
    (HEADERS, response)
}
