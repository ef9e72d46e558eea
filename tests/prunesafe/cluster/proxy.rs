//! Reaching the API server through a proxy, and keeping the credentials in URLs private.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::*;

/// Only the proxy knows this name.
const HOST: &str = "cluster.invalid";
const LOGIN: &str = "me:hunter2@/";
const LOGIN_IN_URL: &str = "me:hunter2%40%2F";

/// Speaks both CONNECT and SOCKS5, demands [`LOGIN`], and connects to loopback only.
struct Proxy {
    port: u16,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), tunnels: Arc::default() };
        let tunnels = proxy.tunnels.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tunnels = tunnels.clone();
                std::thread::spawn(move || relay(client, &tunnels));
            }
        });
        proxy
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}{LOGIN_IN_URL}@127.0.0.1:{}", self.port)
    }

    /// Whether the command, which must succeed, goes through this proxy.
    #[track_caller]
    fn carries(&self, command: &mut Command) -> bool {
        let before = self.tunnels.load(Ordering::SeqCst);
        run(command).succeeded();
        self.tunnels.load(Ordering::SeqCst) > before
    }
}

fn relay(mut client: TcpStream, tunnels: &AtomicUsize) -> io::Result<u64> {
    let mut input = BufReader::new(client.try_clone()?);
    let (login, port, accepted, refused): (_, _, &[u8], &[u8]) = if input.fill_buf()?.first() == Some(&5) {
        let (login, port) = read_socks(&mut input, &mut client)?;
        (login, port, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0], &[5, 2, 0, 1, 0, 0, 0, 0, 0, 0])
    } else {
        let (login, port) = read_connect(&mut input);
        (login, port, b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 407 Who?\r\n\r\n")
    };
    if login != LOGIN {
        return client.write_all(refused).map(|()| 0);
    }
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    tunnels.fetch_add(1, Ordering::SeqCst);
    client.write_all(accepted)?;
    let mut upstream = server.try_clone()?;
    std::thread::spawn(move || (io::copy(&mut input, &mut upstream), upstream.shutdown(Shutdown::Both)));
    io::copy(&mut server, &mut client)
}

fn read_connect(input: &mut impl BufRead) -> (String, u16) {
    let lines: Vec<_> = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let login = lines.iter().find_map(|line| line.strip_prefix("Proxy-Authorization: Basic ")).unwrap_or_default();
    let port = lines[0].split([':', ' ']).nth(2).unwrap().parse().unwrap();
    (String::from_utf8(STANDARD.decode(login).unwrap()).unwrap(), port)
}

fn read_socks(input: &mut impl Read, client: &mut TcpStream) -> io::Result<(String, u16)> {
    // So many bytes of no interest, then a length and as many bytes.
    let mut field = |skipped: usize| {
        let mut head = vec![0; skipped + 1];
        input.read_exact(&mut head)?;
        let mut bytes = vec![0; head[skipped].into()];
        input.read_exact(&mut bytes).map(|()| String::from_utf8_lossy(&bytes).into_owned())
    };
    field(1)?;
    client.write_all(&[5, 2])?;
    let login = format!("{}:{}", field(1)?, field(0)?);
    client.write_all(&[1, 0])?;
    assert_eq!(field(4)?, HOST);
    let mut port = [0; 2];
    input.read_exact(&mut port)?;
    Ok((login, u16::from_be_bytes(port)))
}

/// The admin's kubeconfig, with the server under this name and with this `proxy-url`.
fn kubeconfig(cluster: &Cluster, host: &str, proxy_url: Option<&str>) -> PathBuf {
    let mut config: Value = read(cluster.kubeconfig()).replace("127.0.0.1", host).parse().unwrap();
    let settings = json!({"tls-server-name": "kubernetes", "proxy-url": proxy_url});
    json_patch::merge(&mut config["clusters"][0]["cluster"], &settings);
    write(&cluster.dir, "proxied.kubeconfig", config.to_string())
}

