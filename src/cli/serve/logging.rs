//! The log on standard error.

use std::io::IsTerminal;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::LogFormat;

/// Beyond this, lines are dropped: a blocked log must not block admission.
const MAX_QUEUED_LINES: usize = 1024;

/// Starts the log. Dropping the guard flushes the log.
pub fn start(format: LogFormat, level: tracing::Level) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES).finish(std::io::stderr());
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let layer = match format {
        LogFormat::Text => {
            layer.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed()
        }
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    // Only our own lines: libraries log bodies when they cannot parse them.
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)).init();
    // Log only the location of a panic, because its message may quote a value.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(place = panic.location().map(ToString::to_string), "internal error: please report it");
    }));
    guard
}
