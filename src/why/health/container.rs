//! Why the containers of a pod that has a node are not ready. Their logs and termination messages are not read.

use super::surroundings::{Event, Surroundings};
use super::trouble::{Part, Trouble};
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy};
use crate::json::Json;
use crate::why::words::{find, has, remedy_for, repeated};

const FOR_ARCHITECTURE: &str = "Use an image that is built for the node's architecture.";

const FOR_PULLS: [(&str, &str); 7] = [
    ("(?i)no match for platform|no matching manifest", FOR_ARCHITECTURE),
    (
        "(?i)toomanyrequests|rate limit|too many requests",
        "Log in to the registry with imagePullSecrets, or use a mirror.",
    ),
    (
        "(?i)unauthorized|authorization|denied|forbidden|no basic auth|failed to authorize",
        "Check the image's name. If the name is right, give the pod imagePullSecrets with a login for that registry. The Secret must be in the pod's namespace.",
    ),
    ("(?i)x509|HTTP response to HTTPS", "Configure the nodes to trust the registry's certificate."),
    (
        "(?i)dial tcp|no such host|timeout|deadline exceeded",
        "Check the registry's host name, and that the nodes can reach it.",
    ),
    ("(?i)pull policy of Never", "Load the image onto the node, or set imagePullPolicy to IfNotPresent."),
    (
        "(?i)invalid reference format|couldn't parse",
        "Correct the image's name. Look for an empty tag, or a variable that was not replaced.",
    ),
];

const FOR_STARTS: [(&str, &str); 7] = [
    (
        r"^container \S+ not found",
        "A resourceFieldRef of the pod names that container. Correct containerName in the resourceFieldRef.",
    ),
    ("exec format error", FOR_ARCHITECTURE),
    (
        r"cpu\.(cfs_quota_us|max)",
        "The container's CPU limit is above what its node may use. Lower that limit, or give the node more CPUs.",
    ),
    (
        "runAsNonRoot",
        "Set securityContext.runAsUser to a number other than 0, or use an image that has a numeric user other than 0.",
    ),
    (
        "executable file not found|exec: .*(no such file|permission denied)|no command specified",
        "Correct the container's command: the image must have that program. Write each argument as a separate list item.",
    ),
    (
        "mount|subPath",
        "Correct the volume mount. The subPath must be a key of the volume, and a file cannot replace a folder.",
    ),
    ("(?i)memory limit|OOM", "Raise the container's memory limit. Check its unit too: 512Mi, and not 512m."),
];

/// Finds why the pod's containers are not ready. `warnings` are the pod's warning Events, the newest first.
pub async fn troubles(around: &Surroundings<'_>, pod: &Part<'_>, warnings: &[Event]) -> Result<Vec<Trouble>, Error> {
    let (status, mut troubles) = (&pod.object["status"], Vec::new());
    let all = || ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| status[list].items());
    for status in all().filter(|status| !status["ready"].is_true()) {
        let container = Container { pod, status, warnings };
        if let Some(trouble) = container.of_probes_port() {
            troubles.push(trouble);
            continue;
        }

        troubles.extend(match status["state"]["waiting"]["reason"].text() {
            reason if reason.contains("Image") => Some(container.of_pull(around).await?),
            reason if reason.ends_with("Error") && reason != "RunContainerError" => {
                Some(container.of_start(status["state"]["waiting"]["message"].text()))
            }
            _ => container.of_end().or_else(|| container.of_running()),
        });
    }
    troubles.extend(of_sidecar(pod).filter(|_| troubles.is_empty()));
    Ok(troubles)
}

struct Container<'a> {
    pod: &'a Part<'a>,
    status: &'a Json<'a>,
    warnings: &'a [Event],
}

