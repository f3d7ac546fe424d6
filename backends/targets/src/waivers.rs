//! The waivers of one target's gaps, indexed so that a gap is compared only with the waivers that can overlap it.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::host::Hosts;
use polc_core::pattern::path;
use polc_core::policy::{Effect, GapSubject, Pattern, PatternKind, Policy, Selector, TargetName, Verb, Waived, Waiver};
use polc_core::region::Region;
use polc_syntax::text::{Word, quote};

use crate::enforcement::Gap;
use crate::job::Job;
use crate::path_map::beneath;
use crate::subject::Subject;

/// Beyond this many patterns, a suggested waiver names them all without checking which of them have a gap.
const MOST_FILTERED: usize = 20;

/// Indices into the policy's list of waivers, by the [`keys`] of their patterns.
pub struct Waivers(BTreeMap<String, Vec<usize>>);

impl Waivers {
    pub fn new(job: &Job, target: TargetName) -> Self {
        let mut by_key: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, waiver) in job.policy.waivers.iter().enumerate() {
            if matches!(waiver.subject, Waived::Gap(own, _) if own == target) && job.scope.includes(waiver.block) {
                for key in keys(waiver.selector.as_ref()) {
                    by_key.entry(key).or_default().push(index);
                }
            }
        }
        Self(by_key)
    }

    pub fn all(&self) -> BTreeSet<usize> {
        self.near(None)
    }

    /// The waivers that accept some of a statement's gap, each with the requests that it accepts. `has_requests` is
    /// false for a gap that no request shows, which a waiver accepts wholly or not at all.
    pub(crate) fn accepting(
        &self,
        policy: &Policy,
        subject: Subject,
        verb: Option<Verb>,
        has_requests: bool,
    ) -> Vec<(usize, Region)> {
        let near = self.near(subject.selector(policy)).into_iter();
        let each = near.map(|index| (index, accepted(&policy.waivers[index], policy, subject, verb, has_requests)));
        each.filter(|(_, accepted)| *accepted != Region::FALSE).collect()
    }

    /// The requests that the waivers accept together.
    pub fn waived(&self, policy: &Policy, subject: Subject, verb: Option<Verb>, has_requests: bool) -> Region {
        Region::any(self.accepting(policy, subject, verb, has_requests).into_iter().map(|(_, accepted)| accepted))
    }

    /// A superset of the waivers that overlap what a statement with this selector matches or excepts.
    fn near(&self, selector: Option<&Selector>) -> BTreeSet<usize> {
        let mut near = BTreeSet::new();
        for key in keys(selector) {
            near.extend(path::ancestors(&key).filter_map(|above| self.0.get(above)).flatten());
            near.extend(beneath(&self.0, &key).flat_map(|(_, waivers)| waivers));
        }
        near
    }
}

fn accepted(waiver: &Waiver, policy: &Policy, subject: Subject, verb: Option<Verb>, has_requests: bool) -> Region {
    let Waived::Gap(_, gaps) = &waiver.subject else { return Region::FALSE };
    let is_of = |named: Verb| verb == Some(named) || (named, verb) == (Verb::Write, Some(Verb::Delete));
    Region::Const(match (gaps, &waiver.selector, verb) {
        (GapSubject::Anything, None, _) => true,
        (GapSubject::Anything, Some(selector), Some(verb)) if has_requests => return selector.region(verb).clone(),
        (GapSubject::Anything, Some(selector), Some(verb)) => subject.selector(policy).is_some_and(|own| {
            selector.concerns(verb) && own.region(verb).without(selector.region(verb)).find() == Ok(None)
        }),
        (GapSubject::Anything, Some(_), None) => false,
        (GapSubject::Setting(key), ..) => {
            matches!(subject, Subject::Setting(at) if policy.sandbox[at].setting.key() == *key)
        }
        (GapSubject::Default(named), ..) => subject == Subject::Default && is_of(*named),
        (GapSubject::Unmodelled(named), ..) => matches!(subject, Subject::Unmodelled(_)) && is_of(*named),
    })
}

/// The verbs of a statement's gaps as a policy would write them: `write` includes `delete`.
pub(crate) fn written_verbs(gaps: &[(Option<Verb>, Gap)]) -> BTreeSet<Verb> {
    let mut verbs: BTreeSet<Verb> = gaps.iter().filter_map(|(verb, _)| *verb).collect();
    if verbs.contains(&Verb::Write) {
        verbs.remove(&Verb::Delete);
    }
    verbs
}

