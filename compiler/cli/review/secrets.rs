//! Takes the secrets of other tools' settings out of a review, which is posted and passed around.

use polc_core::ScopedPolicy;
use polc_formats::secrets;
use polc_syntax::source::{FileId, SourceFile};

use super::reviewed::Diff;

/// The sources that are another tool's.
pub fn settings_files(side: &ScopedPolicy) -> Vec<FileId> {
    let is_settings = |id: &FileId| {
        side.policy.unmodelled.iter().any(|entry| entry.span.file == *id)
            || secrets::is_settings(side.sources.file(*id))
    };
    side.sources.ids().filter(is_settings).collect()
}

/// `settings` are those of the old side and of the new one.
pub fn redact(diff: &mut Diff, settings: &[Vec<FileId>; 2]) {
    for (sources, ids) in diff.sources.iter_mut().zip(settings) {
        for id in ids {
            let file = &mut sources.files[id.index()];
            *file = SourceFile::new(file.name.clone(), secrets::redacted_file(file));
        }
    }
    if settings.iter().any(|ids| !ids.is_empty()) {
        redact_quotations(diff);
    }
}

/// Takes the tokens out of all that may quote a rule or a command. The findings are redacted already.
fn redact_quotations(diff: &mut Diff) {
    let mut texts: Vec<&mut String> = Vec::new();
    for change in &mut diff.changes {
        texts.extend([&mut change.summary, &mut change.subject]);
        texts.extend(change.witness.iter_mut().chain(&mut change.given));
        for line in &mut change.rules {
            texts.push(&mut line.text);
            texts.extend(&mut line.because);
        }
    }
    texts.extend(diff.graph.iter_mut().flat_map(|graph| &mut graph.nodes).map(|node| &mut node.name));
    for text in texts {
        *text = secrets::redacted(text);
    }
}
