//! The flags that say which cluster to use and as whom, which every command shares with kubectl.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Args)]
#[group(id = Self::FLAGS)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The cluster to use [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// With --as, act as a member of this group; may be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

impl Connection {
    /// Names these flags together, for another that conflicts with them.
    pub const FLAGS: &str = "connection";

    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.as_user.is_some()
    }

    /// Finds the cluster: from `--kubeconfig`, else `KUBECONFIG`, else the home directory, else the pod's own
    /// token.
    pub(super) async fn config(&self) -> anyhow::Result<kube::Config> {
        let files = self.kubeconfig.clone().map_or_else(default_files, |file| vec![file]);
        let mut config = if files.is_empty() && self.context.is_none() {
            kube::Config::incluster()
                .ok()
                .context("no kubeconfig was found, and this is not a pod: give --kubeconfig")?
        } else {
            let mut merged = Kubeconfig::default();
            for file in files {
                merged = merged.merge(read(&file).with_context(|| format!("cannot read {}", file.display()))?)?;
            }
            if let Some(wanted) = &self.context {
                let names: Vec<_> = merged.contexts.iter().map(|context| context.name.as_str()).collect();
                anyhow::ensure!(
                    names.contains(&wanted.as_str()),
                    "there is no context {wanted} among [{}]",
                    names.join(", ")
                );
            }
            let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
            kube::Config::from_custom_kubeconfig(merged, &options).await?
        };
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }
}

/// The files that `KUBECONFIG` lists, or the one in the home directory. Like kubectl, it passes over the files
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
