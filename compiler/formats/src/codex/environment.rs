//! Which of Codex's own variables a command inherits.

use polc_core::pattern::{self, PatternText};
use polc_core::policy::{Loss, Unmodelled, Verb};
use polc_syntax::build::{allow, select};
use polc_syntax::text::escape_glob;

use super::settings::{Setting, render_key};
use crate::layers::Layer;
use crate::selectors::any_request;

const KEYS: &[&str] =
    &["inherit", "ignore_default_excludes", "exclude", "include_only", "filters", "set", "experimental_use_profile"];
const CORE: &[&str] =
    &["PATH", "SHELL", "TMPDIR", "TEMP", "TMP", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "USER"];
const SECRETS: [&str; 3] = ["*KEY*", "*SECRET*", "*TOKEN*"];

polc_syntax::words! {
    enum Inherit { All = "all", Core = "core", None = "none" }
}

polc_syntax::words! {
    enum Filter { Include = "include", Exclude = "exclude" }
}

/// Translates one of Codex's patterns, which have `*` and `?` and ignore case.
fn glob(written: &str) -> String {
    let mut glob = String::new();
    for c in written.chars() {
        match c {
            '*' if glob.ends_with('*') => {}
            '*' | '?' => glob.push(c),
            c if c.is_ascii_alphabetic() => glob.extend(['[', c.to_ascii_uppercase(), c.to_ascii_lowercase(), ']']),
            c => glob += &escape_glob(&c.to_string()),
        }
    }
    glob
}

pub fn translate(layers: &mut [Layer], config: &Setting) {
    let Some(policy) = config.get("shell_environment_policy") else {
        return config.location.imply(layers, allow(any_request(Verb::Env)));
    };
    policy.check_keys(layers, KEYS);
    let [mut included, mut excluded] = ["include_only", "exclude"].map(|key| {
        let written = policy.get(key).map(|list| list.texts(layers)).unwrap_or_default();
        written.into_iter().map(|(_, pattern)| pattern).collect::<Vec<_>>()
    });
    for filter in policy.get("filters").map(|filters| filters.entries(layers)).unwrap_or_default() {
        let list = if filter.word(layers) == Some(Filter::Include) { &mut included } else { &mut excluded };
        list.push(filter.name);
    }
    if policy.get("ignore_default_excludes").and_then(|flag| flag.flag(layers)) == Some(false) {
        excluded.extend(SECRETS);
    }
    if included.is_empty() {
        included.push("*");
    }
    let [mut granted, excluded] =
        [included, excluded].map(|list| list.into_iter().filter(|it| !it.is_empty()).map(glob).collect::<Vec<_>>());
    let wanted: Vec<_> = granted.iter().filter_map(|glob| pattern::names(&PatternText::new(glob)).ok()).collect();
    let is_included = |name: &&str| wanted.iter().any(|names| names.matches(name));
    match policy.get("inherit").and_then(|inherit| inherit.word(layers)).unwrap_or(Inherit::All) {
        Inherit::All => {}
        Inherit::Core => granted = CORE.iter().copied().filter(is_included).map(str::to_owned).collect(),
        Inherit::None => granted.clear(),
    }
    if !granted.is_empty() {
        policy.location.imply(layers, allow(select(&[Verb::Env], granted).except(excluded)));
    }
    if let Some(set) = policy.get("set").filter(|set| set.children().next().is_some()) {
        // Codex sets them after the exclusions, and before `include_only`.
        let names = set.children().map(|variable| variable.name).filter(|name| !name.is_empty()).filter(is_included);
        let names = Vec::from_iter(names.map(escape_glob));
        if !names.is_empty() {
            set.location.imply(layers, allow(select(&[Verb::Env], names)));
        }
        let parts = set.children().map(|variable| {
            let what =
                format!("shell_environment_policy.set.{} = {}", render_key(variable.name), variable.render(true));
            let span = variable.location.reader(layers).span(variable.location.node);
            Unmodelled::new(span, what, crate::programs::variable(variable.name))
        });
        let parts = Some(parts.collect());
        set.location.reader(layers).with_parts(parts, |reader| {
            let what = format!("setting the variables {}", set.describe());
            reader.unmodelled(set.location.node, Verb::Env, Loss::Behaviour, what);
        });
    }
}
