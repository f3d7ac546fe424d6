//! Turns pest's list of expected rules into a sentence.

use std::collections::BTreeSet;

use pest::error::{Error, ErrorVariant, InputLocation};

use super::grammar::Rule;
use super::scan::{self, RESERVED, Token};
use super::tree::Placement;
use crate::diagnostic::{Code, Diagnostic};
use crate::text;

/// Where in the parsed text the error is.
pub fn offset(error: &Error<Rule>) -> usize {
    let (InputLocation::Pos(offset) | InputLocation::Span((offset, _))) = error.location;
    offset
}

pub fn explain(error: &Error<Rule>, source: &str, placement: Placement) -> Diagnostic {
    let at = offset(error);
    let ErrorVariant::ParsingError { positives, .. } = &error.variant else {
        return Diagnostic::new(Code::TooLarge, placement.span(0..0), "this statement is nested too deeply");
    };
    let found = scan::tokens(source, at).next();
    let previous = scan::tokens(source, 0).take_while(|token| token.start < at).last();
    let here = |token: Token| placement.span(token.start..token.end());

    if let Some(token) =
        found.filter(|token| token.text.starts_with('"') && (token.text.len() == 1 || !token.text.ends_with('"')))
    {
        return Diagnostic::new(Code::Syntax, here(token), "this string is not closed on its line");
    }
    let could_end = positives.contains(&Rule::statement_end) || positives.contains(&Rule::EOI);
    let wanted: BTreeSet<String> = positives.iter().filter_map(|rule| describe(*rule)).collect();
    let shown = found.map_or("the end".to_owned(), |token| format!("`{}`", text::shorten(token.text, 40)));
    let message = match previous {
        None if positives.contains(&Rule::kw_version) => format!("expected a statement, found {shown}"),
        _ if wanted.is_empty() || wanted.len() > 6 || could_end => format!("unexpected {shown}"),
        _ => format!("expected {}, found {shown}", text::list(&wanted, "or")),
    };
    // What is missing belongs to the unfinished line, not to the statement that follows it.
    let is_next_statement = |token: &Token| {
        let gap = previous.and_then(|previous| source.get(previous.end()..token.start));
        RESERVED.contains(&token.text) && (token.starts_line || gap.is_some_and(|gap| gap.contains('\n')))
    };
    let span = found.filter(|token| !is_next_statement(token)).or(previous).map_or(placement.span(0..0), here);

    let may_start = positives.contains(&Rule::statement_end) || positives.contains(&Rule::kw_version);
    let keywords = keywords(positives);
    let keywords = keywords.iter().map(String::as_str).chain(RESERVED.iter().copied().filter(|_| may_start));
    let slip = found.filter(Token::is_word).and_then(|token| text::nearest(token.text, keywords));
    let error = Diagnostic::new(Code::Syntax, span, message);
    let mistake =
        found.filter(|token| !is_next_statement(token)).and_then(|token| common_mistake(token, previous, positives));
    if mistake.is_none() && slip.is_some() {
        return error.suggest_word(slip);
    }
    let help = mistake.or_else(|| previous.is_none().then(|| starts(positives)).flatten()).or_else(|| {
        (could_end && !wanted.is_empty()).then(|| format!("what may come here is {}", text::list(&wanted, "or")))
    });
    Diagnostic { help, ..error }
}

/// The words among what is expected, other than those that start a statement.
pub fn keywords(expected: &[Rule]) -> Vec<String> {
    let word = |rule: &Rule| Some(describe(*rule)?.strip_prefix('`')?.strip_suffix('`')?.to_owned());
    let tests = ["in", "like", "matches", "under"].into_iter().filter(|_| expected.contains(&Rule::comparison));
    let words = expected.iter().filter_map(word).filter(|word| word.starts_with(char::is_alphabetic));
    words.chain(tests.map(str::to_owned)).collect()
}

fn starts(expected: &[Rule]) -> Option<String> {
    expected.contains(&Rule::kw_version).then(|| format!("a statement starts with {}", text::list(RESERVED, "or")))
}

fn common_mistake(found: Token, previous: Option<Token>, expected: &[Rule]) -> Option<String> {
    let follows_word = previous.is_some_and(|previous| previous.end() == found.start && !previous.text.ends_with('"'));
    let in_condition = expected.contains(&Rule::operator);
    let help = match found.text {
        "`" if previous.is_none() => "if this is the fence of a Markdown block, remove both fences",
        "'" | "“" | "”" | "‘" | "’" | "`" => "strings are written in straight double quotes",
        ";" => "statements need no `;`",
        "and" | "&" if in_condition || previous.is_some_and(|previous| previous.text == "&") => {
            "write a comma for \"and\""
        }
        "|" if in_condition => "write `or`",
        "!" => "write `not`",
        "when" | "where" if expected.contains(&Rule::kw_if) => "a condition starts with `if` or `unless`",
        ":" if expected.contains(&Rule::kw_if) && !follows_word => "write `if` before a condition",
        "/" if previous.is_none() || expected.contains(&Rule::statement_end) && !follows_word => {
            "a comment starts with `#`"
        }
        "/" | "." | "~" | "*" | ":" if !in_condition && !expected.contains(&Rule::type_) => {
            "paths, hosts and patterns are written in double quotes"
        }
        word if RESERVED.contains(&word) && (expected.contains(&Rule::targets) || expected.contains(&Rule::name)) => {
            return Some(format!("`{word}` is a reserved word; a tool with that name is written \"{word}\""));
        }
        _ if found.text.starts_with('"') && expected.contains(&Rule::comma) => {
            "a comma may be missing before it; HTTP methods are written in capitals"
        }
        _ if found.text.starts_with(|c: char| c.is_whitespace() || text::is_invisible(c)) => {
            "this is an invisible character; replace it with a space"
        }
        _ => return None,
    };
    Some(help.to_owned())
}

fn describe(rule: Rule) -> Option<String> {
    let description = match rule {
        Rule::comma => "`,`",
        Rule::colon => "`:`",
        Rule::bar => "`|`",
        Rule::question => "`?`",
        Rule::equals => "`=`",
        Rule::open_paren | Rule::arguments => "`(`",
        Rule::close_paren => "`)`",
        Rule::close_bracket => "`]`",
        Rule::open_brace => "`{`",
        Rule::close_brace => "`}`",
        Rule::does => "`does`",
        Rule::given => "`given`",
        Rule::expectation => "`expect`",
        Rule::string => "a string",
        Rule::quantity | Rule::number | Rule::bits => "a number",
        Rule::word | Rule::name | Rule::identifier | Rule::field => "a name",
        Rule::method | Rule::methods => "a method such as GET",
        Rule::selector => "a verb such as `read`",
        Rule::targets => "a pattern",
        Rule::request => "a request such as `read \"/etc/hosts\"`",
        Rule::condition | Rule::literal => "a condition",
        Rule::expression | Rule::operand | Rule::list => "a value",
        Rule::comparison | Rule::operator => "an operator",
        Rule::parameter => "an argument such as `id: string`",
        Rule::type_ => "a type",
        Rule::setting => "a setting",
        Rule::json | Rule::json_object => "a JSON value",
        _ => return format!("{rule:?}").strip_prefix("kw_").map(|keyword| format!("`{keyword}`")),
    };
    Some(description.to_owned())
}
