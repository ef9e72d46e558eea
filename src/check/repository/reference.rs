//! The fields that a kustomization reads or writes in the objects that it includes. A fix must not change these fields.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use json_patch::jsonptr::Pointer;

use super::{each_tree_in, identity};
use crate::gitops::Selector;
use crate::json::{Json, Step};
use crate::manifest::{self, has_directive, parse_embedded};

/// One patch, replacement or other setting.
#[derive(Clone)]
pub struct Reference {
    /// The file in which the setting is written.
    pub source: Arc<PathBuf>,
    pub selector: Selector,
    pub touches: Vec<Touch>,
}

/// Fields of the selected objects.
#[derive(Clone, PartialEq)]
pub enum Touch {
    /// This field and everything inside it. `*` is any item of a list.
    Field(Vec<String>),
    /// A base has this field, so a patch of that base must keep the same spelling.
    InBase(Vec<String>),
    /// Every field with this key, at any depth.
    Key(String),
    /// Every field whose value is this text.
    Text(String),
    /// Every field whose value contains this text.
    Part(String),
    /// Every field that may name another object.
    ObjectNames,
    /// The file is itself a patch.
    Patch,
}

impl Touch {
    pub const EVERYTHING: Self = Self::Field(Vec::new());

    pub fn field(path: &[&str]) -> Self {
        Self::Field(path.iter().map(|&step| step.into()).collect())
    }
}

/// Collects the references of one kustomization.
pub(super) struct ReferenceCollector<'a> {
    folder: &'a Path,
    source: Arc<PathBuf>,
    pub references: Vec<Reference>,
    pub patch_files: Vec<PathBuf>,
    /// The objects that the kustomization patches, or replaces values in.
    pub changed: BTreeSet<Selector>,
}

impl<'a> ReferenceCollector<'a> {
    pub fn new(file: &Path, folder: &'a Path) -> Self {
        let (references, patch_files, changed) = Default::default();
        Self { folder, source: file.to_owned().into(), references, patch_files, changed }
    }

    pub fn kustomization(&mut self, tree: &Json<'_>) {
        let items = |keys: &'static [&str]| keys.iter().flat_map(|key| tree[key].items());
        for patch in items(&["patches", "patchesJson6902", "patchesStrategicMerge"]) {
            self.patch(patch.get("path").or_else(|| patch.get("patch")).unwrap_or(patch), patch);
        }
        items(&["replacements"]).for_each(|replacement| self.replacement(replacement));
        for var in items(&["vars"]) {
            let path = var["fieldref"]["fieldpath"].as_str().or(var["fieldref"]["fieldPath"].as_str());
            self.select(&var["objref"], vec![dotted(path.unwrap_or("metadata.name"))]);
        }
        for transformer in items(&["transformers"]) {
            self.changed.insert(Selector::default());
            self.each_tree(transformer, Self::transformer);
        }
        self.field_specs(&tree["labels"]);
        self.add_for_all(built_in_touches(tree));
    }

    /// Reads the settings that kustomize passes up to the including kustomization. These settings also apply to
    /// everything else that the including kustomization includes.
    pub fn handed_up(&mut self, tree: &Json<'_>) {
        let items = |keys: &'static [&str]| keys.iter().flat_map(|key| tree[key].items());
        for field_specs in items(&["configurations"]) {
            self.each_tree(field_specs, Self::field_specs);
        }
        // `openapi` and `crds` say, for each API version, how lists merge and which fields are names.
        if tree["openapi"].get("path").is_some() || !tree["crds"].is_empty() {
            self.add_for_all(vec![Touch::field(&["apiVersion"]), Touch::ObjectNames]);
        }
        // When an object is generated or renamed, kustomize writes its new name into the fields that refer to the
        // object.
        for generator in items(&["generators"]) {
            self.each_tree(generator, |reader, tree| {
                reader.add_for_all(vec![Touch::Text(tree.name().into())]);
            });
        }
        let generated =
            items(&["configMapGenerator", "secretGenerator"]).map(|it| Touch::Text(it["name"].text().into()));
        let variables = items(&["vars"]).map(|var| Touch::Part(format!("$({})", var["name"].text())));
        let renames = !tree["namePrefix"].is_empty() || !tree["nameSuffix"].is_empty();
        self.add_for_all(generated.chain(variables).chain(renames.then_some(Touch::ObjectNames)).collect());
    }

