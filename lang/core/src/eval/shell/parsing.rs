//! Hands a line to the parser, unless that would cost too much or the parser and a shell might disagree on it.

use brush_parser::{ParserOptions, Token, ast};
use polc_syntax::limits;

/// The greatest nesting depth of a line.
pub const DEEPEST: usize = 8;

/// The parser recurses, and backtracks over parentheses, so a line that is too intricate never reaches it.
const MOST_OPENERS: usize = 256;

pub fn parse(line: &str) -> Option<ast::Program> {
    const OPENERS: &[&str] = &["(", "{", "[[", "!", "if", "while", "until", "for", "case", "select", "coproc"];
    if line.contains('\0')
        || !has_plain_document_lines(line)
        || ["$(", "${", "$["].iter().map(|opener| line.matches(opener).count()).sum::<usize>() > MOST_OPENERS
    {
        return None;
    }
    let options = ParserOptions::default();
    // A panic that the checks here do not foresee must deny one request, not end the monitor.
    let tokenize = || brush_parser::uncached_tokenize_str(line, &options.tokenizer_options());
    let tokens = std::panic::catch_unwind(tokenize).ok()?.ok()?;
    let is_doubtful = |three: &[Token]| {
        matches!((&three[0], three[0].to_str()), (Token::Operator(..), "<<" | "<<-"))
            && !is_plain_document(three[1].to_str(), three[2].to_str())
    };
    if tokens.windows(3).any(is_doubtful) || tokens.windows(2).any(names_descriptor) {
        return None;
    }
    let mut open = Vec::new();
    for token in &tokens {
        match (token, token.to_str()) {
            (Token::Operator(..), "(") | (_, "case") => open.push(token.to_str()),
            (Token::Operator(..), ")") => _ = open.pop_if(|last| *last == "("),
            (_, "esac") => _ = open.pop_if(|last| *last == "case"),
            _ => {}
        }
        if open.len() > DEEPEST {
            return None;
        }
    }
    if tokens.iter().filter(|token| OPENERS.contains(&token.to_str())).count() > MOST_OPENERS {
        return None;
    }
    brush_parser::parse_tokens(&tokens, &options).ok()
}

/// To bash, `{name}>file` is a redirection that sets a variable. The parser takes `{name}` for a word.
fn names_descriptor(pair: &[Token]) -> bool {
    let inner = pair[0].to_str().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let name = inner.and_then(|inner| inner.split('[').next()).filter(|name| !name.is_empty());
    matches!(&pair[1], Token::Operator(operator, _) if operator.starts_with(['<', '>']))
        && name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The tokenizer loses commands, panics or loops if the tag is empty, or if a substitution starts or ends between a
/// `<<` and its document. This has to be known before it runs, so any `<<` counts, even one in quotes.
fn has_plain_document_lines(line: &str) -> bool {
    let is_here_string =
        |at: usize| line[at + 2..].starts_with('<') && !line[at + 3..].starts_with('<') && !line[..at].ends_with('\\');
    let first_substitution = ["$(", "${", "$["].iter().filter_map(|opener| line.find(opener)).min();
    let mut room = 4 * limits::REQUEST_BYTES;
    let is_plain = |at: usize| {
        let rest = logical_line(&line[at + 2..]);
        room = room.saturating_sub(rest.len());
        let tag = rest.strip_prefix('-').unwrap_or(rest).trim_start_matches([' ', '\t']);
        let is_empty = ["''", "\"\"", "\\\n"].iter().any(|nothing| tag.starts_with(nothing));
        let starts_one = ["$(", "${", "$[", "$'", "$\\", "`"].iter().any(|opener| rest.contains(opener));
        let mut with_next = line[at + 2..].chars().take(rest.chars().count() + 2);
        let ends_one = first_substitution.is_some_and(|first| first < at) && with_next.any(|c| ")}]".contains(c));
        // A document within a substitution is part of a word, so `is_plain_document` never sees it.
        let may_end_early = room > 0 && first_substitution.is_some_and(|first| first < at) && {
            room = room.saturating_sub(line.len() - at);
            let name: String =
                tag.chars().filter(|c| !"'\"\\".contains(*c)).take_while(|c| !" \t;&|<>()".contains(*c)).collect();
            line[at..].lines().skip(1).any(|later| ends_document_early(later, &name))
        };
        room > 0 && !is_empty && !starts_one && !ends_one && !may_end_early
    };
    !line.contains("<\\\n")
        && line.match_indices("<<").map(|(at, _)| at).filter(|at| !is_here_string(*at)).all(is_plain)
}

/// Up to the first line break that is neither quoted nor escaped.
fn logical_line(text: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    let end = text.find(|c| {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (None, '\n') => return true,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        false
    });
    &text[..end.unwrap_or(text.len())]
}

/// Whether shells end this document where the parser does, and find the same substitutions in it.
fn is_plain_document(tag: &str, body: &str) -> bool {
    let name = tag.trim_matches(['\'', '"', '\\']);
    let is_plain_tag = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let may_end_early = body.lines().any(|line| ends_document_early(line, name));
    // Unless the tag is quoted, continued lines are joined first, which can make or hide the tag or a `$(`.
    let joins_badly =
        name == tag && body.match_indices("\\\n").any(|(at, _)| !body[..at].ends_with(' ') || at + 2 == body.len());
    is_plain_tag && !may_end_early && !joins_badly
}

/// Within `$(…)`, bash also ends a document at a line such as `END)`.
fn ends_document_early(line: &str, tag: &str) -> bool {
    line.trim_start_matches('\t').starts_with(tag) && line.contains(')')
}
