//! A taint analysis: whether the text in a variable is the policy's own, comes from outside, or is partly each.

use std::collections::HashMap;

use crate::policy::{
    Clause, Escapes, Expr, Literal, LiteralKind, Provenance, Relation, RelationId, RelationRef, Relations, Variable,
};

/// Nested alternatives are revisited until nothing changes, which could take exponential time.
const MOST_VISITS: usize = 2_000_000;

/// By variable or by column. `None` where nothing is known yet.
pub type Origins = Vec<Option<Provenance>>;

/// What is known of the variables within one conjunction.
pub struct Scope {
    pub origins: Origins,
    /// For each variable, the index of the literal that gives it its origin. `None` if the origin comes from outside.
    pub binders: Vec<Option<usize>>,
}

pub(crate) struct Analysis<'r> {
    pub relations: &'r Relations,
    /// The origins of a relation's columns, given those of its inputs.
    columns: HashMap<(RelationId, Origins), Origins>,
    visits: usize,
}

fn join(a: Provenance, b: Provenance) -> Provenance {
    if a == b { a } else { Provenance::Mixed }
}

fn of_constant(escapes: &Escapes) -> Provenance {
    if escapes.is_none() { Provenance::Policy } else { Provenance::Mixed }
}

pub(crate) fn of_expression(expr: &Expr, origins: &Origins, escapes: &Escapes) -> Option<Provenance> {
    match expr {
        Expr::Constant(_) => Some(of_constant(escapes)),
        Expr::Variable(variable) => origins[*variable],
        Expr::Input(_) => Some(Provenance::Outside),
        Expr::Index(base, _) => of_expression(base, origins, escapes.part(0)),
        _ => {
            let operands = expr.operands().into_iter().enumerate();
            let operands = operands.map(|(index, operand)| of_expression(operand, origins, escapes.part(index)));
            operands.collect::<Option<Vec<_>>>()?.into_iter().reduce(join)
        }
    }
}

/// The origins of a clause's variables when it is called with inputs of these origins.
pub(crate) fn on_entry(clause: &Clause, inputs: &Origins) -> Origins {
    let mut origins = vec![None; clause.body.variable_count];
    for (column, origin) in clause.head.iter().zip(inputs) {
        if let Expr::Variable(variable) = column {
            origins[*variable] = origins[*variable].max(*origin);
        }
    }
    origins
}

impl<'r> Analysis<'r> {
    pub fn new(relations: &'r Relations) -> Self {
        Self { relations, columns: HashMap::new(), visits: 0 }
    }

    /// Counts work, and returns whether the work is still within the limit.
    pub fn visit(&mut self, literals: usize) -> bool {
        self.visits += literals;
        self.visits < MOST_VISITS
    }

