//! Accepts connections for a router, and ends those that stall.
//!
//! `axum::serve` has no limits for connections, streams or headers, so the router is served on hyper's connections.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::webhook::metrics::Counters;

/// Longer than the 90 s after which the API server drops an idle connection itself. If we closed the connection first,
/// we could lose a review that has just been sent.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// These limit how much one connection can make us buffer. A client opens more connections when it needs more streams.
const MAX_STREAMS: u32 = 8;
const STREAM_WINDOW_BYTES: u32 = 32 << 10;
const MAX_HEADER_BYTES: u32 = 64 << 10;

#[derive(Clone)]
pub struct Limits {
    /// Counts the connections that are refused, by reason.
    pub refused: Counters<1>,
    pub connections: usize,
    /// For the TLS handshake, for the first request's headers, and for each body.
    pub request_timeout: Duration,
}

/// A bound port that is not served yet.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

struct Connections {
    router: Router,
    tls: Option<TlsAcceptor>,
    limits: Limits,
    stop: CancellationToken,
}

/// Why a connection is ended from our side.
enum End {
    Stalled,
    Stopping,
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Returns after `stop`, once the requests under way are answered.
    pub async fn serve(self, router: Router, tls: Option<ServerConfig>, limits: Limits, stop: CancellationToken) {
        let tls = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
        let connections = Arc::new(Connections { router, tls, limits, stop: stop.clone() });
        let tasks = TaskTracker::new();
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok(_) if tasks.len() >= connections.limits.connections => connections.refuse("too-many-connections"),
                Ok((stream, _)) => _ = tasks.spawn(connections.clone().handshake(stream)),
                Err(error) => {
                    // We are most likely out of file descriptors, so wait a moment before trying again.
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        tasks.close();
        tasks.wait().await;
    }
}

impl Connections {
    fn refuse(&self, reason: &'static str) {
        self.limits.refused.get_or_create(&[("reason", reason)]).inc();
    }

    async fn handshake(self: Arc<Self>, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.converse(stream).await };
        match timeout(self.limits.request_timeout, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.converse(stream).await,
            Ok(Err(error)) => {
                tracing::debug!(%error, "TLS handshake failed");
                self.refuse("tls");
            }
            Err(_) => self.refuse("too-slow"),
        }
    }

    async fn converse(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let had_request = AtomicBool::new(false);
        let service = service_fn(|request| {
            had_request.store(true, Ordering::Relaxed);
            self.router.clone().oneshot(request)
        });
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(MAX_HEADER_BYTES as usize);
        // The connection's window is large enough for all streams' windows, so a stream that waits for memory cannot
        // starve the other streams.
        http.http2()
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size((MAX_STREAMS + 2) * STREAM_WINDOW_BYTES);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));

        tokio::select! {
            _ = &mut connection => return,
            end = self.wait_for_end(&had_request) => match end {
                End::Stalled => return,
                End::Stopping => connection.as_mut().graceful_shutdown(),
            },
        }
        _ = timeout(self.limits.request_timeout, connection).await;
    }

    async fn wait_for_end(&self, had_request: &AtomicBool) -> End {
        let mut last_request = None;
        while timeout(self.limits.request_timeout, self.stop.cancelled()).await.is_err() {
            if had_request.swap(false, Ordering::Relaxed) {
                last_request = Some(Instant::now());
            }
            let Some(last_request) = last_request else {
                self.refuse("too-slow");
                return End::Stalled;
            };
            if last_request.elapsed() >= IDLE_TIMEOUT {
                return End::Stalled;
            }
        }
        End::Stopping
    }
}
