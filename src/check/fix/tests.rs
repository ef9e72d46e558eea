use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};

use super::*;
use crate::bundle::Placement;
use crate::engine::Origin;
use crate::rules::testing::World;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n";

fn fixed(text: &str) -> Fixed {
    let world = World::new("");
    let placement = Placement::within("");
    fix(text, &Pipeline { policy: &world.config.policy, lookup: &world.bundle, origin: Origin::File, placement }, &[])
}

#[test]
fn a_field_moves_with_its_comments_and_its_quotes() {
    for (before, after) in [
        ("spec:\n  'hostnam': \"a\"  # why\n", "spec:\n  'hostname': \"a\"  # why\n"),
        (
            "spec:\n  containers:\n  - name: a\n    # above\n    limits: # beside\n      cpu: '1'\n\n    image: b\n",
            "spec:\n  containers:\n  - name: a\n\n    image: b\n    resources:\n      # above\n      limits: # beside\n        cpu: '1'\n",
        ),
        (
            "spec:\n  containers:\n    - limits: {cpu: 1}\n      name: a\n      resources: # none yet\n",
            "spec:\n  containers:\n    - name: a\n      resources: # none yet\n        limits: {cpu: 1}\n",
        ),
        (
            "spec:\n  securityContext:\n    privileged: no\n  containers: [{name: a}]",
            "spec:\n  securityContext: {}\n  containers: [{name: a, securityContext: {privileged: no}}]",
        ),
        (
            "spec:\n  securityContxt:\n    runAsUsr: 1\n    fsGroup: 2\n",
            "spec:\n  securityContext:\n    runAsUser: 1\n    fsGroup: 2\n",
        ),
    ] {
        assert_eq!(fixed(&[POD, before].concat()).text, [POD, after].concat());
    }
}

#[test]
fn json_stays_json_and_the_items_of_a_list_are_fixed_too() {
    let list = |container| {
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}});
        format!("{:#}", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [pod]}))
    };
    let text = fixed(&list(serde_json::json!({"limits": {"cpu": 1}, "name": "a"}))).text;
    let right = list(serde_json::json!({"name": "a", "resources": {"limits": {"cpu": 1}}}));
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), serde_json::from_str::<Value>(&right).unwrap());
}

#[test]
fn json_that_is_indented_with_tabs_keeps_them() {
    let json = |lines: &str| format!("{{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"ConfigMap\",\n{lines}\n}}");
    let before = json("\t\"metadata\": {\n\t\t\"name\": \"c\",\n\t\t\"data\": {\n\t\t\t\"a\": \"b\"\n\t\t}\n\t}");
    let after = json("\t\"metadata\": {\n\t\t\"name\": \"c\"\n\t},\n\t\"data\": {\n\t\t\"a\": \"b\"\n\t}");
    assert_eq!(fixed(&before).text, after);
}

#[test]
fn what_cannot_be_edited_safely_is_left_with_the_reason() {
    for (rest, reason) in [
        ("spec:\n  containers:\n  - &a {name: a, imag: b}\n  initContainers: [*a]\n", "a YAML alias"),
        ("spec: {hostnam: a}\n---\nsops: {mac: 'ENC[x]'}\n", "encrypted"),
        ("spec: {hostnam: a}\n---\n# Source: shop/templates/a.yaml\n", "Helm has rendered it"),
        ("spec: {hostnam: a, hostnam: b}\n", "a key twice"),
        ("spec:\n  imagePullPolicy: Always # note\n  containers: [{name: a}]\n", "no safe edit"),
        ("spec:\n  subdomain: a\n  workingDir: a?b\n  containers: [{name: a}]\n", "no safe edit"),
    ] {
        let result = fixed(&[POD, rest].concat());
        assert_eq!(result.text, [POD, rest].concat());
        let obstacle = result.obstacle.unwrap();
        assert!(obstacle.contains(reason), "{rest}: {obstacle}");
    }
}

#[test]
fn a_diff_shows_no_data_of_a_secret() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n  stringData: # hunter1\n    a: hunter2\n    kind: hunter4\n    b: |\n      c: hunter3\n";
    let shown = diff("s.yaml", secret, &fixed(secret).text);
    assert!(shown.contains("+stringData: ...\n+  a: ...\n") && !shown.contains("hunter"), "{shown}");

    let pod = [POD, "spec: {hostnam: a, containers: [{name: a, env: [{name: DB_PASSWORD, value: hunter2}]}]}"].concat();
    let shown = diff("p.yaml", &pod, &fixed(&pod).text);
    assert!(shown.contains("hostname:") && !shown.contains("hunter"), "{shown}");
}

#[test]
fn a_diff_shows_keys_and_each_changed_line_and_no_value() {
    let rest = "spec:\n  containers:\n  - name: a\n  args: # hunter1\n  - --password=hunter2\n  - 'hunter3'\n  \
                command: [hunter4, &hunter5 \"a, [b]\"]\n  stdin: true\n  priorty: 10\n  hostnam: hunter6\n";
    let pod = [POD, rest].concat();
    let shown = diff("p.yaml", &pod, &fixed(&pod).text);
    let added = "+    args: ...\n+    - ...\n+    - ...\n+    command: [..., ...]\n+    stdin: ...\n+  priority: ...\n";
    assert!(shown.contains(added) && !shown.contains("hunter"), "{shown}");
    let pod = [POD, "spec:\n  hostname: 4242\n  dnsPolicy: none\n"].concat();
    let changed = "-  hostname: ...\n-  dnsPolicy: ...\n+  hostname: \"...\"\n+  dnsPolicy: ...\n";
    assert_eq!(diff("p.yaml", &pod, &fixed(&pod).text), format!("--- p.yaml\n+++ p.yaml\n@@ -5,2 +5,2 @@\n{changed}"));
}

