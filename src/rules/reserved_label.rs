//! A deployer's tracking label on an object that an operator generated. The deployer finds no
//! such object in Git and deletes it, the operator writes it again, and so on for ever.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Case, Descriptor, Globs, Interest, Mode, Origin, Problem, Repair, Rule, Subject, cel};
use crate::json::{Json, Path, patch};
use crate::schema::{Catalog, builtin};

pub const RULE: Descriptor = Descriptor::new::<ReservedLabel>(
    "reserved-label",
    Mode::Patch,
    "A deployer's tracking label on an object that an operator generated",
)
.with_repair();

/// A JSON object from label to value. It has no timestamp, so that writing the label again
/// changes nothing and wakes no operator.
const REMOVED_LABELS: &str = "prunesafe.dev/removed-labels";
const APPLYSET_LABEL: &str = "applyset.kubernetes.io/part-of";
const ARGO_PROTECTION: [(&str, &str); 2] =
    [("argocd.argoproj.io/sync-options", "Prune=false"), ("argocd.argoproj.io/compare-options", "IgnoreExtraneous")];

/// Tools that apply what people wrote, and people's own consoles.
static KNOWN_DEPLOYERS: LazyLock<Writers> = LazyLock::new(|| Writers {
    users: Globs::of(&[
        "system:serviceaccount:*argocd-application-controller",
        "system:serviceaccount:*argocd-server",
        "system:serviceaccount:*:argocd-manager",
        "system:serviceaccount:*:kustomize-controller",
        "system:serviceaccount:*:helm-controller",
        "system:serviceaccount:*:velero",
        "system:serviceaccount:*:velero-server",
    ]),
    managers: Globs::of(&[
        "argocd",
        "argocd-controller",
        "argocd-application-controller",
        "argocd-server",
        "flux",
        "kustomize-controller",
        "helm-controller",
        "fleetagent",
        "helm",
        "helm?",
        "helm.exe",
        "helmfile",
        "kubectl*",
        "before-first-apply",
        "oc",
        "kapp",
        "kpt",
        "tanka",
        "werf",
        "timoni",
        "Terraform",
        "terraform*",
        "HashiCorp",
        "pulumi*",
        "velero*",
        "k10*",
        "Mozilla",
        "node-fetch",
        "k9s",
        "dashboard",
        "headlamp*",
        "rancher",
    ]),
});

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ReservedLabel {
    /// The labels by which deployers track what they own.
    labels: Vec<String>,
    /// `Kind` for the core group, else `group/Kind`.
    kinds: Vec<String>,
    /// Writers that are operators, even if they look like deployers or people.
    operators: Writers,
    /// Writers whose labels stay, besides the well-known deployers.
    deployers: Writers,
    /// `remove` takes the label off. `protect` keeps it and tells Argo CD not to prune.
    repair: Remedy,
    /// Operators that get `protect` whatever `repair` says, as they find their children by the label.
    protect_for: Writers,
}

impl Default for ReservedLabel {
    fn default() -> Self {
        Self {
            labels: ["app.kubernetes.io/instance", "argocd.argoproj.io/instance", APPLYSET_LABEL]
                .map(String::from)
                .into(),
            kinds: vec!["Secret".into()],
            operators: Writers::default(),
            deployers: Writers::default(),
            repair: Remedy::Remove,
            protect_for: Writers::default(),
        }
    }
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Writers {
    /// User name globs.
    users: Globs,
    /// Field manager globs.
    managers: Globs,
}

#[derive(PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Remedy {
    Remove,
    Protect,
}

/// Who put a label on an object, as far as we can tell.
struct Author<'a> {
    /// Known only for the write at hand.
    user: Option<&'a str>,
    managers: Vec<&'a str>,
}

impl Writers {
    fn include(&self, author: &Author<'_>) -> bool {
        author.user.is_some_and(|user| self.users.matches(user))
            || author.managers.iter().any(|name| self.managers.matches(name))
    }
}