    /// A variable that several literals bind has one value, so it takes the origin that is most the policy's.
    pub fn scope(&mut self, literals: &[Literal], outside: &Origins) -> Scope {
        let mut scope = Scope { origins: outside.clone(), binders: vec![None; outside.len()] };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) && self.visit(literals.len()) {
            for (index, literal) in literals.iter().enumerate() {
                for (variable, origin) in self.offers(literal, index, &scope) {
                    if origin > scope.origins[variable] {
                        (scope.origins[variable], scope.binders[variable]) = (origin, Some(index));
                        has_changed = true;
                    }
                }
            }
        }
        scope
    }

    /// The origins that a literal gives its variables.
    fn offers(&mut self, literal: &Literal, index: usize, scope: &Scope) -> Vec<(Variable, Option<Provenance>)> {
        let escapes = &literal.escapes;
        let assigned = |target: &Expr, source: &Expr, side: usize| {
            Some((target.as_variable()?, of_expression(source, &scope.origins, escapes.part(side))))
        };
        match &literal.kind {
            LiteralKind::Bind(left, right) => {
                assigned(left, right, 1).into_iter().chain(assigned(right, left, 0)).collect()
            }
            LiteralKind::In(item, list) => Vec::from_iter(assigned(item, list, 1)),
            LiteralKind::Relation(RelationRef::Builtin(_), _) => {
                literal.variables().into_iter().map(|variable| (variable, Some(Provenance::Outside))).collect()
            }
            LiteralKind::Relation(RelationRef::Defined(relation), arguments) => {
                let Some(inputs) = self.inputs(*relation, arguments, index, scope, escapes) else { return Vec::new() };
                let columns = arguments.iter().zip(self.columns(*relation, &inputs)).zip(&inputs);
                let outputs = columns.filter(|(_, input)| input.is_none());
                outputs.filter_map(|((argument, origin), _)| Some((argument.as_variable()?, origin))).collect()
            }
            LiteralKind::Any { alternatives, variables } => {
                let scopes: Vec<Scope> = alternatives.iter().map(|it| self.scope(it, &scope.origins)).collect();
                let in_all = |variable: Variable| {
                    scopes.iter().map(|it| it.origins[variable]).collect::<Option<Vec<_>>>()?.into_iter().reduce(join)
                };
                variables.iter().map(|variable| (*variable, in_all(*variable))).collect()
            }
            LiteralKind::Aggregate(aggregate) => {
                let inner = self.scope(&aggregate.body, &scope.origins).origins;
                let value = aggregate
                    .value
                    .as_ref()
                    .map_or(Some(Provenance::Outside), |it| of_expression(it, &inner, escapes.part(0)));
                let listed = aggregate.groups.iter().filter(|group| !aggregate.needs.contains(group));
                listed.map(|group| (*group, inner[*group])).chain([(aggregate.result, value)]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The origins of the input columns of the call at this index, once they are all known.
    pub fn inputs(
        &self,
        relation: RelationId,
        arguments: &[Expr],
        index: usize,
        scope: &Scope,
        escapes: &Escapes,
    ) -> Option<Origins> {
        self.relations[relation].modes.iter().find_map(|mode| {
            let mut inputs = vec![None; arguments.len()];
            for column in mode {
                let argument = &arguments[*column];
                if argument.as_variable().is_some_and(|variable| scope.binders[variable] == Some(index)) {
                    return None;
                }
                inputs[*column] = Some(of_expression(argument, &scope.origins, escapes.part(*column))?);
            }
            Some(inputs)
        })
    }

    /// The least fixed point over the relation's cycle, if it has one.
    fn columns(&mut self, relation: RelationId, inputs: &Origins) -> Origins {
        let key = (relation, inputs.clone());
        if let Some(known) = self.columns.get(&key) {
            return known.clone();
        }
        let relations = self.relations;
        let cycle = &relations[relation].cycle;
        let unknown =
            |member: &RelationId| vec![None; relations[*member].clauses.first().map_or(0, |it| it.head.len())];
        let members: Vec<(RelationId, Origins)> =
            if cycle.is_empty() { vec![key.clone()] } else { cycle.iter().map(|it| (*it, unknown(it))).collect() };
        self.columns.extend(members.iter().map(|member| (member.clone(), vec![None; member.1.len()])));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for member in &members {
                let mut columns = self.columns[member].clone();
                self.add_rows(&relations[member.0], &member.1, &mut columns);
                has_changed |=
                    self.columns.insert(member.clone(), columns.clone()) != Some(columns) && !cycle.is_empty();
            }
        }
        self.columns.get(&key).cloned().unwrap_or_default()
    }

    fn add_rows(&mut self, relation: &Relation, inputs: &Origins, columns: &mut Origins) {
        let mut add = |column: usize, origin: Option<Provenance>| {
            if let Some(origin) = origin.or(relation.cycle.is_empty().then_some(Provenance::Outside)) {
                columns[column] = Some(columns[column].map_or(origin, |known| join(known, origin)));
            }
        };
        let facts = relation.facts.iter().enumerate();
        for (row, fact) in facts.take(if relation.fact_escapes.is_none() { 1 } else { usize::MAX }) {
            for column in 0..fact.len() {
                add(column, Some(of_constant(relation.fact_escapes.part(row).part(column))));
            }
        }
        for (row, clause) in relation.clauses.iter().enumerate() {
            let scope = self.scope(&clause.body.literals, &on_entry(clause, inputs));
            for (column, term) in clause.head.iter().enumerate() {
                add(column, of_expression(term, &scope.origins, relation.head_escapes.part(row).part(column)));
            }
        }
    }
}
