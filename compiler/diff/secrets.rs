//! A review is posted and passed around, so it shows no secret of another tool's settings.

use polc_lang::source::{FileId, SourceFile};

use crate::formats::{self, secrets};
use crate::loading::Ready;
use crate::review::Diff;

/// The sources that are another tool's. One whose format only `--from` tells is known by its unmodelled entries.
pub fn settings_files(side: &Ready) -> Vec<FileId> {
    let is_settings = |id: &FileId| {
        let file = side.sources.file(*id);
        side.policy.unmodelled.iter().any(|entry| entry.span.file == *id)
            || formats::detect(&format!("/{}", file.name), &file.text).tool().is_some()
    };
    side.sources.ids().filter(is_settings).collect()
}

/// `settings` are those of the old side and of the new one.
pub fn redact(diff: &mut Diff, settings: &[Vec<FileId>; 2]) {
    for (sources, ids) in diff.sources.iter_mut().zip(settings) {
        for id in ids {
            let file = &mut sources.files[id.index()];
            *file = SourceFile::new(file.name.clone(), secrets::redacted_file(&file.name, &file.text));
        }
    }
    if settings.iter().any(|ids| !ids.is_empty()) {
        redact_quotations(diff);
    }
}

/// Takes the tokens out of all that may quote a rule or a command.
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
    for finding in &mut diff.findings {
        texts.push(&mut finding.message);
        texts.extend(finding.help.iter_mut().chain(&mut finding.witness).chain(&mut finding.evidence));
        texts.extend(finding.circumstances.path.iter_mut().chain(&mut finding.circumstances.given));
        texts.extend(finding.related.iter_mut().map(|related| &mut related.message));
    }
    texts.extend(diff.graph.iter_mut().flat_map(|graph| &mut graph.nodes).map(|node| &mut node.name));
    for text in texts {
        *text = secrets::redacted(text);
    }
}
