//! The user's values that the chart of a release never reads.
//!
//! Helm stores no subcharts, and nothing can be rendered here. So this reports only what is certain without subcharts
//! and without rendering.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::packed::UnpackedRelease;
use crate::chart_values::{Meant, Unread, Usage, may_be_template};
use crate::json::Json;
use crate::text::shortened;

const MAX_NAME_BYTES: usize = 256;

/// The size limit for each of the values, the defaults, the schema and the metadata, as JSON. The largest public charts
/// reach half of it.
const MAX_PART_BYTES: usize = 512 << 10;

/// The size limit for the templates and the other files together, in base64.
const MAX_TEMPLATE_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
struct Chart<'a> {
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    lock: Option<&'a RawValue>,
    values: Option<&'a RawValue>,
    schema: Option<&'a str>,
    templates: Option<Vec<File<'a>>>,
    files: Option<Vec<File<'a>>>,
}

#[derive(Deserialize)]
struct File<'a> {
    name: &'a str,
    data: Option<&'a str>,
}

/// The chart's name, and the values that the chart never reads. `None` if the release does not hold enough to tell.
pub fn unread(release: &UnpackedRelease) -> Option<(String, Vec<Unread>)> {
    let values = parsed(release.config.as_deref()).filter(|values| !values.is_empty())?;
    let chart: Chart<'_> = serde_json::from_str(release.chart.as_deref()?.get()).ok()?;
    let (metadata, defaults) = (parsed(chart.metadata)?, parsed(chart.values)?);
    let mut usage = Usage::default();
    usage.add_defaults(&[], &defaults);
    usage.add_templates_in(&[], &defaults);
    usage.add_templates_in(&[], &values);
    let files = chart.files.iter().flatten().filter(|file| may_be_template(file.name.as_ref()));
    let templates = chart.templates.iter().flatten().chain(files);
    if templates.clone().map(|file| file.data.map_or(0, str::len)).sum::<usize>() > MAX_TEMPLATE_BYTES {
        return None;
    }
    for file in templates {
        usage.add_template(&[], &String::from_utf8_lossy(&STANDARD.decode(file.data.unwrap_or_default()).ok()?));
    }
    let schema = String::from_utf8(STANDARD.decode(chart.schema.unwrap_or_default()).ok()?).ok()?;
    if !schema.is_empty() {
        usage.add_schema(&[], &Json::parse(Some(&*schema).filter(|it| it.len() <= MAX_PART_BYTES)?).ok()?);
    }
    // Helm takes a subchart that is switched off out of the metadata, but not out of the lock.
    for dependency in [&metadata, &parsed(chart.lock)?].into_iter().flat_map(|it| it["dependencies"].items()) {
        let scope = usage.add_dependency(&[], dependency);
        usage.add_key(&scope, true);
    }
    if usage.lacks_templates() {
        return None;
    }
    let is_certain = |unread: &Unread| {
        let top = unread.keys.first().map_or("", String::as_str);
        let is_off = matches!(values[top].get("enabled").or(defaults[top].get("enabled")), Some(Json::Bool(false)));
        let is_for_subchart = is_off && unread.keys.len() > 1 && !matches!(unread.meant, Meant::Key(_))
            || release.manifest.contains(&format!("/charts/{top}/"));
        let may_hold_anchor = unread.is_repeated && !matches!(unread.meant, Meant::Key(_));
        !unread.is_in_doubt && !is_for_subchart && !may_hold_anchor
    };
    Some((
        shortened(metadata["name"].text(), MAX_NAME_BYTES).into(),
        usage.unread(&values).into_iter().filter(is_certain).collect(),
    ))
}

fn parsed(part: Option<&RawValue>) -> Option<Json<'_>> {
    let text = part.map_or("null", RawValue::get);
    Json::parse(Some(text).filter(|text| text.len() <= MAX_PART_BYTES)?).ok()
}
