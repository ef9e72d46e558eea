//! An installed CRD that lacks fields or versions of the CRD in a chart's `crds/` folder. Helm installs the CRDs in
//! that folder once, and never upgrades them.

use crate::engine::{Problem, Severity};
use crate::json::Path;
use crate::schema::{Crd, dropped_by};
use crate::text::counted;

const MAX_IN_MESSAGE: usize = 5;

pub fn problem_of_outdated_crd(installed: &Crd, in_chart: &Crd) -> Option<Problem> {
    let (fields, versions) = (fields_only_in(in_chart, installed), versions_only_in(in_chart, installed));
    let (what, names) = if fields.is_empty() { ("version", &versions) } else { ("field", &fields) };
    let path = if fields.is_empty() { versions.first().map(|_| "spec.versions")? } else { fields.first()? };
    let more = if names.len() > MAX_IN_MESSAGE { ", ..." } else { "" };
    let message = format!(
        "the installed CRD lacks {} that the chart's CRD has ({}{more}), so {}.",
        counted(names.len(), what),
        names.get(..MAX_IN_MESSAGE).unwrap_or(names).join(", "),
        if fields.is_empty() { "the operator cannot use those versions" } else { "values in those fields are dropped" }
    );
    // The installed CRD may be newer and have retired a field. It then has fields or versions that the chart's CRD
    // lacks.
    let may_be_newer =
        !fields_only_in(installed, in_chart).is_empty() || !versions_only_in(installed, in_chart).is_empty();
    let hint = format!(
        "Helm never upgrades a chart's crds/ folder. {} the chart's CRD with `helm show crds CHART | prunesafe scan --crds -`, and then apply that CRD yourself.",
        if may_be_newer { "Unless the installed CRD is newer, try" } else { "Try" }
    );
    let problem = Problem {
        path: path.into(),
        loses_data: !fields.is_empty(),
        severity: Severity::Irreparable,
        ..Problem::new(&Path::default(), message, hint)
    };
    Some(problem.harmless_if(may_be_newer).advisory_if(fields.is_empty()))
}

/// The fields that the CRD `has` declares and the CRD `lacks` does not, in any version that both serve.
fn fields_only_in(has: &Crd, lacks: &Crd) -> Vec<String> {
    let pairs = has.served().filter_map(|own| Some((own, lacks.version(&own.name)?)));
    let mut paths: Vec<_> =
        pairs.flat_map(|(own, other)| dropped_by(&own.schema, &other.schema)).map(|it| it.to_string()).collect();
    paths.sort();
    paths.dedup();
    paths
}

fn versions_only_in(has: &Crd, lacks: &Crd) -> Vec<String> {
    has.served().map(|it| it.name.clone()).filter(|name| lacks.versions().all(|other| other.name != *name)).collect()
}
