//! Reads a body within limits of size, time and memory.
//!
//! Nearly all reviews are small, and go straight through. A large review waits for two memory budgets: one for its bytes,
//! then one for its parsed tree. A third budget is for whatever the caller has to unpack while it checks the review.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit as Permit, Semaphore};
use tokio::time::{timeout, timeout_at};

use crate::webhook::admission::Malformed;

const SMALL_BODY_BYTES: usize = 64 << 10;
/// An object is at most 3 MiB, but the API server may escape each of its bytes as six.
const MAX_BODY_BYTES: usize = 24 << 20;
/// Two objects of 3 MiB hold at most 3.15 million keys and values.
const MAX_TOKENS: usize = 3_300_000;
const BYTES_PER_TOKEN: usize = 56;
const BODY_BUDGET_BYTES: usize = 48 << 20;
const TREE_BUDGET_BYTES: usize = 128 << 20;
const UNPACKING_BUDGET_BYTES: usize = 96 << 20;
/// The smallest reservation from the tree and unpacking budgets. Each reservation also takes a thread, so this limits the
/// number of threads.
const SMALLEST_SHARE_BYTES: usize = 1 << 20;

/// Why a request gets an HTTP error in place of a verdict.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this server answers only the API server, and only at the registered path")]
    WithoutKey,
    #[error("the body is larger than {} MiB", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the body has more than {MAX_TOKENS} keys and values")]
    TooManyTokens,
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("the body was cut off")]
    CutOff,
    #[error("too many large requests are in progress: try again")]
    Busy,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl Refusal {
    /// The HTTP status, and the reason as metrics spell it.
    pub fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::WithoutKey => (StatusCode::FORBIDDEN, "stranger"),
            Self::TooLarge | Self::TooManyTokens => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too-slow"),
            Self::CutOff | Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
        }
    }
}

/// The three memory budgets, in bytes, and how long a request may wait for memory or for its body.
pub struct Intake {
    bodies: Arc<Semaphore>,
    trees: Arc<Semaphore>,
    unpacking: Arc<Semaphore>,
    patience: Duration,
}

/// A body, and the memory that is reserved for it. The memory is released when the last clone is dropped.
#[derive(Clone)]
pub struct Received {
    pub bytes: Bytes,
    _body: Option<Arc<Permit>>,
    tree: Option<Arc<Permit>>,
}

impl Received {
    /// Whether checking this body would delay the other requests on this thread.
    pub fn is_heavy(&self) -> bool {
        self.tree.is_some()
    }
}

impl Intake {
    pub fn new(patience: Duration) -> Self {
        Self {
            bodies: Arc::new(Semaphore::new(BODY_BUDGET_BYTES)),
            trees: Arc::new(Semaphore::new(TREE_BUDGET_BYTES)),
            unpacking: Arc::new(Semaphore::new(UNPACKING_BUDGET_BYTES)),
            patience,
        }
    }

    pub async fn receive(&self, body: Body, arrived: Instant) -> Result<Received, Refusal> {
        let mut on_timeout = Refusal::TooSlow;
        let outcome = timeout_at((arrived + self.patience).into(), self.read(body, &mut on_timeout)).await;
        outcome.unwrap_or(Err(on_timeout))
    }

    /// Reserves memory for unpacking, until the permit is dropped. This has no timeout of its own: the caller decides
    /// how long to wait.
    pub async fn reserve_for_unpacking(&self, bytes: usize) -> Result<Permit, Refusal> {
        reserve(&self.unpacking, bytes.clamp(SMALLEST_SHARE_BYTES, UNPACKING_BUDGET_BYTES), &mut Refusal::Busy).await
    }

    /// Reads the whole body. Keeps `on_timeout` set to the refusal to give if the current wait times out.
    async fn read(&self, mut body: Body, on_timeout: &mut Refusal) -> Result<Received, Refusal> {
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if declared > Some(MAX_BODY_BYTES) {
            return Err(Refusal::TooLarge);
        }
        let (mut buffer, mut body_permit) = (Vec::new(), None);
        let bytes: Bytes = loop {
            // Other requests wait for this memory, so a client that holds a reservation must not pause for long.
            let frame = match body_permit {
                Some(_) => timeout(self.patience / 5, body.frame()).await.map_err(|_| Refusal::TooSlow)?,
                None => body.frame().await,
            };
            let Some(frame) = frame else { break buffer.into() };
            let Ok(chunk) = frame.map_err(|_| Refusal::CutOff)?.into_data() else { continue };
            let length = buffer.len() + chunk.len();
            if length > MAX_BODY_BYTES {
                return Err(Refusal::TooLarge);
            }
            // Memory is reserved only once the bytes arrive, so that a client which declares a large body and sends nothing
            // holds none.
            if length > SMALL_BODY_BYTES && body_permit.is_none() {
                body_permit = Some(reserve(&self.bodies, declared.unwrap_or(MAX_BODY_BYTES), on_timeout).await?);
                buffer.reserve_exact(declared.unwrap_or(MAX_BODY_BYTES).saturating_sub(buffer.len()));
            }
            buffer.extend_from_slice(&chunk);
        };

        let mut tree = None;
        if body_permit.is_some() {
            let tokens = count_tokens(&bytes);
            if tokens > MAX_TOKENS {
                return Err(Refusal::TooManyTokens);
            }
            let cost = tokens * BYTES_PER_TOKEN + 2 * bytes.len();
            tree = Some(reserve(&self.trees, cost.clamp(SMALLEST_SHARE_BYTES, TREE_BUDGET_BYTES), on_timeout).await?);
        }
        Ok(Received { bytes, _body: body_permit.map(Arc::new), tree: tree.map(Arc::new) })
    }
}

/// Waits for bytes of a budget. A timeout meanwhile is our fault, and not the client's.
async fn reserve(budget: &Arc<Semaphore>, bytes: usize, on_timeout: &mut Refusal) -> Result<Permit, Refusal> {
    *on_timeout = Refusal::Busy;
    let permit = budget.clone().acquire_many_owned(u32::try_from(bytes).map_err(|_| Refusal::TooLarge)?).await;
    *on_timeout = Refusal::TooSlow;
    permit.map_err(|_| Refusal::Busy)
}

/// The number of keys and values in the JSON. Each follows a comma, a colon or an opening bracket outside
/// strings.
fn count_tokens(mut json: &[u8]) -> usize {
    let mut tokens = 0;
    while let Some(&byte) = json.split_off_first() {
        tokens += usize::from(matches!(byte, b',' | b':' | b'[' | b'{'));
        let mut in_string = byte == b'"';
        while in_string {
            let end = memchr::memchr2(b'"', b'\\', json).unwrap_or(json.len());
            in_string = json.get(end) == Some(&b'\\');
            json = json.get(end + 1 + usize::from(in_string)..).unwrap_or_default();
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    #[test]
    fn punctuation_in_strings_is_no_token() {
        assert_eq!(super::count_tokens(br#"{"a,\",[":[1,"\\",{"b":"unclosed,"#), 7);
    }
}
