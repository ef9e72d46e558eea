//! Proposes edits of a template, a values file or a patch that may fix a finding in the output. The caller verifies
//! each edit.

use std::ops::Range;
use std::sync::LazyLock;

use json_patch::PatchOperation;
use json_patch::jsonptr::{Pointer, PointerBuf};
use regex::{Captures, Regex};

use super::{edited, embedded, quotes};
use crate::engine::Finding;
use crate::json::patch::{ancestors, rebased};
use crate::manifest::Document;

/// Matches a template action, with its indentation if the action starts the line.
static ACTION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?m)(^ *)?(\{\{(?s:.*?)\}\})").ok());
/// Matches a control action, such as `if` or `range`. A fix must not move a control action: with other values the
/// template may take another branch, and our renderings would not show that branch.
static BRANCH: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{\{-?\s*(if|else|end|range|with|define|block)\b").ok());

/// Edited versions of the whole text, the likeliest first. `line` is the finding's line, counted from 1.
pub(super) fn candidates(text: &str, line: usize, finding: &Finding) -> Vec<String> {
    let key = finding.pointer.last().map(|key| key.decoded().into_owned()).unwrap_or_default();
    let edit_line = |number: usize, edit: &dyn Fn(&str) -> Option<String>| {
        let mut lines: Vec<_> = text.split_inclusive('\n').collect();
        let line = lines.get_mut(number.checked_sub(1)?)?;
        let edited = edit(line)?;
        *line = &edited;
        Some(lines.concat())
    };
    let in_place = [
        edit_line(line, &|line| with_field_edited(line, &key, finding)),
        // In a JSON patch, the key is the end of `path`, and `value` is on the same line or the next.
        edit_line(line, &|line| with_path_edited(line, finding)),
        edit_line(line, &|line| with_value_edited(line, "value", finding)),
        edit_line(line + 1, &|line| with_value_edited(line, "value", finding)),
    ];
    in_place.into_iter().chain([with_field_moved(text, line, finding)]).flatten().collect()
}

fn with_field_edited(line: &str, key: &str, finding: &Finding) -> Option<String> {
    match finding.fix.patch() {
        [PatchOperation::Move(step)] if step.from.parent() == step.path.parent() => {
            let (before, after) = line.split_once(&format!("{key}:"))?;
            Some(format!("{before}{}:{after}", step.path.last()?.decoded()))
        }
        _ => with_value_edited(line, key, finding),
    }
}

fn with_value_edited(line: &str, key: &str, finding: &Finding) -> Option<String> {
    let (before, after) = line.split_once(&format!("{key}:"))?;
    // Skip a value that comes from an action. It may print something other than what the author wrote, such as 1.1 for
    // 1.10.
    let value = after.split(['#', ',', '}']).next().filter(|it| !it.contains("{{"))?.trim();
    let new = match finding.fix.patch() {
        [] if finding.fix.needs_quotes() && quotes::is_plain(value) => format!("\"{value}\""),
        [PatchOperation::Replace(replace)] if replace.path == finding.pointer => replace.value.as_str()?.into(),
        _ => return None,
    };
    Some(format!("{before}{key}:{}", after.replacen(value, &new, 1)))
}

fn with_path_edited(line: &str, finding: &Finding) -> Option<String> {
    let [PatchOperation::Move(step)] = finding.fix.patch() else { return None };
    line.contains(step.from.as_str()).then(|| line.replacen(step.from.as_str(), step.path.as_str(), 1))
}

/// Applies the fix's steps relative to the key at this line. The key may have other parents here than in the output.
fn with_field_moved(text: &str, line: usize, finding: &Finding) -> Option<String> {
    let (span, line) = yaml_around(text, line)?;
    let original = text.get(span.clone())?;
    let (masked, actions) = masked(original)?;
    let document = Document::new(masked);
    let shared =
        ancestors(&finding.pointer).find(|it| finding.fix.patch().iter().all(|step| step.path().starts_with(it)))?;
    let written = place_at(&document, line, &finding.pointer)?;
    let around = ancestors(&written).nth(finding.pointer.count().checked_sub(shared.count() + 1)?)?;
    let local = |place: &Pointer| around.concat(place.strip_prefix(shared).unwrap_or(place));
    let patch: Vec<_> = finding.fix.patch().iter().map(|step| rebased(step.clone(), local)).collect();

    let moved = actions.iter().fold(edited(&document, &patch)?, |text, (mask, action)| text.replacen(mask, action, 1));
    let mut touched = changed_lines(original, &moved).into_iter();
    (!touched.any(|line| BRANCH.as_ref().is_none_or(|branch| branch.is_match(line))))
        .then(|| Some([text.get(..span.start)?, &moved, text.get(span.end..)?].concat()))?
}

/// The span of the embedded block that contains this line. Outside a block, the span of the line's document. Also
/// returns the line's number within the span.
fn yaml_around(text: &str, line: usize) -> Option<(Range<usize>, usize)> {
    let blocks = embedded::blocks(text);
    if let Some(block) = embedded::index_around(&blocks, line).and_then(|index| blocks.get(index)) {
        return Some((block.bytes.clone(), line + 1 - block.lines.start));
    }
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (above, below) = lines.split_at_checked(line.checked_sub(1)?)?;
    let is_separator = |line: &&str| line.starts_with("---");
    let around = above.iter().rposition(is_separator).map_or(0, |at| at + 1)
        ..above.len() + below.iter().position(is_separator).unwrap_or(below.len());
    let offset = |count: usize| lines.iter().take(count).map(|line| line.len()).sum();
    Some((offset(around.start)..offset(around.end), line - around.start))
}

/// Turns a template into YAML: an action that starts a line becomes a comment, and any other action becomes a word.
/// Also returns each mask with the action that it replaces.
fn masked(text: &str) -> Option<(String, Vec<(String, String)>)> {
    let mut actions = Vec::new();
    let masked = ACTION.as_ref()?.replace_all(text, |found: &Captures<'_>| {
        let (indent, action) = (found.get(1).map(|it| it.as_str()), found.get(2).map_or("", |it| it.as_str()));
        let word = format!("action{}masked", actions.len());
        // A comment gets as many lines as its action, so that later lines keep their numbers.
        let mask = if indent.is_some() { vec![format!("#{word}"); action.lines().count()].join("\n") } else { word };
        actions.push((mask.clone(), action.to_owned()));
        [indent.unwrap_or_default(), &mask].concat()
    });
    Some((masked.into_owned(), actions))
}

/// The pointer of the key at this line whose name is the last key of `field`.
fn place_at(document: &Document, line: usize, field: &Pointer) -> Option<PointerBuf> {
    let (trees, key, mut found) = (document.parse().ok()?, field.last()?, None);
    let tree = trees.first()?;
    tree.walk(|path, _| {
        if path.last_key() == key.decoded() && document.spot(tree, &path.pointer()).position.line == line {
            found = Some(path.pointer());
        }
        found.is_none()
    });
    found
}

/// The lines of the old text from the first that differs to the last.
fn changed_lines<'a>(old: &'a str, new: &str) -> Vec<&'a str> {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    old.get(start..old.len() - end).unwrap_or_default().to_vec()
}
