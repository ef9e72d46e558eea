//! Recursive traversal of a value, shared by all modules.

use super::{Json, Path, Step};

impl<'a> Json<'a> {
    /// The values of its members, or its items.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.members().iter().map(|member| &member.value).chain(self.items())
    }

    /// Whether the test holds for this value, or for any inside it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.contains(test))
    }

    /// Visits every value below this one, in path order. The visitor says whether to go on below it.
    pub fn walk(&'a self, mut visit: impl FnMut(&Path<'a>, &'a Self) -> bool) {
        self.walk_with(&(), &mut Path::default(), &mut |path, (), value| visit(path, value).then_some(()));
    }

    /// Like [`Self::walk`], but the visitor also receives the value that it returned for the parent. If the visitor
    /// returns `None`, the children are skipped.
    pub fn walk_with<T>(
        &'a self,
        inherited: &T,
        path: &mut Path<'a>,
        visit: &mut impl FnMut(&Path<'a>, &T, &'a Self) -> Option<T>,
    ) {
        let mut enter = |step, child: &'a Self| {
            path.push(step);
            if let Some(own) = visit(path, inherited, child) {
                child.walk_with(&own, path, visit);
            }
            path.pop();
        };
        self.members().iter().for_each(|member| enter(Step::Key(&member.key), &member.value));
        self.items().iter().enumerate().for_each(|(index, item)| enter(Step::Index(index), item));
    }
}
