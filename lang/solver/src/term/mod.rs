//! Hash-consed terms of first-order logic over values, linear arithmetic and the events of a session.
//!
//! Every function is total: where the policy language would give an error, as for a missing field, the value is
//! unspecified, and the encoding tests for that case first. The constructors simplify and normalise, so equal terms are
//! one allocation.

mod arithmetic;
mod binder;
mod boolean;
mod operator;
mod text;
mod value;

use std::cell::RefCell;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

pub(crate) use self::binder::Binder;
pub(crate) use self::operator::{
    Attribute, Domain, EventType, Features, Kinds, Op, Optionals, Reading, Relation, Sort, Test,
};

/// With a fixed seed, so that the order of iteration, and with it each answer, is the same in every run.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, FixedState>;
pub(crate) type Set<T> = std::collections::HashSet<T, FixedState>;

#[derive(Clone)]
pub struct Term(Rc<Node>);

pub struct Node {
    pub(crate) op: Op,
    pub(crate) args: Box<[Term]>,
    pub(crate) sort: Sort,
    /// The kinds that an item of this list, or of a list within it, can have.
    item_kinds: Kinds,
    pub(crate) features: Features,
    /// How many nodes it has when written out, up to the type's maximum.
    pub(crate) size: u32,
    /// The greatest generation among its Skolem constants.
    pub(crate) generation: u16,
    /// How many enclosing binders its de Bruijn indices reach.
    pub(crate) loose: u32,
    /// The ids of its free variables, in order.
    free: Box<[u32]>,
    hash: u64,
}

#[derive(Default)]
struct Interner {
    terms: HashTable<Term>,
    /// The size at which the terms that nothing else holds are dropped.
    collect_at: usize,
}

thread_local! {
    static TERMS: RefCell<Interner> = RefCell::default();
}

impl Interner {
    fn intern(&mut self, op: Op, args: &[Term]) -> Term {
        let hash = FixedState::default().hash_one((&op, args));
        if let Some(known) = self.terms.find(hash, |it| it.hash == hash && *it.args == *args && it.op == op) {
            return known.clone();
        }
        if self.terms.len() >= self.collect_at {
            self.terms.retain(|term| Rc::strong_count(&term.0) > 1);
            self.collect_at = (2 * self.terms.len()).max(1 << 14);
        }
        let term = Term(Rc::new(Node::new(op, args.into(), hash)));
        self.terms.insert_unique(hash, term.clone(), |it| it.hash);
        term
    }
}

impl Node {
    fn new(op: Op, args: Box<[Term]>, hash: u64) -> Self {
        let mut free: Vec<u32> = args.iter().flat_map(|arg| arg.free.iter().copied()).collect();
        let (mut loose, mut generation) = (0, 0);
        match op {
            Op::Free(id, _) => free.push(id),
            Op::Variable(index, _) => loose = index + 1,
            Op::Skolem { generation: own, .. } => generation = own,
            _ => {}
        }
        free.sort_unstable();
        free.dedup();
        for (position, arg) in args.iter().enumerate() {
            loose = loose.max(arg.loose.saturating_sub(op.binds_in(position).into()));
            generation = generation.max(arg.generation);
        }
        let size = args.iter().fold(1, |size: u32, arg| size.saturating_add(arg.size));
        let (sort, item_kinds) = op.sort(&args);
        let features = op.features(&args);
        Self { op, args, sort, item_kinds, features, size, generation, loose, free: free.into(), hash }
    }
}

impl Term {
    /// The node as it is given, with no simplification.
    fn node(op: Op, args: impl AsRef<[Term]>) -> Self {
        TERMS.with_borrow_mut(|terms| terms.intern(op, args.as_ref()))
    }