impl Container<'_> {
    fn trouble(&self, cause: Cause, what: &str, remedy: Remedy) -> Trouble {
        self.pod.trouble(cause, &format!("has the container \"{}\", which {what}", self.status["name"].text()), remedy)
    }

    fn warning(&self, pattern: &str) -> Option<&str> {
        self.warnings.iter().map(|event| &*event.message).find(|message| has(pattern, message))
    }

    fn with_log(&self, remedy: &str, is_previous: bool) -> Remedy {
        let (pod, name) = (self.pod.object, self.status["name"].text());
        let previous: &[_] = if is_previous { &["--previous"] } else { &[] };
        Remedy::new(remedy)
            .running(&[&["kubectl", "logs", pod.name(), "-n", pod.namespace(), "-c", name], previous].concat())
    }

    async fn of_pull(&self, around: &Surroundings<'_>) -> Result<Trouble, Error> {
        // While the kubelet backs off, only an Event has the registry's answer.
        let failure =
            self.warning(&format!("^Failed to pull image \"{}\"", regex::escape(self.status["image"].text())));
        let failure = failure.or_else(|| self.warning("^Failed to pull image"));
        let words = failure.unwrap_or(self.status["state"]["waiting"]["message"].text());
        let remedy = remedy_for(&FOR_PULLS, words).unwrap_or("Correct the image's name or tag, or push that image.");
        let mut trouble =
            self.trouble(Cause::ImagePull, &format!("cannot get its image: {}", repeated(words)), Remedy::new(remedy));
        for name in self.pod.object["spec"]["imagePullSecrets"].items().iter().map(|it| it["name"].text()) {
            if around.lacks("", "Secret", name).await? {
                trouble.message =
                    format!("{} The pull Secret \"{name}\" does not exist in the pod's namespace.", trouble.message);
            }
        }
        Ok(trouble)
    }

    fn of_start(&self, words: &str) -> Trouble {
        if let Some([key, kind, name]) = find(r"couldn't find key (\S+) in (\w+) (?:[\w-]+/)?(\S+)", words) {
            let what = format!("needs the key \"{key}\" of the {kind} \"{name}\". The {kind} has no such key.");
            let remedy = Remedy::new("Add the key to that object, or correct the key's name in the manifest.");
            return self.trouble(Cause::MissingObject, &what, remedy);
        }
        let (cause, fallback) = if has(r#"(secret|configmap) "[^"]+" not found"#, words) {
            (Cause::MissingObject, "Create that object in the pod's namespace, or correct its name in the manifest.")
        } else {
            (Cause::Crashing, "Correct the container, as that error says.")
        };
        let remedy = Remedy::new(remedy_for(&FOR_STARTS, words).unwrap_or(fallback));
        self.trouble(cause, &format!("cannot start: {}", repeated(words)), remedy)
    }

    /// For a container that has ended, and may have been started again.
    fn of_end(&self) -> Option<Trouble> {
        let (current, is_running) =
            (self.status["state"].get("terminated"), self.status["state"]["running"].is_object());
        let end = current.or(self.status["lastState"].get("terminated"))?;
        let code = end["exitCode"].as_count();
        let is_meant_to_end = self.pod.object["spec"]["restartPolicy"].text() != "Always" || self.is_init();
        let crashing = |what: &str, remedy| Some(self.trouble(Cause::Crashing, what, remedy));
        match (end["reason"].text(), self.warning("^(Liveness|Startup) probe (failed|errored)")) {
            ("OOMKilled", _) => crashing(
                "was killed because it ran out of memory.",
                Remedy::new("Raise the container's memory limit, or make the program use less memory."),
            ),
            ("StartError" | "ContainerCannotRun", _) => Some(self.of_start(end["message"].text())),
            // A program that crashes fails its probes too. A program that the kubelet stops exits with one of these codes.
            (_, Some(words)) if matches!(code, 0 | 2 | 137 | 143) => crashing(
                &format!("is restarted because of its probe: {}{}", repeated(words), self.time_to_start()),
                Remedy::new(
                    "Correct the probe's port or path. If the program is only slow to start, give it a startupProbe with more time. \
                     If you have already set a longer time in your Helm values, that setting has not reached the pod. Run prunesafe check --render to see why.",
                ),
            ),
            _ if code == 0 && is_meant_to_end || is_running && self.warning("^Readiness probe").is_some() => None,
            _ if code == 0 => crashing(
                "ends without an error, and is restarted again and again.",
                Remedy::new(
                    "Give the container a command that keeps running in the foreground. If the command is meant to end, run it as a Job.",
                ),
            ),
            _ => crashing(
                &format!("ends with the exit code {code}."),
                self.with_log(for_exit_code(code), current.is_none()),
            ),
        }
    }

    fn of_running(&self) -> Option<Trouble> {
        self.status["state"].get("running")?;
        Some(match self.warning("^(Readiness|Startup) probe (failed|errored)") {
            Some(words) => self.trouble(
                Cause::NotReady,
                &format!("runs, but is not ready: {}", repeated(words)),
                self.with_log(
                    "Correct the probe's port, path, command or timeout. If the probe is right, look for the cause in the container's log.",
                    false,
                ),
            ),
            None if self.is_init() => self.trouble(
                Cause::Waiting,
                "must finish before the other containers start, and is still running.",
                self.with_log("The container's log says what it waits for.", false),
            ),
            None => self.trouble(
                Cause::Waiting,
                "runs, but has not passed its probes yet.",
                self.with_log(
                    "If this does not change, check the probes' ports, paths and delays, and the container's log.",
                    false,
                ),
            ),
        })
    }

    fn spec(&self) -> Option<&Json<'_>> {
        self.pod.object["spec"]["containers"].items().iter().find(|it| it["name"] == self.status["name"])
    }

    /// The trouble of a probe that names a port which the container does not declare. The API server accepts such a probe.
    fn of_probes_port(&self) -> Option<Trouble> {
        let spec = self.spec().filter(|_| self.status["state"]["running"].is_object())?;
        let probes = ["startupProbe", "readinessProbe"].into_iter().map(|key| &spec[key]);
        let mut names =
            probes.flat_map(|probe| ["httpGet", "tcpSocket"].map(|key| probe[key]["port"].as_str())).flatten();
        let name = names.find(|name| spec["ports"].items().iter().all(|port| port["name"].text() != *name))?;
        let what = format!("has a probe for the port \"{name}\", but has no port of that name.");
        Some(self.trouble(
            Cause::NotReady,
            &what,
            Remedy::new("Add that port to the container, or give the probe a port number."),
        ))
    }

    /// The sentence that says how much time the container's probes give it to start.
    fn time_to_start(&self) -> String {
        let probe = self.spec().and_then(|spec| spec.get("startupProbe").or(spec.get("livenessProbe")));
        let seconds = |probe: &Json<'_>| {
            let [delay, period, tries] =
                ["initialDelaySeconds", "periodSeconds", "failureThreshold"].map(|key| probe[key].as_count());
            delay.saturating_add(period.saturating_mul(tries))
        };
        probe.map_or_else(String::new, |probe| {
            format!(" The probe gives the container about {} s to start.", seconds(probe))
        })
    }

    /// Whether this is an init container that is meant to end. A sidecar is written as an init container, but keeps
    /// running.
    fn is_init(&self) -> bool {
        self.pod.object["spec"]["initContainers"]
            .items()
            .iter()
            .filter(|it| it["restartPolicy"].is_null())
            .any(|it| it["name"] == self.status["name"])
    }
}

