//! Lets concurrent requests share one read from the API server.
//!
//! Each read runs as a task of its own, so a request that gives up does not take it from the others.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::api::Error;

/// Longer than a review waits, so that a slow answer is still there for the writer's retry.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a read waits for the one before it. Whoever asks meanwhile joins it.
const GATHERING: Duration = Duration::from_millis(250);

/// The outcome of a read, which any number of requests may wait for.
pub type Answer<T> = Shared<BoxFuture<'static, Result<T, Error>>>;

/// What is asked for. Answers of different types have keys of their own.
type Key = (TypeId, String);

struct Read {
    answer: Box<dyn Any + Send>,
    /// False once it has been sent, if the answer can change: it might predate a later asker's write.
    is_joinable: bool,
}

#[derive(Default, Clone)]
pub struct SharedReads(Arc<Mutex<HashMap<Key, Read>>>);

impl SharedReads {
    /// An answer that is no older than this call.
    pub fn fresh<T: Clone + Send + Sync + 'static>(
        &self,
        key: &str,
        read: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Answer<T> {
        self.join_or_start(key, async move |entry: Entry<T>, previous: Option<Answer<T>>, reply: Reply<T>| {
            if let Some(previous) = previous {
                _ = timeout(GATHERING, previous).await;
            }
            entry.close();
            _ = reply.send(within_time(read).await);
        })
    }

    /// An answer that does not change, from a read of any age. It is kept for `retention` if
    /// `reserve` finds memory for it.
    pub fn unchanging<T: Clone + Send + Sync + 'static, Memory: Send>(
        &self,
        key: &str,
        retention: Duration,
        read: impl Future<Output = Result<T, Error>> + Send + 'static,
        reserve: impl FnOnce(&T) -> Option<Memory> + Send + 'static,
    ) -> Answer<T> {
        self.join_or_start(key, async move |_entry: Entry<T>, _, reply: Reply<T>| {
            let answer = within_time(read).await;
            let memory = answer.as_ref().ok().and_then(reserve);
            _ = reply.send(answer);
            if memory.is_some() {
                sleep(retention).await;
            }
        })
    }

    fn join_or_start<T: Clone + Send + Sync + 'static, F: Future<Output = ()> + Send + 'static>(
        &self,
        key: &str,
        task: impl FnOnce(Entry<T>, Option<Answer<T>>, Reply<T>) -> F,
    ) -> Answer<T> {
        let (key, mut reads) = ((TypeId::of::<T>(), key.to_owned()), self.lock());
        let previous =
            reads.get(&key).and_then(|read| Some((read.answer.downcast_ref::<Answer<T>>()?.clone(), read.is_joinable)));
        if let Some((answer, true)) = previous {
            return answer;
        }
        let (reply, received) = oneshot::channel();
        let answer = received.map(|answer| answer.unwrap_or(Err(Error::TimedOut(READ_TIMEOUT)))).boxed().shared();
        reads.insert(key.clone(), Read { answer: Box::new(answer.clone()), is_joinable: true });
        drop(reads);
        let entry = Entry { reads: self.clone(), key, answer: answer.clone() };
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

/// A task's place in the map, which it gives up when it ends.
struct Entry<T: 'static> {
    reads: SharedReads,
    key: Key,
    answer: Answer<T>,
}

impl<T> Entry<T> {
    /// Makes whoever asks from now on start another read.
    fn close(&self) {
        if let Some(read) = self.reads.lock().get_mut(&self.key) {
            read.is_joinable = false;
        }
    }
}

impl<T> Drop for Entry<T> {
    fn drop(&mut self) {
        let mut reads = self.reads.lock();
        if reads.get(&self.key).and_then(|read| read.answer.downcast_ref()).is_some_and(|it| self.answer.ptr_eq(it)) {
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
        let first = reads.fresh("a", async move {
            sent.send(()).unwrap();
            Ok(finished.await.unwrap())
        });
        was_sent.await.unwrap();
        let later = [2, 3].map(|number| reads.fresh("a", async move { Ok(number) }));
        let other = reads.fresh("b", async { Ok(4) });
        finish.send(1).unwrap();
        let answers = futures_util::future::join_all([first].into_iter().chain(later).chain([other])).await;
        assert_eq!(answers.into_iter().flatten().collect::<Vec<_>>(), [1, 2, 2, 4]);
        assert!(reads.lock().is_empty());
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
