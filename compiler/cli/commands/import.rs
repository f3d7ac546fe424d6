//! `polc import`.

use std::collections::{BTreeMap, HashSet};

use clap::Args;
use polc_core::policy::{Policy, ScopeNames};
use polc_formats::Format;
use polc_solver::{Formula, Model, SearchResult};
use polc_syntax::source::{FileId, Sources};
use polc_syntax::text::{self, quote};

use super::exit::SUCCESS;
use crate::arguments::LoadArgs;
use crate::disk::policies::{self, Disk};
use crate::error::Result;
use crate::report::import::Import;
use crate::{layering, loading, report};

#[derive(Debug, thiserror::Error)]
enum ImportError {
    #[error("{} was built from a policy; import that one", quote(.file))]
    Bundle { file: String },
    #[error("{} cannot be written as one policy: {}", quote(.file), .error.as_ref().map_or("", |error| &error.message))]
    InvalidResult { file: String, error: Option<Box<polc_syntax::diagnostic::Diagnostic>> },
}

/// Print another format's file as a policy with the same answers
#[derive(Args)]
#[command(after_help = "Example:\n  polc import .claude/settings.json --layer ~/.claude/settings.json >policy.pol")]
pub struct ImportFile {
    /// A file in any supported format
    pub file: String,

    #[command(flatten)]
    pub input: LoadArgs,
}

pub struct Translation {
    pub text: String,
    losses: Vec<String>,
}

impl Translation {
    pub fn report_losses(&self) {
        for loss in &self.losses {
            report::note(&format!("not carried over: {loss}\n"));
        }
    }
}

impl ImportFile {
    pub fn run(self) -> Result<u8> {
        let translation = self.translate()?;
        report::result(&translation.text)?;
        translation.report_losses();
        Ok(SUCCESS)
    }

    pub fn translate(&self) -> Result<Translation> {
        let original = loading::load(&self.file, &self.input)?.into_scoped(&ScopeNames::default())?;
        let sources = &original.sources;
        if sources.file(FileId::ROOT).name != self.file {
            return Err(ImportError::Bundle { file: self.file.clone() }.into());
        }
        let documents = layering::documents(sources, self.input.from, &original.policy.anchors)?;
        let model = Model::new(&original.policy);
        let mut import = Import::of(&model, sources, &documents)?;

        let result = self.read_back(&import.text())?;
        if import.is_rewritten {
            import.losses.extend(narrowed_grants(&model, &Model::new(&result), sources));
        }
        Ok(Translation { text: import.text(), losses: import.losses })
    }

    /// Resolves the result as if it stood where the file does, so that nothing broken is printed.
    fn read_back(&self, text: &str) -> Result<Policy> {
        let mut root = policies::root_location(&self.file)?;
        root.identity += ".imported";
        let mut disk = Disk { root: Some(text.into()), root_format: Some(Format::Pol) };
        let settings: BTreeMap<String, String> = self.input.set.iter().cloned().collect();
        let resolution = polc_core::resolve(&mut disk, &root, &settings)?;
        let error = resolution.diagnostics.into_iter().find(|diagnostic| diagnostic.is_error()).map(Box::new);
        resolution.policy.ok_or_else(|| ImportError::InvalidResult { file: self.file.clone(), error }.into())
    }
}

/// A sentence for each line whose grant lets fewer requests through in the result than in the original.
fn narrowed_grants(original: &Model, result: &Model, sources: &Sources) -> Vec<String> {
    let (mut losses, mut seen) = (Vec::new(), HashSet::new());
    for excess in original.beyond(result, &Formula::TRUE) {
        let location = sources.location(excess.grant.origin.span);
        let example = match &excess.outcome {
            SearchResult::Found(witness) => format!(", such as {}", text::visible(&witness.request.to_string())),
            SearchResult::None | SearchResult::Unproved(_) => String::new(),
        };
        if seen.insert((location.clone(), example.is_empty())) {
            losses.push(format!(
                "{location}: a restriction for some programs now holds for all, and takes requests from this \
                 grant{example} (the tool allows more)"
            ));
        }
    }
    losses
}
