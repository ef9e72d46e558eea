//! Resolves the paths and objects that a deployer names in this repository, and reports those that are missing.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::deployers::{self, Found};
use super::variables::Entries;
use super::{Obstacle, Renderer, skipped};
use crate::check::repository::identity;
use crate::engine::{Incident, Origin, Subject};
use crate::gitops::deployers::{FLUX_SOURCES, HELM_RELEASE, KUSTOMIZATION};
use crate::json::{self, Json};
use crate::manifest::files;
use crate::object::Gvk;
use crate::schema::hint::closest;
use crate::text::is_placeholder;

/// The name of the source that `flux bootstrap` makes. That source is this repository, whatever its URL is.
const BOOTSTRAPPED: &str = "flux-system";
const USUAL_REVISIONS: [&str; 4] = ["", "HEAD", "main", "master"];
const ELSEWHERE: &str = "its path is in another repository: run check there";

/// A folder that a deployer names.
pub(super) struct Local {
    /// The folder that the deployer's paths start from.
    pub root: PathBuf,
    pub folder: PathBuf,
}

/// What is known of the Git repository that a deployer names.
#[derive(Clone, Copy, Default)]
pub(super) struct Address<'a> {
    url: Option<&'a str>,
    /// The repository is known to be the one being checked, whatever its URL is.
    is_this_one: bool,
    /// The source may have other files than the checkout: it is at a tag or on another branch, or is not a Git
    /// repository.
    may_differ: bool,
}

impl<'a> Address<'a> {
    pub fn of_argo_cd(source: &'a Json<'_>) -> Self {
        let may_differ = !USUAL_REVISIONS.contains(&source["targetRevision"].text());
        Self { url: source["repoURL"].as_str(), is_this_one: false, may_differ }
    }

    pub fn of_flux(kind: &str, name: &str, source: Option<&'a Entries>) -> Self {
        let is_bootstrapped = name == BOOTSTRAPPED;
        let is_unusual = |(key, value): (&String, &Option<String>)| match &**key {
            "ref.branch" => value.as_deref().is_none_or(|it| !USUAL_REVISIONS.contains(&it)),
            key => key.starts_with("ref.") || key.starts_with("include"),
        };
        Self {
            url: source.and_then(|it| it.get("url")?.as_deref()).filter(|_| !is_bootstrapped),
            is_this_one: is_bootstrapped && source.is_some(),
            may_differ: kind != "GitRepository" || source.into_iter().flatten().any(is_unusual),
        }
    }

    /// Whether the last `parts` segments of the URL match those of a Git remote. `None` if that cannot be told.
    fn ends_like_remote(self, root: &Path, parts: usize) -> Option<bool> {
        let end = |url: &str| {
            let url = url.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
            url.rsplit(['/', ':']).take(parts).map(String::from).collect::<Vec<_>>()
        };
        let url = self.url.filter(|url| !url.contains('$'))?;
        let settings = String::from_utf8(files::read_small(&root.join(".git/config")).ok()?).ok()?;
        let mut remotes = settings.lines().filter_map(|line| line.trim().strip_prefix("url = ")).peekable();
        remotes.peek()?;
        Some(remotes.any(|remote| end(remote) == end(url)))
    }
}

impl Found {
    /// The folders that the deployer's paths may start from, the outermost first. Empty if the address is another
    /// repository's.
    pub fn roots(&self, address: Address<'_>) -> Vec<PathBuf> {
        let (file, working) = (identity(&self.file), identity(Path::new(".")));
        let depth = file.ancestors().position(files::is_git_root);
        // Outside Git, the search ends at the working folder, or else at the file's own folder.
        let depth = depth.or_else(|| file.ancestors().position(|folder| folder == working)).unwrap_or(1);
        let mut roots: Vec<_> = file.ancestors().skip(1).take(depth).map(Path::to_owned).collect();
        roots.reverse();
        // A fork has another owner, so compare only the repository's name.
        let is_another = roots.first().is_some_and(|root| address.ends_like_remote(root, 1) == Some(false));
        if is_another { Vec::new() } else { roots }
    }

    /// The folder for a path in the deployer's source, if that source is this repository.
    pub fn locate(&self, path: &str, address: Address<'_>) -> Option<Local> {
        let path = path.trim_start_matches('/');
        // The source's root may be a folder inside the repository, such as the folder of an example.
        let root = self.roots(address).into_iter().find(|root| root.join(path).is_dir())?;
        let folder = identity(&root.join(path));
        folder.starts_with(&root).then_some(Local { root, folder })
    }
}

