//! Folds the like warnings in another tool's file into one, since one cause is one finding.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use polc_formats::secrets;
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::Sources;

/// The label on each further entry that a finding stands for.
const LIKE: &str = "the same here";

/// Keeps the first of each kind of warning in a file, and relates the others to it. One with a fix stays by itself.
pub fn fold(diagnostics: Vec<Diagnostic>, sources: &Sources) -> Vec<Diagnostic> {
    fold_by(diagnostics, |diagnostic| diagnostic, sources)
}

/// The same for items that each have a diagnostic.
pub fn fold_by<T>(items: Vec<T>, diagnostic_of: fn(&mut T) -> &mut Diagnostic, sources: &Sources) -> Vec<T> {
    let (mut folded, mut firsts, mut is_another_tools) = (Vec::new(), HashMap::new(), HashMap::new());
    for mut item in items {
        let diagnostic = diagnostic_of(&mut item);
        let (span, file) = (diagnostic.span, sources.file(diagnostic.span.file));
        let is_foldable = !diagnostic.is_error()
            && diagnostic.fix.is_none()
            && *is_another_tools
                .entry(span.file)
                .or_insert_with(|| polc_formats::tool_format(file).is_some() || secrets::is_settings(file));
        if !is_foldable {
            folded.push(item);
            continue;
        }
        match firsts.entry((span.file, diagnostic.code, wording(&diagnostic.message))) {
            Entry::Vacant(entry) => {
                entry.insert((folded.len(), vec![span]));
                folded.push(item);
            }
            Entry::Occupied(entry) => entry.into_mut().1.push(span),
        }
    }
    for (index, mut spans) in firsts.into_values() {
        spans.dedup();
        let first = diagnostic_of(&mut folded[index]);
        first.related.extend(spans[1..].iter().map(|span| (*span, LIKE.to_owned())));
        match spans.len() - 1 {
            0 => {}
            1 => first.message += " (and 1 more entry like it)",
            others => first.message += &format!(" (and {others} more entries like it)"),
        }
    }
    folded
}

/// A message up to its list of details, without the names that it quotes.
fn wording(message: &str) -> String {
    let plain = message.replace(r"\\", "").replace("\\\"", "");
    let unquoted: String = plain.split('"').step_by(2).collect();
    let words: String = unquoted.split('`').step_by(2).collect();
    words.trim_end_matches(|c: char| !c.is_alphabetic()).split(": ,").next().unwrap_or_default().to_owned()
}
