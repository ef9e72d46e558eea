//! The fields of an object in which its deployer has been told to ignore differences.

use json_patch::jsonptr::PointerBuf;

use super::Selector;
use crate::globs::Globs;
use crate::json::{Json, Path, jq};
use crate::object::{ObjectRef, managed_fields};

#[derive(Default)]
pub struct IgnoredFields {
    /// The manifest and the object have separate lists, since a jq expression may select different list indexes in
    /// each.
    in_manifest: Vec<PointerBuf>,
    in_object: Vec<PointerBuf>,
    managers: Vec<String>,
    /// A jq expression could not be evaluated, so there may be more ignored fields.
    pub is_incomplete: bool,
}

impl IgnoredFields {
    /// Reads entries in the form of an Application's `ignoreDifferences`.
    pub fn by_argo_cd(entries: &Json<'_>, id: ObjectRef<'_>, manifest: &Json<'_>, object: &Json<'_>) -> Self {
        let mut ignored = Self::default();
        for entry in entries.items().iter().filter(|entry| argo_cd_selects(entry, id)) {
            ignored.add_pointers(&entry["jsonPointers"]);
            ignored.managers.extend(entry["managedFieldsManagers"].items().iter().map(|it| it.text().to_owned()));
            for expression in entry["jqPathExpressions"].items().iter().map(Json::text) {
                match (jq::paths(expression, manifest), jq::paths(expression, object)) {
                    (Some(in_manifest), Some(in_object)) => {
                        ignored.in_manifest.extend(in_manifest);
                        ignored.in_object.extend(in_object);
                    }
                    _ => ignored.is_incomplete = true,
                }
            }
        }
        ignored
    }

    /// Reads a Kustomization's `ignore`, or a HelmRelease's `driftDetection.ignore`.
    pub fn by_flux(entries: &Json<'_>, id: ObjectRef<'_>) -> Self {
        let mut ignored = Self::default();
        for entry in entries.items().iter().filter(|entry| Selector::from_target(&entry["target"]).takes(id)) {
            ignored.add_pointers(&entry["paths"]);
        }
        ignored
    }

    pub fn everything() -> Self {
        Self { in_manifest: vec![PointerBuf::root()], ..Self::default() }
    }

    fn add_pointers(&mut self, pointers: &Json<'_>) {
        for pointer in pointers.items().iter().filter_map(|pointer| PointerBuf::parse(pointer.text()).ok()) {
            self.in_manifest.push(pointer.clone());
            self.in_object.push(pointer);
        }
    }

    /// Whether a field is ignored. The field is at `path` in the manifest, and at `place` in the object.
    pub fn cover(&self, path: &Path<'_>, place: &Path<'_>, object: &Json<'_>) -> bool {
        let is_below =
            |path: &Path<'_>, ignored: &[PointerBuf]| ignored.iter().any(|it| path.pointer().starts_with(it));
        is_below(path, &self.in_manifest)
            || is_below(place, &self.in_object)
            || managed_fields::owners(object, place).any(|entry| self.managers.iter().any(|it| it == entry.manager()))
    }
}

fn argo_cd_selects(entry: &Json<'_>, id: ObjectRef<'_>) -> bool {
    Globs::of(&[entry["group"].text()]).matches(id.gvk.group)
        && Globs::of(&[entry["kind"].text()]).matches(id.gvk.kind)
        && ["", id.name].contains(&entry["name"].text())
        && ["", id.namespace].contains(&entry["namespace"].text())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;
    use crate::object::Gvk;

    #[test]
    fn an_entry_covers_the_fields_that_it_names_in_the_objects_that_it_selects() {
        let id =
            ObjectRef { gvk: Gvk { group: "apps", version: "v1", kind: "Deployment" }, namespace: "a", name: "web" };
        let manifest = yaml("list: [{name: app, v: 1}]");
        let object = yaml(
            "{list: [{name: sidecar}, {name: app, v: 2}], metadata: {managedFields: [{manager: m, fieldsV1: {f:list: {}}}]}}",
        );
        let [path, place] = [0, 1].map(|index| Path::of(&["list"]).index(index).key("v"));
        for (entries, expected) in [
            ("[{group: apps, kind: Deployment, jsonPointers: [/list]}]", true),
            ("[{kind: Deployment, jsonPointers: [/list]}]", false),
            ("[{group: '*', kind: '*', name: other, jsonPointers: [/list]}]", false),
            ("[{group: '*', kind: '*', managedFieldsManagers: [m]}]", true),
            (r#"[{group: '*', kind: '*', jqPathExpressions: ['.list[] | select(.name == "app")']}]"#, true),
            (r#"[{group: '*', kind: '*', jqPathExpressions: ['.list[] | select(.name == "sidecar")']}]"#, false),
        ] {
            let ignored = IgnoredFields::by_argo_cd(&yaml(entries), id, &manifest, &object);
            assert_eq!(ignored.cover(&path, &place, &object), expected, "{entries}");
        }
        for (entries, expected) in [
            ("[{paths: [/list]}]", true),
            ("[{paths: [/list], target: {kind: Deployment|StatefulSet}}]", true),
            ("[{paths: [/list], target: {name: we}}]", false),
            ("[{paths: [/list], target: {namespace: b}}]", false),
            ("[{paths: [/list], target: {name: '\\Qweb\\E'}}]", true),
        ] {
            assert_eq!(IgnoredFields::by_flux(&yaml(entries), id).cover(&path, &place, &object), expected, "{entries}");
        }
    }
}