    /// Reads a file that the kustomization patches.
    pub fn base(&mut self, file: &Path) {
        self.source = Arc::new(file.to_owned());
        // Ignore an unreadable base: kustomize cannot build with it either.
        _ = each_tree_in(file, |tree| {
            for object in manifest::objects(tree) {
                self.add(Selector::from_object(object), merged_fields(object).into_iter().map(Touch::InBase).collect());
            }
        });
    }

    fn add_for_all(&mut self, touches: Vec<Touch>) {
        self.add(Selector::default(), touches);
    }

    fn add(&mut self, selector: Selector, touches: Vec<Touch>) {
        self.references.push(Reference { source: self.source.clone(), selector, touches });
    }

    fn select(&mut self, target: &Json<'_>, touches: Vec<Touch>) {
        self.add(Selector::from_target(target), touches);
        // A fix to a field that the target selects by would change which objects are selected.
        let by = [("namespace", "namespace"), ("labelSelector", "labels"), ("annotationSelector", "annotations")];
        let used = by.into_iter().filter(|(key, _)| !target[key].is_empty());
        self.add(Selector::from_target(target), used.map(|(_, field)| Touch::field(&["metadata", field])).collect());
    }

    /// Reads a setting that is given as a file name, as YAML text, or inline. An unreadable setting may touch any
    /// field.
    fn each_tree(&mut self, given: &Json<'_>, mut read: impl FnMut(&mut Self, &Json<'_>)) {
        let Some(text) = given.as_str() else { return read(self, given) };
        let (file, outer) = (self.folder.join(text), self.source.clone());
        let is_read = if file.is_file() {
            self.source = Arc::new(identity(&file));
            each_tree_in(&file, |tree| read(self, tree)).is_ok()
        } else {
            let trees = parse_embedded(text);
            for tree in &trees {
                read(self, tree);
            }
            trees.iter().any(|tree| tree.as_str().is_none())
        };
        if !is_read {
            self.changed.insert(Selector::default());
            self.add_for_all(vec![Touch::EVERYTHING]);
        }
        self.source = outer;
    }

    fn patch(&mut self, content: &Json<'_>, settings: &Json<'_>) {
        let (target, file) = (settings.get("target"), self.folder.join(content.text()));
        self.patch_files.extend(file.is_file().then(|| identity(&file)));
        self.each_tree(content, |reader, tree| {
            reader.changed.insert(target.map_or_else(|| Selector::from_object(tree), Selector::from_target));
            if let (Json::Array(operations), Some(target)) = (tree, target) {
                let pointers = operations.iter().flat_map(|it| [&it["path"], &it["from"]]).filter_map(Json::as_str);
                return reader.select(target, pointers.map(pointed).collect());
            }
            for object in manifest::objects(tree) {
                let mut touches: Vec<_> = merged_fields(object).into_iter().map(Touch::Field).collect();
                let allows = |option| settings["options"][option].is_true();
                touches.extend(allows("allowNameChange").then(|| Touch::field(&["metadata", "name"])));
                touches.extend(allows("allowKindChange").then(|| Touch::field(&["kind"])));
                if let Some(target) = target {
                    reader.select(target, touches);
                } else {
                    touches.push(Touch::field(&["metadata", "namespace"]));
                    reader.add(Selector::from_object(object), touches);
                }
            }
        });
    }

    fn replacement(&mut self, given: &Json<'_>) {
        self.each_tree(given.get("path").unwrap_or(given), |reader, tree| {
            for replacement in if tree.is_object() { std::slice::from_ref(tree) } else { tree.items() } {
                if let Some(source) = replacement.get("source") {
                    reader.select(source, vec![dotted(source["fieldPath"].as_str().unwrap_or("metadata.name"))]);
                }
                for target in replacement["targets"].items() {
                    let paths = target["fieldPaths"].items().iter().map(Json::text);
                    let default = target["fieldPaths"].is_empty().then_some("metadata.name");
                    reader.changed.insert(Selector::from_target(&target["select"]));
                    reader.select(&target["select"], paths.chain(default).map(dotted).collect());
                    target["reject"].items().iter().for_each(|rejected| reader.select(rejected, Vec::new()));
                }
            }
        });
    }

    fn transformer(&mut self, tree: &Json<'_>) {
        match (tree["apiVersion"].text(), tree["kind"].text()) {
            ("builtin", "PatchTransformer" | "PatchJson6902Transformer" | "PatchStrategicMergeTransformer") => {
                let single = ["path", "patch", "patches", "jsonOp"].into_iter().filter_map(|key| tree.get(key));
                single.chain(tree["paths"].items()).for_each(|content| self.patch(content, tree));
            }
            ("builtin", "ReplacementTransformer") => {
                tree["replacements"].items().iter().for_each(|replacement| self.replacement(replacement));
            }
            ("builtin", "LabelTransformer" | "AnnotationsTransformer" | "ReplicaCountTransformer") => {
                self.field_specs(tree)
            }
            _ => self.add_for_all(vec![Touch::EVERYTHING]),
        }
    }

    /// Reads each field spec (`{kind, version, path}`) at any depth. In a name reference, the map that holds the specs
    /// gives the type of the referenced object.
    fn field_specs(&mut self, tree: &Json<'_>) {
        if let Some(path) = tree["path"].as_str() {
            let path = path.replace("[]", "").replace(r"\/", "\0");
            let mut steps = path.split('/').filter(|step| !step.is_empty()).map(|step| step.replace('\0', "/"));
            // A field spec does not say where its path goes through a list, so match its last key at any depth.
            self.add(Selector::from_target(tree), steps.next_back().into_iter().map(Touch::Key).collect());
        } else if tree.get("fieldSpecs").is_some() && tree.get("apiVersion").is_none() {
            self.add(Selector::from_target(tree), Vec::new());
        }
        tree.children().for_each(|it| self.field_specs(it));
    }
}

