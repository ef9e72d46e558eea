//! Makes the Applications of an ApplicationSet.

use std::rc::Rc;

use serde_json::{Value, json};

use super::deployers::Found;
use super::dialect::Dialect;
use super::generators::Generators;
use super::helm_call::Values;
use super::references::Address;
use super::{Obstacle, Renderer, skipped};
use crate::check::repository::identity;
use crate::gitops::Application;
use crate::json::{self, Json};
use crate::manifest;

impl Renderer<'_> {
    pub(super) fn application_set(&mut self, found: &Found) {
        let (object, set) = (found.object(), Rc::new(found.clone()));
        let all = object["spec"]["generators"].items();
        for (index, generator) in all.iter().enumerate() {
            let made = self.applications_of(&set, &object["spec"], generator);
            match made.and_then(|made| {
                if made.is_empty() && generator["list"].is_null() {
                    Err(self.made_nothing(found, index))
                } else {
                    Ok(made)
                }
            }) {
                Ok(made) => self.charts.pending.extend(made),
                Err(obstacle) => {
                    let part = if all.len() > 1 { format!(" (spec.generators[{index}])") } else { String::new() };
                    self.count(found.source(&part), Err(obstacle));
                }
            }
        }
    }

    /// Handles a generator that made no Application. Reports each path of a git generator that is a typo of an existing
    /// path.
    fn made_nothing(&mut self, found: &Found, index: usize) -> Obstacle {
        let (object, git) = (found.object(), json::Path::of(&["spec", "generators"]).index(index).key("git"));
        for root in found.roots(Address::default()).iter().take(1) {
            for list in [git.key("directories"), git.key("files")] {
                for item in 0..object.at(&list).map_or(0, |it| it.items().len()) {
                    self.missing(found, &list.index(item).key("path"), "a path", root, Address::default(), false);
                }
            }
        }
        skipped("its generator makes no Application")
    }

    fn applications_of(
        &mut self,
        set: &Rc<Found>,
        spec: &Json<'_>,
        generator: &Json<'_>,
    ) -> Result<Vec<Found>, Obstacle> {
        let dialect = if spec["goTemplate"].is_true() { Dialect::Go } else { Dialect::Plain };
        let mut generators = Generators { set, dialect, read: Vec::new() };
        let sets = generators.run(generator)?;
        // A generator's file often holds a chart's values too. Count this use, so that the set's parameters are not
        // reported as unread.
        self.values
            .count_uses(&generators.read.iter().map(|file| Values::File(identity(file))).collect::<Vec<_>>(), None);
        let mut template = spec["template"].to_value().unwrap_or_default();
        for own in generator.children().filter_map(|it| it.get("template")?.to_value()) {
            json_patch::merge(&mut template, &own);
        }
        let whole = json!({"template": template, "patch": spec["templatePatch"].text()}).to_string();
        let made = |mut filled: Value| {
            let mut application = filled["template"].take();
            for patch in
                manifest::parse_embedded(filled["patch"].as_str().unwrap_or_default()).iter().filter_map(Json::to_value)
            {
                json_patch::merge(&mut application, &patch);
            }
            json_patch::merge(
                &mut application,
                &json!({"apiVersion": format!("{}/v1alpha1", Application::GROUP), "kind": "Application"}),
            );
            Found { made_by: Some(set.clone()), text: application.to_string(), ..Found::clone(set) }
        };
        Ok(dialect.fill_in(&Json::parse(&whole)?, &sets)?.into_iter().map(made).collect())
    }
}
