mod conditions;
mod pasted;

use std::collections::{HashMap, HashSet};

use polc_core::pattern::host::Hosts;
use polc_core::policy::{Pattern, Tool, Verb};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::source::Span;
use polc_syntax::text::{self, quote};

use super::Check;
use super::checker::{Checker, Item};
use crate::finding::ShownBy;

pub const CHECK: Check = Check {
    code: Code::NearMiss,
    finds: "a restriction that is one typo from a granted name",
    about: "A misspelt grant shows at once, since something stops working. A misspelt restriction never does. The check compares \
restricted tools, hosts, paths, variables and commands with those that are granted or declared, and reports a difference of \
one character, or of case, where the granted name is still allowed. It also reports an HTTP method that is one typo from a \
standard one, and `$HOME` in a path, which polc does not expand.

In a condition, it reports a label, a tool, an approval or a role that is one typo from one that the policy has elsewhere.

It reports pasted text that means something else in a restriction or in a condition's string: a name such as `app/[id]`, where \
a pattern needs `app/[[]id]`, and the no-break spaces, dashes, quotes and invisible characters of a word processor. Write such a \
character as an escape, as in `\\u2013`, if you mean it.

Correct the spelling.",
    examples: [
        r#"tool delete_file(path: string)
allow call "*_file"
deny call delet_file"#,
        r#"tool delete_file(path: string)
allow call "*_file"
deny call delete_file"#,
    ],
    run,
};

const METHODS: [&str; 10] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "WEBSOCKET"];
const LENGTHS: std::ops::RangeInclusive<usize> = 4..=200;

/// The granted and declared names that are one typo from a restricted one. Two such names have a form in common, where a
/// form is the name in lower case with at most one character left out.
pub struct Names(HashMap<(Verb, String), Known>);

#[derive(Default)]
struct Known {
    /// The restricted name is granted or declared itself, so it is no slip.
    is_known: bool,
    meant: Option<(Span, Pattern)>,
}

/// Verbs whose targets are the same kind of name.
fn family(verb: Verb) -> Verb {
    match verb {
        _ if verb.is_file() => Verb::Read,
        Verb::Http => Verb::Connect,
        _ => verb,
    }
}

/// A target as it is compared: a path in full, a host without its port, a command without its last wildcard.
fn name(verb: Verb, target: &Pattern) -> Option<String> {
    let name = match (target.paths(), target.endpoint()) {
        ([glob], _) if glob.is_literal() => glob.base().to_owned(),
        (_, Some(endpoint)) => match &endpoint.hosts {
            Hosts::Names(names) => {
                names.as_literal()? + &endpoint.paths.as_ref().map(|paths| paths.literal_prefix()).unwrap_or_default()
            }
            _ => return None,
        },
        _ if matches!(verb, Verb::Call | Verb::Env | Verb::Run) => {
            target.written.trim_end_matches([' ', '*']).to_owned()
        }
        _ => return None,
    };
    LENGTHS.contains(&name.len()).then_some(name)
}

fn forms(name: &str) -> Vec<String> {
    let lowered = name.to_lowercase();
    let shorter = lowered.char_indices().map(|(at, c)| [&lowered[..at], &lowered[at + c.len_utf8()..]].concat());
    shorter.chain([lowered.clone()]).collect()
}

impl Names {
    pub fn of(checker: &Checker) -> Self {
        let mut names = HashMap::new();
        let mut by_form: HashMap<(Verb, String), Vec<String>> = HashMap::new();
        for item in checker.restrictions() {
            let verb = item.rule.selector.verbs[0];
            let Some(name) = name(verb, item.target) else { continue };
            if names.insert((family(verb), name.clone()), Known::default()).is_none() {
                forms(&name)
                    .into_iter()
                    .for_each(|form| by_form.entry((family(verb), form)).or_default().push(name.clone()));
            }
        }
        let families: HashSet<Verb> = names.keys().map(|(family, _)| *family).collect();
        let declared: Vec<Pattern> = checker.policy.tools.iter().map(Tool::pattern).collect();
        let granted = checker.grants().map(|grant| (grant.rule.selector.verbs[0], grant.span(), grant.target));
        let known = granted.chain(declared.iter().map(|tool| (Verb::Call, tool.span, tool)));
        for (verb, span, target) in known.filter(|(verb, ..)| families.contains(&family(*verb))) {
            let Some(name) = name(verb, target) else { continue };
            for restricted in forms(&name).into_iter().filter_map(|form| by_form.get(&(family(verb), form))).flatten() {
                let known = names.entry((family(verb), restricted.clone())).or_default();
                known.is_known |= *restricted == name;
                // Numbered names are no typos for one another.
                let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
                if known.meant.is_none()
                    && letters(restricted) != letters(&name)
                    && text::is_one_typo(restricted, &name)
                {
                    known.meant = Some((span, target.clone()));
                }
            }
        }
        Self(names)
    }

    /// The target that a restriction's may be a slip for.
    pub fn slip(&self, item: Item) -> Option<&(Span, Pattern)> {
        let verb = item.rule.selector.verbs[0];
        self.0.get(&(family(verb), name(verb, item.target)?)).filter(|known| !known.is_known)?.meant.as_ref()
    }
}

fn run(checker: &Checker) {
    conditions::run(checker);
    pasted::run(checker);
    let names = Names::of(checker);
    for item in checker.restrictions() {
        let verb = item.rule.selector.verbs[0];
        let mut methods = item.target.endpoint().into_iter().flat_map(|endpoint| endpoint.methods.iter().flatten());
        let slip = |method: &String| {
            METHODS.iter().find(|known| text::is_one_typo(method, known)).filter(|_| !METHODS.contains(&&**method))
        };
        if let Some((method, meant)) = methods.find_map(|method| Some((method, slip(method)?))) {
            let finding = item.finding(
                Code::NearMiss,
                format!("`{method}` is not a standard method, so this does not restrict `{meant}`"),
            );
            checker.report_on(item, finding.help(format!("did you mean `{meant}`?")));
        }
        if verb.is_file() && item.target.written.starts_with("$HOME") {
            let finding =
                item.finding(Code::NearMiss, "`$HOME` is not expanded, so this names a directory in the workspace");
            checker.report_on(
                item,
                finding.help(format!("write {}", quote(&item.target.written.replacen("$HOME", "~", 1)))),
            );
        }
        let Some((span, meant)) = names.slip(item) else { continue };
        let written = &meant.written;
        let looser = item.next_looser();
        let open = checker.model.at_most(&checker.model.view(verb, Some(meant)), Some(meant), looser);
        let missed = Formula::all([
            checker.model.block(item.rule.block),
            Formula::of(&meant.region().without(item.rule.selector.region(verb))),
            open,
        ]);
        if checker.is_possible(item, &missed) {
            let finding = item.finding(
                Code::NearMiss,
                format!("{} is one typo from {}, which this does not restrict", item.quoted(), quote(written)),
            );
            let witness = checker.witness(verb, &missed, |answer| answer <= looser);
            checker.report_on(
                item,
                finding
                    .related(*span, "named here")
                    .help(format!("did you mean {}?", quote(written)))
                    .shown_by(witness.as_ref()),
            );
        }
    }
}
