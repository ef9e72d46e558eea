//! The object that is being checked, and where it comes from.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::compare::{Difference, missing_fields};
use crate::gitops::applied::{self, Applied, Delivery};
use crate::gitops::{DeployedBy, Deployer};
use crate::json::Json;
use crate::object::{Gvk, ObjectRef, Write, Writer, Writers, known_writers};
use crate::schema::{Node, Unknown};

/// The object that the rules check.
pub struct Subject<'a> {
    pub object: &'a Json<'a>,
    pub gvk: Gvk<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
    pub origin: Origin<'a>,
    /// The manifest as its author wrote it, before the API server pruned it.
    pub applied: Option<Applied<'a>>,
    /// A stored object's manifest in its deployed Helm release, if a scan has read the release.
    pub released: Option<&'a Json<'a>>,
    /// The earlier manifests in the same document, which this one overwrites because a `---` is missing.
    pub overwritten: Vec<String>,
    pub form: Form,
    /// The manifest is in a file that a kustomization includes.
    pub is_kustomized: bool,
    /// A kustomization adds labels to its selector.
    pub gets_selector: bool,
    /// A kustomization sets the object's namespace or, for a Namespace, its name.
    pub gets_namespace: bool,
    /// What is known of the build that produced the manifest.
    pub build: Option<&'a Build>,
    /// Why checks were skipped, with one sentence for each reason.
    skipped: RefCell<Vec<&'static str>>,
    /// Computed on first use, because it needs `managedFields` to be parsed.
    deployed_by: OnceCell<Option<DeployedBy>>,
    /// A schema under which the object has every field of the applied manifest.
    is_complete_under: OnceCell<Arc<Node>>,
}

/// Whether a manifest in a file is the whole object that will be applied, or only a part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Whole,
    /// A kustomization patches it, or replaces values in it.
    Base,
    /// It is merged into another manifest.
    Patch,
}

/// What Helm, kustomize and Flux do to make a set of manifests.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Build {
    /// The kinds and the former names of the generated ConfigMaps and Secrets that have been given a hash.
    pub hashed: Vec<(String, String)>,
    /// The variables that Flux substitutes in this build. `None` if Flux does no substitution, or if we do not know all
    /// the variables.
    pub variables: Option<BTreeSet<String>>,
    /// Helm's output is applied as it is, and does not pass through kustomize.
    pub is_helm_alone: bool,
    /// The `labels` and `annotations` that Flux sets on every object, as JSON.
    pub common_metadata: Option<String>,
}

/// Where a subject comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// An admission request.
    Write(&'a Write<'a>),
    /// A manifest inside the Helm release that this request stores.
    Release {
        write: &'a Write<'a>,
        name: &'a str,
        namespace: &'a str,
        /// What the release's label accepts, in the syntax of the annotation.
        acceptance: &'a str,
        /// The release has no earlier revision, so its objects are new.
        is_install: bool,
        /// The manifest is a test hook, which only `helm test` applies.
        is_test: bool,
        /// A Job of the release may change CRDs before the manifest is applied.
        crds_may_change: bool,
    },
    File,
    /// Read from the cluster.
    Stored,
}

impl<'a> Subject<'a> {
    pub fn new(object: &'a Json<'a>, origin: Origin<'a>) -> Self {
        Self::identified(object, Gvk::of(object), object.namespace(), object.name(), origin)
    }

    /// Makes a subject of an object that may lack its own kind or name, as in a review or in a list.
    pub fn identified(
        object: &'a Json<'a>,
        gvk: Gvk<'a>,
        namespace: &'a str,
        name: &'a str,
        origin: Origin<'a>,
    ) -> Self {
        let mut subject = Self {
            object,
            gvk,
            namespace,
            name,
            origin,
            applied: None,
            released: None,
            overwritten: Vec::new(),
            form: Form::Whole,
            is_kustomized: false,
            gets_selector: false,
            gets_namespace: false,
            build: None,
            skipped: RefCell::default(),
            deployed_by: OnceCell::new(),
            is_complete_under: OnceCell::new(),
        };
        if let Origin::Write(write) = origin {
            let manifest = applied::manifest_in(object, gvk, namespace, name);
            subject.applied = manifest.map(|manifest| Applied { manifest, delivery: Delivery::of(object, write) });
        }
        subject
    }

    /// Makes a subject of an object from the cluster. The caller gives `gvk`, because the items of a list may lack
    /// their `apiVersion` and `kind`.
    pub fn stored(object: &'a Json<'a>, gvk: Gvk<'a>, deployers: &Writers) -> Self {
        let manifest = applied::recorded_manifest(object, gvk, deployers);
        let applied = manifest.map(|manifest| Applied { manifest, delivery: Delivery::Carried });
        Self { applied, ..Self::identified(object, gvk, object.namespace(), object.name(), Origin::Stored) }
    }

