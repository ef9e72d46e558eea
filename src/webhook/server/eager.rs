//! Takes a request from its head to its answer in one turn of its task.
//!
//! hyper starts a handler before it reads the body, and hands that over by waking the task that is running. Tokio takes
//! such a wake-up for a yield: it queues the task behind the others, and rouses an idle thread to steal it. That costs a
//! system call, and often moves the request to a core whose cache has none of it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// A request takes two. After these, other connections get their turn.
const MAX_POLLS_A_TURN: usize = 4;

/// Passes a wake-up on to the task, unless that is about to look anyway.
#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    is_woken: AtomicBool,
    is_polling: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        if !self.is_polling.load(Ordering::SeqCst) {
            self.task.wake();
        }
    }
}

/// Runs the future, and polls it again at once if it is woken while it is polled.
pub async fn run<T>(future: impl Future<Output = T>) -> T {
    let (mut future, relay) = (pin!(future), Arc::new(Relay::default()));
    let waker = Waker::from(relay.clone());
    poll_fn(|task| {
        relay.task.register(task.waker());
        for _ in 0..MAX_POLLS_A_TURN {
            relay.is_polling.store(true, Ordering::SeqCst);
            relay.is_woken.swap(false, Ordering::SeqCst);
            let progress = future.as_mut().poll(&mut Context::from_waker(&waker));
            // In this order, a wake-up from another thread is either seen here or passed on.
            relay.is_polling.store(false, Ordering::SeqCst);
            if progress.is_ready() || !relay.is_woken.load(Ordering::SeqCst) {
                return progress;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Returns to hyper once, so that it delivers as much of the body as has arrived. A handler that finds it all there
/// never has to set its timer.
pub async fn let_body_in() {
    let mut is_first_poll = true;
    poll_fn(|task| {
        if !std::mem::take(&mut is_first_poll) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[derive(Default)]
    struct Task(AtomicUsize);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// Whether one turn finishes the future, and how often that wakes its task.
    fn one_turn(future: impl Future<Output = ()>) -> (bool, usize) {
        let task = Arc::new(Task::default());
        let progress = pin!(run(future)).poll(&mut Context::from_waker(&task.clone().into()));
        (progress.is_ready(), task.0.load(Ordering::SeqCst))
    }

    #[test]
    fn a_future_that_wakes_itself_goes_on_at_once_but_not_for_ever() {
        assert_eq!(one_turn(let_body_in()), (true, 0));
        assert_eq!(one_turn(std::future::pending()), (false, 0));
        let restless = async {
            loop {
                let_body_in().await;
            }
        };
        assert_eq!(one_turn(restless), (false, 1));
    }

    #[tokio::test]
    async fn no_wake_up_from_another_thread_is_lost() {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || (0..20_000).for_each(|number| sender.blocking_send(number).unwrap()));
        let count = run(async {
            let mut count = 0;
            while receiver.recv().await.is_some() {
                count += 1;
            }
            count
        });
        // The timer's own wake-up does not make up for a lost one, since it is looked at first.
        tokio::select! {
            biased;
            () = tokio::time::sleep(std::time::Duration::from_mins(2)) => panic!("a wake-up was lost"),
            count = count => assert_eq!(count, 20_000),
        }
    }
}
