//! A CRD's `x-kubernetes-validations`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kube::core::cel::{CompiledSchema, ErrorKind, compile_schema, validate_compiled};
use serde_json::Value;

use super::{CEL_RULES, Demand, MAX_VIOLATIONS, Unevaluated, Violation, cost, step_into};
use crate::json::{Json, Path};
use crate::text::shortened;

/// The API server's own limit.
const MAX_RULE_BYTES: usize = 100_000;
const MAX_OPERATORS: usize = 1000;

/// The API server accepts such a field name both as it is and escaped, as in `__namespace__`. `kube-cel` knows only the
/// escaped form, and so would treat the field as absent.
const RESERVED_FIELDS: [&str; 6] = [".namespace", ".package", ".function", ".import", ".loop", ".var"];

#[derive(Debug)]
pub(super) struct Rules(CompiledSchema);

impl Rules {
    /// Compiles the schema's CEL rules. `None` if it has none.
    pub fn compile(schema: &Value, unevaluated: &Unevaluated) -> Option<Self> {
        let mut schema = schema.clone();
        if !keep_usable_rules(&mut schema, unevaluated) {
            return None;
        }
        // The CEL parser panics on some expressions.
        let compiled = catch_unwind(|| compile_schema(&schema));
        compiled.inspect_err(|_| unevaluated.note(CEL_RULES)).ok().map(Self)
    }

    /// Runs the rules, and reports each violation. An error says why the rules were not run.
    pub fn check(
        &self,
        object: &Json<'_>,
        unevaluated: &Unevaluated,
        mut report: impl FnMut(Violation<'_>),
    ) -> Result<(), String> {
        let copy = object.to_value().unwrap_or_default();
        if let Some(rule) = cost::too_costly(&self.0, &copy) {
            let rule = shortened(&on_one_line(rule), 100).into_owned();
            return Err(format!("its CRD has a CEL rule that would take too much time or memory: {rule}"));
        }
        let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| validate_compiled(&self.0, &copy, None))) else {
            unevaluated.note(CEL_RULES);
            return Ok(());
        };
        for error in outcome.err().into_iter().flatten().take(MAX_VIOLATIONS) {
            if error.kind == ErrorKind::ValidationFailure {
                let rule = on_one_line(error.message.strip_prefix("failed rule: ").unwrap_or(&error.message));
                let (path, value) = resolve(object, &error.field_path);
                let demand = Demand::OfWhole(format!("breaks a rule of the CRD: {}", rule.trim_end_matches('.')));
                report(Violation { path, value, demand });
            } else {
                unevaluated.note(&error.rule);
            }
        }
        Ok(())
    }
}

fn on_one_line(rule: &str) -> String {
    rule.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Removes the rules that we would evaluate wrongly, and the messages that could quote a value. Returns whether any
/// rule is left.
fn keep_usable_rules(schema: &mut Value, unevaluated: &Unevaluated) -> bool {
    let mut has_rules = false;

    if let Some(Value::Array(rules)) = schema.get_mut(CEL_RULES) {
        rules.retain(|rule| {
            let text = rule["rule"].as_str().unwrap_or_default();
            let is_usable = is_parsable(text)
                && !RESERVED_FIELDS.iter().any(|field| selects(text, field))
                && rule["optionalOldSelf"] != true;
            if !is_usable {
                unevaluated.note(text);
            }
            is_usable
        });
        rules.iter_mut().filter_map(Value::as_object_mut).for_each(|rule| _ = rule.remove("messageExpression"));
        has_rules = !rules.is_empty();
    }
    for (keyword, child) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), child) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| has_rules |= keep_usable_rules(field, unevaluated));
            }
            ("items" | "additionalProperties", child) => has_rules |= keep_usable_rules(child, unevaluated),
            _ => {}
        }
    }
    has_rules
}

/// Whether the parser is sure not to overflow its stack. The parser limits the nesting of brackets, but it recurses for
/// each operator in a chain such as `1 + 1 + 1` or `a.b.c`.
fn is_parsable(expression: &str) -> bool {
    expression.len() <= MAX_RULE_BYTES
        && expression.matches(|c| "+-*/%.[<>=?".contains(c)).count() + expression.matches("in").count() <= MAX_OPERATORS
}

/// Whether the expression has `.field` as a whole word.
fn selects(expression: &str, field: &str) -> bool {
    expression.split(field).skip(1).any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
}

/// Follows a path such as `spec.rules[0].name` as far as the object has it. Keys may have dots too.
fn resolve<'a>(object: &'a Json<'a>, text: &str) -> (Path<'a>, &'a Json<'a>) {
    const SEPARATORS: [char; 3] = ['.', '[', ']'];
    let (mut path, mut value, mut rest) = (Path::default(), object, text.trim_start_matches(SEPARATORS));
    while !rest.is_empty() {
        let mut ends = rest.match_indices(SEPARATORS).map(|(end, _)| end).chain([rest.len()]);
        let Some((end, (step, child))) = ends.find_map(|end| Some((end, step_into(value, &rest[..end])?))) else {
            break;
        };
        path.push(step);
        (value, rest) = (child, rest[end..].trim_start_matches(SEPARATORS));
    }
    (path, value)
}
