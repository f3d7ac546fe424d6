//! From the parse tree to statements, selectors and requests.

use super::ast::*;
use super::grammar::Rule;
use super::tree::{Cursor, Lowered, Node};
use super::{condition, json};
use crate::argument_type::ArgumentType;
use crate::diagnostic::{Diagnostic, known_word};
use crate::value::Value;

/// A statement without a block.
pub fn simple(node: &Node) -> Lowered<StatementKind> {
    let mut parts = node.children();
    let keyword = parts.required();
    Ok(match node.rule() {
        Rule::version => StatementKind::Version(parts.required().text()?),
        Rule::import => StatementKind::Import(parts.required().text()?),
        Rule::param => StatementKind::Param { name: parts.required().text()?, default: parts.skip_one().text()? },
        Rule::let_ => {
            let name = parts.required().text()?;
            parts.required();
            let is_list = parts.eat(Rule::open_bracket).is_some();
            let values = parts.filter(|part| !matches!(part.rule(), Rule::comma | Rule::close_bracket));
            StatementKind::Let { name, is_list, items: items(values)? }
        }
        Rule::decision => StatementKind::Decision(Box::new(Decision {
            effect: known_word("effect", keyword.as_str(), keyword.span())?,
            selector: selector(&parts.required())?,
            guard: condition::guard(&mut parts)?,
            with: parts.after(Rule::kw_with).map(|word| with(&word, &mut parts)).transpose()?,
            by: parts.text_after(Rule::kw_by)?,
            despite: parts.text_after(Rule::kw_despite)?,
            because: parts.text_after(Rule::kw_because)?,
        })),
        Rule::label => StatementKind::Label {
            name: parts.required().text()?,
            selector: selector(&parts.required())?,
            guard: condition::guard(&mut parts)?,
        },
        Rule::limit => StatementKind::Limit {
            selector: selector(&parts.required())?,
            amount: parts.skip_one().item()?,
            period: parts.skip_one().text()?,
            because: parts.text_after(Rule::kw_because)?,
        },
        Rule::clause | Rule::fact => StatementKind::Clause(Box::new(Clause {
            name: parts.required().text()?,
            head: parts
                .eat(Rule::arguments)
                .map(|head| condition::expressions(&head, 0))
                .transpose()?
                .unwrap_or_default(),
            body: condition::guard(&mut parts)?,
        })),
        Rule::assertion => StatementKind::Assertion {
            claim: Box::new(claim(&mut parts)?),
            because: parts.text_after(Rule::kw_because)?,
        },
        Rule::waiver => StatementKind::Waiver {
            is_gap: parts.eat(Rule::kw_gap).is_some(),
            subject: parts.required().text()?,
            selector: parts.eat(Rule::selector).map(|node| selector(&node)).transpose()?,
            because: parts.skip_one().text()?,
        },
        other => unreachable!("{other:?} is not a statement"),
    })
}

impl<'t> Cursor<'t> {
    /// The node after a token that says nothing, such as `=`.
    fn skip_one(&mut self) -> Node<'t> {
        self.required();
        self.required()
    }
}

pub(crate) fn block_name(header: &Node) -> Lowered<Text> {
    header.children().skip_one().text()
}

fn items<'t>(nodes: impl IntoIterator<Item = Node<'t>>) -> Lowered<Vec<Item>> {
    nodes.into_iter().map(|node| node.item()).collect::<Lowered<Box<[_]>>>().map(Vec::from)
}

fn words(parts: &mut Cursor) -> Lowered<Vec<Text>> {
    parts.separated(Rule::comma).iter().map(Node::text).collect::<Lowered<Box<[_]>>>().map(Vec::from)
}

fn with(word: &Node, parts: &mut Cursor) -> Lowered<Spanned<With>> {
    Ok(word.spanned(match word.rule() {
        Rule::kw_approval => With::Approval,
        Rule::kw_kill => With::Kill,
        _ => With::Errno(parts.required().text()?),
    }))
}

fn claim(parts: &mut Cursor) -> Lowered<Claim> {
    let keyword = parts.required();
    Ok(if keyword.rule() == Rule::kw_within {
        Claim::Within(parts.required().text()?)
    } else if keyword.rule() == Rule::kw_invariant {
        Claim::Invariant(condition::condition(&parts.required(), 0)?)
    } else if keyword.rule() == Rule::kw_possible {
        Claim::Possible { selector: selector(&parts.required())?, guard: condition::guard(parts)? }
    } else if let Some(from) = parts.text_after(Rule::kw_flow)? {
        Claim::NoFlow { from, to: parts.skip_one().text()? }
    } else {
        Claim::Answer {
            promise: known_word("assertion", keyword.as_str(), keyword.span())?,
            selector: selector(&parts.required())?,
            guard: condition::guard(parts)?,
        }
    })
}

fn selector(node: &Node) -> Lowered<Selector> {
    let mut parts = node.children();
    let verbs = words(&mut parts)?;
    let first = targets(&mut parts)?;
    let mut except = Vec::new();
    while parts.eat(Rule::kw_except).is_some() {
        except.push(targets(&mut parts)?);
    }
    Ok(Selector { span: node.span(), verbs, patterns: first, except })
}

