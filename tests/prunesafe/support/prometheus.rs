//! A real Prometheus, for the chart's alerts and dashboard.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, free_port, https, tool, write};

pub struct Prometheus {
    process: Process,
    address: String,
    _dir: TempDir,
}

impl Prometheus {
    pub fn start(scrape_config: &Value, rule_files: &[String]) -> Self {
        let (dir, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        for (index, rules) in rule_files.iter().enumerate() {
            write(&dir, &format!("rules{index}.yaml"), rules);
        }
        let config = json!({"global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
                            "rule_files": ["rules*.yaml"], "scrape_configs": [scrape_config]});
        write(&dir, "prometheus.yml", config.to_string());
        let mut command = tool("prometheus");
        command.current_dir(&dir).args(["--web.listen-address", &address]);
        Self { process: Process::start(&mut command, &dir.path().join("prometheus.log")), address, _dir: dir }
    }

    /// The answer to a path of its API. Empty while it does not listen.
    pub fn ask(&self, path: &str) -> String {
        ask(&self.address, path)
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, path: &str, holds: impl Fn(&str) -> bool) {
        self.process.wait_until(what, || holds(&ask(&self.address, path)));
    }
}

fn ask(address: &str, path: &str) -> String {
    let response = https().build().unwrap().get(format!("http://{address}/api/v1/{path}")).send();
    response.and_then(reqwest::blocking::Response::text).unwrap_or_default()
}
