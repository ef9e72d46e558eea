//! Describes what a schema requires of a value, without quoting the value.

use json_patch::jsonptr::Pointer;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use super::{Violation, step_into};
use crate::json::patch::ancestors;
use crate::json::{Json, Path, Step};
use crate::text::counted;

const MAX_OPTIONS_SHOWN: usize = 20;

/// What the schema asks of a value that fails it.
#[derive(Debug, PartialEq)]
pub enum Demand {
    /// One of these JSON types.
    Type(Vec<&'static str>),
    /// The field is missing.
    Required,
    /// The value differs from this member of an enum only in letter case.
    Spelling(String),
    /// Words that follow the path, such as "must be at most 3".
    Other(String),
    /// Words that say what its key must be.
    OfKey(String),
    /// Words that follow the path, from a rule that looks at an object as a whole.
    OfWhole(String),
}

/// Turns `jsonschema`'s error, whose own text would quote the value, into a violation.
pub(super) fn violation<'a>(error: &'a ValidationError<'a>, schema: &Value, object: &'a Json<'a>) -> Violation<'a> {
    let (mut path, mut value) = (Path::default(), object);
    for token in Pointer::parse(error.instance_path().as_str()).unwrap_or(Pointer::root()) {
        let Some((step, child)) = step_into(value, &token.decoded()) else { break };
        path.push(step);
        value = child;
    }
    let demand = match error.kind() {
        Kind::Type { kind: TypeKind::Single(one) } => Demand::Type(vec![one.as_str()]),
        Kind::Type { kind: TypeKind::Multiple(several) } => {
            Demand::Type(several.iter().filter(|it| *it != JsonType::Null).map(JsonType::as_str).collect())
        }
        Kind::Required { property } => {
            path.push(Step::Key(property.as_str().unwrap_or_default()));
            value = &Json::Null;
            Demand::Required
        }
        Kind::PropertyNames { error } => {
            path.push(Step::Key(error.instance().as_str().unwrap_or_default()));
            Demand::OfKey(words(error.kind()))
        }
        Kind::MinProperties { limit } => Demand::OfWhole(format!("must have at least {}", amount(*limit, "field"))),
        Kind::AnyOf { .. } => Demand::OfWhole("must have one of the forms that the CRD's anyOf allows".into()),
        Kind::OneOfNotValid { .. } | Kind::OneOfMultipleValid { .. } => {
            Demand::OfWhole("must have exactly one of the forms that the CRD's oneOf allows".into())
        }
        Kind::Enum { options } if let Some(meant) = in_other_case(value, options) => Demand::Spelling(meant.into()),
        other => Demand::Other(words(other)),
    };
    Violation { path, value, demand: by_our_tables(demand, error.schema_path().as_str(), schema) }
}

fn in_other_case<'a>(value: &Json<'_>, options: &'a Value) -> Option<&'a str> {
    let text = value.as_str()?;
    let mut alike = options.as_array()?.iter().filter_map(Value::as_str).filter(|it| it.eq_ignore_ascii_case(text));
    alike.next().filter(|_| alike.next().is_none())
}

/// If the demand comes from a rule for a built-in kind, rewords it with that rule's `says` text.
fn by_our_tables(demand: Demand, keyword: &str, schema: &Value) -> Demand {
    let (Some(start), Ok(keyword)) = (keyword.find("/allOf/"), Pointer::parse(keyword)) else { return demand };
    let mut around = ancestors(keyword).take_while(|it| it.as_str().len() > start);
    let said = around.find_map(|it| it.resolve(schema).ok()?.get("says")?.as_str()).map(String::from);
    let depends_on_others = keyword.tokens().any(|it| matches!(it.encoded(), "then" | "dependencies"));
    match (demand, said) {
        (Demand::Required | Demand::OfWhole(_), Some(said)) => Demand::OfWhole(said),
        (Demand::Other(words), said) if depends_on_others => Demand::OfWhole(said.unwrap_or(words)),
        (Demand::Other(_), Some(said)) => Demand::Other(said),
        (Demand::OfKey(_), Some(said)) => Demand::OfKey(said),
        (demand, _) => demand,
    }
}

fn amount(limit: u64, noun: &str) -> String {
    counted(usize::try_from(limit).unwrap_or(usize::MAX), noun)
}

fn words(kind: &Kind) -> String {
    match kind {
        Kind::Enum { options } => {
            let options = options.as_array().map_or(&[][..], Vec::as_slice);
            let shown: Vec<_> = options.iter().take(MAX_OPTIONS_SHOWN).map(Value::to_string).collect();
            format!("must be one of {}{}", shown.join(", "), if options.len() > shown.len() { ", ..." } else { "" })
        }
        Kind::Constant { expected_value } => format!("must be {expected_value}"),
        Kind::Custom { message, .. } => message.clone(),
        Kind::Format { format } => format!("must have the format {format}"),
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("must be a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("must have a length of at least {limit}"),
        Kind::MaxLength { limit } => format!("must have a length of at most {limit}"),
        Kind::MinItems { limit } => format!("must have at least {}", amount(*limit, "item")),
        Kind::MaxItems { limit } => format!("must have at most {}", amount(*limit, "item")),
        Kind::MaxProperties { limit } => format!("must have at most {}", amount(*limit, "field")),
        Kind::UniqueItems => "must not have the same item twice".into(),
        other => format!("must satisfy the schema's {}", other.keyword()),
    }
}