impl Renderer<'_> {
    /// Returns why the folder that this field names was not found. Also reports a finding if the missing folder is a
    /// mistake.
    pub(super) fn missing_folder(&mut self, found: &Found, field: &json::Path<'_>, address: Address<'_>) -> Obstacle {
        match found.roots(address).first() {
            Some(root) => self.missing(found, field, "a folder", root, address, false),
            None => skipped(ELSEWHERE),
        }
    }

    /// Like `missing_folder`, for any path that starts from `base`. `is_here` says that the rest of the source has been
    /// found.
    pub(super) fn missing(
        &mut self,
        found: &Found,
        field: &json::Path<'_>,
        what: &str,
        base: &Path,
        address: Address<'_>,
        is_here: bool,
    ) -> Obstacle {
        let object = found.object();
        let written = object.at(field).map_or("", Json::text);
        let (prefix, path) =
            written.split_at(if written.starts_with('$') { written.find('/').unwrap_or(0) } else { 0 });
        let path = path.trim_start_matches('/');
        // An empty folder is a submodule that has not been fetched.
        let is_unfetched = |folder: &Path| folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if path.contains(['$', '{']) || base.join(path).ancestors().any(is_unfetched) {
            return skipped("a path has a variable in it, or leads into a submodule that has not been fetched");
        }
        if base.join(path).exists() {
            return skipped("its path is not the kind of file or folder that its deployer needs");
        }
        let nearest = nearest_path(base, Path::new(path))
            .filter(|it| it != Path::new(path.trim_start_matches("./")))
            .map(|it| Path::new(prefix).join(it).display().to_string());
        let is_same = is_here || address.is_this_one || address.ends_like_remote(base, 2) == Some(true);
        if nearest.is_none() && (!is_same || address.may_differ) {
            return skipped("its path is not in this repository, or not on this branch: run check there");
        }
        self.report_broken(found, field, what, nearest.as_deref(), !address.may_differ);
        Obstacle::Skipped(format!("{field} names {what} that does not exist"))
    }

    fn report_broken(
        &mut self,
        found: &Found,
        field: &json::Path<'_>,
        what: &str,
        nearest: Option<&str>,
        is_certain: bool,
    ) {
        let (object, incident) = (found.object(), Incident::BrokenReference { field, what, nearest, is_certain });
        let findings =
            self.check(&incident, &Subject::new(&object, Origin::File), &self.place_of(found, &field.pointer()));
        self.report.add_all(findings);
    }

    /// Reports the dependencies and the sources of Flux's objects that nothing defines.
    pub(super) fn report_missing_objects(&mut self) {
        let met = std::mem::take(&mut self.flux_objects);
        let inputs = self.repository.files.iter().chain(&self.rendered.outputs);
        let mut known: BTreeSet<_> = inputs.filter(|_| !met.is_empty()).flat_map(flux_objects_in).collect();
        let mut searched = BTreeSet::new();
        for found in &met {
            let object = found.object();
            for (field, kind, name) in named_objects(&object) {
                let key = (kind.to_owned(), name.to_owned());
                if name == BOOTSTRAPPED || is_placeholder(name) || known.contains(&key) {
                    continue;
                }
                // The user may have named only a part of the repository.
                let root = found.roots(Address::default()).into_iter().next();
                if let Some(root) = root.filter(|root| searched.insert(root.clone())) {
                    known.extend(files::find(&[root]).iter().flat_map(flux_objects_in));
                }
                if !known.contains(&key) {
                    let is_other = |other: &&str| *other != object.name() || kind != Gvk::of(&object).kind;
                    let names = known.iter().filter(|it| it.0 == kind).map(|it| &*it.1).filter(is_other);
                    // Another repository may define the object, so the mistake is certain only if a similar name
                    // exists.
                    let nearest = closest(name, names);
                    self.report_broken(found, &field, &format!("a {kind}"), nearest, nearest.is_some());
                }
            }
        }
    }
}

/// The kind and the name of each object that a Flux object may name.
fn flux_objects_in(input: &files::Input) -> Vec<(String, String)> {
    let kinds = [&[KUSTOMIZATION, HELM_RELEASE][..], &FLUX_SOURCES].concat();
    let kind_and_name = |found: &Found| {
        let object = found.object();
        (Gvk::of(&object).kind.to_owned(), object.name().to_owned())
    };
    deployers::find(input, None, &kinds).iter().map(kind_and_name).collect()
}

/// The fields of a Flux object that name another object, each with the kind and name of that object.
fn named_objects<'a>(object: &'a Json<'a>) -> Vec<(json::Path<'a>, &'a str, &'a str)> {
    let spec = json::Path::of(&["spec"]);
    let dependencies = (0..object["spec"]["dependsOn"].items().len()).map(|index| spec.key("dependsOn").index(index));
    let sources = [spec.key("sourceRef"), spec.key("chartRef"), spec.key("chart").key("spec").key("sourceRef")];
    let named = |field: json::Path<'a>| {
        let reference = object.at(&field)?;
        let kind = reference["kind"].as_str().unwrap_or(Gvk::of(object).kind);
        // Skip an ExternalArtifact, since a controller creates it.
        Some((field.key("name"), kind, reference["name"].as_str()?)).filter(|_| kind != super::artifacts::KIND)
    };
    dependencies.chain(sources).filter_map(named).collect()
}

/// Corrects each missing part of the path to the closest existing name. `None` if a part has no close name. A pattern
/// is kept unchanged from its first wildcard on.
fn nearest_path(base: &Path, path: &Path) -> Option<PathBuf> {
    let mut nearest = PathBuf::new();
    let mut is_pattern = false;
    for part in path.components().filter(|part| *part != Component::CurDir) {
        is_pattern |= part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
        if is_pattern || base.join(&nearest).join(part).exists() {
            nearest.push(part);
            continue;
        }
        let entries = base.join(&nearest).read_dir().ok()?.flatten();
        let names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        nearest.push(closest(part.as_os_str().to_str()?, names.iter().map(String::as_str))?);
    }
    Some(nearest)
}
