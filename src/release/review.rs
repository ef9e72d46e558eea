//! Unpacks one release from its Secret and checks it, within limits of memory and time.

use super::crds::{Contents, Upgrade};
use super::lookup::ReleaseLookup;
use super::manifests::{self, Rendered};
use super::packed::{Hook, Undecodable, UnpackedRelease};
use super::{CHECKED_STATUSES, Checked, INSTALL, values};
use crate::bundle::{Bundle, Outcome, Pipeline, Placement};
use crate::engine::{Action, Finding, Incident, Lookup, Origin, Policy, Severity, Subject, Unavailable, accept};
use crate::gitops::helm::{RELEASE, ReleaseId};
use crate::json::Json;
use crate::manifest::{self, Budget};
use crate::object::Write;

/// Beyond this many findings only denials are kept, up to twice this number in total.
const MAX_FINDINGS: usize = 5000;

pub struct ReleaseCheck<'a> {
    pub secret: &'a Subject<'a>,
    pub write: &'a Write<'a>,
    pub policy: &'a Policy,
    pub cluster: &'a dyn Lookup,
    /// Whether the caller has stopped waiting for the answer, or is about to stop.
    pub is_over: &'a dyn Fn() -> bool,
}

/// Why a release was not checked to its end.
enum Unfinished {
    Undecodable(Undecodable),
    OverBudget,
    OutOfTime,
    UnreadableCrds(Unavailable),
}

/// What has been learnt of a release so far.
#[derive(Default)]
struct Progress {
    checked: Checked,
    contents: Contents,
    has_unreadable_document: bool,
}

