//! What the grammar admits at the end of an unfinished text.

use super::grammar::Rule;
use super::trace::Lexeme;
use super::{expected, parser};

/// A slot for something that the grammar does not spell out.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Statement,
    Setting,
    Verb,
    Target,
    Name,
    String,
    Word,
    Type,
    Condition,
    Value,
}

pub struct Next<'t> {
    /// Where the unfinished statement, setting or step starts.
    pub start: usize,
    /// The first word of the last statement with a block.
    pub block: &'t str,
    pub keywords: Vec<String>,
    pub slots: Vec<Slot>,
}

impl<'t> Next<'t> {
    /// `None` if the last item has a mistake before its end.
    pub fn after(text: &'t str) -> Option<Self> {
        // Nothing admits this character, so the parser stops there and says what it tried.
        let unfinished = format!("{text}\0");
        let (trace, _) = parser::trace(&unfinished);
        let stop = trace.stop.filter(|stop| stop.error == text.len())?;
        let header = &trace.lexemes[..trace.lexemes.iter().rposition(Lexeme::opens_block).unwrap_or(0)];
        let block = header.iter().rfind(|it| it.role.starts_item).map_or("", |it| &text[it.start..it.end()]);
        let is_in_settings = stop.rule == Rule::setting_item;
        let slot = |rule: &Rule| match rule {
            Rule::kw_version | Rule::statement_end if stop.rule == Rule::statement => Some(Slot::Statement),
            Rule::setting | Rule::close_brace if is_in_settings => Some(Slot::Setting),
            Rule::selector | Rule::request => Some(Slot::Verb),
            Rule::targets | Rule::group => Some(Slot::Target),
            Rule::name => Some(Slot::Name),
            Rule::string => Some(Slot::String),
            Rule::word => Some(Slot::Word),
            Rule::type_ => Some(Slot::Type),
            Rule::condition | Rule::literal => Some(Slot::Condition),
            Rule::expression | Rule::operand | Rule::list => Some(Slot::Value),
            _ => None,
        };
        let slots = stop.expected.iter().filter_map(slot).collect();
        Some(Self { start: stop.start, block, keywords: expected::keywords(&stop.expected), slots })
    }
}
