//! What a call needs beside a grant: to fit its declarations, and that what it `does` is allowed.

use polc_core::index::Index;
use polc_core::pattern::Language;
use polc_core::policy::{ArgumentType, Does, Effect, Input, Pattern, PatternKind, Selector, Tool, ToolId, Verb};
use polc_core::region::{Atom, Field, Point, Region, Set};
use polc_core::request::Request;
use polc_syntax::value::Value;

use super::lower::Lowering;
use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate, Slot, Sort};
use super::term::{self, Head, Term};
use super::view::View;

fn is_named(names: &Language) -> Formula {
    Formula::of(&Region::texts(Field::Name, names))
}

impl<'a> Model<'a> {
    /// The declarations that may match a name of the pattern.
    pub fn declarations(&self, near: Option<&Pattern>) -> Vec<ToolId> {
        let index = self.declarations.get_or_init(|| {
            let mut index = Index::default();
            self.policy
                .tools
                .iter_enumerated()
                .for_each(|(position, tool)| index.insert(&tool.pattern(), Verb::Call, position));
            index
        });
        index.near(near, Verb::Call)
    }

    pub(super) fn declared(&self, selector: &Selector) -> Formula {
        // The resolver lets a condition read arguments only if each pattern matches some declaration.
        let is_literal = |target: &Pattern| matches!(&target.kind, PatternKind::Texts(_, names) if names.is_literal());
        if selector.patterns.iter().all(is_literal) {
            return Formula::TRUE;
        }
        let near = selector.patterns.iter().flat_map(|target| self.declarations(Some(target)));
        Formula::any(near.map(|tool| is_named(&self.policy.tools[tool].names)))
    }

    fn each_declaration(&self, verb: Verb, near: Option<&Pattern>, needs: impl Fn(&'a Tool) -> Formula) -> Formula {
        if verb != Verb::Call {
            return Formula::TRUE;
        }
        let tools = self.declarations(near).into_iter().map(|tool| &self.policy.tools[tool]);
        Formula::all(tools.map(|tool| is_named(&tool.names).negated().or(&needs(tool))))
    }

    /// A call near the pattern fits its declarations. True for any other verb.
    pub fn fits(&self, verb: Verb, near: Option<&Pattern>) -> Formula {
        self.each_declaration(verb, near, |tool| {
            let parameters = tool.parameters.iter().map(|parameter| {
                let slot = Slot::argument(&parameter.name);
                let omitted = if parameter.is_optional { slot.is_present().negated() } else { Formula::FALSE };
                omitted.or(&has_type(&slot, &parameter.argument_type))
            });
            let fits = self.as_sent(&Formula::all(parameters), Some(&[tool.pattern()]));
            if tool.is_open { fits } else { fits.and(&self.has_no_others(tool)) }
        })
    }

    /// A call has only the arguments of this declaration, once those are gone that another takes for absent.
    fn has_no_others(&self, tool: &Tool) -> Formula {
        let targets = [tool.pattern()];
        let near =
            self.declarations(Some(&targets[0])).into_iter().flat_map(|other| &self.policy.tools[other].parameters);
        let others = near.filter(|it| it.takes_null_for_absent() && tool.parameter(&it.name).is_none());
        let are_absent = Formula::all(others.clone().map(|it| Slot::argument(&it.name).is_present().negated()));
        let names = tool.parameters.iter().chain(others).map(|parameter| parameter.name.clone()).collect();
        Formula::Atom(Predicate::OnlyArguments(names)).and(&self.as_sent(&are_absent, Some(&targets)))
    }

    /// That a call has this argument.
    pub fn has_argument(&self, name: &str) -> Formula {
        self.as_sent(&Slot::argument(name).is_present(), None)
    }

    /// Whether more than an argument's presence bears on the formula.
    pub fn tests_value_of(&self, formula: &Formula, name: &str) -> bool {
        let argument = Slot::argument(name);
        let is_test = |atom: &&Predicate| {
            atom.slot().is_some_and(|slot| slot.steps.starts_with(&argument.steps))
                && !matches!(atom, Predicate::Is(..))
        };
        let mut is_read = |term: &Term| Slot::of(term).as_ref() == Some(&argument);
        formula.facts().iter().any(is_test)
            || self.unknowns_in(formula).iter().any(|term| self.vocabulary.reaches(term, &mut is_read))
    }

    /// The whole answer to a request near the pattern is this one or looser.
    pub fn at_most(&self, view: &View, near: Option<&Pattern>, effect: Effect) -> Formula {
        self.at_most_doing(view, near, effect, |_, _| true)
    }

    /// The same for the requests that one pattern of a grant lets through.
    pub fn through(&self, grant: &Pattern, verb: Verb, effect: Effect) -> Formula {
        self.at_most(&self.view_of(verb, grant).granting(|part| part.is_of(grant)), Some(grant), effect)
    }

    /// The same, as if tools did only what `counts` picks.
    pub(super) fn at_most_doing(
        &self,
        view: &View,
        near: Option<&Pattern>,
        effect: Effect,
        counts: impl Fn(&Tool, &Does) -> bool,
    ) -> Formula {
        let declared_effects = |tool: &'a Tool| {
            Formula::all(tool.does.iter().filter(|does| counts(tool, does)).map(|does| self.does(tool, does, effect)))
        };
        match effect {
            Effect::Deny => Formula::TRUE,
            _ => Formula::all([
                view.at_most(effect),
                self.fits(view.verb, near),
                self.each_declaration(view.verb, near, declared_effects),
            ]),
        }
    }

