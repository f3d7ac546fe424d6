//! Tool declarations, and whether a condition reads only what its request has.

use std::collections::HashSet;

use polc_syntax::ast;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;
use polc_syntax::value::Value;

use super::{Resolver, ToolIndex, every};
use crate::pattern::{self, Language};
use crate::policy::{
    ArgumentType, Does, Expr, Input, Literal, LiteralKind, Parameter, Pattern, PatternKind, Selector, Tool, ToolId,
    Uses, Verb,
};
use crate::region::{Field, Point, Region};

/// Whether two sets of names intersect. True if the search runs out of budget.
fn overlap(region: &Region, names: &Language) -> bool {
    match names.as_literal() {
        Some(name) => region.contains(&Point::default().with_text(Field::Name, &name)),
        None => region.and(&Region::texts(Field::Name, names)).has_member() != Ok(false),
    }
}

fn meets(pattern: &Pattern, names: &Language) -> bool {
    match &pattern.kind {
        PatternKind::Texts(Field::Name, own) if let Some(name) = own.as_literal() => names.matches(&name),
        _ => overlap(&pattern.region(), names),
    }
}

impl Resolver<'_> {
    pub(super) fn declare_tools(&mut self) {
        for (origin, syntax) in &self.outline.tools {
            let ast::Tool { name, parameters, is_open, body, .. } = syntax;
            let text = self.template(&name.value, name.span).map(|name| name.glob());
            let names =
                text.as_ref().and_then(|text| self.check(Code::InvalidPattern, name.span, pattern::names(text)));
            let mut seen = HashSet::new();
            for repeated in parameters.iter().map(|parameter| &parameter.name).filter(|name| !seen.insert(&name.value))
            {
                self.error::<()>(
                    Code::Duplicate,
                    repeated.span,
                    format!("the argument `{}` is declared twice", repeated.value),
                );
            }
            let parameter = |syntax: &ast::Parameter| Parameter {
                name: syntax.name.value.clone(),
                is_optional: syntax.is_optional,
                argument_type: syntax.argument_type.clone(),
            };
            let names = names.unwrap_or_else(|| Language::literal(&name.value));
            match names.as_literal() {
                Some(name) => self.tool_index.by_name.entry(name).or_default().push(self.tools.next_key()),
                None => self.tool_index.patterns.push(self.tools.next_key()),
            }
            // A broken declaration stays in the list, since blocks refer to tools by id.
            self.tools.push(Tool {
                origin: (*origin).clone(),
                written: text.map_or_else(|| name.value.clone(), |text| text.to_string()),
                names,
                parameters: parameters.iter().map(parameter).collect(),
                is_open: *is_open,
                does: Vec::new(),
                has_block: body.is_some(),
            });
        }
        self.check_one_block_each();
    }

    fn check_one_block_each(&mut self) {
        let blocks: Vec<ToolId> = self.tools.keys().filter(|index| self.tools[*index].has_block).collect();
        let is_pattern = |index: &ToolId| {
            self.tools[*index].names.as_literal().is_none_or(|name| name != self.tools[*index].written)
        };
        for wide in blocks.iter().filter(|index| is_pattern(index)) {
            let region = Region::texts(Field::Name, &self.tools[*wide].names);
            let mut others = blocks.iter().filter(|other| !is_pattern(other) || *other > wide);
            if let Some(other) = others.find(|other| overlap(&region, &self.tools[**other].names)) {
                let [wide, other] = [wide, other].map(|index| &self.outline.tools[*index].1.name);
                let error =
                    Diagnostic::new(Code::Conflict, other.span, "a tool runs in one block, but two match this name");
                self.diagnostics.push(error.related(wide.span, "this one matches it too"));
            }
        }
    }

    pub(super) fn resolve_does(&mut self) {
        for (index, (_, syntax)) in self.outline.tools.iter_enumerated() {
            let does = every(syntax.does.iter().map(|does| self.does(does, index)));
            self.tools[index].does = does.into_iter().flatten().flatten().collect();
        }
    }

    fn does(&mut self, syntax: &ast::Does, tool: ToolId) -> Option<Vec<Does>> {
        let verbs = self.verbs(&syntax.verbs)?;
        if matches!(verbs[0], Verb::Syscall | Verb::Capability | Verb::Call) {
            return self.error(
                Code::Misplaced,
                syntax.span,
                format!("`does` names file, network, `env` and `run` requests, not `{}`", verbs[0]),
            );
        }
        let methods = every(syntax.methods.iter().map(|method| self.does_operand(method, tool, verbs[0]).map(Some)));
        let pattern = self.does_operand(&syntax.target, tool, verbs[0])?;
        let methods = methods.map(|methods| if methods.is_empty() { vec![None] } else { methods })?;
        let each = |verb| {
            methods
                .iter()
                .map(|method| Does { verb, method: method.clone(), target: pattern.clone() })
                .collect::<Vec<_>>()
        };
        Some(verbs.into_iter().flat_map(each).collect())
    }

    /// The declarations of the tools that a selector matches.
    pub(super) fn tools_matching(&self, selector: &Selector) -> Vec<ToolId> {
        let ToolIndex { by_name, patterns } = &self.tool_index;
        let name = |pattern: &Pattern| {
            if let PatternKind::Texts(_, names) = &pattern.kind { names.as_literal() } else { None }
        };
        let mut indexes: Vec<ToolId> = match selector.patterns.iter().map(name).collect::<Option<Vec<_>>>() {
            Some(names) => {
                names.iter().filter_map(|name| by_name.get(name)).flatten().chain(patterns).copied().collect()
            }
            None => self.tools.keys().collect(),
        };
        indexes.sort_unstable();
        indexes.dedup();
        let is_matched = |names: &Language| selector.patterns.iter().any(|pattern| meets(pattern, names));
        indexes.retain(|index| {
            let names = &self.tools[*index].names;
            if selector.except.is_empty() { is_matched(names) } else { overlap(selector.region(Verb::Call), names) }
        });
        indexes
    }

    /// Whether requests of this verb have every value that a condition reads.
    pub(super) fn check_inputs(&mut self, uses: &Uses, verb: Verb) -> Option<()> {
        let check = |(input, span): (&Input, &Span)| {
            let owner = owner_of(*input).unwrap_or(verb);
            let message =
                || format!("this reads `{input}`, which a `{owner}` request has and a `{verb}` request does not");
            if owner == verb { Some(()) } else { self.error(Code::Misplaced, *span, message()) }
        };
        every(uses.inputs.iter().map(check)).map(drop)
    }

    pub(super) fn check_declared(&mut self, uses: &Uses, selector: &Selector, tools: &[ToolId]) -> Option<()> {
        let Some(read_at) = uses.inputs.get(&Input::Args) else { return Some(()) };
        let check = |pattern: &Pattern| {
            if tools.iter().any(|tool| meets(pattern, &self.tools[*tool].names)) {
                return Some(());
            }
            let name = &pattern.written;
            let nearest = polc_syntax::text::nearest(name, self.tools.iter().map(|tool| &*tool.written));
            let help = format!("declare it, as in `tool {name}(id: string, ..)`");
            let error = Diagnostic::new(
                Code::UnknownName,
                pattern.span,
                format!("the tool `{name}` is not declared, so no condition may read its arguments"),
            );
            self.unknown(name, error.related(*read_at, "they are read here").suggest_word(nearest).or_help(help))
        };
        every(selector.patterns.iter().map(check))?;
        self.check_fields(uses, tools)
    }

    /// See [`Uses::typed_tests`]. A pattern of names may also match a tool that has no declaration.
    pub(super) fn typed_tests(&self, literals: &[Literal], selector: &Selector, tools: &[ToolId]) -> Vec<usize> {
        let is_one_name =
            |pattern: &Pattern| matches!(&pattern.kind, PatternKind::Texts(_, names) if names.is_literal());
        if tools.is_empty() || !selector.patterns.iter().all(is_one_name) {
            return Vec::new();
        }
        let suits = |literal: &Literal, parameter: &Parameter| match (&literal.kind, &parameter.argument_type) {
            _ if parameter.is_optional => false,
            (LiteralKind::Text(..), ArgumentType::String | ArgumentType::Choice(_)) => true,
            (
                LiteralKind::Compare(_, how, Expr::Constant(Value::Text(_))),
                ArgumentType::String | ArgumentType::Choice(_),
            ) => how.is_equality(),
            (
                LiteralKind::Compare(_, _, Expr::Constant(Value::Number(_))),
                ArgumentType::Int | ArgumentType::Number,
            ) => true,
            (
                LiteralKind::In(_, Expr::Constant(Value::List(items))),
                ArgumentType::String | ArgumentType::Choice(_),
            ) => items.iter().all(|item| matches!(item, Value::Text(_))),
            (LiteralKind::In(_, Expr::Constant(Value::List(items))), ArgumentType::Int | ArgumentType::Number) => {
                items.iter().all(|item| matches!(item, Value::Number(_)))
            }
            _ => false,
        };
        let is_typed = |literal: &Literal| {
            literal.tested_argument().is_some_and(|name| {
                tools.iter().all(|tool| self.tools[*tool].parameter(name).is_some_and(|it| suits(literal, it)))
            })
        };
        (0..literals.len()).filter(|index| is_typed(&literals[*index])).collect()
    }

    /// Each argument that is read must be declared by every tool, or by one of them if `has` tests it.
    pub(super) fn check_fields(&mut self, uses: &Uses, tools: &[ToolId]) -> Option<()> {
        let check = |(key, span): (&(Input, String), &Span)| {
            let lacks = |tool: &&Tool| !tool.is_open && tool.parameter(&key.1).is_none();
            let lacking: Vec<&Tool> = tools.iter().map(|tool| &self.tools[*tool]).filter(lacks).collect();
            let is_tested = uses.tested_fields.contains(key) && lacking.len() < tools.len();
            match lacking.first() {
                Some(tool) if !is_tested => self.report(no_such_argument(tool, &key.1, *span)),
                _ => Some(()),
            }
        };
        every(uses.fields.iter().filter(|((input, _), _)| *input == Input::Args).map(check)).map(drop)
    }
}

/// The verb whose requests have this input. `None` if all requests have it.
pub fn owner_of(input: Input) -> Option<Verb> {
    match input {
        Input::Args => Some(Verb::Call),
        Input::Query => Some(Verb::Http),
        Input::Agent | Input::Now => None,
        _ => Some(Verb::Syscall),
    }
}

pub(super) fn no_such_argument(tool: &Tool, name: &str, span: Span) -> Diagnostic {
    let unknown = Diagnostic::unknown("argument", name, span, tool.parameters.iter().map(|parameter| &*parameter.name));
    Diagnostic { message: format!("the tool `{}` has no argument `{name}`", tool.written), ..unknown }
}
