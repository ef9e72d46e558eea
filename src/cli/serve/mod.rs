//! `prunesafe serve`: starts the parts of the server, and shuts them down in order.

mod flags;
mod logging;
mod reload;
mod sample;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use flags::Serve;

use crate::bundle::Bundle;
use crate::cluster::Api;
use crate::config::Config;
use crate::inputs::crd_files;
use crate::webhook::admission::Setting;
use crate::webhook::attached::certificate::SharedCertificate;
use crate::webhook::attached::registration::{Endpoint, Registration};
use crate::webhook::attached::{Cluster, Installation, read_role, scan_totals};
use crate::webhook::audit_log::{RotatingFile, Sink, Totals};
use crate::webhook::server::{Limits, Listener, Webhook, admin, runtime_for_reviews};
use crate::webhook::state::State;
use crate::webhook::tls::{self, Identity, Lifetimes, Material};

/// These two timeouts, the shutdown delay and the request timeout together fit in a pod's grace period of 30 s.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(8);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// While one thread reads a long list, the other thread is free for probes, the registration and look-ups.
const BACKGROUND_THREADS: usize = 2;

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let _log = logging::start(self.log_format, self.log_level);
        let background = Builder::new_multi_thread().worker_threads(BACKGROUND_THREADS).enable_all().build()?;
        let reviews = runtime_for_reviews()?;
        let outcome = background.block_on(self.serve(reviews.handle()));
        reviews.shutdown_background();
        background.shutdown_background();
        outcome
    }

    async fn serve(&self, reviews: &Handle) -> anyhow::Result<()> {
        let signalled = on_signal()?;
        let state = self.load_config()?;
        let audit = self.open_audit_log(&state);
        let audit = audit.with_context(|| format!("cannot open the audit log {}", self.audit_log.display()))?;
        let client_ca = self.client_ca.as_ref().map(|path| reload::read_named(path)).transpose()?;
        let tls = state.certificates.server_config(client_ca.as_deref())?;
        // Bind on the runtime for reviews, because a socket is polled by the runtime that has opened it.
        let https = reviews.spawn(Listener::bind(self.listen)).await??;
        let admin = Listener::bind(self.admin_listen).await?;
        tracing::info!(webhook = %https.address, admin = %admin.address, version = env!("CARGO_PKG_VERSION"), "listening");
        let refused = state.metrics.refused.clone();
        let limits = Limits { refused, connections: self.max_connections, request_timeout: self.request_timeout };
        let admin = admin.serve(admin::router(state.clone()), None, limits.clone(), CancellationToken::new());
        state.tasks.spawn("admin", admin);
        self.load_certificate(&state)?;

        let (setting, registration, _ca_file): (Arc<dyn Setting>, _, _) = if let Some(endpoint) = self.endpoint() {
            let api = Api::new(&self.connection).await?;
            self.share_certificate(&endpoint, &api, &state);
            let cluster = tokio::select! {
                cluster = Cluster::connect(api, state.clone(), endpoint.installation().cloned()) => cluster,
                outcome = until_stopped(&signalled, &state) => return outcome,
            };
            state.tasks.spawn("read-role", read_role::maintain(cluster.clone()));
            if let Some((namespace, name)) = self.namespace.clone().zip(self.scan_totals.clone()) {
                state.tasks.spawn("scan-totals", scan_totals::follow(cluster.clone(), namespace, name));
            }
            let registration = Registration::new(self.name.clone(), endpoint, cluster.clone())?;
            (cluster, Some(state.tasks.spawn("registration", registration.maintain(signalled.clone()))), None)
        } else {
            let mut bundle = Bundle::default();
            crd_files::load(&self.crds, &mut bundle)?;
            state.metrics.schemas_loaded.set(bundle.catalog.iter().count().try_into()?);
            state.routes.serve([String::new()], std::time::Instant::now());
            state.registered.reach();
            let ca_file = self.print_sample(&bundle, &https, &state);
            (Arc::new(bundle), None, ca_file)
        };
        let webhook = Webhook::new(state.clone(), setting, audit.clone(), self.request_timeout);
        let drain = CancellationToken::new();
        let serving =
            state.tasks.spawn_on(reviews, "webhook", https.serve(webhook.router(), Some(tls), limits, drain.clone()));
        state.schemas_loaded.reach();

        let stopped = until_stopped(&signalled, &state).await;
        state.stopping.reach();
        tracing::info!("shutting down");
        let cleaned_up = match registration {
            Some(task) if self.namespace.is_some() => {
                timeout(CLEAN_UP_TIMEOUT, task).await.context("the API server did not answer").and_then(|it| it?)
            }
            // No overall timeout: restoring CRDs reads every CRD, and outside a cluster there is no grace period. Each
            // request has a timeout of its own.
            Some(task) => task.await.unwrap_or_else(|error| Err(error.into())),
            None => Ok(()),
        };
        tokio::time::sleep(self.shutdown_delay).await;
        drain.cancel();
        serving.await?;
        audit.flush(FLUSH_TIMEOUT);
        stopped?;
        cleaned_up.context("could not clean up: delete the webhook configurations. If API groups were intercepted, also run `prunesafe restore-crds`")
    }

    fn endpoint(&self) -> Option<Endpoint> {
        let Some(namespace) = self.namespace.clone() else {
            return self.register_url.clone().map(Endpoint::Url);
        };
        let pod = std::env::var("POD_NAME").unwrap_or_else(|_| "prunesafe".into());
        let replica = format!("{}_{:x}", crate::text::shortened(&pod, 100), jiff::Timestamp::now().as_microsecond());
        let installation =
            Installation { name: self.name.clone(), namespace, replica, read_role: self.read_role.clone() };
        Some(Endpoint::Service { installation, port: self.service_port })
    }

    fn load_config(&self) -> anyhow::Result<Arc<State>> {
        let own_namespace = self.namespace.clone();
        let state = State::new(Config::load(None)?.exempting(own_namespace.as_deref()));
        if let Some(path) = &self.config {
            reload::follow("config", vec![path.clone()], &state, move |state, contents| {
                state.config.store(Arc::new(Config::parse(&contents.concat())?.exempting(own_namespace.as_deref())));
                state.changed.notify_one();
                Ok(())
            })?;
        }
        Ok(state)
    }

    fn open_audit_log(&self, state: &State) -> std::io::Result<Sink> {
        let totals = Totals { written: state.metrics.audit_written.clone(), lost: state.metrics.audit_lost.clone() };
        if ["-", "/dev/stdout"].map(Path::new).contains(&&*self.audit_log) {
            // Unbuffered, so that a record counted as written has left the process.
            Sink::start(File::from(std::io::stdout().as_fd().try_clone_to_owned()?), totals, &state.tasks)
        } else if self.audit_log.exists() && !self.audit_log.is_file() {
            // Open it for reading too. Otherwise, opening a named pipe would block until the pipe has a reader.
            Sink::start(File::options().read(true).append(true).open(&self.audit_log)?, totals, &state.tasks)
        } else {
            let file = RotatingFile::open(self.audit_log.clone(), self.audit_log_max_bytes, self.audit_log_backups)?;
            Sink::start(file, totals, &state.tasks)
        }
    }

    /// Loads the certificate from the given files. If no files are given and the server runs outside a cluster,
    /// generates a certificate that is valid for longer than the process runs.
    fn load_certificate(&self, state: &Arc<State>) -> anyhow::Result<()> {
        let files: Vec<_> = [&self.tls_cert, &self.tls_key, &self.tls_ca].into_iter().flatten().cloned().collect();
        let host = self.endpoint().map(|endpoint| endpoint.host());
        if !files.is_empty() {
            return reload::follow("certificate", files, state, move |state, contents| {
                let [cert, key, ca @ ..] = contents else { bail!("give both --tls-cert and --tls-key") };
                let identity = Identity::from_pem(cert, key, ca.first().map(Vec::as_slice))?;
                if let Some(host) = &host {
                    identity.verify(host)?;
                }
                state.offer_certificate(identity);
                // A standalone server has no registration to wait for.
                if host.is_none()
                    && let Some(newest) = state.certificates.newest()
                {
                    state.certificates.serve(&newest);
                }
                Ok(())
            });
        }
        if self.namespace.is_none() {
            let mut names = vec!["localhost".into(), "127.0.0.1".into(), "::1".into(), self.listen.ip().to_string()];
            names.extend(host);
            let lifetimes = Lifetimes { ca: self.ca_lifetime, leaf: self.ca_lifetime };
            state.offer_certificate(Material::default().renewed(&names, lifetimes)?.identity()?);
        }
        Ok(())
    }

    /// In a cluster, starts the task that maintains the certificate which the replicas share. Does nothing if
    /// `--tls-cert` was given.
    fn share_certificate(&self, endpoint: &Endpoint, api: &Api, state: &Arc<State>) {
        if let (Endpoint::Service { installation, .. }, None) = (endpoint, &self.tls_cert) {
            let lifetimes = Lifetimes { ca: self.ca_lifetime, leaf: self.cert_lifetime.min(self.ca_lifetime) };
            let (installation, secret_name) = (installation.clone(), format!("{}-certificate", self.name));
            let shared = SharedCertificate { installation, secret_name, lifetimes };
            state.tasks.spawn("certificate", shared.maintain(api.clone(), state.clone()));
        }
    }

    /// Prints a sample request. Returns the CA file that the request refers to. Dropping the result deletes that file.
    fn print_sample(&self, bundle: &Bundle, https: &Listener, state: &State) -> Option<NamedTempFile> {
        let mut ca_file = tempfile::Builder::new().prefix("prunesafe-ca-").suffix(".crt").tempfile().ok()?;
        ca_file.write_all(tls::to_pem(&state.certificates.newest()?.authorities).as_bytes()).ok()?;
        let command = sample::command(&bundle.catalog, https.address, ca_file.path())?;
        match self.log_format {
            flags::LogFormat::Text => {
                tracing::info!("paste this into another terminal to see a denial:\n\n{command}\n")
            }
            flags::LogFormat::Json => tracing::info!(command, "run this command to see a denial"),
        }
        Some(ca_file)
    }
}

/// Waits for a signal, or for a background task to die. A dead task is an error, and also triggers the shutdown.
async fn until_stopped(signalled: &CancellationToken, state: &State) -> anyhow::Result<()> {
    tokio::select! {
        // Tasks that end because of the signal have not died.
        biased;
        () = signalled.cancelled() => Ok(()),
        task = state.tasks.first_to_end() => {
            signalled.cancel();
            bail!("the {task} task has died")
        }
    }
}

fn on_signal() -> std::io::Result<CancellationToken> {
    let signalled = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, signalled) = (signal(kind)?, signalled.clone());
        tokio::spawn(async move {
            signal.recv().await;
            signalled.cancel();
        });
    }
    Ok(signalled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_dead_task_stops_the_server_with_an_error() {
        let (state, signalled) = (State::new(Config::load(None).unwrap()), CancellationToken::new());
        state.tasks.spawn("crd-watch", async { panic!("a bug") });
        assert_eq!(until_stopped(&signalled, &state).await.unwrap_err().to_string(), "the crd-watch task has died");
        assert!(signalled.is_cancelled());
    }
}
