//! The two reasons to ask for a retry that depend on earlier requests.
//!
//! Both refuse the write with a 429 instead of delaying the answer. A waiting write would use up part of the API
//! server's concurrency limit (a "seat"), and so keep other writes waiting too.

use std::time::{Duration, Instant};

use super::{Effect, Phase, RETRY_SOON, Recent, Request, Verdict};
use crate::engine::{Action, Finding, Fix};

/// The rate limit for a writer's writes that change nothing: a burst of two writes, and then one write per interval.
const LOOP_INTERVAL: Duration = Duration::from_secs(5);
/// If a repair has been missed for this long, no retry will help, and the refusal becomes final.
const MISSED_REPAIR_PATIENCE: Duration = Duration::from_secs(30);

/// Slows down a writer that writes again after each of our repairs, in a loop. Also asks a writer to retry if its
/// repair was missed.
#[derive(Default)]
pub struct Pacer {
    /// The rate limit for each object and user, so that a looping writer does not use up the allowance of other
    /// writers.
    loops: Recent<Pace>,
    /// For each revision of an object, the first and the last time that its repair was missed.
    missed_repairs: Recent<(Instant, Instant)>,
}

struct Pace {
    /// When the admitted writes would end, if they ran one after another and each took `LOOP_INTERVAL`.
    busy_until: Instant,
    /// The resourceVersion that the last admitted write replaced. The API server may ask several times about one write.
    resource_version: String,
}

impl Pacer {
    /// Returns the verdict unchanged, or a refusal if the writer is looping or a repair was missed.
    pub fn review(&self, phase: Phase, request: &Request<'_>, mut verdict: Verdict, now: Instant) -> Verdict {
        let Some(index) = verdict.findings.iter().position(Finding::has_vital_repair) else { return verdict };
        if verdict.decision() == Some(Action::Deny) || request.subject().is_deleting_or_restored() {
            return verdict;
        }
        match phase {
            Phase::Mutate if verdict.effect == Effect::RaisesGenerationOnly && !request.dry_run => {
                match self.loop_delay(request, now) {
                    Some(delay) => Verdict::postponed(as_loop(verdict.findings.swap_remove(index)), delay),
                    None => verdict,
                }
            }
            Phase::Mutate => verdict,
            // The write still needs the repair, so the call to `/mutate` has failed.
            Phase::Validate => {
                let mut finding = verdict.findings.swap_remove(index);
                finding.message.push_str(" The repair was not applied to this write.");
                if request.dry_run || self.may_still_be_repaired(request, now) {
                    return Verdict::postponed(finding, RETRY_SOON);
                }
                finding
                    .message
                    .push_str(" Either the API server cannot reach /mutate, or another webhook undoes the repair.");
                Verdict::refused(finding)
            }
        }
    }

    /// How long this write must wait, in whole seconds. `None` means that the write is admitted, and counts towards the
    /// rate limit.
    fn loop_delay(&self, request: &Request<'_>, now: Instant) -> Option<Duration> {
        let idle = Pace { busy_until: now, resource_version: String::new() };
        self.loops.with(request, request.write.user, idle, |pace| {
            if pace.resource_version == request.old_resource_version() {
                return None;
            }
            let delay = pace.busy_until.saturating_duration_since(now + LOOP_INTERVAL);
            if !delay.is_zero() {
                return Some(Duration::from_secs(delay.as_secs() + u64::from(delay.subsec_nanos() > 0)));
            }
            pace.busy_until = pace.busy_until.max(now) + LOOP_INTERVAL;
            request.old_resource_version().clone_into(&mut pace.resource_version);
            None
        })
    }

    /// Notes that this write has missed its repair, and says whether a retry is still worth asking for.
    fn may_still_be_repaired(&self, request: &Request<'_>, now: Instant) -> bool {
        self.missed_repairs.with(request, request.old_resource_version(), (now, now), |(first, last)| {
            // After such a long pause, this is a new write and not a retry.
            if now.saturating_duration_since(*last) >= MISSED_REPAIR_PATIENCE {
                *first = now;
            }
            *last = now;
            now.saturating_duration_since(*first) < MISSED_REPAIR_PATIENCE
        })
    }
}

/// Rewords the finding of a repair as the reason for slowing its writer.
fn as_loop(repaired: Finding) -> Finding {
    let (path, seconds) = (&repaired.path, LOOP_INTERVAL.as_secs());
    let message = format!(
        "prunesafe restores {path} in this write. The object's content then stays the same, but metadata.generation increases. That can make an operator write again, in a loop. So prunesafe admits only one such write every {seconds} s."
    );
    Finding { path: "metadata.generation".into(), message, fix: Fix::None, ..repaired }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::{World, applied, widget};
    use crate::webhook::admission::testing::with_verdict;

    const REFUSED: u64 = u64::MAX;

    /// Sends updates through v1alpha1, each as `(second, resourceVersion, new size)`. Gives the delays asked for,
    /// or [`REFUSED`].
    fn delays<const N: usize>(phase: Phase, writes: [(u64, &str, &str); N]) -> [u64; N] {
        let (pacer, start) = (Pacer::default(), Instant::now());
        writes.map(|(second, resource_version, size)| {
            let specs = [json!({"size": "s", "region": "eu"}), json!({"size": "s"}), json!({"size": size})];
            let [stored, old, new] = std::array::from_fn(|index| {
                let mut widget = widget(if index == 0 { "v1" } else { "v1alpha1" }, specs[index].clone());
                widget["metadata"]["resourceVersion"] = resource_version.into();
                widget
            });
            with_verdict(phase, &World::new("").live().storing([stored]), &old, &new, |request, verdict| {
                let paced = pacer.review(phase, request, verdict, start + Duration::from_secs(second));
                let without_delay = if paced.decision() == Some(Action::Deny) { REFUSED } else { 0 };
                paced.retry_after.map_or(without_delay, |delay| delay.as_secs())
            })
        })
    }

    #[test]
    fn only_repeated_writes_that_change_nothing_are_slowed() {
        let writes =
            [(0, "1", "s"), (0, "2", "s"), (0, "2", "s"), (1, "3", "s"), (1, "3", "l"), (5, "4", "s"), (5, "5", "s")];
        assert_eq!(delays(Phase::Mutate, writes), [0, 0, 0, 4, 0, 0, 5]);
    }

    #[test]
    fn a_missed_repair_is_retried_and_then_refused() {
        let repeated =
            delays(Phase::Validate, [(0, "1", "l"), (29, "1", "l"), (30, "1", "l"), (30, "2", "l"), (90, "1", "l")]);
        assert_eq!(repeated, [1, 1, REFUSED, 1, 1]);
    }

    #[test]
    fn a_missed_repair_is_retried_among_more_warnings_than_are_reported() {
        let stored = widget("v1", json!({"size": "s", "region": "eu"}));
        let world = World::new("rules: {unknown-field: {mode: warn}}").live().storing([stored]);
        let old = widget("v1alpha1", json!({"size": "s"}));
        let new = applied("v1alpha1", (0..150).map(|number| (format!("typo{number}"), 1)).collect());
        with_verdict(Phase::Validate, &world, &old, &new, |request, verdict| {
            assert_eq!(verdict.omitted, 51);
            let paced = Pacer::default().review(Phase::Validate, request, verdict, Instant::now());
            assert_eq!(paced.retry_after, Some(RETRY_SOON));
        });
    }
}
