//! Compiles a CustomResourceDefinition, and compares its versions.

use super::compile::{Compiler, Dialect};
use super::lazy::LazySchema;
use super::values::ValueRules;
use super::{dropped_by, intercept, kept};
use crate::json::{Json, Member, Path};

/// A CRD, with only what the rules need.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Crd {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// A webhook converts between versions, so schemas do not tell what a conversion keeps.
    pub converts: bool,
    pub openness: intercept::Openness,
    /// We have opened or closed the CRD, and have not yet returned the ownership of `spec.versions` to its earlier
    /// owner.
    pub is_managed_by_us: bool,
    /// Its author has dropped fields that we have [`kept`].
    pub has_kept_fields: bool,
    /// It is made from a schema file, which may lag behind the CRD that is installed.
    pub may_be_outdated: bool,
    pub uid: String,
    pub generation: u64,
    /// The versions that objects may be stored in, as the cluster reports them.
    pub stored_versions: Vec<String>,
    /// False if the API server has not accepted its kind, as when another CRD has that kind already.
    pub has_its_kind: bool,
    /// False until the API server serves the CRD. Until then the CRD can have no objects.
    pub is_established: bool,
    /// Only the annotations that say who deploys the CRD and what its author accepts.
    pub annotations: Json<'static>,
    storage: Version,
    others: Vec<Version>,
}

/// One version of a CRD.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, clippy::struct_field_names, reason = "they are Kubernetes' own")]
pub struct Version {
    pub name: String,
    pub api_version: String,
    pub served: bool,
    pub has_status: bool,
    /// The schema as its author wrote it, even if the live CRD is intercepted.
    pub schema: LazySchema,
    /// It lacks fields of the storage version, so an update through it erases them.
    pub erases: bool,
    /// It has fields that the storage version drops.
    pub overflows: bool,
    /// The storage version's value rules for the fields that this version lacks.
    lacked_fields: Option<Box<ValueRules>>,
    pub deprecated: bool,
    /// The rules for values. Present with [`Detail::Values`], and for a version that `erases`, because a repair must
    /// leave the object valid in that version.
    pub values: Option<Box<ValueRules>>,
}

