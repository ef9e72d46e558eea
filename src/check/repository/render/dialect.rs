//! Fills in the parameters of an ApplicationSet.

use super::tools::{self, each_object};
use super::{Obstacle, skipped};
use crate::check::repository::chart;
use crate::json::Json;
use anyhow::Context;
use serde_json::{Map, Value, json};

/// The two template functions that Argo CD has and Helm lacks. Argo CD shortens a long slug by words. Our `slugify`
/// fails on a long text instead.
const OWN_FUNCTIONS: &str = r#"
{{- define "normalize" }}{{ regexReplaceAll "^[-.]+|[-.]+$" (regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253) "" }}{{ end }}
{{- define "slugify" }}{{ if gt (len .) 50 }}{{ fail "too long" }}{{ end }}{{ regexReplaceAll "[-.]+" (include "normalize" .) "-" }}{{ end }}
"#;
const CALL_OF_OWN_FUNCTION: &str = r"(\{\{-?|[|(]|:=)\s*(normalize|slugify)\b";

/// A helper chart that makes Helm fill in each text with each set of parameters. Helm has Go templates, and all of Argo
/// CD's functions except `OWN_FUNCTIONS`.
const FILLER: &str = "{{- $rows := list }}
{{- range $set := .Values.sets }}
{{- $row := list }}
{{- range $.Values.texts }}{{ $row = append $row (tpl . $set) }}{{ end }}
{{- $rows = append $rows $row }}
{{- end }}
rows: {{ toJson $rows }}
";

/// How an ApplicationSet writes its parameters.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `{{path.basename}}`
    Plain,
    /// `{{ .path.basename | lower }}`
    Go,
}

impl Dialect {
    pub fn parameters(self, written: Value) -> Value {
        if self == Self::Go { written } else { flattened(&written) }
    }

    /// Fills in the template once for each set of parameters.
    pub fn fill_in(self, template: &Json<'_>, sets: &[Value]) -> Result<Vec<Value>, Obstacle> {
        let template = template.to_value().unwrap_or_default();
        let mut texts = Vec::new();
        with_texts(&template, &mut |text| {
            texts.push(text.to_owned());
            String::new()
        });
        let rows = match self {
            Self::Go if !texts.is_empty() && !sets.is_empty() => filled_by_helm(&texts, sets)?,
            _ => sets.iter().map(|set| texts.iter().map(|text| replaced(text, set)).collect()).collect(),
        };
        let filled = |row: Vec<String>| {
            let mut row = row.into_iter();
            with_texts(&template, &mut |_| row.next().unwrap_or_default())
        };
        Ok(rows.into_iter().map(filled).collect())
    }

    /// Fills in a generator inside a matrix. The generator's `values` may use parameters that the generator itself
    /// produces, so they are filled in later.
    pub fn fill_in_leniently(self, generator: &Json<'_>, sets: &[Value]) -> Vec<Value> {
        let written = generator.to_value().unwrap_or_default();
        let mut filled = self.fill_in(generator, sets).unwrap_or_else(|_| vec![written.clone(); sets.len()]);
        for generator in filled.iter_mut().filter(|_| self == Self::Go) {
            if let Some((own, values)) = generator.pointer_mut("/git/values").zip(written.pointer("/git/values")) {
                own.clone_from(values);
            }
        }
        filled
    }
}

/// A copy of the value, with `replace` applied to each key and string that has a parameter.
fn with_texts(value: &Value, replace: &mut impl FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) if text.contains("{{") => replace(text).into(),
        Value::Array(items) => items.iter().map(|item| with_texts(item, replace)).collect(),
        Value::Object(members) => {
            let member = |(key, inner): (&String, _)| {
                (if key.contains("{{") { replace(key) } else { key.clone() }, with_texts(inner, replace))
            };
            Value::Object(members.iter().map(member).collect())
        }
        other => other.clone(),
    }
}

/// Fills in each `{{name}}`. An unknown parameter is left unchanged, as in Argo CD.
fn replaced(text: &str, set: &Value) -> String {
    let mut parts = text.split("{{");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |filled, part| {
        match part.split_once("}}").and_then(|(name, rest)| Some((set[name.trim()].as_str()?, rest))) {
            Some((value, rest)) => filled + value + rest,
            None => filled + "{{" + part,
        }
    })
}

fn filled_by_helm(texts: &[String], sets: &[Value]) -> Result<Vec<Vec<String>>, Obstacle> {
    let (folder, call) = (tempfile::tempdir()?, regex::Regex::new(CALL_OF_OWN_FUNCTION)?);
    let texts: Vec<_> = texts.iter().map(|text| call.replace_all(text, "$1 include \"$2\"")).collect();
    std::fs::create_dir(folder.path().join("templates"))?;
    std::fs::write(folder.path().join(chart::FILE), "{apiVersion: v2, name: filler, version: 1.0.0}")?;
    std::fs::write(folder.path().join(chart::DEFAULTS), json!({"texts": texts, "sets": sets}).to_string())?;
    std::fs::write(folder.path().join("templates/rows.yaml"), FILLER)?;
    std::fs::write(folder.path().join("templates/_functions.tpl"), OWN_FUNCTIONS)?;
    let output = tools::run("helm", &["template".into(), folder.path().into()]);
    let output = output.map_err(|_| skipped("Helm cannot fill in its template"))?;
    let mut rows = None;
    each_object(&output, |it| rows = it["rows"].to_value().and_then(|rows| serde_json::from_value(rows).ok()));
    Ok(rows.context("helm has not filled in the template")?)
}

/// Flattens the value to a map from dotted paths to scalars, each as a string.
pub(super) fn flattened(value: &Value) -> Value {
    let (mut flat, mut pending) = (Map::new(), vec![(String::new(), value)]);
    while let Some((name, value)) = pending.pop() {
        let below =
            |key: &dyn std::fmt::Display| if name.is_empty() { key.to_string() } else { format!("{name}.{key}") };
        match value {
            Value::Object(members) => pending.extend(members.iter().map(|(key, inner)| (below(key), inner))),
            Value::Array(items) => {
                pending.extend(items.iter().enumerate().map(|(index, inner)| (below(&index), inner)))
            }
            Value::String(_) => _ = flat.insert(name, value.clone()),
            other => _ = flat.insert(name, other.to_string().into()),
        }
    }
    flat.into()
}
