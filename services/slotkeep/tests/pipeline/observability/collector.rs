//! A small OTLP collector that keeps what it is sent.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::Span,
};
use tonic::{
    Request, Response, Status,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::servers::authority::Authority;

/// What the collector asks for, in the header `x-key`.
pub const KEY: &str = "collector5ecret";

#[derive(Clone, Debug)]
pub struct Received {
    pub resource: Vec<KeyValue>,
    pub span: Span,
}

#[derive(Clone)]
pub struct Collector {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Collector {
    /// With an `authority`, it speaks TLS. It ends with the test.
    pub fn start(authority: Option<&Authority>) -> Self {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (mut server, mut scheme) = (Server::builder(), "http");
        if let Some((certificate, key)) = authority.map(|authority| authority.issue("127.0.0.1")) {
            server = server
                .tls_config(ServerTlsConfig::new().identity(Identity::from_pem(certificate, key)))
                .unwrap();
            scheme = "https";
        }
        let collector =
            Self { url: format!("{scheme}://{}", incoming.local_addr().unwrap()), received: Arc::default() };
        tokio::spawn(server.serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming));
        collector
    }

    /// What sends a process's spans here, and only when it stops.
    pub fn variables(&self) -> [(&str, String); 3] {
        [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", self.url.clone()),
            ("OTEL_EXPORTER_OTLP_HEADERS", format!("x-key={KEY}")),
            ("OTEL_BSP_SCHEDULE_DELAY", "3600000".into()),
        ]
    }

    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock().unwrap())
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let key = request.metadata().get("x-key");
        if key.is_none_or(|key| key != KEY) {
            return Err(Status::unauthenticated(format!("{key:?} is not {KEY}")));
        }
        for of_resource in request.into_inner().resource_spans {
            let resource = of_resource.resource.unwrap().attributes;
            let spans = of_resource.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.received
                .lock()
                .unwrap()
                .extend(spans.map(|span| Received { resource: resource.clone(), span }));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Received {
    /// A text attribute of the span or of its resource.
    pub fn attribute(&self, key: &str) -> &str {
        let found = self.span.attributes.iter().chain(&self.resource).find(|attribute| attribute.key == key);
        match found.and_then(|found| found.value.as_ref()?.value.as_ref()) {
            Some(Value::StringValue(text)) => text,
            _ => panic!("no {key} in {self:?}"),
        }
    }
}
