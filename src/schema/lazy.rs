//! A schema that is compiled when it is first needed. Most of a cluster's CRDs are never written while a replica lives.

use std::io::Read;
use std::sync::{Arc, OnceLock};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::{Serialize, Serializer};

use super::Node;
use super::compile::{Compiler, Dialect};
use crate::json::{Json, Member};

#[derive(Debug)]
pub struct LazySchema {
    compiled: OnceLock<Arc<Node>>,
    /// The schema's JSON, compressed with deflate. This takes a tenth of the memory.
    packed: Box<[u8]>,
}

impl LazySchema {
    pub(super) fn compiled(schema: Arc<Node>) -> Self {
        Self { compiled: schema.into(), packed: Box::default() }
    }

    pub(super) fn packed(openapi: &Json<'_>) -> Self {
        let pack = || {
            let mut packer = DeflateEncoder::new(Vec::new(), Compression::new(3));
            std::io::Write::write_all(&mut packer, &serde_json::to_vec(&WithoutDescriptions(openapi))?)?;
            packer.finish()
        };
        match pack() {
            Ok(packed) => Self { compiled: OnceLock::new(), packed: packed.into() },
            Err(_) => Self::compiled(Compiler::new(Dialect::Crd).resource(openapi)),
        }
    }

    pub fn shared(&self) -> &Arc<Node> {
        self.compiled.get_or_init(|| {
            let mut text = String::new();
            // Decompression cannot fail on the data from `packed`. If it did fail, the schema would prune nothing.
            _ = DeflateDecoder::new(&self.packed[..]).read_to_string(&mut text);
            Compiler::new(Dialect::Crd).resource(&Json::parse(&text).unwrap_or_default())
        })
    }
}

impl std::ops::Deref for LazySchema {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.shared()
    }
}

/// Serializes a schema without its descriptions, which make up most of its size.
pub(super) struct WithoutDescriptions<'a>(pub &'a Json<'a>);

impl Serialize for WithoutDescriptions<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Value<'a> {
            Whole(&'a Json<'a>),
            Schema(WithoutDescriptions<'a>),
        }
        // Drop only the keyword. A field may also be named `description`, both in `properties` and inside a default.
        let is_kept = |member: &&Member<'_>| member.key != "description" || member.value.as_str().is_none();
        let members = self.0.members().iter().filter(is_kept).map(|Member { key, value, .. }| {
            (key, if key == "default" || !value.is_object() { Value::Whole(value) } else { Value::Schema(Self(value)) })
        });
        if self.0.is_object() { serializer.collect_map(members) } else { self.0.serialize(serializer) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::yaml;

    #[test]
    fn it_compiles_to_the_same_as_it_would_have_at_once() {
        let spec =
            "{description: a, default: {description: b}, properties: {description: {type: string, description: c}}}";
        for text in [&format!("properties: {{spec: {spec}}}"), "x-kubernetes-preserve-unknown-fields: true", "{}"] {
            assert_eq!(*LazySchema::packed(&yaml(text)), *crate::schema::schema(text), "{text}");
        }
    }
}
