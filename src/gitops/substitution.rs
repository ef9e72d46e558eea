//! The `${VARIABLE}`s that a Flux Kustomization fills in after its build.

use std::ops::Range;

use crate::json::Json;

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// kustomize drops the quotes around a variable before Flux fills it in.
pub const HOW_TO_QUOTE: &str = "Put the value in quotes. If the value is a variable, kustomize drops the quotes. In that case, define a variable named quote that holds a quotation mark, and write ${quote}${NAME}${quote}.";

pub struct Variable<'a> {
    /// From the `$` to the closing brace.
    pub span: Range<usize>,
    pub name: &'a str,
    pub form: Form<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Form<'a> {
    Plain,
    /// The variable has a default: this text is used if the variable is empty.
    WithDefault(&'a str),
    /// Such as `${NAME^^}` or `${#NAME}`.
    Computed,
    /// Flux cannot parse the variable, and fails.
    Unreadable,
}

pub fn is_disabled(object: &Json<'_>) -> bool {
    [object.labels(), object.annotations()].iter().any(|marks| marks[SWITCH].text() == "disabled")
}

pub fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The variables in a text. `$$` is a plain dollar sign, and `$NAME` without braces is not a variable.
pub fn variables(text: &str) -> Vec<Variable<'_>> {
    let (mut found, mut end) = (Vec::new(), 0);
    for (start, _) in text.match_indices('$') {
        let rest = text.get(start + 1..).filter(|_| start >= end).unwrap_or_default();
        if rest.starts_with('$') {
            end = start + 2;
        } else if let Some(rest) = rest.strip_prefix('{') {
            let inside = &rest[..closing_brace(rest).unwrap_or(rest.len())];
            end = (start + inside.len() + 3).min(text.len());
            let (name, form) = if inside.len() < rest.len() { read(inside) } else { ("", Form::Unreadable) };
            found.push(Variable { span: start..end, name, form });
        }
    }
    found
}

/// The index of a variable's closing brace in `rest`, the text after its `${`. A default may contain another variable.
fn closing_brace(rest: &str) -> Option<usize> {
    let mut depth = 1_usize;
    for (index, character) in rest.char_indices() {
        match character {
            '{' if rest[..index].ends_with('$') => depth += 1,
            '}' if depth == 1 => return Some(index),
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The pieces of text around the variables. `$${VAR}`, which becomes `${VAR}`, counts as a variable too.
pub fn literal_parts(text: &str) -> Vec<String> {
    let text = text.replace("$${", "${");
    let (mut parts, mut end) = (Vec::new(), 0);
    for Variable { span, .. } in variables(&text).into_iter().filter(|it| text[it.span.clone()].ends_with('}')) {
        parts.push(text[end..span.start].to_owned());
        end = span.end;
    }
    parts.push(text[end..].to_owned());
    parts
}

fn read(inside: &str) -> (&str, Form<'_>) {
    let named = inside.strip_prefix('#').unwrap_or(inside);
    let operation = named.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let name = named.strip_suffix(operation).unwrap_or_default();
    let default = [":=", ":-", "="].into_iter().find_map(|operator| operation.strip_prefix(operator));
    let form = match default {
        _ if name.is_empty() => Form::Unreadable,
        None if operation.is_empty() && named == inside => Form::Plain,
        Some(default) => Form::WithDefault(default),
        None if operation.is_empty() || operation.starts_with([':', ',', '^', '/', '#', '%']) => Form::Computed,
        None => Form::Unreadable,
    };
    (name, form)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_may_have_a_variable_of_its_own() {
        let text = "a${ONE:=${TWO}}b${THREE:={}c";
        let found: Vec<_> = variables(text).into_iter().map(|it| (it.name, it.form)).collect();
        assert_eq!(found, [("ONE", Form::WithDefault("${TWO}")), ("THREE", Form::WithDefault("{"))]);
        assert_eq!(literal_parts(text), ["a", "b", "c"]);
    }
}
