//! A client that reaches the API server through a proxy. kube's own client sends no credentials to a SOCKS proxy.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use hyper::rt::{Read, Write};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, Service, ServiceBuilder};

use super::proxy::Proxy;

pub fn client(config: &kube::Config, proxy: &Proxy) -> anyhow::Result<kube::Client> {
    // kube installs the crypto provider only when it builds the client itself.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    if proxy.is_socks() {
        let mut socks = SocksV5::new(proxy.url.clone(), tcp);
        if let Some((user, password)) = proxy.credentials.clone() {
            socks = socks.with_auth(user, password);
        }
        return client_over(socks, config, proxy);
    }
    // Like kubectl, check an https proxy's certificate in the same way as the cluster's certificate.
    let mut tunnel = Tunnel::new(proxy.url.clone(), config.rustls_https_connector_with_connector(tcp)?);
    if let Some((user, password)) = &proxy.credentials {
        tunnel = tunnel.with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse()?);
    }
    client_over(tunnel, config, proxy)
}

/// Builds a client with the same layers as kube's own client, except for the logging layer.
fn client_over<C>(connector: C, config: &kube::Config, proxy: &Proxy) -> anyhow::Result<kube::Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let url = proxy.url.clone();
    let name_proxy = move |error: hyper_util::client::legacy::Error| {
        BoxError::from(format!("{}, through the proxy {url}", anyhow::Error::new(error).root_cause()))
    };
    let mut http = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(name_proxy)
        .service(http.pool_timer(TokioTimer::new()).build::<_, Body>(connector));
    Ok(kube::Client::new(service, &config.default_namespace))
}
