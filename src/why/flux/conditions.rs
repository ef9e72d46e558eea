//! What blocks a Flux object as a whole.

use super::refused::Finder;
use crate::cluster::api::{Error, unless_forbidden};
use crate::engine::{Cause, Diagnosis, Origin, Problem, Remedy, Subject};
use crate::gitops::{DeployedBy, FluxObject};
use crate::json::{Json, Path};
use crate::object::{Gvk, ObjectRef};
use crate::why::explained::{Explained, out_of_sync};
use crate::why::reader::ClusterReader;
use crate::why::words::{find, find_all, has, repeated};
use crate::why::{refusal, stalled};

const MAX_DEPENDENCY_DEPTH: usize = 32;
const HOOK_FAILURE: &str = "hooks? failed|failed (pre|post)-(install|upgrade)";

pub async fn findings(home: &ClusterReader, finder: &Finder<'_>) -> Result<Vec<Explained>, Error> {
    let owner = finder.owner;
    let subject = Subject::new(owner.0, Origin::Stored);
    let own =
        |problems: Vec<Diagnosis>| Ok(problems.into_iter().map(|problem| out_of_sync(&subject, problem)).collect());
    // The remedies are about this Flux object, and not about the object that has deployed it.
    let as_deployer = Subject::new(owner.0, Origin::Stored).deployed_as(owner.identity());
    if owner.is_suspended() {
        let remedy =
            Remedy::new("Find out why the object was suspended, and resume it.").with_flux("resume", &as_deployer, &[]);
        return own(vec![problem(Cause::Suspended, "it is suspended, so Flux applies nothing.".into(), remedy)]);
    }
    let Some(failure) = owner.failure() else { return Ok(Vec::new()) };
    let (reason, words) = (failure["reason"].text(), failure["message"].text());
    // Check for a webhook's refusal first, since its text could match any of the other patterns.
    if let Some(problem) = refusal::of_webhook(&as_deployer, words) {
        return own(vec![problem]);
    }
    let awaited = awaited(finder, words);
    if !awaited.is_empty() {
        return Ok(awaited);
    }
    own(match reason {
        "DependencyNotReady" => vec![dependency(home, owner).await?],
        "ArtifactFailed" | "SourceNotReady" if !words.contains("path not found") => {
            vec![source(home, owner, words).await?]
        }
        "ArtifactFailed" | "BuildFailed" | "ValuesError" => vec![stalled::without_manifests(words)],
        _ if has(
            "is SOPS encrypted|template: |execution error at|parse error|values don't meet|error while running post render",
            words,
        ) =>
        {
            vec![stalled::without_manifests(words)]
        }
        "AccessDenied" | "InvalidCELExpression" | "FeatureGateDisabled" => {
            vec![problem(
                Cause::Misconfigured,
                format!("Flux refuses its spec: {}", repeated(words)),
                Remedy::new("Correct the spec."),
            )]
        }
        _ if owner.has_outdated_release() => {
            let (namespace, name) = owner.release();
            let remedy = Remedy::new(
                "Before an upgrade, Helm reads the release that is stored in the cluster. So no change in Git helps. Rewrite the stored release with the \
                 plugin helm-mapkubeapis. For a custom kind, give the plugin a --mapfile.",
            )
            .running(&["helm", "mapkubeapis", &name, "-n", namespace])
            .with_flux("reconcile", &as_deployer, &["--force"]);
            vec![problem(
                Cause::OldVersion,
                "its stored Helm release has an API version that is no longer served.".into(),
                remedy,
            )]
        }
        _ if has("another operation .* is in progress", words) || reason == "PendingRelease" => {
            let remedy = Remedy::new("An earlier Helm operation was interrupted. Tell Flux to try again.").with_flux(
                "reconcile",
                &as_deployer,
                &["--reset", "--force"],
            );
            vec![problem(Cause::Waiting, "its Helm release is locked.".into(), remedy)]
        }
        _ if has(HOOK_FAILURE, words) || reason == "TestFailed" => {
            let remedy =
                Remedy::new("Find the cause in the log of the hook's pod, and fix it. Then tell Flux to try again.")
                    .with_flux("reconcile", &as_deployer, &["--reset"]);
            vec![problem(Cause::HookFailed, format!("a hook of its chart has failed: {}", repeated(words)), remedy)]
        }
        _ if has("context deadline exceeded|timed out waiting", words) && !words.contains("webhook")
            || reason == "HealthCheckFailed" =>
        {
            let remedy = "None of its workloads shows a fault now. If the workloads are only slow, raise spec.timeout.";
            vec![problem(Cause::Waiting, "its objects have not become ready in time.".into(), Remedy::new(remedy))]
        }
        _ => refusal::explain(&as_deployer, None, words),
    })
}

