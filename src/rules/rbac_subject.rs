//! A ServiceAccount subject whose namespace is invalid or out of date. The binding then grants nothing, or grants its
//! rights to whoever later owns that name.
//!
//! There is no repair: prunesafe never changes who holds a privilege.

use crate::engine::{
    Context, Descriptor, Fix, Form, Installed, Interest, Mode, Operations, Origin, Problem, Rule, Subject,
};
use crate::json::{Json, Path, patch};
use crate::object::{RBAC_GROUP, managed_fields};
use crate::text::{is_dns_label, shortened};

pub const RULE: Descriptor = Descriptor::new::<RbacSubject>("rbac-subject", Mode::Deny)
    .catching("A binding that names a ServiceAccount in an invalid or wrong namespace");

const RESOURCES: [&str; 2] = ["rolebindings", "clusterrolebindings"];
const HAS_ACCOUNT: &str =
    "has(object.subjects) && object.subjects.exists(s, has(s.kind) && s.kind == 'ServiceAccount')";
/// How many prefixes, and how many suffixes, to try. Each costs a look-up, and a real prefix or suffix has few words.
const MAX_AFFIXES: usize = 4;
const MAX_NAMED_HOMES: usize = 3;

#[derive(Default)]
struct RbacSubject;

impl Rule for RbacSubject {
    fn on_any(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        if !is_binding(subject) {
            return Vec::new();
        }
        // Changing the roleRef requires a new binding, in which every subject will be new.
        let kept_subjects = match subject.old() {
            Some(old) if !changes_role(subject) => old["subjects"].items(),
            _ => &[],
        };
        let must_exist = may_replace_working_binding(subject);
        let mut problems = Vec::new();
        for (index, account) in subject.object["subjects"].items().iter().enumerate() {
            if !is_core_account(account) {
                continue;
            }
            if let Some(problem) =
                renamed_account(context, index, account).or_else(|| check_account(context, index, account))
                && !kustomize_may_fix(&problem, subject)
            {
                problems.push(problem.advisory_if(must_exist || kept_subjects.contains(account)));
            }
        }
        problems
    }

    fn interests(&self, _: &Installed<'_>) -> Vec<Interest> {
        RESOURCES.map(|resource| Interest::new(RBAC_GROUP, resource).when(HAS_ACCOUNT)).into()
    }

    fn early_interests(&self) -> Vec<Interest> {
        let condition = format!("{HAS_ACCOUNT} && object.roleRef != oldObject.roleRef");
        RESOURCES.map(|resource| Interest::new(RBAC_GROUP, resource).on(Operations::Update).when(&condition)).into()
    }

    /// Denies in `/mutate` when the roleRef changes, because the API server refuses a new roleRef before `/validate`.
    /// After the API server's refusal, `kubectl apply --force` and Flux's `force` delete the binding, and we would then
    /// deny its replacement. After our status 400 they delete nothing.
    fn denies_early(&self, subject: &Subject<'_>, _: Mode, _: bool) -> bool {
        is_binding(subject) && changes_role(subject)
    }
}

fn is_binding(subject: &Subject<'_>) -> bool {
    subject.gvk.is(RBAC_GROUP, "RoleBinding") || subject.gvk.is(RBAC_GROUP, "ClusterRoleBinding")
}

fn is_core_account(subject: &Json<'_>) -> bool {
    subject["kind"].text() == "ServiceAccount" && subject["apiGroup"].text().is_empty()
}

fn changes_role(binding: &Subject<'_>) -> bool {
    binding.old().is_some_and(|old| old["roleRef"] != binding.object["roleRef"])
}

/// Whether this create may follow the deletion of a binding that somebody needs. Argo CD and `kubectl auth reconcile`
/// change a roleRef that way, as do `kubectl replace --force` and Terraform. So we assume a deletion, unless the writer
/// is known to delete nothing or to try an update first.
fn may_replace_working_binding(binding: &Subject<'_>) -> bool {
    let Some(write) = binding.write() else { return false };
    let object = binding.object;
    // The last-applied annotation does not prove an apply, since a manifest may have been exported with it.
    let deletes_nothing = match write.field_manager {
        "kubectl-create" | "kubectl-client-side-apply" => true,
        manager @ ("kubectl" | "kustomize-controller") => {
            managed_fields::entries(object).any(|entry| entry.is_apply_by(manager))
        }
        _ => false,
    };
    let can_work = |subject: &Json<'_>| {
        let namespace = subject["namespace"].text();
        !is_core_account(subject) || namespace.is_empty() || is_dns_label(namespace)
    };
    write.old.is_none() && !deletes_nothing && object["subjects"].items().iter().any(can_work)
}

