//! The causes that `why` tells apart.

use serde::Serialize;

use super::Problem;

/// A cause that `why` can report. Answers are printed in this order: first the causes that stop a sync, then those that
/// come back after each sync.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(into = "&str")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Suspended,
    Misconfigured,
    SourceNotReady,
    CannotRender,
    MissingCrd,
    MissingNamespace,
    MissingObject,
    AppliedTooLate,
    TooLarge,
    ImmutableField,
    LeftoverField,
    StaleSchema,
    InvalidValue,
    Denied,
    WebhookDown,
    Quota,
    Forbidden,
    Conflict,
    Failed,
    HookFailed,
    StuckDeleting,
    UnknownField,
    OldVersion,
    NoVolume,
    Unschedulable,
    ImagePull,
    Crashing,
    NotReady,
    Waiting,
    ClearedField,
    SharedObject,
    OtherManager,
    UnstableRender,
    DefaultInList,
    ChangedOnAdmission,
    EmptyValue,
    NormalisedValue,
    CopiedLabel,
    StillStored,
    Deleted,
    NotInGit,
    NotApplied,
    Unexplained,
}

/// A problem, with the cause of the difference or the failure that it explains.
#[derive(Debug, derive_more::Deref, derive_more::DerefMut)]
pub struct Diagnosis {
    #[deref]
    #[deref_mut]
    pub problem: Problem,
    /// `None` if the problem explains no difference or failure. A scan would find such a problem too.
    pub cause: Option<Cause>,
}

impl Problem {
    /// Makes the problem an explanation, which only warns.
    pub fn caused_by(self, cause: Cause) -> Diagnosis {
        Diagnosis { problem: self.advisory(), cause: Some(cause) }
    }
}

impl From<Problem> for Diagnosis {
    fn from(problem: Problem) -> Self {
        Self { problem, cause: None }
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The first sentence of the answer for this cause.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Suspended => "The deployer has been told to wait.",
            Self::Misconfigured => "The deployer's own settings prevent the sync.",
            Self::SourceNotReady => "The deployer cannot fetch its source.",
            Self::CannotRender => "The deployer cannot turn its source into manifests.",
            Self::MissingCrd => "The cluster does not have the kind.",
            Self::MissingNamespace => "The namespace does not exist.",
            Self::MissingObject => "The manifest names an object that does not exist.",
            Self::AppliedTooLate => "An early step of the sync needs an object that the sync applies later.",
            Self::TooLarge => "The object is too large to be applied in this way.",
            Self::ImmutableField => "The manifest changes a field that cannot be changed.",
            Self::LeftoverField => "A field that is left in the stored object conflicts with the new manifest.",
            Self::StaleSchema => "An outdated schema rejects a correct manifest.",
            Self::InvalidValue => "The API server refuses the manifest as invalid.",
            Self::Denied => "An admission policy denies the write.",
            Self::WebhookDown => "A webhook does not answer.",
            Self::Quota => "A quota or a limit of the namespace forbids the object.",
            Self::Forbidden => "The deployer lacks a right.",
            Self::Conflict => "The write conflicts with what is stored.",
            Self::Failed => "The sync has failed.",
            Self::HookFailed => "A hook has failed.",
            Self::StuckDeleting => "A deletion does not finish.",
            Self::UnknownField => "The schema lacks a field of the manifest.",
            Self::OldVersion => "An old API version loses a field, or is no longer served.",
            Self::NoVolume => "A pod or a claim does not get its volume.",
            Self::Unschedulable => "No node can run a pod.",
            Self::ImagePull => "A container's image cannot be pulled.",
            Self::Crashing => "A container does not start, or does not keep running.",
            Self::NotReady => "The object is not ready.",
            Self::Waiting => "The deployer or the object waits for something.",
            Self::ClearedField => "A field is removed before the object is stored.",
            Self::SharedObject => "The object is deployed twice.",
            Self::OtherManager => "Another writer changes a field that the manifest sets.",
            Self::UnstableRender => "The same source gives different manifests each time.",
            Self::DefaultInList => "The API server fills in defaults inside a list, which Argo CD does not expect.",
            Self::ChangedOnAdmission => "A value is changed before the object is stored.",
            Self::EmptyValue => "An empty value is not stored as it is written.",
            Self::NormalisedValue => "A value is stored in another spelling.",
            Self::CopiedLabel => "An operator has copied the Application's tracking label.",
            Self::StillStored => "A field has been removed from the manifest, but stays in the stored object.",
            Self::Deleted => "The object has been deleted since it was applied.",
            Self::NotInGit => "The object has been removed from Git, but is still in the cluster.",
            Self::NotApplied => "The manifest has not been applied.",
            Self::Unexplained => "There is a difference, and no evidence of its cause.",
        }
    }

    /// Whether a deployer that fails for this cause applies nothing more. The same cause may also explain a difference
    /// that does not stop the sync, such as an unknown field that the API server drops.
    pub fn can_stop_a_sync(self) -> bool {
        match self {
            Self::Suspended
            | Self::Misconfigured
            | Self::SourceNotReady
            | Self::CannotRender
            | Self::MissingCrd
            | Self::MissingNamespace
            | Self::MissingObject
            | Self::AppliedTooLate
            | Self::StaleSchema
            | Self::TooLarge
            | Self::ImmutableField
            | Self::LeftoverField
            | Self::InvalidValue
            | Self::Denied
            | Self::WebhookDown
            | Self::Quota
            | Self::Forbidden
            | Self::Conflict
            | Self::Failed
            | Self::HookFailed
            | Self::StuckDeleting
            | Self::UnknownField
            | Self::OldVersion
            | Self::Waiting => true,
            Self::ClearedField
            | Self::SharedObject
            | Self::OtherManager
            | Self::UnstableRender
            | Self::DefaultInList
            | Self::ChangedOnAdmission
            | Self::EmptyValue
            | Self::NormalisedValue
            | Self::CopiedLabel
            | Self::StillStored
            | Self::NoVolume
            | Self::Unschedulable
            | Self::ImagePull
            | Self::Crashing
            | Self::NotReady
            | Self::Deleted
            | Self::NotInGit
            | Self::NotApplied
            | Self::Unexplained => false,
        }
    }
}
