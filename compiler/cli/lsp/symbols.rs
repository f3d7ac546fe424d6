//! Completion, and going to a definition.

use polc_core::editing::{Completion, Kind, Symbols};
use polc_syntax::source::Span;
use serde_json::{Value, json};

use super::positions::Range;
use super::request::{HandlerResult, RequestContext, RequestError};

const MAX_DEFINITIONS: usize = 200;

/// The symbols of the policy that the request's buffer belongs to, and the cursor in it.
pub fn at_cursor(request: &RequestContext, root: &str) -> Result<(Symbols, Span), RequestError> {
    let symbols = request.workspace.symbols(root)?;
    let cursor = request.position()?.cursor(&symbols.sources, request.buffer()?.file_in(&symbols.sources)?);
    Ok((symbols, cursor))
}

pub fn completions(request: &RequestContext) -> HandlerResult {
    let buffer = request.buffer()?;
    if !buffer.is_in_the_language() {
        return Ok(Value::Null);
    }
    let (symbols, cursor) = at_cursor(request, &request.workspace.root_of(buffer))?;
    let (replaced, completions) = symbols.completions(cursor);
    let range = Range::of(replaced, &symbols.sources);
    let item = |Completion { text, kind, detail }| {
        let mut item = json!({
            "label": text,
            "kind": item_kind(kind),
            "sortText": format!("{:02}{text}", kind as u8),
            "textEdit": {"range": range, "newText": text},
        });
        if let Some(detail) = detail {
            item["detail"] = detail.into();
        }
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

pub fn definitions(request: &RequestContext) -> HandlerResult {
    let workspace = &request.workspace;
    let (symbols, cursor) = at_cursor(request, &workspace.root_of(request.buffer()?))?;
    let location = |span: Span| workspace.location(span, &symbols.sources, &symbols.sources.file(span.file).name);
    Ok(symbols.definitions(cursor).into_iter().take(MAX_DEFINITIONS).filter_map(|(span, _)| location(span)).collect())
}
