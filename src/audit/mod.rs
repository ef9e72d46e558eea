//! `prunesafe audit`: reads audit logs, and sums them up.

mod reader;
mod summary;
mod teams;
mod text;

use std::io::{self, Read, Write};

pub use reader::StoredRecord;

use crate::text::printable_json;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Writes each selected record as soon as it is read, so that a log of any length needs only limited memory. Then
/// writes the summary.
pub fn write(
    inputs: Vec<Box<dyn Read>>,
    select: impl Fn(StoredRecord) -> Option<StoredRecord>,
    format: Format,
    with_repeats: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut tally, mut skipped, mut separator) = (summary::Tally::default(), reader::Skipped::default(), "");
    if format == Format::Json {
        write!(out, r#"{{"records":["#)?;
    }
    for input in inputs {
        reader::read(input, &mut skipped, |entry, raw| {
            let Some(entry) = select(entry) else { return Ok(()) };
            let is_listed = tally.add(&entry) || with_repeats;
            if format == Format::Json {
                writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
                return out.write_all(&printable_json(raw.get().as_bytes()));
            }
            if is_listed { text::write_entry(&entry, out) } else { Ok(()) }
        })?;
    }
    let summary = tally.summary(skipped);
    if format == Format::Text {
        return text::write_summary(&summary, out);
    }
    out.write_all(&printable_json(format!("\n],\"summary\":{}}}\n", serde_json::to_string(&summary)?).as_bytes()))
}
