//! Unpacks the release that Helm keeps in a Secret.

use std::io::{BufReader, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;

/// A Secret holds 1 MiB, which YAML that is mostly CRDs unpacks to about 15 MiB.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;

/// The chart and the values are skipped as they stream by.
#[derive(Debug, Deserialize)]
pub struct Release {
    #[serde(default)]
    pub manifest: String,
    hooks: Option<Vec<Hook>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Option<Vec<String>>,
}

/// It never quotes the release, which holds the user's values.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Undecodable {
    #[error("it is not base64")]
    NotBase64,
    #[error("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20)]
    TooLarge,
    #[error("it is not gzipped JSON in Helm's format")]
    NotARelease,
}

impl Release {
    /// From the Secret's `data.release`: Kubernetes' base64 around Helm's own.
    pub fn decode(data: &str) -> Result<Self, Undecodable> {
        let packed =
            STANDARD.decode(data).and_then(|text| STANDARD.decode(text)).map_err(|_| Undecodable::NotBase64)?;
        // Helm also reads releases that it stored before it compressed them.
        let unpacked: Box<dyn Read> = if packed.starts_with(&[0x1f, 0x8b]) {
            Box::new(GzDecoder::new(&packed[..]))
        } else {
            Box::new(&packed[..])
        };
        let mut bounded = unpacked.take(MAX_UNPACKED_BYTES);
        let release = serde_json::from_reader(BufReader::new(&mut bounded));
        release.map_err(|_| if bounded.limit() == 0 { Undecodable::TooLarge } else { Undecodable::NotARelease })
    }

    pub fn hooks(&self) -> &[Hook] {
        self.hooks.as_deref().unwrap_or_default()
    }
}
