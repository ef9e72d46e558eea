//! What an admission request says of a write.

use crate::json::Json;

/// What a request says of its write, besides the object.
#[derive(Default)]
pub struct Write<'a> {
    pub caller: Caller,
    /// `None` on create.
    pub old: Option<&'a Json<'a>>,
    pub user: &'a str,
    /// Empty unless the client names one.
    pub field_manager: &'a str,
    pub subresource: &'a str,
    /// It deletes the object, which is then its own `old`.
    pub is_deletion: bool,
}

/// Who has sent a review.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Caller {
    /// It decodes the object first, and calls `/mutate` before `/validate`.
    ApiServer,
    /// Somebody who tries out a standalone server.
    #[default]
    Hand,
}
