//! Follows the values through one template, without running it.
//!
//! A value is followed through fields, variables, `with` and a few functions. A value that goes anywhere else counts as
//! "taken whole": the template may read any key below it.

use std::collections::HashMap;
use std::iter::Peekable;
use std::vec::IntoIter;

use super::actions::{Token, actions};
use super::{Keys, MAX_NAME_BYTES, Usage, below};

/// The deepest nesting of blocks, of parentheses, and of the keys of one value.
const MAX_DEPTH: usize = 64;
/// The most values that one expression may stand for.
const MAX_ALTERNATIVES: usize = 16;
const MAX_VARIABLES: usize = 256;

/// These functions return one of their arguments.
const CHOOSING: [&str; 7] = ["and", "or", "default", "required", "coalesce", "ternary", "deepCopy"];
/// These functions do not read any key inside their arguments.
const TESTING: [&str; 8] = ["not", "empty", "eq", "ne", "kindIs", "kindOf", "typeIs", "typeOf"];

/// The chart values that an expression may stand for. Empty if the expression is not a chart value.
type Values = Vec<Keys>;
type Tokens<'a> = Peekable<IntoIter<Token<'a>>>;

enum Operand<'a> {
    Function(&'a str),
    Text(&'a str),
    Values(Values),
}

#[derive(Default)]
struct Block<'a> {
    dot: Values,
    variables: HashMap<&'a str, Values>,
}

struct Reader<'a> {
    usage: &'a mut Usage,
    scope: &'a [String],
    blocks: Vec<Block<'a>>,
}

pub(super) fn read<'a>(usage: &'a mut Usage, scope: &'a [String], text: &'a str) {
    let mut reader = Reader { usage, scope, blocks: Vec::new() };
    reader.blocks.push(Block::default());
    for action in actions(text) {
        if reader.blocks.len() > MAX_DEPTH || reader.usage.is_overfull() {
            return reader.give_up();
        }
        reader.action(&mut action.into_iter().peekable());
    }
}

impl<'a> Reader<'a> {
    fn give_up(&mut self) {
        self.usage.add_key(self.scope, true);
    }

    fn action(&mut self, tokens: &mut Tokens<'a>) {
        let is_keyword =
            |it: &Token<'_>| matches!(it, Token::Word("if" | "else" | "end" | "with" | "range" | "define" | "block"));
        let Some(Token::Word(keyword)) = tokens.next_if(is_keyword) else {
            let printed = self.statement(tokens);
            return self.take_whole(&printed);
        };
        if matches!(keyword, "else" | "end") && self.blocks.len() > 1 {
            let left = self.blocks.pop().unwrap_or_default();
            if keyword == "else" {
                let keyword = tokens.next().map_or("if", |it| if it == Token::Word("with") { "with" } else { "if" });
                let dot = self.dot();
                self.blocks.push(Block { dot, variables: left.variables });
                self.begin(keyword, tokens);
            }
        } else if keyword != "end" {
            let dot = self.dot();
            self.blocks.push(Block { dot, ..Block::default() });
            self.begin(keyword, tokens);
        }
    }

    /// Reads the start of the innermost block, and sets its dot.
    fn begin(&mut self, keyword: &str, tokens: &mut Tokens<'a>) {
        if let ("define" | "block", Some(Token::Text(name))) = (keyword, tokens.peek()) {
            self.usage.defined.insert((*name).into());
        }
        let (variables, _) = assigned(tokens);
        let mut values = self.pipeline(tokens, 0);
        if !matches!(keyword, "if" | "with") {
            self.take_whole(&std::mem::take(&mut values));
        }
        for name in variables {
            self.declare(name, values.clone());
        }
        if let Some(block) = self.blocks.last_mut().filter(|_| keyword != "if") {
            block.dot = values;
        }
    }

    /// Reads an action that has no block keyword, and returns the values that it prints.
    fn statement(&mut self, tokens: &mut Tokens<'a>) -> Values {
        let (variables, is_new) = assigned(tokens);
        let mut values = self.pipeline(tokens, 0);
        let Some(name) = variables.first() else { return values };
        match self.blocks.iter_mut().rev().find_map(|it| it.variables.get_mut(name)).filter(|_| !is_new) {
            // The assignment may be in a branch that is not taken, so keep the earlier values too.
            Some(earlier) if earlier.len() < MAX_ALTERNATIVES => earlier.append(&mut values),
            Some(_) => self.take_whole(&values),
            None => self.declare(name, values),
        }
        Values::new()
    }

    fn declare(&mut self, name: &'a str, values: Values) {
        match self.blocks.last_mut().filter(|block| block.variables.len() < MAX_VARIABLES) {
            Some(block) => _ = block.variables.insert(name, values),
            None => self.take_whole(&values),
        }
    }