impl Rule for ReservedLabel {
    fn judge(&self, case: &Case<'_>) -> Vec<Problem> {
        let subject = case.subject;
        if matches!(subject.origin, Origin::Release(_))
            || !self.kinds().any(|(group, kind)| subject.gvk.is(group, kind))
        {
            return Vec::new();
        }
        let labels = &subject.object["metadata"]["labels"];
        let judge = |label: &String| {
            let value = labels[label].as_str()?;
            let author = author(subject, label)?;
            if !self.is_operator(&author, subject) {
                return None;
            }
            // Argo CD's annotations mean nothing to kubectl.
            let protects =
                label != APPLYSET_LABEL && (self.repair == Remedy::Protect || self.protect_for.include(&author));
            let path = Path::of(&["metadata", "labels", label]);
            let problem = if protects { protection(&path, subject.object)? } else { removal(&path, label, value) };
            Some(problem.advisory_if(is_unchanged(subject, label)))
        };
        self.labels.iter().filter_map(judge).collect()
    }

    fn interests(&self, catalog: &Catalog) -> Vec<Interest> {
        let condition = format!(
            "has(object.metadata.labels) && {}.exists(label, label in object.metadata.labels)",
            cel(&self.labels)
        );
        let interest = |(group, kind)| match builtin::find_kind(group, kind) {
            Some(builtin) => Some(Interest::new(group, builtin.plural)),
            None => catalog.get(group, kind).map(|crd| Interest::in_kind(crd)),
        };
        self.kinds().filter_map(interest).map(|interest| interest.when(&condition)).collect()
    }
}

impl ReservedLabel {
    fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.kinds.iter().map(|kind| kind.split_once('/').unwrap_or(("", kind)))
    }

    fn is_operator(&self, author: &Author<'_>, subject: &Subject<'_>) -> bool {
        if self.operators.include(author) {
            return true;
        }
        if self.deployers.include(author) || KNOWN_DEPLOYERS.include(author) {
            return false;
        }
        let is_owned = !subject.object["metadata"]["ownerReferences"].items().is_empty();
        is_owned
            || author.user.is_none_or(|user| {
                user.starts_with("system:serviceaccount:") || user == "system:kube-controller-manager"
            })
    }
}

/// `None` if the label is somebody's whom we cannot see.
fn author<'a>(subject: &Subject<'a>, label: &str) -> Option<Author<'a>> {
    let entries = subject.object["metadata"]["managedFields"].items();
    let owns_label = |entry: &&Json<'_>| {
        entry["fieldsV1"].expanded()["f:metadata"]["f:labels"].get(&["f:", label].concat()).is_some()
    };
    let owners = || entries.iter().filter(owns_label).map(|entry| entry["manager"].text()).collect::<Vec<_>>();
    let Some(write) = subject.write() else {
        return Some(Author { user: None, managers: owners() }).filter(|author| !author.managers.is_empty());
    };
    let named = Some(write.field_manager).filter(|name| !name.is_empty());
    if !is_unchanged(subject, label) {
        // Without a named manager, the API server has recorded one from the user agent.
        let managers = match (named, entries) {
            (Some(name), _) => vec![name],
            (None, [only]) if write.old.is_none() => vec![only["manager"].text()],
            (None, _) => owners(),
        };
        return Some(Author { user: Some(write.user), managers });
    }
    // The label was there before, and is this writer's only if the writer can be its owner.
    let managers = owners();
    let is_writers = match named {
        Some(name) => entries.is_empty() || managers.contains(&name),
        None => {
            entries.iter().all(|entry| managers.contains(&entry["manager"].text()))
                || !managers.is_empty() && !subject.object["metadata"]["ownerReferences"].items().is_empty()
        }
    };
    is_writers.then(|| Author { user: Some(write.user), managers: managers.into_iter().chain(named).collect() })
}

fn is_unchanged(subject: &Subject<'_>, label: &str) -> bool {
    subject.old().is_some_and(|old| old["metadata"]["labels"][label] == subject.object["metadata"]["labels"][label])
}

fn problem(path: &Path<'_>, hint: &str, repair: Repair) -> Problem {
    let mut problem = Problem::new(path, String::new(), hint);
    problem.message = [&problem.path, " was set by an operator, so a deployer would prune the object."].concat();
    Problem { repair: Some(Repair { is_quiet: true, ..repair }), ..problem }
}

fn removal(path: &Path<'_>, label: &str, value: &str) -> Problem {
    let patch = vec![patch::remove(path)];
    let repair = Repair {
        summary: "It was moved to the annotation prunesafe.dev/removed-labels.",
        operations: patch.clone(),
        record: Some((REMOVED_LABELS, label.to_owned(), value.into())),
        ..Repair::default()
    };
    Problem {
        patch,
        ..problem(path, "Stop the operator from setting it, or have Argo CD track by annotation.", repair)
    }
}

