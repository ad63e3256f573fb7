//! Requests from web pages of other origins, and `--cors-origin`.

use reqwest::{Client, Method, RequestBuilder, Response};

use crate::harness::{Bed, Running};

const TOKEN: &str = "0123456789abcdef";
const APP_ORIGIN: &str = "https://app.example";

fn build_request(console: &Running, method: Method, path: &str, origin: &str) -> RequestBuilder {
    let client = Client::builder().no_proxy().build().unwrap();
    client.request(method, console.url(path)).header("origin", origin)
}

fn build_call(console: &Running, origin: &str) -> RequestBuilder {
    build_request(console, Method::POST, "/rpc", origin)
        .body(r#"{"jsonrpc":"2.0","id":1,"method":"getHealth"}"#)
}

fn build_preflight(console: &Running, origin: &str) -> RequestBuilder {
    build_request(console, Method::OPTIONS, "/rpc", origin)
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization,content-type,solana-client")
}

fn get_header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name).map(|value| value.to_str().unwrap())
}

async fn assert_refused(request: RequestBuilder) {
    let response = request.send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), get_header(&response, "access-control-allow-origin")),
        (403, None)
    );
    assert!(response.text().await.unwrap().contains("--cors-origin"));
}

#[tokio::test]
async fn by_default_only_the_consoles_own_origin_is_answered() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role", "console"]).await;
    for origin in [APP_ORIGIN, "null", "http://127.0.0.1", &format!("{}.example", console.url(""))] {
        assert_refused(build_call(&console, origin)).await;
        assert_refused(build_preflight(&console, origin)).await;
        assert_refused(build_request(&console, Method::GET, "/api/programs", origin)).await;
    }
    assert_refused(build_call(&console, APP_ORIGIN).header("sec-fetch-site", "same-site")).await;
    assert_eq!(build_call(&console, &console.url("")).send().await.unwrap().status(), 200);
    let through_proxy = build_call(&console, APP_ORIGIN).header("sec-fetch-site", "same-origin");
    assert_eq!(through_proxy.send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn an_allowed_origin_passes_preflight_and_still_needs_the_token() {
    let bed = Bed::new().await;
    let origins = "http://localhost:3000,HTTPS://App.Example:443/";
    let console = bed.run(&["--role", "console", "--console-token", TOKEN, "--cors-origin", origins]).await;

    let preflight = build_preflight(&console, APP_ORIGIN).send().await.unwrap();
    assert_eq!(preflight.status(), 204);
    let granted = ["origin", "methods", "headers"]
        .map(|name| get_header(&preflight, &format!("access-control-allow-{name}")).unwrap());
    assert_eq!(granted, [APP_ORIGIN, "GET, POST", "authorization,content-type,solana-client"]);
    for (token, expected_status) in [("wrong", 401), (TOKEN, 200)] {
        let response = build_call(&console, APP_ORIGIN).bearer_auth(token).send().await.unwrap();
        assert_eq!(response.status(), expected_status);
        assert_eq!(get_header(&response, "access-control-allow-origin"), Some(APP_ORIGIN));
    }
    assert_refused(build_call(&console, "http://app.example").bearer_auth(TOKEN)).await;

    let open_console = bed.run(&["--role", "console", "--cors-origin", "*"]).await;
    assert_eq!(build_call(&open_console, APP_ORIGIN).send().await.unwrap().status(), 200);
    for invalid in ["app.example", "https://app.example/page", "https://*.example"] {
        bed.slotkeep(&["run", "--cors-origin", invalid]).await.failed_with("no path");
    }
}
