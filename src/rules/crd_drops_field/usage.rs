//! Counts the stored objects that something concerns, and keeps the names of a few.

use std::collections::BTreeMap;
use std::fmt;

use crate::json::Json;
use crate::text::counted;

const MAX_EXAMPLES: usize = 3;
/// Closing a free-form object can drop any number of distinct keys.
const MAX_TOPICS: usize = 1000;

/// The stored objects that one thing concerns. Displayed as `4 stored objects (shop/a, shop/b, shop/c, ...)`.
#[derive(Default)]
pub struct Usage {
    objects: usize,
    examples: Vec<String>,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.objects > self.examples.len() { ", ..." } else { "" };
        write!(f, "{} ({}{more})", counted(self.objects, "stored object"), self.examples.join(", "))
    }
}

/// Counts the object under a topic, such as the path of a field.
pub fn count<T: Ord>(usages: &mut BTreeMap<T, Usage>, topic: T, object: &Json<'_>) {
    if usages.len() >= MAX_TOPICS && !usages.contains_key(&topic) {
        return;
    }
    let usage = usages.entry(topic).or_default();
    usage.objects += 1;
    if usage.examples.len() < MAX_EXAMPLES {
        let [namespace, name] = ["namespace", "name"].map(|key| object["metadata"][key].text());
        usage.examples.push(if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") });
    }
}
