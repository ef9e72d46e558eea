//! Reads JSON text from `jiter`'s tokens: into a [`Json`] tree, or only the parts that are wanted.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, LinePosition, Peek};
use serde::de::IgnoredAny;

use super::{Json, Member};

/// Deeper values stay text. The API server accepts free-form JSON thousands of levels deep; no schema describes a
/// tenth of that.
const PARSED_DEPTH: usize = 100;

/// Why a text is no JSON, and where. It never quotes the text.
#[derive(Debug, thiserror::Error)]
#[error("{cause} at {position}")]
pub struct SyntaxError {
    cause: String,
    position: LinePosition,
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Reader::read_all(text, None, Reader::tree)
    }
}

/// What stops a [`Reader`]. It is boxed, so that a result is no larger than its tree.
pub struct Stop(Box<Fault>);

enum Fault {
    Token(JiterError),
    /// In the value at which the reader stands.
    Value(&'static str),
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        Self(Fault::Token(error).into())
    }
}

/// Stands before a value in a text. In a tree, children wait on shared stacks, so that each container is allocated once,
/// at its final size.
pub struct Reader<'a> {
    text: &'a str,
    tokens: Jiter<'a>,
    /// Where in the text `tokens` has started.
    origin: usize,
    deferred_key: Option<&'static str>,
    items: Vec<Json<'a>>,
    members: Vec<Member<'a>>,
}

type Built<'a> = Result<Json<'a>, Stop>;

impl<'a> Reader<'a> {
    /// Has `read` take the text's one value. In trees, the value of every `deferred_key` stays text, which is quicker.
    pub fn read_all<T>(
        text: &'a str,
        deferred_key: Option<&'static str>,
        read: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, SyntaxError> {
        let (tokens, members) = (Jiter::new(text.as_bytes()), Vec::with_capacity(16));
        let mut reader = Self { text, tokens, origin: 0, deferred_key, items: Vec::new(), members };
        let value = read(&mut reader).map_err(|stop| reader.explain(stop))?;
        reader.tokens.finish().map_err(|error| reader.explain(error.into()))?;
        Ok(value)
    }

    /// Takes the value as a tree.
    pub fn tree(&mut self) -> Built<'a> {
        let start = self.tokens.peek()?;
        self.value(start, 0)
    }

    /// Passes over the value.
    pub fn skip(&mut self) -> Result<(), Stop> {
        Ok(self.tokens.next_skip()?)
    }

    /// Has `take` take the value of each key, and says whether this was an object. Anything else is passed over.
    pub fn each_member(&mut self, mut take: impl FnMut(&mut Self, &str) -> Result<(), Stop>) -> Result<bool, Stop> {
        if self.tokens.peek()? != Peek::Object {
            return self.skip().map(|()| false);
        }
        self.members_of_object(|reader, key| take(reader, &key)).map(|()| true)
    }

    /// Takes the values of these keys, and passes over the others. A missing key reads as null.
    pub fn pick<const N: usize>(&mut self, keys: [&str; N]) -> Result<[Json<'a>; N], Stop> {
        let mut values = [const { Json::Null }; N];
        self.each_member(|reader, key| match keys.iter().zip(&mut values).find(|(wanted, _)| **wanted == key) {
            Some((_, value)) => reader.tree().map(|tree| *value = tree),
            None => reader.skip(),
        })?;
        Ok(values)
    }

    fn offset(&self) -> usize {
        self.origin + self.tokens.current_index()
    }

    fn explain(&self, Stop(fault): Stop) -> SyntaxError {
        let (cause, offset) = match *fault {
            Fault::Token(error) => (error.error_type.to_string(), self.origin + error.index),
            Fault::Value(cause) => (cause.into(), self.offset()),
        };
        SyntaxError { cause, position: LinePosition::find(self.text.as_bytes(), offset) }
    }

