//! Names that would be syntax in a target's format stay names.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

use super::{ANYWAY, Site, can_start, docker, kubernetes};

#[rustfmt::skip]
const NAMES: [&str; 7] = [
    "a b'c\"d", "$(echo x)`echo y`${HOME}$HOME", "-rf: #x, &y", "line\n- break\n", "<b>x|y", "é\u{202e}z\u{85}", "x = y;\")",
];

/// Each name is a directory with a file `open`, and a file `key` that is denied.
fn site(target: &'static str, names: &[&str]) -> Site {
    let spelt = |name: &str| {
        let escaped = name.replace('{', "[{]").replace('}', "[}]");
        serde_json::to_string(&escaped)
            .unwrap()
            .trim_matches('"')
            .replace('\u{202e}', "\\u202e")
            .replace('\u{85}', "\\u0085")
    };
    let rules = |name: &&str| {
        format!("allow read, write \"./{0}\"\ndeny read, write \"./{0}/key\"\n", spelt(&format!("{name}_")))
    };
    let files: Vec<String> =
        names.iter().flat_map(|name| ["open", "key"].map(|file| format!("{name}_/{file}"))).collect();
    Site::new(
        target,
        &names.iter().map(rules).collect::<String>(),
        &files.iter().map(String::as_str).collect::<Vec<_>>(),
    )
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(entries) => {
            entries.iter().flat_map(|(key, it)| [vec![key.clone()], strings(it)].concat()).collect()
        }
        _ => Vec::new(),
    }
}

#[track_caller]
fn expect_names(site: &Site, names: &[&str], found: &[String]) {
    for name in names {
        let is_there = ["", "/key"].iter().any(|rest| found.contains(&site.scratch.path(&format!("w/{name}_{rest}"))));
        assert!(is_there, "{}: {name:?} is not in {found:#?}", site.target);
    }
}

/// The agents' sandboxes would take the braces for a pattern, so that grant is left out for them.
fn plain() -> Vec<&'static str> {
    NAMES.into_iter().filter(|name| !name.contains('{')).collect()
}

#[test]
fn in_the_real_sandboxes() {
    for target in ["bwrap", "gvisor", "srt", "codex"].into_iter().filter(|target| can_start(target)) {
        let names = if matches!(target, "srt" | "codex") { plain() } else { NAMES.to_vec() };
        let site = site(target, &names);
        site.build(super::ROOTED).success();
        let seen = site.sh("cat ./*/open | grep -c secret; cat ./*/key | grep -c secret; true").success();
        assert_eq!(seen.stdout, format!("{}\n0\n", names.len()), "{target}: {}", seen.stderr);
    }
}

#[test]
fn in_each_formats_own_parser() {
    let parsed = |target, read: &dyn Fn(&Site) -> Option<Vec<String>>| {
        let names = if matches!(target, "claude-code" | "codex") { plain() } else { NAMES.to_vec() };
        let site = site(target, &names);
        site.build(ANYWAY).success();
        read(&site).inspect(|found| expect_names(&site, &names, found));
    };
    // Compose prints a dollar as it must be written.
    parsed("docker", &|site| {
        Some(strings(&docker::configured(site)?).iter().map(|it| it.replace("$$", "$")).collect())
    });
    parsed("kubernetes", &|site| Some(strings(&kubernetes::submit(&[site.text("pod.yaml")])?[0]["spec"])));
    parsed("openshell", &|site| Some(strings(&site.document("policy.yaml"))));
    parsed("claude-code", &|site| Some(strings(&serde_json::from_str(&site.text("settings.json")).unwrap())));
    parsed("codex", &|site| Some(strings(&toml::from_str(&site.text("config.toml")).unwrap())));
    parsed("wasi", &|site| shlex::split(&site.text("run.sh")));
}

#[test]
fn a_seatbelt_profile_refuses_what_it_cannot_spell_and_escapes_the_rest() {
    site("seatbelt", &NAMES).build(&[]).expect_code(2).says("cannot spell");
    let site = site("seatbelt", &[NAMES[6]]);
    site.build(&[]).success();
    assert!(site.text("profile.sb").contains(r#"/w/x = y;\")_"))"#));
}

#[test]
fn in_the_note_they_are_code() {
    let site = site("prompt", &NAMES);
    site.build(&[]).success();
    let note = site.text("note.md");
    let events: Vec<Event> = Parser::new(&note).collect();
    assert_eq!(events.iter().filter(|event| **event == Event::Start(Tag::Item)).count(), 2 * NAMES.len() + 1);
    assert!(!events.iter().any(|it| matches!(it, Event::InlineHtml(_) | Event::Html(_))) && !note.contains('\u{202e}'));
}
