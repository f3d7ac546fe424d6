//! From the parse tree to literals and expressions. `depth` is how deep in the resulting tree a node lies, which
//! brackets alone do not bound: `1 + 1 + …` nests too.

use super::ast::{Aggregate, Expr, ExprKind, Literal, LiteralKind, Spanned, Test};
use super::grammar::Rule;
use super::tree::{Cursor, Lowered, Node};
use crate::diagnostic::{Code, Diagnostic, known_word};
use crate::keywords::{Aggregator, Arithmetic, Comparison};
use crate::limits;
use crate::text::Word;

fn deeper(node: &Node, depth: usize, by: usize) -> Lowered<usize> {
    if depth + by > limits::NESTING {
        let message = format!("this condition is nested deeper than the limit of {}", limits::NESTING);
        return Err(Box::new(Diagnostic::new(Code::TooLarge, node.span(), message)));
    }
    Ok(depth + by)
}

/// `if C`, `unless C` or both, if the cursor is at one.
pub fn guard(parts: &mut Cursor) -> Lowered<Option<Literal>> {
    let required = parts.after(Rule::kw_if).map(|node| condition(&node, 0)).transpose()?;
    let excluded = parts.after(Rule::kw_unless).map(|node| condition(&node, 0)).transpose()?;
    let excluded =
        excluded.map(|literal| Spanned { span: literal.span, value: LiteralKind::NotGroup(Box::new(literal)) });
    Ok(match (required, excluded) {
        (Some(first), Some(second)) => {
            Some(Spanned { span: first.span.to(second.span), value: LiteralKind::All(vec![first, second]) })
        }
        (first, second) => first.or(second),
    })
}

pub fn condition(node: &Node, depth: usize) -> Lowered<Literal> {
    let (literals, separators): (Vec<_>, Vec<_>) = node.children().partition(|part| part.rule() == Rule::literal);
    if let Some(odd) = separators.iter().find(|separator| separator.rule() != separators[0].rule()) {
        return Err(Box::new(
            odd.error("mixing commas and `or` needs parentheses").help("write `a, (b or c)` or `(a, b) or c`"),
        ));
    }
    let mut literals = Vec::from(literals.iter().map(|node| literal(node, depth)).collect::<Lowered<Box<[_]>>>()?);
    Ok(match separators.first().map(Node::rule) {
        None => literals.remove(0),
        Some(Rule::comma) => node.spanned(LiteralKind::All(literals)),
        Some(_) => node.spanned(LiteralKind::Any(literals)),
    })
}

fn literal(node: &Node, depth: usize) -> Lowered<Literal> {
    let mut parts = node.children();
    let mut negations = std::iter::from_fn(|| parts.eat(Rule::kw_not)).count();
    let depth = deeper(node, depth, negations)?;
    let mut is_group = false;
    let kind = if let Some(subject) = parts.after(Rule::kw_has) {
        LiteralKind::Has(Box::new(expression(&subject, depth)?))
    } else {
        let left = parts.required();
        if let Some(operator) = parts.next() {
            let word = operator.as_str().rsplit(char::is_whitespace).next().unwrap_or_default();
            negations += usize::from(word != operator.as_str());
            let test = match (word, Comparison::from_word(word)) {
                (_, Some(comparison)) => Test::Compare(comparison),
                ("=", _) => Test::Bind,
                ("in", _) => Test::In,
                _ => Test::Text(known_word("operator", word, operator.span())?),
            };
            LiteralKind::Test(
                Box::new(expression(&left, depth)?),
                test,
                Box::new(expression(&parts.required(), depth)?),
            )
        } else if let Some(group) = parenthesised(&left) {
            is_group = true;
            condition(&group, deeper(node, depth, 1)?)?.value
        } else {
            relation(&left, depth)?
        }
    };
    let negate = if is_group { LiteralKind::NotGroup } else { LiteralKind::Not };
    Ok((0..negations).fold(node.spanned(kind), |inner, _| node.spanned(negate(Box::new(inner)))))
}

fn relation(node: &Node, depth: usize) -> Lowered<LiteralKind> {
    let Spanned { value, span } = expression(node, depth)?;
    match value {
        ExprKind::Call(name, arguments) => Ok(LiteralKind::Relation(name, arguments)),
        ExprKind::Name(name) if name.starts_with(char::is_lowercase) => {
            Ok(LiteralKind::Relation(Spanned { value: name, span }, Vec::new()))
        }
        _ => Err(Box::new(
            node.error("this is a value, not a condition").help("compare it with something, as in `… == true`"),
        )),
    }
}