fn with_variables(mut command: Command, variables: &[(&str, &str)]) -> Command {
    for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(name);
    }
    command.envs(variables.iter().copied());
    command
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn every_cluster_command_works_through_a_proxy() {
    let (cluster, proxy) = (Cluster::with_crds(&[WIDGET_CRD]), Proxy::start());
    cluster.create(&applied(widget("v1", "w", json!({})))).accepted();
    let config = kubeconfig(&cluster, HOST, None);
    let proxied = || with_variables(prunesafe(), &[("HTTPS_PROXY", &proxy.url("http://"))]);
    for command in [&["scan"][..], &["why", "widget/w"], &["check", "--cluster", WIDGET_CRD], &["restore-crds"]] {
        assert!(proxy.carries(proxied().args(command).env("KUBECONFIG", &config)), "{command:?}");
    }
    run(proxied().args(["why", "widget/w", "--as", NOBODY]).env("KUBECONFIG", &config)).failed_with(&["forbidden"]);

    let _server = Server::attached(proxied(), &cluster, &config, "");
    cluster.create(&applied(widget("v1", "typo", json!({"regoin": "eu"})))).denied(&["spec.regoin"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_proxy_is_used_when_kubectl_uses_it() {
    let (cluster, proxy) = (Cluster::with_crds(&[WIDGET_CRD]), Proxy::start());
    cluster.create(&applied(widget("v1", "w", json!({})))).accepted();
    let [http, bare, socks] = ["http://", "", "socks5://"].map(|scheme| proxy.url(scheme));
    let dead = format!("http://127.0.0.1:{}", free_port());
    // It leads to loopback, but is not the spelling that Go exempts.
    let near = "LOCALHOST";
    for (host, proxy_url, variables, is_proxied) in [
        (HOST, None, &[("https_proxy", &*bare)][..], true),
        (HOST, None, &[("HTTPS_PROXY", &socks), ("https_proxy", &dead)], true),
        (HOST, None, &[("HTTPS_PROXY", &http), ("NO_PROXY", ",.cluster.invalid,invalid:1,"), ("no_proxy", "*")], true),
        (HOST, Some(&*socks), &[("HTTPS_PROXY", "no URL")], true),
        ("127.0.0.1", Some(&*http), &[("HTTPS_PROXY", &dead), ("NO_PROXY", "*")], true),
        ("127.0.0.1", None, &[("HTTPS_PROXY", &http)], false),
        ("localhost", None, &[("HTTPS_PROXY", "no URL")], false),
        (near, None, &[("HTTPS_PROXY", &http)], true),
        (near, None, &[("HTTPS_PROXY", &http), ("NO_PROXY", "a, localhost,")], false),
        (near, None, &[("HTTPS_PROXY", &http), ("no_proxy", "*")], false),
    ] {
        let config = kubeconfig(&cluster, host, proxy_url);
        for (program, verb) in [(cluster.client("kubectl"), "get"), (prunesafe(), "why")] {
            let mut command = with_variables(program, variables);
            command.args([verb, "widget/w"]).env("KUBECONFIG", &config);
            assert_eq!(proxy.carries(&mut command), is_proxied, "{command:?}");
        }
    }
}

#[test]
fn no_error_shows_a_credential_from_a_url() {
    let (dir, proxy, closed) = (tempfile::tempdir().unwrap(), Proxy::start(), free_port());
    let scan = |cluster: Value, user: Value, variable: &str| {
        let config = json!({"current-context": "c", "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}], "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]});
        let mut command = with_variables(prunesafe(), &[("HTTPS_PROXY", variable)]);
        run(command.arg("scan").env("KUBECONFIG", write(&dir, "config", config.to_string())))
    };
    let far = json!({"server": format!("https://{HOST}"), "insecure-skip-tls-verify": true});
    let through = |url: String| scan(far.clone(), json!({}), &url);
    let with = |settings: Value| scan(merged(far.clone(), &settings), json!({}), "");
    let plugin = |script: &str| {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
                          "command": "sh", "args": ["-c", script]});
        scan(far.clone(), json!({"exec": exec}), &proxy.url("http://"))
    };
    let serve = |url: &str| run(prunesafe().args(["serve", "--register-url", url]));
    for (ran, reason) in [
        (through(format!("http://me:hunter2@127.0.0.1:{}", proxy.port)), "proxy authorization required"),
        (through(format!("me:hunter2@127.0.0.1:{closed}")), &format!("through the proxy http://127.0.0.1:{closed}")),
        (through(format!("socks5://me:hunter2@127.0.0.1:{closed}")), "through the proxy socks5://127.0.0.1"),
        (through("ftp://me:hunter2@127.0.0.1".into()), "HTTPS_PROXY is not an http, https or socks5 URL"),
        (with(json!({"proxy-url": "http://me:hunter2@a b"})), "proxy-url is not an http, https or socks5 URL"),
        (with(json!({"server": format!("https://me:hunter2@127.0.0.1:{closed}")})), "cannot reach the API server"),
        (plugin("echo hunter2; echo \"no login at $HTTPS_PROXY\" >&2; false"), "credential plugin sh failed"),
        (plugin("echo '{\"status\": [hunter2'"), "credential plugin did not print an ExecCredential"),
        (serve("https://me:hunter2@127.0.0.1"), "with no user"),
        (serve("http://me:hun ter2/hunter2@127.0.0.1"), "expected an https URL"),
        (serve("me:hunter2@127.0.0.1"), "expected an https URL"),
        (serve("https://127.0.0.1?token=hunter2"), "expected an https URL"),
    ] {
        ran.failed_with(&[reason]);
        assert!(ran.code == Some(2) && !format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
}
