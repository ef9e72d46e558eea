//! An upper bound on the work of evaluating CEL rules on one object.
//!
//! The evaluator has no limit of its own and cannot be stopped, so we compute the bound before the evaluation. The
//! estimate walks each rule's syntax tree, and uses the sizes of the object's real values. The unit of cost is the work
//! of copying one value, because the evaluator copies nearly every operand.

use std::collections::BTreeMap;
use std::rc::Rc;

use kube::core::cel::CompiledSchema;
use kube::core::cel::cel::IdedExpr;
use kube::core::cel::cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue};
use serde_json::Value;

/// A few seconds of evaluation. The API server stops a rule after a million steps, and stops checking an object after
/// ten million.
const MAX_COST: f64 = 50e6;
/// The largest value that a rule may build, about 100 MiB.
const MAX_WEIGHT: f64 = 2e6;
const STEP_COST: f64 = 4.0;
/// A pattern is compiled at each call.
const PATTERN_COST: f64 = 2000.0;
const BYTES_PER_UNIT: f64 = 32.0;

/// The rule at which the total cost for this object exceeds the limit, if there is such a rule.
pub(super) fn too_costly<'s>(schema: &'s CompiledSchema, object: &Value) -> Option<&'s str> {
    measure(Some(schema), object, &mut 0.0).err()
}

/// Bounds on a value.
#[derive(Clone)]
struct Size<'a> {
    /// The number of its items or characters. For a number, its magnitude.
    length: f64,
    /// The cost of copying it.
    weight: f64,
    parts: Parts<'a>,
}

#[derive(Clone)]
enum Parts<'a> {
    None,
    Fields(Rc<BTreeMap<&'a str, Size<'a>>>),
    /// One bound for all items of a list, or all keys and values of a map.
    Items(Rc<Size<'a>>),
    /// Each part may be as large as the whole value.
    Unknown,
}

impl Size<'_> {
    const BOOLEAN: Self = Self::number(1.0);

    const fn number(magnitude: f64) -> Self {
        Self { length: magnitude, weight: 1.0, parts: Parts::None }
    }

    fn text(bytes: f64) -> Self {
        Self { length: bytes, weight: 1.0 + bytes / BYTES_PER_UNIT, parts: Parts::None }
    }

    fn unknown(weight: f64) -> Self {
        Self { length: f64::INFINITY, weight, parts: Parts::Unknown }
    }

    fn list(length: f64, item: Self) -> Self {
        Self { length, weight: 1.0 + length * item.weight, parts: Parts::Items(item.into()) }
    }

    fn of_items(items: impl Iterator<Item = Self>) -> Self {
        let (mut length, mut weight, mut item) = (0.0, 1.0, Self::number(0.0));
        for next in items {
            (length, weight, item) = (length + 1.0, weight + next.weight, item.or(&next));
        }
        Self { length, weight, parts: Parts::Items(item.into()) }
    }

    fn count(&self) -> f64 {
        self.length.min(self.weight)
    }

    fn characters(&self) -> f64 {
        self.length.min(self.weight * BYTES_PER_UNIT)
    }

    fn item(&self) -> Self {
        match &self.parts {
            Parts::None => Self::BOOLEAN,
            Parts::Items(item) => (**item).clone(),
            Parts::Fields(_) | Parts::Unknown => Self::unknown(self.weight),
        }
    }

    fn field(&self, name: &str) -> Self {
        match &self.parts {
            // Two underscores escape a character of the name.
            Parts::Fields(fields) if !name.contains("__") => fields.get(name).cloned().unwrap_or(Self::BOOLEAN),
            _ => self.item(),
        }
    }

    /// A bound that holds for both values.
    fn or(self, other: &Self) -> Self {
        let parts = match (self.parts, &other.parts) {
            (Parts::None, parts) => parts.clone(),
            (parts, Parts::None) => parts,
            (Parts::Items(a), Parts::Items(b)) => Parts::Items(Rc::unwrap_or_clone(a).or(b).into()),
            (Parts::Fields(mut fields), Parts::Fields(others)) => {
                for (name, other) in others.iter() {
                    let fields = Rc::make_mut(&mut fields);
                    let both = fields.remove(name).map_or_else(|| other.clone(), |own| own.or(other));
                    fields.insert(name, both);
                }
                Parts::Fields(fields)
            }
            _ => Parts::Unknown,
        };
        Self { length: self.length.max(other.length), weight: self.weight.max(other.weight), parts }
    }
}

