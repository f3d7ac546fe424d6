use std::collections::BTreeMap;

use clap::Args;
use polc_core::document::Piece;
use polc_core::policy::Policy;
use polc_core::policy::ScopeNames;
use polc_formats::Format;
use polc_solver::{Formula, Model, SearchResult, Vocabulary};
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text::{self, quote};

use super::FINE;
use crate::arguments::Input;
use crate::disk::policies::{self, Disk};
use crate::report::import::Import;
use crate::{layering, loading, report};

/// Print another format's file as a policy with the same answers
#[derive(Args)]
#[command(after_help = "Example:\n  polc import .claude/settings.json --layer ~/.claude/settings.json >policy.pol")]
pub struct ImportFile {
    /// A file in any supported format
    pub file: String,

    #[command(flatten)]
    pub input: Input,
}

pub struct Translation {
    pub text: String,
    losses: Vec<String>,
}

impl Translation {
    pub fn report_losses(&self) {
        self.losses.iter().for_each(|loss| report::note(&format!("not carried over: {loss}\n")));
    }
}

impl ImportFile {
    pub fn run(self) -> Result<u8, String> {
        let translation = self.translate()?;
        report::result(&translation.text)?;
        translation.report_losses();
        Ok(FINE)
    }

    pub fn translate(&self) -> Result<Translation, String> {
        let ready = loading::load(&self.file, &self.input)?.ready(&ScopeNames::default())?;
        let sources = &ready.sources;
        if sources.file(FileId::ROOT).name != self.file {
            return Err(format!("{} was built from a policy; import that one", quote(&self.file)));
        }
        let files = layering::layers(sources);
        let written: Vec<String> = files.iter().flat_map(|file| self.written_in(sources, *file)).collect();
        let vocabulary = Vocabulary::default();
        let model = Model::new(&ready.policy, &vocabulary);
        let mut import = Import::of(&model, sources, &files, &written);

        let result = self.read_back(&import.text())?;
        if import.is_rewritten {
            import.losses.extend(differences(&model, &Model::new(&result, &vocabulary), sources));
        }
        Ok(Translation { text: import.text(), losses: import.losses })
    }

    /// The statements that a file has in the language already, with their comments and tests.
    fn written_in(&self, sources: &Sources, file: FileId) -> Vec<String> {
        let source = sources.file(file);
        let document = policies::document(&source.name, source.text.as_bytes(), self.input.from, file);
        let text = |piece: &Piece| match piece {
            Piece::Written(range) => {
                let before = &document.text[..range.start];
                let indent = &before[before.trim_end_matches(' ').len()..];
                Some(unindented(&document.text[range.clone()], indent))
            }
            Piece::Quoted { statements, .. } => Some(unindented(statements, "")),
            Piece::Translated { .. } | Piece::Implied { .. } => None,
        };
        document.pieces.iter().filter_map(text).filter(|text| !text.is_empty()).collect()
    }

    /// Resolves the result as if it stood where the file does, so that nothing broken is printed.
    fn read_back(&self, text: &str) -> Result<Policy, String> {
        let mut root = policies::root_location(&self.file)?;
        root.identity += ".imported";
        let mut disk = Disk { root: Some(text.into()), root_format: Some(Format::Pol) };
        let settings: BTreeMap<String, String> = self.input.set.iter().cloned().collect();
        let resolution = polc_core::resolve(&mut disk, &root, &settings)?;
        let error = resolution.diagnostics.iter().find(|diagnostic| diagnostic.is_error());
        let why = error.map(|error| error.message.clone()).unwrap_or_default();
        resolution.policy.ok_or_else(|| format!("{} cannot be written as one policy: {why}", quote(&self.file)))
    }
}

/// Also without the `version`, which the result has once.
fn unindented(text: &str, indent: &str) -> String {
    let lines = text.lines().map(|line| line.strip_prefix(indent).unwrap_or(line));
    let lines: Vec<&str> = lines.map(|line| line.strip_prefix("version 1").map_or(line, str::trim_start)).collect();
    lines.join("\n").trim().to_owned()
}

fn differences(original: &Model, result: &Model, sources: &Sources) -> Vec<String> {
    let lost = original.beyond(result, &Formula::TRUE).into_iter().map(|excess| {
        let example = match &excess.outcome {
            SearchResult::Found(witness) => format!(", such as {}", text::visible(&witness.request.to_string())),
            SearchResult::None | SearchResult::Unproved(_) => String::new(),
        };
        format!(
            "{}: a restriction for some programs now holds for all, and takes requests from this grant{example} (the \
             tool allows more)",
            sources.location(excess.grant.origin.span)
        )
    });
    let mut seen = std::collections::HashSet::new();
    lost.filter(|loss| seen.insert(loss.split(", such as").next().map(str::to_owned))).collect()
}
