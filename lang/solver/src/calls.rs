//! What a call needs beside a grant: to fit its declarations, and that what it `does` is allowed.

use polc_core::index::Index;
use polc_core::pattern::{Language, address};
use polc_core::policy::{ArgumentType, Does, Effect, Expr, Pattern, PatternKind, Selector, Tool, ToolId, Verb};
use polc_core::region::{Atom, Field, Point, Region, Set};
use polc_syntax::source::Span;

use super::encode::{Computed, Encoder};
use super::model::Model;
use super::predicate::{Formula, Predicate, Quantified};
use super::term::{Attribute, Domain, Kinds, Op, Optionals, Reading, Sort, Term};
use super::translation::Subject;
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

    fn optionals(&self, tools: impl IntoIterator<Item = ToolId>) -> Optionals {
        let tools = std::collections::BTreeSet::from_iter(tools).into_iter().map(|tool| &self.policy.tools[tool]);
        let of_tool = |tool: &'a Tool| {
            tool.parameters
                .iter()
                .filter(|it| it.takes_null_for_absent())
                .map(|it| (it.name.clone(), tool.names.clone()))
        };
        tools.flat_map(of_tool).collect()
    }

    /// The arguments for which `null` means absent, in the calls that these patterns may match.
    pub(super) fn optionals_near(&self, patterns: &[Pattern]) -> Optionals {
        self.optionals(patterns.iter().flat_map(|pattern| self.declarations(Some(pattern))))
    }

    /// The same for the calls of one tool, or of any.
    pub(super) fn optionals_of(&self, tool: Option<&str>) -> Optionals {
        let Some(tool) = tool else {
            return self.optionals.get_or_init(|| self.optionals(self.policy.tools.keys())).clone();
        };
        let names = PatternKind::Texts(Field::Name, Language::literal(tool));
        self.optionals_near(&[Pattern::new(Span::default(), tool.to_owned(), names)])
    }

    /// A call near the pattern fits its declarations. True for any other verb.
    pub fn fits(&self, verb: Verb, near: Option<&Pattern>) -> Formula {
        self.each_declaration(verb, near, |tool| {
            let (sent, optionals) =
                (Term::this().attribute(Attribute::Arguments), self.optionals_near(&[tool.pattern()]));
            let arguments = Term::this().arguments(&optionals);
            let parameters = tool.parameters.iter().map(|parameter| {
                let name = Term::text(&parameter.name);
                let (is_given, fits) = (arguments.has(&name), has_type(&sent.field(&name), &parameter.argument_type));
                if parameter.is_optional { is_given.implies(&fits) } else { is_given.and(&fits) }
            });
            let has_others = Term::some(Domain::Keys, &sent, |key| {
                let is_declared = Term::any(tool.parameters.iter().map(|it| key.equals(&Term::text(&it.name))));
                let is_left = if optionals.is_empty() { Term::truth(true) } else { arguments.has(key) };
                Term::all([Term::truth(!tool.is_open), is_left, is_declared.not()])
            });
            Term::all(parameters).without(&has_others).as_formula()
        })
    }

    /// That a call has this argument.
    pub fn has_argument(&self, name: &str) -> Formula {
        Term::this().arguments(&self.optionals_of(None)).has(&Term::text(name)).as_formula()
    }

    /// Whether more than an argument's presence and kind bears on the formula.
    pub fn tests_value_of(&self, formula: &Formula, name: &str) -> bool {
        let argument = Term::this().attribute(Attribute::Arguments).field(&Term::text(name));
        let is_test = |term: &Term| term.args.contains(&argument) && !matches!(term.op, Op::Is(_));
        formula.terms().any(|term| term.subterms(|_| true).iter().any(is_test))
    }

    /// The whole answer to a request near the pattern is this one or looser.
    pub fn at_most(&self, view: &View, near: Option<&Pattern>, effect: Effect) -> Formula {
        self.at_most_doing(view, near, effect, |_, _| true)
    }

    /// A request to the unspecified address, which the kernel takes for loopback, gets this answer or a looser one there.
    pub fn at_most_at_loopback(&self, verb: Verb, near: Option<&Pattern>, effect: Effect) -> Formula {
        let pairs = [("0.0.0.0", address::LOOPBACK_V4), ("::", address::LOOPBACK_V6)];
        Formula::all(pairs.into_iter().map(|(unspecified, loopback)| {
            let unspecified = Region::numbers(Field::Address, address::parse_range(unspecified).into_iter().collect());
            if !verb.is_outbound() || near.is_some_and(|near| near.region().and(&unspecified).find() == Ok(None)) {
                return Formula::TRUE;
            }
            let loopback = Point::default().with_number(Field::Address, loopback);
            let allowed = (self.view(verb, None).at_most(effect))
                .assume(|it| if let Predicate::Field(atom) = it { loopback.decides(atom) } else { None });
            Formula::of(&unspecified).negated().or(&allowed)
        }))
    }

    /// Like [`Self::at_most`], for the requests that one pattern of a grant lets through.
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
        let refused = self
            .view(does.verb, None)
            .at_most(effect)
            .and(&self.at_most_at_loopback(does.verb, None, effect))
            .negated();
        let (is_computed, is_refused) = self.of_declared_effect(tool, does, &refused);
        is_computed.without(&is_refused).as_formula()
    }

    /// Whether a call's requests can be computed from its arguments, and whether a formula holds of one of them.
    fn of_declared_effect(&self, tool: &Tool, does: &Does, requests: &Formula) -> (Term, Term) {
        let encoder = Encoder::new(self, &self.optionals_near(&[tool.pattern()]), Term::truth(true), Term::this());
        let (target, reading) = (encoder.value(&does.target, &[]), Reading::new(does.verb, &self.anchors));
        let unknown_program = Point::default().with_text(Field::Program, "");
        let requests = (self.in_block_of(tool, requests))
            .assume(|it| if let Predicate::Field(atom) = it { unknown_program.decides(atom) } else { None });
        let operand = |item: &Term| match does.verb {
            Verb::Listen if item.may_be(Kinds::NUMBER) => item.is(Kinds::NUMBER).select(&spelt("port", item), item),
            _ => item.clone(),
        };
        let holds = |method: Option<&Term>| {
            some_item(&target.value, |it| {
                Subject::Operand { reading: reading.clone(), text: &operand(it), method }.term_of(&requests)
            })
        };
        let is_malformed = |it: &Term| operand(it).is(Kinds::TEXT).and(&operand(it).is_operand(&reading)).not();
        let is_computed = target.is_defined.without(&some_item(&target.value, is_malformed));
        let Some(Computed { value: methods, is_defined }) =
            does.method.as_ref().map(|it: &Expr| encoder.value(it, &[]))
        else {
            return (is_computed, holds(None));
        };
        let upper =
            |it: &Term| it.as_text().map_or_else(|| spelt("method", it), |it| Term::text(&it.to_ascii_uppercase()));
        let is_method = |it: &Term| match it.as_text() {
            Some(_) => Term::truth(true),
            None => it.is(Kinds::TEXT).and(&Term::unknown(&"is a method".into(), Sort::Bool, [it.clone()])),
        };
        let has_methods =
            some_item(&methods, |_| Term::truth(true)).without(&some_item(&methods, |it| is_method(it).not()));
        (Term::all([is_computed, is_defined, has_methods]), some_item(&methods, |method| holds(Some(&upper(method)))))
    }

    fn declared_effects(&self, near: Option<&Pattern>) -> Vec<(&'a Tool, &'a Does)> {
        let tools = self.declarations(near).into_iter().map(|tool| &self.policy.tools[tool]);
        tools.flat_map(|tool| tool.does.iter().map(move |does| (tool, does))).collect()
    }

    /// The calls by which a declared effect may carry a label, if there can be any.
    fn marked_effect(&self, label: &str, (tool, does): (&Tool, &Does)) -> Option<Formula> {
        let requests = Some(self.marked(label, does.verb, None)).filter(|marked| *marked != Formula::FALSE)?;
        Some(is_named(&tool.names).and(&self.of_declared_effect(tool, does, &requests).1.as_formula()))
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
}

