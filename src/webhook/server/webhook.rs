//! `/validate` and `/mutate`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{self, Path, RawQuery};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::intake::{Intake, Received, Refusal};
use super::repeats::Repeats;
use crate::config::{Config, FailurePolicy};
use crate::engine::Action;
use crate::release;
use crate::text::printable;
use crate::webhook::admission::{self, Access, Call, Phase, Request, Setting, Verdict};
use crate::webhook::audit_log::{Record, Sink};
use crate::webhook::state::State;

/// The number of creates of one object that triggers an Event. Two creates may only mean that an operator's cache lags.
const SUSPICIOUS_CREATES: usize = 3;

/// The handler of both routes.
pub struct Webhook {
    state: Arc<State>,
    setting: Arc<dyn Setting>,
    audit: Sink,
    intake: Intake,
    repeats: Repeats,
    /// Like `repeats`, but counts only creates.
    recreations: Repeats,
}

impl Webhook {
    pub fn new(state: Arc<State>, setting: Arc<dyn Setting>, audit: Sink, request_timeout: Duration) -> Self {
        let intake = Intake::new(request_timeout);
        Self { state, setting, audit, intake, repeats: Repeats::default(), recreations: Repeats::default() }
    }

    /// The routes `/PHASE/KEY`, and `/PHASE` for a server that has no key.
    pub fn router(self) -> Router {
        let mut router = Router::new();
        for phase in [Phase::Validate, Phase::Mutate] {
            let handler = post(move |webhook, key, query, body| Self::review(webhook, phase, key, query, body));
            let path = format!("/{}", phase.name());
            router = router.route(&format!("{path}/{{key}}"), handler.clone()).route(&path, handler);
        }
        router
            .fallback(async || (StatusCode::NOT_FOUND, "post an AdmissionReview to /validate or /mutate\n"))
            .with_state(Arc::new(self))
    }

