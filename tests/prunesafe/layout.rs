//! Holds the source to the order of imports that `docs/architecture.md` gives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::*;

/// Each module with the number of its row in the table.
fn rows() -> BTreeMap<String, usize> {
    let page = read("docs/architecture.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| `")).take_while(|line| line.starts_with('|'));
    let modules_in =
        |row: &str| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(String::from).collect::<Vec<_>>();
    table
        .enumerate()
        .flat_map(|(number, row)| modules_in(row).into_iter().map(move |module| (module, number)))
        .collect()
}

/// The modules that a file or a folder names, outside its tests.
fn imports(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| imports(&entry.unwrap().path())).collect();
    }
    if ["tests.rs", "testing.rs", "properties.rs"].iter().any(|name| path.ends_with(name)) {
        return BTreeSet::new();
    }
    let text = read(path);
    let code =
        text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    paths.map(|rest| rest.chars().take_while(|it| it.is_ascii_alphanumeric() || *it == '_').collect()).collect()
}

#[test]
fn a_module_imports_only_those_above_it() {
    let (rows, mut modules) = (rows(), BTreeSet::new());
    for path in Path::new("src").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if ["lib", "main"].contains(&module.as_str()) {
            continue;
        }
        for import in imports(&path).iter().filter(|import| **import != module) {
            assert!(
                rows.get(import).is_some_and(|row| Some(row) < rows.get(&module)),
                "{module} imports crate::{import}"
            );
        }
        modules.insert(module);
    }
    assert_eq!(modules, rows.into_keys().collect());
}
