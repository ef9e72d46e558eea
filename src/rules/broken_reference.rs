//! A deployer's setting that names something which does not exist: a path, a file, another object or a sync option.

use crate::engine::{Context, Descriptor, Incident, Mode, Problem, Rule};
use crate::gitops::Application;
use crate::gitops::argo_cd::{self, KNOWN_SYNC_OPTIONS, SYNC_OPTIONS};
use crate::json::{Json, Path};
use crate::schema::hint::closest;
use crate::text::is_placeholder;

pub const RULE: Descriptor = Descriptor::new::<BrokenReference>("broken-reference", Mode::Deny)
    .catching("A deployer's reference to a path, a file, an object or a sync option that does not exist");

#[derive(Default)]
struct BrokenReference;

impl Rule for BrokenReference {
    fn on_manifest(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        let in_annotation = argo_cd::options(subject.object, SYNC_OPTIONS);
        let mut problems: Vec<_> =
            in_annotation.filter_map(|option| unknown_option(&Path::annotation(SYNC_OPTIONS), option)).collect();
        if subject.gvk.group == Application::GROUP {
            for spec in [&["spec"][..], &["spec", "template", "spec"]] {
                let list = Path::of(spec).key("syncPolicy").key("syncOptions");
                let options = subject.object.at(&list).into_iter().flat_map(Json::items).enumerate();
                problems
                    .extend(options.filter_map(|(index, option)| unknown_option(&list.index(index), option.as_str()?)));
            }
        }
        problems
    }

    /// Argo CD never applies a Helm release, so sync options have no effect in a release.
    fn on_release(&self, _: &Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn on_incident(&self, _: &Context<'_>, incident: &Incident<'_>) -> Vec<Problem> {
        let Incident::BrokenReference { field, what, nearest, is_certain } = *incident else { return Vec::new() };
        let message = format!("{field} names {what} that this repository does not have.");
        let hint = nearest.map_or_else(
            || "Correct the name, or add the missing file or object.".to_owned(),
            |nearest| format!("Did you mean {nearest}?"),
        );
        vec![Problem::new(field, message, hint).advisory_if(!is_certain)]
    }
}

fn unknown_option(field: &Path<'_>, option: &str) -> Option<Problem> {
    if is_placeholder(option) || option.contains("{{") {
        return None;
    }
    let (name, value) = option.split_once(['=', ':']).unwrap_or((option, "true"));
    let meant = closest(name.trim(), KNOWN_SYNC_OPTIONS.iter().map(|(name, _)| *name));
    let message = format!("{field} has a sync option that Argo CD does not know. Argo CD ignores the option.");
    let Some((name, values)) = KNOWN_SYNC_OPTIONS.iter().find(|(name, _)| Some(*name) == meant) else {
        // A newer Argo CD may know the option.
        return Some(
            Problem::new(field, message, "Find the right name in Argo CD's manual, or remove the option.").advisory(),
        );
    };
    let all: Vec<_> = values.iter().map(|value| format!("{name}={value}")).collect();
    let nearest = closest(value.trim(), values.iter().copied()).map(|value| format!("{name}={value}"));
    let hint = format!("Did you mean {}?", nearest.unwrap_or_else(|| all.join(" or ")));
    all.iter().all(|known| known != option).then(|| Problem::new(field, message, hint))
}