/// Correct and incorrect fields of a container and of a pod. Each `@` is replaced by a unique number.
const OF_CONTAINER: [&str; 8] = [
    "imag: v@",
    "limits:\n  cpu: 'v@' # c@\n  # c@\n  memory: \"v@\"",
    "requests: {cpu: v@}",
    "# c@\nworkingdir: |\n  v@\n\n  # v@",
    "runAsNonRoot: v@   # c@",
    "args:\n- v@\n# c@\n- v@",
    "hostname: v@",
    "terminationMessagePath: v@\n\n# c@\n",
];
const OF_POD: [&str; 5] = [
    "nodeselector: {a: v@} # c@",
    "imagePullPolicy: >-\n  v@\n  v@",
    "securityContext: # c@\n  privileged: v@",
    "# c@\nsubdomian: v@",
    "unheardOf: v@",
];

fn manifest() -> impl Strategy<Value = String> {
    let fields = |all: &[&'static str]| proptest::sample::subsequence(all.to_vec(), 0..=all.len()).prop_shuffle();
    (fields(&OF_CONTAINER), fields(&OF_POD), any::<[bool; 4]>()).prop_map(
        |(container, pod, [crlf, bom, last_break, name_first])| {
            let indented = |fields: &[&str], indent: &str| {
                fields.iter().flat_map(|field| field.lines()).flat_map(|line| [indent, line, "\n"]).collect::<String>()
            };
            let container = indented(&container, "      ");
            let container = if name_first {
                format!("    - name: v@\n{container}")
            } else {
                format!("    -\n{container}      name: v@\n")
            };
            let text =
                format!("# c@\nother: v@\n---# c@\n{POD}spec:\n  containers:\n{container}{}", indented(&pod, "  "));
            let text: String =
                text.split('@').zip(100..).flat_map(|(part, number)| [part.to_owned(), number.to_string()]).collect();
            let text = text[..text.len() - "100".len() - usize::from(!last_break)].to_owned();
            [if bom { "\u{feff}" } else { "" }, &if crlf { text.replace('\n', "\r\n") } else { text }].concat()
        },
    )
}

/// The numbered markers of the text's comments, and the parsed values of its strings.
fn contents(text: &str) -> (Vec<&str>, Vec<String>) {
    fn scalars(value: &Json<'_>, found: &mut Vec<String>) {
        found.extend(value.as_str().map(str::to_owned));
        value.children().for_each(|child| scalars(child, found));
    }
    let mut comments: Vec<_> = text.match_indices("# c").map(|(at, _)| &text[at..at + "# c100".len()]).collect();
    let mut values = Vec::new();
    for document in manifest::split(text.as_bytes()) {
        document.unwrap().parse().unwrap().iter().for_each(|tree| scalars(tree, &mut values));
    }
    comments.sort_unstable();
    values.sort();
    (comments, values)
}

#[test]
fn every_value_and_comment_is_kept_and_a_second_run_changes_nothing() {
    let runs = Runs { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Runs::default() };
    let (fixes, obstacles) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    proptest!(runs, |(text in manifest())| {
        let once = fixed(&text);
        prop_assert_eq!(contents(&once.text), contents(&text));
        prop_assert_eq!(&fixed(&once.text).text, &once.text);
        prop_assert!(once.text.starts_with(text.split("spec:").next().unwrap()));
        prop_assert_eq!(once.text.ends_with('\n'), text.ends_with('\n'));
        prop_assert!([0, once.text.matches('\n').count()].contains(&once.text.matches("\r\n").count()));
        fixes.set(fixes.get() + once.fixes);
        obstacles.set(obstacles.get() + usize::from(once.obstacle.is_some()));
    });
    assert!(fixes.get() > 500 && obstacles.get() < 20, "{fixes:?} fixes, and {obstacles:?} files with an obstacle");
}

#[test]
fn a_value_gets_quotes_as_it_is_written_an_enum_its_case_and_a_port_its_key() {
    let pod = |env: &str, rest: &str| {
        format!("{POD}spec:\n  containers:\n  - name: a\n    image: a\n    env: [{env}]\n{rest}")
    };
    let before = pod(
        "{name: A, value: 1.10}, {name: B, value: no}",
        "    args:\n    - -p\n    - 0755 # mode\n    imagePullPolicy: 'always'\n    ports: [{port: 80, protocol: udp}]\n",
    );
    let after = pod(
        r#"{name: A, value: "1.10"}, {name: B, value: "no"}"#,
        "    args:\n    - -p\n    - \"0755\" # mode\n    imagePullPolicy: 'Always'\n    ports: [{containerPort: 80, protocol: UDP}]\n",
    );
    assert_eq!(fixed(&before).text, after);
    let shared = pod("{name: A, value: &port 80}", "    ports: [{containerPort: *port}]\n");
    assert_eq!((fixed(&shared).text, fixed(&shared).obstacle.unwrap().contains("YAML alias")), (shared, true));
}

/// If each fix took its own round, the list would need more than `MAX_ROUNDS` rounds.
#[test]
fn the_items_of_a_long_list_are_fixed_side_by_side() {
    let list = |item: &str| format!("apiVersion: v1\nkind: List\nitems:\n{}", item.repeat(MAX_ROUNDS + 1));
    for item in [
        "- apiVersion: v1\n  kind: ConfigMap # c\n  metadata: {name: c}\n  dat: {a: 1}\n",
        "  - {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, dat: {a: 1}}\n",
    ] {
        assert!(fixed(&list(item)).text == list(&item.replace("dat: {a: 1}", "data: {a: \"1\"}")));
    }
}