    fn does(&self, tool: &Tool, does: &Does, effect: Effect) -> Formula {
        self.of_declared_effect(tool, does, &self.view(does.verb, None).at_most(effect)).unwrap_or_else(|| {
            let (target, method) = (term::expression(&does.target), does.method.as_ref().map(term::expression));
            // Neither the request that the effect makes is known, nor whether its answer is the same in another policy.
            let identity = Value::text(&format!("{} {}", does.verb, self.policy.serial));
            let parts = [Term::Constant(identity), target].into_iter().chain(method);
            let unknown = Lowering::new(&self.term_builder, true).unknown(&[Term::node(Head::List, parts)]);
            if effect == Effect::Allow { unknown.yes } else { unknown.yes.or(&unknown.no) }
        })
    }

    /// The calls for which a formula holds of what they do. `None` if that is computed.
    fn of_declared_effect(&self, tool: &Tool, does: &Does, requests: &Formula) -> Option<Formula> {
        let mut requests = self.in_block_of(tool, requests);
        if let Some(method) = &does.method {
            requests = with_method(&requests, &term::expression(method))?;
        }
        self.of_operand(&requests, does.verb, &term::expression(&does.target))
    }

    fn declared_effects(&self, near: Option<&Pattern>) -> Vec<(&'a Tool, &'a Does)> {
        let tools = self.declarations(near).into_iter().map(|tool| &self.policy.tools[tool]);
        tools.flat_map(|tool| tool.does.iter().map(move |does| (tool, does))).collect()
    }

    /// The calls by which a declared effect may carry a label, if there can be any.
    fn marked_effect(&self, label: &str, (tool, does): (&Tool, &Does)) -> Option<Formula> {
        let requests = Some(self.marked(label, does.verb, None)).filter(|marked| *marked != Formula::FALSE)?;
        let has_none = |slot: Slot| slot.is(&[Sort::List]).without(&slot.child(None).is_present());
        let is_idle = Formula::any(Slot::of(&term::expression(&does.target)).map(has_none));
        let calls = self.of_declared_effect(tool, does, &requests).unwrap_or(Formula::TRUE);
        Some(is_named(&tool.names).and(&calls).without(&is_idle))
    }

    /// The calls near a pattern that may have the tool make a request with this label. A command may make any.
    pub fn asking_for(&self, label: &str, near: Option<&Pattern>) -> Formula {
        Formula::any(self.declared_effects(near).into_iter().filter_map(|(tool, does)| match does.verb {
            Verb::Run | Verb::Exec => Some(is_named(&tool.names)),
            _ => self.marked_effect(label, (tool, does)),
        }))
    }

    /// The calls near a pattern that do something labelled `from`, and are themselves, or also do, something labelled
    /// `to`.
    pub fn passing_on(&self, from: &str, to: &str, near: Option<&Pattern>) -> Formula {
        let declared_effects = self.declared_effects(near);
        Formula::any(declared_effects.iter().enumerate().filter_map(|(index, source)| {
            let taken = self.marked_effect(from, *source)?;
            let others = declared_effects[..index].iter().chain(&declared_effects[index + 1..]);
            // A request has left by the time that its answer comes.
            let itself = (!source.1.verb.is_outbound()).then(|| self.marked(to, Verb::Call, near));
            Some(taken.and(&Formula::any(
                others.filter_map(|declared_effect| self.marked_effect(to, *declared_effect)).chain(itself),
            )))
        }))
    }

