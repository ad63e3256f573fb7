//! Traces across processes, and the `OTEL_*` variables.

use std::iter::successors;

use slotkeep_simchain::{Fault, Method, Scope, Settings, Traffic};

use super::collector::{Collector, KEY, Received};
use crate::{
    harness::{Bed, Finished, Live, Running, START, eventually},
    servers::{authority::Authority, import},
};

const SECRET: &str = "planted5ecret";

/// The spans from the root of its trace down to `last`, each as its service and its name.
fn ancestry(all: &[Received], last: &Received) -> Vec<String> {
    let parent = |child: &&Received| {
        let wanted = (&child.span.trace_id, &child.span.parent_span_id);
        all.iter().find(|other| (&other.span.trace_id, &other.span.span_id) == wanted)
    };
    let line = successors(Some(last), parent)
        .map(|it| format!("{}: {}", it.attribute("service.name"), it.span.name));
    line.collect::<Vec<_>>().into_iter().rev().collect()
}

#[tokio::test]
async fn one_trace_crosses_four_processes_and_holds_no_secret() {
    let (bed, collector) = (Bed::new().await, Collector::start(None));
    let settings = Settings { token: Some(SECRET.into()), errors_echo_url: true, ..Settings::default() };
    let live = Live::with(Traffic { transactions_per_block: 8, ..Traffic::new(3).unbroken() }, settings);
    let (grpc, rpc) = (live.node.grpc_url(), format!("{}/{SECRET}", live.node.rpc_url()));
    let mut processes = Vec::new();
    for role in ["signal", "hydration", "raw-persist", "core-extract"] {
        let mut command =
            bed.command(&["run", "--role", role, "--grpc", &grpc, "--grpc-token", SECRET, "--rpc", &rpc]);
        command.args(["--grpc-updates=status", "--rpc-rate=500"]).envs(collector.variables());
        command.env("OTEL_SERVICE_NAME", role).env("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment=test");
        processes.push(Running::ready(&mut command).await);
    }
    live.subscribed().await;

    // The first tasks fail, and so wait in PostgreSQL before their trace goes on.
    live.node.inject(Fault::Error(-32602), Scope::call(Method::GetTransaction));
    live.publish(START + 1..=START + 1);
    eventually("a fetch has failed", async || processes[1].total("hydration", "source_failures").await > 0)
        .await;
    live.node.heal();
    for slot in START + 2..=START + 4 {
        bed.wait_for_exactly(live.signatures()).await;
        live.publish(slot..=slot);
    }
    bed.wait_for_exactly(live.signatures()).await;
    for process in processes {
        process.stop().await.ok();
    }

    let spans = collector.take();
    let lines: Vec<_> = spans.iter().map(|span| ancestry(&spans, span)).collect();
    let start = ["signal: produce signal", "hydration: consume signal"];
    let stored = [
        "hydration: hydrated",
        "hydration: produce ingress",
        "raw-persist: consume ingress",
        "core-extract: consume stored",
    ];
    for rest in [&stored[..], &["hydration: getTransaction"]] {
        let expected = [&start, rest].concat();
        assert!(lines.iter().any(|line| *line == expected), "no {expected:?} in {lines:#?}");
    }
    let has_failed = |it: &Received| {
        it.span.status.as_ref().is_some_and(|status| status.message.starts_with("source_failed"))
    };
    assert!(spans.iter().any(has_failed));
    for span in &spans {
        assert_eq!(span.attribute("role"), span.attribute("service.name"));
        assert_eq!(span.attribute("deployment.environment"), "test");
        let text = format!("{span:?}");
        assert!([SECRET, KEY, "127.0.0.1"].iter().all(|secret| !text.contains(secret)), "{text}");
    }
}

#[tokio::test]
async fn the_variables_turn_the_export_on_and_off() {
    let (bed, authority) = (Bed::new().await, Authority::new());
    let (collector, trusted) = (Collector::start(Some(&authority)), bed.write("ca.pem", authority.pem()));
    let import_with = async |name: &str, value: &str| {
        let mut command = import(&bed);
        command.envs(collector.variables()).env("OTEL_EXPORTER_OTLP_CERTIFICATE", &trusted).env(name, value);
        (Finished::of(&mut command).await, collector.take())
    };
    for (name, value, service) in [
        ("OTEL_TRACES_SAMPLER", "always_on", "slotkeep"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=mine", "mine"),
    ] {
        let (finished, spans) = import_with(name, value).await;
        finished.ok();
        assert_eq!(spans[0].attribute("service.name"), service);
    }
    for (name, value) in [
        ("OTEL_TRACES_SAMPLER", "parentbased_always_off"),
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
    ] {
        let (finished, spans) = import_with(name, value).await;
        assert!(spans.is_empty() && !finished.ok().stderr.contains("spans"), "{name}: {finished:?}");
    }
    for (name, value, cause) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", SECRET, "must be a URL that starts with http"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf", "must be grpc"),
    ] {
        assert!(!import_with(name, value).await.0.failed_with(cause).stderr.contains(SECRET));
    }

    let (refused, _) = import_with("OTEL_EXPORTER_OTLP_HEADERS", &format!("x-key={SECRET}")).await;
    assert!(
        refused.ok().stderr.contains("spans are being dropped") && !refused.stderr.contains("5ecret"),
        "{refused:?}"
    );
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    import_with("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", silent.local_addr().unwrap()))
        .await
        .0
        .ok();
}
