//! The PersistentVolumes that somebody has made by hand, and why a claim gets none of them.

use super::surroundings::{Presence, Surroundings, parsed};
use super::trouble::{Part, Trouble};
use crate::cluster::api::Error;
use crate::engine::{Cause, Remedy};
use crate::json::Json;
use crate::object::{Gvk, quantity};

const VOLUME: Gvk<'_> = Gvk { group: "", version: "v1", kind: "PersistentVolume" };
const MAX_NAMED: usize = 4;
const REMEDY: &str = "Create a volume that fits the claim. Or change the claim's manifest to fit an existing volume, and delete the Pending claim, which \
                      has no data yet.";
/// Advice only for a volume that no claim uses any more. The same step would take a bound volume from its workload.
const FOR_RELEASED: &str = " To reuse the Released volume with its data, remove the spec.claimRef of that volume.";
const IS_RELEASED: &str = "is Released, and still names its earlier claim";

/// The trouble of a claim that gets no provisioned volume, and so needs an existing volume. `None` if a volume fits.
pub async fn without_fitting(around: &Surroundings<'_>, claim: &Part<'_>) -> Result<Option<Trouble>, Error> {
    let (spec, mut misfits, mut fits) = (&claim.object["spec"], Vec::new(), false);
    let (class, named) = (spec["storageClassName"].text(), spec["volumeName"].text());
    let visit = |volume: &Json<'_>| {
        if volume.name() == named || named.is_empty() && volume["spec"]["storageClassName"].text() == class {
            match misfit(volume, claim.object) {
                Some(reason) => misfits.push(format!("\"{}\" {reason}", volume.name())),
                None => fits = true,
            }
        }
    };
    if !around.each(VOLUME, visit).await? || fits {
        return Ok(None);
    }
    let more = if misfits.len() > MAX_NAMED {
        format!(", and {} more do not fit", misfits.len() - MAX_NAMED)
    } else {
        String::new()
    };
    misfits.truncate(MAX_NAMED);
    let what = format!("has no volume, and no volume will be created for it. The volume {}{more}.", misfits.join(", "));
    let remedy = [REMEDY, if what.contains(IS_RELEASED) { FOR_RELEASED } else { "" }].concat();
    Ok((!misfits.is_empty()).then(|| claim.trouble(Cause::NoVolume, &what, Remedy::new(remedy))))
}

fn misfit(volume: &Json<'_>, claim: &Json<'_>) -> Option<String> {
    let (offered, wanted, holder) = (&volume["spec"], &claim["spec"], &volume["spec"]["claimRef"]);
    let (size, request) = (&offered["capacity"]["storage"], &wanted["resources"]["requests"]["storage"]);
    let lacking_mode = wanted["accessModes"].items().iter().find(|mode| !offered["accessModes"].items().contains(mode));
    let is_anothers = [holder["namespace"].text(), holder["name"].text()] != [claim.namespace(), claim.name()];
    Some(if volume["status"]["phase"].text() == "Released" {
        IS_RELEASED.into()
    } else if !holder.is_null() && is_anothers {
        format!("belongs to the claim {}/{}", holder["namespace"].text(), holder["name"].text())
    } else if offered["storageClassName"].text() != wanted["storageClassName"].text() {
        "has another storage class".into()
    } else if quantity::of(size) < quantity::of(request) {
        format!("has {}, and the claim asks for {}", size.text(), request.text())
    } else if let Some(mode) = lacking_mode {
        format!("lacks the access mode {}", mode.text())
    } else if offered["volumeMode"] != wanted["volumeMode"] {
        "has another volumeMode".into()
    } else if !crate::object::labels::selects(&wanted["selector"], volume.labels()) {
        "lacks the labels that the claim selects".into()
    } else {
        return None;
    })
}

/// The sentences that say what kind of storage is behind each of these claims.
pub async fn kinds_behind(around: &Surroundings<'_>, claims: impl Iterator<Item = &str>) -> Result<String, Error> {
    let mut sentences = Vec::new();
    for name in claims {
        let Presence::Present(claim) = around.find("", "PersistentVolumeClaim", name).await? else { continue };
        let claim = parsed(&claim)?;
        let Presence::Present(volume) = around.find("", VOLUME.kind, claim["spec"]["volumeName"].text()).await? else {
            continue;
        };
        let volume = parsed(&volume)?;
        let is_source = |key: &str| !["capacity", "claimRef", "nodeAffinity"].contains(&key);
        let source = volume["spec"].members().iter().find(|it| it.value.is_object() && is_source(&it.key));
        let kind = source.map(|it| it.value["driver"].as_str().unwrap_or(&it.key));
        sentences.extend(kind.map(|kind| format!(" The claim \"{name}\" has a volume of the kind {kind}.")));
    }
    Ok(sentences.concat())
}
