//! `--protect`: annotates the operators' objects that Argo CD would prune.

use std::collections::HashSet;
use std::fmt;

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::Scanner;
use crate::bundle::Bundle;
use crate::cluster::api::{Api, Collection, View};
use crate::engine::{Finding, Policy, Subject};
use crate::gitops::argo_cd::protecting_annotations;
use crate::json::{Json, Path, patch};
use crate::object::Gvk;
use crate::text::{counted, printable};

/// How often to try the patch. The object's operator may be writing to the object at the same time.
const MAX_TRIES: usize = 10;

/// An object that Argo CD would prune.
pub(super) struct Exposed {
    group: String,
    version: String,
    kind: String,
    plural: String,
    namespace: String,
    name: String,
    /// The rule and the path of each finding that the annotations fix.
    paths: Vec<(&'static str, String)>,
    /// A write through this version would erase stored fields.
    is_unwritable: bool,
}

impl Exposed {
    pub fn of(
        subject: &Subject<'_>,
        plural: &str,
        findings: &[Finding],
        policy: &Policy,
        world: &Bundle,
    ) -> Option<Self> {
        let settled = findings.iter().filter(|it| policy.is_settled_by_protection(it, subject.object, &world.argo_cd));
        let paths: Vec<_> = settled.map(|finding| (finding.rule, finding.path.clone())).collect();
        let Gvk { group, version, kind } = subject.gvk;
        (!paths.is_empty()).then(|| {
            let is_unwritable = world.catalog.get(group, kind).is_some_and(|crd| crd.complete_view().is_none());
            let [group, version, kind, plural, namespace, name] =
                [group, version, kind, plural, subject.namespace, subject.name].map(String::from);
            Self { group, version, kind, plural, namespace, name, paths, is_unwritable }
        })
    }

    /// Annotates the object. Each try reads the object again, so that an option added in the meantime is not overwritten.
    async fn protect(&self, api: &Api) -> anyhow::Result<()> {
        if self.is_unwritable {
            bail!("every version that its CRD serves would erase stored fields");
        }
        let object =
            Collection::new(&self.group, &self.version, &self.plural).within(&self.namespace).named(&self.name);
        for _ in 0..MAX_TRIES {
            let read = api.read(&object, View::Metadata).await.map_err(|error| anyhow!(error.without_values()))?;
            let Some(text) = read else { return Ok(()) };
            let live = Json::parse(&text)?;
            match api.patch(&object, &annotating(&live)).await {
                // A `test` operation in the patch has failed, so try again.
                Err(error) if error.code() == Some(422) => {}
                outcome => return outcome.map_err(|error| anyhow!(error.without_values())),
            }
        }
        bail!(
            "the update of its annotations has failed {MAX_TRIES} times in a row. Somebody else may be changing the annotations"
        )
    }
}

/// Builds the patch that adds the annotations. It applies only if those annotations are unchanged since they were read. A
/// test of the resourceVersion would lose every race with a busy operator.
fn annotating(live: &Json<'_>) -> json_patch::Patch {
    let (path, had_none) = (Path::of(&["metadata", "annotations"]), live.annotations().is_null());
    let mut steps = Vec::new();
    if had_none {
        steps.extend([patch::test(&path, Value::Null), patch::add(&path, json!({}))]);
    }
    for (key, options) in protecting_annotations(live) {
        steps.push(patch::test(&path.key(key), live.annotations()[key].as_str()));
        steps.push(patch::add(&path.key(key), options));
    }
    json_patch::Patch(steps)
}

impl fmt::Display for Exposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        f.write_str(&printable(&format!("{} {}{slash}{}", self.kind, self.namespace, self.name)))
    }
}

impl Scanner<'_> {
    /// Shows the plan to `agrees`, and protects the objects if it returns `true`. The findings that this fixes are removed
    /// from the report.
    pub async fn protect(&mut self, agrees: impl FnOnce(&str) -> bool) {
        let exposed = std::mem::take(&mut self.notes.exposed);
        if exposed.is_empty() {
            self.report.summary.notices.insert("No object needs protection from Argo CD.".into());
            return;
        }
        if !agrees(&plan(&exposed)) {
            return self.report.add_cluster_error("nothing was protected: answer yes, or give --yes");
        }
        let (mut settled, mut count) = (HashSet::new(), 0);
        for object @ Exposed { group, version, kind, namespace, name, paths, .. } in &exposed {
            match object.protect(self.api).await {
                Ok(()) => {
                    let api_version = Gvk { group, version, kind }.api_version();
                    settled.extend(paths.iter().map(|(rule, path)| {
                        (*rule, api_version.clone(), [kind, namespace, name, path].map(String::clone))
                    }));
                    count += 1;
                }
                Err(error) => self.report.add_cluster_error(format!("{object} could not be protected: {error}")),
            }
        }
        self.report.retain(|scanned| {
            let Finding { rule, api_version, kind, namespace, name, path, .. } = &scanned.finding;
            !settled.contains(&(*rule, api_version.clone(), [kind, namespace, name, path].map(String::clone)))
        });
        self.report.summary.notices.insert(format!("Protected {} from Argo CD.", counted(count, "object")));
    }
}

fn plan(exposed: &[Exposed]) -> String {
    let mut lines =
        vec![format!("Argo CD may prune {} that operators have created:", counted(exposed.len(), "object"))];
    lines.extend(exposed.iter().map(|object| format!("  {object}")));
    lines.push("Each object will get these annotations. Existing options in the annotations are kept:".into());
    lines.extend(protecting_annotations(&Json::Null).iter().map(|(key, options)| format!("  {key}: {options}")));
    lines.join("\n")
}
