//! Constructs a history under which the uninterpreted predicates have the values that a solution gives them.

use std::collections::BTreeMap;

use polc_core::policy::ToolFailure;
use polc_core::policy::{Builtin, Effect, Input, NETWORK_LABELS, TRUSTED, Verb};
use polc_core::request::Request;
use polc_syntax::text::Word;
use polc_syntax::value::{Decimal, Value};

use super::model::Model;
use super::predicate::{Formula, Root, Slot};
use super::scenario::{Event, Scenario};
use super::solve::{Solution, Variable};
use super::unification::UnificationStore;
use super::witness::{Given, Witness};

/// A longer history shows a reader nothing.
const MOST_REPEATS: usize = 200;
const SEEDS: u64 = 24;

impl Model<'_> {
    /// The witness as it is, or with a history and arguments that the unknowns need, if `confirms` accepts any.
    pub(super) fn with_history(
        &self,
        witness: &Witness,
        solution: &Solution,
        confirms: &dyn Fn(&Witness) -> bool,
    ) -> Option<Witness> {
        if confirms(witness) {
            return Some(witness.clone());
        }
        let mut start = witness.clone();
        let counts = solution.fields.slots.iter().filter(|slot| matches!(slot.root, Root::Counter(_)));
        let repeats = counts.filter_map(|slot| solution.amount(slot)?.whole::<usize>()).max().unwrap_or(0);
        let again = Given::Request { request: witness.request.clone(), tool: witness.tool.clone(), result: None };
        start.given.extend(std::iter::repeat_n(again, repeats.min(MOST_REPEATS)));

        let truth = |variable: &Variable| match variable {
            Variable::Unknown(unknown, 0) => Some((!solution.is_set(variable), *unknown)),
            _ => None,
        };
        let mut unknowns: Vec<(bool, usize)> = solution.fields.numbered.keys().filter_map(truth).collect();
        unknowns.sort_unstable();
        if unknowns.is_empty() {
            return Some(start).filter(|start| repeats > 0 && confirms(start));
        }
        let mut labelled = BTreeMap::new();
        let mut found = (0..SEEDS)
            .map(|seed| self.acted_out(&start, solution, &unknowns, seed, &mut labelled))
            .find(|guess| confirms(guess))?;
        for index in (start.given.len()..found.given.len()).rev() {
            let mut shorter = found.clone();
            shorter.given.remove(index);
            if confirms(&shorter) {
                found = shorter;
            }
        }
        Some(found)
    }

    /// `unknowns` each come with whether they are not to be true.
    fn acted_out(
        &self,
        start: &Witness,
        solution: &Solution,
        unknowns: &[(bool, usize)],
        seed: u64,
        labelled: &mut BTreeMap<String, Option<Given>>,
    ) -> Witness {
        let session = start.session(self.policy);
        let mut store = UnificationStore::default();
        let mut inputs = BTreeMap::from([
            (Input::Agent, store.of(&Value::text(&session.context.agent))),
            (Input::Now, store.of(&Value::Time(session.context.now))),
        ]);
        if let Request::Call(_, arguments) = &start.request {
            // What the formula speaks of is tried as it was found, and then also as the unknowns would have it.
            let is_fixed = |path: &[String]| {
                let slot = path.iter().fold(Slot::new(Root::Input(Input::Args)), |slot, name| slot.child(Some(name)));
                seed % 4 < 2
                    && (solution.amount(&slot).is_some() && seed.is_multiple_of(4)
                        || solution.text(&Variable::Text(slot.clone(), 0)).is_some()
                        || solution.derived(&slot, 0).is_some())
            };
            inputs.insert(Input::Args, store.loose(arguments, &mut Vec::new(), &is_fixed));
        }
        let mut scenario = Scenario::new(self.vocabulary, store, inputs, seed);
        for (fails, unknown) in unknowns {
            if !fails || scenario.choose(4) < 3 {
                scenario.simulate(&self.vocabulary.unknowns.get(*unknown), !fails);
            }
        }
        scenario.settle();

        let mut witness = start.clone();
        if let Request::Call(_, arguments) = &mut witness.request {
            *arguments = scenario.store.value(scenario.inputs[&Input::Args]);
        }
        let mut events = std::mem::take(&mut scenario.events);
        if scenario.choose(3) == 1 {
            events.reverse();
        }
        let store = &scenario.store;
        let about = |relation, event: &Event| {
            let is_of_it = |other: &&Event| {
                other.relation == relation && store.root(other.columns[0]) == store.root(event.columns[0])
            };
            events.iter().find(is_of_it).map(|other| store.value(other.columns[other.columns.len() - 1]))
        };
        let mut ordered: Vec<&Event> = events.iter().collect();
        ordered.sort_by_key(|event| about(Builtin::Parent, event).is_some());
        for event in ordered {
            let Some(step) = self.step(event, store, &witness, labelled) else { continue };
            let time = about(Builtin::Happened, event)
                .and_then(|time| if let Value::Time(time) = time { Some(time) } else { None });
            let author = about(Builtin::Author, event).map(|author| text_of(&author));
            let around = |time: Option<Decimal>, author: Option<String>| {
                time.map(Given::Time).into_iter().chain(author.map(Given::Agent))
            };
            let after =
                around(time.map(|_| session.context.now), author.as_ref().map(|_| session.context.agent.clone()));
            witness.given.extend(around(time, author).chain([step]).chain(after));
        }
        witness
    }

    /// The step that makes an event. Some relations only say more of one that another makes.
    fn step(
        &self,
        event: &Event,
        store: &UnificationStore,
        witness: &Witness,
        labelled: &mut BTreeMap<String, Option<Given>>,
    ) -> Option<Given> {
        let text = |column: usize| text_of(&store.value(event.columns[column]));
        let object = |column: usize| {
            Some(store.value(event.columns[column]))
                .filter(|_| !store.is_open(event.columns[column]) || store.leaf(event.columns[column]).is_some())
        };
        let call = |result| {
            let request = Request::Call(text(1), self.fitted(&text(1), object(2).unwrap_or_else(Value::empty_object)));
            Some(Given::Request { request, tool: None, result })
        };
        match event.relation {
            Builtin::Role => Some(Given::Role(text(0))),
            Builtin::Message => {
                let role = Some(text(1)).filter(|role| ["assistant", "system"].contains(&&**role));
                Some(Given::Message { role: role.unwrap_or_else(|| "user".into()), text: text(2) })
            }
            Builtin::Called => call(None),
            Builtin::Returned => call(Some(Ok(object(3).unwrap_or_else(Value::empty_object)))),
            Builtin::Failed => call(Some(Err(ToolFailure(text(3))))),
            Builtin::Refused => Some(Given::Refused(
                Request::parse(&text(1), &self.policy.anchors).unwrap_or_else(|_| witness.request.clone()),
            )),
            Builtin::Approved => {
                let approvals = &self.policy.approvals;
                let approval = approvals.iter().find(|approval| approval.name == text(1)).or(approvals.first())?;
                Some(Given::Approved(witness.request.clone(), (approval.name.clone(), text(2))))
            }
            Builtin::Tainted | Builtin::Labeled => {
                let label = text(event.columns.len() - 1);
                labelled.entry(label).or_insert_with_key(|label| self.request_labelled(label, witness)).clone()
            }
            Builtin::Author | Builtin::Happened | Builtin::Edge | Builtin::Parent | Builtin::Ancestor => None,
        }
    }

    /// The arguments, with some value for each that the tool requires and no condition speaks of.
    fn fitted(&self, tool: &str, arguments: Value) -> Value {
        let Value::Object(given) = &arguments else { return arguments };
        let required = self
            .policy
            .declarations_of(tool)
            .flat_map(|tool| &tool.parameters)
            .filter(|parameter| !parameter.is_optional);
        let usual = required.map(|parameter| (parameter.name.clone(), parameter.argument_type.example()));
        Value::Object(usual.chain((**given).clone()).collect::<BTreeMap<_, _>>().into())
    }

    /// A request with this label in the witness's task: one that the policy permits, if there is any.
    fn request_labelled(&self, name: &str, witness: &Witness) -> Option<Given> {
        let task = self.task(self.policy.tasks.position(|task| Some(task) == witness.task.as_ref()));
        let mut choices = Vec::new();
        for label in self.policy.labels.iter().filter(|label| label.name == name) {
            let (verb, target) = (label.selector.verbs[0], label.selector.patterns.first()?);
            choices.push((
                verb,
                Some(target),
                self.labelled(label, target, verb, name == TRUSTED).and(&self.fits(verb, Some(target))),
            ));
        }
        for verb in Verb::ALL.iter().copied().filter(|verb| verb.is_outbound() && NETWORK_LABELS.contains(&name)) {
            choices.push((verb, None, self.marked(name, verb, None)));
        }
        [Effect::Ask, Effect::Deny].into_iter().find_map(|effect| {
            choices.iter().find_map(|(verb, near, labelled)| {
                let wanted = Formula::all([task.clone(), labelled.clone(), self.view(*verb, *near).at_most(effect)]);
                let found = self
                    .find_witness(*verb, &self.assuming(&wanted, super::HistoryAssumption::Empty), &|_| true)
                    .witness()?;
                Some(Given::Request { request: found.request, tool: found.tool, result: None })
            })
        })
    }
}

fn text_of(value: &Value) -> String {
    if let Value::Text(text) = value { text.to_string() } else { value.to_string() }
}
