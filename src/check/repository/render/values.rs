//! Finds the values that a chart never reads, and reports them where they are written.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use json_patch::jsonptr::PointerBuf;
use json_patch::{PatchOperation, ReplaceOperation};

use super::deployers::Found;
use super::helm_call::{Form, Values};
use super::proof::{Given, Prover, relocation};
use super::{HelmCall, Place, Renderer, trace};
use crate::chart_values::{Meant, Unread, Usage};
use crate::check::repository::{chart, text_of};
use crate::engine::{Finding, Incident, Origin, Subject};
use crate::gitops::helm::CHART;
use crate::json::{self, Json, patch};
use crate::manifest::{self};

/// The most values of one chart that are tested one by one. Each test takes a rendering.
const MAX_SINGLE_PROOFS: usize = 20;
const UNPROVED: &str = "A chart has too many values that look unused, so some of those values were not checked";
const UNREADABLE: &str = "A chart's files could not be read, so the check for unused values was skipped";

/// Identifies values that several charts may get: a file, a field of an ApplicationSet, or a field of a deployer in a
/// shared base.
type Shared = (PathBuf, String);

/// A shared value is reported only if none of its charts reads it.
#[derive(Default)]
pub(super) struct Tallies {
    uses: HashMap<Shared, Vec<Values>>,
    /// The findings for unread values, by source, path and hint. Each has the number of charts that do not read the
    /// value.
    unread: BTreeMap<(Shared, String, String), (usize, PointerBuf, Finding)>,
    usages: HashMap<PathBuf, Option<Usage>>,
}

impl Tallies {
    pub fn count_uses(&mut self, values: &[Values], deployer: Option<&Found>) {
        for values in values {
            self.uses.entry(shared(values, deployer)).or_default().push(values.clone());
        }
    }
}

fn shared(values: &Values, deployer: Option<&Found>) -> Shared {
    match values {
        Values::File(file) => (file.clone(), String::new()),
        Values::Text { field, .. } | Values::One { field, .. } => {
            let written = deployer.map(|found| found.made_by.as_deref().unwrap_or(found));
            written.map(|it| (it.file.clone(), format!("{} {field}", it.object().name()))).unwrap_or_default()
        }
    }
}