/// The text of waivers that accept these gaps of a statement, and the gaps of no other statement. There may be none.
pub fn suggest(policy: &Policy, target: TargetName, subject: Subject, gaps: &[(Option<Verb>, Gap)]) -> Vec<String> {
    let each_verb = |kind: &str| written_verbs(gaps).iter().map(|verb| format!("{kind} {verb}")).collect();
    let names: Vec<String> = match subject {
        Subject::Setting(index) => vec![format!("setting {}", policy.sandbox[index].setting.key())],
        Subject::Default => each_verb("default"),
        Subject::Unmodelled(_) => each_verb("unmodelled"),
        Subject::Rule(_) | Subject::Limit(_) | Subject::Credential(_) => {
            selector_for(policy, subject, gaps).into_iter().collect()
        }
    };
    names.iter().map(|name| format!("waive gap {target} {name} because \"…\"")).collect()
}

/// The part of a statement's selector that has the gaps. `None` if the gaps go beyond the selector.
fn selector_for(policy: &Policy, subject: Subject, gaps: &[(Option<Verb>, Gap)]) -> Option<String> {
    let selector = subject.selector(policy)?;
    let is_grant = matches!(subject, Subject::Rule(index) if policy.rules[index].effect == Effect::Allow);
    let verb = selector.verbs[0];
    // The raw connections of an `http` statement are not among the requests of its patterns.
    let requests: Option<Vec<Region>> =
        gaps.iter().map(|(own, gap)| gap.requests.clone().filter(|_| verb.is_file() || *own == Some(verb))).collect();
    let (mut patterns, mut except): (Vec<&Pattern>, Vec<&Pattern>) =
        (selector.patterns.iter().collect(), selector.except.iter().collect());
    if let Some(requests) = requests.map(Region::any) {
        let is_within = |patterns: &[&Pattern]| {
            !matches!(requests.without(&Region::any(patterns.iter().map(|it| it.region()))).find(), Ok(Some(_)))
        };
        if is_grant && !except.is_empty() && is_within(&except) {
            patterns = std::mem::take(&mut except);
        } else if !is_within(&patterns) {
            return None;
        }
        if (2..=MOST_FILTERED).contains(&patterns.len()) {
            patterns.retain(|pattern| requests.and(&pattern.region()).has_member() != Ok(false));
        }
        except.retain(|spared| !is_grant && requests.and(&spared.region()).has_member() == Ok(false));
    }

    let verbs = if verb.is_file() { written_verbs(gaps) } else { [verb].into() };
    let verbs: Vec<&str> = verbs.iter().map(|verb| verb.word()).collect();
    let mut text = format!("{} {}", verbs.join(", "), listed(&patterns, verb));
    for alike in except.chunk_by(|one, next| methods(one) == methods(next)) {
        text += &format!(" except {}", listed(alike, verb));
    }
    Some(text)
}

fn methods(pattern: &Pattern) -> Option<&Vec<String>> {
    pattern.endpoint()?.methods.as_ref()
}

/// Patterns that have the same methods, as a selector lists them.
fn listed(patterns: &[&Pattern], verb: Verb) -> String {
    let is_bare = matches!(verb, Verb::Syscall | Verb::Capability);
    let items: Vec<String> =
        patterns.iter().map(|it| if is_bare { it.written.clone() } else { quote(&it.written) }).collect();
    match patterns.first().and_then(|first| methods(first)) {
        Some(methods) => format!("{} {}", methods.join(", "), items.join(", ")),
        None => items.join(", "),
    }
}

/// Paths such that two selectors overlap only if a key of one is within a key of the other. `/` stands for anything.
fn keys(selector: Option<&Selector>) -> BTreeSet<String> {
    let of_pattern = |pattern: &Pattern| match &pattern.kind {
        PatternKind::Paths(globs) => globs.iter().map(|glob| glob.base().to_owned()).collect(),
        PatternKind::Endpoint(endpoint) => match &endpoint.hosts {
            Hosts::Names(names) => vec![format!("/{}", names.as_literal().unwrap_or_default())],
            _ => vec!["/".to_owned()],
        },
        PatternKind::Numbers(..) | PatternKind::Texts(..) => vec!["/".to_owned()],
    };
    let Some(selector) = selector else { return ["/".to_owned()].into() };
    selector.patterns.iter().chain(&selector.except).flat_map(of_pattern).collect()
}
