//! Reads which values a chart and its subcharts know.

use std::path::Path;

use anyhow::ensure;

use super::chart_folder::{Available, MAX_DEPTH, each_dependency, subcharts};
use super::chart_store::ChartStore;
use super::entries::entries_in;
use crate::chart_values::{Usage, may_be_template};
use crate::check::repository::{chart, each_tree_in};

impl ChartStore<'_> {
    /// The values that the chart and its subcharts know. The `values.yaml` of a chart in this repository may set values
    /// for subcharts. Those values count as a user's values, not as defaults.
    pub fn usage(&mut self, chart: &Path, is_foreign: bool) -> anyhow::Result<Usage> {
        let mut usage = Usage::default();
        self.add_chart(&mut usage, &[], chart, is_foreign)?;
        Ok(usage)
    }

    fn add_chart(&mut self, usage: &mut Usage, scope: &[String], chart: &Path, is_foreign: bool) -> anyhow::Result<()> {
        ensure!(scope.len() < MAX_DEPTH, "its subcharts are nested too deeply");
        let mut scopes = Vec::new();
        each_dependency(chart, |it| scopes.push((it["name"].text().to_owned(), usage.add_dependency(scope, it))))?;
        let mut keys_of_subcharts = Vec::new();
        for Available { name, path, .. } in subcharts(chart)? {
            let folder = self.unpacked(&path)?;
            let mut own: Vec<_> = scopes.iter().filter(|it| it.0 == name).map(|it| it.1.clone()).collect();
            own.extend(own.is_empty().then(|| crate::chart_values::below(scope, &name)));
            // A library chart's templates are called with the parent chart's values.
            own.extend(chart::is_library(&folder).then(|| scope.to_vec()));
            for inner in own {
                keys_of_subcharts.extend(inner.get(scope.len()).cloned());
                self.add_chart(usage, &inner, &folder, true)?;
            }
        }
        for name in entries_in(chart)?.iter().filter(|name| may_be_template(name) && chart.join(name).is_file()) {
            usage.add_template(scope, &String::from_utf8_lossy(&std::fs::read(chart.join(name))?));
        }
        if chart.join("values.schema.json").is_file() {
            each_tree_in(&chart.join("values.schema.json"), |schema| usage.add_schema(scope, schema))?;
        }
        if chart.join(chart::DEFAULTS).is_file() {
            each_tree_in(&chart.join(chart::DEFAULTS), |defaults| {
                usage.add_templates_in(scope, defaults);
                for member in defaults
                    .members()
                    .iter()
                    .filter(|it| is_foreign || !keys_of_subcharts.iter().any(|key| *key == it.key))
                {
                    usage.add_defaults(&crate::chart_values::below(scope, &member.key), &member.value);
                }
            })?;
        }
        Ok(())
    }
}