impl Renderer<'_> {
    pub(super) fn examine_values(&mut self, call: &HelmCall, deployer: Option<&Found>) {
        let own = (!call.is_foreign && !call.replaces_defaults).then(|| Values::File(call.chart.join(chart::DEFAULTS)));
        let own = own.filter(|own| !call.values.contains(own));
        self.values.count_uses(own.as_slice(), None);
        let all = call.values.iter().cloned().zip((0..).map(Some)).chain(own.map(|own| (own, None)));
        let given: Vec<_> = all.filter_map(|(values, index)| Given::new(call, values, index)).collect();
        if given.is_empty() {
            return;
        }
        for given in &given {
            self.report_repeated_keys(call, given, deployer);
        }
        let usage = self
            .values
            .usages
            .entry(call.chart.clone())
            .or_insert_with(|| self.store.usage(call.folder(), call.is_foreign).ok());
        let Some(mut usage) = usage.clone() else { return self.report.summary.skip(UNREADABLE) };
        for given in &given {
            usage.add_templates_in(&[], &given.tree());
        }

        let mut suspects = Vec::new();
        for (number, given) in given.iter().enumerate() {
            // A value in doubt is reported only if moving it to the intended key changes the output. So that key must
            // be known.
            let is_provable = |it: &Unread| !it.is_in_doubt || matches!(it.meant, Meant::Key(_));
            let unread = usage.unread(&given.tree()).into_iter().filter(is_provable);
            suspects.extend(unread.filter(|it| !self.may_hold_anchor(given, deployer, it)).map(|it| (number, it)));
        }
        if suspects.is_empty() {
            return;
        }
        let prover = Prover::new(call, &given);
        let are_all_unread = prover.stays_the_same(&Vec::from_iter(&suspects), false) == Some(true);
        let mut proofs = 0;
        for suspect @ (number, unread) in &suspects {
            proofs += usize::from(!are_all_unread || unread.is_in_doubt);
            if proofs > MAX_SINGLE_PROOFS && (!are_all_unread || unread.is_in_doubt) {
                self.report.summary.skip(UNPROVED);
                continue;
            }
            let is_unread =
                are_all_unread || suspects.len() > 1 && prover.stays_the_same(&[suspect], false) == Some(true);
            if is_unread && (!unread.is_in_doubt || prover.stays_the_same(&[suspect], true) == Some(false)) {
                self.report_unread(call, &given[*number], deployer, unread);
            }
        }
    }

    fn report_unread(&mut self, call: &HelmCall, given: &Given, deployer: Option<&Found>, value: &Unread) {
        let patch = match (&given.values, deployer) {
            (Values::File(_), _) => relocation(&given.tree(), &json::Path::default(), value),
            (Values::Text { form: Form::Text, .. }, Some(found)) if self.is_literal(found) => {
                relocation(&given.tree(), &json::Path::default(), value)
            }
            (Values::One { field, name, .. }, Some(found)) if self.is_literal(found) => Vec::from_iter(
                renamed(name, value)
                    .map(|name| PatchOperation::Replace(ReplaceOperation { path: field.clone(), value: name.into() })),
            ),
            (Values::Text { field, form: Form::Map, .. }, Some(found)) if self.is_literal(found) => {
                let steps = relocation(&given.tree(), &json::Path::default(), value);
                steps.into_iter().map(|step| patch::rebased(step, |place| field.concat(place))).collect()
            }
            _ => Vec::new(),
        };
        let incident =
            Incident::UnreadValue { value, chart: &chart::name(&call.chart), is_proved: true, patch: &patch };
        for finding in self.check_value(&incident, call, given, deployer, &value.path()) {
            let key = (shared(&given.values, deployer), finding.path.clone(), finding.hint.clone());
            self.values.unread.entry(key).or_insert((0, value.path().pointer(), finding)).0 += 1;
        }
    }

    /// Call this last, after every chart has been examined.
    pub(super) fn report_shared_values(&mut self) {
        for ((shared, ..), (count, key, finding)) in std::mem::take(&mut self.values.unread) {
            // Count only the uses that have the key, since an overlay may have added the key for only one cluster.
            let has_key = |values: &&Values| match values {
                Values::Text { text, .. } => {
                    manifest::parse_embedded(text).iter().any(|it| it.pointed_at(&key).is_some())
                }
                Values::File(_) | Values::One { .. } => true,
            };
            if count >= self.values.uses.get(&shared).into_iter().flatten().filter(has_key).count() {
                self.report.add(finding);
            }
        }
    }

    fn report_repeated_keys(&mut self, call: &HelmCall, given: &Given, deployer: Option<&Found>) {
        let tree = given.tree();
        for path in &manifest::duplicate_keys(&tree) {
            // Skip a key without a colon, since it may really be a part of a value.
            let Some(overrides) = tree.member_at(path).filter(|it| !it.bare).map(|it| it.overrides) else { continue };
            let findings = self.check_value(&Incident::RepeatedValue { path, overrides }, call, given, deployer, path);
            self.report.add_all(findings);
        }
    }

    fn check_value(
        &self,
        incident: &Incident<'_>,
        call: &HelmCall,
        given: &Given,
        deployer: Option<&Found>,
        path: &json::Path<'_>,
    ) -> Vec<Finding> {
        let (object, name) = (deployer.map(Found::object), chart::name(&call.chart));
        let subject = match &object {
            Some(object) => Subject::new(object, Origin::File),
            None => Subject::identified(&Json::Null, CHART, "", &name, Origin::File),
        };
        self.check(incident, &subject, &self.place_of_value(given, deployer, path))
    }

    fn place_of_value(&self, given: &Given, deployer: Option<&Found>, path: &json::Path<'_>) -> Place {
        let (tree, pointer) = (given.tree(), path.pointer());
        let inner = given.document.spot(&tree, &pointer);
        match (&given.values, deployer) {
            (Values::File(file), _) => (file.clone(), Some(inner)),
            (Values::Text { .. }, Some(found)) if !self.is_literal(found) => {
                let place = trace::in_values(&tree, &pointer, false, &self.origins_of(found));
                place.map_or_else(|| (found.file.clone(), None), |(file, spot)| (file, Some(spot)))
            }
            (Values::Text { field, form: Form::Map, .. }, Some(found)) => self.place_of(found, &field.concat(&pointer)),
            (Values::Text { field, form: Form::Text, text }, Some(found)) => {
                let (file, outer) = self.place_of(found, field);
                let spot = outer.map(|outer| trace::in_text(&file, &outer, text, &inner).unwrap_or(outer));
                (file, spot)
            }
            (Values::Text { field, .. } | Values::One { field, .. }, Some(found)) => self.place_of(found, field),
            (_, None) => (PathBuf::new(), None),
        }
    }

    /// Whether the unread value may exist only to hold a YAML anchor. A build has no anchors left, so this reads the
    /// source file.
    fn may_hold_anchor(&self, given: &Given, deployer: Option<&Found>, unread: &Unread) -> bool {
        let (file, spot) = self.place_of_value(given, deployer, &unread.path());
        let is_own_line = |spot: &manifest::Spot| unread.keys.last().is_some_and(|key| spot.key.contains(&**key));
        match spot.filter(is_own_line) {
            Some(spot) => has_anchor(&file, spot.position),
            None => unread.is_repeated && !matches!(unread.meant, Meant::Key(_)),
        }
    }
}

/// Corrects the name of a single value, such as `image.tag`, to the keys that were meant.
fn renamed(name: &str, unread: &Unread) -> Option<String> {
    let Meant::Key(meant) = &unread.meant else { return None };
    let keys = meant.iter().map(|key| &**key).chain(name.split('.').skip(unread.keys.len()));
    Some(keys.map(|key| key.replace('.', r"\.")).collect::<Vec<_>>().join("."))
}

/// Whether the key at this position has an anchor on its value, or anywhere below.
fn has_anchor(file: &Path, manifest::Position { line, column }: manifest::Position) -> bool {
    let text = text_of(file);
    let mut lines = text.lines().skip(line.saturating_sub(1));
    let is_inside = |line: &&str| {
        let rest = line.trim_start();
        let indent = line.len() - rest.len() + usize::from(rest.starts_with('-'));
        rest.is_empty() || rest.starts_with('#') || indent >= column
    };
    let own = lines.next().into_iter().chain(lines.take_while(is_inside));
    own.filter_map(|line| line.split('#').next())
        .any(|line| [": &", "- &", "[&", ", &"].iter().any(|mark| line.contains(mark)))
}
