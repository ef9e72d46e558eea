//! `--crds`, which `serve`, `check` and `scan` share.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};

use crate::bundle::Bundle;
use crate::manifest::{self, files};
use crate::object::Gvk;
use crate::report::InputError;
use crate::schema::Crd;
use crate::schema::values::ValueRules;

/// Adds the CRDs in these files and folders to the bundle. Other kinds are skipped, so the user can give an operator's
/// whole install manifest. If two CRDs define the same kind, the later CRD wins.
pub fn load(paths: &[PathBuf], bundle: &mut Bundle) -> anyhow::Result<()> {
    for path in paths {
        let mut found = 0;
        for input in files::find(std::slice::from_ref(path)) {
            found += read(&input, bundle).with_context(|| format!("cannot read CRDs from {}", input.name))?;
        }
        ensure!(found > 0, "there is no CustomResourceDefinition in {}", path.display());
    }
    Ok(())
}

/// Reports the objects that were too costly to check against their CRD. There is one error for each reason.
pub fn refusals(bundle: &Bundle) -> Vec<InputError> {
    let mut errors = Vec::new();
    for crd in bundle.catalog.iter() {
        for (name, reason) in
            crd.versions().filter_map(|version| version.values.as_deref()).flat_map(ValueRules::refusals)
        {
            let message = format!("cannot check the values of {} \"{name}\", because {reason}", crd.kind);
            errors.push(InputError::new(&crd.name(), None, message));
        }
    }
    errors
}

fn read(input: &files::Input, bundle: &mut Bundle) -> anyhow::Result<usize> {
    let mut found = 0;
    for document in manifest::split(input.open().map_err(|reason| anyhow!(reason))?) {
        let document = document?;
        if !document.text.contains("CustomResourceDefinition") {
            continue;
        }
        for object in document.parse()?.iter().flat_map(manifest::objects).filter(|object| Gvk::of(object).is_crd()) {
            if input.discovered && Crd::is_patch(object) {
                continue;
            }
            let name = object.name();
            bundle.add_crd(object).with_context(|| format!("the CRD {name} at line {}", document.first_line))?;
            found += 1;
        }
    }
    Ok(found)
}
