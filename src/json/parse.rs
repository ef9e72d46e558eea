//! Builds a [`Json`] tree with `serde_json`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Json, Member};

/// Values below this depth are kept as raw text, which `serde_json` skips without recursion. The API server accepts
/// free-form JSON that is thousands of levels deep, but no schema describes even a tenth of that depth.
const PARSED_DEPTH: usize = 100;

impl<'a> Json<'a> {
    /// Parses JSON text. The error gives a position and never quotes the input.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        Self::parse_deferring(text, None)
    }

    /// Parses JSON text, but leaves the value of every key with this name as text, which is quicker.
    pub fn parse_deferring(text: &'a str, deferred_key: Option<&'static str>) -> serde_json::Result<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let mut builder = Builder { deferred_key, depth: 0, items: Vec::new(), members: Vec::new() };
        let tree = (&mut builder).deserialize(&mut deserializer)?;
        deserializer.end()?;
        Ok(tree)
    }
}

/// Builds the tree. The children of unfinished containers are collected on shared stacks, so that each container is
/// allocated once, at its final size.
struct Builder<'a> {
    deferred_key: Option<&'static str>,
    depth: usize,
    items: Vec<Json<'a>>,
    members: Vec<Member<'a>>,
}

impl<'a> DeserializeSeed<'a> for &mut Builder<'a> {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Json<'a>, D::Error> {
        if self.depth >= PARSED_DEPTH {
            return <&RawValue>::deserialize(deserializer).map(|raw| Json::Raw(raw.get()));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Builder<'a> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'a>, E> {
        Ok(serde_json::Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_borrowed_str<E>(self, value: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::String(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json<'a>, E> {
        Ok(Json::String(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Json<'a>, A::Error> {
        let start = self.items.len();
        self.depth += 1;
        while let Some(item) = seq.next_element_seed(&mut *self)? {
            self.items.push(item);
        }
        self.depth -= 1;
        Ok(Json::Array(self.items.drain(start..).collect()))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Json<'a>, A::Error> {
        let start = self.members.len();
        self.depth += 1;
        while let Some(Key(key)) = map.next_key()? {
            let value = if Some(&*key) == self.deferred_key {
                Json::Raw(map.next_value::<&RawValue>()?.get())
            } else {
                map.next_value_seed(&mut *self)?
            };
            self.members.push(Member::new(key, value));
        }
        self.depth -= 1;
        Ok(Json::object(self.members.drain(start..).collect()))
    }
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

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
                    Json::parse_deferring(&text, deferred_key).ok().and_then(|it| it.to_value()),
                    expected,
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn a_mistake_is_placed_in_the_whole_text_also_around_a_deferred_value() {
        let error = |text| Json::parse_deferring(text, Some("a")).unwrap_err().to_string();
        assert_eq!(error("{\"a\": [1],\n \"b\": hunter2}"), "expected value at line 2 column 7");
        assert_eq!(error("{\"a\": [hunter2]}"), "expected value at line 1 column 8");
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
