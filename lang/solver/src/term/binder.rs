//! Quantifiers, sums and substitution, in the locally nameless representation: a variable is free, with an id, while its
//! scope is built or rewritten, and a de Bruijn index once it is bound.

use std::cell::Cell;

use super::{Domain, Features, Kinds, Map, Op, Sort, Term};

/// A free variable, and what it ranges over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binder {
    pub domain: Domain,
    pub of: Term,
    pub variable: Term,
}

impl Binder {
    pub fn new(domain: Domain, of: &Term) -> Self {
        Self { domain, of: of.clone(), variable: Term::fresh(domain.sort()) }
    }

    pub fn exists(&self, body: &Term) -> Term {
        if let (Domain::Earlier, Op::After) = (self.domain, &self.of.op) {
            let last = &self.of.args[0];
            return Self { of: last.clone(), ..self.clone() }.exists(body).or(&body.replaced(&self.variable, last));
        }
        // Miniscoping: what does not depend on the variable stays outside.
        let (inside, outside): (Vec<_>, Vec<_>) =
            body.conjuncts().iter().cloned().partition(|it| it.mentions(&self.variable));
        let quantified = match (self.domain, &inside[..]) {
            _ if body.is_false() => return body.clone(),
            (Domain::Positions, []) => self.of.is(Kinds::LIST).and(&Term::zero().below(&self.of.length())),
            _ => Term::node(Op::Exists(self.domain), [self.of.clone(), Term::all(inside).bound(&self.variable)]),
        };
        quantified.and(&Term::all(outside))
    }

    pub fn for_all(&self, body: &Term) -> Term {
        self.exists(&body.not()).not()
    }

    /// The sum of the weights of the members for which the condition holds.
    pub fn sum(&self, condition: &Term, weight: &Term) -> Term {
        if let (Domain::Earlier, Op::After) = (self.domain, &self.of.op) {
            let last = &self.of.args[0];
            let added = condition.select(weight, &Term::zero()).replaced(&self.variable, last);
            return Self { of: last.clone(), ..self.clone() }.sum(condition, weight).plus(&added);
        }
        if condition.is_false() || *weight == Term::zero() {
            return Term::zero();
        }
        let [condition, weight] = [condition, weight].map(|term| term.bound(&self.variable));
        Term::node(Op::Sum(self.domain), [self.of.clone(), condition, weight])
    }

    /// That a term is in the domain.
    pub fn contains(&self, member: &Term) -> Term {
        match self.domain {
            Domain::Earlier => member.before(&self.of),
            Domain::Positions => Term::all([
                self.of.is(Kinds::LIST),
                member.is_whole(),
                Term::zero().at_most(member),
                member.below(&self.of.length()),
            ]),
            Domain::Keys => self.of.has(member),
            Domain::Related(relation) => self.of.related(relation, member),
        }
    }
}

impl Term {
    pub(crate) fn fresh(sort: Sort) -> Self {
        thread_local! {
            static NEXT: Cell<u32> = const { Cell::new(0) };
        }
        Self::node(Op::Free(NEXT.replace(NEXT.get().wrapping_add(1)), sort), [])
    }

    /// Whether a free variable occurs in it.
    pub(crate) fn mentions(&self, variable: &Self) -> bool {
        variable.free.iter().any(|id| self.free.binary_search(id).is_ok())
    }

    /// That some member of a domain satisfies a formula.
    pub(crate) fn some(domain: Domain, of: &Self, body: impl FnOnce(&Self) -> Self) -> Self {
        let binder = Binder::new(domain, of);
        binder.exists(&body(&binder.variable))
    }

    /// A quantifier or a sum with a free variable in the place of its own, and the operands in its scope.
    pub(crate) fn opened(&self) -> Option<(Binder, Vec<Self>)> {
        let binder = Binder::new(self.op.domain()?, &self.args[0]);
        let scope = self.args[1..].iter().map(|body| body.instantiated(&binder.variable)).collect();
        Some((binder, scope))
    }

    /// The body of a binder that is in no other, at one member.
    pub(crate) fn instantiated(&self, member: &Self) -> Self {
        self.substituted(0, &mut Map::default(), &|term, depth| match term.op {
            _ if term.loose <= depth => Some(term.clone()),
            Op::Variable(..) => Some(member.clone()),
            _ => None,
        })
    }

