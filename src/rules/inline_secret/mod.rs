//! A credential typed into the free-form parameters of a service instance or binding, where
//! everyone who may read the object or its Git repository can read it.

use crate::compare::credential::is_credential;
use crate::engine::{Context, Descriptor, Installed, Interest, Mode, Problem, Rule};
use crate::json::{Json, Path};
use crate::manifest;
use crate::schema::{Node, Shape, builtin};

pub const RULE: Descriptor = Descriptor::new::<InlineSecret>("inline-secret", Mode::Warn)
    .catching("A credential typed into free-form parameters");

/// The objects that hold parameters: `spec` for the SAP BTP operator, and the other two for Crossplane.
const HOLDERS: [&[&str]; 3] = [&["spec"], &["spec", "forProvider"], &["spec", "initProvider"]];
const MAX_CREDENTIALS: usize = 100;

#[derive(Default)]
struct InlineSecret;

impl Rule for InlineSecret {
    fn on_any(&self, context: &Context<'_>) -> Vec<Problem> {
        let subject = context.subject;
        if !is_service_kind(subject.gvk.kind) || subject.is_status_write() || builtin::is_group(subject.gvk.group) {
            return Vec::new();
        }
        let schema = context.schema().map(AsRef::as_ref);
        let problems = find(subject.object, schema);
        let earlier = subject.old().filter(|_| !problems.is_empty()).map(|old| find(old, schema)).unwrap_or_default();
        let is_old = |problem: &Problem| earlier.iter().any(|it| it.path == problem.path);
        problems.into_iter().map(|problem| if is_old(&problem) { problem.advisory() } else { problem }).collect()
    }

    fn interests(&self, installed: &Installed<'_>) -> Vec<Interest> {
        let services = installed.crds.iter().filter(|crd| is_service_kind(&crd.kind));
        services
            .filter(|crd| crd.served().any(|it| has_parameters(&it.schema)))
            .map(|crd| Interest::in_kind(crd))
            .collect()
    }
}

fn has_parameters(schema: &Node) -> bool {
    let holders = HOLDERS.iter().filter_map(|holder| schema.at(&Path::of(holder)));
    holders.flat_map(Node::fields).any(|(name, field)| is_parameters(name) && is_free_form(field))
}

fn is_service_kind(kind: &str) -> bool {
    ["Instance", "Binding", "ServiceKey"].iter().any(|ending| kind.ends_with(ending))
}

/// Whether a field has a name such as `parameters`, `jsonParams` or `yamlParameters`.
fn is_parameters(key: &str) -> bool {
    ["parameters", "Parameters", "params", "Params"].iter().any(|ending| key.ends_with(ending))
}

fn is_free_form(field: &Node) -> bool {
    field.shape == Shape::String || field.child("").is_some()
}

/// Finds the credentials in the object's parameters. Without a schema, any parameters count as free-form.
fn find(object: &Json<'_>, schema: Option<&Node>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for holder in HOLDERS.map(Path::of) {
        let Some(value) = object.at(&holder) else { continue };
        for member in value.members().iter().filter(|member| is_parameters(&member.key)) {
            let parameters = holder.key(&member.key);
            if schema.is_some_and(|schema| !schema.at(&parameters).is_some_and(is_free_form)) {
                continue;
            }
            // Parameters may be an object, or JSON or YAML in a string.
            let in_text = member.value.as_str().map(manifest::parse_embedded).unwrap_or_default();
            for inner in
                in_text.iter().chain([&member.value]).flat_map(credentials_in).take(MAX_CREDENTIALS - problems.len())
            {
                let path = parameters.join(&inner);
                let message = format!(
                    "{path} looks like a credential, and everyone who can read this object can read the value."
                );
                problems.push(Problem::new(&path, message, hint(&holder, schema)));
            }
        }
    }
    problems
}

