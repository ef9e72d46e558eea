//! A remedy that several problems can share, with commands or YAML to paste.

use std::borrow::Cow;

use super::Subject;
use crate::gitops::{DeployedBy, Deployer};
use crate::text::printable;

#[derive(Debug, Clone, Default)]
pub struct Remedy {
    /// The advice. It names no object or field, so that similar problems have the same text.
    pub words: String,
    pub paste: Paste,
}

/// Commands, or YAML under a comment that says where it goes. Equal lines merge, and so do their children.
#[derive(Debug, Clone, Default)]
pub struct Paste(Vec<(String, Paste)>);

impl Remedy {
    pub fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), paste: Paste::default() }
    }

    /// Adds a command, each of whose arguments is quoted for the shell.
    pub fn running(mut self, arguments: &[&str]) -> Self {
        let is_plain =
            |argument: &str| argument.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-=/:._".contains(&byte));
        let quoted = |argument: &&str| match printable(argument) {
            Cow::Borrowed(plain) if is_plain(plain) => plain.to_owned(),
            text => shlex::try_quote(&text).unwrap_or_default().into_owned(),
        };
        self.paste.add(&[&arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")]);
        self
    }

    /// Adds `kubectl VERB` for the subject.
    pub fn with_kubectl(self, verb: &str, subject: &Subject<'_>, flags: &[&str]) -> Self {
        let dot = if subject.gvk.group.is_empty() { "" } else { "." };
        let object = format!("{}{dot}{}/{}", subject.gvk.kind.to_lowercase(), subject.gvk.group, subject.name);
        let namespace: &[_] = if subject.namespace.is_empty() { &[] } else { &["-n", subject.namespace] };
        self.running(&[&["kubectl", verb, &object], namespace, flags].concat())
    }

    /// Adds YAML for the object that deploys the subject. Each line is the child of the one before it.
    pub fn in_deployer(mut self, subject: &Subject<'_>, lines: &[&str]) -> Self {
        let deployer = subject.deployed_by().map_or("what deploys it".into(), |deployer| format!("the {deployer}"));
        self.paste.add(&[&[&*format!("# Add to {}", printable(&deployer))], lines].concat());
        self
    }

    pub fn with_sync_option(self, subject: &Subject<'_>, option: &str) -> Self {
        self.in_deployer(subject, &["spec:", "syncPolicy:", "syncOptions:", &format!("- {option}")])
    }

    /// Adds `flux VERB` for the object that deploys the subject.
    pub fn with_flux(self, verb: &str, subject: &Subject<'_>, flags: &[&str]) -> Self {
        let Some(DeployedBy { kind, namespace, name }) = subject.deployed_by() else { return self };
        self.running(&[&["flux", verb, &kind.to_lowercase(), name, "-n", namespace], flags].concat())
    }

    /// Adds the command that makes the subject's deployer try again. After a failure, Argo CD and a HelmRelease wait
    /// for a change in Git, and do not notice a change in the cluster.
    pub fn then_applying_again(self, subject: &Subject<'_>) -> Self {
        match (subject.deployer(), subject.deployed_by()) {
            (Deployer::HelmRelease, _) => self.with_flux("reconcile", subject, &["--force"]),
            (Deployer::ArgoCd, Some(application)) => {
                self.running(&["argocd", "app", "sync", &application.qualified_name()])
            }
            _ => self,
        }
    }

    /// Adds an annotation for the subject's own manifest.
    pub fn annotating(mut self, subject: &Subject<'_>, annotation: &str) -> Self {
        let comment = format!("# Add to the manifest of {} \"{}\"", subject.gvk.kind, subject.name);
        self.paste.add(&[&printable(&comment), "metadata:", "annotations:", annotation]);
        self
    }

    /// Adds the manifest of a Namespace.
    pub fn creating_namespace(mut self, name: &str) -> Self {
        let comment = format!("# Add to Git, for {name}");
        self.paste
            .add(&[&printable(&comment), &format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: \"{name}\"}}")]);
        self
    }

    pub fn has_command(&self) -> bool {
        self.paste.commands().next().is_some()
    }

    /// The words, and the commands if there are any.
    pub fn hint(&self) -> String {
        let commands = self.paste.commands().collect::<Vec<_>>().join(" && ");
        if commands.is_empty() { self.words.clone() } else { format!("{} Run: {commands}", self.words) }
    }
}

impl Paste {
    fn commands(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, children)| children.0.is_empty()).map(|(command, _)| command.as_str())
    }

    fn add(&mut self, lines: &[&str]) {
        if let Some((first, rest)) = lines.split_first() {
            self.merge(&Self(vec![((*first).to_owned(), Self::default())]));
            self.0.iter_mut().filter(|(line, _)| line == first).for_each(|(_, children)| children.add(rest));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (line, children) in &other.0 {
            match self.0.iter_mut().find(|(own, _)| own == line) {
                Some((_, own)) => own.merge(children),
                None => self.0.push((line.clone(), children.clone())),
            }
        }
    }

    /// The text, safe to print.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for (first, children) in &self.0 {
            if !children.0.is_empty() && !lines.is_empty() {
                lines.push("---".into());
            }
            lines.push(first.clone());
            children.write("", &mut lines);
        }
        lines.join("\n")
    }

    fn write(&self, indent: &str, lines: &mut Vec<String>) {
        for (text, children) in &self.0 {
            lines.extend(text.lines().map(|line| format!("{indent}{}", printable(line))));
            // The `- ` of a list item already indents its keys by two columns.
            children.write(&format!("{indent}{}", if text.starts_with("- ") { "    " } else { "  " }), lines);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_lines_merge_and_a_name_cannot_leave_its_argument() {
        let mut paste = Paste::default();
        for pointer in ["- /a", "- /b", "- /a"] {
            paste.add(&["# Here", "list:", "- kind: K\n  pointers:", pointer]);
        }
        assert_eq!(paste.text(), "# Here\nlist:\n  - kind: K\n    pointers:\n      - /a\n      - /b");

        let name = "a; rm $(x) 'b'\nc";
        let command = Remedy::default().running(&["echo", "--a=b:c", name]).paste.text();
        assert_eq!(shlex::split(&command).unwrap(), ["echo", "--a=b:c", &printable(name)]);
    }
}
