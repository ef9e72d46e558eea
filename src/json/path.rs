//! The place of a field in an object.

use std::borrow::Cow;
use std::fmt;

use derive_more::{Deref, DerefMut};
use json_patch::jsonptr::PointerBuf;

use crate::text::{split_fused, without_fused_value};

/// One step of a [`Path`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// Any item of a list.
    Each,
}

/// The path of a field. It is displayed in the API server's form: `spec.endpoints[1].port`. A typo may have joined a
/// key with its value. Such a key is truncated, so that the value is not displayed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deref, DerefMut)]
pub struct Path<'a>(Vec<Step<'a>>);

impl<'a> Path<'a> {
    pub fn of(keys: &[&'a str]) -> Self {
        keys.iter().map(|key| Step::Key(key)).collect()
    }

    pub fn key(&self, key: &'a str) -> Self {
        self.join(&[Step::Key(key)])
    }

    pub fn index(&self, index: usize) -> Self {
        self.join(&[Step::Index(index)])
    }

    pub fn join(&self, inner: &[Step<'a>]) -> Self {
        Self([self, inner].concat())
    }

    pub fn parent(&self) -> &[Step<'a>] {
        self.split_last().map_or(&[], |(_, parent)| parent)
    }

    pub fn is_under(&self, top_level_key: &str) -> bool {
        self.first() == Some(&Step::Key(top_level_key))
    }

    /// The last key. Empty if the path ends in a list item.
    pub fn last_key(&self) -> &'a str {
        if let Some(Step::Key(key)) = self.last() { key } else { "" }
    }

    /// The same field in any item of its lists: `spec.endpoints[].port`.
    pub fn without_indexes(&self) -> Self {
        self.iter().map(|step| if let Step::Index(_) = step { Step::Each } else { *step }).collect()
    }

    /// The part before the first key that a typo may have fused with its value.
    pub fn before_fused_key(&self) -> Self {
        self.iter().take_while(|step| !matches!(step, Step::Key(key) if split_fused(key).is_some())).copied().collect()
    }

    pub fn pointer(&self) -> PointerBuf {
        let mut pointer = PointerBuf::new();
        for step in self.iter() {
            match *step {
                Step::Key(key) => pointer.push_back(key),
                Step::Index(index) => pointer.push_back(index),
                Step::Each => pointer.push_back("-"),
            }
        }
        pointer
    }
}

impl<'a> FromIterator<Step<'a>> for Path<'a> {
    fn from_iter<I: IntoIterator<Item = Step<'a>>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl<'a> From<&[Step<'a>]> for Path<'a> {
    fn from(steps: &[Step<'a>]) -> Self {
        Self(steps.to_vec())
    }
}

impl Path<'_> {
    /// The path with every key in full. It may hold a value, so it is not for messages.
    pub fn verbatim(&self) -> String {
        let mut text = String::new();
        _ = self.write(&mut text, |key| key.into());
        text
    }

    fn write(&self, out: &mut impl fmt::Write, show: fn(&str) -> Cow<'_, str>) -> fmt::Result {
        for (position, step) in self.iter().enumerate() {
            match step {
                Step::Key(key) => {
                    if position > 0 {
                        out.write_str(".")?;
                    }
                    out.write_str(&show(key))?;
                }
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Each => out.write_str("[]")?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, without_fused_value)
    }
}
