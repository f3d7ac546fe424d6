//! Completion, and going to a definition.

use polc_core::editing::{Completion, Kind, Symbols};
use polc_syntax::source::Span;
use serde_json::{Value, json};

use super::positions::Range;
use super::{Answer, Failure, Question};

const MOST_DEFINITIONS: usize = 200;

/// The names of the policy that the question's buffer belongs to, and the cursor in it.
pub fn at_cursor(question: &Question, root: &str) -> Result<(Symbols, Span), Failure> {
    let symbols = question.workspace.symbols(root)?;
    let cursor = question.position()?.cursor(&symbols.sources, question.buffer()?.among(&symbols.sources)?);
    Ok((symbols, cursor))
}

pub fn completions(question: &Question) -> Answer {
    let buffer = question.buffer()?;
    if !buffer.is_in_the_language() {
        return Ok(Value::Null);
    }
    let (symbols, cursor) = at_cursor(question, &question.workspace.root_of(buffer))?;
    let (replaced, completions) = symbols.completions(cursor);
    let range = Range::of(replaced, &symbols.sources);
    let item = |Completion { text, kind, detail }| {
        let mut item = json!({
            "label": text,
            "kind": item_kind(kind),
            "sortText": format!("{:02}{text}", kind as u8),
            "textEdit": {"range": range, "newText": text},
        });
        detail.into_iter().for_each(|detail| item["detail"] = detail.into());
        item
    };
    Ok(completions.into_iter().map(item).collect())
}

/// The protocol's `CompletionItemKind`.
fn item_kind(kind: Kind) -> u8 {
    match kind {
        Kind::Tool | Kind::Function => 3,
        Kind::Argument => 5,
        Kind::Variable => 6,
        Kind::Relation => 8,
        Kind::Task => 9,
        Kind::Let | Kind::Param => 12,
        Kind::Keyword => 14,
        Kind::File => 17,
        Kind::Approval | Kind::Label => 20,
        Kind::Constant => 21,
    }
}

pub fn definitions(question: &Question) -> Answer {
    let workspace = &question.workspace;
    let (symbols, cursor) = at_cursor(question, &workspace.root_of(question.buffer()?))?;
    let place = |span: Span| workspace.place(span, &symbols.sources, &symbols.sources.file(span.file).name);
    Ok(symbols.definitions(cursor).into_iter().take(MOST_DEFINITIONS).filter_map(|(span, _)| place(span)).collect())
}
