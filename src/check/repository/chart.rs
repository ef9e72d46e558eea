//! Recognises Helm charts, and traces rendered output back to its template.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{each_setting, is_present, text_of};
use crate::manifest::files::Input;
use crate::manifest::{self, Document, Position, Spot};

pub(super) const FILE: &str = "Chart.yaml";
pub(super) const LOCK: &str = "Chart.lock";
pub(super) const DEFAULTS: &str = "values.yaml";
/// How far below the working folder to look for the chart that piped output came from.
const MAX_SEARCH_DEPTH: usize = 6;

/// A template of a chart, or its `Chart.yaml`.
pub(super) struct ChartFile {
    /// The chart's folder. For a subchart, the folder of the outermost chart.
    pub chart: PathBuf,
    pub is_template: bool,
}

impl ChartFile {
    pub fn of(file: &Path) -> Option<Self> {
        let by_template = file.ancestors().find_map(|folder| chart_above(folder, "templates"));
        let is_template = by_template.is_some();
        let mut chart = by_template.or_else(|| chart_above(file, FILE))?;
        while let Some(outer) = chart.parent().and_then(|folder| chart_above(folder, "charts")) {
            chart = outer;
        }
        Some(Self { chart: if chart.as_os_str().is_empty() { ".".into() } else { chart }, is_template })
    }
}

/// The folder that holds the path, if the path has this name and the folder is a chart.
fn chart_above(path: &Path, name: &str) -> Option<PathBuf> {
    let folder = path.parent()?;
    (path.ends_with(name) && is_present(&folder.join(FILE))).then(|| folder.to_owned())
}

/// Whether the chart is a library chart, which renders nothing by itself.
pub(super) fn is_library(chart: &Path) -> bool {
    setting(chart, "type") == "library"
}

pub(super) fn name(chart: &Path) -> String {
    setting(chart, "name")
}

pub(super) fn setting(chart: &Path, key: &str) -> String {
    let mut value = String::new();
    // Ignore a read error. If the chart is among the inputs, `Repository::open` reports the error.
    _ = each_setting(&chart.join(FILE), |tree| tree[key].text().clone_into(&mut value));
    value
}

/// Finds the templates that Helm names in its `# Source:` comments.
#[derive(Default)]
pub struct Templates {
    /// The folders of the charts below the working folder, by the charts' names.
    charts: OnceLock<BTreeMap<String, Vec<PathBuf>>>,
}

impl Templates {
    /// The template that a spot in Helm's output came from. Also the spot in that template, if a matching line is
    /// found.
    pub fn trace(&self, input: &Input, document: &Document, spot: &Spot) -> Option<(PathBuf, Option<Spot>)> {
        if input.path().is_some() {
            return None;
        }
        let (source, comment_line) = document.helm_source()?;
        let file = self.file_of(input, source).unwrap_or_else(|| source.into());
        let rendered =
            document.text.lines().nth(spot.position.line.saturating_sub(document.first_line)).unwrap_or_default();
        let found = likeliest_spot(&text_of(&file), spot, rendered, spot.position.line.saturating_sub(comment_line));
        Some((file, found))
    }

    /// The file that a `# Source:` comment names. The source starts with the chart's name, which may differ from its
    /// folder's name.
    fn file_of(&self, input: &Input, source: &str) -> Option<PathBuf> {
        let (name, within_chart) = source.split_once('/')?;
        if input.rendering.is_some() {
            return Some(Path::new(&input.name).parent()?.join(within_chart));
        }
        let folders = self.charts.get_or_init(find_charts).get(name)?;
        folders.iter().map(|folder| folder.join(within_chart)).find(|file| file.is_file())
    }
}

/// Guesses which line of a template rendered the key at this line of the output. Actions add and remove lines, so this
/// picks the nearest line that has the key and does not have a different literal value.
fn likeliest_spot(template: &str, spot: &Spot, rendered: &str, rendered_line: usize) -> Option<Spot> {
    let key = format!("{}:", spot.key);
    let start_in = |line: &str| {
        let mut starts = line.match_indices(&key).map(|(start, _)| start);
        starts.find(|start| *start == 0 || line[..*start].ends_with([' ', '{', ',']))
    };
    let rest = |line: &'_ str, start: usize| line[start + key.len()..].trim().to_owned();
    let value = start_in(rendered).map(|start| rest(rendered, start));
    let candidate = |(line, number): (&str, usize)| {
        let start = start_in(line)
            .filter(|start| line.contains("{{") || value.as_ref().is_none_or(|it| *it == rest(line, *start)))?;
        let indent = Some(line[..start].to_owned()).filter(|it| it.chars().all(|c| matches!(c, ' ' | '-')));
        Some(Spot {
            position: Position { line: number, column: line[..start].chars().count() + 1 },
            key: spot.key.clone(),
            indent,
        })
    };
    template.lines().zip(1..).filter_map(candidate).min_by_key(|it| it.position.line.abs_diff(rendered_line))
}

fn find_charts() -> BTreeMap<String, Vec<PathBuf>> {
    let mut charts = BTreeMap::<_, Vec<_>>::new();
    for file in manifest::files_in(Path::new("."), Some(MAX_SEARCH_DEPTH))
        .iter()
        .map(|it| &it.path)
        .filter(|file| file.ends_with(FILE))
    {
        if let Some(folder) = file.parent() {
            charts.entry(name(folder)).or_default().push(folder.to_owned());
        }
    }
    charts
}
