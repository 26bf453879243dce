//! The service behind HTTP.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::body::Failure;
use crate::documents;
use crate::service::{Completion, Service};

/// A server on a thread of its own. It ends when this is dropped.
pub struct Listening {
    address: SocketAddr,
    thread: JoinHandle<()>,
    _alive: oneshot::Sender<Infallible>,
}

impl Listening {
    /// `address` is `HOST:PORT`. Port 0 takes any that is free.
    pub fn start(service: Service, address: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        // Otherwise the end of a stream waits for the client's delayed acknowledgement.
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        runtime.spawn(axum::serve(listener, routes(service)).into_future());
        let (alive, dropped) = oneshot::channel();
        let thread = thread::spawn(move || _ = runtime.block_on(dropped));
        Ok(Self { address, thread, _alive: alive })
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Serves until the process ends.
    pub fn wait(self) {
        _ = self.thread.join();
    }
}

fn routes(service: Service) -> Router {
    let unknown = "there are GET /v1/models, POST /v1/completions and POST /v1/chat/completions";
    Router::new()
        .route("/v1/models", get(async || json(StatusCode::OK, &documents::of_models())))
        .route("/v1/completions", post(complete::<false>))
        .route("/v1/chat/completions", post(complete::<true>))
        .fallback(async move || Failure::new(404, unknown))
        .method_not_allowed_fallback(async move || Failure::new(405, unknown))
        .with_state(Arc::new(service))
}

async fn complete<const IS_CHAT: bool>(
    State(service): State<Arc<Service>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let body = body.map_err(|rejection| Failure::new(rejection.status().as_u16(), rejection.body_text()))?;
    let completion = tokio::task::spawn_blocking(move || service.complete(IS_CHAT, &body)).await;
    let event = |event: Value| {
        Ok::<_, Infallible>(
            Event::default().data(event.as_str().map_or_else(|| event.to_string(), String::from)),
        )
    };
    Ok(match completion.map_err(|panic| Failure::new(500, panic))?? {
        Completion::Whole(document) => json(StatusCode::OK, &document),
        Completion::Stream(events) => {
            Sse::new(futures_util::stream::iter(events.into_iter().map(event))).into_response()
        }
    })
}

fn json(status: StatusCode, document: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], document.to_string()).into_response()
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        json(
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            &documents::of_failure(&self),
        )
    }
}
