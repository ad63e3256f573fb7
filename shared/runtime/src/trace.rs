//! Logs, and the W3C trace context that follows a batch from service to service.
//!
//! Spans are at the debug level, so that none is made unless they are exported or that level is logged.

use std::{collections::HashMap, io::IsTerminal};

use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{Status, TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracerProvider};
use slotkeep_model::{Code, Error, Result};
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{
    Layer, filter::Targets, fmt::MakeWriter, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::otlp;

const TRACEPARENT: &str = "traceparent";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum LogFormat {
    Text,
    /// One object per line.
    Json,
}

/// Flushes the spans that are not yet exported when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

/// Sends logs to `writer`, and spans to the OTLP endpoint of the `OTEL_*` variables if there is one.
/// Logs work even if those are wrong.
pub fn init(
    level: Level,
    format: LogFormat,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> Result<Telemetry> {
    // Libraries log URLs and remote text, so only our own crates are heard.
    let ours = |level| Targets::new().with_target("slotkeep", level);
    let logs = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let logs = match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let provider = otlp::provider();
    let spans = provider.iter().flatten().next().map(|provider| {
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("slotkeep"))
            .with_location(false)
            .with_threads(false)
            .with_filter(ours(Level::DEBUG))
    });
    tracing_subscriber::registry()
        .with(logs.with_filter(ours(level)))
        .with(spans)
        .try_init()
        .map_err(|_| Code::RuntimeInvalid.error("logging was already set up"))?;
    provider.map(Telemetry)
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            // A collector that is away must not fail the command.
            let _ = provider.shutdown();
        }
    }
}

/// The `traceparent` of the current span, when spans are exported.
pub fn current_parent() -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT)
}

/// Makes `span` a child of one of `parents` and links it to the rest, as one commit may serve several
/// traces. It takes a sampled one if there is any, so that no sampled trace ends without a link.
pub fn follow<'a>(span: &Span, parents: impl IntoIterator<Item = &'a str>) {
    if span.is_disabled() {
        return;
    }
    let mut parents: Vec<_> = parents.into_iter().collect();
    parents.sort_unstable();
    parents.dedup();
    let contexts = parents.into_iter().map(|parent| {
        TraceContextPropagator::new().extract(&HashMap::from([(TRACEPARENT.to_owned(), parent.to_owned())]))
    });
    let (sampled, others): (Vec<_>, Vec<_>) =
        contexts.partition(|context| context.span().span_context().is_sampled());
    if let Some(parent) = sampled.first().or(others.first()) {
        // This fails only when spans are not exported.
        let _ = span.set_parent(parent.clone());
    }
    for context in sampled.iter().skip(1) {
        span.add_link(context.span().span_context().clone());
    }
}

pub fn mark_failed(span: &Span, error: &Error) {
    span.set_status(Status::error(error.to_string()));
}
