//! Chooses the proxy for an API server by kubectl's rules.
//!
//! kube's own choice differs: it proxies loopback, lets `NO_PROXY` overrule a kubeconfig, fails on an entry that Go
//! skips, and uses no proxy in a pod.

use std::net::IpAddr;

use anyhow::{Context, Result};
use hyper::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

/// A proxy for the API server. It has no `Debug`, which would show the password.
pub struct Proxy {
    /// With a port, and without the credentials.
    pub url: Uri,
    /// The user's name and the password, decoded.
    pub credentials: Option<(String, String)>,
}

impl Proxy {
    /// Returns the kubeconfig's `proxy-url` if it is set. Otherwise returns the proxy that the environment variables
    /// give for this server.
    pub fn choose(
        server: &Uri,
        configured: Option<&str>,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let in_either_case = |name: &str| {
            [name, &name.to_lowercase()].into_iter().find_map(|name| env(name).filter(|value| !value.is_empty()))
        };
        let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let (source, text) = match (configured.filter(|text| !text.is_empty()), in_either_case(name)) {
            (Some(text), _) => ("the kubeconfig's proxy-url", text.to_owned()),
            (None, Some(text)) if !is_exempt(server, &in_either_case("NO_PROXY").unwrap_or_default()) => (name, text),
            _ => return Ok(None),
        };
        Self::parse(&text).map(Some).with_context(|| format!("{source} is not an http, https or socks5 URL"))
    }

    pub fn is_socks(&self) -> bool {
        matches!(self.url.scheme_str(), Some("socks5" | "socks5h"))
    }

    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let scheme = scheme.to_lowercase();
        let (credentials, address) = rest.rsplit_once('@').map_or((None, rest), |(user, host)| (Some(user), host));
        let url: Uri = format!("{scheme}://{address}").parse().ok()?;
        let (host, port) = (url.host().filter(|host| !host.is_empty())?, port_of(&url)?);
        // If the text after the colon is not a port, this may be `user:password`. Reject it, so that it is never shown.
        if url.port().is_none() && url.authority()?.as_str().trim_end_matches(':') != host {
            return None;
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = credentials.map(|both| both.split_once(':').unwrap_or((both, "")));
        Some(Self {
            url: format!("{scheme}://{host}:{port}").parse().ok()?,
            credentials: credentials.map(|(user, password)| (decoded(user), decoded(password))),
        })
    }
}

/// The URL's port, or its scheme's default port. `None` for an unsupported scheme.
fn port_of(url: &Uri) -> Option<u16> {
    let default = match url.scheme_str()? {
        "http" => 80,
        "https" => 443,
        "socks5" | "socks5h" => 1080,
        _ => return None,
    };
    Some(url.port_u16().unwrap_or(default))
}

/// Whether the server is on loopback, or an entry of `NO_PROXY` matches the server. No DNS lookup is made.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().to_lowercase();
    let ip = address_in(&host);
    let names_it = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (name, port) = match entry.rsplit_once(':') {
            Some((name, port)) if address_in(entry).is_none() => (name, port),
            _ => (entry, ""),
        };
        let has_name = match (ip, name.strip_prefix("*.").or_else(|| name.strip_prefix('.'))) {
            (Some(_), _) => address_in(name) == ip,
            (None, Some(parent)) => host.ends_with(&format!(".{parent}")),
            (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
        };
        entry == "*" || has_name && (port.is_empty() || port.parse().ok() == port_of(server))
    };
    server.host() == Some("localhost")
        || ip.is_some_and(|ip| ip.is_loopback())
        || no_proxy.to_lowercase().split(',').map(str::trim).any(names_it)
}

fn address_in(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>().ok().map(|ip| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, it)| (*it).to_owned());
        match Proxy::choose(&server.parse().unwrap(), configured, variable) {
            Ok(proxy) => proxy.map(|proxy| proxy.url.to_string()),
            Err(error) => Some(format!("{error:#}")),
        }
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("localhost:6443", "", true),
            ("127.8.0.1", "", true),
            ("[::1]:6443", "", true),
            ("k8s.corp.test", "", false),
            ("k8s.corp.test", "a, *", true),
            ("k8s.corp.test", ",:80,, CORP.test ,", true),
            ("corp.test", "corp.test", true),
            ("corp.test", ".corp.test,*.corp.test", false),
            ("k8s.corp.test", ".corp.test", true),
            ("k8s.corp.test", "*.corp.test:443", true),
            ("k8s.corp.test:6443", "corp.test:443", false),
            ("k8scorp.test", "corp.test", false),
            ("192.0.2.1", "192.0.2.9/24", true),
            ("192.0.2.1", "192.0.2.128/25,2.1,192.0.2.1:80", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("[2001:db8::1]", "2001:db8:0::1", true),
            ("[2001:db8::1]", "[2001:db8::1]:443", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
        ] {
            let proxy = chosen(&format!("https://{server}"), None, &[("HTTPS_PROXY", "p"), ("no_proxy", no_proxy)]);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn a_kubeconfig_wins_then_upper_case_and_the_scheme_picks_the_variable() {
        let all = [("HTTPS_PROXY", "a:1"), ("https_proxy", "b"), ("HTTP_PROXY", ""), ("http_proxy", "socks5://u:p@c")];
        assert_eq!(chosen("https://k8s.test", None, &all).unwrap(), "http://a:1/");
        assert_eq!(chosen("http://k8s.test", Some(""), &all).unwrap(), "socks5://c:1080/");
        assert_eq!(chosen("https://localhost", Some("https://d"), &[("NO_PROXY", "*")]).unwrap(), "https://d:443/");
    }

    #[test]
    fn a_url_that_will_not_do_is_named_and_not_shown() {
        for url in ["ftp://me:hunter2@proxy", "http://me:hunter2", "http://me:hunter2@", "me:hunter2@a b"] {
            let error = chosen("https://k8s.test", None, &[("https_proxy", url)]).unwrap();
            assert_eq!(error, "HTTPS_PROXY is not an http, https or socks5 URL");
        }
    }
}
