use std::io::Write as _;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::release::Undecodable;
use super::*;
use crate::json::Json;
use crate::rules::Write;
use crate::rules::testing::{World, widget};

pub fn packed(release: &[u8]) -> String {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(release).unwrap();
    STANDARD.encode(STANDARD.encode(gzip.finish().unwrap()))
}

pub fn secret(status: &str, data: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "data": {"release": data},
           "metadata": {"name": "sh.helm.release.v1.shop.v1", "namespace": "shop", "labels": {"status": status}}})
}

fn findings(secret: &Value, lookup: &dyn Lookup) -> Vec<String> {
    let (text, write) = (secret.to_string(), Write::default());
    let object = Json::parse(&text).unwrap();
    let findings = judge(&Subject::new(&object, Origin::Write(&write)), &World::new("").config.policy, lookup);
    findings.iter().map(|finding| format!("{} {finding}", finding.action.name())).collect()
}

fn bad_release(hooks: &Value) -> Value {
    let manifest = format!("---\n# Source: shop/templates/w.yaml\n{}", widget("v1", json!({"typo": 1})));
    secret("pending-upgrade", &packed(json!({"manifest": manifest, "hooks": hooks}).to_string().as_bytes()))
}

#[test]
fn a_schema_that_may_be_stale_denies_nothing() {
    let release = bad_release(&Value::Null);
    assert!(findings(&release, &World::new(""))[0].starts_with(r#"deny shop/templates/w.yaml: Widget "w": spec.typo"#));
    assert!(findings(&release, &World::new("").cut_off())[0].starts_with("warn shop/templates/w.yaml"));
}

#[test]
fn a_job_that_upgrades_crds_first_turns_denials_into_warnings() {
    let hooks = json!([{"kind": "Job", "name": "shop-crds-upgrade", "events": ["pre-upgrade"]}]);
    assert!(findings(&bad_release(&hooks), &World::new(""))[0].starts_with("warn "));
}

#[test]
fn a_release_that_cannot_be_read_is_admitted_with_the_reason() {
    let bomb = format!(r#"{{"manifest":"{}"}}"#, " ".repeat(33 << 20));
    for (data, reason) in [
        ("?".to_owned(), Undecodable::NotBase64),
        (packed(br#"{"manifest": 7}"#), Undecodable::NotARelease),
        (packed(bomb.as_bytes()), Undecodable::TooLarge),
    ] {
        let findings = findings(&secret("pending-install", &data), &World::new(""));
        assert!(findings[0].starts_with("warn ") && findings[0].contains(&reason.to_string()), "{findings:?}");
    }
}