impl ReleaseCheck<'_> {
    /// Checks the release's manifests. For a pending release, also checks what Helm would do to the installed CRDs.
    pub fn run(&self) -> Checked {
        let mut progress = Progress::default();
        let (reason, severity) = match self.check(&mut progress) {
            Ok(()) => return progress.checked,
            Err(Unfinished::OutOfTime) => ("the webhook's time ran out".into(), Severity::Undecided),
            Err(Unfinished::UnreadableCrds(Unavailable::Passing(reason))) => (reason, Severity::Undecided),
            Err(Unfinished::UnreadableCrds(reason)) => (reason.to_string(), Severity::Advisory),
            Err(Unfinished::OverBudget) => ("its YAML takes too much memory to parse".into(), Severity::Deniable),
            Err(Unfinished::Undecodable(reason @ Undecodable::TooLarge)) => (reason.to_string(), Severity::Deniable),
            // The Secret was not written by Helm, or Helm has a new format.
            Err(Unfinished::Undecodable(reason)) => (reason.to_string(), Severity::Advisory),
        };
        let message = format!("the Helm release was not checked, because {reason}.");
        progress.checked.findings.extend(self.unchecked(&message, severity));
        progress.checked
    }

    fn check(&self, progress: &mut Progress) -> Result<(), Unfinished> {
        self.may_go_on(&Budget::default())?;
        let release =
            UnpackedRelease::decode(self.secret.object["data"]["release"].text()).map_err(Unfinished::Undecodable)?;
        let (namespace, name) = (release.namespace_or(self.secret.namespace), self.label("name"));
        if self.policy.exempts_namespace(namespace) {
            return Ok(());
        }
        let lookup = ReleaseLookup { bundle: self.learn(&release, namespace)?, cluster: self.cluster };
        let acceptance = &accept::from_label(self.label(accept::ACCEPT), &self.policy.rule_ids);
        let status = self.label("status");
        let is_install = status == INSTALL;
        // Helm never upgrades the CRDs in `crds/`, so charts use a Job for that. We cannot tell what the CRDs will look
        // like after the Job.
        let crds_may_change = release.early_jobs().any(|job| job.name.contains("crd") || job.path.contains("crd"));
        let origin = |is_test| Origin::Release {
            write: self.write,
            name,
            namespace,
            acceptance,
            is_install,
            is_test,
            crds_may_change,
        };
        let budget = manifests::budget(&release);
        for rendered in manifests::documents(&release) {
            let origin = origin(rendered.hook.is_some_and(Hook::is_test));
            let pipeline =
                Pipeline { policy: self.policy, lookup: &lookup, origin, placement: Placement::within(namespace) };
            for finding in self.check_document(&rendered, &pipeline, &budget, progress)? {
                keep(&mut progress.checked.findings, Finding { file: rendered.template.clone(), ..finding });
            }
        }

        // Unread values only warn, so they are skipped without a retry when time has run out.
        if let Some((chart, values)) = (!(self.is_over)()).then(|| values::unread(&release)).flatten() {
            let subject = Subject::identified(&Json::Null, RELEASE, namespace, name, origin(false));
            for value in &values {
                let incident = Incident::UnreadValue { value, chart: &chart, is_proved: false, patch: &[] };
                for finding in self.policy.check_incident(&incident, &subject, self.cluster) {
                    keep(&mut progress.checked.findings, finding);
                }
            }
        }

        // A document that we could not read may be the CRD that seems to be gone.
        if CHECKED_STATUSES.contains(&status) && !progress.has_unreadable_document {
            let upgrade = Upgrade {
                release: ReleaseId { namespace, name },
                write: self.write,
                contents: &progress.contents,
                new_crds: &lookup.bundle.catalog,
                is_install,
                may_migrate: release.early_jobs().next().is_some(),
            };
            let of_crds = upgrade.check(self.policy, self.cluster).map_err(Unfinished::UnreadableCrds)?;
            progress.checked.findings.extend(of_crds.findings);
            progress.checked.expected_deletions = of_crds.expected_deletions;
        }
        Ok(())
    }

    /// Collects what the release itself defines, such as CRDs, namespaces and ServiceAccounts.
    fn learn(&self, release: &UnpackedRelease, namespace: &str) -> Result<Bundle, Unfinished> {
        let (mut bundle, budget) = (Bundle::default(), manifests::budget(release));
        for document in manifests::documents(release).filter_map(|rendered| rendered.document) {
            // The API server will say what is wrong with a CRD that we cannot use.
            bundle.learn_from(&document, Placement::within(namespace), &budget);
            self.may_go_on(&budget)?;
        }
        Ok(bundle)
    }

    /// Checks the objects in one document. Malformed manifests are left to Helm and the API server. Findings get no
    /// position, since a position in the rendered text would mean nothing to the chart's author.
    fn check_document(
        &self,
        rendered: &Rendered<'_>,
        pipeline: &Pipeline<'_>,
        budget: &Budget,
        progress: &mut Progress,
    ) -> Result<Vec<Finding>, Unfinished> {
        let parsed = rendered.document.as_ref().and_then(|it| Some((it, it.parse_within(budget).ok()?)));
        self.may_go_on(budget)?;
        let Some((document, trees)) = parsed else {
            progress.has_unreadable_document = true;
            let message = "a manifest in the Helm release was not checked, because it cannot be read.";
            return Ok(self.unchecked(message, Severity::Advisory));
        };
        let mut all = Vec::new();
        for object in trees.iter().flat_map(manifest::objects) {
            self.may_go_on(budget)?;
            if rendered.hook.is_none() {
                progress.contents.add(object);
            }
            let Outcome::Checked { findings, .. } = pipeline.check_object(document, object) else { continue };
            for (_, finding) in findings {
                keep(&mut all, finding);
            }
        }
        Ok(all)
    }

    fn may_go_on(&self, budget: &Budget) -> Result<(), Unfinished> {
        if budget.is_exceeded() {
            Err(Unfinished::OverBudget)
        } else if (self.is_over)() {
            Err(Unfinished::OutOfTime)
        } else {
            Ok(())
        }
    }

    /// The finding for a release, or a part of one, that could not be checked.
    fn unchecked(&self, message: &str, severity: Severity) -> Vec<Finding> {
        let acceptance = &accept::from_label(self.label(accept::ACCEPT), &self.policy.rule_ids);
        self.policy.check_incident(
            &Incident::UncheckedRelease { message, severity, acceptance },
            self.secret,
            self.cluster,
        )
    }

    fn label(&self, key: &str) -> &str {
        self.secret.object.labels()[key].text()
    }
}

fn keep(findings: &mut Vec<Finding>, finding: Finding) {
    let room = if finding.action() == Action::Deny { 2 * MAX_FINDINGS } else { MAX_FINDINGS };
    if findings.len() < room {
        findings.push(finding);
    }
}
