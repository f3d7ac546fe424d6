//! Follows the expansions within a word, and the commands that they run.

use brush_parser::ParserOptions;
use brush_parser::word::{self, TildeExpr, WordPiece, WordPieceWithSource};

use super::variables::{self, Value};
use super::words::{Context, Piece, Word, is_numeric};
use super::{DEEPEST, Form, Reader, output};

impl Reader<'_> {
    /// The words that a written word becomes in bash, and in zsh, which does not split the value of a variable.
    pub(super) fn fields(&mut self, written: &str) -> [Vec<Word>; 2] {
        let mut pieces = self.pieces(written, Context::Word);
        // To zsh, parentheses after a pattern may hold code, and `=name` is the path of that program. Braces can put a
        // `$` before a name.
        let has = |c| pieces.contains(&Piece::Bare(c));
        if has('(') || has('$') && has('{') && has(',') {
            self.unknown(written);
        }
        if matches!(pieces[..], [Piece::Bare('='), Piece::Bare(c) | Piece::Quoted(c), ..] if c.is_alphanumeric()) {
            pieces[0] = Piece::Text;
        }
        if pieces.is_empty() && !written.contains(['"', '\'']) {
            return Default::default();
        }
        [pieces.split(|piece| *piece == Piece::Bare(' ')).map(Word::new).collect(), vec![Word::new(&pieces)]]
    }

    /// A word that has to stay one, such as the file of a redirection.
    pub(super) fn word(&mut self, written: &str) -> Word {
        let [mut words, _] = self.fields(written);
        words.pop().filter(|_| words.is_empty()).unwrap_or(Word::ANYTHING)
    }

    pub(super) fn here_document(&mut self, written: &str) {
        if written.contains(['$', '`']) {
            self.pieces(written, Context::Document);
        }
    }

    pub(super) fn pieces(&mut self, written: &str, context: Context) -> Vec<Piece> {
        // Arithmetic and operands are parsed once for each level that they stand in.
        let nesting = usize::from(context == Context::Document);
        let is_affordable = self.depth <= DEEPEST;
        let mut pieces = Vec::new();
        self.depth += nesting;
        match is_affordable.then(|| parse_word(written, context == Context::Document)).flatten() {
            Some(parsed) => self.expand(written, &parsed, context, &mut pieces),
            None => {
                self.unknown(written);
                pieces.push(Piece::Words);
            }
        }
        self.depth -= nesting;
        pieces
    }

    fn expand(&mut self, written: &str, parsed: &[WordPieceWithSource], context: Context, out: &mut Vec<Piece>) {
        let is_quoted = matches!(context, Context::Quotes | Context::Document);
        // bash expands braces first, which may lengthen the name of a variable.
        let has_braces = context == Context::Word
            && parsed.iter().any(|it| matches!(&it.piece, WordPiece::Text(text) if text.contains('{')));
        for WordPieceWithSource { piece, start_index, end_index } in parsed {
            let source = written.get(*start_index..*end_index).unwrap_or(written);
            match piece {
                WordPiece::Text(text) => {
                    // The parser leaves an expansion that it does not understand as text, but the shell may understand
                    // it.
                    let rest = written.get(*start_index..).unwrap_or(written);
                    let is_expansion = |(at, _)| {
                        rest.get(at + 1..).is_none_or(|after| after.starts_with(['(', '{', '[', '~', '=', '^']))
                    };
                    if text.contains('`') || text.match_indices('$').any(is_expansion) {
                        self.unknown(written);
                    }
                    out.extend(text.chars().map(if is_quoted { Piece::Quoted } else { Piece::Bare }));
                }
                WordPiece::SingleQuotedText(text) => out.extend(text.chars().map(Piece::Quoted)),
                WordPiece::EscapeSequence(escape) => {
                    out.extend(escape.chars().skip(1).filter(|c| *c != '\n').map(Piece::Quoted))
                }
                WordPiece::DoubleQuotedSequence(inner) => self.expand(written, inner, Context::Quotes, out),
                WordPiece::TildeExpansion(TildeExpr::Home) if !self.may_set_directories => {
                    out.extend(self.anchors.home.chars().map(Piece::Quoted))
                }
                WordPiece::TildeExpansion(_) => out.push(Piece::Text),
                WordPiece::AnsiCQuotedText(text) => {
                    // A shell without `$'…'` ends the string at an escaped quote, and runs what follows.
                    if text.contains('\'') {
                        self.unknown(written);
                    }
                    out.push(Piece::Text);
                }
                WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.expand(written, inner, Context::Quotes, &mut Vec::new());
                    out.push(Piece::Words);
                }
                WordPiece::ParameterExpansion(_) => {
                    let value = self.parameter(source, written.get(*end_index..).unwrap_or_default());
                    self.insert(if has_braces { variables::unknown() } else { value }, context, out);
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.arithmetic(&expression.value);
                    self.insert(vec![Piece::Integer], context, out);
                }
                // Backslashes in backquotes are removed before the command is parsed.
                WordPiece::BackquotedCommandSubstitution(_) if source.contains('\\') => {
                    self.record(Form::Unparsed, [source]);
                    self.unknown(source);
                    self.insert(variables::unknown(), context, out);
                }
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    let line = output::substituted_line(source, line);
                    let value = self.printed_by(line, source.starts_with('$') && context != Context::Word);
                    self.insert(value, context, out);
                }
            }
        }
    }

    /// Reads a command substitution, and returns what it prints.
    fn printed_by(&mut self, line: &str, may_be_text: bool) -> Value {
        let text = output::document_text(line).filter(|_| may_be_text && self.variables.are_programs_plain());
        self.substitution(|reader| {
            let first = reader.script.commands.len();
            reader.recording.substitutions += 1;
            reader.line(line);
            reader.recording.substitutions -= 1;
            if let [cat] = &mut reader.script.commands[first..] {
                cat.only_prints_text = text.is_some() && cat.uncertainty.is_none();
            }
        });
        if let Some(text) = text {
            return text.chars().map(Piece::Quoted).collect();
        }
        let is_number = |written: &str| {
            let name = written.trim_matches('"').strip_prefix('$').filter(|name| variables::is_name(name));
            written.parse::<u32>().is_ok()
                || name.is_some_and(|name| is_numeric(&self.variables.value(name, &Vec::new())))
        };
        if output::prints_numbers(line, is_number) && self.variables.are_programs_plain() {
            return vec![Piece::Digits];
        }
        variables::unknown()
    }

    /// Adds the value of an expansion to a word. Outside quotes, the shell splits it and expands its wildcards.
    fn insert(&mut self, value: Value, context: Context, out: &mut Vec<Piece>) {
        if context != Context::Word {
            return out.extend(value);
        }
        let is_plain = |piece: &Piece| match piece {
            Piece::Quoted(c) => !"*?[]()\\\t\n".contains(*c),
            other => *other == Piece::Integer,
        };
        let has_plain_blanks = value.is_empty() || value.split(|it| *it == Piece::Quoted(' ')).all(|it| !it.is_empty());
        if value.iter().all(is_plain) && has_plain_blanks && self.variables.is_untouched("IFS") {
            out.extend(value.iter().map(|piece| if *piece == Piece::Quoted(' ') { Piece::Bare(' ') } else { *piece }));
        } else if is_numeric(&value) {
            out.extend([Piece::Digits, Piece::Split]);
        } else {
            out.push(Piece::Words);
        }
    }
}

/// The pieces of a word or a here-document, unless parsing it would cost too much.
pub(super) fn parse_word(written: &str, is_document: bool) -> Option<Vec<WordPieceWithSource>> {
    let parse = if is_document { word::parse_heredoc } else { word::parse };
    let written = if is_document { written.into() } else { output::without_document(written) };
    is_shallow(&written).then(|| parse(&written, &ParserOptions::default()).ok())?
}

/// The word parser backtracks over nested and unclosed brackets, at a cost that doubles with each.
fn is_shallow(written: &str) -> bool {
    let starts = ["$(", "${", "$["].iter().filter_map(|opener| written.find(opener));
    let Some(start) = starts.min() else { return true };
    let mut depth: usize = 0;
    written[start..].chars().all(|c| {
        match c {
            '(' | '{' | '[' => depth += 1,
            ')' | '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth <= DEEPEST
    })
}