/// `None` if the object is protected already.
fn protection(path: &Path<'_>, object: &Json<'_>) -> Option<Problem> {
    let add_option = |(annotation, option): (&str, &str)| {
        let present = object["metadata"]["annotations"][annotation].text();
        let options = present.split(',').map(str::trim).filter(|option| !option.is_empty());
        let value = options.clone().chain([option]).collect::<Vec<_>>().join(",");
        (!options.clone().any(|it| it == option))
            .then(|| patch::add(&Path::of(&["metadata", "annotations", annotation]), value))
    };
    let operations: Vec<_> = ARGO_PROTECTION.into_iter().filter_map(add_option).collect();
    let hint = "Have the operator set the annotations argocd.argoproj.io/sync-options: Prune=false and \
                argocd.argoproj.io/compare-options: IgnoreExtraneous.";
    let summary = "Argo CD was told not to prune it.";
    (!operations.is_empty()).then(|| problem(path, hint, Repair { summary, operations, ..Repair::default() }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::rules::testing::World;

    const OPERATOR: &str = "system:serviceaccount:ops:never-heard-of";
    const PATCHED: [&str; 1] = ["patch metadata.labels.app.kubernetes.io/instance"];
    const KEPT: [&str; 0] = [];

    fn secret(label_owner: &str) -> Value {
        let fields = json!({"f:metadata": {"f:labels": {"f:app.kubernetes.io/instance": {}}}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {
            "name": "s", "labels": {"app.kubernetes.io/instance": "shop"},
            "managedFields": [{"manager": label_owner, "fieldsV1": fields}],
        }})
    }

    #[test]
    fn the_writer_decides_whose_label_it_is() {
        for (user, manager, expected) in [
            (OPERATOR, "fabric8-kubernetes-client", &PATCHED[..]),
            ("system:serviceaccount:argocd:argocd-application-controller", "x", &KEPT),
            ("system:serviceaccount:ci:runner", "helm", &KEPT),
            ("system:serviceaccount:ci:runner", "kubectl-client-side-apply", &KEPT),
            ("system:serviceaccount:ci:runner", "terraform-provider-kubernetes_v2.38.0_x5", &KEPT),
            ("system:serviceaccount:flux-system:tenant", "kustomize-controller", &KEPT),
            ("someone@example.com", "curl", &KEPT),
        ] {
            assert_eq!(World::new("").by(user, "").create(&secret(manager)), expected, "{manager}");
            assert_eq!(World::new("").by(user, manager).create(&secret(manager)), expected, "{manager}");
        }
    }

    #[test]
    fn an_owner_is_enough_unless_a_deployer_writes() {
        let owned = |manager| {
            let mut secret = secret(manager);
            secret["metadata"]["ownerReferences"] = json!([{"kind": "Widget"}]);
            World::new("").by("admin", manager).create(&secret)
        };
        assert_eq!(owned("my-operator"), PATCHED);
        assert_eq!(owned("helm"), KEPT);
    }

    #[test]
    fn an_operators_edit_leaves_the_labels_of_others() {
        for manager in ["", "my-operator"] {
            let world = World::new("").by(OPERATOR, manager);
            let edit = |owner| {
                let mut edited = secret(owner);
                edited["metadata"]["managedFields"].as_array_mut().unwrap().push(json!({"manager": "my-operator"}));
                world.update(&secret(owner), &edited)
            };
            assert_eq!(edit("argocd-controller"), KEPT);
            assert_eq!(edit("somebodys-script"), KEPT);
            assert_eq!(edit("my-operator"), PATCHED);
        }
    }

    #[test]
    fn configured_writers_override_what_we_know() {
        let world = |options| World::new(&format!("rules: {{reserved-label: {options}}}")).by(OPERATOR, "");
        assert_eq!(world("{operators: {managers: [helm]}}").create(&secret("helm")), PATCHED);
        assert_eq!(world("{deployers: {users: ['*:ops:*']}}").create(&secret("x")), KEPT);
        assert_eq!(world("{labels: [other]}").create(&secret("x")), KEPT);
    }
}