/// Returns the value's size. Adds to `cost` the cost of the rules for the value and for everything inside it.
fn measure<'s, 'a>(schema: Option<&'s CompiledSchema>, value: &'a Value, cost: &mut f64) -> Result<Size<'a>, &'s str> {
    let size = match value {
        Value::Null | Value::Bool(_) => Size::BOOLEAN,
        Value::Number(number) => Size::number(number.as_f64().unwrap_or(f64::INFINITY).abs()),
        Value::String(text) => Size::text(float(text.len())),
        Value::Array(items) => {
            let (item_schema, mut outcome) = (schema.and_then(|schema| schema.items.as_deref()), Ok(()));
            let sizes = items.iter().map(|item| measure(item_schema, item, cost));
            let size = Size::of_items(sizes.map_while(|size| size.map_err(|rule| outcome = Err(rule)).ok()));
            outcome.map(|()| size)?
        }
        Value::Object(members) => {
            let (mut fields, mut weight) = (BTreeMap::new(), 1.0);
            for (key, member) in members {
                let child = schema.and_then(|it| it.properties.get(key).or(it.additional_properties.as_deref()));
                let (size, key_size) = (measure(child, member, cost)?, Size::text(float(key.len())));
                weight += size.weight + key_size.weight;
                fields.insert(&**key, if schema.is_some_and(|it| it.is_map) { size.or(&key_size) } else { size });
            }
            let parts = if schema.is_some_and(|schema| schema.is_map) {
                Size::of_items(fields.into_values()).parts
            } else {
                Parts::Fields(fields.into())
            };
            Size { length: float(members.len()), weight, parts }
        }
    };
    let rules = schema.into_iter().flat_map(|schema| schema.validations.iter().flatten());
    for rule in rules.filter(|rule| !rule.is_transition_rule) {
        let mut estimate = Estimate { variables: vec![("self", size.clone())], cost: 0.0 };
        estimate.of(rule.program.expression());
        *cost += estimate.cost;
        if cost.is_nan() || *cost > MAX_COST {
            return Err(&rule.rule.rule);
        }
    }
    Ok(size)
}

#[expect(clippy::cast_precision_loss, reason = "it is for an estimate")]
fn float(count: usize) -> f64 {
    count as f64
}

/// The cost of one rule so far.
struct Estimate<'e, 'a> {
    variables: Vec<(&'e str, Size<'a>)>,
    cost: f64,
}