/// What the settings for images, labels and the like may change, in any kind.
fn built_in_touches(tree: &Json<'_>) -> Vec<Touch> {
    let is_set = |keys: &[&str]| keys.iter().any(|key| !tree[key].is_empty());
    let labels = tree["labels"].items();
    let mut keys = Vec::from_iter(is_set(&["replicas"]).then_some("replicas"));
    keys.extend(is_set(&["images", "imageTags"]).then_some("image"));
    keys.extend(is_set(&["namespace", "targetNamespace"]).then_some("namespace"));
    if is_set(&["commonLabels"]) || labels.iter().any(|it| it["includeSelectors"].is_true()) {
        keys.extend(["matchLabels", "selector"]);
    }
    let pairs = labels.iter().map(|it| &it["pairs"]).chain([&tree["commonLabels"], &tree["commonAnnotations"]]);
    keys.extend(pairs.flat_map(Json::members).map(|member| &*member.key));
    keys.into_iter().map(|key| Touch::Key(key.into())).collect()
}

/// The fields that a strategic merge patch sets, except the fields that identify its object.
fn merged_fields(patch: &Json<'_>) -> Vec<Vec<String>> {
    let mut found: Vec<_> = leaves(patch).into_iter().map(|(path, _)| path).collect();
    let identity: [&[&str]; 4] = [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];
    found.retain(|path| !identity.iter().any(|field| path == field));
    found
}

/// Each scalar or empty value, and each map that a directive merges as a whole, with its path as in a [`Touch`].
pub fn leaves<'a>(value: &'a Json<'a>) -> Vec<(Vec<String>, &'a Json<'a>)> {
    let is_leaf = |value: &Json<'_>| value.children().next().is_none() || has_directive(value);
    if is_leaf(value) {
        return vec![(Vec::new(), value)];
    }
    let mut found = Vec::new();
    value.walk(|path, child| {
        let steps = path.iter().map(|step| if let Step::Key(key) = step { key } else { "*" });
        found.extend(is_leaf(child).then(|| (steps.map(String::from).collect(), child)));
        !is_leaf(child)
    });
    found
}

/// The field that a JSON patch points at. An earlier patch may have shifted a list's items, so an index means any item.
fn pointed(pointer: &str) -> Touch {
    let Ok(pointer) = Pointer::parse(pointer) else { return Touch::EVERYTHING };
    Touch::Field(pointer.tokens().map(|token| any_item(&token.decoded())).collect())
}

/// The field of a replacement or a var: `spec.containers.[name=app].image`, or `spec.ports[0].port`.
fn dotted(path: &str) -> Touch {
    let mut steps = Vec::new();
    let path = path.replace(r"\.", "\0");
    for (index, part) in path.split(['[', ']']).enumerate() {
        if index % 2 == 0 {
            steps
                .extend(part.split('.').filter(|step| !step.is_empty()).map(|step| any_item(&step.replace('\0', "."))));
        } else if part.contains('=') {
            // The item is selected by one of its fields. That field matters as much as the rest of the path, so cover
            // the whole item.
            steps.push("*".into());
            break;
        } else {
            steps.push(any_item(part));
        }
    }
    Touch::Field(steps)
}

fn any_item(step: &str) -> String {
    if step.parse::<usize>().is_ok() { "*" } else { step }.into()
}
