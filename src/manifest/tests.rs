use std::fmt::Write;

use super::*;

/// Every tree of the input as JSON, and every error in its place.
fn read(input: impl AsRef<[u8]>) -> Vec<String> {
    let trees = |document: Document| Ok(document.parse()?.iter().flat_map(objects).map(Json::to_string).collect());
    split(input.as_ref())
        .flat_map(|document| document.and_then(trees).unwrap_or_else(|error| vec![error.to_string()]))
        .collect()
}

#[test]
fn every_way_to_save_a_file_reads_the_same() {
    let clean = "a: größe\n---\nb: [1]\n";
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    for variant in [
        clean.into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        "\u{feff}a: größe\n---\n\u{feff}b: [1]".into(),
        "%YAML 1.1\n# c\n---\na: größe\n...\n--- # none\n# none\n---\n---#c\nb: [1]\n---".into(),
        "{\n\t\"a\": \"gr\\u00f6ße\"\n}\n{\"b\":[1]}".into(),
        "kind: List\nitems: [{a: größe}, {b: [1]}]".into(),
    ] {
        assert_eq!(read(&variant), [r#"{"a":"größe"}"#, r#"{"b":[1]}"#], "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn scalars_and_keys_follow_yaml_1_1() {
    assert_eq!(
        read("{on: no, 'y': '1', 0x10: 0644, a: 1_000, b: -1.5e3, c: 1.2.3, d: !!str 5, e: ~, f: -inf}"),
        [r#"{"16":420,"a":1000,"b":-1500.0,"c":"1.2.3","d":"5","e":null,"f":"-inf","true":false,"y":"1"}"#]
    );
}

#[test]
fn an_overridden_merge_is_no_duplicate_but_a_repeated_key_is() {
    let tree = yaml("a: &a {k: 1, m: 1}\nb: {<<: [*a, {m: 9, p: 9}], k: 2}\nc: [{d: 1, d: 2}]");
    assert_eq!(tree["b"].to_string(), r#"{"k":2,"m":1,"p":9}"#);
    assert_eq!(duplicate_keys(&tree).iter().map(Path::to_string).collect::<Vec<_>>(), ["c[0].d"]);
}

#[test]
fn a_broken_document_is_placed_and_the_next_is_still_read() {
    let read = read(b"a: 1\n---\nb: \xe4\n---\nname: {{ .Values.name }}\n---\n{{- if .x }}\nc: 1\n---\nd: 1");
    assert!(read[1].starts_with("line 3, column 4: this is neither UTF-8"), "{read:?}");
    assert!(read[2].starts_with("line 5, column 7: this looks like an unrendered template"), "{read:?}");
    assert!(read[3].starts_with("line 7, column 1: this looks like an unrendered template"), "{read:?}");
    assert_eq!(read[4], r#"{"d":1}"#);
}

#[test]
fn only_an_action_at_the_error_makes_a_template() {
    assert!(read("a: |\n  Hello {{ name }}\nb: c: d")[0].starts_with("line 3, column 5: mapping values"));
    assert!(read("\"c\": {{ .Values.x }}")[0].contains(UNRENDERED));
}

#[test]
fn items_of_a_typed_list_take_its_type() {
    assert_eq!(read("{apiVersion: v1, kind: PodList, items: [{a: 1}]}"), [r#"{"a":1,"apiVersion":"v1","kind":"Pod"}"#]);
}

#[test]
fn a_duplicate_under_an_anchor_is_one_duplicate() {
    assert_eq!(duplicate_keys(&yaml("a: &a {k: 1, k: 2}\nb: [*a, *a]")).len(), 1);
}

#[test]
fn bombs_are_refused_by_name() {
    let mut aliases = "a0: &a0 [x, x]\n".to_owned();
    let mut towers = "a0: &a0 x\n".to_owned();
    for n in 1..40 {
        writeln!(aliases, "a{n}: &a{n} [*a{0}, *a{0}, *a{0}]", n - 1).unwrap();
        writeln!(towers, "a{n}: &a{n} {}*a{}{}", "[".repeat(100), n - 1, "]".repeat(100)).unwrap();
    }
    assert!(read(aliases)[0].contains("aliases expand to more than 32 MiB"));
    assert!(read(towers)[0].contains("nested more than 200 levels"));
    assert!(read("- ".repeat(100_000))[0].contains("nested more than 200 levels"));
    assert!(read("&a [*a]")[0].contains("inside its own anchor"));
}

fn refusal(text: impl Into<String>, budget: &Budget) -> Unreadable {
    Document::new(text).parse_within(budget).unwrap_err()
}

#[test]
fn parsing_stops_where_the_tree_outgrows_its_budget() {
    let budget = Budget::new(1 << 20, usize::MAX);
    let list = refusal(format!("[{}]", "1,".repeat(2_000_000)), &budget);
    assert_eq!(list.reason, "the document has too many values: parsed, it takes over 1 MiB");
    assert_eq!(list.position.column, 2 * (1 << 20) / VALUE_BYTES);

    let keys = (0..1000).fold(String::new(), |keys, n| keys + &format!("k{n}: 1, "));
    for text in [
        "{}".repeat(20_000),
        format!("a: &a {}\nb: [{}]", "x".repeat(1000), "*a,".repeat(1000)),
        format!("{}{{{keys}}}{}", "{<<: ".repeat(20), "}".repeat(20)),
        format!("{{apiVersion: v1, kind: {}List, items: [{}]}}", "x".repeat(1000), "{},".repeat(1000)),
    ] {
        assert_eq!(refusal(text, &budget).reason, list.reason);
    }
    assert!(budget.is_exceeded());
}

#[test]
fn the_total_counts_every_parse_even_one_that_fails() {
    let budget = Budget::new(1 << 20, 2 << 20);
    let unclosed = format!("[{}", "1,".repeat(12_000));
    for _ in 0..2 {
        assert!(!refusal(&*unclosed, &budget).reason.contains("MiB") && !budget.is_exceeded());
    }
    for text in [&unclosed, "a: 1"] {
        assert_eq!(refusal(text, &budget).reason, "the documents together take more than 2 MiB when parsed");
        assert!(budget.is_exceeded());
    }
}

#[test]
fn yaml_in_a_string_has_a_budget_too() {
    let list = |items| format!("[{}]", "1,".repeat(items));
    assert_eq!([100_000, 200_000].map(|items| parse_embedded(&list(items)).len()), [1, 0]);
}

#[test]
fn a_spot_is_the_key_as_written() {
    let document = split(&b"a: 1\r\n---\r\nlist:\r\n  - {\xc3\xa4: secret, \"b/c\": secret}\r\n  - on: secret\r\n"[..])
        .nth(1)
        .unwrap()
        .unwrap();
    let tree = &document.parse().unwrap()[0];
    let spot = |pointer| {
        let Spot { position, key, indent } = document.spot(tree, Pointer::from_static(pointer));
        (position.line, position.column, key, indent)
    };
    assert_eq!(spot("/list/0/b~1c"), (4, 17, "\"b/c\"".into(), None));
    assert_eq!(spot("/list/1/true"), (5, 5, "on".into(), Some("  - ".into())));
    assert_eq!(spot("/list/1/absent"), (5, 5, "on".into(), Some("  - ".into())));
}

#[test]
fn a_kind_is_noticed_however_it_is_written() {
    for text in
        ["kind: Secret", "{\"kind\" :\n\"Secret\"}", "kind: &a Secret", "kind: # a\n  Secret", "kind: SecretList"]
    {
        assert!(Document::new(text).may_have_kind(&["Secret"]), "{text}");
    }
    assert!(!Document::new("kind: Pod\nnote: a kind Secret").may_have_kind(&["Secret"]));
}
