//! Lets concurrent requests share one read from the API server.
//!
//! Each read runs as its own task, so a request that gives up does not cancel the read for the others.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt, Shared};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::api::Error;

/// Longer than a review waits, so that a slow answer is still there for the writer's retry.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a new read waits for the previous read of the same key. Requests that ask meanwhile share the new read.
const GATHERING: Duration = Duration::from_millis(250);
/// How long a fresh answer is kept for requests that arrived before its read was sent.
const FRESH_RETENTION: Duration = Duration::from_millis(250);

/// The outcome of a read, which any number of requests may wait for.
pub type Answer<T> = Shared<BoxFuture<'static, Result<T, Error>>>;

/// Identifies a read. The key includes the answer's type, so reads of different types never share an answer.
type Key = (TypeId, String);

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

struct Read {
    id: u64,
    answer: Box<dyn Any + Send>,
    /// When the read was sent, if its answer can change. A request that arrived later must not use the answer, which might
    /// miss that request's writes.
    sent: Option<Instant>,
}

#[derive(Default, Clone)]
pub struct SharedReads(Arc<Mutex<HashMap<Key, Read>>>);

impl SharedReads {
    /// Returns an answer from a read that was sent after the request `arrived`.
    pub fn fresh<T: Clone + Send + Sync + 'static>(
        &self,
        key: &str,
        arrived: Instant,
        read: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Answer<T> {
        self.join_or_start(
            key,
            Some(arrived),
            async move |entry: SharedRead, previous: Option<Answer<T>>, reply: Reply<T>| {
                if let Some(previous) = previous {
                    _ = timeout(GATHERING, previous).await;
                }
                entry.note_sent();
                let answer = within_time(read).await;
                let is_answered = answer.is_ok();
                _ = reply.send(answer);
                if is_answered {
                    sleep(FRESH_RETENTION).await;
                }
            },
        )
    }

    /// Returns an answer that never changes, so a read of any age can be shared. The answer is kept for `retention` if
    /// `reserve` finds memory for it.
    pub fn unchanging<T: Clone + Send + Sync + 'static, Memory: Send>(
        &self,
        key: &str,
        retention: Duration,
        read: impl Future<Output = Result<T, Error>> + Send + 'static,
        reserve: impl FnOnce(&T) -> Option<Memory> + Send + 'static,
    ) -> Answer<T> {
        self.join_or_start(key, None, async move |_entry: SharedRead, _, reply: Reply<T>| {
            let answer = within_time(read).await;
            let memory = answer.as_ref().ok().and_then(reserve);
            _ = reply.send(answer);
            if memory.is_some() {
                sleep(retention).await;
            }
        })
    }

    /// Joins the existing read of this key. Starts a new read if there is none, or if the existing read was sent before
    /// the request `arrived`.
    fn join_or_start<T: Clone + Send + Sync + 'static, F: Future<Output = ()> + Send + 'static>(
        &self,
        key: &str,
        arrived: Option<Instant>,
        task: impl FnOnce(SharedRead, Option<Answer<T>>, Reply<T>) -> F,
    ) -> Answer<T> {
        let (key, mut reads) = ((TypeId::of::<T>(), key.to_owned()), self.lock());
        let previous =
            reads.get(&key).and_then(|read| Some((read.answer.downcast_ref::<Answer<T>>()?.clone(), read.sent)));
        if let Some((answer, sent)) = &previous
            && sent.zip(arrived).is_none_or(|(sent, arrived)| sent > arrived)
        {
            return answer.clone();
        }
        let (reply, received) = oneshot::channel();
        let answer = received.map(|answer| answer.unwrap_or(Err(Error::TimedOut(READ_TIMEOUT)))).boxed().shared();
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        reads.insert(key.clone(), Read { id, answer: Box::new(answer.clone()), sent: None });
        drop(reads);
        let entry = SharedRead { reads: self.clone(), key, id };
        tokio::spawn(task(entry, previous.map(|(answer, _)| answer), reply));
        answer
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Read>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;

async fn within_time<T>(read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(READ_TIMEOUT, read).await.unwrap_or(Err(Error::TimedOut(READ_TIMEOUT)))
}

/// A task's entry in the map, removed when the task ends. A later read may have replaced the entry by then.
struct SharedRead {
    reads: SharedReads,
    key: Key,
    id: u64,
}

impl SharedRead {
    /// Marks the read as sent, so that requests which arrive later start another read.
    fn note_sent(&self) {
        if let Some(read) = self.reads.lock().get_mut(&self.key) {
            read.sent = Some(Instant::now());
        }
    }
}

impl Drop for SharedRead {
    fn drop(&mut self) {
        let mut reads = self.reads.lock();
        if reads.get(&self.key).is_some_and(|read| read.id == self.id) {
            reads.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::Semaphore;

    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_read_share_the_next_one() {
        let reads = SharedReads::default();
        let ((sent, was_sent), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let first = reads.fresh("a", Instant::now(), async move {
            sent.send(()).unwrap();
            Ok(finished.await.unwrap())
        });
        was_sent.await.unwrap();
        let later = [2, 3].map(|number| reads.fresh("a", Instant::now(), async move { Ok(number) }));
        let other = reads.fresh("b", Instant::now(), async { Ok(4) });
        finish.send(1).unwrap();
        let answers = futures_util::future::join_all([first].into_iter().chain(later).chain([other])).await;
        assert_eq!(answers.into_iter().flatten().collect::<Vec<_>>(), [1, 2, 2, 4]);
        let is_forgotten = async {
            while !reads.lock().is_empty() {
                tokio::task::yield_now().await;
            }
        };
        timeout(Duration::from_mins(2), is_forgotten).await.unwrap();
    }

    #[tokio::test]
    async fn a_finished_read_serves_only_those_who_had_arrived_before_it() {
        let (reads, early) = (SharedReads::default(), Instant::now());
        let ask = |arrived, answer| reads.fresh("a", arrived, async move { answer });
        assert!(ask(early, Err(Error::Garbled)).await.is_err());
        assert_eq!([ask(early, Ok(1)).await.unwrap(), ask(early, Ok(2)).await.unwrap()], [1, 1]);
        assert_eq!(ask(Instant::now(), Ok(3)).await.unwrap(), 3);
    }

    #[tokio::test]
    async fn an_unchanging_answer_is_kept_if_there_is_memory_and_a_failure_is_not() {
        let (reads, memory) = (SharedReads::default(), Arc::new(Semaphore::new(1)));
        let ask = |key, answer| {
            let memory = memory.clone();
            reads.unchanging(key, Duration::from_mins(1), async move { answer }, |_| memory.try_acquire_owned().ok())
        };
        assert!(ask("kept", Err(Error::Garbled)).await.is_err());
        assert_eq!([ask("kept", Ok(1)).await.unwrap(), ask("kept", Ok(2)).await.unwrap()], [1, 1]);
        assert_eq!([ask("no room", Ok(1)).await.unwrap(), ask("no room", Ok(2)).await.unwrap()], [1, 2]);
    }
}