impl<'e, 'a> Estimate<'e, 'a> {
    /// Adds the expression's cost, and gives the size of its result.
    fn of(&mut self, expression: &'e IdedExpr) -> Size<'a> {
        self.cost += STEP_COST;
        if self.cost > MAX_COST {
            return Size::BOOLEAN;
        }
        let size = match &expression.expr {
            // The only operand that is not copied.
            Expr::Ident(name) => {
                let variable = self.variables.iter().rev().find(|(known, _)| known == name);
                return variable.map_or(Size::BOOLEAN, |(_, size)| size.clone());
            }
            Expr::Select(select) => {
                let operand = self.of(&select.operand);
                if select.test { Size::BOOLEAN } else { operand.field(&select.field) }
            }
            Expr::Literal(LiteralValue::Int(number)) => {
                Size::number(float(usize::try_from(number.unsigned_abs()).unwrap_or(usize::MAX)))
            }
            Expr::Literal(LiteralValue::String(text)) => Size::text(float(text.len())),
            Expr::Literal(LiteralValue::Bytes(bytes)) => Size::text(float(bytes.len())),
            Expr::Literal(LiteralValue::Boolean(_) | LiteralValue::Null) | Expr::Struct(_) | Expr::Unspecified => {
                Size::BOOLEAN
            }
            Expr::Literal(_) => Size::number(f64::INFINITY),
            Expr::List(list) => Size::of_items(list.elements.iter().map(|element| self.of(element))),
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => [&entry.key, &entry.value],
                    EntryExpr::StructField(field) => [&field.value; 2],
                });
                Size::of_items(parts.map(|part| self.of(part)))
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
        };
        self.cost += if size.weight <= MAX_WEIGHT { size.weight } else { f64::INFINITY };
        size
    }

    /// `all`, `exists`, `exists_one`, `map` or `filter`.
    fn comprehension(&mut self, macro_call: &'e ComprehensionExpr) -> Size<'a> {
        let (range, start) = (self.of(&macro_call.iter_range), self.of(&macro_call.accu_init));
        let before = std::mem::replace(&mut self.cost, range.item().weight);
        self.variables.extend([(&*macro_call.iter_var, range.item()), (&*macro_call.accu_var, start)]);
        self.of(&macro_call.loop_cond);
        let step = self.of(&macro_call.loop_step);
        self.variables.truncate(self.variables.len() - 2);
        let builds_list = matches!(macro_call.accu_init.expr, Expr::List(_));
        let result = if builds_list { Size::list(range.count(), step.item()) } else { Size::BOOLEAN };
        // The result so far is copied in each round.
        self.cost = if range.count() > 0.0 { before + range.count() * (self.cost + result.weight) } else { before };
        result
    }

    fn call(&mut self, call: &'e CallExpr) -> Size<'a> {
        // In `lists.range(n)` the target is a part of the function's name.
        let is_namespace = |target: &&IdedExpr| {
            matches!(&target.expr, Expr::Ident(name) if ["lists", "sets"].contains(&&**name)
                && (name == "lists" && call.func_name == "range" || name == "sets" && call.args.len() == 2))
        };
        let target = call.target.as_deref().filter(|target| !is_namespace(target));
        let operands: Vec<_> = target.into_iter().chain(&call.args).map(|operand| self.of(operand)).collect();
        let weight: f64 = operands.iter().map(|operand| operand.weight).sum();
        if call.func_name != "_[_]" {
            self.cost += weight;
        }
        match (&*call.func_name, &operands[..]) {
            ("_?_:_", [_, a, b]) | ("or" | "orValue", [a, b]) => a.clone().or(b),
            ("_+_" | "_-_", [a, b]) => Size { length: a.length + b.length, weight, ..a.clone().or(b) },
            ("_*_", [a, b]) => Size::number(a.length * b.length),
            ("_[_]" | "_[?_]" | "_?._", [whole, _]) => match call.args.last().map(|key| &key.expr) {
                Some(Expr::Literal(LiteralValue::String(name))) => whole.field(name),
                _ => whole.item(),
            },
            ("size", [whole]) => Size::number(whole.characters()),
            ("range", [count]) => Size::list(count.length, count.clone()),
            ("split", [text, ..]) => pieces(text),
            ("join", [list, rest @ ..]) => {
                Size::text(list.weight * BYTES_PER_UNIT + list.count() * rest.first().map_or(0.0, Size::characters))
            }
            ("replace", [text, _, new, ..]) => Size::text((text.characters() + 1.0) * (new.characters() + 1.0)),
            // `%.65535f` gives the longest output that a few characters of a pattern can produce.
            ("format", [pattern, _]) => Size::text(pattern.characters() * 8192.0 + weight * 4.0 * BYTES_PER_UNIT),
            (name @ ("matches" | "find" | "findAll"), [text, pattern, ..]) => {
                self.cost += PATTERN_COST + text.weight * pattern.characters();
                if name == "findAll" { pieces(text) } else { text.clone() }
            }
            ("distinct", [list]) => {
                self.cost += list.count() * list.weight;
                list.clone()
            }
            ("contains" | "equivalent" | "intersects", [a, b]) if target.is_none() => {
                self.cost += a.count() * b.weight + b.count() * a.weight;
                Size::BOOLEAN
            }
            ("indexOf" | "lastIndexOf", [whole, part, ..]) => {
                self.cost += whole.characters() * part.weight;
                Size::number(whole.characters())
            }
            (
                "value" | "lowerAscii" | "upperAscii" | "trim" | "substring" | "slice" | "sort" | "reverse" | "_/_"
                | "_%_" | "-_",
                [first, ..],
            ) => first.clone(),
            (name, _) if is_predicate(name) => Size::BOOLEAN,
            // Of the other functions, escaping makes a text grow the most: to three times its length.
            _ => Size::unknown(3.0 * weight),
        }
    }
}

/// The size of a text's pieces. Together they are no longer than the text.
fn pieces<'a>(text: &Size<'a>) -> Size<'a> {
    let length = text.characters() + 1.0;
    Size { length, weight: length + text.weight, parts: Parts::Items(text.clone().into()) }
}

fn is_predicate(name: &str) -> bool {
    name.starts_with(['_', '!', '@'])
        || name.starts_with("is")
        || name.starts_with("contains")
        || name.ends_with("With")
}
