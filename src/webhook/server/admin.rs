//! The plain HTTP port for probes and Prometheus.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};

use super::Handler;
use super::reply::{self, Response};
use crate::webhook::state::State;

pub struct Admin(pub Arc<State>);

impl Handler for Admin {
    async fn respond(self: &Arc<Self>, request: Request<Incoming>) -> Response {
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return reply::wrong_method("GET, HEAD");
        }
        match request.uri().path() {
            "/healthz" => reply::text(StatusCode::OK, "ok"),
            "/readyz" => match self.0.why_not_ready() {
                None => reply::text(StatusCode::OK, "ok"),
                Some(reason) => reply::text(StatusCode::SERVICE_UNAVAILABLE, reason),
            },
            "/metrics" => match self.0.metrics.render() {
                Ok(text) => reply::of_type("text/plain; version=0.0.4; charset=utf-8", text),
                Err(error) => reply::text(StatusCode::INTERNAL_SERVER_ERROR, error),
            },
            _ => reply::text(StatusCode::NOT_FOUND, "get /healthz, /readyz or /metrics"),
        }
    }
}
