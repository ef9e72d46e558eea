//! The flags of `prunesafe serve`.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{ArgGroup, Args, ValueEnum};
use hyper::Uri;

use crate::cluster::Connection;

#[derive(Args)]
#[command(group = ArgGroup::new("setting").required(true).args(["crds", "register_url", "namespace"]))]
pub struct Serve {
    /// The HTTPS address for /validate and /mutate
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// The HTTP address for /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081", value_parser = parse_address)]
    pub admin_listen: SocketAddr,
    /// The configuration file, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Standalone: check against the CRDs in this file or folder, with no cluster; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = Connection::FLAGS, help_heading = "Where to run (give one)")]
    pub crds: Vec<PathBuf>,
    /// Outside a cluster: make the API server call prunesafe at this https:// URL. A clean exit removes the registration
    #[arg(long, value_name = "URL", value_parser = UrlParser, help_heading = "Where to run (give one)")]
    pub register_url: Option<Uri>,
    /// In a cluster: make the API server call prunesafe's Service in this namespace. The chart uses this flag
    #[arg(long, value_name = "NS", help_heading = "Where to run (give one)")]
    pub namespace: Option<String>,

    #[command(flatten)]
    pub connection: Connection,
    /// The name of the webhook configurations and, in a cluster, of the Service, Lease and ClusterRole
    #[arg(long, default_value = "prunesafe", help_heading = "Cluster")]
    pub name: String,
    /// In a cluster, update this ClusterRole so that it can read the objects of every CRD
    #[arg(long, value_name = "NAME", requires = "namespace", help_heading = "Cluster")]
    pub read_role: Option<String>,
    /// In a cluster, read totals from this ConfigMap and serve them as Prometheus gauges. `scan --totals` writes the ConfigMap
    #[arg(long, value_name = "NAME", requires = "namespace", help_heading = "Cluster")]
    pub scan_totals: Option<String>,
    /// The port of the Service
    #[arg(long, value_name = "PORT", default_value_t = 443, help_heading = "Cluster")]
    pub service_port: u16,

    /// A PEM certificate chain to serve, reloaded when it changes [default: generated]
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,
    /// The CA for the API server to trust [default: the last certificate of --tls-cert]
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    pub tls_ca: Option<PathBuf>,
    /// Accept only clients that have a certificate from this CA
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    pub client_ca: Option<PathBuf>,
    /// In a cluster, how long a generated serving certificate is valid
    #[arg(long, value_name = "DURATION", default_value = "2160h", value_parser = parse_lifetime, help_heading = "TLS")]
    pub cert_lifetime: Duration,
    /// How long a generated CA is valid
    #[arg(long, value_name = "DURATION", default_value = "43800h", value_parser = parse_lifetime, help_heading = "TLS")]
    pub ca_lifetime: Duration,

    /// Where audit records go: a file, or - for standard output
    #[arg(long, value_name = "FILE", default_value = "-", help_heading = "Logs")]
    pub audit_log: PathBuf,
    /// Rotate the audit file at this size
    #[arg(long, value_name = "BYTES", default_value_t = 100 << 20, value_parser = clap::value_parser!(u64).range(1..), help_heading = "Logs")]
    pub audit_log_max_bytes: u64,
    /// How many rotated audit files to keep
    #[arg(long, value_name = "COUNT", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000), help_heading = "Logs")]
    pub audit_log_backups: u32,
    /// The format of the log on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Logs")]
    pub log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", help_heading = "Logs")]
    pub log_level: tracing::Level,

    /// Connections beyond this number are closed at once
    #[arg(long, value_name = "COUNT", default_value_t = 1024, help_heading = "Limits")]
    pub max_connections: usize,
    /// How long a client may take for its handshake, its first headers, or a body
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_timeout, help_heading = "Limits")]
    pub request_timeout: Duration,
    /// How long to keep serving after SIGTERM, while callers move to other replicas
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration, help_heading = "Limits")]
    pub shutdown_delay: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Parses an address and a port. It also takes an IPv6 address without brackets, which is what
/// `$(POD_IP):10250` may expand to.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Some((ip, port)) = text.rsplit_once(':')
        && let (Ok(ip), Ok(port)) = (ip.parse::<IpAddr>(), port.parse())
    {
        return Ok(SocketAddr::new(ip, port));
    }
    let resolved = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    resolved.ok_or_else(|| "expected an address and a port, such as 127.0.0.1:8443".into())
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    const HUNDRED_YEARS: Duration = Duration::from_hours(876_000);
    match text.parse::<jiff::SignedDuration>().and_then(Duration::try_from) {
        Ok(duration) if duration <= HUNDRED_YEARS => Ok(duration),
        _ => Err("expected a duration such as 10s, 5m or 720h, of at most 100 years".into()),
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    parse_duration(text).and_then(|it| if it.is_zero() { Err("it must be more than zero".into()) } else { Ok(it) })
}

fn parse_lifetime(text: &str) -> Result<Duration, String> {
    let too_short = "it must be at least 20s, to leave time for renewal";
    parse_duration(text).and_then(|it| if it.as_secs() < 20 { Err(too_short.into()) } else { Ok(it) })
}

/// Parses `--register-url`. With a plain function as the parser, clap would print an invalid URL in its error,
/// including any password.
#[derive(Clone)]
struct UrlParser;

impl TypedValueParser for UrlParser {
    type Value = Uri;

    fn parse_ref(&self, command: &clap::Command, _: Option<&clap::Arg>, text: &OsStr) -> Result<Uri, clap::Error> {
        // The API server refuses a URL with a user or a query, and its error message would quote them.
        let url = text.to_str().filter(|text| !text.contains(['@', '?'])).and_then(|text| text.parse::<Uri>().ok());
        url.filter(|url| url.scheme_str() == Some("https") && url.host().is_some()).ok_or_else(|| {
            let message = "invalid value for '--register-url': expected an https URL with no query and with no user, \
                           such as https://127.0.0.1:8443";
            command.clone().error(ErrorKind::ValueValidation, message)
        })
    }
}
