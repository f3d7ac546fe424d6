//! Restrictions that hold back no grant of the model, and so change none of its answers when they go.
//!
//! They still matter in a file that is meant to be imported, and where they hold back a grant that polc cannot represent.

use std::collections::HashSet;

use polc_core::ScopedPolicy;
use polc_core::policy::ScopeNames;
use polc_core::policy::{Effect, GrantKind, Policy, Verb};
use polc_solver::{Formula, Part, SearchResult, View};
use polc_syntax::source::{Authorship, Origin, Span};

use super::answers::view;
use super::{Aspect, Change, Pair, Weakening, phrase};

const EVERY_GRANT: &str = r#"
allow read, write, exec "/"
allow connect "**:*", "localhost:*"
allow connect "**:*" at "0.0.0.0/0", "::/0"
allow udp "0.0.0.0/0:*", "[::/0]:*"
allow listen "*"
allow socket "/"
allow syscall @all
allow capability "*"
allow env "*"
allow call "*"
allow run "**"
"#;

/// Whether neither policy grants anything. Such files are meant to be imported.
pub fn are_libraries(old: &Policy, new: &Policy) -> bool {
    old.rules.iter().chain(&new.rules).all(|rule| rule.effect != Effect::Allow)
}

/// [`super::changes`] for two libraries, each as a part of a policy that grants everything.
pub fn changes_when_imported(
    old: &mut ScopedPolicy,
    new: &mut ScopedPolicy,
    only: &ScopeNames,
) -> Result<(Vec<Change>, Vec<usize>), String> {
    let own_rules = [old.policy.rules.len(), new.policy.rules.len()];
    for side in [&mut *old, &mut *new] {
        let importer =
            polc_core::resolve_text("nothing", EVERY_GRANT, &Default::default())?.policy.expect("the text is valid");
        for mut rule in importer.rules {
            rule.origin = Origin { span: Span::default(), text: "".into(), authorship: Authorship::Implied };
            side.policy.rules.push(rule);
        }
    }
    let compared = super::changes(old, new, only);
    old.policy.rules.truncate(own_rules[0]);
    new.policy.rules.truncate(own_rules[1]);
    compared
}

/// The restrictions that only the strict side has, and that held back something which the loose side may grant.
pub(super) fn lost_over_possible_grants<'a>(pair: Pair<'a>, apart: &[[View<'a>; 2]]) -> Vec<Weakening> {
    let loose = pair.loose;
    let grants: Vec<_> = loose
        .policy
        .possible_grants
        .iter()
        .filter(|grant| grant.yields_to_denials && grant.kind != GrantKind::Subsumed)
        .collect();
    let mut found = Vec::new();
    let mut reported = HashSet::new();
    for [kept, before] in apart.iter().filter(|[view, _]| grants.iter().any(|grant| grant.concerns(view.verb))) {
        let verb = kept.verb;
        let known: HashSet<_> = kept.parts.iter().map(|part| part.signature()).collect();
        for part in before.uncounted().parts {
            if part.effect == Effect::Allow || known.contains(&part.signature()) {
                continue;
            }
            let opened = opened_by_losing(pair, verb, &part);
            let is_opened = |reach: Formula| loose.model.is_possible(&opened.and(&reach), None) != Ok(false);
            let Some(grant) = grants.iter().find(|grant| is_opened(Formula::of(&grant.reach(verb)))) else { continue };
            if reported.insert(part.origin.span) {
                let action = phrase::action(&[verb], part.target, true);
                let summaries = [format!("allows {action}"), format!("denies {action}")];
                let why = format!("polc cannot represent {}", phrase::quoted(&grant.what));
                let weakening = Weakening::new(Aspect::Unmodelled, phrase::subject(verb, part.target), 0, summaries);
                found.push(Weakening { shown: SearchResult::Unproved(why), ..weakening.strict(part.origin) });
            }
        }
    }
    found
}

/// The requests that a restriction held back and the loose side does not, but for those that it allows in the model:
/// these are shown as changed answers.
fn opened_by_losing(pair: Pair, verb: Verb, restriction: &Part) -> Formula {
    let [now, then] = [pair.loose, pair.strict].map(|side| view(side, verb, Some(restriction.target)));
    let still_held = match restriction.effect {
        Effect::Deny => now.denied().or(&now.at_most(Effect::Ask)),
        Effect::Ask | Effect::Allow => {
            Formula::any([now.denied(), now.asked(), then.denied(), now.at_most(Effect::Allow)])
        }
    };
    pair.scopes.and(&restriction.holds).without(&still_held)
}