/// While a `does` is worked out, `Field` speaks of the request that it makes. This stands for the call's own name.
fn is_called(names: &Language) -> Formula {
    Formula::Atom(Predicate::Launched(Atom { field: Field::Name, set: Set::Texts(names.clone()) }))
}

/// That a test holds of a value, or of some item if it is a list.
fn some_item(value: &Term, test: impl Fn(&Term) -> Term) -> Term {
    match value.items() {
        Some(items) => Term::any(items.iter().map(test)),
        None if !value.may_be(Kinds::LIST) => test(value),
        None => value
            .is(Kinds::LIST)
            .select(&Term::some(Domain::Positions, value, |at| test(&value.item(at))), &test(value)),
    }
}

/// A part of a request, as the request spells it.
fn spelt(part: &str, value: &Term) -> Term {
    Term::unknown(&part.into(), Sort::Value(Kinds::TEXT), [value.clone()])
}

fn has_type(value: &Term, argument_type: &ArgumentType) -> Term {
    match argument_type {
        ArgumentType::String => value.is(Kinds::TEXT),
        ArgumentType::Int => value.is(Kinds::NUMBER).and(&value.magnitude().is_whole()),
        ArgumentType::Number => value.is(Kinds::NUMBER),
        ArgumentType::Bool => value.is(Kinds::BOOL),
        ArgumentType::Json => Term::truth(true),
        ArgumentType::Choice(choices) => Term::any(choices.iter().map(|choice| value.equals(&Term::text(choice)))),
        ArgumentType::List(item_type) => value
            .is(Kinds::LIST)
            .without(&Term::some(Domain::Positions, value, |at| has_type(&value.item(at), item_type).not())),
    }
}
