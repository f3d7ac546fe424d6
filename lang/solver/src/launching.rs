//! Commands that start others, such as `sh -c`. Restrictions see the inner command too.

use std::sync::LazyLock;

use polc_core::eval::launchers_language;
use polc_core::pattern::Language;
use polc_core::region::{Field, Region};
use polc_core::request::shell_quoted;

use super::predicate::Quantified;
use super::predicate::{Formula, Predicate};

/// The request's command starts one of these in turn.
pub(crate) fn launches(commands: &Region) -> Formula {
    static LAUNCHERS: LazyLock<Language> = LazyLock::new(launchers_language);
    let inner = commands.substitute(&mut |atom| Formula::Atom(Predicate::Launched(atom.clone())));
    Formula::of(&Region::texts(Field::Command, &LAUNCHERS)).and(&inner.exists())
}

/// Command lines that may start `inner`, and that resemble `outer`.
pub(crate) fn nestings(outer: &str, inner: &str) -> Vec<String> {
    let script = shell_quoted(inner);
    let mut lines = Vec::new();
    let without_last = outer.rsplit_once(' ').map(|(start, _)| start);
    for start in [Some(outer), without_last, outer.split(' ').next()].into_iter().flatten() {
        lines.extend([
            format!("{start} -c {script}"),
            format!("{start} {script}"),
            format!("{start} {inner} ';'"),
            format!("{start} sh -c {script}"),
        ]);
    }
    lines.insert(0, format!("sh -c {script}"));
    lines
}
