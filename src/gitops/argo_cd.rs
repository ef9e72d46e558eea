//! Argo CD's labels and annotations, and the settings that decide which of them Argo CD uses to track objects.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use crate::json::{Json, Path};

pub const MANAGER: &str = "argocd-controller";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The labels that Argo CD commonly uses to track objects.
pub const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", INSTANCE_LABEL];
pub const TRACKING_ANNOTATION: &str = "argocd.argoproj.io/tracking-id";
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const SWITCH: &[&str] = &["true", "false"];
/// Argo CD's sync options, each with its valid values. Argo CD requires the exact spelling.
pub const KNOWN_SYNC_OPTIONS: [(&str, &[&str]); 14] = [
    ("ApplyOutOfSyncOnly", SWITCH),
    ("ClientSideApplyMigration", SWITCH),
    ("CreateNamespace", SWITCH),
    ("Delete", &["false", "confirm", "true"]),
    ("FailOnSharedResource", SWITCH),
    ("Force", SWITCH),
    ("Prune", &["false", "confirm", "true"]),
    ("PruneLast", SWITCH),
    ("PrunePropagationPolicy", &["foreground", "background", "orphan"]),
    ("Replace", SWITCH),
    ("RespectIgnoreDifferences", SWITCH),
    ("ServerSideApply", SWITCH),
    ("SkipDryRunOnMissingResource", SWITCH),
    ("Validate", SWITCH),
];
pub const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

/// Whether Argo CD's syncs write under this field manager. If a sync names no manager, the API server uses the name of
/// the client's program.
pub fn is_manager(manager: &str) -> bool {
    matches!(manager, MANAGER | "argocd-application-controller" | "argocd")
}

/// The options in the object's sync-options or compare-options annotation.
pub fn options<'a>(object: &'a Json<'_>, annotation: &str) -> impl Iterator<Item = &'a str> {
    object.annotations()[annotation].text().split(',').map(str::trim).filter(|option| !option.is_empty())
}

/// Whether Argo CD is told to ignore that the object is not in Git.
pub fn may_be_extraneous(object: &Json<'_>) -> bool {
    options(object, COMPARE_OPTIONS).any(|option| option == "IgnoreExtraneous")
}

/// Whether the path points to a label or an annotation that Argo CD uses to track objects.
pub fn is_tracking_mark(path: &Path<'_>) -> bool {
    TRACKING_LABELS.map(Path::label).contains(path) || *path == Path::annotation(TRACKING_ANNOTATION)
}

/// The limit on custom tracking labels. The oldest are kept, so that a new ConfigMap cannot push them out.
const MAX_CUSTOM_LABELS: usize = 16;
/// The longest label key: a prefix of 253 bytes, a slash, and a name of 63 bytes.
const MAX_LABEL_BYTES: usize = 317;

/// How the Argo CD installations in a cluster track their objects, according to their `argocd-cm`. Empty if there is no
/// such ConfigMap, or if we are not allowed to read it.
///
/// Anyone who may create a ConfigMap can pose as an Argo CD. So these settings may make us protect an object, but never
/// make us strip anything from an object.
#[derive(Debug, Default, PartialEq)]
pub struct ArgoCd(BTreeSet<Tracking>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Tracking {
    created: String,
    label: String,
    /// `None` if the tracking method is not set and the version of Argo CD, which decides the default, is not known.
    is_by_label: Option<bool>,
}

impl ArgoCd {
    pub fn learn(&mut self, config_map: &Json<'_>) {
        let (metadata, data) = (&config_map["metadata"], &config_map["data"]);
        let label = match data["application.instanceLabelKey"].text() {
            "" => INSTANCE_LABEL,
            label if label.len() <= MAX_LABEL_BYTES => label,
            _ => return,
        };
        let version = metadata["labels"]["app.kubernetes.io/version"].text().trim_start_matches('v');
        let major = version.split_once('.').and_then(|(major, _)| major.parse::<u32>().ok());
        let is_by_label = match data["application.resourceTrackingMethod"].text() {
            "annotation" | "annotation+label" => Some(false),
            "label" => Some(true),
            // The default has been the annotation since 3.0.
            "" => major.map(|major| major < 3),
            _ => None,
        };
        self.0.insert(Tracking {
            created: metadata["creationTimestamp"].text().into(),
            label: label.into(),
            is_by_label,
        });
    }

    /// The labels that any Argo CD in the cluster may track by, except the default label.
    pub fn custom_labels(&self) -> Vec<&str> {
        let mut labels = Vec::new();
        for Tracking { label, .. } in self.0.iter().filter(|it| it.is_by_label != Some(false)) {
            if label != INSTANCE_LABEL && labels.len() < MAX_CUSTOM_LABELS && !labels.contains(&label.as_str()) {
                labels.push(label);
            }
        }
        labels
    }

    /// Whether any Argo CD in the cluster tracks by this label. `None` if that is not known.
    pub fn tracks_by(&self, label: &str) -> Option<bool> {
        let answers = || self.0.iter().filter(|it| it.label == label).map(|it| it.is_by_label);
        if answers().any(|answer| answer == Some(true)) {
            return Some(true);
        }
        (!self.0.is_empty() && answers().all(|answer| answer.is_some())).then_some(false)
    }
}

/// The annotations that stop Argo CD from deleting an object. `Prune=false` applies in a sync. When the Application is
/// deleted, only `Delete=false` applies.
pub const PROTECTION: [(&str, &[&str]); 2] =
    [(SYNC_OPTIONS, &["Prune=false", "Delete=false"]), (COMPARE_OPTIONS, &["IgnoreExtraneous"])];

/// The protecting annotations that the object still needs. Each value keeps the options that the object already has.
pub fn protecting_annotations(object: &Json<'_>) -> BTreeMap<&'static str, String> {
    let mut annotations = BTreeMap::new();
    for (annotation, wanted) in PROTECTION {
        let present: Vec<_> = options(object, annotation).collect();
        let missing: Vec<_> = wanted.iter().copied().filter(|option| !present.contains(option)).collect();
        if !missing.is_empty() {
            annotations.insert(annotation, [present, missing].concat().join(","));
        }
    }
    annotations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn only_what_the_config_map_says_is_known() {
        let (key, method) = ("application.instanceLabelKey: my/app", "application.resourceTrackingMethod");
        let version = |version| format!("metadata: {{labels: {{app.kubernetes.io/version: {version}}}}}");
        for (config_map, by_default_label, by_own, is_own_protected) in [
            ("data: {}".to_owned(), None, Some(false), false),
            (version("v2.14.1"), Some(true), Some(false), false),
            (version("v3.0.0"), Some(false), Some(false), false),
            (format!("data: {{{key}}}"), Some(false), None, true),
            (format!("data: {{{key}, {method}: label}}"), Some(false), Some(true), true),
            (format!("data: {{{key}, {method}: annotation+label}}"), Some(false), Some(false), false),
        ] {
            let mut argo_cd = ArgoCd::default();
            assert_eq!(argo_cd.tracks_by(INSTANCE_LABEL), None);
            argo_cd.learn(&yaml(&config_map));
            let known =
                (argo_cd.tracks_by(INSTANCE_LABEL), argo_cd.tracks_by("my/app"), argo_cd.custom_labels() == ["my/app"]);
            assert_eq!(known, (by_default_label, by_own, is_own_protected), "{config_map}");
        }
    }
}
