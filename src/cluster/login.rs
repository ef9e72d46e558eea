//! A client that logs in again when the API server no longer accepts its credentials, as kubectl does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use hyper::{Request, Response, StatusCode};
use kube::client::{AuthError, Body};
use tokio::sync::Mutex;

use super::{Connection, tunnel};
use crate::text::without_credentials;

/// The shortest time between two renewals. Without this limit, wrong credentials would run a plugin for every request.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(10);

struct Login {
    connection: Connection,
    client: ArcSwap<kube::Client>,
    last_renewal: Mutex<Option<Instant>>,
}

/// The client, and the URL of its API server as it may be shown.
pub async fn client(connection: &Connection) -> anyhow::Result<(kube::Client, String)> {
    let (client, url) = log_in(connection, false).await?;
    let namespace = client.default_namespace().to_owned();
    let login =
        Login { connection: connection.clone(), client: ArcSwap::from_pointee(client), last_renewal: Mutex::default() };
    let login = Arc::new(login);
    Ok((kube::Client::new(tower::service_fn(move |request| login.clone().send(request)), namespace), url))
}

impl Login {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, tower::BoxError> {
        let (client, (head, body)) = (self.client.load_full(), request.into_parts());
        let again = body.try_clone().map(|body| Request::from_parts(head.clone(), body));
        let response = client.send(Request::from_parts(head, body)).await?;
        let Some(again) = again.filter(|_| response.status() == StatusCode::UNAUTHORIZED) else { return Ok(response) };
        Ok(if self.renew(&client).await? { self.client.load_full().send(again).await? } else { response })
    }

    /// Logs in again, unless that was done recently. Returns whether the current client now differs from the `refused`
    /// client.
    async fn renew(&self, refused: &Arc<kube::Client>) -> anyhow::Result<bool> {
        let mut last_renewal = self.last_renewal.lock().await;
        if Arc::ptr_eq(&self.client.load(), refused)
            && last_renewal.is_none_or(|last| last.elapsed() >= SHORTEST_INTERVAL)
        {
            *last_renewal = Some(Instant::now());
            self.client.store(log_in(&self.connection, true).await?.0.into());
        }
        Ok(!Arc::ptr_eq(&self.client.load(), refused))
    }
}

/// Reads the kubeconfig, and runs its credential plugin if it has one.
async fn log_in(connection: &Connection, was_refused: bool) -> anyhow::Result<(kube::Client, String)> {
    let (mut config, mut proxy) = connection.config().await?;
    let oidc = config.auth_info.auth_provider.as_ref().filter(|provider| provider.name == "oidc");
    if oidc.is_some_and(|provider| was_refused || !provider.config.contains_key("id-token")) {
        renew_oidc_token(connection).await?;
        (config, proxy) = connection.config().await?;
    }
    let url = without_credentials(&config.cluster_url.to_string()).into();
    let client = match &proxy {
        Some(proxy) => tunnel::client(&config, proxy),
        None => config.try_into().map_err(anyhow::Error::new),
    };
    Ok((client.map_err(|error| anyhow::anyhow!(describe(&error)))?, url))
}

/// Has kubectl renew the token, because kubectl saves the new tokens in the kubeconfig. Many providers accept a refresh
/// token only once, so using the refresh token ourselves would log the user out.
async fn renew_oidc_token(connection: &Connection) -> anyhow::Result<()> {
    let mut kubectl = connection.kubectl();
    kubectl.args(["get", "--raw=/version", "--request-timeout=20s"]);
    let output = tokio::task::spawn_blocking(move || kubectl.output()).await?;
    let output = output.map_err(|error| {
        anyhow::anyhow!("the OIDC token has expired, and kubectl cannot be run to renew the token: {error}")
    })?;
    // kubectl's output is not shown, because it may quote the provider's answer.
    anyhow::ensure!(
        output.status.success(),
        "the OIDC token has expired, and kubectl could not renew the token: run `kubectl version` to see why"
    );
    Ok(())
}

/// Describes why the client has failed. A library's own error message may quote a URL's password, or the token that a
/// credential plugin has printed.
pub(super) fn describe(error: &anyhow::Error) -> String {
    let words = match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            format!("the credential plugin {cmd} failed, with {}. {}", out.status, String::from_utf8_lossy(&out.stderr))
        }
        Some(AuthError::AuthExecParse(_)) => "the credential plugin did not print an ExecCredential".into(),
        _ => error.root_cause().to_string(),
    };
    without_credentials(words.trim_end()).into_owned()
}
