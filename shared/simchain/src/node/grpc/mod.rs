//! The Yellowstone gRPC service.

mod filters;
pub mod limits;
mod subscription;
mod unary;

use std::sync::Arc;

use axum::Router;
use axum::extract::{self, ConnectInfo, Request};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::BufMut;
use futures::{StreamExt, future, stream};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::server::{Grpc, StreamingService};
use tonic::{Status, Streaming};
use yellowstone_grpc_proto::geyser::SubscribeRequest;
use yellowstone_grpc_proto::geyser::geyser_server::GeyserServer;

use self::subscription::Subscription;
use super::session::{self, QUEUED_FRAMES};
use super::socket::Link;
use super::state::State;

/// The generated server answers all but `Subscribe`, where it would need each update as an owned tree and
/// could not send bytes that were encoded ahead of time.
pub fn router(state: Arc<State>) -> Router {
    Router::new()
        .route("/geyser.Geyser/Subscribe", post(subscribe))
        .fallback_service(GeyserServer::from_arc(state.clone()))
        .layer(middleware::from_fn_with_state(state.clone(), check_token))
        .with_state(state)
}

fn token(request: &Request) -> &str {
    request.headers().get("x-token").and_then(|token| token.to_str().ok()).unwrap_or_default()
}

/// What to append to an error's text.
fn echo(state: &State, request: &Request) -> String {
    state.echo(&format!("{} x-token={}", request.uri(), token(request)))
}

async fn check_token(
    extract::State(state): extract::State<Arc<State>>,
    request: Request,
    next: Next,
) -> Response {
    if state.setting(|settings| settings.token.as_ref().is_none_or(|expected| expected == token(&request))) {
        return next.run(request).await;
    }
    Status::unauthenticated(format!("No valid auth token{}", echo(&state, &request))).into_http()
}

async fn subscribe(
    extract::State(state): extract::State<Arc<State>>,
    ConnectInfo(link): ConnectInfo<Link>,
    request: Request,
) -> impl IntoResponse {
    let subscriber = Subscriber { echo: echo(&state, &request), state, link };
    Grpc::new(Preencoded).streaming(subscriber, request).await
}

#[derive(Clone)]
struct Subscriber {
    state: Arc<State>,
    link: Link,
    echo: String,
}

impl StreamingService<SubscribeRequest> for Subscriber {
    type Response = Vec<u8>;
    type ResponseStream = ReceiverStream<Result<Vec<u8>, Status>>;
    type Future = future::Ready<Result<tonic::Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, request: tonic::Request<Streaming<SubscribeRequest>>) -> Self::Future {
        let Self { state, link, echo } = self.clone();
        let (frames, updates) = mpsc::channel(QUEUED_FRAMES);
        // A client that has finished sending still gets its updates.
        let requests = tokio_stream::StreamExt::map_while(request.into_inner(), Result::ok);
        let requests = requests.chain(stream::pending()).boxed();
        let subscription = Subscription::new(state.clone(), echo);
        tokio::spawn(async move { session::run(subscription, &state, &link, requests, frames).await });
        future::ok(tonic::Response::new(updates.into()))
    }
}

/// Decodes subscribe requests, and sends updates that are already bytes.
struct Preencoded;

impl Codec for Preencoded {
    type Encode = Vec<u8>;
    type Decode = SubscribeRequest;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Preencoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, update: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&update);
        Ok(())
    }
}

impl Decoder for Preencoded {
    type Item = SubscribeRequest;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<SubscribeRequest>, Status> {
        SubscribeRequest::decode(buffer).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
