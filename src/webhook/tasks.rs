//! Notices the death of work that should run as long as the server does.
//!
//! A server that has lost its CRD watch or its registration would go on looking healthy. So the process exits instead,
//! to be restarted by whatever started it.

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Starts tasks and threads, and knows which was the first to end.
#[derive(Default)]
pub struct Tasks {
    first_ended: watch::Sender<Option<&'static str>>,
}

impl Tasks {
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(
        &self,
        name: &'static str,
        task: F,
    ) -> JoinHandle<F::Output> {
        self.spawn_on(&Handle::current(), name, task)
    }

    pub fn spawn_on<F: Future<Output: Send> + Send + 'static>(
        &self,
        runtime: &Handle,
        name: &'static str,
        task: F,
    ) -> JoinHandle<F::Output> {
        let lifeline = self.lifeline(name);
        runtime.spawn(async move {
            let _lifeline = lifeline;
            task.await
        })
    }

    pub fn spawn_thread(&self, name: &'static str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        let lifeline = self.lifeline(name);
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let _lifeline = lifeline;
            work();
        });
        thread.map(drop)
    }

    /// Waits until a task has ended, for whatever reason, and gives its name.
    pub async fn first_to_end(&self) -> &'static str {
        let mut first_ended = self.first_ended.subscribe();
        first_ended.wait_for(Option::is_some).await.ok().and_then(|name| *name).unwrap_or_default()
    }

    /// A guard that reports the end of its task when it is dropped. A panic drops the guard too.
    fn lifeline(&self, name: &'static str) -> impl Send + use<> {
        scopeguard::guard(self.first_ended.clone(), move |it| it.send_modify(|first| _ = first.get_or_insert(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_or_a_thread_that_dies_is_named() {
        let tasks = Tasks::default();
        tasks.spawn("healthy", std::future::pending::<()>());
        tasks.spawn("watch", async { panic!("a bug") });
        assert_eq!(tasks.first_to_end().await, "watch");

        let tasks = Tasks::default();
        tasks.spawn_thread("audit", || panic!("a bug")).unwrap();
        assert_eq!(tasks.first_to_end().await, "audit");
    }
}