    /// A tool's requests are made in its own block if it has one, and otherwise in its caller's.
    fn in_block_of(&self, tool: &Tool, answer: &Formula) -> Formula {
        let blocks = self.declarations(Some(&tool.pattern())).into_iter().map(|other| &self.policy.tools[other]);
        let has_block = Formula::any(blocks.filter(|other| other.has_block).map(|other| is_called(&other.names)));
        answer.rewritten(&mut |atom| match atom {
            Predicate::Runner(names) => Some(is_called(names).or(&Formula::Atom(atom.clone()).without(&has_block))),
            _ => None,
        })
    }

    /// Turns a formula on requests of a verb into one on the argument, or the constant, that is their operand.
    fn of_operand(&self, answer: &Formula, verb: Verb, target: &Term) -> Option<Formula> {
        if let Some(text) = target.as_text().filter(|_| !matches!(verb, Verb::Run | Verb::Http)) {
            let Ok(request) = Request::simple(verb, text, &self.policy.anchors) else { return Some(Formula::FALSE) };
            let point = request.point();
            return Some(answer.substitute(&mut |predicate| match predicate {
                Predicate::Field(atom) => Formula::Const(point.decides(atom) == Some(true)),
                other => of_the_call(other),
            }));
        }
        let slot = Slot::of(target).filter(|_| verb != Verb::Listen)?;
        let unknown_program = Point::default().with_text(Field::Program, "");
        let one = |slot: &Slot| {
            let derived = answer.substitute(&mut |predicate| match predicate {
                Predicate::Field(atom) => {
                    unknown_program.decides(atom).map_or_else(|| slot.derived(verb, predicate.clone()), Formula::Const)
                }
                Predicate::Exists(_) => slot.derived(verb, predicate.clone()),
                other => of_the_call(other),
            });
            slot.is(&[Sort::Text]).without(&slot.malformed(verb)).and(&derived)
        };
        let item = slot.child(None);
        Some(one(&slot).or(&slot.is(&[Sort::List]).and(&item.is_present().negated().or(&one(&item)))))
    }
}

/// While a `does` is worked out, `Field` speaks of the request that it makes. This stands for the call's own name.
fn is_called(names: &Language) -> Formula {
    Formula::Atom(Predicate::Launched(Atom { field: Field::Name, set: Set::Texts(names.clone()) }))
}

fn of_the_call(predicate: &Predicate) -> Formula {
    Formula::Atom(if let Predicate::Launched(atom) = predicate {
        Predicate::Field(atom.clone())
    } else {
        predicate.clone()
    })
}

fn with_method(answer: &Formula, method: &Term) -> Option<Formula> {
    let point = Point::default().with_text(Field::Method, &method.as_text()?.to_ascii_uppercase());
    Some(answer.rewritten(&mut |predicate| {
        if let Predicate::Field(atom) = predicate { point.decides(atom).map(Formula::Const) } else { None }
    }))
}

fn has_type(slot: &Slot, argument_type: &ArgumentType) -> Formula {
    match argument_type {
        ArgumentType::String => slot.is(&[Sort::Text]),
        ArgumentType::Int => slot.is(&[Sort::Number]).and(&Formula::Atom(Predicate::Whole(slot.clone()))),
        ArgumentType::Number => slot.is(&[Sort::Number]),
        ArgumentType::Bool => slot.is(&[Sort::False, Sort::True]),
        ArgumentType::Json => slot.is_present(),
        ArgumentType::Choice(choices) => slot
            .is(&[Sort::Text])
            .and(&Formula::any(choices.iter().map(|choice| slot.text_in(&Language::literal(choice))))),
        ArgumentType::List(item_type) => {
            let item = slot.child(None);
            slot.is(&[Sort::List]).and(&item.is_present().negated().or(&has_type(&item, item_type)))
        }
    }
}

/// The value of `args` at a slot.
pub(crate) fn value_at<'v>(arguments: &'v Value, slot: &Slot) -> Option<&'v Value> {
    let step = |value: &'v Value, step: &Option<std::rc::Rc<str>>| match (value, step) {
        (Value::List(items), None) => items.first(),
        (_, name) => value.field(name.as_deref()?),
    };
    slot.steps.iter().try_fold(arguments, step).filter(|_| slot.root == super::predicate::Root::Input(Input::Args))
}
