//! The axioms of lists and objects, which are references to their content.

use polc_syntax::value::Value;

use super::syntax::joined;
use super::terms::{TEXT, VALUE, Writer};
use crate::term::{Domain, Kinds, Op, Set, Sort, Term};

const HAS: &str = "\
(declare-fun has-key (Value String) Bool)
(define-fun has ((o Value) (k Value)) Bool (and ((_ is Object) o) ((_ is Text) k) (has-key o (text k))))";

/// Keys have positions, so that an object has no more of them than its size.
const HAS_AT_A_POSITION: &str = "\
(declare-fun key (Value Int) String)
(declare-fun position (Value String) Int)
(define-fun has ((o Value) (k Value)) Bool (let ((at (position o (text k))))
  (and ((_ is Object) o) ((_ is Text) k) (<= 0 at) (< at (size o)) (= (key o at) (text k)))))";

impl Writer {
    /// Chooses the simpler definition unless some of the query's terms count keys.
    pub(super) fn define_has(&mut self, terms: &[Term]) {
        let with_keys = terms.iter().filter(|it| matches!(it.op, Op::Has | Op::Exists(Domain::Keys)));
        let with_keys: Set<&Term> = with_keys.map(|it| &it.args[0]).collect();
        let counts_keys = terms.iter().any(|term| match term.op {
            Op::Length => with_keys.contains(&term.args[0]),
            _ => matches!(term.op, Op::Keys | Op::Sum(Domain::Keys) | Op::Constant(Value::Object(_))),
        });
        self.script.command(if counts_keys { HAS_AT_A_POSITION } else { HAS });
    }

    pub(super) fn describe_collection(&mut self, term: &Term, own: &str) {
        let axiom = match (&term.op, &term.args[..], term.items()) {
            (.., Some(items)) => {
                let each = items
                    .iter()
                    .enumerate()
                    .map(|(at, it)| format!("(= (item {own} {at}) {})", self.write_as(VALUE, it)));
                joined("and", "true", each.chain([format!("(= (size {own}) {})", items.len())]))
            }
            (Op::Constant(Value::Object(fields)), ..) => {
                let each = fields.iter().map(|(key, value)| {
                    let (key, value) = (self.script.string(key), self.write_as(VALUE, &Term::constant(value.clone())));
                    format!("(and (has {own} (Text {key})) (= (field {own} {key}) {value}))")
                });
                joined("and", "true", each.chain([format!("(= (size {own}) {})", fields.len())]))
            }
            (Op::Keys, [object], _) => {
                self.order_keys(object);
                let object = self.write_as(VALUE, object);
                format!(
                    "(and (= (size {own}) (size {object})) (forall ((i Int)) (= (item {own} i) (Text (key {object} i)))))"
                )
            }
            (Op::Sum(Domain::Keys), [object, ..], _) => return self.order_keys(object),
            (Op::Present(_), [_, sent], _) => {
                let key = self.variable(TEXT, &[term]);
                let (has, sent, key) = (self.write(&term.has(&key)), self.write_as(VALUE, sent), self.write(&key));
                format!(
                    "(forall (({key} String)) (and (= (has {own} (Text {key})) {has}) (= (field {own} {key}) (field {sent} {key}))))"
                )
            }
            (Op::Equal, [a, b], _)
                if self.needs_extensionality && a.may_be(b.kinds() & (Kinds::LIST | Kinds::OBJECT)) =>
            {
                format!("(=> {} {own})", self.agree_where_they_would_differ(a, b))
            }
            _ => return,
        };
        self.axiom(term, axiom);
    }

    /// Each position has a key of its own, and those are in order.
    fn order_keys(&mut self, object: &Term) {
        let own = self.write_as(VALUE, object);
        let is_own = format!("(= (position {own} (key {own} i)) i)");
        let is_sorted = format!("(=> (< 0 i) (str.< (key {own} (- i 1)) (key {own} i)))");
        self.axiom(
            object,
            format!("(forall ((i Int)) (=> (and (<= 0 i) (< i (size {own}))) (and {is_own} {is_sorted})))"),
        );
    }

    /// Extensionality: two lists that are unequal differ in size or at some position, and two objects at some key.
    fn agree_where_they_would_differ(&mut self, a: &Term, b: &Term) -> String {
        let difference = |sort| Term::unknown(&"difference".into(), sort, [a.clone(), b.clone()]);
        let (at, key) = (difference(Sort::Integer), difference(TEXT));
        let are = |kind| a.is(kind).and(&b.is(kind));
        let cases = [
            (
                are(Kinds::LIST).and(&a.length().same_as(&b.length())),
                Term::zero().at_most(&at).and(&at.below(&a.length())),
                [a.item(&at), b.item(&at)],
            ),
            (are(Kinds::OBJECT).and(&a.has(&key).same_as(&b.has(&key))), a.has(&key), [a.field(&key), b.field(&key)]),
        ];
        let cases = cases.iter().filter(|(are_alike, ..)| !are_alike.is_false()).map(|(are_alike, is_there, parts)| {
            let [one, other] = parts.each_ref().map(|part| self.write_as(VALUE, part));
            format!("(and {} (=> {} (= {one} {other})))", self.write(are_alike), self.write(is_there))
        });
        joined("or", "false", cases)
    }
}
