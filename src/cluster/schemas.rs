//! The cluster's schemas, compiled: its CRDs and its built-in kinds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::stream::{self, StreamExt};

use super::api::{Api, CRDS, Error, View};
use crate::engine::Unavailable;
use crate::gitops::helm::ReleaseId;
use crate::json::Json;
use crate::object::Gvk;
use crate::schema::{Catalog, Crd, Detail, Kinds, builtin, compile_openapi};

/// One CRD can hold a megabyte of descriptions, so the page size decides the peak memory use.
const PAGE_SIZE: u32 = 10;
const CONCURRENT_READS: usize = 4;

/// Lists all CRDs, for a caller that does not watch them.
pub async fn load(api: &Api, detail: Detail) -> Result<Catalog, Error> {
    Ok(list(api, detail, PAGE_SIZE, || {}).await?.0)
}

/// All CRDs, and the resourceVersion from which to watch them.
pub async fn list(api: &Api, detail: Detail, page_size: u32, after_each: fn()) -> Result<(Catalog, String), Error> {
    let mut catalog = Catalog::default();
    let visit = |object: &Json<'_>| {
        if let Some(crd) = compile(object, detail) {
            catalog.insert_live(crd);
        }
        after_each();
    };
    let resource_version = api.list(CRDS.in_pages_of(page_size, View::Whole), visit).await?.unwrap_or_default();
    Ok((catalog, resource_version))
}

/// The cluster's schemas for the kinds of one built-in API version. There are none if it is not served.
pub fn builtin(api: &Api, group: &str, version: &str) -> impl Future<Output = Result<Kinds, Error>> + use<> {
    let (read, group, version) = (api.openapi(group, version), group.to_owned(), version.to_owned());
    async move {
        let Some(text) = read.await? else { return Ok(Kinds::new()) };
        let compile = move || Some(compile_openapi(&Json::parse(&text).ok()?, &group, &version));
        tokio::task::spawn_blocking(compile).await.ok().flatten().ok_or(Error::Garbled)
    }
}

/// The cluster's schemas for each built-in API version that we know, by `apiVersion`, and the first read error. A 403
/// (forbidden) is returned only if there is no other error.
pub async fn all_builtin(api: &Api) -> (BTreeMap<String, Result<Kinds, Unavailable>>, Result<(), Error>) {
    let versions: BTreeSet<_> = builtin::kinds().map(|kind| (kind.gvk.group, kind.gvk.version)).collect();
    let read =
        async |(group, version)| (Gvk { group, version, kind: "" }.api_version(), builtin(api, group, version).await);
    let answers: Vec<_> = stream::iter(versions).map(read).buffered(CONCURRENT_READS).collect().await;
    let failure =
        answers.iter().filter_map(|(_, kinds)| kinds.as_ref().err()).min_by_key(|it| it.code() == Some(403)).cloned();
    let unavailable = |_| Unavailable::Lasting("its OpenAPI document could not be read".into());
    let all = answers.into_iter().map(|(api_version, kinds)| (api_version, kinds.map_err(unavailable))).collect();
    (all, failure.map_or(Ok(()), Err))
}

/// Reads one CRD from the cluster, without waiting for the watch. If `cached` is still current, only the metadata is
/// fetched.
pub async fn current(api: &Api, name: &str, cached: Option<Arc<Crd>>) -> Result<Option<Arc<Crd>>, Error> {
    let object = CRDS.named(name);
    if let Some(cached) = cached {
        let Some(metadata) = api.read(&object, View::Metadata).await? else { return Ok(None) };
        if Json::parse(&metadata).is_ok_and(|metadata| cached.is_revision_of(&metadata)) {
            return Ok(Some(cached));
        }
    }
    let crd = api.read(&object, View::Whole).await?.and_then(|text| compile(&Json::parse(&text).ok()?, Detail::Fields));
    Ok(crd.filter(|crd| crd.has_its_kind))
}

/// The CRDs that Helm has marked as part of a release of this name.
pub async fn of_release(api: Api, release: String) -> Result<Vec<Arc<Crd>>, Error> {
    let (mut names, mut crds) = (Vec::new(), Vec::new());
    let note = |crd: &Json<'_>| {
        names.extend(ReleaseId::of(crd).filter(|it| it.name == release).map(|_| crd.name().to_owned()))
    };
    api.list(CRDS.in_pages_of(10 * PAGE_SIZE, View::Metadata), note).await?;
    for name in names {
        crds.extend(current(&api, &name, None).await?);
    }
    Ok(crds)
}

pub fn compile(object: &Json<'_>, detail: Detail) -> Option<Arc<Crd>> {
    Crd::compile(object, detail).ok().map(Arc::new)
}
