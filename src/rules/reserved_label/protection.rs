//! The annotations that stop Argo CD from pruning an object that has Argo CD's tracking label.

use crate::engine::{Problem, Repair, cel};
use crate::gitops::argo_cd::{PROTECTION, protecting_annotations};
use crate::json::{Json, Path, patch};

/// CEL that is true for an object which has all the protecting annotations.
pub fn is_protected_in_cel() -> String {
    let mut terms = vec!["has(object.metadata.annotations)".to_owned()];
    for (annotation, options) in PROTECTION {
        let key = cel(annotation);
        terms.push(format!("{key} in object.metadata.annotations"));
        terms.extend(
            options.iter().map(|option| format!("object.metadata.annotations[{key}].contains({})", cel(option))),
        );
    }
    terms.join(" && ")
}

pub fn is_protected(object: &Json<'_>) -> bool {
    protecting_annotations(object).is_empty()
}

/// The problem whose repair adds Argo CD's protecting annotations. `None` if the object is protected already.
pub fn protection(path: &Path<'_>, object: &Json<'_>) -> Option<Problem> {
    let annotations = protecting_annotations(object).into_iter();
    let operations: Vec<_> = annotations.map(|(key, options)| patch::add(&Path::annotation(key), options)).collect();
    if operations.is_empty() {
        return None;
    }
    let repair = Repair {
        summary: "Argo CD was told not to prune the object.",
        is_quiet: true,
        operations,
        ..Repair::default()
    };
    let hint = "Configure the operator to set the annotations argocd.argoproj.io/sync-options: Prune=false,Delete=false and \
                argocd.argoproj.io/compare-options: IgnoreExtraneous.";
    Some(Problem { repair: Some(repair), ..Problem::new(path, String::new(), hint) })
}
