//! The state of an object that has no pods of its own, as its conditions, its phase and its Events report it.

use super::surroundings::Surroundings;
use super::trouble::{Part, Trouble};
use super::{Standing, references};
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy};
use crate::gitops::deployers::APPLICATION;
use crate::gitops::{Application, FluxObject};
use crate::json::Json;
use crate::why::words::{has, remedy_for, repeated};

/// The condition types that show a problem: `BAD` types when they are true, and `GOOD` types when they are false.
const BAD: &str = "^(Degraded|Stalled|Failed|Failure|InvalidSpec|NonStructuralSchema|NotReady|\\w*Error)$";
const GOOD: &str = "^(Ready|Available|Healthy|Synced|Reconciled|Succeeded|Accepted|Programmed|ResolvedRefs|Established|\
                    NamesAccepted|AbleToScale|ScalingActive)$";
const BAD_PHASE: &str = "(?i)^(failed|failure|error|errored|degraded|invalid|red)$";
pub const FOR_INGRESS: &str = "The Ingress is ready once a controller gives it an address. Install that controller, or configure it to publish the address in the status.";
pub const FOR_SERVICE: &str = "The Service is ready once a controller gives it an address. Install a controller for load balancers, or \
                               give the Service another type.";
const REMEDIES: [(&str, &str); 8] = [
    (
        "x509",
        "Configure the object's controller to trust that certificate. Or give the server a certificate that matches the server's name.",
    ),
    ("missing request for", "Give each container of the scaled pods a request for that resource."),
    (
        "unable to (fetch|get) (metrics|external metric|metric)|no metrics returned",
        "Check that metrics-server runs. For a custom metric, check the metric's adapter.",
    ),
    ("unable to get the target's current scale", "Correct the apiVersion, the kind and the name in scaleTargetRef."),
    (
        "endpoints for service|endpointslices for service|failing or missing response from|service/\\S+ in \\S+ is not present",
        "Check that the pods behind that Service run, and that the API server can reach those pods.",
    ),
    (
        "(?i)not authorized|unauthorized|forbidden|access ?denied|permission denied|authentication",
        "Correct the credentials that the object's controller uses, or grant that account the missing right.",
    ),
    (
        "(?i)connection refused|no such host|i/o timeout|no route to host",
        "Correct that address in the manifest, or check that the object's controller can reach the address.",
    ),
    ("(?i)not found|does not exist", "Create the missing object, or correct its name in the manifest."),
];
const FALLBACK: &str = "Fix the problem that the controller reports.";

/// The trouble that the object's own status shows.
pub fn of_status(part: &Part<'_>, standing: Standing) -> Option<Trouble> {
    let (object, status) = (part.object, &part.object["status"]);
    if part.gvk.is(APPLICATION.0, APPLICATION.1) {
        let is_degraded = Application(object).health() == "Degraded";
        return is_degraded.then(|| part.trouble(Cause::NotReady, "is Degraded.", asking_about(part)));
    }
    let mut conditions = Vec::new();
    // A route has conditions for each of its gateways.
    status.walk(|path, value| {
        conditions
            .extend(value.items().iter().filter(|_| path.last_key() == "conditions").filter(|it| is_bad(it, standing)));
        true
    });
    // The longest message is the most likely to have the reason.
    let what = if let Some(condition) = conditions.into_iter().max_by_key(|it| it["message"].text().len()) {
        let [of_type, value, reason, words] = ["type", "status", "reason", "message"].map(|key| condition[key].text());
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
        format!("has the condition {of_type}={value}{reason}{}", saying(words))
    } else {
        let (key, phase) = ["phase", "state", "health"]
            .into_iter()
            .map(|key| (key, status[key].text()))
            .find(|it| has(BAD_PHASE, it.1))?;
        let words = ["message", "reason", "error", "errorMessage"].into_iter().find_map(|key| status[key].as_str());
        format!("has the {key} {phase}{}", saying(words.unwrap_or_default()))
    };
    let is_deployer = FluxObject::group_of(part.gvk.kind) == Some(part.gvk.group);
    let remedy =
        if is_deployer { asking_about(part) } else { Remedy::new(remedy_for(&REMEDIES, &what).unwrap_or(FALLBACK)) };
    Some(part.trouble(Cause::NotReady, &what, remedy))
}

fn is_bad(condition: &Json<'_>, standing: Standing) -> bool {
    let of_type = condition["type"].text();
    match condition["status"].text() {
        "True" => has(BAD, of_type),
        "False" if of_type == "DisruptionAllowed" => condition["reason"].text() == "SyncFailed",
        // An autoscaler is not active while its target is scaled to zero.
        "False" => has(GOOD, of_type) && condition["reason"].text() != "ScalingDisabled",
        // Many controllers set Ready to Unknown during each routine run.
        _ => standing != Standing::Healthy && of_type == "Ready" && !condition["message"].is_empty(),
    }
}