    async fn review(
        extract::State(webhook): extract::State<Arc<Self>>,
        phase: Phase,
        key: Option<Path<String>>,
        RawQuery(query): RawQuery,
        body: Body,
    ) -> Response {
        // The key is checked before the body is read, so that a caller without the key cannot use up memory either.
        let answer = match webhook.state.routes.access(key.as_ref().map_or("", |key| key.as_str())) {
            Some(access) => webhook.try_review(Call::arriving(phase, access).with_query(query.as_deref()), body).await,
            None => Err(Refusal::WithoutKey),
        };
        let mut response = answer.unwrap_or_else(|refusal| webhook.refuse(&refusal));
        // Moves the API server to another replica while this one can still answer.
        if webhook.state.stopping.is_reached() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn try_review(self: &Arc<Self>, call: Call, body: Body) -> Result<Response, Refusal> {
        let body = self.intake.receive(body, call.arrived).await?;
        let review = block_in_place_if(body.is_heavy(), || admission::parse(&body.bytes))?;
        let mut request = Request::of(&review, self.setting.caller())?;
        let scaled =
            if request.is_scale_write() { self.setting.cached_crd(request.gvk.group, request.resource) } else { None };
        if let Some(crd) = &scaled {
            request.gvk.kind = &crd.kind;
        }
        if call.phase == Phase::Validate
            && let Some(bytes) = request.pending_release().map(release::working_memory)
        {
            let deadline = call.deadline(&self.state.config.load());
            let checked = timeout_at(deadline.into(), self.clone().review_release(&call, body.clone(), bytes)).await;
            // If we did not answer, the release would be admitted unchecked. After the deadline, `answer` asks the writer
            // to retry.
            return checked.unwrap_or_else(|_| Ok(self.answer(&call, &request)));
        }
        Ok(block_in_place_if(body.is_heavy(), || self.answer(&call, &request)))
    }

    /// Checks a Helm release on a thread of its own, which stops when this future is dropped: at the deadline, or when the
    /// caller leaves.
    async fn review_release(self: Arc<Self>, call: &Call, body: Received, bytes: usize) -> Result<Response, Refusal> {
        let memory = self.intake.reserve_for_unpacking(bytes).await?;
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let call = Call { abandoned: Some(abandoned), ..*call };
        let work = tokio::task::spawn_blocking(move || {
            let (_memory, body) = (memory, body);
            let review = admission::parse(&body.bytes)?;
            Ok(self.answer(&call, &Request::of(&review, self.setting.caller())?))
        });
        work.await.unwrap_or(Err(Refusal::Busy))
    }

    fn refuse(&self, refusal: &Refusal) -> Response {
        let (status, reason) = refusal.status();
        tracing::debug!(error = %refusal, "refused a request");
        self.state.metrics.refused.get_or_create(&[("reason", reason)]).inc();
        (status, format!("{refusal}\n")).into_response()
    }

    fn answer(&self, call: &Call, request: &Request<'_>) -> Response {
        let config = self.state.config.load();
        let checked = catch_unwind(AssertUnwindSafe(|| self.check(call, request, &config)));
        let (decision, response) = match checked {
            Ok(Some((decision, response))) => (decision, Ok(response)),
            _ => ("error", request.failure_response(self.fails_closed(call, request, &config))),
        };
        let phase = ("phase", if call.access == Access::Gate { "gate" } else { call.phase.name() });
        self.state.metrics.requests.get_or_create(&[phase, ("decision", decision)]).inc();
        self.state.metrics.duration.get_or_create(&[phase]).observe(call.arrived.elapsed().as_secs_f64());
        match response {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
        }
    }

    /// Gives the decision as metrics spell it, and the response.
    fn check(&self, call: &Call, request: &Request<'_>, config: &Config) -> Option<(&'static str, Vec<u8>)> {
        let mut verdict = self.setting.admit(call, request, config);
        if call.is_abandoned() {
            return Some(("abandoned", Vec::new()));
        }
        if call.access == Access::Gate {
            verdict = verdict.at_gate(request, config);
        }
        let response = verdict.response(request).ok()?;
        if call.access == Access::Full && !verdict.findings.is_empty() {
            self.report(request, &verdict, config, call.arrived);
        }
        let is_clean = call.phase == Phase::Validate && verdict.decision() < Some(Action::Warn);
        if call.access == Access::Full && is_clean && request.is_deployment_of_change() {
            self.repeats.start_afresh(request);
            self.setting.announce_fixed(request);
        }
        let decision =
            if verdict.retry_after.is_some() { "retry" } else { verdict.decision().map_or("allow", Action::name) };
        Some((decision, response))
    }

    /// Whether the API server would refuse this write if we did not answer.
    fn fails_closed(&self, call: &Call, request: &Request<'_>, config: &Config) -> bool {
        let crd = self.setting.cached_crd(request.gvk.group, request.resource);
        call.access == Access::Gate
            || config.registration.failure_policy == Some(FailurePolicy::Fail)
            || config.guards(request.gvk.group, crd.as_deref())
    }

    /// Records a verdict that has findings in the audit log and in metrics. The 1st, 10th, 100th occurrence, and so on,
    /// also gets an Event.
    fn report(&self, request: &Request<'_>, verdict: &Verdict, config: &Config, now: Instant) {
        let repeat = if request.dry_run { 0 } else { self.repeats.count(request, verdict, now) };
        self.audit.record(&Record::of(request, verdict, repeat, &config.cluster_name));
        let metrics = &self.state.metrics;
        for finding in &verdict.findings {
            metrics.findings.get_or_create(&[("rule", finding.rule), ("action", finding.action().name())]).inc();
            if repeat > 0 {
                metrics.repeated_findings.get_or_create(&[("rule", finding.rule)]).inc();
            }
        }

        for finding in verdict.losses().filter(|_| !request.dry_run) {
            let objects = finding.affected.count().max(1);
            metrics.losses.get_or_create(&[("rule", finding.rule)]).inc_by(objects as u64);
        }

        self.notice_recreation(request, verdict, now);

        let occurrences = repeat + 1;
        if !request.dry_run && is_power_of_ten(occurrences) {
            self.setting.announce(request, verdict, occurrences);
            if repeat > 0 {
                log_repetition(request, verdict, occurrences);
            }
        }
    }

    /// Creates an Event if a writer keeps creating an object that we repair. An operator does so if it cannot find the
    /// object.
    fn notice_recreation(&self, request: &Request<'_>, verdict: &Verdict, now: Instant) {
        if request.dry_run || request.write.old.is_some() || request.name.is_empty() {
            return;
        }
        let mut repairs = verdict.findings.iter().filter_map(|finding| finding.repair.as_ref());
        if let Some(advice) = repairs.find_map(|repair| repair.advice_if_recreated)
            && self.recreations.count(request, verdict, now) + 1 == SUSPICIOUS_CREATES
        {
            self.setting.announce_recreation(request, advice, SUSPICIOUS_CREATES);
        }
    }
}

fn is_power_of_ten(number: usize) -> bool {
    10_usize.pow(number.ilog10()) == number
}

fn log_repetition(request: &Request<'_>, verdict: &Verdict, occurrences: usize) {
    let Some(finding) = verdict.findings.first() else { return };
    tracing::warn!(
        occurrences,
        rule = finding.rule,
        user = &*printable(request.write.user),
        kind = &*printable(request.gvk.kind),
        namespace = &*printable(request.namespace),
        name = &*printable(request.name),
        "a writer keeps repeating the same write"
    );
}

/// Runs `work`. If it is heavy, first moves this thread's other requests to another thread.
fn block_in_place_if<T>(is_heavy: bool, work: impl FnOnce() -> T) -> T {
    if is_heavy { tokio::task::block_in_place(work) } else { work() }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use serde_json::{Value, json};
    use tower::ServiceExt;

    use super::*;
    use crate::config::Config;
    use crate::object::Caller;
    use crate::schema::Crd;

    struct Buggy;

    impl Setting for Buggy {
        fn caller(&self) -> Caller {
            Caller::ApiServer
        }

        fn cached_crd(&self, _: &str, _: &str) -> Option<Arc<Crd>> {
            None
        }

        fn admit(&self, _: &Call, request: &Request<'_>, _: &Config) -> Verdict {
            assert_ne!(request.uid, "fatal");
            Verdict::default()
        }
    }

    #[tokio::test]
    async fn a_panic_costs_one_request_and_follows_the_failure_policy() {
        for (policy, allowed) in [("Ignore", true), ("Fail", false)] {
            let state =
                State::new(Config::parse(format!("registration: {{failurePolicy: {policy}}}").as_bytes()).unwrap());
            let audit =
                Sink::start(tempfile::tempfile().unwrap(), crate::webhook::audit_log::Totals::default(), &state.tasks)
                    .unwrap();
            state.routes.serve([String::new()], Instant::now());
            let router = Webhook::new(state, Arc::new(Buggy), audit, Duration::from_secs(10)).router();
            let review = async |uid| {
                let request = json!({"uid": uid, "operation": "CREATE", "kind": {"kind": "A"}, "object": {}});
                let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
                    .to_string();
                let response =
                    router.clone().oneshot(axum::http::Request::post("/validate").body(body).unwrap()).await.unwrap();
                serde_json::from_slice::<Value>(&response.collect().await.unwrap().to_bytes()).unwrap()["response"]
                    .take()
            };
            let failed = review("fatal").await;
            assert_eq!((&failed["uid"], &failed["allowed"]), (&json!("fatal"), &json!(allowed)));
            assert!(failed.to_string().contains("an internal error"));
            assert_eq!(review("next").await, json!({"uid": "next", "allowed": true}));
        }
    }
}
