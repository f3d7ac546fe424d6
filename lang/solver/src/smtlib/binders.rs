//! Quantifiers, sums as recursive functions, and the best row of a table.

use super::syntax::{self, call};
use super::terms::{EVENT, VALUE, Writer, sort_name};
use crate::ordering::order;
use crate::term::{Binder, Domain, Op, Sort, Term};

impl Writer {
    /// The first variable of a sort that is not free in these terms. Using few makes equal scopes equal terms.
    pub(super) fn variable(&mut self, sort: Sort, terms: &[&Term]) -> Term {
        let is_unused = |it: &&Term| it.sort == sort && !terms.iter().any(|term| term.mentions(it));
        self.variables.iter().find(is_unused).cloned().unwrap_or_else(|| {
            // Fresh variables count upwards, and their ids depend on what was asked before.
            let variable = Term::apply(&Op::Free(u32::MAX - self.variables.len() as u32, sort), &[]);
            self.variables.push(variable.clone());
            variable
        })
    }

    pub(super) fn exists(&mut self, term: &Term, domain: Domain) -> String {
        let binder = Binder { domain, of: term.args[0].clone(), variable: self.variable(domain.sort(), &[term]) };
        let member = self.write(&binder.variable);
        let is_member = match domain {
            Domain::Earlier => format!("(<= 0 {member}) (< {member} {})", self.write_as(EVENT, &binder.of)),
            _ => self.write(&binder.contains(&binder.variable)),
        };
        let body = self.write(&term.args[1].instantiated(&binder.variable));
        format!("(exists (({member} {})) (and {is_member} {body}))", sort_name(domain.sort()))
    }

    /// A function of a number, which adds up that many members.
    pub(super) fn sum(&mut self, term: &Term, domain: Domain) -> String {
        let (of, scope) = (&term.args[0], Vec::from_iter(&term.args[1..]));
        let (count, owner) = match domain {
            Domain::Earlier => (self.write_as(EVENT, of), String::new()),
            Domain::Positions | Domain::Keys => {
                let owner = self.write_as(VALUE, of);
                let kind = if domain == Domain::Keys { "Object" } else { "List" };
                (format!("(ite ((_ is {kind}) {owner}) (size {owner}) 0)"), owner)
            }
            Domain::Related(_) => {
                self.script.uninterpreted.insert("a sum over the parts of a request");
                let (name, parameters) = (self.script.fresh("sum"), self.parameters(&[term]));
                return self.declared(&name, parameters, term.sort);
            }
        };
        let (mut operands, mut parameters) = (vec![count], vec![("n".to_owned(), "Int")]);
        if domain == Domain::Keys {
            operands.push(owner);
            parameters.push(("o".to_owned(), "Value"));
        }
        operands.extend(self.parameters(&scope).into_iter().map(|(name, _)| name));
        parameters.extend(self.parameters(&scope));

        let key = (domain, term.args[1..].to_vec());
        if let Some(name) = self.sums.get(&key) {
            return call(name, operands);
        }
        let variable = self.variable(domain.sort(), &scope);
        let condition = self.write(&scope[0].instantiated(&variable));
        let weight = self.write_as(term.sort, &scope[1].instantiated(&variable));
        let (name, zero) = (self.script.fresh("sum"), self.write_as(term.sort, &Term::zero()));
        let (variable, last) =
            (self.write(&variable), if domain == Domain::Keys { "(key o (- n 1))" } else { "(- n 1)" });
        let rest = call(&name, ["(- n 1)"].into_iter().chain(parameters[1..].iter().map(|(name, _)| name.as_str())));
        self.script.command(&format!(
            "(define-fun-rec {name} {} {}\n  (ite (<= n 0) {zero} (+ {rest} (let (({variable} {last})) (ite {condition} {weight} {zero})))))",
            syntax::parameters(&parameters),
            sort_name(term.sort),
        ));
        self.sums.insert(key, name.clone());
        call(&name, operands)
    }

    /// If a table has rows, its best key is that of a row and no row has a better one. Its best value is in such a row.
    pub(super) fn describe_best(&mut self, table: &Term, is_greatest: bool, is_key: bool) {
        let [key, value] = table.best(is_greatest);
        let has_rows = table.some_row(|_, _| Term::truth(true));
        let definition = if is_key {
            let is_better = |other: &Term| if is_greatest { order(&key, other).yes } else { order(other, &key).yes };
            has_rows
                .implies(&table.some_row(|own, _| own.equals(&key)))
                .without(&table.some_row(|own, _| is_better(own)))
        } else {
            has_rows.implies(&table.some_row(|own_key, own_value| own_key.equals(&key).and(&own_value.equals(&value))))
        };
        let definition = self.write(&definition);
        self.axiom(table, definition);
    }
}