/// Whether the problem may be gone once kustomize has built the file. kustomize fills in the namespace of a
/// subject that names one of its ServiceAccounts, and a patch may supply or replace any subject.
fn kustomize_may_fix(problem: &Problem, binding: &Subject<'_>) -> bool {
    let is_missing = binding.object.pointed_at(&problem.pointer).is_none_or(Json::is_empty);
    match binding.form {
        Form::Base => true,
        Form::Patch => is_missing,
        Form::Whole if is_missing && binding.is_kustomized => {
            binding
                .note_skipped("kustomize may fill in the namespace of a subject, which was not checked: give --render");
            true
        }
        Form::Whole => false,
    }
}

/// Finds the mistake in the namespace of one ServiceAccount subject.
fn check_account(context: &Context<'_>, index: usize, account: &Json<'_>) -> Option<Problem> {
    let (name, namespace) = (account["name"].text(), account["namespace"].text());
    // In a RoleBinding, no namespace means the binding's own.
    if namespace.is_empty() && context.subject.gvk.kind == "RoleBinding" {
        return None;
    }
    if matches!(context.subject.origin, Origin::File) && namespace.contains("${") {
        return Some(unsubstituted(index, namespace));
    }
    let can_exist = is_dns_label(namespace);
    // Every namespace has a ServiceAccount `default`, so finding it in another namespace says nothing.
    let homes = if name == "default" { Ok(Vec::new()) } else { context.lookup.service_account_homes(name, namespace) };
    let homes = if can_exist { homes.ok()? } else { homes.unwrap_or_default() };
    let shown = shortened(namespace, 80);
    let cause = if namespace.is_empty() {
        "is missing, and a ClusterRoleBinding needs it".to_owned()
    } else if !can_exist {
        format!("is \"{shown}\", which can never be a namespace (an unexpanded variable?)")
    } else if homes.iter().any(|home| home == namespace) {
        return None;
    } else if !homes.is_empty() {
        format!("is \"{shown}\", which has no ServiceAccount \"{name}\"")
    } else if !context.lookup.has_namespace(namespace).ok()? {
        format!("is \"{shown}\", which does not exist")
    } else {
        return None;
    };

    let path = Path::of(&["subjects"]).index(index).key("namespace");
    let mut problem = Problem::new(&path, format!("{path} {cause}."), hint(name, &homes, can_exist));
    if let [home] = &homes[..] {
        let is_given = account.get("namespace").is_some();
        problem.fix = Fix::Suggested(vec![if is_given {
            patch::replace(&path, home.as_str())
        } else {
            patch::add(&path, home.as_str())
        }]);
    }
    Some(problem.advisory_if(can_exist))
}

/// Says what to set the namespace to. `homes` are the namespaces that have a ServiceAccount of this name.
fn hint(name: &str, homes: &[String], namespace_can_exist: bool) -> String {
    match homes {
        [] if namespace_can_exist => {
            "Correct the namespace, or create it. Otherwise whoever creates that namespace later gets these rights."
                .to_owned()
        }
        [] => format!("Set the field to the namespace of the ServiceAccount \"{name}\"."),
        [home] => format!("The ServiceAccount is in \"{home}\": set the namespace to {home}."),
        _ => {
            let named = homes.get(..MAX_NAMED_HOMES).unwrap_or(homes).join(", ");
            let more = if homes.len() > MAX_NAMED_HOMES { ", ..." } else { "" };
            format!(
                "These namespaces have a ServiceAccount of that name: {named}{more}. Set the namespace that you mean."
            )
        }
    }
}

/// The problem of a namespace that is a `${VAR}`. It only warns, since Flux may substitute the variable before
/// it applies the file.
fn unsubstituted(index: usize, namespace: &str) -> Problem {
    let path = Path::of(&["subjects"]).index(index).key("namespace");
    let message = format!(
        "{path} is \"{}\", which is not a valid namespace until the variable is replaced.",
        shortened(namespace, 80)
    );
    Problem::new(&path, message, "Make sure that the variable is set, for example in Flux's postBuild.").advisory()
}