fn saying(words: &str) -> String {
    if words.is_empty() { ".".into() } else { format!(": {}", repeated(words)) }
}

fn asking_about(deployer: &Part<'_>) -> Remedy {
    let object = format!("{}/{}", deployer.gvk.kind.to_lowercase(), deployer.object.name());
    Remedy::new("Run why on that deployer.").running(&["prunesafe", "why", &object, "-n", deployer.object.namespace()])
}

/// If the trouble has no specific remedy, adds the objects that the spec names and the cluster lacks. This is only a
/// guess, since the controller may be meant to create those objects.
pub async fn with_missing(around: &Surroundings<'_>, part: &Part<'_>, trouble: Trouble) -> Result<Trouble, Error> {
    let is_unexplained = trouble.remedy.words == FALLBACK;
    let missing =
        if is_unexplained { references::missing_for_operator(around, &part.object["spec"]).await? } else { Vec::new() };
    if missing.is_empty() {
        return Ok(trouble);
    }
    let message = format!("{} The spec names objects that do not exist: {}.", trouble.message, missing.join(", "));
    let trouble = Trouble { message, ..trouble };
    Ok(trouble
        .and_advising("Create the missing object, or correct its name. Skip this step if the controller itself should create that object."))
}

/// Adds the object's latest warning, which often says more than its status.
pub async fn with_warning(around: &Surroundings<'_>, part: &Part<'_>, mut trouble: Trouble) -> Result<Trouble, Error> {
    let events = around.events(part).await?;
    let Some(event) = events.iter().find(|event| event.is_warning) else { return Ok(trouble) };
    let words = repeated(&event.message);
    if !trouble.message.contains(words.trim_end_matches('.')) {
        trouble.message = format!("{} The latest warning says: {words}", trouble.message);
        if let Some(remedy) = remedy_for(&REMEDIES, &words).filter(|_| trouble.remedy.words == FALLBACK) {
            trouble.remedy = Remedy::new(remedy);
        }
    }
    if let Some(newer) = events.first().filter(|it| !it.is_warning && has("(?i)success|succeeded", &it.message)) {
        trouble.message = format!("{} A newer Event says: {}", trouble.message, repeated(&newer.message));
        trouble = trouble.and_advising(
            "If that Event shows that the fault is already fixed, restart the controller so that it updates the status.",
        );
    }

    Ok(trouble)
}

pub async fn latest_warning(around: &Surroundings<'_>, part: &Part<'_>) -> Result<Option<Trouble>, Error> {
    Ok(around.events(part).await?.into_iter().find(|event| event.is_warning).map(|event| {
        let remedy = Remedy::new(remedy_for(&REMEDIES, &event.message).unwrap_or(FALLBACK));
        part.trouble(
            Cause::NotReady,
            &format!("is not ready, and its latest warning says: {}", repeated(&event.message)),
            remedy,
        )
    }))
}

/// For an Ingress or a Service that waits for its address.
pub async fn of_address(
    around: &Surroundings<'_>,
    part: &Part<'_>,
    standing: Standing,
) -> Result<Option<Trouble>, Error> {
    let (spec, is_ingress) = (&part.object["spec"], part.gvk.kind == "Ingress");
    let needs_one = is_ingress || spec["type"].text() == "LoadBalancer";
    if standing == Standing::Healthy || !needs_one || !part.object["status"]["loadBalancer"]["ingress"].is_empty() {
        return Ok(None);
    }
    let class = spec["ingressClassName"].text();
    if around.lacks(part.gvk.group, "IngressClass", class).await? {
        let mut trouble =
            part.lacks("IngressClass", class, "Install that class's controller, or name a class that exists.");
        trouble.message += &around.classes(part.gvk.group, "IngressClass").await?;
        return Ok(Some(trouble));
    }
    if let Some(trouble) = latest_warning(around, part).await? {
        return Ok(Some(trouble));
    }
    let has_class = !class.is_empty() || part.object.annotations().get("kubernetes.io/ingress.class").is_some();
    if is_ingress && !has_class {
        let what =
            format!("has no address, and names no class.{}", around.classes(part.gvk.group, "IngressClass").await?);
        let remedy = format!("Most controllers ignore such an Ingress: set spec.ingressClassName. {FOR_INGRESS}");
        return Ok(Some(part.trouble(Cause::Waiting, &what, Remedy::new(remedy))));
    }
    Ok(Some(part.trouble(
        Cause::Waiting,
        "has no address.",
        Remedy::new(if is_ingress { FOR_INGRESS } else { FOR_SERVICE }),
    )))
}
