//! The plain HTTP port for probes and Prometheus.

use std::sync::Arc;

use axum::extract::State as Shared;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{Router, get};

use crate::webhook::state::State;

pub fn router(state: Arc<State>) -> Router {
    let probes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness));
    probes.route("/metrics", get(metrics)).with_state(state)
}

async fn readiness(Shared(state): Shared<Arc<State>>) -> Response {
    match state.why_not_ready() {
        None => "ok\n".into_response(),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")).into_response(),
    }
}

async fn metrics(Shared(state): Shared<Arc<State>>) -> Response {
    match state.metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
