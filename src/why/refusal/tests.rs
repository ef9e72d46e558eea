use super::*;
use crate::object::Gvk;

/// The cause, message and hint that these words give for an object of the core group.
fn explained(kind: &str, words: &str) -> String {
    let gvk = Gvk { group: "", version: "v1", kind };
    let subject = Subject::identified(&Json::Null, gvk, "shop", "web", Origin::Stored);
    let told = |it: &Diagnosis| format!("{}: {} {}", it.cause.unwrap().name(), it.message, it.hint);
    explain(&subject, None, words).iter().map(told).collect()
}

#[test]
fn each_refusal_has_its_cause_and_no_value() {
    for (words, expected) in [
        (
            r#"failed calling webhook "a.example": Post "https://hunter2": tls: x509: unknown authority"#,
            r#"webhook-down: the API server cannot call the webhook "a.example": its certificate is not trusted."#,
        ),
        (
            r#"failed calling webhook "a.example": service "hunter2" not found"#,
            r#"webhook-down: the API server cannot call the webhook "a.example": its Service does not exist."#,
        ),
        (
            r#"failed calling webhook "a.example": context deadline exceeded"#,
            r#"webhook-down: the API server cannot call the webhook "a.example": it does not answer in time."#,
        ),
        (
            r#"admission webhook "a.example" denied the request: "a:1b" with token=hunter2: exceeded quota: q"#,
            r#"denied: the webhook "a.example" denies it: "a:1b" with token=...: exceeded quota: q."#,
        ),
        (
            r#"admission webhook "validate.prunesafe.dev" denied the request: prunesafe: Pod "web": spec.a is unknown."#,
            r#"denied: prunesafe's webhook denies it: Pod "web": spec.a is unknown."#,
        ),
        (
            r#"User "flux" cannot patch resource "roles" in API group "rbac.authorization.k8s.io""#,
            r#"forbidden: "flux" may not patch roles.rbac.authorization.k8s.io."#,
        ),
        (
            r#"user "flux" (groups=["a"]) is attempting to grant RBAC permissions not currently held"#,
            r#"forbidden: "flux" may not grant rights"#,
        ),
        (
            "failed quota: compute: must specify limits.cpu for: app",
            r#"quota: the ResourceQuota "compute" requires each container to set limits.cpu."#,
        ),
        (
            "maximum cpu usage per Container is 500m, but limit is 2",
            "quota: a LimitRange says that the maximum cpu usage per Container is 500m.",
        ),
        ("no PriorityClass with name high was found", r#"missing-object: it needs the PriorityClass "high""#),
        (r#"pod rejected: RuntimeClass "kata" not found"#, r#"missing-object: it needs the RuntimeClass "kata""#),
        (
            r#"clusterroles.rbac.authorization.k8s.io "a:b" not found"#,
            r#"missing-object: it needs the clusterrole "a:b""#,
        ),
        (r#"Apply failed with 1 conflict: conflict with "helm": .spec.a"#, r#"conflict: "helm" owns a field"#),
        ("metadata.managedFields must be nil", "conflict: the manifest has metadata.managedFields."),
        (
            "resource :Namespace is not permitted in project shop",
            r#"misconfigured: the AppProject "shop" does not permit the resource Namespace."#,
        ),
        ("etcdserver: request is too large", "too-large: it is too large for"),
        (
            r#"Pod "web" is invalid: spec.a: Invalid value: "namespaces \"hunter2\" not found": too odd"#,
            r#"invalid-value: the API server refuses spec.a as "Invalid value": too odd."#,
        ),
        (
            "something new about 'a1' and map[a:hunter2]",
            "failed: it could not be applied: something new about 'a1' and map[...].",
        ),
    ] {
        let told = explained("Pod", words);
        assert!(told.starts_with(expected) && !told.contains("hunter"), "{told}");
    }
}

#[test]
fn no_free_text_about_a_secret_is_repeated() {
    for words in [r#"admission webhook "a.example" denied the request: swordfish is weak"#, "swordfish is odd"] {
        assert!(explained("ConfigMap", words).contains("swordfish"));
        assert!(!explained("Secret", words).contains("swordfish"));
    }
}
