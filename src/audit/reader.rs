//! Reads records back, from files or from among a pod's other log lines.

use std::io::{self, BufRead, Read};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::engine::{Action, Affected, Harm};
use crate::gitops::DeployedBy;
use crate::rules;
use crate::webhook::audit_log::FORMAT_VERSION;

/// The longest line that is read. A hundred findings of the largest size take a tenth of this limit, and the objects that
/// they name take two thirds.
const MAX_LINE_BYTES: u64 = 8 << 20;
const RECORD_START: &[u8] = br#"{"formatVersion":"#;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned {
    format_version: u32,
}

/// The part of a record that filters and summaries need.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredRecord {
    pub time: Timestamp,
    #[serde(default)]
    pub cluster: String,
    pub user: String,
    pub dry_run: bool,
    pub object: Object,
    pub deployed_by: Option<DeployedBy>,
    pub decision: Action,
    pub findings: Vec<Finding>,
    pub retry_after_seconds: Option<u64>,
    pub replaces: Option<String>,
}

#[derive(Debug, Deserialize, Hash)]
pub struct Object {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Debug, Deserialize, Hash)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub rule: String,
    pub action: Action,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub path: String,
    pub message: String,
    pub hint: String,
    loses_data: Option<bool>,
    #[serde(default)]
    pub accepted: bool,
    pub deployed_by: Option<DeployedBy>,
    #[serde(default)]
    pub objects: Vec<Affected>,
    #[serde(default)]
    pub unnamed_objects: usize,
}

impl Finding {
    /// Whether the finding loses data. If the record has no `losesData`, the finding's rule decides.
    pub fn loses_data(&self) -> bool {
        self.loses_data.unwrap_or_else(|| rules::harm_of(&self.rule) != Harm::Other)
    }
}

/// Counts the lines that gave no record.
#[derive(Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    pub other_lines: usize,
    /// Records that a crash or a full disk has cut off.
    pub damaged_records: usize,
    /// Records from a newer version of prunesafe, in a format that this version would misread.
    pub newer_records: usize,
}

/// Visits each record with its text.
pub fn read(
    input: impl Read,
    skipped: &mut Skipped,
    mut visit: impl FnMut(StoredRecord, &RawValue) -> io::Result<()>,
) -> io::Result<()> {
    let mut input = io::BufReader::new(crate::manifest::decoded(input));
    if input.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        return Err(io::Error::other("this log is compressed: pipe it through zcat"));
    }
    let mut line = Vec::new();
    loop {
        line.clear();
        if (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        // `kubectl logs` may put a pod name or a time first, and `jq` may have reordered the keys.
        let start = memchr::memmem::rfind(&line, RECORD_START)
            .or_else(|| memchr::memmem::find(&line, b"\"formatVersion\"").and(memchr::memchr(b'{', &line)));
        let Some(text) = start.and_then(|start| line.get(start..)) else {
            skipped.other_lines += usize::from(!line.trim_ascii().is_empty());
            continue;
        };
        if serde_json::from_slice::<Versioned>(text).is_ok_and(|record| record.format_version > FORMAT_VERSION) {
            skipped.newer_records += 1;
            continue;
        }
        let record = serde_json::from_slice::<&RawValue>(text)
            .and_then(|raw| Ok((serde_json::from_str::<StoredRecord>(raw.get())?, raw)));
        match record {
            Ok((entry, raw)) => visit(entry, raw)?,
            Err(_) => skipped.damaged_records += 1,
        }
    }
}