/// The condition inside an expression that is nothing but parentheses.
fn parenthesised<'t>(expression: &Node<'t>) -> Option<Node<'t>> {
    let [operand] = &expression.children().take(2).collect::<Vec<_>>()[..] else { return None };
    let mut parts = operand.children();
    parts.after(Rule::open_paren).filter(|_| parts.count() == 1)
}

pub fn expressions(list: &Node, depth: usize) -> Lowered<Vec<Expr>> {
    let depth = deeper(list, depth, 1)?;
    list.children().filter(|part| part.rule() == Rule::expression).map(|node| expression(&node, depth)).collect()
}

pub fn expression(node: &Node, depth: usize) -> Lowered<Expr> {
    let mut parts = node.children();
    let depth = deeper(node, depth, node.children().count() / 2)?;
    let mut operands = vec![operand(&parts.required(), depth)?];
    let mut operators: Vec<Arithmetic> = Vec::new();
    loop {
        let next =
            parts.next().map(|node| known_word::<Arithmetic>("operator", node.as_str(), node.span())).transpose()?;
        while let Some(operator) =
            operators.pop_if(|pending| next.is_none_or(|next| pending.precedence() >= next.precedence()))
        {
            let (right, left) = (operands.remove(operands.len() - 1), operands.remove(operands.len() - 1));
            let span = left.span.to(right.span);
            operands.push(Spanned { span, value: ExprKind::Binary(Box::new(left), operator, Box::new(right)) });
        }
        let Some(next) = next else { return Ok(operands.remove(0)) };
        operators.push(next);
        operands.push(operand(&parts.required(), depth)?);
    }
}

fn operand(node: &Node, depth: usize) -> Lowered<Expr> {
    let wrappers =
        node.children().filter(|part| matches!(part.rule(), Rule::minus | Rule::dot | Rule::open_bracket)).count();
    let depth = deeper(node, depth, wrappers)?;
    let mut parts = node.children();
    let signs = std::iter::from_fn(|| parts.eat(Rule::minus)).count();
    let mut value = atom(&mut parts, depth)?;
    while let Some(mark) = parts.next() {
        let (start, base, key) = (value.span, Box::new(value), parts.required());
        value = match mark.rule() {
            Rule::dot => Spanned { span: start.to(key.span()), value: ExprKind::Field(base, key.text()?) },
            _ => Spanned {
                span: start.to(parts.required().span()),
                value: ExprKind::Index(base, Box::new(expression(&key, depth)?)),
            },
        };
    }
    Ok((0..signs).fold(value, |inner, _| node.spanned(ExprKind::Negate(Box::new(inner)))))
}

fn atom(parts: &mut Cursor, depth: usize) -> Lowered<Expr> {
    let node = parts.required();
    Ok(match node.rule() {
        Rule::string => node.spanned(ExprKind::String(node.text()?.value)),
        Rule::quantity => node.spanned(ExprKind::Quantity(node.as_str().to_owned())),
        Rule::list => node.spanned(ExprKind::List(expressions(&node, depth)?)),
        Rule::aggregate => node.spanned(ExprKind::Aggregate(Box::new(aggregate(&node, deeper(&node, depth, 1)?)?))),
        Rule::open_paren => {
            let (inner, close) = (parts.required(), parts.required());
            let tokens: Vec<Node> = inner.children().flat_map(|literal| literal.children()).take(2).collect();
            let [only] = &tokens[..] else {
                return Err(inner.error("this is a condition, but a value is needed here"));
            };
            Spanned { span: node.span().to(close.span()), value: expression(only, deeper(&node, depth, 1)?)?.value }
        }
        _ => match parts.eat(Rule::arguments) {
            Some(arguments) => Spanned {
                span: node.span().to(arguments.span()),
                value: ExprKind::Call(node.text()?, expressions(&arguments, depth)?),
            },
            None => node.spanned(ExprKind::Name(node.as_str().to_owned())),
        },
    })
}

fn aggregate(node: &Node, depth: usize) -> Lowered<Aggregate> {
    let mut parts = node.children();
    let word = parts.required();
    let aggregator: Aggregator = known_word("aggregate", word.as_str(), word.span())?;
    let value = parts.eat(Rule::expression).map(|node| expression(&node, depth)).transpose()?;
    let by = parts.after(Rule::kw_by).map(|node| expression(&node, depth)).transpose()?;
    let (takes, form) = match aggregator {
        Aggregator::Count => ((false, false), ""),
        Aggregator::Sum | Aggregator::Min | Aggregator::Max => ((true, false), " X"),
        Aggregator::Latest | Aggregator::First => ((true, true), " X by E"),
    };
    if (value.is_some(), by.is_some()) != takes {
        return Err(word.error(format!("this aggregate is written `{aggregator}{form} {{ … }}`")));
    }
    parts.required();
    Ok(Aggregate { aggregator, value, by, body: condition(&parts.required(), depth)? })
}
