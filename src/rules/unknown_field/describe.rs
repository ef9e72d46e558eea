//! Puts unknown fields into words, without showing a value that a typo has put into a key.

use crate::json::{Json, Member, Path};
use crate::rules::{Basis, Gravity, Origin, Problem, Subject};
use crate::schema::hint::{Advisor, Hint, closest, is_same_word};
use crate::schema::{Crd, Gvk, Node, Unknown, builtin, object_meta};
use crate::text::{HIDDEN_KEY, split_fused, without_fused_value};

/// Describes the unknown fields of one manifest.
pub struct Describer<'a> {
    manifest: &'a Json<'a>,
    origin: Origin<'a>,
    gvk: Gvk<'a>,
    schema: &'a Node,
    crd: Option<&'a Crd>,
    advisor: Advisor<'a>,
}

/// How a value may have become part of a key.
enum Slip {
    /// `{password=hunter2}`: the key goes on into the value.
    Fused,
    /// `{password: hun,ter2}`: the key is the rest of the value before it.
    Stray,
}

impl<'a> Describer<'a> {
    pub fn new(
        manifest: &'a Json<'a>,
        origin: Origin<'a>,
        gvk: Gvk<'a>,
        schema: &'a Node,
        crd: Option<&'a Crd>,
    ) -> Self {
        Self { manifest, origin, gvk, schema, crd, advisor: Advisor::new(manifest, schema, crd) }
    }

    /// Makes a problem of an unknown field. `fate` completes "... is not in v1 and".
    pub fn describe(&self, field: &Unknown<'a>, fate: &str) -> Problem {
        // Generators and templates leave nulls behind, and with those nothing is lost.
        let usual_gravity = if field.value.is_null() { Gravity::Advisory } else { Gravity::Deniable };
        let slip = self.manifest.member_at(&field.path).and_then(|member| Some((member, self.slip(field, member)?)));
        let parent = Path::from(field.path.parent());
        let (path, Hint { text, patch }, gravity) = match &slip {
            None => (self.schema.spell(&field.path), self.hint(field), usual_gravity),
            Some((member, Slip::Fused)) => {
                let hint = if split_fused(&member.key).is_some_and(|(_, separator)| separator == ':') {
                    "Put a space after the colon."
                } else {
                    "Its value seems to be part of the key, and is not shown: write it as key: value."
                };
                let path = parent.key(&without_fused_value(&member.key)).verbatim();
                (path, hint.to_owned().into(), Gravity::Deniable)
            }
            Some((member, Slip::Stray)) => {
                let hint = "This key has no value, and is not shown as it may be the rest of one that a comma has cut: \
                            put that value in quotes, or remove the key.";
                let gravity =
                    if member.bare || split_fused(&member.key).is_some() { Gravity::Deniable } else { usual_gravity };
                (parent.key(HIDDEN_KEY).verbatim(), hint.to_owned().into(), gravity)
            }
        };
        Problem {
            message: [&path, " is not in ", &self.gvk.api_version(), " and ", fate, "."].concat(),
            path,
            verbatim_path: slip.map(|_| field.path.verbatim()),
            pointer: field.path.pointer(),
            hint: text,
            patch,
            repair: None,
            gravity,
            basis: Basis::Observed,
            explains_fields_below: false,
        }
    }

    /// Makes a problem of a field that is lost when its manifest is applied. One that the manifest had
    /// before is only advisory.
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
                "A later Kubernetes has it: upgrade the cluster, or remove the field."
            }
            (Some(_), Origin::File) => "Remove it, unless your Kubernetes is newer than this prunesafe.",
            _ if builtin::is_group(self.gvk.group) => "No place in this kind takes it: remove it.",
            (_, Origin::Release { .. }) => {
                "The installed CRD may be older than this manifest, as Helm never upgrades what is in a chart's crds/: \
                 upgrade the CRD yourself, or remove the field."
            }
            _ => "The installed CRD may be older than this manifest: upgrade the CRD, or remove the field.",
        }
    }

    fn slip(&self, field: &Unknown<'_>, member: &Member<'_>) -> Option<Slip> {
        let (parent, fused) = (field.path.parent(), split_fused(&member.key));
        // Only YAML as it was typed tells `{a}` from `{a: null}`.
        let is_json = matches!(self.origin, Origin::Write(_) | Origin::Stored);
        let may_lack_colon = member.bare || is_json && field.value.is_null();
        if fused.is_none() && !may_lack_colon {
            return None;
        }
        // A name from a schema is no secret.
        let schemas = self.crd.into_iter().flat_map(Crd::versions).map(|it| &*it.schema).chain([self.schema]);
        let nodes = schemas.filter_map(|schema| schema.at(parent)).chain([object_meta()]);
        let known_names: Vec<_> = nodes.flat_map(Node::fields).map(|(name, _)| name).collect();
        let is_known = |key: &str| known_names.iter().any(|name| is_same_word(name, key));
        if is_known(&member.key) {
            return None;
        }

        let is_scalar =
            |sibling: &Member<'_>| matches!(sibling.value, Json::String(_) | Json::Number(_) | Json::Bool(_));
        let may_follow_value = may_lack_colon && self.manifest.at(parent)?.members().iter().any(is_scalar);
        match fused {
            Some((name, _)) if is_known(name) || !may_follow_value => Some(Slip::Fused),
            None if !member.bare && closest(&member.key, self.schema.at(parent)?.fields().map(|it| it.0)).is_some() => {
                None
            }
            _ => (member.bare || may_follow_value).then_some(Slip::Stray),
        }
    }
}
