//! A sample request for a standalone server, made from one of the server's CRDs.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path as FilePath;

use serde_json::json;

use crate::gitops::LAST_APPLIED;
use crate::json::Step;
use crate::schema::{Catalog, Crd, Version, dropped_by};
use crate::text::printable;

/// A `curl` command that sends a review which is denied. If possible, the denial is for a field of a newer version.
pub fn command(catalog: &Catalog, mut address: SocketAddr, ca_file: &FilePath) -> Option<String> {
    let versions = || catalog.iter().flat_map(|crd| crd.served().map(move |version| (&**crd, version)));
    let (crd, version, field) = versions().find_map(newer_field).or_else(|| versions().find_map(made_up_field))?;
    let (api_version, metadata) = (&version.api_version, json!({"name": "example"}));
    let manifest =
        json!({"apiVersion": api_version, "kind": crd.kind, "metadata": metadata, "spec": {field: "example"}});
    // As the API server sends it: the field is gone from the object, and only the annotation has it.
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "kind": {"group": crd.group, "version": version.name, "kind": crd.kind},
        "object": {"metadata": {"name": "example", "annotations": {LAST_APPLIED: manifest.to_string()}}, "spec": {}},
    }});
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (ca_file, review) = (quoted(&ca_file.display().to_string()), quoted(&review.to_string()));
    Some(format!("curl --cacert {ca_file} https://{address}/validate -H 'Content-Type: application/json' -d {review}"))
}

fn newer_field<'a>((crd, version): (&'a Crd, &'a Version)) -> Option<(&'a Crd, &'a Version, &'a str)> {
    dropped_by(&crd.storage().schema, &version.schema).iter().find_map(|path| match path[..] {
        [Step::Key("spec"), Step::Key(field)] if field != "*" => Some((crd, version, field)),
        _ => None,
    })
}

fn made_up_field<'a>((crd, version): (&'a Crd, &'a Version)) -> Option<(&'a Crd, &'a Version, &'a str)> {
    let field = "noSuchField";
    version.schema.at(&[Step::Key("spec"), Step::Key(field)]).is_none().then_some((crd, version, field))
}

fn quoted(text: &str) -> String {
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}
