//! Reads another tool's files, and finds the grants in them that denials override. Such a grant is an error in a
//! policy, but the other tools accept it, so here it gets a warning and no check reports it.

use std::collections::BTreeMap;

use polc_core::document::{Document, Loader, LoaderError, Location, NoSuchFile, Piece};
use polc_core::pattern::path::Anchors;
use polc_core::policy::{Effect, Pattern, Policy, Rule, Verb};
use polc_formats::layers::File;
use polc_formats::{Overridden, Translation};
use polc_solver::{Formula, Model};
use polc_syntax::source::{Authorship, FileId, Span};

/// The document of a file in any format, read by itself.
pub fn read(file: File, id: FileId) -> Document {
    read_layer(&[&file], 0, id)
}

/// The document of `files[own]`, as its tool would merge it with the others. See [`polc_formats::translate`].
pub fn read_layer(files: &[&File], own: usize, id: FileId) -> Document {
    let mut translations = polc_formats::translate(files, id);
    let tool = files[own].format.tool();
    let overridden = tool.map(|_| overridden_grants(&translations, own, &files[0].anchors)).unwrap_or_default();
    let mut translation = translations.swap_remove(own);
    for (index, extent) in overridden {
        let (Piece::Generated { origin, authorship, .. }, Some(tool)) = (&mut translation.document.pieces[index], tool)
        else {
            continue;
        };
        *authorship = Authorship::Implied;
        let span = Span::new(id, origin.clone());
        if !files[own].format.has_ordered_rules() {
            translation.warn_of_overridden(span, extent, tool);
        }
    }
    translation.document
}

/// Whether it is proved that no request of a verb gets through this pattern of a grant.
pub fn is_dead(model: &Model, pattern: &Pattern, verb: Verb) -> bool {
    let verbs = if verb == Verb::Connect { &[Verb::Http, verb][..] } else { &[verb] };
    let is_closed = |through: Formula| model.is_possible(&through, Some(pattern)) == Ok(false);
    verbs.iter().all(|verb| is_closed(model.through(pattern, *verb, Effect::Ask)))
}

/// The index of each piece of `translations[own]` that is a grant with a dead part, and how much of it is dead.
fn overridden_grants(translations: &[Translation], own: usize, anchors: &Anchors) -> Vec<(usize, Overridden)> {
    let Some(policy) = merged_policy(translations, anchors) else { return Vec::new() };
    let start = translations[..own].iter().map(|translation| translation.document.pieces.len()).sum::<usize>();
    let own_pieces = start..start + translations[own].document.pieces.len();
    let model = Model::new(&policy);
    let is_grant = |rule: &&Rule| rule.effect == Effect::Allow && rule.origin.authorship == Authorship::Translated;
    let mut overridden = Vec::new();
    for rule in policy.rules.iter().filter(is_grant) {
        let index = rule.origin.span.range().start;
        if !own_pieces.contains(&index) {
            continue;
        }
        let verbs = || rule.selector.verbs.iter().copied();
        let parts = rule.selector.patterns.iter().flat_map(|pattern| verbs().map(move |verb| (pattern, verb)));
        let dead: Vec<bool> = parts.map(|(pattern, verb)| is_dead(&model, pattern, verb)).collect();
        if dead.contains(&true) {
            overridden.push((index - start, if dead.contains(&false) { Overridden::Part } else { Overridden::Whole }));
        }
    }
    overridden
}

/// The statements of all the layers as one policy. A statement's span starts at the index of its piece among all pieces.
/// `None` if they have errors, which resolving the real files reports.
fn merged_policy(translations: &[Translation], anchors: &Anchors) -> Option<Policy> {
    let mut pieces = Vec::new();
    for (index, piece) in translations.iter().flat_map(|translation| &translation.document.pieces).enumerate() {
        if let Piece::Generated { statement, authorship, .. } = piece {
            pieces.push(Piece::Generated {
                statement: statement.clone(),
                origin: index..index,
                authorship: *authorship,
            });
        }
    }
    let Anchors { workspace, home } = anchors.clone();
    let settings = BTreeMap::from([("workspace".to_owned(), workspace), ("home".to_owned(), home)]);
    let root = Location { name: String::new(), identity: String::new() };
    polc_core::resolve(&mut Pieces(pieces), &root, &settings).ok()?.policy
}

/// Serves one document, which imports nothing.
struct Pieces(Vec<Piece>);

impl Loader for Pieces {
    fn locate(&mut self, _importer: &Location, _path: &str) -> Result<Location, LoaderError> {
        Err(NoSuchFile.into())
    }

    fn read(&mut self, _location: &Location, _file: FileId) -> Result<Document, LoaderError> {
        Ok(Document { pieces: std::mem::take(&mut self.0), ..Document::default() })
    }
}
