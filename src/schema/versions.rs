//! What has become of the alpha and beta versions of built-in kinds.

use crate::object::Gvk;

/// What has become of a version.
pub enum Fate {
    /// The version was removed in this release of Kubernetes. `replacement` is the `apiVersion` to use instead, if
    /// there is one.
    Removed {
        release: &'static str,
        replacement: Option<&'static str>,
    },
    MayBeServed,
}

/// What has become of this version of the kind. `None` if we know of no such version.
pub fn fate(gvk: Gvk<'_>) -> Option<Fate> {
    let wanted = gvk.api_version();
    for row in include_str!("versions.tsv").lines() {
        if let [api_version, kinds, release, replacement] = row.split('\t').collect::<Vec<_>>()[..]
            && api_version == wanted
            && kinds.split(' ').any(|kind| kind == gvk.kind)
        {
            let replacement = (replacement != "-").then_some(replacement);
            return Some(if release == "-" { Fate::MayBeServed } else { Fate::Removed { release, replacement } });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::schema::builtin;

    #[test]
    fn every_row_is_whole_and_every_replacement_is_a_kind_that_we_carry() {
        for row in include_str!("versions.tsv").lines().filter(|row| !row.starts_with('#')) {
            let [_, kinds, _, replacement] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
            for kind in kinds.split(' ') {
                let is_carried = builtin::kinds().any(|it| it.gvk.kind == kind && it.gvk.api_version() == replacement);
                assert!(is_carried || replacement == "-", "{row}");
            }
        }
    }
}
