//! The updates that must wait while no replica answers, since their object has a field at risk.
//!
//! The API server has to find those updates by itself, in CEL. A field at risk has been pruned from `oldObject`, but
//! `managedFields` still lists the field. Comparing `oldObject` with `managedFields` needs no knowledge of the CRD, so
//! it also works for a CRD that changes during the outage.

use json_patch::PatchOperation;

use super::selection::{HAS_RECORD, IS_OF_ANOTHER_VERSION};
use crate::engine::{Interest, MAX_LISTED_BYTES, Operations, VERSION_KEY, cel, is_through_any, version_key};
use crate::gitops::LAST_APPLIED;
use crate::json::{Json, Path, Step, patch};
use crate::object::managed_fields;
use crate::schema::{Catalog, Crd, Version, dropped_by};

/// If a condition costs too much to evaluate, the write is refused, even while the replicas are healthy. So an object
/// beyond one of these limits is not compared. It counts as at risk if the update's version is known to lack a field.
const MAX_DEPTH: usize = 10;
const MAX_FIELDS_IN_VALUE: usize = 50;
const MAX_LIST_ITEMS: usize = 16;
const MAX_RECORD_CHARACTERS: usize = 16_000;

/// The annotation on an object in which we have restored a field that no entry of `managedFields` lists.
const HAS_UNOWNED_FIELDS: &str = "prunesafe.dev/has-unowned-fields";

/// The patch that marks the object, if its `managedFields` would not show that the restored field is at risk. The API
/// server drops all entries when one writer adds a field that another writer's version lacks, and the next apply starts
/// a new record.
pub fn mark_if_unowned(object: &Json<'_>, restored: &Path<'_>, stored: &Json<'_>) -> Option<PatchOperation> {
    let mut entries = managed_fields::entries(object).peekable();
    let is_hidden =
        !restored.is_under("status") && entries.peek().is_some() && !entries.any(|entry| entry.owns(restored, stored));
    let has_room = object.room_for_annotations() >= HAS_UNOWNED_FIELDS.len() + "true".len();
    (is_hidden && has_room && object.annotations().get(HAS_UNOWNED_FIELDS).is_none())
        .then(|| patch::add(&Path::annotation(HAS_UNOWNED_FIELDS), "true"))
}

/// The updates that would erase a field outside `status`, as far as the API server can tell.
pub fn erasing(catalog: &Catalog) -> Vec<Interest> {
    let erasing = || catalog.served().filter(|(crd, version)| !erasable(crd, version).is_empty());
    let is_erasing = is_through_any(erasing());
    // A conversion webhook may give a field another name in each version.
    let is_converted = is_through_any(catalog.served().filter(|(crd, _)| crd.converts));
    let lists_a_missing_field = format!(
        "(size('%s'.format([oldObject.metadata.managedFields])) > {MAX_RECORD_CHARACTERS} ? erases : {})",
        lists_missing_field("entry.fieldsV1", "oldObject", 0)
    );
    let hiding: Vec<_> = erasing().filter_map(|(crd, version)| may_hide_field(crd, version)).collect();
    let mut may_hide_a_field = if hiding.is_empty() { "false".into() } else { hiding.join(" || ") };
    if may_hide_a_field.len() > MAX_LISTED_BYTES {
        may_hide_a_field = "erases".into();
    }
    let is_marked = format!("oldObject.metadata.?annotations[?{}].hasValue()", cel(HAS_UNOWNED_FIELDS));
    // A Scale, or an object without a full record of its writers, shows nothing to compare.
    let condition = format!(
        "[{is_erasing}].exists(erases, (has(request.subResource) && request.subResource == 'scale' || !{HAS_RECORD} || {is_marked}) ? erases : \
         oldObject.metadata.managedFields.exists(entry, {IS_OF_ANOTHER_VERSION} && has(entry.fieldsV1) && \
         (!{is_converted} || erases) && ({may_hide_a_field} || {lists_a_missing_field})))"
    );
    let updates = Interest::in_custom_resources().on(Operations::Update).when(condition);
    ["", "status", "scale"].map(|subresource| updates.clone().through(subresource)).into()
}

fn erasable<'a>(crd: &'a Crd, version: &'a Version) -> Vec<Path<'a>> {
    let mut paths = if version.erases { dropped_by(&crd.storage().schema, &version.schema) } else { Vec::new() };
    paths.retain(|path| !path.is_under("status"));
    paths
}

/// CEL that is true if the tree of fields `set` lists a field that `value` lacks. CEL has no recursion, so each level
/// is written out. CEL also cannot read the keys of a list item. So a listed item counts as complete if any item in
/// that list has all the listed fields. The variable `erases` says whether the update's version is known to lack a
/// field.
fn lists_missing_field(set: &str, value: &str, depth: usize) -> String {
    if depth == MAX_DEPTH {
        return format!("erases && size({set}) > 0");
    }
    let (key, child) = (format!("k{depth}"), format!("v{depth}"));
    let is_compared = match depth {
        0 => format!("{key}.startsWith('f:') && !({key} in ['f:metadata', 'f:status'])"),
        _ => format!("({key}.startsWith('f:') || {key}.startsWith('k:'))"),
    };
    let name = format!("{key}.substring(2)");
    let children = format!(
        "(type({value}) == list ? {value} : dyn(type({value}) == map && {name} in {value} ? [{value}[{name}]] : []))"
    );
    let below = lists_missing_field(&format!("{set}[{key}]"), &child, depth + 1);
    format!(
        "size({set}) > 0 && (size({set}) > {MAX_FIELDS_IN_VALUE} || type({value}) == list && size({value}) > {MAX_LIST_ITEMS} ? erases : \
         {set}.exists({key}, {is_compared} && {children}.all({child}, {below})))"
    )
}

/// CEL that is true if `entry` owns an atomic value that may contain a field which this version lacks. `managedFields`
/// lists such a value only as a whole. If the owner has left its manifest in the last-applied annotation, the manifest
/// must also name the field.
fn may_hide_field(crd: &Crd, version: &Version) -> Option<String> {
    let mut cases = Vec::new();
    for path in erasable(crd, version) {
        let Some(atomic) = crd.storage().schema.atomic_value_around(&path) else { continue };
        let is_named = match path.last_key() {
            "*" => "true".into(),
            key => format!(
                "!{} || oldObject.metadata.?annotations[?{}].orValue({quoted}).contains({quoted})",
                is_listed(&Path::annotation(LAST_APPLIED)),
                cel(LAST_APPLIED),
                quoted = cel(format!("{}:", cel(key)))
            ),
        };
        cases.push(format!("{} && ({is_named})", is_listed(&atomic)));
    }
    (!cases.is_empty())
        .then(|| format!("{VERSION_KEY} == {} && ({})", cel(version_key(crd, version)), cases.join(" || ")))
}

/// CEL that is true if `entry` lists the path, up to the path's first list item or map key.
fn is_listed(path: &Path<'_>) -> String {
    let keys = path.iter().map_while(|step| match step {
        Step::Key(key) if *key != "*" => Some(format!("[?{}]", cel(format!("f:{key}")))),
        _ => None,
    });
    format!("entry.?fieldsV1{}.hasValue()", keys.collect::<String>())
}