/// The objects that Flux's message names as not ready, or as failed hooks.
fn awaited(finder: &Finder<'_>, words: &str) -> Vec<Explained> {
    // Helm 3 reports a failed Job as "job NAME failed". From Flux 2.8, a failed Job is reported like any other object.
    let by_helm_3 = find(r"job (\S+) failed", words).map(|[name]| ["Job", "", name, "Failed"]);
    let named = by_helm_3.into_iter().chain(find_all(r"(\w+)/(?:([a-z0-9-]+)/)?([^\s/]+) status: '(\w+)'", words));
    let finding = |[kind, namespace, name, status]: [&str; 4]| {
        let ObjectRef { gvk, namespace, name } = finder.object(kind, namespace, name)?;
        let subject = Subject::identified(&Json::Null, gvk, namespace, name, Origin::Stored);
        let subject = subject.deployed_as(finder.owner.identity());
        let problem = if status == "Failed" && (by_helm_3.is_some() || has(HOOK_FAILURE, words)) {
            stalled::hook_failed(&subject, words)
        } else {
            stalled::not_ready(&subject, format!("Flux waits for the object, and reports its status as {status}."), "")
        };
        Some(out_of_sync(&subject, problem).into_awaited())
    };
    named.filter_map(finding).collect()
}

fn problem(cause: Cause, message: String, remedy: Remedy) -> Diagnosis {
    Problem::with_remedy(&Path::default(), message, remedy).caused_by(cause)
}

/// The problem of a source that is not ready. The source's own condition has the reason.
async fn source(home: &ClusterReader, owner: FluxObject<'_>, words: &str) -> Result<Diagnosis, Error> {
    let spec = &owner.0["spec"];
    let references = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let reference = references.into_iter().find(|it| it.is_object()).unwrap_or(&Json::Null);
    let gvk = Gvk { group: FluxObject::SOURCE_GROUP, version: "v1", kind: reference["kind"].text() };
    let (namespace, name) = (reference["namespace"].as_str().unwrap_or(owner.0.namespace()), reference["name"].text());
    let named = format!("{} {namespace}/{name}", gvk.kind);
    let source = match unless_forbidden(home.object(ObjectRef { gvk, namespace, name }).await)? {
        Some(None) => {
            let remedy = "Create that source, or correct the reference. If the source is in another namespace, the reference must name that namespace.";
            return Ok(problem(Cause::SourceNotReady, format!("there is no {named}."), Remedy::new(remedy)));
        }
        source => source.flatten(),
    };
    let source = source.as_deref().map_or(Ok(Json::Null), Json::parse).map_err(|_| Error::Garbled)?;
    let ready = source.condition("Ready");
    let words = if ready["status"].text() == "False" { ready["message"].text() } else { words };
    let known = stalled::without_manifests(words);
    let remedy = if known.cause == Some(Cause::SourceNotReady) { &known.hint } else { "Fix the cause of that error." };
    let message = format!("its source, the {named}, is not ready: {}", repeated(words));
    Ok(problem(Cause::SourceNotReady, message, Remedy::new(remedy)))
}

/// Follows the chain of dependencies that are not ready, up to the dependency that waits for nothing else.
async fn dependency(home: &ClusterReader, owner: FluxObject<'_>) -> Result<Diagnosis, Error> {
    let mut chain = Vec::from_iter(owner.identity());
    let mut waiting = owner.0.to_string();
    let told = |chain: &[DeployedBy]| {
        chain.iter().skip(1).map(|it| format!("the {it}")).collect::<Vec<_>>().join(", which waits for ")
    };
    while chain.len() < MAX_DEPENDENCY_DEPTH
        && let Some((next, text)) = unready_dependency(home, &waiting).await?
    {
        let is_circle = chain.contains(&next);
        chain.push(next);
        if is_circle {
            let message = format!("it waits for {}. These dependencies form a cycle.", told(&chain));
            return Ok(problem(
                Cause::Misconfigured,
                message,
                Remedy::new("Remove one of those dependencies from dependsOn."),
            ));
        }
        let Some(text) = text else {
            let message = format!("it waits for {}, which was not found.", told(&chain));
            let remedy = Remedy::new(
                "Create that object, or correct dependsOn. If the object is in another namespace, dependsOn must name that namespace. A \
                 Kustomization can depend only on a Kustomization, and a HelmRelease only on a HelmRelease.",
            );
            return Ok(problem(Cause::Misconfigured, message, remedy));
        };
        waiting = text;
    }
    let Some(DeployedBy { kind, namespace, name }) = chain.last().filter(|_| chain.len() > 1) else {
        let message = "it waits until its dependencies have applied the same revision.".into();
        return Ok(problem(Cause::Waiting, message, Remedy::new("Run why again in a moment.")));
    };
    let last = format!("{}/{name}", kind.to_lowercase());
    let remedy =
        Remedy::new("Fix the last object in that chain.").running(&["prunesafe", "why", &last, "-n", namespace]);
    Ok(problem(Cause::Waiting, format!("it waits for {}.", told(&chain)), remedy))
}

/// The first of the object's dependencies that the user may read and that is not ready, with its JSON text if it exists.
async fn unready_dependency(home: &ClusterReader, object: &str) -> Result<Option<(DeployedBy, Option<String>)>, Error> {
    let object = Json::parse(object).map_err(|_| Error::Garbled)?;
    for reference in object["spec"]["dependsOn"].items() {
        let namespace = reference["namespace"].as_str().unwrap_or(object.namespace());
        let Some(named) = DeployedBy::new(FluxObject(&object).kind(), namespace, reference["name"].text()) else {
            continue;
        };
        let Some(text) = unless_forbidden(home.flux_object(&named).await)? else { continue };
        if !text.as_deref().and_then(|text| Json::parse(text).ok()).is_some_and(|it| FluxObject(&it).is_ready()) {
            return Ok(Some((named, text.map(|text| text.to_string()))));
        }
    }
    Ok(None)
}
