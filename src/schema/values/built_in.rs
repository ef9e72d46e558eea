//! The rules for the values of built-in kinds, one type at a time.
//!
//! A Pod may contain over a hundred types, and most Pods use a dozen. So a type is compiled only when an object first
//! has a value of that type.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::relations::Relation;
use super::validator::Validator;
use super::{MAX_VIOLATIONS, Source, Unevaluated, Violation, demand, translate};
use crate::json::{Json, Path, Step, find_by_key};
use crate::schema::Node;
use crate::schema::builtin::{KubeVersion, types};
use crate::schema::compile::type_named_by;
use crate::schema::stored::as_go_decodes;

/// The rules of one type, without the rules of the types inside it.
pub struct TypeRules {
    validator: Validator,
    relations: Vec<Relation>,
    /// The fields that contain other types, sorted by name.
    fields: Vec<(String, Content)>,
}

/// How a field contains another type.
enum Content {
    One { name: String, release: KubeVersion, rules: OnceLock<Arc<TypeRules>> },
    List(Box<Self>),
    Map(Box<Self>),
}

impl TypeRules {
    /// For a whole object, whose `metadata` has stricter rules than that of a template.
    pub(in crate::schema) fn of_object(definition: &Json<'_>, release: KubeVersion) -> Self {
        let mut rules = Self::new(translate::schema(definition, Source::BuiltIn), definition, "", release);
        rules.fields.retain(|(name, _)| name != "metadata");
        rules
    }

    pub(in crate::schema) fn of_part(name: &str, definition: &Json<'_>, release: KubeVersion) -> Self {
        Self::new(translate::node(definition, Source::BuiltIn), definition, name, release)
    }

    fn new(schema: Value, definition: &Json<'_>, own_name: &str, release: KubeVersion) -> Self {
        let fields = definition["properties"].members().iter();
        let fields = fields.filter_map(|it| Some((it.key.to_string(), Content::of(&it.value, own_name, release)?)));
        Self {
            relations: Relation::all_in(definition),
            validator: Validator::new(schema, &Unevaluated::default()),
            fields: fields.collect(),
        }
    }

    /// Reports each violation in an object that has these fields.
    pub(in crate::schema) fn check(&self, fields: &Node, object: &Json<'_>, mut report: impl FnMut(Violation<'_>)) {
        let Ok(decoded) = as_go_decodes(fields, object) else { return };
        // A create discards the status.
        let decoded = decoded.without("status");
        let mut walk = Walk { root: object, path: Path::default(), room: MAX_VIOLATIONS, report: &mut report };
        walk.one(self, object, &decoded);
    }
}

impl Content {
    /// `None` if the field contains no other type. Where a type contains itself, as a CRD's schema does, the inner
    /// value is not checked.
    fn of(field: &Json<'_>, own_name: &str, release: KubeVersion) -> Option<Self> {
        if let Some(name) = type_named_by(field) {
            return (name != own_name).then(|| Self::One { name: name.into(), release, rules: OnceLock::new() });
        }
        let inner = |keyword| Self::of(field.get(keyword)?, own_name, release).map(Box::new);
        inner("items").map(Self::List).or_else(|| inner("additionalProperties").map(Self::Map))
    }
}

/// Goes through an object as it is written and as Go decodes it, side by side.
struct Walk<'a, 'r> {
    root: &'a Json<'a>,
    path: Path<'a>,
    /// How many more violations of a type's schema may be reported.
    room: usize,
    report: &'r mut dyn FnMut(Violation<'_>),
}

impl<'a> Walk<'a, '_> {
    fn one(&mut self, rules: &TypeRules, written: &'a Json<'a>, decoded: &Json<'_>) {
        for error in rules.validator.errors(decoded, |_| true).iter().take(self.room) {
            let violation = demand::violation(error, &rules.validator.schema, decoded);
            (self.report)(Violation { path: self.path.join(&violation.path), ..violation });
            self.room -= 1;
        }
        for relation in &rules.relations {
            let mut report = |path, demand| (self.report)(Violation { path, value: &Json::Null, demand });
            relation.check(self.root, written, &self.path, &mut report);
        }
        for member in written.members() {
            if let Some((_, content)) = find_by_key(&rules.fields, &member.key, |(name, _)| name) {
                self.enter(Step::Key(&member.key), content, &member.value, &decoded[&*member.key]);
            }
        }
    }

    fn enter(&mut self, step: Step<'a>, content: &Content, written: &'a Json<'a>, decoded: &Json<'_>) {
        // Go decodes a null into an empty value, about which the schema says nothing certain.
        if decoded.is_null() {
            return;
        }
        self.path.push(step);
        match content {
            Content::One { name, release, rules } => {
                self.one(rules.get_or_init(|| types::value_rules(name, *release)), written, decoded);
            }
            Content::List(content) => {
                for (index, (item, decoded)) in written.items().iter().zip(decoded.items()).enumerate() {
                    self.enter(Step::Index(index), content, item, decoded);
                }
            }
            Content::Map(content) => {
                for member in written.members() {
                    self.enter(Step::Key(&member.key), content, &member.value, &decoded[&*member.key]);
                }
            }
        }
        self.path.pop();
    }
}
