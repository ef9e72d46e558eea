//! The diff settings in the ConfigMaps of one Argo CD installation.

use serde_json::{Value, json};

use super::Application;
use super::argo_cd::{self, COMPARE_OPTIONS};
use crate::json::Json;
use crate::manifest::parse_embedded;
use crate::object::RBAC_GROUP;

#[derive(Default)]
pub struct ArgoCdSettings {
    /// In the form of an Application's `ignoreDifferences`.
    ignored: Vec<Value>,
    diffs_server_side: bool,
}

impl ArgoCdSettings {
    /// Learns from `argocd-cm` or `argocd-cmd-params-cm`.
    pub fn learn(&mut self, config_map: &Json<'_>) {
        let data = &config_map["data"];
        self.diffs_server_side |= data["controller.diff.server.side"].text().eq_ignore_ascii_case("true");
        for setting in data.members() {
            match setting.key.strip_prefix("resource.customizations.ignoreDifferences.") {
                Some("all") => self.ignore(("*", "*"), &setting.value),
                Some(kind) => self.ignore(kind.split_once('_').unwrap_or(("", kind)), &setting.value),
                None => {}
            }
        }
        // The older form has all kinds under one key.
        for kind in parse_embedded(data["resource.customizations"].text()).iter().flat_map(Json::members) {
            self.ignore(kind.key.split_once('/').unwrap_or(("", &kind.key)), &kind.value["ignoreDifferences"]);
        }
        if parse_embedded(data["resource.compareoptions"].text()).iter().any(|it| it["ignoreAggregatedRoles"].is_true())
        {
            let rules = ["select(.aggregationRule) | .rules"];
            self.ignored.push(json!({"group": RBAC_GROUP, "kind": "ClusterRole", "jqPathExpressions": rules}));
        }
    }

    fn ignore(&mut self, (group, kind): (&str, &str), yaml: &Json<'_>) {
        for mut entry in parse_embedded(yaml.text()).iter().filter_map(Json::to_value) {
            json_patch::merge(&mut entry, &json!({"group": group, "kind": kind}));
            self.ignored.push(entry);
        }
    }

    /// The Application's `ignoreDifferences` and the global ones, as one JSON list.
    pub fn ignored_in(&self, application: Application<'_>) -> String {
        let own = application.0["spec"]["ignoreDifferences"].items().iter().filter_map(Json::to_value);
        own.chain(self.ignored.iter().cloned()).collect::<Value>().to_string()
    }

    /// Whether Argo CD compares this Application's objects with the result of a dry run, which has the defaults filled
    /// in.
    pub fn diffs_server_side(&self, application: Application<'_>) -> bool {
        let has = |wanted| argo_cd::options(application.0, COMPARE_OPTIONS).any(|option| option == wanted);
        (self.diffs_server_side || has("ServerSideDiff=true")) && !has("ServerSideDiff=false")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn each_way_to_write_a_global_entry_is_read() {
        for (setting, group, kind) in [
            ("resource.customizations.ignoreDifferences.all: 'jsonPointers: [/a]'", "*", "*"),
            ("resource.customizations.ignoreDifferences.Secret: 'jsonPointers: [/a]'", "", "Secret"),
            ("resource.customizations.ignoreDifferences._Secret: 'jsonPointers: [/a]'", "", "Secret"),
            ("resource.customizations.ignoreDifferences.a.io_B: 'jsonPointers: [/a]'", "a.io", "B"),
            (r#"resource.customizations: 'a.io/B: {ignoreDifferences: "jsonPointers: [/a]"}'"#, "a.io", "B"),
        ] {
            let mut settings = ArgoCdSettings::default();
            settings.learn(&yaml(&format!("data: {{{setting}}}")));
            assert_eq!(settings.ignored, [json!({"group": group, "kind": kind, "jsonPointers": ["/a"]})], "{setting}");
        }
    }
}
