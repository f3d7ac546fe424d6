//! Grants that denials leave nothing of. That is an error in a policy, but other tools accept such a file.

use std::collections::BTreeMap;

use polc_core::document::{Document, Loader, Location, Piece};
use polc_core::pattern::path::Anchors;
use polc_core::policy::{Effect, Pattern, Rule, Verb};
use polc_solver::{Formula, Model, Vocabulary};
use polc_syntax::source::{Authorship, FileId};

use super::layers::Layer;

/// Whether it is proved that no request of a verb gets through this target of a grant.
pub fn is_dead(model: &Model, target: &Pattern, verb: Verb) -> bool {
    let verbs = if verb == Verb::Connect { &[Verb::Http, verb][..] } else { &[verb] };
    let is_closed = |through: Formula| model.is_possible(&through, Some(target)) == Ok(false);
    verbs.iter().all(|verb| is_closed(model.through(target, *verb, Effect::Ask)))
}

/// Warns of each such entry, and keeps the checks off its statement.
pub fn report(layers: &mut [Layer], tool: &str) {
    let places: Vec<(usize, usize)> = (layers.iter_mut().enumerate())
        .flat_map(|(number, layer)| (0..layer.reader.pieces().len()).map(move |piece| (number, piece)))
        .collect();
    // Each statement's position is its place in that list.
    let copy = |(place, (layer, piece)): (usize, &(usize, usize))| match &layers[*layer].reader.pieces()[*piece] {
        Piece::Translated { statements, .. } => {
            Piece::Translated { statements: statements.clone(), origin: place..place }
        }
        Piece::Implied { statements, .. } => Piece::Implied { statements: statements.clone(), origin: place..place },
        Piece::Written(_) | Piece::Quoted { .. } => Piece::Written(0..0),
    };
    let mut whole = Whole(places.iter().enumerate().map(copy).collect());
    let Anchors { workspace, home } = layers[0].file.anchors.clone();
    let settings = BTreeMap::from([("workspace".to_owned(), workspace), ("home".to_owned(), home)]);
    let root = Location { name: String::new(), identity: String::new() };
    let Some(policy) = polc_core::resolve(&mut whole, &root, &settings).ok().and_then(|whole| whole.policy) else {
        return;
    };
    let vocabulary = Vocabulary::default();
    let model = Model::new(&policy, &vocabulary);
    let is_own_grant = |rule: &&Rule| rule.effect == Effect::Allow && rule.origin.authorship == Authorship::Translated;
    for rule in policy.rules.iter().filter(is_own_grant) {
        let verbs = || rule.selector.verbs.iter().copied();
        let parts = rule.selector.patterns.iter().flat_map(|target| verbs().map(move |verb| (target, verb)));
        let dead: Vec<bool> = parts.map(|(target, verb)| is_dead(&model, target, verb)).collect();
        if dead.contains(&true) {
            let (layer, piece) = places[rule.origin.span.range().start];
            let extent =
                if dead.contains(&false) { "a part of what this entry allows" } else { "all that this entry allows" };
            layers[layer].reader.overrule(piece, format!("a denial overrides {extent}"), tool);
        }
    }
}

struct Whole(Vec<Piece>);

impl Loader for Whole {
    fn locate(&mut self, _importer: &Location, _path: &str) -> Result<Location, String> {
        Err("a translation imports nothing".to_owned())
    }

    fn read(&mut self, _location: &Location, _file: FileId) -> Result<Document, String> {
        Ok(Document { pieces: std::mem::take(&mut self.0), ..Document::default() })
    }
}
