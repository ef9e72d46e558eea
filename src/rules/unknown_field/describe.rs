//! Describes unknown fields. A typo can make a value part of a key, and such a value is never shown.

use crate::engine::{Fix, Origin, Problem, Subject};
use crate::json::{Json, Member, Path, Step};
use crate::object::Gvk;
use crate::schema::hint::{Advisor, Hint, closest, is_same_word};
use crate::schema::{Crd, Node, Unknown, builtin, object_meta};
use crate::text::{HIDDEN_KEY, split_fused, without_fused_value};

/// Describes the unknown fields of one manifest.
pub struct Describer<'a> {
    manifest: &'a Json<'a>,
    origin: Origin<'a>,
    pub gvk: Gvk<'a>,
    schema: &'a Node,
    crd: Option<&'a Crd>,
    advisor: Advisor<'a>,
}

/// How a value may have become part of a key.
#[derive(Clone, Copy)]
enum SyntaxMistake<'a> {
    /// `{password=hunter2}`: the key includes the value.
    Fused(&'a Member<'a>),
    /// `{password: hun,ter2}`: the key is the rest of the value before it.
    Stray(&'a Member<'a>),
}

impl SyntaxMistake<'_> {
    fn path_without_value(self, path: &Path<'_>) -> String {
        let parent = Path::from(path.parent());
        match self {
            Self::Fused(member) => parent.key(&without_fused_value(&member.key)).verbatim(),
            Self::Stray(_) => parent.key(HIDDEN_KEY).verbatim(),
        }
    }

    fn hint(self) -> &'static str {
        match self {
            Self::Fused(member) if matches!(split_fused(&member.key), Some((_, ':'))) => "Put a space after the colon.",
            Self::Fused(_) => "The value seems to be part of the key, and is not shown: write it as key: value.",
            Self::Stray(_) => {
                "A comma may have cut a value in two, so the key is not shown. If so, put that value in quotes. Otherwise remove the key."
            }
        }
    }

    /// Whether the key must be a typo, and not a null that a generator has left.
    fn is_certain(self) -> bool {
        let (Self::Fused(member) | Self::Stray(member)) = self;
        member.bare || split_fused(&member.key).is_some()
    }
}

impl<'a> Describer<'a> {
    pub fn new(manifest: &'a Json<'a>, subject: &Subject<'a>, schema: &'a Node, crd: Option<&'a Crd>) -> Self {
        let gvk = subject.gvk_of(manifest);
        Self { manifest, origin: subject.origin, gvk, schema, crd, advisor: Advisor::new(manifest, schema, crd) }
    }

    /// Makes a problem of an unknown field. `fate` completes "... is not in v1 and".
    pub fn describe(&self, field: &Unknown<'a>, fate: &str) -> Problem {
        let mistake = self.mistake(field);
        if mistake.is_none() && self.crd.is_some_and(|crd| crd.may_be_outdated) && self.advisor.hint(field).is_none() {
            let message = format!("{} is not in the schema that was found for {}.", field.path, self.gvk.api_version());
            let hint = "Unless your CRD is newer than that schema, the field would be dropped. To be sure, give --crds or --cluster.";
            return Problem::new(&field.path, message, hint).advisory();
        }
        let (path, hint) = match mistake {
            None => (self.schema.spell(&field.path), self.hint(field)),
            Some(mistake) => (mistake.path_without_value(&field.path), mistake.hint().to_owned().into()),
        };
        // Generators and templates leave nulls behind, and dropping a null loses nothing.
        let is_harmless = field.value.is_null() && !mistake.is_some_and(SyntaxMistake::is_certain);
        Problem {
            message: [&path, " is not in ", &self.gvk.api_version(), " and ", fate, "."].concat(),
            path,
            verbatim_path: mistake.is_some().then(|| field.path.verbatim()),
            pointer: field.path.pointer(),
            hint: hint.text,
            fix: Fix::Suggested(hint.patch),
            loses_data: true,
            ..Problem::default()
        }
        .harmless_if(is_harmless)
    }

    /// Makes a problem of a field that is lost when its manifest is applied. If the previous manifest had the field
    /// too, the problem is only advisory.
    pub fn describe_applied(&self, field: &Unknown<'a>, subject: &Subject<'_>, is_old: bool) -> Problem {
        let fate = match subject.origin {
            Origin::Stored => "was dropped",
            _ if is_old || subject.is_deleting_or_restored() => "is dropped",
            _ => "would be dropped",
        };
        self.describe(field, fate).advisory_if(is_old)
    }

    fn hint(&self, field: &Unknown<'a>) -> Hint {
        self.advisor.hint(field).unwrap_or_else(|| self.last_resort(field).to_owned().into())
    }

    /// The hint for a field that fits nowhere.
    fn last_resort(&self, field: &Unknown<'_>) -> &'static str {
        match (builtin::find(self.gvk), self.origin) {
            (Some(carried), _) if carried.schema().at(&field.path).is_some() => {
                "A later Kubernetes has the field: upgrade the cluster, or remove the field."
            }
            (Some(_), Origin::File) => "Remove the field, unless your Kubernetes is newer than this prunesafe.",
            _ if builtin::is_group(self.gvk.group) => "This kind has no such field anywhere: remove the field.",
            (_, Origin::Release { .. }) => {
                "The installed CRD may be older than this manifest, because Helm never upgrades a chart's crds/ folder. Upgrade the CRD yourself, or remove the field."
            }
            _ => "The installed CRD may be older than this manifest: upgrade the CRD, or remove the field.",
        }
    }

    /// Works out whether the field's key may hold a value, or a piece of one.
    fn mistake(&self, field: &Unknown<'_>) -> Option<SyntaxMistake<'a>> {
        let member = self.manifest.member_at(&field.path)?;
        let parent = field.path.parent();
        let fused_name = split_fused(&member.key).map(|(name, _)| name);
        // Only the original YAML text shows the difference between `{a}` and `{a: null}`.
        let is_json = matches!(self.origin, Origin::Write(_) | Origin::Stored);
        let may_lack_colon = member.bare || is_json && field.value.is_null();
        // A name from a schema is no secret.
        if fused_name.is_none() && !may_lack_colon || self.is_field_name(parent, &member.key) {
            return None;
        }
        let may_follow_value = may_lack_colon && self.manifest.at(parent)?.members().iter().any(has_scalar);
        if let Some(name) = fused_name {
            let is_fused = self.is_field_name(parent, name) || !may_follow_value;
            return Some(if is_fused { SyntaxMistake::Fused(member) } else { SyntaxMistake::Stray(member) });
        }
        if member.bare {
            return Some(SyntaxMistake::Stray(member));
        }
        let is_misspelt_field = closest(&member.key, self.schema.at(parent)?.fields().map(|(name, _)| name)).is_some();
        (may_follow_value && !is_misspelt_field).then_some(SyntaxMistake::Stray(member))
    }

    /// Whether `metadata`, or this parent in any version, has a field that is named much like the key.
    fn is_field_name(&self, parent: &[Step<'_>], key: &str) -> bool {
        let schemas = self.crd.into_iter().flat_map(Crd::versions).map(|it| &*it.schema).chain([self.schema]);
        let parents = schemas.filter_map(|schema| schema.at(parent)).chain([object_meta()]);
        parents.flat_map(Node::fields).any(|(name, _)| is_same_word(name, key))
    }
}

fn has_scalar(member: &Member<'_>) -> bool {
    matches!(member.value, Json::String(_) | Json::Number(_) | Json::Bool(_))
}
