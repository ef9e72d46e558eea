//! Refusals whose cause is outside the object: webhooks, quotas, rights, and things that the cluster lacks.

use super::invalid::{SPLIT_IT, WITHOUT_SERVER_FIELDS};
use super::{Refusal, immutable};
use crate::cluster::WebhookFailure;
use crate::engine::{Cause, Diagnosis, Remedy};
use crate::gitops::Deployer;
use crate::json::Path;
use crate::object::Gvk;
use crate::redaction::without_secrets;
use crate::schema::builtin;
use crate::why::words::{as_sentence, find, has};

pub fn explain(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    // Check for denials first, since a policy's text could match any other pattern. A value in a list of invalid fields
    // could match too, so the other readers do not get that list.
    own_denial(refusal).or_else(|| denial(refusal)).or_else(|| {
        let readers = [
            webhook_down,
            missing_kind,
            missing_namespace,
            missing_object,
            quota,
            forbidden,
            not_permitted,
            conflict,
            too_large,
        ];
        let words = refusal.words.split(" is invalid: ").next().unwrap_or_default();
        readers.into_iter().find_map(|read| read(&Refusal { words, ..*refusal }))
    })
}

/// A denial by prunesafe's webhook. Its message contains no value, and already gives the fix and the way around the denial.
pub fn own_denial(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let pattern = r#"(?s)admission webhook "[\w-]+\.prunesafe\.dev" denied the request: (?:prunesafe: )?(.*)"#;
    let [words] = find(pattern, refusal.words)?;
    // Helm appends the errors of other objects, so cut those off.
    let words = words.split(" && ").next().unwrap_or(words);
    let message = format!("prunesafe's webhook denies it: {}", as_sentence(&without_secrets(words)));
    Some(refusal.problem(Cause::Denied, message, Remedy::new("Follow the hint in that denial.")))
}

