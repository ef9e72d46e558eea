//! The generators of an ApplicationSet that need only the repository. Each gives sets of parameters.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use serde_json::{Value, json};

use super::deployers::Found;
use super::dialect::{Dialect, flattened};
use super::entries::entries_in;
use super::references::Address;
use super::{Obstacle, skipped};
use crate::check::repository::each_tree_in;
use crate::json::Json;
use crate::manifest;
use crate::object::labels::selects;

/// Large fleets have a few hundred Applications from one set.
const MAX_SETS: usize = 5000;

pub(super) struct Generators<'a> {
    pub set: &'a Found,
    pub dialect: Dialect,
    /// The files that parameters have been read from.
    pub read: Vec<PathBuf>,
}

impl Generators<'_> {
    pub fn run(&mut self, generator: &Json<'_>) -> Result<Vec<Value>, Obstacle> {
        let kind = generator
            .members()
            .iter()
            .find(|it| it.key != "selector")
            .ok_or_else(|| skipped("a generator is empty"))?;
        let mut sets = match (&*kind.key, kind.value["generators"].items()) {
            ("list", _) => {
                let embedded = manifest::parse_embedded(kind.value["elementsYaml"].text());
                let elements = kind.value["elements"].items().iter().chain(embedded.iter().flat_map(Json::items));
                elements.filter_map(Json::to_value).map(|element| self.dialect.parameters(element)).collect()
            }
            ("git", _) => self.git(&kind.value)?,
            ("matrix", [first, second]) => self.matrix(first, second)?,
            ("merge", [base, overrides @ ..]) => self.merge(base, overrides, &kind.value["mergeKeys"])?,
            (other, _) => {
                return Err(Obstacle::Skipped(format!("its {other} generator needs data from outside the repository")));
            }
        };
        if sets.len() > MAX_SETS {
            return Err(anyhow::anyhow!("a generator makes more than {MAX_SETS} Applications").into());
        }
        sets.retain(|set| selects(&generator["selector"], &Json::from(&flattened(set))));
        Ok(sets)
    }

    /// The second generator may use the parameters of the first.
    fn matrix(&mut self, first: &Json<'_>, second: &Json<'_>) -> Result<Vec<Value>, Obstacle> {
        let (outer, mut sets) = (self.run(first)?, Vec::new());
        for (parameters, second) in outer.iter().zip(self.dialect.fill_in_leniently(second, &outer)) {
            for mut set in self.run(&Json::from(&second))? {
                json_patch::merge(&mut set, parameters);
                sets.push(set);
            }
            if sets.len() > MAX_SETS {
                break;
            }
        }
        Ok(sets)
    }

    fn merge(&mut self, base: &Json<'_>, overrides: &[Json<'_>], keys: &Json<'_>) -> Result<Vec<Value>, Obstacle> {
        let key_of =
            |set: &Value| keys.items().iter().map(|key| flattened(set)[key.text()].clone()).collect::<Vec<_>>();
        let mut sets = self.run(base)?;
        for generator in overrides {
            for other in self.run(generator)? {
                sets.iter_mut()
                    .filter(|set| key_of(set) == key_of(&other))
                    .for_each(|set| json_patch::merge(set, &other));
            }
        }
        Ok(sets)
    }

    fn git(&mut self, git: &Json<'_>) -> Result<Vec<Value>, Obstacle> {
        let root = self.set.roots(Address::of_argo_cd(git)).into_iter().next();
        let root = root.ok_or_else(|| skipped("its git generator reads another repository"))?;
        let are_folders = !git["directories"].is_empty();
        let (mut wanted, mut excluded) = (globset::GlobSetBuilder::new(), globset::GlobSetBuilder::new());
        for item in git[if are_folders { "directories" } else { "files" }].items() {
            // For files, Argo CD uses `git ls-files`, where `*` also matches a slash.
            let glob = GlobBuilder::new(item["path"].text().trim_start_matches("./"))
                .literal_separator(are_folders)
                .build()?;
            if item["exclude"].is_true() { &mut excluded } else { &mut wanted }.add(glob);
        }
        let (wanted, excluded, mut sets) = (wanted.build()?, excluded.build()?, Vec::new());
        for path in entries_in(&root)?.iter().filter(|path| wanted.is_match(path) && !excluded.is_match(path)) {
            let (place, mut contents) = (root.join(path), Vec::new());
            if are_folders && place.is_dir() && !path.iter().any(|name| name.as_encoded_bytes().starts_with(b".")) {
                contents.push(json!({}));
            } else if !are_folders && place.is_file() {
                each_tree_in(&place, |tree| {
                    contents.extend(manifest::objects(tree).into_iter().filter_map(Json::to_value))
                })?;
                self.read.push(place);
            }
            for content in contents {
                let mut set = self.dialect.parameters(content);
                json_patch::merge(&mut set, &self.path_parameters(path, are_folders, git["pathParamPrefix"].text()));
                sets.push(set);
            }
        }
        if git["values"].is_empty() {
            return Ok(sets);
        }
        for (values, set) in self.dialect.fill_in(&git["values"], &sets.clone())?.into_iter().zip(&mut sets) {
            json_patch::merge(set, &self.dialect.parameters(json!({"values": values})));
        }
        Ok(sets)
    }

    fn path_parameters(&self, path: &Path, is_folder: bool, prefix: &str) -> Value {
        let folder =
            if is_folder { path } else { path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new(".")) };
        let name = |path: &Path| path.file_name().map_or(".".into(), |it| it.to_string_lossy().into_owned());
        let mut inner = json!({"basename": name(folder), "basenameNormalized": normalized(&name(folder))});
        if !is_folder {
            json_patch::merge(
                &mut inner,
                &json!({"filename": name(path), "filenameNormalized": normalized(&name(path))}),
            );
        }
        let (text, segments) = (folder.to_string_lossy(), folder.iter().map(|it| it.to_string_lossy()));
        let mut all = json!({"path": inner});
        if self.dialect == Dialect::Go {
            json_patch::merge(&mut all, &json!({"path": {"path": text, "segments": segments.collect::<Vec<_>>()}}));
        } else {
            all = flattened(&all);
            all["path"] = json!(text);
            segments.enumerate().for_each(|(index, segment)| all[format!("path[{index}]")] = json!(segment));
        }
        if prefix.is_empty() { all } else { self.dialect.parameters(json!({prefix: all})) }
    }
}

fn normalized(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.trim_matches(['-', '.']).into()
}
