//! Decides whether a connection goes on at once, or lets the others have their turn.
//!
//! A request has three steps: it is read, judged and answered. Between them its connection wakes itself. Tokio takes such
//! a wake-up for a yield: it queues the task, and rouses an idle thread to steal it. That costs a system call, and often
//! moves the request to a core whose cache has none of it. So a request that is alone takes all its steps in one turn.
//!
//! Several take each step together. Their answers then leave in a burst, for which the receiver is woken only once.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// A request takes two. After these, the thread's other tasks get their turn.
const MAX_POLLS_A_TURN: usize = 4;

/// The turns of one port's connections.
#[derive(Default, Clone)]
pub struct Turns {
    /// The connections that have been woken, and not yet polled. Only speed depends on it.
    waiting: Arc<AtomicIsize>,
}

impl Turns {
    fn is_anybody_waiting(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }

    /// Runs the connection. If that is woken while it is polled, and no other waits, it is polled again at once.
    pub async fn run<T>(&self, connection: impl Future<Output = T>) -> T {
        let (task, [is_woken, is_polling, is_waiting]) = Default::default();
        let relay = Arc::new(Relay { task, is_woken, is_polling, is_waiting, turns: self.clone() });
        let (mut connection, waker) = (pin!(connection), Waker::from(relay.clone()));
        poll_fn(|task| {
            relay.task.register(task.waker());
            relay.leave_line();
            for _ in 0..MAX_POLLS_A_TURN {
                relay.is_polling.store(true, Ordering::SeqCst);
                relay.is_woken.swap(false, Ordering::SeqCst);
                let progress = connection.as_mut().poll(&mut Context::from_waker(&waker));
                // In this order, a wake-up from another thread is either seen here or passed on.
                relay.is_polling.store(false, Ordering::SeqCst);
                if progress.is_ready() || !relay.is_woken.load(Ordering::SeqCst) {
                    return progress;
                }
                if self.is_anybody_waiting() {
                    break;
                }
            }
            relay.join_line();
            Poll::Pending
        })
        .await
    }

    /// Ends a step, if another connection could take one meanwhile.
    pub async fn give_way(&self) {
        if self.is_anybody_waiting() {
            end_step().await;
        }
    }
}

/// Returns to hyper once, and asks to be polled again.
pub async fn end_step() {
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

/// Passes a wake-up on to the task, unless that is about to look anyway.
struct Relay {
    task: AtomicWaker,
    is_woken: AtomicBool,
    is_polling: AtomicBool,
    /// It is counted in `turns`.
    is_waiting: AtomicBool,
    turns: Turns,
}

impl Relay {
    fn join_line(&self) {
        if !self.is_waiting.swap(true, Ordering::Relaxed) {
            self.turns.waiting.fetch_add(1, Ordering::Relaxed);
        }
        self.task.wake();
    }

    fn leave_line(&self) {
        if self.is_waiting.swap(false, Ordering::Relaxed) {
            self.turns.waiting.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        if !self.is_polling.load(Ordering::SeqCst) {
            self.join_line();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.leave_line();
    }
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
    fn one_turn(turns: &Turns, future: impl Future<Output = ()>) -> (bool, usize) {
        let task = Arc::new(Task::default());
        let progress = pin!(turns.run(future)).poll(&mut Context::from_waker(&task.clone().into()));
        (progress.is_ready(), task.0.load(Ordering::SeqCst))
    }

    #[test]
    fn a_future_that_wakes_itself_goes_on_at_once_but_not_for_ever() {
        let turns = Turns::default();
        assert_eq!(one_turn(&turns, end_step()), (true, 0));
        assert_eq!(one_turn(&turns, std::future::pending()), (false, 0));
        let restless = async {
            loop {
                end_step().await;
            }
        };
        assert_eq!(one_turn(&turns, restless), (false, 1));
    }

    #[test]
    fn a_connection_gives_way_only_while_another_waits() {
        let turns = Turns::default();
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let mut other = Box::pin(turns.run(async move { while receiver.recv().await.is_some() {} }));
        let mut poll_other = || assert!(other.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let ([goes_on, gives_way], turn) = ([(true, 0), (false, 1)], || one_turn(&turns, turns.give_way()));

        poll_other();
        assert_eq!(turn(), goes_on);
        sender.send(()).unwrap();
        assert_eq!(turn(), gives_way);
        poll_other();
        assert_eq!(turn(), goes_on);
        sender.send(()).unwrap();
        drop(other);
        assert_eq!(turn(), goes_on);
    }

    #[tokio::test]
    async fn no_wake_up_from_another_thread_is_lost() {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || (0..20_000).for_each(|number| sender.blocking_send(number).unwrap()));
        let turns = Turns::default();
        let count = turns.run(async {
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
