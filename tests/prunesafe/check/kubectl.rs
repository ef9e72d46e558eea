//! kubectl is the oracle for the YAML that `check` accepts and that `--fix` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::support::*;

/// Scalars on which YAML parsers disagree, and some on which they do not.
const SCALARS: [&str; 50] = [
    "a",
    "a b",
    "'a?b'",
    "\"a: b\"",
    "1",
    "on",
    "~",
    "",
    "a?b",
    "/health?full=1",
    "?a",
    ":a",
    "::1",
    "a:",
    "a:b",
    "http://a/b",
    "a,b",
    "a]",
    "a#b",
    "-a",
    "a - b",
    "${A}",
    ".inf",
    ".nan",
    "0X1F",
    "0+1",
    "1_0",
    "\"\\/\"",
    "\"\\\\/\"",
    "\"\\ud83d\\ude00\"",
    "\"\\u00e9\"",
    "é",
    "&x a",
    "&x.y a",
    "!!str 1",
    "!!int a",
    "!!float 1",
    "!!binary a",
    "!x a",
    "a\tb",
    "a\u{2028}b",
    "'a\u{2028}b'",
    "a\u{85}b",
    "a\n~b",
    "'a\n~b'",
    "|\n~a\n~\tb",
    "|\n~\ta",
    "|2\n~\ta",
    ">-\n~a?\n~b",
    "|\n~a\u{2028}b",
];
/// What may follow a line.
const ENDINGS: [&str; 12] = [
    " # c",
    "\t# c",
    " ",
    "\t",
    "\n",
    "\n# c",
    "\n\t",
    "\n\t# c",
    "\n  \t",
    "\n        \t",
    "\n# a\u{2028}b",
    "\n  # c\n      \t",
];
const STARTS: [&str; 10] = [
    "---\n",
    "# c\n---\n",
    "\u{feff}",
    "--- # c\n",
    "---#c\n",
    "# c\n---#c\n",
    "--- !!map\n",
    "%YAML 1.1\n---\n",
    "...\n",
    "# c\n\u{feff}---\n",
];

