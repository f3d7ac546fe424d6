//! Follows the expansions within a word, and the commands that they run.

use brush_parser::ParserOptions;
use brush_parser::word::{self, TildeExpr, WordPiece, WordPieceWithSource};

use super::words::{Piece, Word};
use super::{DEEPEST, Form, Reader};

impl Reader<'_> {
    pub(super) fn word(&mut self, written: &str) -> Word {
        let mut pieces = self.pieces(written, false);
        // To zsh, parentheses after a pattern may hold code, and `=name` is the path of that program.
        if pieces.contains(&Piece::Bare('(')) {
            self.unknown(written);
        }
        if matches!(pieces[..], [Piece::Bare('='), Piece::Bare(c) | Piece::Quoted(c), ..] if c.is_alphanumeric()) {
            pieces[0] = Piece::Text;
        }
        let mut word = Word::new(&pieces);
        if let Word::Computed { is_number, .. } = &mut word {
            *is_number = matches!(written.trim_matches('"'), "$?" | "$$" | "$!" | "$#");
        }
        word
    }

    /// Within `[[ ]]` a pattern is not expanded to file names.
    pub(super) fn operand(&mut self, written: &str) {
        self.pieces(written, false);
    }

    /// The value of an assignment is neither split nor globbed.
    pub(super) fn assignment(&mut self, written: &str) -> Word {
        let unsplit = |piece| match piece {
            Piece::Bare(c) => Piece::Quoted(c),
            Piece::Words => Piece::Text,
            Piece::Quoted(_) | Piece::Text => piece,
        };
        let pieces = self.pieces(written, false);
        // The items of an array are globbed, and the first parenthesis is its own.
        if pieces.iter().filter(|piece| **piece == Piece::Bare('(')).count() > 1 {
            self.unknown(written);
        }
        Word::new(&pieces.into_iter().map(unsplit).collect::<Vec<_>>())
    }

    pub(super) fn here_document(&mut self, written: &str) {
        if written.contains(['$', '`']) {
            self.pieces(written, true);
        }
    }

    /// bash evaluates the text of any variable that an expression names, and runs the substitutions in its subscripts.
    pub(super) fn arithmetic(&mut self, written: &str) {
        if !written
            .replace("$?", "")
            .replace("$#", "")
            .chars()
            .all(|c| c.is_ascii_digit() || " \t+-*/%()<>=!&|^~?:".contains(c))
        {
            self.unknown(written);
        }
    }

    fn pieces(&mut self, written: &str, is_document: bool) -> Vec<Piece> {
        let parse = if is_document { word::parse_heredoc } else { word::parse };
        let mut pieces = Vec::new();
        match is_shallow(written).then(|| parse(written, &ParserOptions::default()).ok()).flatten() {
            Some(parsed) => self.expand(written, &parsed, false, &mut pieces),
            None => {
                self.unknown(written);
                pieces.push(Piece::Words);
            }
        }
        pieces
    }

    fn expand(&mut self, written: &str, parsed: &[WordPieceWithSource], is_quoted: bool, out: &mut Vec<Piece>) {
        let computed = if is_quoted { Piece::Text } else { Piece::Words };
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
                WordPiece::DoubleQuotedSequence(inner) => self.expand(written, inner, true, out),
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
                    self.expand(written, inner, true, &mut Vec::new());
                    out.push(Piece::Words);
                }
                WordPiece::ParameterExpansion(_) => {
                    if !is_inert(source) {
                        self.record(Form::Unparsed, [source]);
                        self.unknown(source);
                    }
                    // zsh needs no braces around a subscript, and reads `$#name` as a length.
                    let after = written.get(*end_index..).filter(|_| !source.ends_with('}')).unwrap_or_default();
                    let after = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
                    let is_constant = |subscript: &str| {
                        subscript.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-').starts_with(']')
                    };
                    if !after.strip_prefix('[').is_none_or(is_constant) {
                        self.unknown(source);
                    }
                    out.push(if source.contains('@') { Piece::Words } else { computed });
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.arithmetic(&expression.value);
                    // IFS may hold a digit.
                    out.push(computed);
                }
                // Backslashes in backquotes are removed before the command is parsed.
                WordPiece::BackquotedCommandSubstitution(_) if source.contains('\\') => {
                    self.record(Form::Unparsed, [source]);
                    self.unknown(source);
                    out.push(computed);
                }
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    let outside = self.directories.clone();
                    self.recording.substitutions += 1;
                    self.line(line);
                    self.recording.substitutions -= 1;
                    self.directories = outside;
                    out.push(computed);
                }
            }
        }
    }
}

/// The word parser backtracks over nested and unclosed brackets, at a cost that doubles with each.
pub(super) fn is_shallow(written: &str) -> bool {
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

/// Whether a parameter expansion only reads a variable: it runs nothing, computes nothing and assigns nothing.
fn is_inert(source: &str) -> bool {
    let Some(inner) = source.strip_prefix("${") else { return true };
    let after_name = inner.trim_start_matches('#').trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let takes_text = ["}", ":-", ":+", ":?", "-", "+", "?", "#", "%", "/", "^", ",", "@}", "*}"]
        .iter()
        .any(|operator| after_name.starts_with(operator));
    takes_text && !after_name.contains(['(', '`', '{', '['])
}
