//! Fetches schemas, and keeps them on disk for a day.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use reqwest::StatusCode;
use reqwest::blocking::Client;

use super::{read_file, read_within_limit};
use crate::check::cache;

const FRESH_FOR: Duration = Duration::from_hours(24);
const TIME_FOR_ONE: Duration = Duration::from_secs(20);
/// The limit for all downloads together. Otherwise a hanging server would use up `TIME_FOR_ONE` for each of a hundred
/// kinds.
const TIME_FOR_ALL: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(super) struct Fetcher {
    /// The HTTP client, with the time of its first use.
    client: OnceLock<(reqwest::Result<Client>, Instant)>,
    has_used_stale: AtomicBool,
}

impl Fetcher {
    /// The content at the URL, or `None` if the server has nothing there. A miss is cached too, as an empty file.
    pub fn get(&self, url: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let file = cache::file("schemas", url);
        let kept =
            file.as_deref().and_then(|file| Some((read_file(file).ok()??, file.metadata().ok()?.modified().ok()?)));
        let bytes = match kept {
            Some((bytes, time)) if time.elapsed().is_ok_and(|age| age < FRESH_FOR) => bytes,
            kept => match (self.download(url), kept) {
                (Ok(bytes), _) => {
                    // Ignore a failure to write the cache: the next run is only slower.
                    _ = file.map(|file| cache::keep(&file, &bytes));
                    bytes
                }
                (Err(_), Some((bytes, _))) => {
                    self.has_used_stale.store(true, Ordering::Relaxed);
                    bytes
                }
                (Err(error), None) => return Err(error),
            },
        };
        Ok((!bytes.is_empty()).then_some(bytes))
    }

    pub fn notice(&self) -> Option<String> {
        let notice = "Some schemas could not be fetched, so check used cached copies that are more than a day old.";
        self.has_used_stale.load(Ordering::Relaxed).then(|| notice.into())
    }

    fn download(&self, url: &str) -> anyhow::Result<Vec<u8>> {
        let (client, start) = self.client.get_or_init(|| {
            _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
            (Client::builder().user_agent(concat!("prunesafe/", env!("CARGO_PKG_VERSION"))).build(), Instant::now())
        });
        ensure!(start.elapsed() < TIME_FOR_ALL, "fetching has taken more than {} s in all", TIME_FOR_ALL.as_secs());
        let request = client.as_ref().map_err(|error| anyhow!("{error}"))?.get(url).timeout(TIME_FOR_ONE);
        let response = request.send().map_err(reqwest::Error::without_url)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(Vec::new());
        }
        ensure!(response.status().is_success(), "the server answered {}", response.status());
        let bytes = read_within_limit(response)?;
        // A proxy's login page must not be kept for a day.
        ensure!(
            serde_json::from_reader::<_, serde::de::IgnoredAny>(crate::manifest::decoded(&bytes[..])).is_ok(),
            "it is not JSON"
        );
        Ok(bytes)
    }
}