/// How much of a CRD to keep.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Which fields there are. That is all the webhook needs, since the API server checks values.
    #[default]
    Fields,
    /// Like `Fields`, but each schema is compiled when it is first needed. Use this for all the CRDs of a cluster.
    FieldsWhenNeeded,
    /// The fields, and the rules for their values. This takes several times as much memory.
    Values,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidCrd {
    #[error("it is not apiextensions.k8s.io/v1, the only form that Kubernetes still accepts")]
    NotV1,
    #[error("it has no {0}")]
    Missing(&'static str),
}

impl Crd {
    pub fn compile<'a>(crd: &'a Json<'a>, detail: Detail) -> Result<Self, InvalidCrd> {
        // Items of a list response carry no apiVersion.
        if !matches!(crd["apiVersion"].text(), "apiextensions.k8s.io/v1" | "") {
            return Err(InvalidCrd::NotV1);
        }
        let spec = &crd["spec"];
        let required = |value: &Json<'_>, name| value.as_str().map(str::to_owned).ok_or(InvalidCrd::Missing(name));
        let converts = spec["conversion"]["strategy"].text() == "Webhook";
        let (is_lazy, is_compared) =
            (detail == Detail::FieldsWhenNeeded, !converts && spec["versions"].items().len() > 1);
        let source_of = |version: &'a Json<'a>| {
            if spec["preserveUnknownFields"].is_true() { &Json::Null } else { &version["schema"]["openAPIV3Schema"] }
        };
        let mut compiler = Compiler::new(Dialect::Crd);
        let (mut storage, mut others) = (None, Vec::new());
        for version in spec["versions"].items() {
            let (openapi, has_status) =
                (&version["schema"]["openAPIV3Schema"], version["subresources"]["status"].is_object());
            let schema = if is_lazy && !is_compared {
                LazySchema::packed(source_of(version))
            } else {
                LazySchema::compiled(compiler.resource(source_of(version)))
            };
            let value_rules = || Box::new(ValueRules::new(openapi, schema.shared().clone(), has_status));
            let name = required(&version["name"], "spec.versions[].name")?;
            let compiled = Version {
                api_version: format!("{}/{name}", spec["group"].text()),
                name,
                served: version["served"].is_true(),
                has_status,
                erases: false,
                overflows: false,
                lacked_fields: None,
                deprecated: version["deprecated"].is_true(),
                values: (detail == Detail::Values).then(value_rules),
                schema,
            };
            if version["storage"].is_true() {
                storage = Some((compiled, openapi));
            } else {
                others.push(compiled);
            }
        }
        let (mut storage, storage_source) = storage.ok_or(InvalidCrd::Missing("version with storage: true"))?;
        let written =
            |name: &str| spec["versions"].items().iter().find(|it| it["name"].text() == name).unwrap_or(&Json::Null);
        for version in others.iter_mut().filter(|_| !converts) {
            version.compare_with(&storage, storage_source);
            if version.erases && version.values.is_none() {
                let openapi = &written(&version.name)["schema"]["openAPIV3Schema"];
                version.values =
                    Some(ValueRules::new(openapi, version.schema.shared().clone(), version.has_status).into());
            }
        }
        // Pack the schemas again, unless the versions differ. Every computation of the registration needs the schemas
        // of versions that differ.
        if is_lazy && is_compared && !others.iter().any(|version| version.erases || version.overflows) {
            for version in others.iter_mut().chain([&mut storage]) {
                version.schema = LazySchema::packed(source_of(written(&version.name)));
            }
        }
        others.sort_by_cached_key(|version| std::cmp::Reverse(kube::core::Version::parse(&version.name).priority()));
        Ok(Self {
            group: required(&spec["group"], "spec.group")?,
            kind: required(&spec["names"]["kind"], "spec.names.kind")?,
            plural: required(&spec["names"]["plural"], "spec.names.plural")?,
            namespaced: spec["scope"].text() != "Cluster",
            converts,
            openness: intercept::Openness::of(crd),
            is_managed_by_us: intercept::is_managed_by_us(crd),
            has_kept_fields: kept::has_any(crd),
            may_be_outdated: false,
            uid: crd["metadata"]["uid"].text().to_owned(),
            generation: generation(crd),
            stored_versions: crd["status"]["storedVersions"].items().iter().map(|it| it.text().to_owned()).collect(),
            has_its_kind: crd["status"]["acceptedNames"]["kind"] == spec["names"]["kind"],
            is_established: is_established(crd),
            annotations: kept_annotations(crd),
            storage,
            others,
        })
    }

    /// Whether this is only a part of a CRD, such as a kustomize patch in a kubebuilder project.
    pub fn is_patch(crd: &Json<'_>) -> bool {
        crd["spec"]["names"].is_null()
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// Whether the uid and the generation of `crd` are those of the revision that was compiled.
    pub fn is_revision_of(&self, crd: &Json<'_>) -> bool {
        self.uid == crd["metadata"]["uid"].text() && self.generation == generation(crd)
    }

    pub fn storage(&self) -> &Version {
        &self.storage
    }

    /// All versions: the storage version first, then from newest to oldest.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        std::iter::once(&self.storage).chain(&self.others)
    }

    pub fn served(&self) -> impl Iterator<Item = &Version> {
        self.versions().filter(|version| version.served)
    }

    /// The version of this name, if it is served.
    pub fn version(&self, name: &str) -> Option<&Version> {
        self.served().find(|version| version.name == name)
    }

    /// The version of this name, even if it is not served.
    pub fn any_version(&self, name: &str) -> Option<&Version> {
        self.versions().find(|version| version.name == name)
    }

    /// The served version that discovery prefers, and that a client uses unless it is told otherwise.
    pub fn preferred(&self) -> Option<&Version> {
        self.served().max_by_key(|version| kube::core::Version::parse(&version.name).priority())
    }

    /// A served version through which a read shows every stored field.
    pub fn complete_view(&self) -> Option<&Version> {
        self.served().find(|version| !version.erases)
    }

    /// Whether a field at this path reaches the storage version as it is.
    pub fn stores(&self, path: &Path<'_>) -> bool {
        !self.converts && self.storage.schema.at(path).is_some()
    }
}

impl Version {
    /// Whether the storage version would take this value for a field that this version lacks.
    pub fn may_write_through(&self, path: &Path<'_>, value: &Json<'_>) -> bool {
        self.lacked_fields.as_ref().is_some_and(|rules| rules.allow(path, value))
    }

    /// Works out what is lost between this version and the storage version, whose OpenAPI schema is `source`.
    fn compare_with(&mut self, storage: &Self, source: &Json<'_>) {
        self.erases = !dropped_by(&storage.schema, &self.schema).is_empty();
        self.overflows = !dropped_by(&self.schema, &storage.schema).is_empty();
        if self.erases {
            self.lacked_fields =
                Some(ValueRules::of_lacked_fields(source, storage.schema.shared().clone(), &self.schema).into());
        }
    }
}

/// Whether the API server serves the CRD. A manifest has no status, and counts as established.
fn is_established(crd: &Json<'_>) -> bool {
    let says_so =
        |condition: &Json<'_>| condition["type"].text() == "Established" && condition["status"].text() == "True";
    crd["status"].is_null() || crd["status"]["conditions"].items().iter().any(says_so)
}

/// The annotations of Helm and of prunesafe. The others are left out, as one of them may be a copy of the whole CRD.
fn kept_annotations(crd: &Json<'_>) -> Json<'static> {
    let is_kept =
        |key: &str| ["meta.helm.sh/", "helm.sh/", "prunesafe.dev/"].iter().any(|prefix| key.starts_with(prefix));
    let owned =
        |it: &Member<'_>| Member::new(it.key.to_string().into(), Json::String(it.value.text().to_owned().into()));
    Json::object(crd.annotations().members().iter().filter(|it| is_kept(&it.key)).map(owned).collect())
}

fn generation(crd: &Json<'_>) -> u64 {
    match &crd["metadata"]["generation"] {
        Json::Number(number) => number.as_u64().unwrap_or_default(),
        _ => 0,
    }
}
