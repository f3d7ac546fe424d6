//! The rows of the built-in relations, as quantifiers over the events before the request.

use polc_core::policy::{Builtin, Verb};

use super::{Encoder, Rows};
use crate::rows::Row;
use crate::term::{Attribute, Binder, Domain, EventType, Relation, Term};

impl Encoder<'_, '_> {
    pub(super) fn builtin(&self, builtin: Builtin, wanted: &[Option<Term>]) -> Rows {
        let binder = Binder::new(Domain::Earlier, &Term::this());
        let event = &binder.variable;
        let row = |attributes: &[Attribute]| {
            Row::over(
                [binder.clone()],
                [event.clone()].into_iter().chain(attributes.iter().map(|it| event.attribute(*it))),
            )
        };
        let call = || {
            let mut row = row(&[Attribute::Name]);
            let optionals = self.model.optionals_of(wanted[1].as_ref().and_then(Term::as_text));
            row.values.push(Some(event.arguments(&optionals)));
            row
        };
        let result = |readable, value, unreadable: &[EventType]| {
            let [mut whole, mut without_value] = [call(), call()];
            whole.values.push(Some(event.attribute(value)));
            without_value.values.push(None);
            let is_unreadable = Term::any(unreadable.iter().map(|it| event.has_type(*it)));
            vec![whole.only_if(&event.has_type(readable)), without_value.only_if(&is_unreadable).failed()]
        };
        Ok(match builtin {
            Builtin::Message => {
                let mut lost = row(&[Attribute::Role]);
                lost.values.push(None);
                vec![
                    row(&[Attribute::Role, Attribute::Text]).only_if(&event.has_type(EventType::Message)),
                    lost.only_if(&event.has_type(EventType::LostMessage)).failed(),
                ]
            }
            Builtin::Called => vec![call().only_if(&event.has_type(EventType::Request(Verb::Call)))],
            Builtin::Returned => {
                result(EventType::Returned, Attribute::Result, &[EventType::Unreadable, EventType::Lost])
            }
            Builtin::Failed => result(EventType::Failed, Attribute::Text, &[EventType::Lost]),
            Builtin::Refused => vec![row(&[Attribute::Refusal]).only_if(&event.has_type(EventType::Refusal))],
            Builtin::Approved => {
                let approval = Binder::new(Domain::Related(Relation::Approval), event);
                let [name, account] = [Attribute::Approval, Attribute::Text].map(|it| approval.variable.attribute(it));
                vec![Row::over([binder.clone(), approval], [event.clone(), name, account])]
            }
            Builtin::Author => vec![row(&[Attribute::Agent])],
            Builtin::Happened => vec![row(&[Attribute::Time])],
            Builtin::Edge => {
                let parent = Binder::new(Domain::Earlier, event);
                let row = Row::over([binder.clone(), parent.clone()], [parent.variable.clone(), event.clone()]);
                vec![row.only_if(&is_parent(&parent.variable, event))]
            }
            Builtin::Parent => vec![row(&[]).only_if(&is_parent(event, &Term::this()))],
            Builtin::Ancestor => vec![row(&[]).only_if(&is_ancestor(event, &Term::this()))],
            Builtin::Labeled => self.labelled(&binder, wanted[1].as_ref())?,
            Builtin::Tainted => {
                let rows = self.labelled(&binder, wanted[0].as_ref())?.into_iter();
                let inherited = rows.map(|row| row.only_if(&is_ancestor(event, &Term::this())));
                inherited.map(|row| Row { values: row.values[1..].to_vec(), ..row }).collect()
            }
            Builtin::Role => {
                let roles = Term::this().attribute(Attribute::Roles);
                vec![keys_of(&roles, wanted[0].as_ref())]
            }
        })
    }

    /// The rows of `labeled`, for the events of a binder.
    fn labelled(&self, binder: &Binder, wanted: Option<&Term>) -> Rows {
        let event = &binder.variable;
        let named = |name: &str| {
            Ok(Row::over([binder.clone()], [event.clone(), Term::text(name)])
                .tested(&self.model.has_label(event, name)?))
        };
        if let Some(name) = wanted.and_then(Term::as_text) {
            return Ok(vec![named(name)?]);
        }
        let attached = |owner: &Term| {
            let mut row = keys_of(&owner.attribute(Attribute::Labels), wanted);
            row.binders.insert(0, binder.clone());
            row.values.insert(0, Some(event.clone()));
            row
        };
        let attached = [attached(event), attached(&event.attribute(Attribute::Call)).only_if(&event.is_result())];
        self.model.label_names().into_iter().map(named).chain(attached.map(Ok)).collect()
    }
}

/// A row for each key of an object. A constant is looked up.
fn keys_of(object: &Term, wanted: Option<&Term>) -> Row {
    if let Some(key) = wanted.filter(|key| key.as_text().is_some()) {
        return Row::over([], [key.clone()]).only_if(&object.has(key));
    }
    let key = Binder::new(Domain::Keys, object);
    Row::over([key.clone()], [key.variable])
}

/// Every earlier event is an ancestor, unless it is another agent's and the host says that it is not.
fn is_ancestor(earlier: &Term, later: &Term) -> Term {
    let is_own = earlier.attribute(Attribute::Agent).equals(&later.attribute(Attribute::Agent));
    later.related(Relation::Detached, earlier).implies(&is_own)
}

/// The parent is the event just before, unless the host says otherwise.
fn is_parent(earlier: &Term, later: &Term) -> Term {
    let is_last = Term::some(Domain::Earlier, later, |between| earlier.before(between)).not();
    is_ancestor(earlier, later).without(&is_last.same_as(&later.related(Relation::Rewired, earlier)))
}
