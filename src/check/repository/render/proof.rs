//! Runs Helm to test whether a value has an effect on the output.

use std::cell::OnceCell;
use std::io::{Read, Seek};
use std::path::Path;

use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use super::helm_call::{Form, Values};
use super::{HelmCall, cached};
use crate::chart_values::{Meant, Unread};
use crate::check::repository::chart;
use crate::json::{self, Json, Step, patch};
use crate::manifest::{self, Document};

/// One set of values that a chart is given.
pub(super) struct Given {
    pub values: Values,
    /// The index in the call's `values`. `None` for the chart's own `values.yaml`.
    index: Option<usize>,
    pub document: Document,
}

impl Given {
    /// `None` if the values are not from this repository, or are in a form that we cannot follow.
    pub fn new(call: &HelmCall, values: Values, index: Option<usize>) -> Option<Self> {
        let document = match &values {
            Values::File(file) if call.is_foreign && file.starts_with(&call.chart) => return None,
            Values::File(file) => {
                let mut documents =
                    crate::check::repository::documents_in(file).filter(|it| it.parse().is_ok_and(|it| !it.is_empty()));
                documents.next().filter(|_| documents.next().is_none())?
            }
            Values::Text { text, .. } => Document::new(text),
            Values::One { name, .. } if name.contains(['\\', '[']) => return None,
            Values::One { name, value, .. } => {
                Document::new(name.rsplit('.').fold(json!(value), |inner, key| json!({key: inner})).to_string())
            }
        };
        Some(Self { values, index, document })
    }

    pub fn tree(&self) -> Json<'_> {
        self.document
            .parse()
            .ok()
            .and_then(|mut trees| trees.pop())
            .filter(|it| !manifest::is_sops_file(it))
            .unwrap_or_default()
    }
}

/// Renders one chart with its values changed.
pub(super) struct Prover<'a> {
    call: &'a HelmCall,
    given: &'a [Given],
    /// Two renderings with the original values. A line that differs between the two, such as a random password, is
    /// ignored in comparisons. These renderings are never taken from the cache, since a chart may print the time.
    baseline: OnceCell<Option<[String; 2]>>,
}

impl<'a> Prover<'a> {
    pub fn new(call: &'a HelmCall, given: &'a [Given]) -> Self {
        Self { call, given, baseline: OnceCell::new() }
    }

    /// Whether the output stays the same when the suspects are removed. With `are_moved`, they are moved to their
    /// intended keys instead. `None` if Helm fails.
    pub fn stays_the_same(&self, suspects: &[&(usize, Unread)], are_moved: bool) -> Option<bool> {
        let (mut call, mut defaults) = (self.call.clone(), None);
        for (number, given) in
            self.given.iter().enumerate().filter(|(number, _)| suspects.iter().any(|it| it.0 == *number))
        {
            let (tree, own) = (given.tree(), suspects.iter().filter(|it| it.0 == number));
            let mut values: Value = tree.to_value()?;
            for (_, unread) in own {
                let steps = if are_moved {
                    relocation(&tree, &json::Path::default(), unread)
                } else {
                    vec![patch::remove(&unread.path())]
                };
                json_patch::patch(&mut values, &steps).ok()?;
            }
            match given.index.and_then(|index| call.values.get_mut(index)) {
                Some(own) => {
                    *own = Values::Text { text: values.to_string(), field: PointerBuf::new(), form: Form::Map }
                }
                None => defaults = Some((call.chart.join(chart::DEFAULTS), values.to_string())),
            }
        }
        let defaults = defaults.as_ref().map(|(file, text)| (&**file, &**text));
        let key = self.call.fingerprint().zip(call.fingerprint()).map(|(mut both, changed)| {
            both.add(changed.finish());
            both.add(format!("{:?}", defaults.map(|(_, text)| text)));
            both.finish()
        });
        cached::verdict(key, || self.has_same_output(&call, defaults))
    }

    fn has_same_output(&self, changed: &HelmCall, defaults: Option<(&Path, &str)>) -> Option<bool> {
        let (original, render) = (self.call, |call: &HelmCall, defaults| printed(call.run(defaults).ok()?));
        let changed = render(changed, defaults)?;
        let baseline = self.baseline.get_or_init(|| {
            let (first, second) = rayon::join(|| render(original, None), || render(original, None));
            Some([first?, second?])
        });
        let [first, second] = baseline.as_ref()?.each_ref().map(|text| text.lines());
        let is_aligned = [&first, &second].iter().all(|lines| (*lines).clone().count() == changed.lines().count());
        let mut lines = first.zip(second).zip(changed.lines());
        Some(is_aligned && lines.all(|((first, second), line)| first == line || first != second))
    }
}

fn printed(mut output: std::fs::File) -> Option<String> {
    let mut text = String::new();
    output.rewind().and_then(|()| output.read_to_string(&mut text)).ok()?;
    Some(text)
}

/// The patch that moves the value to its intended key. `start` is the path of the values in the tree.
pub(super) fn relocation(tree: &Json<'_>, start: &json::Path<'_>, unread: &Unread) -> Vec<json_patch::PatchOperation> {
    let Meant::Key(meant) = &unread.meant else { return Vec::new() };
    let meant: json::Path<'_> = meant.iter().map(|key| Step::Key(key)).collect();
    patch::relocation(tree, &start.join(&unread.path()), &start.join(&meant))
}