/// So many texts of the strategy. `PRUNESAFE_SEED` gives others than the usual.
fn samples(strategy: &impl Strategy<Value = String>, count: usize) -> Vec<String> {
    let seed = std::env::var("PRUNESAFE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    (0..count)
        .map(|index| strategy.new_tree(&mut runner).unwrap().current().replace("NAME", &format!("n{index}")))
        .collect()
}

fn rarely(odd: &'static [&'static str], usual: &'static str) -> impl Strategy<Value = &'static str> {
    prop_oneof![4 => Just(usual), 1 => select(odd)]
}

/// The line with a scalar for its `@`. A scalar's further lines are indented for the line's key.
fn line(template: &'static str) -> impl Strategy<Value = String> {
    (select(&SCALARS[..]), rarely(&ENDINGS, "")).prop_map(move |(scalar, ending)| {
        let last = template.split('@').next().unwrap().rsplit('\n').next().unwrap();
        let indent = " ".repeat(last.len() - last.trim_start_matches([' ', '-']).len() + 2);
        format!("{}{ending}\n", template.replace('@', &scalar.replace("\n~", &format!("\n{indent}"))))
    })
}

fn lines(templates: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    subsequence(templates, 1..=most)
        .prop_flat_map(|chosen| chosen.into_iter().map(line).collect::<Vec<_>>())
        .prop_map(|lines| lines.concat())
}

fn folder_of(texts: &[String]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (index, text) in texts.iter().enumerate() {
        write(&dir, &format!("n{index}.yaml"), text);
    }
    dir
}

/// The objects that kubectl reads, by their names. A file with an error gives none.
fn read_by_kubectl(folder: &Path) -> BTreeMap<String, Value> {
    let ran = run(tool("kubectl").args(["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f"]).arg(folder));
    let failed: BTreeSet<_> = ran.stderr.split(".yaml").filter_map(|before| before.rsplit('/').next()).collect();
    let objects = serde_json::Deserializer::from_str(&ran.stdout).into_iter::<Value>().map(Result::unwrap);
    let named = objects.map(|object| (object["metadata"]["name"].as_str().unwrap().to_owned(), object));
    named.filter(|(name, _)| !failed.contains(&**name)).collect()
}

fn check(folder: &Path, flags: &[&str]) -> Value {
    run(prunesafe().current_dir(folder).args(["check", ".", "-o=json"]).args(flags)).json()
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn check_accepts_only_what_kubectl_reads_and_blames_kubectl_only_for_what_it_cannot() {
    const LINES: [&str; 17] = [
        "a: @",
        "b:\t@",
        "c:\n- @",
        "d:\n  - @\n  - b",
        "e:\n-\t@",
        "f:\n  g:\n    h: @",
        "i: [@]",
        "j: [a, @, b]",
        "k: {a: @}",
        "l: {\n  a: @,\n\tb: [c]\n}",
        "m: {a: 1\n  b: @}",
        "o: {a\n  : @}",
        "p:\n- a: @\n  b: {c: d}",
        "? q\n: @",
        "r:\n- - @",
        "s:\n  t:\n  -   @",
        "u: &u\n- # c\n  @",
    ];
    let text = (rarely(&STARTS, ""), lines(&LINES, 2), any::<bool>()).prop_map(|(start, lines, has_crlf)| {
        let text = format!("{start}apiVersion: example.com/v1\nkind: Free\nmetadata: {{name: NAME}}\n{lines}");
        if has_crlf { text.replace('\n', "\r\n") } else { text }
    });
    let texts = samples(&text, 3000);
    let dir = folder_of(&texts);
    let (objects, report) = (read_by_kubectl(dir.path()), check(dir.path(), &[]));
    let errors = report["summary"]["errors"].as_array().unwrap();
    let mut wrong = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let error = errors.iter().find(|error| error["file"] == format!("n{index}.yaml"));
        let message = error.map(|error| error["message"].as_str().unwrap());
        let is_right = match (objects.contains_key(&format!("n{index}")), message) {
            // kubectl does read some of these, but as something else: `[a:]`, `[?a]`, or two lines for one.
            (true, Some(message)) => {
                !message.contains("kubectl")
                    || ["colon needs", "has a ?", "Unicode"].iter().any(|it| message.contains(it))
            }
            (is_read, message) => is_read || message.is_some(),
        };
        wrong.extend((!is_right).then(|| format!("{text:?}: {message:?}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(errors.len() > 500 && errors.len() < 2000, "{} errors", errors.len());
}

#[test]
#[ignore = "needs other programs: run scripts/test"]
fn kubectl_reads_a_fixed_file_as_the_patched_object() {
    const PROBES: [&str; 4] = [
        "    livenessProbe:\n      path: @\n      httpGet: {port: 80}",
        "    readinessProbe:\n      httpGet:\n        port: 80\n      host: @",
        "    startupProbe: {path: @, httpGet: {\n      port: 80\n    }}",
        "    resources: {}\n    limits:\n      cpu: @",
    ];
    const OF_POD: [&str; 3] = ["  hostnam: @", "  workingDir: @", "  securityContext: {procMount: @}"];
    let text = (lines(&PROBES, 2), lines(&OF_POD, 1), any::<bool>()).prop_map(|(container, pod, is_flow)| {
        let container = if is_flow { "  - {name: a}\n".into() } else { format!("  - name: a\n{container}") };
        format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: NAME}}\nspec:\n  containers:\n{container}{pod}")
    });
    let texts = samples(&text, 600);
    let dir = folder_of(&texts);
    let (before, found) = (read_by_kubectl(dir.path()), check(dir.path(), &[]));
    let left = check(dir.path(), &["--fix"]);
    let after = read_by_kubectl(dir.path());

    let mut changed = 0;
    for (index, text) in texts.iter().enumerate() {
        let (name, fixed) = (format!("n{index}"), read(dir.path().join(format!("n{index}.yaml"))));
        if fixed == *text {
            continue;
        }
        changed += 1;
        let patches = |report: &Value| -> Vec<Value> {
            let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["name"] == name);
            findings.filter_map(|finding| finding.get("patch").cloned()).collect()
        };
        // With the patches that are left applied too, both must be the same object.
        let [expected, actual] = [(&before, &found), (&after, &left)].map(|(objects, report)| {
            let mut object = objects.get(&name).unwrap_or_else(|| panic!("{text:?} became {fixed:?}")).clone();
            for patch in patches(report) {
                json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
            }
            object
        });
        assert_eq!(actual, expected, "{text:?} became {fixed:?}");
    }
    assert!(changed > 150, "{changed} files were changed");
}
