//! Follows files by reading them again and again. Unlike file events, that also works through a
//! ConfigMap's symlink swap, and on any file system.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::manifest::files::read_small;
use crate::webhook::state::State;

const INTERVAL: Duration = Duration::from_millis(500);
/// How often to retry contents that were refused, since they may become usable. For example, a certificate may not be
/// valid yet by this node's clock.
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

type Contents = Result<Vec<Vec<u8>>, String>;

/// Applies the files' contents now, and again whenever they change. `label` names the files in logs and metrics. If a
/// later `apply` fails, the last good contents stay in use.
pub fn follow(
    label: &'static str,
    paths: Vec<PathBuf>,
    state: &Arc<State>,
    apply: impl Fn(&State, &[Vec<u8>]) -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let names = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let (tasks, state) = (&state.tasks, state.clone());
    let try_apply = move |state: &State, contents: &Contents| {
        let contents = contents.as_ref().map_err(|reason| anyhow::anyhow!("{reason}"))?;
        apply(state, contents).with_context(|| format!("cannot use {names}"))
    };
    let mut tried = read(&paths);
    try_apply(&state, &tried)?;

    let (mut last_read, mut retry_at) = (tried.clone(), None);
    tasks.spawn_thread(label, move || {
        loop {
            std::thread::sleep(INTERVAL);
            let contents = read(&paths);
            // Apply only after two reads have given the same contents. Otherwise we might apply a half-written file.
            let is_new = contents != tried;
            if contents == last_read && (is_new || retry_at.is_some_and(|it| Instant::now() >= it)) {
                let outcome = try_apply(&state, &contents);
                retry_at = outcome.is_err().then(|| Instant::now() + RETRY_INTERVAL);
                match outcome {
                    Ok(()) => tracing::info!("reloaded the {label}"),
                    Err(error) if is_new => {
                        state.metrics.reload_failures.get_or_create(&[("file", label)]).inc();
                        tracing::error!(error = format!("{error:#}"), "keeping the last good {label}");
                    }
                    Err(_) => {}
                }
                tried.clone_from(&contents);
            }
            last_read = contents;
        }
    })?;
    Ok(())
}

fn read(paths: &[PathBuf]) -> Contents {
    paths.iter().map(|path| read_named(path).map_err(|error| format!("{error:#}"))).collect()
}

pub fn read_named(path: &Path) -> anyhow::Result<Vec<u8>> {
    read_small(path).with_context(|| format!("cannot read {}", path.display()))
}
