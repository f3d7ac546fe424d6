//! What the tests of the targets for files share: a workspace `w` and a home in a scratch directory, and rules on them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{self, Scratch};

/// An entry of the workspace is `directory/`, `link -> target` or an executable file with this content.
pub fn plant(scratch: &Scratch, entry: &str, content: &str) {
    let workspace = scratch.path("w");
    let (name, target) = entry.split_once(" -> ").map_or((entry, None), |(name, to)| (name, Some(to)));
    let path = format!("{workspace}/{name}");
    fs::create_dir_all(&path[..path.rfind('/').unwrap()]).unwrap();
    if let Some(target) = target {
        symlink(target.replace("WORKSPACE", &workspace), path).unwrap();
    } else if !name.ends_with('/') {
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
}

pub fn settings(scratch: &Scratch) -> [String; 2] {
    [("workspace", "w"), ("home", "home")].map(|(param, name)| format!("--set={param}={}", scratch.path(name)))
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub effect: &'static str,
    pub verbs: Vec<&'static str>,
    pub target: &'static str,
    pub except: Option<&'static str>,
}

/// The rules without their dead verbs, in a policy that also grants something outside the workspace.
pub fn buildable(rules: Vec<Rule>) -> Vec<Rule> {
    let policy: String = rules.iter().map(Rule::text).collect();
    let lines = support::buildable(&format!("{policy}allow read \"/usr\""));
    let prune = |(mut rule, line): (Rule, String)| {
        rule.verbs.retain(|verb| line.contains(verb));
        (!rule.verbs.is_empty()).then_some(rule)
    };
    rules.into_iter().zip(lines).filter_map(prune).collect()
}

pub fn requests(verbs: &[&str], paths: &[&str]) -> Vec<String> {
    verbs.iter().flat_map(|verb| paths.iter().map(move |path| format!("{verb} \"{path}\""))).collect()
}

impl Rule {
    pub fn text(&self) -> String {
        self.text_for(self.target)
    }

    pub fn text_for(&self, target: &str) -> String {
        let except = self.except.map(|except| format!(" except \"{except}\"")).unwrap_or_default();
        format!("{} {} \"{target}\"{except}\n", self.effect, self.verbs.join(", "))
    }

    pub fn has(&self, verb: &str) -> bool {
        self.verbs.contains(&verb) || verb == "delete" && self.verbs.contains(&"write")
    }

    pub fn has_wildcard(&self) -> bool {
        self.except.into_iter().chain([self.target]).any(|pattern| pattern.contains('*'))
    }
}
