//! Hands records to a writer thread, so that a slow disk or a blocked pipe never delays admission.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;

use super::Record;
use crate::text::to_printable_json;
use crate::webhook::tasks::Tasks;

/// The size limit of the queue: about 10,000 records. Beyond this limit, records are dropped and counted.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// Under load, records are collected for this long and then written together. So `kill -9` loses at most the records of
/// this interval.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// Where records go.
pub trait Output: Write + Send + 'static {
    /// Prepares to write `lines`. Returns how many of their bytes may be written before `prepare` must be called again.
    fn prepare(&mut self, lines: &[u8]) -> io::Result<usize>;
}

/// Standard output, or a named pipe.
impl Output for std::fs::File {
    /// Allows at most 4 KiB, since a write of that size to a pipe is atomic. So a log line cannot split a record. And a
    /// record that has been written is not counted as lost only because the rest of its write has blocked.
    fn prepare(&mut self, lines: &[u8]) -> io::Result<usize> {
        Ok(whole_lines(lines, 4096))
    }
}

/// Counts the records that were written and those that were lost.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    pub written: Counter,
    pub lost: Counter,
}

/// The queue in front of the audit log. Its clones share one writer thread.
#[derive(Clone)]
pub struct Sink(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    totals: Totals,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// Records that are queued or being written.
    unsettled: u64,
    writer_is_asleep: bool,
    last_complaint: Option<Instant>,
}

impl Sink {
    pub fn start(output: impl Output, totals: Totals, tasks: &Tasks) -> io::Result<Self> {
        let shared = Arc::new(Shared { totals, ..Shared::default() });
        let writer = Writer { shared: shared.clone(), output, is_mid_line: false };
        tasks.spawn_thread("audit", || writer.run())?;
        Ok(Self(shared))
    }

    pub fn record(&self, record: &Record<'_>) {
        let line = to_printable_json(record);
        let mut queue = self.0.lock();
        match line {
            Ok(line) if queue.lines.len() < MAX_QUEUED_BYTES => queue.lines.extend_from_slice(&line),
            Ok(_) => return self.0.lose(&mut queue, 1, &"its output is too slow"),
            Err(error) => return self.0.lose(&mut queue, 1, &error),
        }
        queue.lines.push(b'\n');
        queue.unsettled += 1;
        if std::mem::take(&mut queue.writer_is_asleep) {
            self.0.changed.notify_all();
        }
    }

    /// Waits for the queue to empty, and reports every record that was not written.
    pub fn flush(&self, patience: Duration) {
        let waited = self.0.changed.wait_timeout_while(self.0.lock(), patience, |queue| queue.unsettled > 0);
        let lost = waited.unwrap_or_else(PoisonError::into_inner).0.unsettled + self.0.totals.lost.get();
        if lost > 0 {
            tracing::error!(lost, written = self.0.totals.written.get(), "audit records were not written");
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lose(&self, queue: &mut Queue, records: u64, reason: &dyn std::fmt::Display) {
        let lost = self.totals.lost.inc_by(records) + records;
        if queue.last_complaint.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            queue.last_complaint = Some(Instant::now());
            tracing::error!(lost, %reason, "audit records are being lost; writes are still checked");
        }
    }
}

struct Writer<O> {
    shared: Arc<Shared>,
    output: O,
    /// A write failed partway through a record.
    is_mid_line: bool,
}

impl<O: Output> Writer<O> {
    fn run(mut self) {
        let mut batch = Vec::new();
        loop {
            let mut queue = self.shared.lock();
            while queue.lines.is_empty() {
                queue.writer_is_asleep = true;
                queue = self.shared.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
            batch.clear();
            std::mem::swap(&mut queue.lines, &mut batch);
            drop(queue);

            let mut rest = &batch[..];
            if let Err(error) = self.write(&mut rest) {
                let (mut queue, records) = (self.shared.lock(), count_lines(rest));
                queue.unsettled -= records;
                self.shared.lose(&mut queue, records, &error);
            }
            self.shared.changed.notify_all();
            std::thread::sleep(BATCH_INTERVAL);
        }
    }

    /// Leaves in `lines` what was not written.
    fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        if self.is_mid_line {
            self.output.write_all(b"\n")?;
            self.is_mid_line = false;
        }
        let mut room = 0;
        while !lines.is_empty() {
            if room == 0 {
                room = self.output.prepare(lines)?;
            }
            let length = match self.output.write(lines.get(..room).unwrap_or(lines)) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            };
            let written = lines.split_off(..length).unwrap_or_default();
            room -= length;
            self.is_mid_line = !written.ends_with(b"\n");
            let records = count_lines(written);
            self.shared.totals.written.inc_by(records);
            self.shared.lock().unsettled -= records;
        }
        Ok(())
    }
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The length of the whole lines that fit in `limit` bytes, or of the first line if none does.
pub(super) fn whole_lines(lines: &[u8], limit: usize) -> usize {
    let fitting = memchr::memrchr(b'\n', lines.get(..limit).unwrap_or(lines));
    fitting.or_else(|| memchr::memchr(b'\n', lines)).map_or(lines.len(), |end| end + 1)
}