    /// An application of any operator, simplified by its constructor.
    pub(crate) fn apply(op: &Op, args: &[Term]) -> Self {
        match (op, args) {
            (Op::Not, [inner]) => inner.not(),
            (Op::And, _) => Self::all(args.iter().cloned()),
            (Op::Is(kinds), [value]) => value.is(*kinds),
            (Op::SameKind, [a, b]) => a.has_kind_of(b),
            (Op::Equal, [a, b]) => a.equals(b),
            (Op::Before, [a, b]) => a.before(b),
            (Op::Has, [object, key]) => object.has(key),
            (Op::In(region), [subject]) => subject.in_region(region),
            (Op::OperandIn(reading, region), [text]) => text.operand_in(reading, region),
            (Op::Bound { limit, is_strict }, [form]) => form.minus(&Self::real(limit.clone())).is_negative(*is_strict),
            (Op::Whole, [real]) => real.is_whole(),
            (Op::Test(test), _) => Self::test(test, args),
            (Op::Linear(coefficients, constant), _) => {
                Self::linear(coefficients.iter().cloned().zip(args.iter().cloned()), constant.clone())
            }
            (Op::Magnitude, [value]) => value.magnitude(),
            (Op::Length, [value]) => value.length(),
            (Op::If, [choice, then, otherwise]) => choice.select(then, otherwise),
            (Op::Product, [a, b]) => a.times(b),
            (Op::Quotient, [a, b]) => a.divided_by(b),
            (Op::Quantity(kind), [real]) => real.as_quantity(*kind),
            (Op::List, _) => Self::list(args.to_vec()),
            (Op::Field, [object, key]) => object.field(key),
            (Op::Item, [list, index]) => list.item(index),
            (Op::Attribute(attribute), [event]) => event.attribute(*attribute),
            (Op::Concat, [a, b]) => a.concat(b),
            (Op::Exists(_), [_, body]) if body.is_false() => body.clone(),
            (Op::Exists(Domain::Positions), [list, body]) if body.is_true() => {
                list.is(Kinds::LIST).and(&Self::zero().below(&list.length()))
            }
            (Op::Sum(_), [_, condition, _]) if condition.is_false() => Self::zero(),
            _ => Self::folded(op.clone(), args),
        }
    }

    /// The application, or its value if the operands are constants for which it is defined.
    fn folded(op: Op, args: &[Term]) -> Self {
        let constants: Option<Vec<_>> = args.iter().map(Self::as_value).collect();
        let value = constants.filter(|_| !args.is_empty()).and_then(|values| op.evaluate(&values));
        let term = Self::node(op, args);
        value.map_or_else(|| term.clone(), |value| Self::of_sort(term.sort, value))
    }

    /// An uninterpreted function, which is the same wherever its name is.
    pub(crate) fn unknown(name: &Rc<str>, sort: Sort, args: impl IntoIterator<Item = Term>) -> Self {
        Self::node(Op::Unknown(name.clone(), sort), Vec::from_iter(args))
    }

    pub(crate) fn skolem(id: u32, generation: u16, sort: Sort) -> Self {
        Self::node(Op::Skolem { id, generation, sort }, [])
    }

    pub(crate) fn has_feature(&self, features: Features) -> bool {
        self.features.meets(features)
    }

    /// Each distinct subterm, this one included, without looking into those that `descends` refuses.
    pub(crate) fn subterms(&self, descends: impl Fn(&Term) -> bool) -> Vec<Term> {
        let (mut found, mut seen, mut next) = (vec![self.clone()], Set::default(), 0);
        while let Some(term) = found.get(next).cloned() {
            if descends(&term) {
                found.extend(term.args.iter().filter(|arg| seen.insert(Term::clone(arg))).cloned());
            }
            next += 1;
        }
        found
    }
}

impl Deref for Term {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Term {}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// By structure, so that a normal form does not depend on the order in which terms were made.
impl Ord for Term {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.size, self.0.hash, Rc::as_ptr(&self.0)).cmp(&(other.size, other.0.hash, Rc::as_ptr(&other.0)))
    }
}

impl PartialOrd for Term {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The precision is how many levels are shown.
impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let depth = f.precision().unwrap_or(6);
        match &self.op {
            Op::Constant(value) => write!(f, "{value}")?,
            Op::Skolem { id, .. } => write!(f, "sk{id}")?,
            Op::Variable(index, _) => write!(f, "#{index}")?,
            Op::Attribute(attribute) => write!(f, "{attribute:?}")?,
            Op::In(_) => write!(f, "In")?,
            Op::OperandIn(..) => write!(f, "OperandIn")?,
            Op::Present(_) => write!(f, "Present")?,
            op => write!(f, "{op:?}")?,
        }
        match (&self.args[..], depth) {
            ([], _) => Ok(()),
            (_, 0) => write!(f, "(…)"),
            (args, _) => {
                let args: Vec<_> = args.iter().map(|arg| format!("{arg:.*?}", depth - 1)).collect();
                write!(f, "({})", args.join(", "))
            }
        }
    }
}
