//! Counterexample-guided refinement, for searches among many patterns that no prefix rules out.
//!
//! A restriction sees through wrappers and options, so no prefix rules its pattern out, and the product of dozens of
//! them has too many states. So has that of globs such as `**/*secret*`. So a search starts with the few patterns that must match, and adds a constraint only when
//! the current candidate violates it.

use foldhash::HashMap;

use super::search::{Formula, Found, Search, Strategy};
use super::{Atom, Field, Set};
use crate::logic::Logic;

/// This many such patterns can be walked at once.
const FEW: usize = 6;

impl Search<'_> {
    /// Like [`Search::solve`], but with many patterns the member that it finds need not be the shortest.
    pub(super) fn refine(&mut self, formula: &Formula) -> Found {
        if self.intricate_patterns_in(formula) <= FEW {
            return self.solve(formula);
        }
        // A few grants start with plain text, which keeps the walk of every restriction short.
        let is_atom = |part: &Formula| matches!(part, Logic::Atom(_));
        let is_few =
            |part: &Formula| matches!(part, Logic::Any(parts) if parts.len() <= FEW && parts.iter().all(is_atom));
        let (mut kept, mut pending): (Vec<_>, Vec<_>) = conjuncts(formula)
            .into_iter()
            .partition(|part| is_atom(part) || is_few(part) || self.intricate_patterns_in(part) == 0);
        let size = formula.atoms().len();
        loop {
            self.spend(size)?;
            let Some(point) = self.solve(&Formula::all(kept.clone()))? else { return Ok(None) };
            let mut known = HashMap::default();
            let mut decides = |atom: &usize| *known.entry(*atom).or_insert_with(|| point.decides(&self.atoms[*atom]));
            let verdicts = pending.iter().map(|part| part.assume(&mut decides).constant()).enumerate();
            let unmet = verdicts.filter(|(_, verdict)| *verdict != Some(true));
            let Some((index, _)) =
                unmet.min_by_key(|(index, verdict)| (verdict.is_none(), pending[*index].atoms().len()))
            else {
                return Ok(Some(point));
            };
            let unmet = pending.remove(index);
            if self.intricate_patterns_in(&unmet) <= FEW {
                kept.push(unmet);
                continue;
            }
            let rest = Formula::all(kept.into_iter().chain(pending));
            for ruled_out in flattened(&unmet.negated()) {
                if let Some(point) = self.refine(&rest.without(&ruled_out))? {
                    return Ok(Some(point));
                }
            }
            return Ok(None);
        }
    }

    fn intricate_patterns_in(&self, formula: &Formula) -> usize {
        let is_intricate = |atom: &Atom| match self.strategy {
            Strategy::RefineAll => matches!(atom.set, Set::Texts(_)),
            _ => atom.field.domain() == Field::Command,
        };
        formula.atoms().into_iter().filter(|atom| is_intricate(&self.atoms[**atom])).count()
    }
}

/// The conjuncts of a formula, with nested conjunctions flattened.
fn flattened(formula: &Formula) -> Vec<Formula> {
    match formula {
        Logic::All(parts) => parts.iter().flat_map(flattened).collect(),
        Logic::Not(inner) if let Logic::Any(parts) = &**inner => {
            parts.iter().flat_map(|part| flattened(&part.negated())).collect()
        }
        _ => vec![formula.clone()],
    }
}

/// The conjuncts, each simplified by the others. This cancels the restrictions that both sides of a comparison have.
fn conjuncts(formula: &Formula) -> Vec<Formula> {
    let mut parts = flattened(formula);
    loop {
        let mut known = HashMap::default();
        for part in &parts {
            let (subject, truth) = if let Logic::Not(inner) = part { (&**inner, false) } else { (part, true) };
            if known.insert(subject, truth) == Some(!truth) {
                return vec![Formula::FALSE];
            }
        }
        let simpler = |part: &Formula| match part {
            Logic::Not(inner) => within(inner, &known).negated(),
            _ => within(part, &known),
        };
        let next = flattened(&Formula::all(parts.iter().map(simpler)));
        if next == parts {
            return parts;
        }
        parts = next;
    }
}

/// The formula with each proper subformula whose value is known replaced by that value.
fn within(formula: &Formula, known: &HashMap<&Formula, bool>) -> Formula {
    let part = |part: &Formula| known.get(part).map_or_else(|| within(part, known), |truth| Logic::Const(*truth));
    match formula {
        Logic::Const(_) | Logic::Atom(_) => formula.clone(),
        Logic::Not(inner) => part(inner).negated(),
        Logic::All(parts) => Formula::all(parts.iter().map(part)),
        Logic::Any(parts) => Formula::any(parts.iter().map(part)),
    }
}