/// The hint for a credential. It names the holder's own field for parameters from a Secret, if there is one.
fn hint(holder: &Path<'_>, schema: Option<&Node>) -> String {
    let mut names =
        schema.and_then(|schema| schema.at(holder)).into_iter().flat_map(Node::fields).map(|(name, _)| name);
    match names.find(|name| name.starts_with("param") && (name.contains("SecretRef") || name.ends_with("From"))) {
        Some(name) => format!(
            "Put the credential in a Secret, and name the Secret in {holder}.{name}. Then change the credential."
        ),
        None => {
            "If the operator can read parameters from a Secret, move the credential there. Then change the credential."
                .into()
        }
    }
}

fn credentials_in<'a>(parameters: &'a Json<'a>) -> Vec<Path<'a>> {
    let mut found = Vec::new();
    parameters.walk_with(&parameters, &mut Path::default(), &mut |path, parent, value| {
        let key = path.last_key();
        if !is_key(key) || is_reference(key) || found.len() >= MAX_CREDENTIALS {
            return None;
        }
        // In `{name: DB_PASSWORD, value: ...}` the name is the key.
        if parent.is_object() && is_credential(if key == "value" { parent["name"].text() } else { key }, value) {
            found.push(path.clone());
        }
        Some(value)
    });
    found
}

/// Whether the text can be a real key. Text that only happens to parse as YAML has "keys" that are pieces of a value.
fn is_key(key: &str) -> bool {
    key.len() <= 128 && !key.contains(char::is_whitespace)
}

fn is_reference(key: &str) -> bool {
    ["Ref", "Refs", "From", "_ref", "-ref"].iter().any(|ending| key.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::rules::testing::World;

    fn findings(parameters: &Value) -> Vec<String> {
        let spec = json!({"forProvider": {"parameters": parameters}});
        World::new("").file(&json!({"apiVersion": "example.org/v1", "kind": "ServiceInstance", "spec": spec}))
    }

    #[test]
    fn aliases_in_text_may_copy_only_a_multiple_of_its_length() {
        let repeated =
            |times| format!("a: &a [{}]\nb: [{}]\npassword: hunter2", "1, ".repeat(100), "*a, ".repeat(times));
        assert_eq!(findings(&repeated(1).into()).len(), 1);
        assert_eq!(findings(&repeated(100).into()).len(), 0);
    }

    #[test]
    fn finds_credentials_in_objects_and_in_text() {
        for (parameters, path) in [
            (json!({"data": {"systempassword": "hunter2"}}), "data.systempassword"),
            (json!({"client_secret": "plain-words"}), "client_secret"),
            (json!({"pwd": 123_456}), "pwd"),
            (json!({"token": "ghp_a1b2c3d4e5f6g7"}), "token"),
            (json!({"uri": "postgres://app:hunter2@db/shop"}), "uri"),
            (json!({"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]}), "env[0].value"),
            (json!(r#"{"users": [{"Password": "hunter2"}]}"#), "users[0].Password"),
            (json!("db:\n  apiKey: hunter2\n"), "db.apiKey"),
        ] {
            assert_eq!(findings(&parameters), [format!("warn spec.forProvider.parameters.{path}")]);
        }
    }

    #[test]
    fn names_references_settings_and_placeholders_are_no_credentials() {
        for parameters in [
            json!({"secretName": "a", "tlsSecret": "shop-tls-2024", "secretKey": "password", "existingSecret": "a1b2c3d4e5f6g7"}),
            json!({"passwordSecretRef": {"name": "a", "password": "key-in-the-secret"}, "passwordPolicy": "strict"}),
            json!({"grantType": "clientCredentials", "token-validity": 900, "credential-types": ["binding-secret"]}),
            json!({"accessToken": "jwt", "tokenUrl": "https://example.com:443/token", "generatePassword": "always"}),
            json!({"password": true, "uri": "postgres://app:${PASSWORD}@db", "credentials": "binding-secret"}),
            json!(
                [
                    "",
                    "${PW}",
                    "$(PW)",
                    "$PW",
                    "{{ .pw }}",
                    "<password>",
                    "CHANGE_ME",
                    "change-me",
                    "****",
                    "your-password-here"
                ]
                .map(|placeholder| json!({"password": placeholder}))
            ),
            json!("not: [yaml"),
        ] {
            assert_eq!(findings(&parameters), [""; 0], "{parameters}");
        }
    }
}