fn targets(outer: &mut Cursor) -> Lowered<Patterns> {
    let methods =
        outer.eat(Rule::methods).map(|methods| words(&mut methods.children())).transpose()?.unwrap_or_default();
    let mut parts = outer.required().children();
    let listed = items(parts.separated(Rule::comma))?;
    let mut list_after = |keyword| parts.eat(keyword).map_or(Ok(Vec::new()), |_| items(parts.separated(Rule::comma)));
    Ok(Patterns { methods, items: listed, at: list_after(Rule::kw_at)?, from: list_after(Rule::kw_from)? })
}

pub fn tool(node: &Node, body: Option<Vec<Statement>>) -> Lowered<StatementKind> {
    let mut tool = Tool { name: block_name(node)?, parameters: Vec::new(), is_open: false, does: Vec::new(), body };
    for part in node.children() {
        let mut inner = part.children();
        match part.rule() {
            Rule::parameter if inner.eat(Rule::dots).is_some() => tool.is_open = true,
            Rule::parameter => tool.parameters.push(Parameter {
                name: inner.required().text()?,
                is_optional: inner.eat(Rule::question).is_some(),
                argument_type: argument_type(&inner.skip_one())?,
            }),
            Rule::does => tool.does.push(does(&part)?),
            _ => {}
        }
    }
    Ok(StatementKind::Tool(Box::new(tool)))
}

fn argument_type(node: &Node) -> Lowered<ArgumentType> {
    let mut parts = node.children();
    if let Some(item) = parts.after(Rule::open_bracket) {
        return Ok(ArgumentType::List(Box::new(argument_type(&item)?)));
    }
    let Some(word) = parts.eat(Rule::word) else {
        let choices =
            parts.separated(Rule::bar).iter().map(|choice| Ok(choice.text()?.value)).collect::<Lowered<_>>()?;
        return Ok(ArgumentType::Choice(choices));
    };
    ArgumentType::NAMED.iter().find(|(name, _)| *name == word.as_str()).map(|(_, named)| named.clone()).ok_or_else(
        || {
            Box::new(Diagnostic::unknown(
                "type",
                word.as_str(),
                word.span(),
                ArgumentType::NAMED.iter().map(|(name, _)| *name),
            ))
        },
    )
}

fn does(node: &Node) -> Lowered<Does> {
    let mut parts = node.children();
    parts.required();
    let verbs = words(&mut parts)?;
    let listed =
        parts.eat(Rule::methods).map(|methods| words(&mut methods.children())).transpose()?.unwrap_or_default();
    let mut methods: Vec<Expr> =
        listed.into_iter().map(|Spanned { value, span }| Spanned { value: ExprKind::String(value), span }).collect();
    let mut target = condition::expression(&parts.required(), 0)?;
    if let Some(url) = parts.next() {
        methods.push(std::mem::replace(&mut target, condition::expression(&url, 0)?));
    }
    Ok(Does { span: node.span(), verbs, methods, target })
}

pub fn setting(node: &Node) -> Lowered<Setting> {
    let mut parts = node.children();
    Ok(Setting {
        span: node.span(),
        key: parts.required().text()?,
        selector: parts.eat(Rule::selector).map(|node| selector(&node)).transpose()?,
        values: items(parts.filter(|part| part.rule() != Rule::colon))?,
    })
}

pub fn step(node: &Node) -> Lowered<Spanned<Step>> {
    let mut parts = node.children();
    let first = parts.skip_one();
    let step = match first.rule() {
        Rule::word => Step::Expect {
            expected: known_word("answer", first.as_str(), first.span())?,
            request: request(&parts.required())?,
            because: parts.text_after(Rule::kw_because)?,
        },
        Rule::kw_refused => Step::Given { request: request(&parts.required())?, outcome: GivenResult::Refused },
        Rule::kw_approved => Step::Given {
            request: request(&parts.required())?,
            outcome: GivenResult::Approved {
                approval: parts.skip_one().text()?,
                approver: parts.skip_one().text()?.value,
            },
        },
        Rule::kw_result => Step::Result {
            request: request(&parts.skip_one())?,
            result: call_result(&parts.required(), &parts.required())?,
        },
        Rule::request => {
            let result = parts.next().map(|keyword| call_result(&keyword, &parts.required())).transpose()?;
            Step::Given {
                request: request(&first)?,
                outcome: result.map_or(GivenResult::WentAhead, GivenResult::Finished),
            }
        }
        _ => Step::Context { key: first.text()?, text: parts.required().text()? },
    };
    Ok(node.spanned(step))
}

/// `returns JSON` or `fails "text"`.
fn call_result(keyword: &Node, value: &Node) -> Lowered<Result<Value, String>> {
    Ok(if keyword.rule() == Rule::kw_returns { Ok(json::value(value)?) } else { Err(value.text()?.value) })
}

pub fn request(node: &Node) -> Lowered<Request> {
    let mut parts = node.children();
    Ok(Request {
        verb: parts.required().text()?,
        method: parts.eat(Rule::method).map(|method| method.text()).transpose()?,
        target: parts.required().text()?,
        at: parts.text_after(Rule::kw_at)?,
        from: parts.text_after(Rule::kw_from)?,
        json: parts.eat(Rule::json).map(|node| json::value(&node)).transpose()?,
        arguments: parts
            .filter(|part| part.rule() == Rule::bits)
            .map(|bits| items(bits.children().separated(Rule::bar)))
            .collect::<Lowered<_>>()?,
    })
}
