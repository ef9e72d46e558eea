//! A JSON Schema, compiled with our formats and with Go's patterns.

use jsonschema::{Draft, ValidationError};
use serde_json::Value;

use super::instance::Tree;
use super::{MAX_VIOLATIONS, Unevaluated, formats, pattern};
use crate::json::Json;

#[derive(Debug)]
pub(super) struct Validator {
    /// Without the keywords that could not be compiled.
    pub schema: Value,
    compiled: Option<jsonschema::Validator<Tree>>,
}

impl Validator {
    pub fn new(mut schema: Value, unevaluated: &Unevaluated) -> Self {
        let of_patterns = unevaluated.clone();
        let options = jsonschema::options_for::<Tree>()
            .with_draft(Draft::Draft7)
            .with_keyword(pattern::KEYWORD, move |_, source, _| {
                Ok(Box::new(pattern::Pattern::new(source, of_patterns.clone())))
            });
        let options = formats::register(options.should_validate_formats(true));
        // Take out each keyword that cannot be compiled, until the rest can.
        let compiled = loop {
            let error = match options.build(&schema) {
                Ok(compiled) => break Some(compiled),
                Err(error) => error,
            };
            let removed = take_out(&mut schema, error.instance_path().as_str());
            unevaluated.note(&removed.as_ref().unwrap_or(&Value::Null).to_string());
            if removed.is_none() {
                break None;
            }
        };
        Self { schema, compiled }
    }

    /// The errors for which `counts` holds, up to a limit.
    pub fn errors<'a>(
        &'a self,
        value: &'a Json<'a>,
        counts: impl FnMut(&ValidationError<'a>) -> bool,
    ) -> Vec<ValidationError<'a>> {
        let Some(failing) = self.compiled.as_ref().filter(|it| !it.is_valid(value)) else { return Vec::new() };
        failing.iter_errors(value).filter(counts).take(MAX_VIOLATIONS).collect()
    }
}

fn take_out(schema: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, keyword) = pointer.rsplit_once('/')?;
    schema.pointer_mut(parent)?.as_object_mut()?.remove(keyword)
}
