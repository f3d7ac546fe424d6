//! Compares files that grant nothing. They are meant to be imported, so their restrictions matter though they change no
//! answer of their own.

use polc_core::ScopedPolicy;
use polc_core::policy::{Effect, Policy, ScopeError, ScopeNames};
use polc_syntax::source::{Authorship, Origin, Span};

use super::compare::{Comparison, compare};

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

/// Whether neither policy grants anything.
pub fn are_libraries(old: &Policy, new: &Policy) -> bool {
    old.rules.iter().chain(&new.rules).all(|rule| rule.effect != Effect::Allow)
}

/// [`compare`] for two libraries, each as a part of a policy that grants everything. Both are left as they were.
pub fn compare_libraries(
    old: &mut ScopedPolicy,
    new: &mut ScopedPolicy,
    only: &ScopeNames,
) -> Result<Comparison, ScopeError> {
    let own_rules = [old.policy.rules.len(), new.policy.rules.len()];
    for side in [&mut *old, &mut *new] {
        let resolution = polc_core::resolve_text("nothing", EVERY_GRANT, &Default::default());
        let importer = resolution.ok().and_then(|resolution| resolution.policy).expect("the text is valid");
        for mut rule in importer.rules {
            rule.origin = Origin { span: Span::default(), text: "".into(), authorship: Authorship::Implied };
            side.policy.rules.push(rule);
        }
    }
    let compared = compare(&old.policy, &new.policy, only);
    old.policy.rules.truncate(own_rules[0]);
    new.policy.rules.truncate(own_rules[1]);
    compared
}