    fn bound(&self, variable: &Self) -> Self {
        self.substituted(0, &mut Map::default(), &|term, depth| match term == variable {
            true => Some(Self::node(Op::Variable(depth, variable.sort), [])),
            false => (!term.mentions(variable)).then(|| term.clone()),
        })
    }

    fn substituted(
        &self,
        depth: u32,
        done: &mut Map<(Self, u32), Self>,
        replace: &impl Fn(&Self, u32) -> Option<Self>,
    ) -> Self {
        if let Some(replaced) = replace(self, depth).or_else(|| done.get(&(self.clone(), depth)).cloned()) {
            return replaced;
        }
        let each = |(at, arg): (usize, &Self)| arg.substituted(depth + u32::from(self.op.binds_in(at)), done, replace);
        let term = Self::apply(&self.op, &Vec::from_iter(self.args.iter().enumerate().map(each)));
        done.insert((self.clone(), depth), term.clone());
        term
    }

    /// With another term in the place of a free variable.
    pub(crate) fn replaced(&self, variable: &Self, by: &Self) -> Self {
        self.substituted(0, &mut Map::default(), &|term, _| match term == variable {
            true => Some(by.clone()),
            false => (!term.mentions(variable)).then(|| term.clone()),
        })
    }

    /// What it says of the request being decided, said of another event or of the moment after one.
    pub(crate) fn at(&self, event: &Self) -> Self {
        let moved = |term: &Self| match term.op {
            Op::This => Some(event.clone()),
            _ => (!term.has_feature(Features::THIS)).then(|| term.clone()),
        };
        match event.op {
            Op::After => self.rewritten_in_scopes(&mut |term| moved(term)),
            _ => self.substituted(0, &mut Map::default(), &|term, _| moved(term)),
        }
    }

    /// Top-down rewriting. A term for which there is no replacement is rebuilt from its rewritten operands. `replace`
    /// sees de Bruijn indices, so it must not put what it is given under a binder.
    pub(crate) fn rewritten(&self, replace: &mut dyn FnMut(&Self) -> Option<Self>) -> Self {
        self.rewritten_with(&mut Map::default(), replace)
    }

    pub(crate) fn rewritten_with(
        &self,
        done: &mut Map<Self, Self>,
        replace: &mut dyn FnMut(&Self) -> Option<Self>,
    ) -> Self {
        if let Some(replaced) = done.get(self).cloned().or_else(|| replace(self)) {
            return replaced;
        }
        let args = Vec::from_iter(self.args.iter().map(|arg| arg.rewritten_with(done, replace)));
        let term = if *args == *self.args { self.clone() } else { Self::apply(&self.op, &args) };
        done.insert(self.clone(), term.clone());
        term
    }

    /// The same, but each binder is opened and closed again. It costs far more.
    pub(crate) fn rewritten_in_scopes(&self, replace: &mut dyn FnMut(&Self) -> Option<Self>) -> Self {
        self.reopened(&mut Map::default(), replace)
    }

    fn reopened(&self, done: &mut Map<Self, Self>, replace: &mut dyn FnMut(&Self) -> Option<Self>) -> Self {
        if let Some(replaced) = done.get(self).cloned().or_else(|| replace(self)) {
            return replaced;
        }
        let mut each = |terms: &[Self]| Vec::from_iter(terms.iter().map(|term| term.reopened(done, replace)));
        let term = match self.opened() {
            None => Self::apply(&self.op, &each(&self.args)),
            Some((binder, scope)) => {
                let binder = Binder { of: each(&self.args[..1]).swap_remove(0), ..binder };
                match &each(&scope)[..] {
                    [condition, weight] => binder.sum(condition, weight),
                    body => binder.exists(&body[0]),
                }
            }
        };
        done.insert(self.clone(), term.clone());
        term
    }

    /// That some row of this table has a key and a value that pass a test.
    pub(crate) fn some_row(&self, test: impl Fn(&Self, &Self) -> Self) -> Self {
        self.rewritten(&mut |term| match term.op {
            Op::Row => Some(test(&term.args[0], &term.args[1])),
            _ => (!term.has_feature(Features::ROW)).then(|| term.clone()),
        })
    }
}
