//! The statements that allow what was seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use polc_core::eval::Session;
use polc_core::linux;
use polc_core::pattern::{address, host, path};
use polc_core::policy::{Scope, Verb};
use polc_core::request::{Destination, Request};
use polc_runtime::paths::linked_repository;
use polc_syntax::limits;
use polc_syntax::text::{escape_glob, quote};

use super::folding::Paths;
use super::standard::IMPORTS;
use super::{Need, Seen, Sight, Standard};

pub struct Grants {
    pub text: String,
    /// The param that `polc run` will give `std/git`.
    pub param: Option<(String, String)>,
}

/// Why no statement is made for a sight.
pub fn obstacle(sight: &Sight, standard: &Standard) -> Option<String> {
    if let Some(objection) = standard.objection(&sight.request) {
        return Some(objection);
    }
    let wanted = sight.wanted();
    let why = match (&sight.need, &wanted) {
        (Need::Barred(why), _) => why,
        (Need::Settled, _) => return None,
        (_, Request::Path(verb, target)) if standard.is_too_wide(*verb, target) => {
            let target = quote(&standard.anchors().abbreviate(target));
            return Some(format!("it would take `{verb}` on all of {target}, which reaches too far"));
        }
        (_, Request::Path(_, target)) if target.contains(char::REPLACEMENT_CHARACTER) => "its name is not UTF-8",
        (_, Request::Path(_, target)) if escape_glob(target).chars().count() > limits::PATTERN_CHARACTERS => {
            "its name is too long for a pattern"
        }
        (_, Request::Run(command)) if command.split(' ').any(is_assignment) => "it holds the value of a variable",
        (_, Request::Path(_, target)) if standard.holds_secret(&standard.anchors().abbreviate(target)) => HOLDS_SECRET,
        (_, Request::Path(..)) => return None,
        _ if standard.holds_secret(&selector(&wanted, standard)) => HOLDS_SECRET,
        _ if standard.resolve(&format!("allow {}", selector(&wanted, standard)), None).is_err() => {
            "no rule can name it"
        }
        _ => return None,
    };
    Some(why.to_owned())
}

const HOLDS_SECRET: &str = "it holds what looks like a secret";

fn is_assignment(word: &str) -> bool {
    let name = word.trim_start_matches('\'').split_once('=').map(|(name, _)| name);
    name.is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The address behind a name is kept only where a grant must give it.
fn general(to: &Destination) -> Request {
    let request = Request::Network(Verb::Connect, Destination { program: None, ..to.clone() });
    let is_usual = address::public().contains(to.address)
        || to.name.as_deref() == Some(host::LOCALHOST) && address::loopback().contains(to.address);
    if is_usual { request.unresolved() } else { request }
}

/// What matches a request and those like it. A URL's path and a call's arguments differ from run to run, and may be secret.
pub fn selector(request: &Request, standard: &Standard) -> String {
    match request {
        Request::Path(verb, target) => format!("{verb} {}", standard.pattern(target)),
        Request::Network(Verb::Connect, to) => general(to).as_selector(),
        Request::Http(http) => {
            let start = format!("http {} \"{}://", http.method, http.scheme);
            general(&http.destination).as_selector().replacen("connect \"", &start, 1)
        }
        Request::Syscall(syscall, [family, kind, protocol, ..]) if syscall.name == "socket" => {
            let mut names = linux::constants().iter().filter(|(name, _)| name.starts_with("AF_"));
            let name = names.find(|(_, number)| **number as u64 == *family).map(|(name, _)| (*name).to_owned());
            let family = name.unwrap_or(family.to_string());
            format!("syscall socket if arg0 == {family}, arg1 & 0xf == {}, arg2 == {protocol}", kind & 0xf)
        }
        Request::Syscall(syscall, [flags, ..]) if syscall.name == "clone" => {
            format!("syscall clone if arg0 == {flags:#x}")
        }
        other => other.as_selector(),
    }
}

impl Grants {
    pub fn of(seen: &Seen, standard: &Standard) -> Result<Self, String> {
        let needs = seen.sights.iter().filter(|sight| matches!(sight.need, Need::Itself | Need::Directory(_)));
        let needs = needs.filter(|sight| !standard.allows(&sight.wanted()) && obstacle(sight, standard).is_none());
        let wanted: Vec<Request> = needs.map(Sight::wanted).collect();
        let connections = wanted.iter().filter(|request| request.verb() == Verb::Connect);
        let connections: BTreeSet<String> = connections.map(|request| selector(request, standard)).collect();

        let (mut paths, mut others) = (Paths::default(), BTreeMap::<Verb, BTreeSet<String>>::new());
        for request in &wanted {
            match request {
                Request::Path(verb, target) if verb.is_file() => paths.add(*verb, target),
                Request::Http(http) if connections.contains(&general(&http.destination).as_selector()) => {}
                _ => _ = others.entry(request.verb()).or_default().insert(selector(request, standard)),
            }
        }
        let tools = seen.tools.map(|module| format!("import {}\n", quote(module))).unwrap_or_default();
        let declarations = standard.resolve(&tools, None)?.policy;
        let session = Session::new(&declarations, Scope::default());
        let spared = seen.refused.iter().chain(&seen.approved).flat_map(|request| session.parts(request));
        paths.fold(&spared.map(|part| part.request).collect::<Vec<_>>(), standard);

        let mut text = format!("{IMPORTS}{tools}");
        let workspace = &standard.anchors().workspace;
        let linked = linked_repository(workspace);
        let repository = linked.clone().unwrap_or(path::child(workspace, ".git"));
        let is_whole = |verb| path::parent(&repository).is_some_and(|above| paths.covers(verb, above));
        let is_changed =
            paths.grants().iter().any(|(at, verbs)| path::is_within(at, &repository) && verbs.contains(&Verb::Write));
        // It grants all of the repository, so it is for a run that needs nearly that.
        let needs_all = linked.is_some() && is_changed || paths.covers(Verb::Write, &repository);
        let uses_git = needs_all && !is_whole(Verb::Write) && Path::new(&repository).is_dir();
        if uses_git {
            text += "import \"std/git\"\n";
            [Verb::Read, Verb::Write, Verb::Delete].into_iter().for_each(|verb| paths.remove(verb, &repository));
        }

        let line = |(target, verbs): (&str, Vec<Verb>)| {
            let verbs: Vec<String> = verbs.iter().map(Verb::to_string).collect();
            (
                standard.anchors().abbreviate(target),
                format!("allow {} {}\n", verbs.join(", "), standard.pattern(target)),
            )
        };
        let files: BTreeMap<String, String> = paths.grants().into_iter().map(line).collect();
        let others = others.into_values().map(|selectors| selectors.iter().map(|it| format!("allow {it}\n")).collect());
        let paragraphs =
            [files.into_values().collect()].into_iter().chain(seen.paragraphs.iter().cloned()).chain(others);
        text.extend(paragraphs.filter(|it: &String| !it.is_empty()).map(|paragraph| format!("\n{paragraph}")));
        Ok(Self { text, param: linked.filter(|_| uses_git).map(|repository| ("git_dir".to_owned(), repository)) })
    }
}
