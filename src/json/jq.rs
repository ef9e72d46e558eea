//! Evaluates jq path expressions, which tell Argo CD what fields to ignore.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data};
use jaq_json::Val;
use json_patch::jsonptr::PointerBuf;
use regex::Regex;

use super::Json;

const MAX_EXPRESSION_BYTES: usize = 2048;
/// The time limit for one expression. For comparison, Argo CD's own limit is one second.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The parser recurses once for each bracket.
const STACK_BYTES: usize = 64 << 20;

/// A running evaluation cannot be stopped. So after one timeout, no further evaluation is started.
static HAS_TIMED_OUT: AtomicBool = AtomicBool::new(false);

/// The paths that the expression selects. If the expression fails on this value, the list is empty, as in Argo CD.
/// `None` if we cannot evaluate the expression.
pub fn paths(expression: &str, value: &Json<'_>) -> Option<Vec<PointerBuf>> {
    if expression.len() > MAX_EXPRESSION_BYTES || !is_bounded(expression)? || HAS_TIMED_OUT.load(Ordering::Relaxed) {
        return None;
    }
    let (program, input) = (format!("[path({expression}\n) | map(tostring)]"), value.to_string());
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || sender.send(run(&program, &input))).ok()?;
    let paths = receiver.recv_timeout(TIMEOUT).inspect_err(|_| HAS_TIMED_OUT.store(true, Ordering::Relaxed)).ok()??;
    Some(paths.iter().map(PointerBuf::from_tokens).collect())
}

/// Whether the expression only selects fields. An expression that loops, builds values or accesses the environment
/// could exhaust the memory.
fn is_bounded(expression: &str) -> Option<bool> {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let words = "def|range|repeat|while|until|reduce|foreach|combinations|as|env|debug|stderr|halt|halt_error";
        let unbounded = format!(r"[*+$\\]|recurse\s*\(|(^|[^.\w])({words})\b");
        Some([Regex::new(r#""([^"\\]|\\[^(])*""#).ok()?, Regex::new(&unbounded).ok()?])
    });
    let [plain_string, unbounded] = PATTERNS.as_ref()?;
    Some(!unbounded.is_match(&plain_string.replace_all(expression, "\"\"")))
}

fn run(program: &str, input: &str) -> Option<Vec<Vec<String>>> {
    let (loader, arena) =
        (Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs())), Arena::default());
    let modules = loader.load(&arena, File { code: program, path: () }).ok()?;
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let filter = Compiler::default().with_funs(functions).compile(modules).ok()?;
    let context = Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([]));
    let input = jaq_json::read::parse_single(input.as_bytes()).ok()?;
    let Some(Ok(paths)) = filter.id.run((context, input)).next() else { return Some(Vec::new()) };
    serde_json::from_str(&paths.to_string()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn an_expression_selects_places_and_one_that_could_run_away_is_refused() {
        let value = yaml("{list: [{name: a, env: 1}, {name: range*, env: 2}], map: {a/b: 1}}");
        let nested = format!("{}.map{}", "(".repeat(1000), ")".repeat(1000));
        for (expression, expected) in [
            (r#".list[] | select(.name == "range*") | .env"#, Some("/list/1/env")),
            (r#".list[]?|select(.name|test("^a.*")), .name"#, Some("/list/0 /list/0/name /list/1/name")),
            (r#".map."a/b" # a comment"#, Some("/map/a~1b")),
            (r#".. | objects | select(.name == "a") | .env"#, Some("/list/0/env")),
            (".absent.field", Some("/absent/field")),
            (&nested, Some("/map")),
            (".absent[]", Some("")),
            (".list[", None),
            ("def f: f; f", None),
            ("select([range(1e12)])", None),
            (r#"select("a" * 1e12)"#, None),
            (r#"select("\(halt)")"#, None),
        ] {
            let found =
                paths(expression, &value).map(|it| it.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "));
            assert_eq!(found.as_deref(), expected, "{expression}");
        }
    }
}
