//! The policy that is proposed. All that was seen is put to it, and what it does not allow is said.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use polc_analysis::checks;
use polc_core::eval::Session;
use polc_core::policy::{Effect, Verb};
use polc_core::request::Request;
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text::{count, quote, shorten, visible};

use super::grants::{Grants, obstacle, selector};
use super::{Need, Seen, Standard};
use crate::loading::ScopedPolicy;

const HEADER: &str = "# Proposed by `polc learn`. It has only what was seen; read it before you rely on it.\n";
/// How many requests are named for one reason.
const MOST_LISTED: usize = 20;
const MOST_NOTED: usize = 3;

pub struct Proposal {
    pub text: String,
    /// What its comments flag.
    pub notes: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    pub sources: Sources,
}

/// `file` is where it will be kept.
pub fn propose(seen: &Seen, standard: &Standard, file: Option<&Path>) -> Result<Proposal, String> {
    let Grants { text: mut body, param } = Grants::of(seen, standard)?;
    let resolve = |text: &str| {
        standard.resolve(text, param.clone()).map_err(|why| format!("what was seen makes no valid policy: {why}"))
    };
    let file = file.and_then(Path::to_str);
    body += &restrictions(seen, standard, &resolve(&body)?, file);
    let flagged = replay(seen, standard, &resolve(&body)?);

    let remarks = seen.remarks.iter().map(|remark| visible(&standard.redacted(remark)));
    let mut notes = Vec::from_iter(remarks.collect::<BTreeSet<_>>());
    let mut text = format!("{HEADER}version 1\n{body}");
    text.extend(notes.iter().map(|remark| format!("\n# FLAGGED: {remark}\n")));
    for (heading, requests) in flagged {
        let list = |most, lead: &str| -> String {
            let others = (requests.len() > most).then(|| format!("and {}", count(requests.len() - most, "other")));
            requests.iter().take(most).cloned().chain(others).map(|line| format!("\n{lead}{line}")).collect()
        };
        text += &format!("\n# FLAGGED: {heading}:{}\n", list(MOST_LISTED, "#   "));
        notes.push(format!("{heading}:{}", list(MOST_NOTED, "  ")));
    }

    let ScopedPolicy { policy, mut sources, warnings, .. } = resolve(&text)?;
    sources.files[FileId::ROOT.index()].name = file.unwrap_or("/dev/stdout").to_owned();
    let warnings = checks::run(&policy, &sources, warnings, Severity::Warning);
    match warnings.iter().find(|finding| finding.is_error()) {
        Some(error) => Err(format!("what was seen makes no valid policy: {}", error.message)),
        None => Ok(Proposal { text, notes, warnings, sources }),
    }
}

/// Whether a request is denied for its own sake. What a call does is a sight by itself.
fn is_denied(session: &Session, request: &Request) -> bool {
    let causes = session.decide(request).causes;
    causes.iter().any(|cause| cause.effect == Effect::Deny && cause.request.verb() == request.verb())
}

fn restrictions(seen: &Seen, standard: &Standard, granted: &ScopedPolicy, file: Option<&str>) -> String {
    let session = Session::new(&granted.policy, granted.scope);
    let approved = seen.approved.iter().filter(|request| !is_denied(&session, request));
    let asks: BTreeSet<String> = approved.map(|request| format!("ask {}\n", selector(request, standard))).collect();
    let mut text = String::new();
    if !asks.is_empty() {
        text += &format!("\n# These went ahead with a person's approval.\n{}", String::from_iter(asks));
    }
    let rewriting = file.map(|file| Request::Path(Verb::Write, file.to_owned()));
    if let Some(rewriting) = rewriting.filter(|request| !is_denied(&session, request)) {
        text += &format!("\ndeny {} because \"this is the policy itself\"\n", selector(&rewriting, standard));
    }
    text
}

/// The requests that the reader must know of, under their headings.
fn replay(seen: &Seen, standard: &Standard, proposed: &ScopedPolicy) -> BTreeMap<String, BTreeSet<String>> {
    let session = Session::new(&proposed.policy, proposed.scope);
    let mut flagged: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut flag = |heading: &str, request: &Request| {
        flagged.entry(visible(&standard.redacted(heading))).or_default().insert(shown(request, standard));
    };
    for sight in &seen.sights {
        let is_left_out = matches!(sight.need, Need::Barred(_))
            || is_denied(&session, &sight.request)
            || matches!(sight.need, Need::Directory(_)) && is_denied(&session, &sight.wanted())
            || standard.objection(&sight.request).is_some();
        if is_left_out {
            let why = obstacle(sight, standard).unwrap_or("no grant was found for it".to_owned());
            flag(&format!("left out; {why}"), &sight.request);
        }
    }
    for request in &seen.refused {
        match (session.decide(request).effect, standard.objection(request)) {
            (Effect::Deny, Some(objection)) => flag(&format!("left out; {objection}"), request),
            (Effect::Deny, None) => flag("left out; it was refused", request),
            (Effect::Allow | Effect::Ask, _) => {
                for part in session.parts(request) {
                    flag("this was refused at least once, and is now granted", &part.request);
                }
            }
        }
    }
    flagged
}

/// Enough to know a request by, on one line and without what may be secret.
fn shown(request: &Request, standard: &Standard) -> String {
    let text = match request {
        Request::Path(verb, target) => {
            format!("{verb} {}", quote(&standard.redacted(&standard.anchors().abbreviate(target))))
        }
        Request::Run(command) => {
            let program = command.split([' ', '=']).next().unwrap_or_default();
            format!("run {}{}", quote(program), if program == command { "" } else { " …" })
        }
        other => selector(other, standard),
    };
    shorten(&visible(&standard.redacted(&text)), 300)
}
