//! A deployed object or one of the objects below it, such as its pod, and what is wrong with that object.

use json_patch::jsonptr::PointerBuf;

use crate::engine::{Cause, Diagnosis, Problem, Remedy, Subject};
use crate::json::{Json, Path};
use crate::object::Gvk;

pub struct Part<'a> {
    /// Kept beside the object, because the items of a list response have no apiVersion or kind.
    pub gvk: Gvk<'a>,
    pub object: &'a Json<'a>,
    /// How many levels of ownership it is below the deployed object. 0 for the deployed object itself.
    pub depth: usize,
}

pub struct Trouble {
    pub cause: Cause,
    pub message: String,
    pub remedy: Remedy,
    /// The kind and the name of an object that is needed, and that does not exist.
    pub missing: Option<(String, String)>,
    /// A field of the deployed object.
    pub path: Option<(String, PointerBuf)>,
}

impl<'a> Part<'a> {
    pub fn root(subject: &Subject<'a>) -> Self {
        Self { gvk: subject.gvk, object: subject.object, depth: 0 }
    }

    pub fn child<'b>(&self, gvk: Gvk<'b>, object: &'b Json<'b>) -> Part<'b> {
        Part { gvk, object, depth: self.depth + 1 }
    }

    /// `what` is the rest of a sentence that starts with this object.
    pub fn trouble(&self, cause: Cause, what: &str, remedy: Remedy) -> Trouble {
        let who =
            if self.depth == 0 { "it".into() } else { format!("its {} \"{}\"", self.gvk.kind, self.object.name()) };
        Trouble { cause, message: format!("{who} {what}"), remedy, missing: None, path: None }
    }

    pub fn lacks(&self, kind: &str, name: &str, remedy: &str) -> Trouble {
        let what = format!("needs the {kind} \"{name}\", which does not exist.");
        let missing = Some((kind.into(), name.into()));
        Trouble { missing, ..self.trouble(Cause::MissingObject, &what, Remedy::new(remedy)) }
    }

    /// A number in the object. A missing number counts as zero, since Kubernetes leaves out zeros.
    pub fn count(&self, section: &str, key: &str) -> u64 {
        self.object[section][key].as_count()
    }
}

impl Trouble {
    pub fn and_advising(mut self, sentence: &str) -> Self {
        self.remedy.words = format!("{} {sentence}", self.remedy.words);
        self
    }

    pub fn into_diagnosis(self) -> Diagnosis {
        let problem = Problem::with_remedy(&Path::default(), self.message, self.remedy);
        let (path, pointer) = self.path.unwrap_or_default();
        Problem { path, pointer, ..problem }.caused_by(self.cause)
    }
}