    /// Reads up to the end of the action, or past the parenthesis that closes the pipeline.
    fn pipeline(&mut self, tokens: &mut Tokens<'a>, depth: usize) -> Values {
        let (mut operands, mut piped) = (Vec::new(), None);
        loop {
            match tokens.next() {
                Some(Token::Open) if depth >= MAX_DEPTH => self.give_up(),
                Some(Token::Open) => {
                    let mut inner = self.pipeline(tokens, depth + 1);
                    if let Some(Token::Fields(chain)) = tokens.next_if(|it| matches!(it, Token::Fields(_))) {
                        inner = self.follow(inner, chain);
                    }
                    operands.push(Operand::Values(inner));
                }
                Some(Token::Word(word)) if word.starts_with(['.', '$']) => {
                    let (variable, chain) = word.split_once('.').unwrap_or((word, ""));
                    let start = if variable.is_empty() { self.dot() } else { self.variable(variable) };
                    operands.push(Operand::Values(self.follow(start, chain)));
                }
                Some(Token::Word(word)) => operands.push(Operand::Function(word)),
                Some(Token::Text(text)) => {
                    // A string may be a template for `tpl`. Removing its quotes leaves no nested string, which ends the
                    // recursion.
                    if text.contains("Values") && text.contains("{{") {
                        read(self.usage, self.scope, &text.replace("\\\"", "'").replace(['"', '`'], ""));
                    }
                    operands.push(Operand::Text(text));
                }
                Some(Token::Fields(_) | Token::Declare | Token::Assign) => {}
                end @ (Some(Token::Pipe | Token::Close) | None) => {
                    operands.extend(piped.take().map(Operand::Values));
                    let values = self.command(std::mem::take(&mut operands));
                    if end != Some(Token::Pipe) {
                        return values;
                    }
                    piped = Some(values);
                }
            }
        }
    }

    fn command(&mut self, operands: Vec<Operand<'a>>) -> Values {
        let function = if let Some(Operand::Function(name)) = operands.first() { *name } else { "" };
        if let ("include" | "template", Some(Operand::Text(name))) = (function, operands.get(1)) {
            self.usage.included.insert((*name).into());
        }
        if matches!(function, "index" | "get" | "hasKey") {
            let found = self.look_up(operands.into_iter().skip(1));
            return if function == "hasKey" { Values::new() } else { found };
        }
        let values = operands.into_iter().filter_map(|it| if let Operand::Values(it) = it { Some(it) } else { None });
        let values: Values = values.flatten().collect();
        if (function.is_empty() || CHOOSING.contains(&function)) && values.len() <= MAX_ALTERNATIVES {
            return values;
        }
        if !TESTING.contains(&function) {
            self.take_whole(&values);
        }
        Values::new()
    }

    /// Follows `index`, `get` or `hasKey`. The operands are a map, and then its keys.
    fn look_up(&mut self, mut operands: impl Iterator<Item = Operand<'a>>) -> Values {
        let mut found = if let Some(Operand::Values(values)) = operands.next() { values } else { Values::new() };
        for operand in operands {
            match operand {
                Operand::Text(key) => found = self.step(found, key),
                Operand::Values(_) | Operand::Function(_) => self.take_whole(&std::mem::take(&mut found)),
            }
        }
        found
    }

    fn follow(&mut self, mut values: Values, chain: &str) -> Values {
        let fields: Vec<_> = chain.split('.').filter(|field| !field.is_empty() && *field != "AsMap").collect();
        let mut rest = &fields[..];
        if let Some(start) = fields.windows(3).position(|it| it[0] == "Subcharts" && it[2] == "Values") {
            (values, rest) = (vec![below(self.scope, fields[start + 1])], &fields[start + 3..]);
        }
        rest.iter().fold(values, |values, field| self.step(values, field))
    }

    /// Follows one key. Charts pass their context around under any name, so any field named `Values` counts as the
    /// chart's values.
    fn step(&mut self, values: Values, key: &str) -> Values {
        if key == "Values" {
            return vec![self.scope.to_vec()];
        }
        if key.len() > MAX_NAME_BYTES || values.iter().any(|keys| keys.len() >= MAX_DEPTH) {
            self.take_whole(&values);
            return Values::new();
        }
        let inner = self.charged(values.into_iter().map(|keys| below(&keys, key)).collect());
        for keys in &inner {
            self.usage.add_key(keys, false);
        }
        inner
    }

    fn take_whole(&mut self, values: &Values) {
        for keys in values {
            self.usage.add_key(keys, true);
        }
    }

    /// Counts a copy of the values against the memory limit, since a small template can make very many copies.
    fn charged(&mut self, values: Values) -> Values {
        for keys in &values {
            self.usage.charge(keys);
        }
        if self.usage.is_overfull() { Values::new() } else { values }
    }

    fn dot(&mut self) -> Values {
        if self.usage.is_overfull() {
            return Values::new();
        }
        self.charged(self.blocks.last().map(|block| block.dot.clone()).unwrap_or_default())
    }

    fn variable(&mut self, name: &str) -> Values {
        let known = self.blocks.iter().rev().find_map(|block| block.variables.get(name));
        self.charged(known.filter(|_| !self.usage.is_overfull()).cloned().unwrap_or_default())
    }
}

/// Takes the variables off the start of `$a := ...` or `$a, $b = ...`. The flag is true for a declaration (`:=`).
fn assigned<'a>(tokens: &mut Tokens<'a>) -> (Vec<&'a str>, bool) {
    let is_sign = |it: &Token<'_>| matches!(it, Token::Declare | Token::Assign);
    let Some(count) = tokens.clone().take(3).position(|it| is_sign(&it)) else { return (Vec::new(), false) };
    let names = tokens.by_ref().take(count).filter_map(|it| if let Token::Word(name) = it { Some(name) } else { None });
    (names.collect(), tokens.next() == Some(Token::Declare))
}
