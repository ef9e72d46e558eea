//! Unpacks the release that Helm keeps in a Secret.

use std::io::{BufReader, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::manifest::files::may_hold_manifests;

/// A Secret holds 1 MiB. If the release is mostly CRDs, that unpacks to about 15 MiB.
const MAX_UNPACKED_BYTES: usize = 32 << 20;

/// The parts of a Helm release that we check.
#[derive(Debug, Deserialize)]
pub struct UnpackedRelease {
    #[serde(default)]
    pub manifest: String,
    /// The namespace that the release is deployed to. Flux may keep the release's Secret in another namespace.
    namespace: Option<String>,
    hooks: Option<Vec<Hook>>,
    pub chart: Option<Box<RawValue>>,
    /// The user's values.
    pub config: Option<Box<RawValue>>,
    #[serde(skip)]
    pub unpacked_bytes: usize,
}

/// A manifest that Helm applies at one of its `events`, apart from the others.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    events: Option<Vec<String>>,
}

impl Hook {
    /// Whether only `helm test` applies it.
    pub fn is_test(&self) -> bool {
        self.events().all(|event| event == "test")
    }

    fn events(&self) -> impl Iterator<Item = &str> {
        self.events.iter().flatten().map(String::as_str)
    }
}

/// Why a release cannot be unpacked. It never quotes the release, which holds the user's values.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Undecodable {
    #[error("it is not base64")]
    NotBase64,
    #[error("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20)]
    TooLarge,
    #[error("it is not gzipped JSON in Helm's format")]
    NotARelease,
}

impl UnpackedRelease {
    /// Unpacks the Secret's `data.release`.
    pub fn decode(data: &str) -> Result<Self, Undecodable> {
        unpack(data).map(|(release, unpacked_bytes)| Self { unpacked_bytes, ..release })
    }

    /// The most that [`UnpackedRelease::decode`] will unpack.
    pub fn declared_bytes(data: &str) -> usize {
        Packed::decode(data).and_then(|packed| packed.declared_bytes()).unwrap_or_default()
    }

    pub fn namespace_or<'a>(&'a self, of_secret: &'a str) -> &'a str {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(of_secret)
    }

    /// The Jobs that run before Helm applies the manifests.
    pub fn early_jobs(&self) -> impl Iterator<Item = &Hook> {
        let runs_first = |hook: &Hook| hook.events().any(|event| matches!(event, "pre-install" | "pre-upgrade"));
        self.hooks().iter().filter(move |hook| hook.kind == "Job" && runs_first(hook))
    }

    pub fn hooks(&self) -> &[Hook] {
        self.hooks.as_deref().unwrap_or_default()
    }
}

/// The files in the `crds/` folder of a release's chart. Helm does not store the chart's subcharts in the release.
pub fn crd_files(data: &str) -> Result<Vec<Vec<u8>>, Undecodable> {
    #[derive(Deserialize)]
    struct WithChart {
        chart: Option<Chart>,
    }
    #[derive(Deserialize)]
    struct Chart {
        files: Option<Vec<File>>,
    }
    #[derive(Deserialize)]
    struct File {
        name: String,
        data: Option<String>,
    }
    let files = unpack::<WithChart>(data)?.0.chart.and_then(|chart| chart.files).unwrap_or_default();
    let is_crd = |file: &File| file.name.starts_with("crds/") && may_hold_manifests(file.name.as_ref());
    Ok(files.into_iter().filter(is_crd).filter_map(|file| STANDARD.decode(file.data?).ok()).collect())
}

/// Unpacks the fields of a release that `T` has. Also returns the unpacked size of the whole release.
fn unpack<T: DeserializeOwned>(data: &str) -> Result<(T, usize), Undecodable> {
    let packed = Packed::decode(data)?;
    let unpacked: Box<dyn Read> =
        if packed.is_gzip() { Box::new(GzDecoder::new(&packed.0[..])) } else { Box::new(&packed.0[..]) };
    // Memory was reserved only for the declared size, so reading stops there. One more byte lets gzip verify its trailer.
    let unpacked_bytes = packed.declared_bytes()?;
    let bounded = BufReader::new(unpacked.take(unpacked_bytes as u64 + 1));
    Ok((serde_json::from_reader(bounded).map_err(|_| Undecodable::NotARelease)?, unpacked_bytes))
}

/// The release as gzipped JSON, or as plain JSON from a Helm version that did not compress releases yet.
struct Packed(Vec<u8>);

impl Packed {
    /// Decodes two layers of base64: first Kubernetes' layer, and then Helm's.
    fn decode(data: &str) -> Result<Self, Undecodable> {
        STANDARD.decode(data).and_then(|text| STANDARD.decode(text)).map(Self).map_err(|_| Undecodable::NotBase64)
    }

    fn is_gzip(&self) -> bool {
        self.0.starts_with(&[0x1f, 0x8b])
    }

    /// The unpacked size, which gzip gives in its last four bytes.
    fn declared_bytes(&self) -> Result<usize, Undecodable> {
        let bytes = match self.0.last_chunk() {
            Some(trailer) if self.is_gzip() => u32::from_le_bytes(*trailer) as usize,
            _ => self.0.len(),
        };
        if bytes > MAX_UNPACKED_BYTES { Err(Undecodable::TooLarge) } else { Ok(bytes) }
    }
}