/// Finds a subject that still has its old name, although kustomize's `namePrefix` or `nameSuffix` has renamed the
/// binding and the ServiceAccount.
fn renamed_account(context: &Context<'_>, index: usize, account: &Json<'_>) -> Option<Problem> {
    let (binding, name) = (context.subject, account["name"].text());
    let namespace = if account["namespace"].is_empty() { binding.namespace } else { account["namespace"].text() };
    // If the namespace can never exist, that is the more serious mistake, and `check_account` reports it.
    if name == "default"
        || !namespace.is_empty() && !is_dns_label(namespace)
        || !context.lookup.service_account_homes(name, namespace).ok()?.is_empty()
    {
        return None;
    }
    let subjects = binding.object["subjects"].items();
    let renamed = possible_new_names(name, binding.name).into_iter().find(|renamed| {
        subjects.iter().all(|subject| subject["name"].text() != renamed)
            && context.lookup.service_account_homes(renamed, namespace).is_ok_and(|homes| !homes.is_empty())
    })?;

    let path = Path::of(&["subjects"]).index(index).key("name");
    let message = format!("{path} is \"{}\", and there is no such ServiceAccount.", shortened(name, 253));
    let hint = format!(
        "The ServiceAccount \"{renamed}\" has the same prefix or suffix as this binding. If kustomize has renamed both objects, use that ServiceAccount's name."
    );
    Some(
        Problem { fix: Fix::Suggested(vec![patch::replace(&path, renamed)]), ..Problem::new(&path, message, hint) }
            .advisory(),
    )
}

/// The account's name with each prefix, and then each suffix, that the binding's name may have been given.
fn possible_new_names(account: &str, binding: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (dash, _) in binding.match_indices('-').take(MAX_AFFIXES) {
        names.push(format!("{}{account}", &binding[..=dash]));
    }
    for (dash, _) in binding.rmatch_indices('-').take(MAX_AFFIXES) {
        names.push(format!("{account}{}", &binding[dash..]));
    }
    names
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::rules::testing::World;

    fn binding(kind: &str, name: &str, namespace: &str) -> Value {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "b"},
               "roleRef": {"kind": "ClusterRole", "name": "view"},
               "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]})
    }

    #[test]
    fn a_namespace_that_can_never_exist_is_denied_once() {
        for namespace in
            ["$(NS)", "${NS}", "{{ .Release.Namespace }}", "<namespace>", "NAMESPACE", "my_ns", "a.b", "-a"]
        {
            let binding = binding("RoleBinding", "a", namespace);
            assert_eq!(World::new("").create(&binding), ["deny subjects[0].namespace"], "{namespace}");
            assert_eq!(World::new("").update(&binding, &binding), ["warn subjects[0].namespace"], "{namespace}");
        }
    }

    #[test]
    fn only_a_cluster_role_binding_needs_a_namespace() {
        assert_eq!(World::new("").file(&binding("ClusterRoleBinding", "a", "")), ["deny subjects[0].namespace"]);
        assert_eq!(World::new("").file(&binding("RoleBinding", "a", "")), [""; 0]);
    }

    #[test]
    fn an_account_without_a_namespace_is_no_home_to_suggest() {
        let mut world = World::new("");
        world.bundle.add_service_account("a", "");
        let text = binding("ClusterRoleBinding", "a", "").to_string();
        let object = crate::json::Json::parse(&text).unwrap();
        let findings = world.config.policy.check(&super::Subject::new(&object, super::Origin::File), &world);
        assert_eq!(findings[0].hint, "Set the field to the namespace of the ServiceAccount \"a\".");
    }

    #[test]
    fn offline_only_a_namesake_elsewhere_is_evidence() {
        let mut world = World::new("");
        for (name, namespace) in
            [("moved", "shop"), ("default", "shop"), ("unplaced", ""), ("twice", "shop"), ("twice", "system")]
        {
            world.bundle.add_service_account(name, namespace);
        }
        assert_eq!(world.file(&binding("RoleBinding", "moved", "system")), ["warn subjects[0].namespace"]);
        for name in ["default", "unplaced", "twice", "unheard-of"] {
            assert_eq!(world.file(&binding("RoleBinding", name, "system")), [""; 0], "{name}");
        }
    }
}
