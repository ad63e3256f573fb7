//! The export of spans, under the standard `OTEL_*` variables.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use slotkeep_model::{Code, Result};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

/// The specification's default.
const EXPORT_TIMEOUT_MILLIS: u64 = 10_000;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The exporter's variable for traces, or else that for all signals.
fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// `None` unless an endpoint is named. The SDK itself reads the headers, the sampler and the batching.
pub(crate) fn provider() -> Result<Option<SdkTracerProvider>> {
    let says = |name, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let is_off = says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none");
    let Some(endpoint) = exporter_variable("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    if exporter_variable("PROTOCOL").is_some_and(|protocol| protocol != "grpc") {
        return Err(Code::SettingsInvalid.error("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc"));
    }
    if exporter_variable("COMPRESSION").is_some_and(|compression| compression != "none") {
        return Err(Code::SettingsInvalid.error("OTEL_EXPORTER_OTLP_COMPRESSION must be none"));
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .with_channel(channel(endpoint)?)
        .build()
        .map_err(|_| Code::SettingsInvalid.error("an OTEL_EXPORTER_OTLP_* variable has a wrong value"))?;
    let exporter = Watched { exporter, is_failing: AtomicBool::new(false) };
    Ok(Some(SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build()))
}

/// The exporter's own channel would trust no authority at all.
fn channel(url: String) -> Result<Channel> {
    let wrong = |why: &str| Code::SettingsInvalid.error(format!("OTEL_EXPORTER_OTLP_{why}"));
    let has_tls = url.starts_with("https://");
    let endpoint = Some(url).filter(|url| has_tls || url.starts_with("http://"));
    let mut endpoint = endpoint
        .and_then(|url| Endpoint::from_shared(url).ok())
        .ok_or_else(|| wrong("ENDPOINT must be a URL that starts with http:// or https://"))?;
    if has_tls {
        let tls = match exporter_variable("CERTIFICATE").map(std::fs::read) {
            Some(Ok(pem)) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            Some(Err(error)) => return Err(wrong(&format!("CERTIFICATE cannot be read: {error}"))),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        endpoint =
            endpoint.tls_config(tls).map_err(|_| wrong("CERTIFICATE must name an authority to trust"))?;
    }
    let millis = exporter_variable("TIMEOUT").and_then(|millis| millis.parse().ok());
    let timeout = Duration::from_millis(millis.unwrap_or(EXPORT_TIMEOUT_MILLIS));
    Ok(endpoint.timeout(timeout).connect_timeout(timeout).connect_lazy())
}

fn resource() -> Resource {
    let in_attributes =
        Resource::builder().build().get(&Key::new("service.name")).map(|name| name.to_string());
    let name =
        variable("OTEL_SERVICE_NAME").or(in_attributes.filter(|name| !name.starts_with("unknown_service")));
    Resource::builder()
        .with_service_name(name.unwrap_or_else(|| "slotkeep".into()))
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .build()
}

/// Logs the start and the end of a collector's outage. The SDK's own messages hold its address and text.
#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        match (self.is_failing.swap(outcome.is_err(), Ordering::Relaxed), outcome.is_err()) {
            (false, true) => {
                tracing::warn!("spans are being dropped: the OTLP collector is away or refuses them")
            }
            (true, false) => tracing::info!("the OTLP collector takes spans again"),
            _ => {}
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