    #[inline]
    fn value(&mut self, start: Peek, depth: usize) -> Built<'a> {
        Ok(match start {
            _ if depth >= PARSED_DEPTH => self.raw()?,
            Peek::String => Json::String(borrowed_if_within(self.text, self.tokens.known_str()?)),
            Peek::Object => self.object(depth + 1)?,
            Peek::Array => self.array(depth + 1)?,
            Peek::True | Peek::False => Json::Bool(self.tokens.known_bool(start)?),
            Peek::Null => self.tokens.known_null().map(|()| Json::Null)?,
            _ => self.number(start)?,
        })
    }

    fn members_of_object(
        &mut self,
        mut take: impl FnMut(&mut Self, Cow<'a, str>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut next_key = self.tokens.known_object()?;
        while let Some(key) = next_key {
            let key = borrowed_if_within(self.text, key);
            take(self, key)?;
            next_key = self.tokens.next_key()?;
        }
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Built<'a> {
        let first = self.members.len();
        self.members_of_object(|reader, key| {
            let start = reader.tokens.peek()?;
            let value = if Some(&*key) == reader.deferred_key { reader.raw()? } else { reader.value(start, depth)? };
            reader.members.push(Member::new(key, value));
            Ok(())
        })?;
        Ok(Json::object(self.members.split_off(first)))
    }

    fn array(&mut self, depth: usize) -> Built<'a> {
        let first = self.items.len();
        let mut next_item = self.tokens.known_array()?;
        while let Some(start) = next_item {
            let item = self.value(start, depth)?;
            self.items.push(item);
            next_item = self.tokens.array_step()?;
        }
        Ok(Json::Array(self.items.split_off(first).into()))
    }

    fn number(&mut self, start: Peek) -> Built<'a> {
        let number = serde_json::from_slice(self.tokens.known_number_bytes(start)?);
        Ok(Json::Number(number.map_err(|_| Stop(Fault::Value("number out of range").into()))?))
    }

    /// Passes over a value with `serde_json`, which unlike `jiter` needs no recursion for that.
    fn raw(&mut self) -> Built<'a> {
        let rest = self.text.get(self.offset()..).unwrap_or_default();
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let parts = values.next().and_then(Result::ok).and_then(|_| rest.split_at_checked(values.byte_offset()));
        let (value, after) = parts.ok_or_else(|| Stop(Fault::Value("a mistake in the value").into()))?;
        (self.origin, self.tokens) = (self.text.len() - after.len(), Jiter::new(after.as_bytes()));
        Ok(Json::Raw(value))
    }
}

/// `jiter` lends a string only until its next token, although one without escapes is a part of the text.
#[inline]
fn borrowed_if_within<'a>(text: &'a str, string: &str) -> Cow<'a, str> {
    let start = string.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    text.get(start..start.wrapping_add(string.len())).map_or_else(|| string.to_owned().into(), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nine_thousand_levels_survive_a_round_trip() {
        let text = format!("{}1{}", r#"{"a":["#.repeat(4500), "]}".repeat(4500));
        let tree = Json::parse(&text).unwrap();
        assert_eq!(tree.to_string(), text);
        assert_eq!(tree.to_value(), None);
    }

    #[test]
    fn it_reads_what_serde_json_reads() {
        let values = [
            r#""a\n\u00e4\ud83d\ude00ä""#,
            r#""""#,
            r#""\ud83d""#,
            "\"\n\"",
            "-0",
            "1.0",
            "1e2",
            "0.1",
            "1e999",
            "01",
            "-",
            "NaN",
            "18446744073709551615",
            "18446744073709551616",
            "-9223372036854775809",
            "nul",
            "true",
            "[1,]",
            "[ ]",
            "{,}",
            r#"{"\u0061" : {}}"#,
            "1 2",
            "[",
            "",
        ];
        for text in values.iter().flat_map(|it| [it.to_string(), format!(r#" {{"later": {it} , "z": [{it}]}}"#)]) {
            let expected = serde_json::from_str::<serde_json::Value>(&text).ok();
            for deferred_key in [None, Some("later")] {
                assert_eq!(
                    Reader::read_all(&text, deferred_key, Reader::tree).ok().and_then(|it| it.to_value()),
                    expected,
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn a_mistake_is_placed_in_the_whole_text_also_around_a_deferred_value() {
        let error = |text| Reader::read_all(text, Some("a"), Reader::tree).unwrap_err().to_string();
        assert_eq!(error("{\"a\": [1],\n \"b\": hunter2}"), "expected value at line 2 column 7");
        assert_eq!(error("{\"a\": [hunter2]}"), "a mistake in the value at line 1 column 7");
    }

    #[test]
    fn picked_values_are_those_of_the_tree_and_a_mistake_beside_them_is_found() {
        let picked = |text| Reader::read_all(text, None, |reader| reader.pick(["a", "b"])).map_err(|it| it.to_string());
        for text in [r#"{"z": {"a": 1}, "\u0062": [2], "a": 3, "a": {"c": null}}"#, r#"{"b": "x"}"#, "[1]", "null"] {
            let tree = Json::parse(text).unwrap();
            assert_eq!(picked(text), Ok([tree["a"].clone(), tree["b"].clone()]), "{text}");
        }
        assert_eq!(picked(r#"{"z": [hunter2]}"#).unwrap_err(), "expected value at line 1 column 8");
        assert_eq!(picked("{} {}").unwrap_err(), "trailing characters at line 1 column 4");
    }

    #[test]
    fn the_last_of_two_equal_keys_wins() {
        let tree = Json::parse(r#"{"b":1,"a":2,"b":3,"b":4}"#).unwrap();
        assert_eq!(tree.to_string(), r#"{"a":2,"b":4}"#);
    }

    #[test]
    fn every_key_of_a_large_object_is_found() {
        let members: Vec<_> = (0..50).map(|n| format!(r#""k{n}":"{n}""#)).collect();
        let text = format!("{{{}}}", members.join(","));
        let tree = Json::parse(&text).unwrap();
        assert!((0..50).all(|n| tree[&format!("k{n}")].text() == n.to_string()));
        assert!(tree["k50"].is_null());
    }
}
