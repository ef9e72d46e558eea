//! The flags that say which cluster to use and as whom, which every command shares with kubectl.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::proxy::Proxy;

#[derive(Args, Clone)]
#[group(id = Self::FLAGS)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The cluster to use [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use. Only scan takes more than one [default: the current context]
    #[arg(long = "context", value_name = "NAME")]
    contexts: Vec<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// With --as, act as a member of this group; may be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

/// One of a kubeconfig's contexts, with the name and the URL of its cluster.
pub struct KubeContext {
    pub name: String,
    pub cluster: String,
    pub server: String,
}

impl Connection {
    /// The id of this group of flags, so that another flag can conflict with the whole group.
    pub const FLAGS: &str = "connection";

    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context().is_some() || self.as_user.is_some()
    }

    /// Finds the cluster: from `--kubeconfig`, else `KUBECONFIG`, else the home directory, else the pod's own token.
    /// Also returns the proxy to use, if any.
    pub async fn config(&self) -> anyhow::Result<(kube::Config, Option<Proxy>)> {
        ensure!(self.contexts.len() <= 1, "only scan takes more than one --context");
        let (mut config, proxy_url) = if self.files().is_empty() && self.context().is_none() {
            let in_pod = kube::Config::incluster().ok();
            (in_pod.context("no kubeconfig was found, and this is not a pod: give --kubeconfig")?, None)
        } else {
            let merged = self.merged()?;
            if let Some(wanted) = self.context() {
                let names: Vec<_> = merged.contexts.iter().map(|context| context.name.as_str()).collect();
                ensure!(names.contains(&&**wanted), "there is no context {wanted} among [{}]", names.join(", "));
            }
            self.load(merged).await?
        };
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        let proxy = Proxy::choose(&config.cluster_url, proxy_url.as_deref(), |name| std::env::var(name).ok())?;
        Ok((config, proxy))
    }

    fn context(&self) -> Option<&String> {
        self.contexts.first()
    }

    /// Returns each context's name with a `Connection` for that context. The name is empty if there is only one
    /// context.
    pub fn fleet(&self) -> Vec<(&str, Self)> {
        let names: BTreeSet<_> = self.contexts.iter().map(String::as_str).collect();
        match Vec::from_iter(names)[..] {
            [] => vec![("", self.clone())],
            [only] => vec![("", self.with_context(only))],
            ref names => names.iter().map(|name| (*name, self.with_context(name))).collect(),
        }
    }

    /// The same flags, for another of the kubeconfig's contexts.
    pub fn with_context(&self, context: &str) -> Self {
        Self { contexts: vec![context.into()], ..self.clone() }
    }

    /// The user's own kubectl, for the same kubeconfig and context.
    pub(super) fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        if let Some(file) = &self.kubeconfig {
            kubectl.arg("--kubeconfig").arg(file);
        }
        kubectl.args(self.context().map(|name| format!("--context={name}")));
        kubectl
    }

    pub fn contexts(&self) -> anyhow::Result<Vec<KubeContext>> {
        let Kubeconfig { contexts, clusters, .. } = self.merged()?;
        let described = contexts.into_iter().filter_map(|named| {
            let cluster = named.context?.cluster;
            let server = clusters.iter().find(|it| it.name == cluster)?.cluster.as_ref()?.server.clone()?;
            Some(KubeContext { name: named.name, cluster, server })
        });
        Ok(described.collect())
    }

    fn files(&self) -> Vec<PathBuf> {
        self.kubeconfig.clone().map_or_else(default_files, |file| vec![file])
    }

    fn merged(&self) -> anyhow::Result<Kubeconfig> {
        let mut merged = Kubeconfig::default();
        for file in self.files() {
            merged = merged.merge(read(&file).with_context(|| format!("cannot read {}", file.display()))?)?;
        }
        Ok(merged)
    }

    /// The context's settings with no proxy, and its cluster's `proxy-url` as it is written.
    async fn load(&self, mut kubeconfig: Kubeconfig) -> anyhow::Result<(kube::Config, Option<String>)> {
        let wanted = self.context().or(kubeconfig.current_context.as_ref());
        let context = kubeconfig.contexts.iter().find(|context| Some(&context.name) == wanted);
        let name = context.and_then(|context| context.context.as_ref()).map(|context| &context.cluster);
        let cluster = kubeconfig.clusters.iter_mut().find(|cluster| Some(&cluster.name) == name);
        // Put in a placeholder. Otherwise kube would read HTTPS_PROXY, and could fail on a proxy that does not even
        // apply to this server.
        let proxy_url = cluster.and_then(|cluster| cluster.cluster.as_mut()?.proxy_url.replace("unused".into()));
        let options = KubeConfigOptions { context: self.context().cloned(), ..KubeConfigOptions::default() };
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        config.proxy_url = None;
        if let Some(told_to_plugin) = config.auth_info.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
            told_to_plugin.proxy_url.clone_from(&proxy_url);
        }
        Ok((config, proxy_url))
    }
}

/// The files that `KUBECONFIG` lists, or the one in the home directory. Like kubectl, it skips the files
/// that do not exist.
fn default_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match std::env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
        _ => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.retain(|file| file.exists());
    files
}

fn read(file: &Path) -> anyhow::Result<Kubeconfig> {
    Kubeconfig::read_from(file).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => error.into(),
        // The parser's error would quote lines of the file, which holds credentials.
        _ => anyhow!("it is not a valid kubeconfig"),
    })
}
