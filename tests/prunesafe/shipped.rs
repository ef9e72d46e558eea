//! What `scripts/release` publishes, used as its users do, from a registry and a download folder on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chart::installed::wait_until_it_calls;
use crate::chart::node::Node;
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This machine's archive, which is not optimised unless `PRUNESAFE_PROFILE` says so.
static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("archive");
    _ = std::fs::remove_dir_all(&folder);
    let mut script = Command::new("scripts/release");
    script.env("PRUNESAFE_PROFILE", std::env::var("PRUNESAFE_PROFILE").unwrap_or("dev".into()));
    // Cargo sets these for a test. Build scripts watch them, so all would be compiled anew.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        script.env_remove(name);
    }
    run(script.arg("archive").arg(&folder)).succeeded();
    folder.read_dir().unwrap().next().unwrap().unwrap().path()
});

struct Release {
    _registry: Process,
    /// In the place of `ghcr.io/OWNER`.
    registry: String,
    /// In the place of `https://github.com`.
    site: TempDir,
    files: PathBuf,
}

impl Release {
    /// Of our archive, under the name of each of these platforms besides its own.
    fn publish(other_platforms: &[&str]) -> Self {
        let (site, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        let mut crane = tool("crane");
        let mut registry =
            Process::start(crane.args(["registry", "serve", "--address", &address]), &site.path().join("registry.log"));
        registry.wait_until("the registry listens", || std::net::TcpStream::connect(&address).is_ok());
        let files = site.path().join(format!("Owner/prunesafe/releases/download/v{VERSION}"));
        let names = other_platforms.iter().map(|platform| format!("prunesafe-v{VERSION}-{platform}.tar.gz"));
        for name in names.chain([ARCHIVE.file_name().unwrap().display().to_string()]) {
            write(&files, &name, std::fs::read(&*ARCHIVE).unwrap());
        }
        let repository = format!("file://{}/Owner/prunesafe", site.path().display());
        run(Command::new("scripts/release").arg("publish").arg(&files).args([format!("{address}/Owner"), repository]))
            .succeeded();
        Self { _registry: registry, registry: format!("{address}/owner"), site, files }
    }

    fn image(&self) -> String {
        format!("{}/prunesafe:{VERSION}", self.registry)
    }

    fn pinned_image(&self) -> String {
        format!("{}@{}", self.image(), run(tool("crane").args(["digest", &self.image()])).succeeded().trim())
    }
}

/// Starts the pods from their image, and has them do both halves of the main job.
fn assert_protects(cluster: &Cluster, mut node: Node<'_>, release: &Release) {
    let pod = &node.get("apis/apps/v1", "deployments/prunesafe")["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], release.pinned_image());
    node.pulls_images = true;
    node.route_service();
    let pods = node.start_replicas::<2>();
    wait_until_it_calls(cluster, &pods);

    cluster
        .kubectl(&["apply", "--validate=false", "-f", "tests/cases/binding-old-version.yaml"])
        .failed_with(&["The field exists in v1"]);
    let secret = cluster.create_as(OPERATOR, &labelled_secret("s")).quietly_patched();
    assert_eq!(secret["metadata"]["labels"], json!({"app.kubernetes.io/managed-by": "strimzi-user-operator"}));
    eventually("both are in the audit log", || pods.iter().map(|pod| pod.audit_records().len()).sum::<usize>() == 2);
    cluster
        .shell(&documented(r#""name": "probe""#))
        .failed_with(&["prunesafe.dev\" denied the request", "dat is not in"]);
    for log in pods.iter().map(|pod| pod.process.log()) {
        assert!(log.lines().all(|line| line.parse::<Value>().unwrap()["level"] == "INFO"), "{log}");
    }
}

#[test]
#[ignore = "needs a control plane and the release tools: run scripts/test"]
fn the_manuals_helm_install_protects_a_cluster_and_so_do_the_plain_manifests() {
    let release = Release::publish(&[]);
    {
        let cluster = Cluster::with_crds(&[BINDING_CRD]);
        let node = Node::new(&cluster);
        let install = documented("helm install prunesafe oci://").replace("ghcr.io/OWNER", &release.registry);
        let install = install.split(' ').skip(1);
        // Port 443 would need root.
        run(cluster.client("helm4").args(install).args(["--plain-http", "--set=service.port=8443"])).succeeded();
        assert_protects(&cluster, node, &release);
    }
    let cluster = Cluster::with_crds(&[BINDING_CRD]);
    let manifests =
        read(release.files.join("install.yaml")).replace("port: 443,", "port: 8443,").replace("=443\n", "=8443\n");
    assert!(!manifests.contains("managed-by"));
    run_with_input(cluster.client("kubectl").args(["apply", "-f", "-"]), manifests).succeeded();
    assert_protects(&cluster, Node::in_existing_namespace(&cluster), &release);
}

#[test]
#[ignore = "needs the release tools: run scripts/test"]
fn the_image_is_the_dockerfiles_and_everything_is_signed() {
    let release = Release::publish(&["linux-amd64", "linux-arm64", "darwin-arm64"]);
    let crane = |command: &str| run(tool("crane").args([command, &release.image()]));
    let index = crane("manifest").json();
    let platforms: Vec<_> = index["manifests"].as_array().unwrap().iter().map(|it| it["platform"].clone()).collect();
    assert_eq!(platforms, ["amd64", "arm64"].map(|architecture| json!({"os": "linux", "architecture": architecture})));

    let layer = release.site.path().join("layer.tar");
    run(tool("crane").args(["export", &release.image()]).arg(&layer)).succeeded();
    let listing = run(Command::new("tar").arg("-tvf").arg(&layer)).succeeded();
    let files = listing.lines().filter(|line| !line.starts_with("drwxr-xr-x 0/0"));
    let files: Vec<_> = files.map(|line| [&line[..14], line.rsplit(' ').next().unwrap()].join(" ")).collect();
    let notices = "usr/share/licenses/prunesafe/THIRD-PARTY-NOTICES";
    assert_eq!(
        files,
        [
            "-rwxr-xr-x 0/0 usr/local/bin/prunesafe",
            "-rw-r--r-- 0/0 usr/share/licenses/prunesafe/LICENSE",
            &format!("-rw-r--r-- 0/0 {notices}")
        ]
    );
    assert_contains(&run(Command::new("tar").arg("-xOf").arg(layer).arg(notices)).succeeded(), &["======== rustls "]);
    let config = &crane("config").json()["config"];
    let (variable, user) = (config["Env"][0].as_str().unwrap(), config["User"].as_str().unwrap());
    assert_eq!(
        read("Dockerfile").split_once("FROM scratch\n").unwrap().1,
        format!(
            "COPY --from=build /prunesafe /usr/local/bin/prunesafe\nCOPY --from=build /licences /usr/share/licenses/prunesafe\n\
             ENV {variable}\nUSER {user}\nENTRYPOINT {}\n",
            config["Entrypoint"]
        )
    );

    let chart = release.files.join(format!("prunesafe-{VERSION}.tgz"));
    let mirrored = run(tool("helm4").arg("template").arg(chart).arg("--set=image.repository=mirror")).succeeded();
    assert_contains(&mirrored, &[&format!("image: \"mirror:{VERSION}\"\n")]);
    assert_contains(&read(release.files.join("sbom.spdx.json")), &["pkg:cargo/rustls@", "pkg:cargo/mimalloc@"]);
    let checked =
        run(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&release.files)).succeeded();
    assert_eq!(checked.lines().count(), release.files.read_dir().unwrap().count() - 1);

    // The workflow signs with no key, for which Sigstore's servers are needed.
    let cosign =
        |arguments: &[&str]| run(tool("cosign").args(arguments).env("COSIGN_PASSWORD", "").current_dir(&release.files));
    cosign(&["generate-key-pair"]).succeeded();
    let verify = |artifact: &str| cosign(&["verify", "--key=cosign.pub", "--insecure-ignore-tlog", artifact]);
    verify(&release.image()).failed_with(&["no signatures found"]);
    let mut sign = Command::new("scripts/release");
    sign.arg("sign").arg(&release.files).arg("--key").arg(release.files.join("cosign.key"));
    run(sign.args(["--use-signing-config=false", "--tlog-upload=false"]).env("COSIGN_PASSWORD", "")).succeeded();
    verify(&release.image()).succeeded();
    verify(&format!("{}/charts/prunesafe:{VERSION}", release.registry)).succeeded();
    cosign(&[
        "verify-blob",
        "--key=cosign.pub",
        "--insecure-ignore-tlog",
        "--bundle=SHA256SUMS.sigstore.json",
        "SHA256SUMS",
    ])
    .succeeded();
}

#[test]
#[ignore = "needs a control plane and the release tools: run scripts/test"]
fn the_kubectl_plugin_and_the_action_run_from_the_archives() {
    let (release, cluster) = (Release::publish(&[]), Cluster::with_crds(&[BINDING_CRD]));

    // What krew does with the manifest.
    let mut read_locally = cluster.client("kubectl");
    let plugin =
        run(read_locally.args(["label", "--local", "-o=json", "a=b", "-f"]).arg(release.files.join("krew.yaml")))
            .json();
    let [uri, sha256, bin] = ["uri", "sha256", "bin"].map(|key| plugin["spec"]["platforms"][0][key].as_str().unwrap());
    let (archive, folder) = (uri.strip_prefix("file://").unwrap(), release.site.path());
    assert_contains(&run(Command::new("sha256sum").arg(archive)).succeeded(), &[sha256]);
    run(Command::new("tar").args(["-xzf", archive, "-C"]).arg(folder)).succeeded();
    let notices = read(folder.join("THIRD-PARTY-NOTICES"));
    let of_mimalloc = notices.split("\n======== ").find(|part| part.starts_with("libmimalloc-sys ")).unwrap();
    assert_contains(of_mimalloc, &[": MIT\n", "Microsoft Corporation"]);
    std::os::unix::fs::symlink(bin, folder.join("kubectl-prunesafe")).unwrap();
    cluster.create(&applied(binding("v1alpha1", "b"))).accepted();
    let why = run(cluster.client("kubectl").args(["prunesafe", "why", "servicebinding/b"]).env("PATH", folder));
    assert_contains(&why.stdout, &["The field exists in v1"]);

    // A name service that the binary lacks would end the look-up here, if it were asked.
    let name_services = write(folder, "nsswitch.conf", "hosts: mdns4 [!SUCCESS=return] files\n");
    let server = r#""tls-server-name":"127.0.0.1","server":"https://localhost"#;
    let by_name = read(cluster.kubeconfig()).replace(r#""server":"https://127.0.0.1"#, server);
    assert_contains(&by_name, &["localhost"]);
    let by_name = write(folder, "by-name.kubeconfig", by_name);
    let mut elsewhere = tool("bwrap");
    elsewhere.args(["--unshare-user", "--bind", "/", "/", "--ro-bind"]).arg(name_services).arg("/etc/nsswitch.conf");
    let why = run(elsewhere.arg(folder.join(bin)).args(["why", "servicebinding/b"]).env("KUBECONFIG", by_name));
    assert_contains(&why.stdout, &["The field exists in v1"]);

    let manifest = write(folder, "my $HOME.yaml", read("tests/cases/binding-old-version.yaml"));
    let action = |arguments: &str| {
        let mut step = Command::new("scripts/action");
        step.env("RUNNER_OS", "Linux").env("RUNNER_ARCH", if cfg!(target_arch = "aarch64") { "ARM64" } else { "X64" });
        step.env("GITHUB_SERVER_URL", format!("file://{}", folder.display())).env("RUNNER_TEMP", folder);
        run(step.env("ACTION_REPOSITORY", "Owner/prunesafe").env("CHECK_ARGUMENTS", arguments))
    };
    let found = action(&format!("--crds {BINDING_CRD}\n'{}'", manifest.display()));
    assert_eq!(found.code, Some(1), "{found:?}");
    assert_contains(&found.stdout, &["::error title=", "my $HOME.yaml,line=6", "The field exists in v1"]);
    action(BINDING_CRD).succeeded();
    std::fs::write(archive, "something else").unwrap();
    action(BINDING_CRD).failed_with(&["does not match its checksum"]);
}
