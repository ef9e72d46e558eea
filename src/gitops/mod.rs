//! All that we know of Argo CD, Flux, Helm and kustomize: their marks on an object, their own objects, and their
//! syntax.

mod application;
pub mod applied;
pub mod argo_cd;
mod argo_cd_settings;
mod deployed_by;
pub mod deployers;
pub mod flux;
mod flux_object;
pub mod helm;
mod ignored;
pub mod kustomize;
pub mod placeholder;
mod selector;
pub mod substitution;

pub use application::{Application, Listing, is_same_server};
pub use applied::{Applied, Delivery, LAST_APPLIED};
pub use argo_cd_settings::ArgoCdSettings;
pub use deployed_by::{DeployedBy, Deployer};
pub use flux_object::FluxObject;
pub use ignored::IgnoredFields;
pub use selector::{Selector, Selectors};
