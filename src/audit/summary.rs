//! Totals over many records, and their commonest causes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use serde::Serialize;

use super::reader::{Skipped, StoredRecord};
use super::teams::{self, Loss, Share};
use crate::engine::Action;
use crate::gitops::DeployedBy;
use crate::json::is_zero;

/// The limit on distinct causes or writes. Beyond it, new causes and writes are not counted separately.
const MAX_DISTINCT: usize = 100_000;
const TOP: usize = 10;

/// Counts records as they are read, for a [`Summary`].
#[derive(Default)]
pub struct Tally {
    decisions: BTreeMap<Action, usize>,
    losses: HashMap<Loss, usize>,
    teams: HashMap<Share, usize>,
    causes: HashMap<Cause, usize>,
    deployed_by: HashMap<DeployedBy, usize>,
    /// The number of records for each pair of a write and the hash of its findings.
    writes: HashMap<(Write, u64), usize>,
    /// Hashes of the revisions that admitted updates have tried to replace.
    replaced: HashSet<u64>,
    retries: usize,
    postponed: usize,
}

#[derive(Serialize)]
pub struct Summary {
    pub records: usize,
    /// Records of updates that lost a race and were tried again. The fields below do not count these records.
    #[serde(skip_serializing_if = "is_zero")]
    pub retries: usize,
    /// Denials that only asked the writer to try again.
    #[serde(skip_serializing_if = "is_zero")]
    pub postponed: usize,
    pub decisions: BTreeMap<Action, usize>,
    /// The losses, sorted by team. Each has the number of writes that caused it.
    pub losses: Vec<Counted<Loss>>,
    /// Findings by outcome, team and rule, in that order.
    pub teams: Vec<Counted<Share>>,
    pub causes: Vec<Counted<Cause>>,
    /// The Applications, Flux objects and Helm releases that have the most records.
    #[serde(rename = "deployedBy", skip_serializing_if = "Vec::is_empty")]
    pub deployed_by: Vec<Counted<DeployedBy>>,
    pub repeated: Vec<Counted<Write>>,
    pub skipped: Skipped,
}

#[derive(Serialize)]
pub struct Counted<T> {
    pub count: usize,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Serialize, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cause {
    pub rule: String,
    pub kind: String,
    pub path: String,
}

#[derive(Serialize, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Write {
    pub user: String,
    pub object: String,
    pub decision: Action,
}

impl Tally {
    /// Counts a record. Returns `true` unless it is a retry, or repeats an earlier write with the same findings.
    pub fn add(&mut self, entry: &StoredRecord) -> bool {
        if self.is_retry(entry) {
            self.retries += 1;
            return false;
        }
        self.postponed += usize::from(entry.retry_after_seconds.is_some());
        *self.decisions.entry(entry.decision).or_default() += 1;
        if let Some(deployer) = &entry.deployed_by {
            count(&mut self.deployed_by, deployer.clone());
        }
        for finding in &entry.findings {
            let cause = Cause { rule: finding.rule.clone(), kind: finding.kind.clone(), path: finding.path.clone() };
            count(&mut self.causes, cause);
            for (share, loss) in teams::shares(finding, entry) {
                count(&mut self.teams, share);
                if let Some(loss) = loss {
                    count(&mut self.losses, loss);
                }
            }
        }
        let write = Write { user: entry.user.clone(), object: entry.object.to_string(), decision: entry.decision };
        let findings = self.writes.hasher().hash_one((&entry.cluster, entry.dry_run, &entry.findings));
        count(&mut self.writes, (write, findings)) == 1
    }

    /// Whether an earlier record has the same write to the same revision. Two different writes to one revision both
    /// count: only one of them is committed, but the log does not show which.
    fn is_retry(&mut self, entry: &StoredRecord) -> bool {
        let Some(revision) = &entry.replaces else { return false };
        if self.replaced.len() >= MAX_DISTINCT {
            self.replaced.clear();
        }
        let key =
            self.replaced.hasher().hash_one((&entry.cluster, &entry.object, revision, &entry.user, &entry.findings));
        !self.replaced.insert(key)
    }

    pub fn summary(self, skipped: Skipped) -> Summary {
        let repeated = self.writes.into_iter().filter(|(_, count)| *count > 1);
        Summary {
            records: self.decisions.values().sum::<usize>() + self.retries,
            retries: self.retries,
            postponed: self.postponed,
            decisions: self.decisions,
            losses: sorted(self.losses),
            teams: sorted(self.teams),
            causes: top(self.causes.into_iter()),
            deployed_by: top(self.deployed_by.into_iter()),
            repeated: top(repeated.map(|((write, _), count)| (write, count))),
            skipped,
        }
    }
}

/// Counts the item once more, and gives its new count.
fn count<T: Hash + Eq>(counts: &mut HashMap<T, usize>, item: T) -> usize {
    if counts.len() >= MAX_DISTINCT && !counts.contains_key(&item) {
        return 1;
    }
    *counts.entry(item).and_modify(|count| *count += 1).or_insert(1)
}

fn sorted<T: Ord>(counts: HashMap<T, usize>) -> Vec<Counted<T>> {
    BTreeMap::from_iter(counts).into_iter().map(|(item, count)| Counted { count, item }).collect()
}

fn top<T: Ord>(counts: impl Iterator<Item = (T, usize)>) -> Vec<Counted<T>> {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_by(|(a, a_count), (b, b_count)| b_count.cmp(a_count).then(a.cmp(b)));
    counts.into_iter().take(TOP).map(|(item, count)| Counted { count, item }).collect()
}