/// The remedy for an exit code. A shell exits with 126 and 127. A code above 128 means that a signal ended the program.
fn for_exit_code(code: u64) -> &'static str {
    match code {
        126 => {
            "The exit code means that a command is not executable. Make the file executable, for example with the volume's defaultMode: 0755."
        }
        127 => "The exit code means that a command was not found. Correct the command, or use an image that has it.",
        132 => {
            "The exit code means that the node's CPU lacks an instruction, such as AVX. Use an image that is built for that CPU, or \
             give the node a newer CPU type."
        }
        137 => {
            "The exit code means that the program was killed, most often for using too much memory. Check the container's memory limit."
        }
        _ => "Look for the cause in the container's log.",
    }
}

/// The trouble of a pod that a sidecar keeps running. A pod ends only once all of its containers have ended.
fn of_sidecar(pod: &Part<'_>) -> Option<Trouble> {
    let in_state =
        |state| pod.object["status"]["containerStatuses"].items().iter().find(|it| it["state"].get(state).is_some());
    let (ended, running) = (in_state("terminated")?["name"].text(), in_state("running")?["name"].text());
    let what = format!("does not end: the container \"{ended}\" has finished, but \"{running}\" still runs.");
    let remedy = "Make the running container a native sidecar: an init container with restartPolicy: Always. If a webhook \
                  injects that container, turn the injection off for this pod.";
    (pod.object["spec"]["restartPolicy"].text() != "Always")
        .then(|| pod.trouble(Cause::NotReady, &what, Remedy::new(remedy)))
}
