//! Turns a HelmRelease's `valuesFrom` into the values that Flux would give to Helm. This follows
//! `ChartValuesFromReferences` in fluxcd/pkg.

use crate::json::Json;
use crate::manifest;

/// One item of `valuesFrom`.
pub(super) struct Reference<'a> {
    pub index: usize,
    /// `None` if it is not known.
    pub text: Option<&'a str>,
    /// The `targetPath` of a single value.
    pub target: Option<&'a str>,
    pub is_literal: bool,
}

impl Reference<'_> {
    /// The flag and the value for a single value. A value that is not known becomes a placeholder.
    pub fn as_flag(&self) -> (&'static str, String) {
        let is_quoted = |text: &str| ['\'', '"'].into_iter().any(|it| text.starts_with(it) && text.ends_with(it));
        match self.text {
            None => ("--set-string", "${VALUE}".into()),
            // `--set-literal` would not let a backslash escape a dot in the path.
            Some(text) if self.is_literal => {
                let escaped = |text: String, special| text.replace(special, &format!("\\{special}"));
                ("--set-string", ['\\', ',', '[', ']', '{', '}'].into_iter().fold(text.into(), escaped))
            }
            Some(text) if is_quoted(text) => ("--set-string", text.trim_matches(['\'', '"']).into()),
            Some(text) => ("--set", text.into()),
        }
    }

    /// Whether the reference is to a whole values file, and that file has a value at the path `keys`.
    fn has(&self, keys: &[&str]) -> bool {
        let text = self.text.filter(|_| self.target.is_none());
        text.is_some_and(|text| manifest::parse_embedded(text).iter().any(|values| has(values, keys)))
    }
}

/// The references, without the single values that Flux overwrites. Helm applies flags last, so it would let those
/// values win.
pub(super) fn with_effect<'a>(references: &'a [Reference<'a>], inline: &Json<'_>) -> Vec<&'a Reference<'a>> {
    let mut effective = Vec::new();
    for (position, reference) in references.iter().enumerate() {
        let (earlier, later) = references.split_at(position);
        let is_overwritten = reference.target.is_some_and(|path| {
            let keys: Vec<_> = path.split('.').collect();
            let parent = keys.split_last().map_or(&[][..], |(_, parent)| parent);
            // Flux merges the inline `values` last, so they normally win. But Flux writes a single value directly into
            // the map of `values`, and then the single value wins. That does not happen if an earlier merge has copied
            // the map.
            let is_copied = parent.is_empty() || earlier.iter().any(|it| it.target.is_some() || it.has(parent));
            if has(inline, parent) && !is_copied {
                return false;
            }
            has(inline, &keys) || later.iter().any(|it| it.has(&keys))
        });
        effective.extend((!is_overwritten).then_some(reference));
    }
    effective
}

fn has(values: &Json<'_>, keys: &[&str]) -> bool {
    keys.iter().try_fold(values, |map, key| map.get(key)).is_some()
}
