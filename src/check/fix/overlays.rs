//! Tells whether a fix could change more in a kustomization's output than the field that it corrects.
//!
//! In case of doubt the answer is yes. Such a fix is not applied, but is still suggested to the user.

use json_patch::PatchOperation;
use json_patch::jsonptr::Pointer;

use crate::check::repository::{Reference, Touch, from_working_folder, leaves};
use crate::engine::Lookup;
use crate::json::{Json, Step};
use crate::object::Gvk;
use crate::schema::builtin;

/// Why the fix must not be made, in words that follow "because".
pub(super) fn conflict(fix: &Fix<'_>, references: &[Reference], lookup: &dyn Lookup) -> Option<String> {
    // The name in a patch may differ from the name of the object that it patches. Also, one patch may rename an object
    // before the next patch selects it.
    let has = |touch: Touch| references.iter().any(|reference| reference.touches.contains(&touch));
    let is_any_kind = has(Touch::field(&["kind"]));
    let is_any_name = has(Touch::Patch) || has(Touch::field(&["metadata", "name"]));
    let culprit = references.iter().find(|Reference { selector, touches, .. }| {
        let [before, after] = [fix.before, fix.after].map(|gvk| selector.takes_type(gvk));
        let is_disturbed = || touches.iter().any(|touch| fix.disturbs(touch) || fix.strands(touch, lookup));
        (is_any_name || selector.may_take_name(fix.name))
            && (before != after || (before || is_any_kind) && is_disturbed() || is_any_kind && fix.before != fix.after)
    })?;
    Some(format!("the fix could change what {} does: edit both files by hand", from_working_folder(&culprit.source)))
}

/// What a patch does to an object.
pub(super) struct Fix<'a> {
    name: &'a str,
    before: Gvk<'a>,
    after: Gvk<'a>,
    /// The fields that the fix removes, moves away or gives another value.
    taken: Vec<Vec<String>>,
    /// Each scalar or empty value that has moved, with its place before and after.
    moved: Vec<Leaf<'a>>,
}

struct Leaf<'a> {
    from: Vec<String>,
    to: Vec<String>,
    value: &'a Json<'a>,
}

impl<'a> Fix<'a> {
    pub(super) fn new(object: &'a Json<'a>, patch: &'a [PatchOperation]) -> Self {
        let gvk = Gvk::of(object);
        let mut fix = Self { name: object.name(), before: gvk, after: gvk, taken: Vec::new(), moved: Vec::new() };
        for operation in patch {
            match operation {
                PatchOperation::Add(_) => {}
                PatchOperation::Move(step) => {
                    fix.taken.push(steps(&step.from));
                    let value = object.pointed_at(&step.from).unwrap_or(&Json::Null);
                    for (inner, value) in leaves(value) {
                        let [from, to] = [&step.from, &step.path].map(|place| [steps(place), inner.clone()].concat());
                        fix.moved.push(Leaf { from, to, value });
                    }
                }
                PatchOperation::Replace(replace) if replace.path == "/apiVersion" => {
                    let api_version = replace.value.as_str().unwrap_or_default();
                    (fix.after.group, fix.after.version) = api_version.split_once('/').unwrap_or(("", api_version));
                    fix.taken.push(steps(&replace.path));
                }
                other => fix.taken.push(steps(other.path())),
            }
        }
        fix
    }

    fn disturbs(&self, touch: &Touch) -> bool {
        // kustomize knows how a built-in kind's lists merge and where its selectors are, but only in the right version.
        if self.before != self.after && builtin::find(self.after).is_some() {
            return true;
        }
        let mut leaves = self.moved.iter();
        let is_taken = |path| self.taken.iter().any(|taken| overlap(taken, path));
        match touch {
            Touch::Field(path) => {
                is_taken(path) || leaves.any(|leaf| overlap(&leaf.to, path) || shares_list(&leaf.to, path))
            }
            Touch::InBase(path) => self.taken.iter().any(|taken| path.len() >= taken.len() && overlap(taken, path)),
            Touch::Key(key) => leaves.any(|leaf| leaf.from.contains(key) || leaf.to.contains(key)),
            Touch::Text(text) => leaves.any(|leaf| leaf.value.text() == text),
            Touch::Part(part) => leaves.any(|leaf| leaf.value.text().contains(part)),
            Touch::ObjectNames => leaves.any(|leaf| may_name_object(&leaf.from) || may_name_object(&leaf.to)),
            // The file is a patch. kustomize finds the patch's object by its API version, and a null in a patch deletes
            // a field.
            Touch::Patch => self.before != self.after || leaves.any(|leaf| leaf.value.is_null()),
        }
    }

    /// Whether `touch` is a field that would be dropped in the API version that the fix changes to.
    fn strands(&self, touch: &Touch, lookup: &dyn Lookup) -> bool {
        let Touch::Field(path) = touch else { return false };
        let path: Vec<_> =
            path.iter().map(|step| if matches!(&**step, "*" | "-") { Step::Each } else { Step::Key(step) }).collect();
        let has_it =
            |gvk: Gvk<'_>| Some(lookup.crd(gvk.group, gvk.kind)?.version(gvk.version)?.schema.at(&path).is_some());
        self.before != self.after && has_it(self.before) != Some(false) && has_it(self.after) == Some(false)
    }
}

fn steps(pointer: &Pointer) -> Vec<String> {
    pointer.tokens().map(|token| token.decoded().into_owned()).collect()
}

/// Whether one field is the other, or lies inside it.
fn overlap(a: &[String], b: &[String]) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b || a == "*" || b == "*")
}

/// Whether the leaf is in a list that the fix moves as a whole, and `field` is in the same list. Before the fix, a
/// patch of `field` only adds a list. After the fix, that patch may replace the moved list.
fn shares_list(leaf: &[String], field: &[String]) -> bool {
    leaf.iter().position(|step| step == "*").is_some_and(|list| overlap(&leaf[..list], field))
}

/// Whether the field may name another object. The `name` of a list item usually names only the item itself, as for a
/// container or a variable.
fn may_name_object(path: &[String]) -> bool {
    match path {
        [.., list, item, key] if key == "name" && (item == "*" || item.parse::<usize>().is_ok()) => {
            list.ends_with("ecrets") || list.ends_with("Refs") || list == "subjects"
        }
        [.., key] => key == "name" || key.ends_with("Name") || path.iter().any(|step| step == "resourceNames"),
        [] => false,
    }
}