fn denial(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let patterns = [
        ("the webhook", r#"(?s)admission webhook "([\w.-]+)" denied the request(?:: (.*))?"#),
        (
            "the ValidatingAdmissionPolicy",
            r"(?s)ValidatingAdmissionPolicy '([\w.-]+)'(?: with binding '[^']*')? denied request: (.*)",
        ),
        ("the Pod Security level", r#"(?s)violates PodSecurity "([\w.:-]+)": (.*)"#),
    ];
    let (what, [name, reason]) =
        patterns.into_iter().find_map(|(what, pattern)| Some((what, find(pattern, refusal.words)?)))?;
    // Trust the word "immutable" only for a custom kind, where it comes from the operator's webhook. A policy may use
    // that word for an image's tag.
    if immutable::is_meant(reason) && !builtin::is_group(refusal.subject.gvk.group) {
        return Some(immutable::problem(refusal, &Path::default(), reason));
    }
    let remedy = Remedy::new("Change the manifest as the policy asks, or ask the policy's owner to exempt the object.");
    Some(refusal.problem(Cause::Denied, format!("{what} \"{name}\" denies it{}", refusal.saying(reason)), remedy))
}

pub fn webhook_down(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let [name, kind, rest] = find(
        r#"(?s)(?:failed calling webhook "([\w.-]+)"|conversion webhook for \S+ Kind=(\w+) failed)(.*)"#,
        refusal.words,
    )?;
    let webhook =
        if name.is_empty() { format!("the conversion webhook of {kind}") } else { format!("the webhook \"{name}\"") };
    let how = WebhookFailure::of(rest).unwrap_or(WebhookFailure::Silent);
    let remedy = match how {
        WebhookFailure::Untrusted => {
            "Renew the webhook's certificate, or correct the caBundle in the webhook's configuration. If Git has a placeholder for caBundle, remove the placeholder."
        }
        WebhookFailure::NoService => {
            "Install the webhook's operator first. If the operator has been removed permanently, delete the webhook configuration that it has left behind."
        }
        WebhookFailure::NotListening => {
            "Check that the webhook's pods run. If those pods are deployed together with this object, deploy the pods in an earlier step."
        }
        WebhookFailure::Silent => {
            "Check that the webhook's pods run. Also check that no firewall or NetworkPolicy blocks the API server's calls to the pods."
        }
    };
    Some(refusal.problem(
        Cause::WebhookDown,
        format!("the API server cannot call {webhook}: {how}."),
        Remedy::new(remedy),
    ))
}

fn missing_kind(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let by_argo_cd =
        find(r#"could not find (?:version "\w+" of )?([\w.-]*)/(\w+) for requested resource"#, refusal.words);
    let by_kubectl = || {
        find(r#"no matches for kind "(\w+)" in (?:version|group) "([\w.-]*)[\w/]*""#, refusal.words)
            .map(|[kind, group]| [group, kind])
    };
    let [group, kind] = by_argo_cd.or_else(by_kubectl)?;
    let served = refusal.drift.filter(|drift| drift.gvk.is(group, kind)).and_then(|drift| drift.served.first());
    let path = Path::of(&["apiVersion"]);
    let asked = find(r#"version "(?:[\w.-]+/)?(\w+)""#, refusal.words).map(|[version]| version);
    if let Some(version) = served.filter(|it| asked.is_some_and(|asked| asked != **it)) {
        let remedy = Remedy::new(format!(
            "Set apiVersion to {}, or upgrade the chart that uses the old version.",
            Gvk { group, version, kind }.api_version()
        ));
        return Some(refusal.problem_at(
            &path,
            Cause::OldVersion,
            format!("this cluster does not serve {kind} in the manifest's version."),
            remedy,
        ));
    }
    if served.is_some() {
        let message = format!("the cluster had no {kind} at the last try, but has that kind now.");
        return Some(refusal.problem(
            Cause::MissingCrd,
            message,
            Remedy::new("Apply the manifest again.").then_applying_again(refusal.subject),
        ));
    }
    let order = match refusal.subject.deployer() {
        Deployer::ArgoCd => {
            " If an operator in the same sync creates the CRD, put the object in a later sync wave. Also give the object the sync option SkipDryRunOnMissingResource=true."
        }
        // In Flux, an object can depend only on objects of its own kind.
        Deployer::Kustomization => {
            " Install the CRD from another Kustomization, and name that Kustomization in dependsOn. If a HelmRelease installs the CRD, name the HelmRelease's Kustomization in dependsOn. Also set wait: true on that Kustomization."
        }
        Deployer::HelmRelease => {
            " If another HelmRelease installs the CRD, name that HelmRelease in dependsOn. If a Kustomization installs the CRD, find the Kustomization that deploys this HelmRelease. Add the CRD's Kustomization to dependsOn there."
        }
        _ => "",
    };
    let remedy = Remedy::new(format!("Install the kind's CRD first, or correct apiVersion and kind.{order}"));
    Some(refusal.problem_at(
        &path,
        Cause::MissingCrd,
        format!("this cluster has no kind {kind} in the group \"{group}\"."),
        remedy,
    ))
}

fn missing_namespace(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let subject = refusal.subject;
    if let Some([name]) = find(r"in namespace ([a-z0-9-]+) because it is being terminated", refusal.words) {
        let remedy = Remedy::new(
            "Wait until the deletion has finished, and create the namespace again. The namespace's conditions say what blocks the deletion.",
        );
        let message = format!("the namespace \"{name}\" is being deleted.");
        return Some(refusal.problem(
            Cause::StuckDeleting,
            message,
            remedy.running(&["kubectl", "describe", "namespace", name]),
        ));
    }
    if has("namespace not specified|an empty namespace may not be set", refusal.words) {
        let remedy = Remedy::new("Set a namespace in the manifest or in the deployer. In Flux, set targetNamespace.");
        return Some(refusal.problem(Cause::MissingNamespace, "the manifest names no namespace.".into(), remedy));
    }
    let [name] = find(r#"namespaces "([a-z0-9-]+)" not found"#, refusal.words)?;
    let application = refusal.drift.and_then(|drift| drift.listings.first()).map(|listing| listing.application);
    // Each of these options creates only the one namespace that the deployer names.
    let remedy = if application.is_some_and(|it| it.0["spec"]["destination"]["namespace"].text() == name) {
        Remedy::new("Give the Application the sync option CreateNamespace=true.")
            .with_sync_option(subject, "CreateNamespace=true")
    } else if subject.deployer() == Deployer::HelmRelease {
        Remedy::new(
            "Add the Namespace to Git. For the HelmRelease's targetNamespace, you can set install.createNamespace instead.",
        )
    } else {
        Remedy::new("Add the Namespace to the manifests in Git.").creating_namespace(name)
    };
    Some(refusal.problem(Cause::MissingNamespace, format!("there is no namespace \"{name}\"."), remedy))
}

fn missing_object(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let by_name = r#"(serviceaccount|RuntimeClass|(?:cluster)?roles?)(?:\.[\w.]+)? "([\w.:-]+)" not found"#;
    let [kind, name] = find(by_name, refusal.words)
        .or_else(|| find(r"no (PriorityClass) with name ([\w.-]+) was found", refusal.words))?;
    let order = match refusal.subject.deployer() {
        Deployer::ArgoCd => " If another Application has that object, sync that Application first.",
        // Flux tries all of its objects in a dry run before it applies the first.
        Deployer::Kustomization => {
            " Put that object into a Kustomization of its own, and name that Kustomization in dependsOn."
        }
        _ => "",
    };
    let message = format!(
        "it needs the {} \"{name}\", which does not exist.",
        kind.strip_suffix("roles").map_or(kind.into(), |scope| format!("{scope}role"))
    );
    Some(refusal.problem(
        Cause::MissingObject,
        message,
        Remedy::new(format!("Create the missing object first, or correct its name.{order}")),
    ))
}

fn quota(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let amounts = r"((?:[\w./-]+=\d[\w.]*,?)+)";
    let exceeded = find(
        &format!(r"exceeded quota: ([\w.-]+), requested: {amounts}, used: {amounts}, limited: {amounts}"),
        refusal.words,
    );
    let (message, remedy) = if let Some([name, requested, used, limit]) = exceeded {
        let [requested, used, limit] = [requested, used, limit].map(|it| it.trim_end_matches([',', '.']));
        (
            format!(
                "it asks for {requested}, and the ResourceQuota \"{name}\" allows {limit}, of which {used} is in use."
            ),
            "Ask for less, free up some of the quota, or raise the quota.",
        )
    } else if let Some([name, resources]) = find(r"failed quota: ([\w.-]+): must specify ([\w./,-]+)", refusal.words) {
        (
            format!("the ResourceQuota \"{name}\" requires each container to set {resources}."),
            "Set those requests and limits in the manifest.",
        )
    } else {
        let [bound] = find(r"((?:maximum|minimum) [\w./-]+ usage per \w+ is [\w.]*\w)", refusal.words)?;
        (format!("a LimitRange says that the {bound}."), "Stay within that limit, or change the LimitRange.")
    };
    Some(refusal.problem(Cause::Quota, message, Remedy::new(remedy)))
}

fn forbidden(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let lacking = find(r#"User "([^"]+)" cannot (\w+) resource "([\w/-]+)" in API group "([\w.-]*)""#, refusal.words);
    let message = if let Some([user, verb, resource, group]) = lacking {
        format!("\"{user}\" may not {verb} {resource}{}{group}.", if group.is_empty() { "" } else { "." })
    } else {
        let [user] =
            find(r#"user "([^"]+)" .*is attempting to grant RBAC permissions not currently held"#, refusal.words)?;
        format!("\"{user}\" may not grant rights that it does not hold itself.")
    };
    let remedy = Remedy::new(
        "Grant that right to the deployer's account. Or apply the object with another deployer that has the right.",
    );
    Some(refusal.problem(Cause::Forbidden, message, remedy))
}

fn not_permitted(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let [what, project] =
        find(r"((?:resource|namespace) [\w.:-]+) is not permitted in project '?([\w.-]*\w)", refusal.words)?;
    let remedy = "Allow the object in the AppProject. List a kind in clusterResourceWhitelist or namespaceResourceWhitelist. List a namespace in destinations.";
    Some(refusal.problem(
        Cause::Misconfigured,
        format!("the AppProject \"{project}\" does not permit the {}.", what.replace(" :", " ")),
        Remedy::new(remedy),
    ))
}

fn conflict(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    let words = refusal.words;
    let (message, remedy) = if has(
        "the object has been modified|Precondition failed: UID|uid mismatch|resourceVersion should not be set",
        words,
    ) {
        ("the write has a different resourceVersion or uid than the stored object.".into(), WITHOUT_SERVER_FIELDS)
    } else if has("managedFields must be nil", words) {
        ("the manifest has metadata.managedFields.".into(), "Remove metadata.managedFields from Git.")
    } else if let Some([manager]) = find(r#"conflicts? with "([^"]+)""#, words) {
        (
            format!("\"{manager}\" owns a field that the manifest sets to another value."),
            "Remove that field from the manifest, or apply with --force-conflicts.",
        )
    } else {
        find::<0>("invalid ownership metadata", words)?;
        let remedy = "To adopt the object, give it the label app.kubernetes.io/managed-by=Helm, and the annotations \
                      meta.helm.sh/release-name and meta.helm.sh/release-namespace. If another release has the object, \
                      first give the object helm.sh/resource-policy: keep in that release's chart, and upgrade that release. Otherwise Helm deletes the object.";
        ("it exists already, and does not belong to this Helm release.".into(), remedy)
    };
    Some(refusal.problem(Cause::Conflict, message, Remedy::new(remedy)))
}

fn too_large(refusal: &Refusal<'_>) -> Option<Diagnosis> {
    find::<0>("(?i)request is too large|request entity too large|message larger than max", refusal.words)?;
    Some(refusal.problem(
        Cause::TooLarge,
        "it is too large for the API server or for etcd.".into(),
        Remedy::new(SPLIT_IT),
    ))
}
