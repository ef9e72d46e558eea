//! Keys such as `$patch`, which tell a strategic merge what to do and are never stored.

use crate::json::{Json, Path, Step};

pub fn is_directive(key: &str) -> bool {
    matches!(key.split('/').next(), Some("$patch" | "$retainKeys" | "$setElementOrder" | "$deleteFromPrimitiveList"))
}

pub fn ends_in_directive(path: &Path<'_>) -> bool {
    matches!(path.last(), Some(Step::Key(key)) if is_directive(key))
}

/// Whether the value has a directive at any depth.
pub fn has_directive(value: &Json<'_>) -> bool {
    value.members().iter().any(|member| is_directive(&member.key) || has_directive(&member.value))
        || value.items().iter().any(has_directive)
}