    /// The group, version and kind of `tree`, which is the object or one of its manifests. A hand-written review may
    /// give these only in the request, not in the object.
    pub fn gvk_of(&self, tree: &'a Json<'a>) -> Gvk<'a> {
        if std::ptr::eq(tree, self.object) { self.gvk } else { Gvk::of(tree) }
    }

    /// Records that a rule has skipped a check, so that the report can say so.
    pub fn note_skipped(&self, reason: &'static str) {
        let mut skipped = self.skipped.borrow_mut();
        if !skipped.contains(&reason) {
            skipped.push(reason);
        }
    }

    pub fn take_skipped(&self) -> Vec<&'static str> {
        self.skipped.take()
    }

    pub fn write(&self) -> Option<&'a Write<'a>> {
        if let Origin::Write(write) = self.origin { Some(write) } else { None }
    }

    pub fn old(&self) -> Option<&'a Json<'a>> {
        self.write()?.old
    }

    /// The manifest that was applied before this write.
    pub fn old_applied(&self) -> Option<Json<'a>> {
        applied::manifest_in(self.old()?, self.gvk, self.namespace, self.name)
    }

    /// The manifest whose fields this write sends. `None` if the write only keeps the annotation from an earlier apply.
    pub fn sent_manifest(&self) -> Option<&Json<'a>> {
        let applied = self.applied.as_ref()?;
        applied.is_sent().then_some(&applied.manifest)
    }

    /// The manifest, if this write applies a new or changed one through the request's own version.
    pub fn new_manifest(&self) -> Option<&Json<'a>> {
        let applied = self.applied.as_ref()?;
        (applied.delivery == Delivery::New && Gvk::of(&applied.manifest) == self.gvk).then_some(&applied.manifest)
    }

    /// The fields that the schema knows and the applied manifest sets, but the object lacks. Several checks ask for
    /// these fields, and nearly always there are none. So an empty answer is remembered.
    pub fn missing_fields(&self, schema: &Arc<Node>) -> Vec<Difference<'_>> {
        let is_complete = self.is_complete_under.get().is_some_and(|known| Arc::ptr_eq(known, schema));
        let Some(applied) = self.applied.as_ref().filter(|_| !is_complete) else { return Vec::new() };
        let fields = missing_fields(schema, &applied.manifest, self.object);
        if fields.is_empty() {
            self.is_complete_under.get_or_init(|| schema.clone());
        }
        fields
    }

    pub fn deployed_by(&self) -> Option<&DeployedBy> {
        let of_release = || match self.origin {
            Origin::Release { name, namespace, .. } => DeployedBy::new(DeployedBy::RELEASE, namespace, name),
            _ => None,
        };
        self.deployed_by.get_or_init(|| DeployedBy::of(self.object, self.gvk, self.name).or_else(of_release)).as_ref()
    }

    /// Sets the deployer, for callers that know it better than the object's own metadata shows.
    pub fn deployed_as(self, deployer: Option<DeployedBy>) -> Self {
        if deployer.is_some() { Self { deployed_by: deployer.into(), ..self } } else { self }
    }

    pub fn deployer(&self) -> Deployer {
        Deployer::of(self.deployed_by(), self.object)
    }

    pub fn id(&self) -> ObjectRef<'a> {
        ObjectRef { gvk: self.gvk, namespace: self.namespace, name: self.name }
    }

    pub fn is_status_write(&self) -> bool {
        self.write().is_some_and(|write| write.subresource == "status")
    }

    /// Whether this is a write to the `scale` subresource. `object` is then only a Scale, and not the whole object.
    pub fn is_scale_write(&self) -> bool {
        self.write().is_some_and(|write| write.subresource == "scale")
    }

    /// Whether the field is empty or belongs to the status. Such a field is not denied: typed clients and templates
    /// send empty values that nobody has set, and an operator must be able to report its status.
    pub fn is_status_or_empty(&self, field: &Unknown<'_>) -> bool {
        field.value.is_empty() || self.is_status_write() || field.path.is_under("status")
    }

    /// Whether the write follows a deletion, or is part of a restore. Such a write is never denied, since that would
    /// block the deletion or a disaster recovery.
    pub fn is_deleting_or_restored(&self) -> bool {
        self.write()
            .is_some_and(|write| !write.is_deletion && (self.is_restore(write) || self.object.is_being_deleted()))
    }

    /// Whether a backup tool is restoring the object. Velero never removes its label, so only the write that sets the
    /// label counts as the restore.
    fn is_restore(&self, write: &Write<'_>) -> bool {
        let label = |object: &'a Json<'a>| object.labels().get("velero.io/restore-name");
        label(self.object).is_some() && self.old().and_then(label) != label(self.object)
            || known_writers::is_backup_tool(&Writer::of_request(write))
    }
}
