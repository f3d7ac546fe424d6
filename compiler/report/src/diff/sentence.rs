//! Sentences in which a user's text stands only within double quotes.

use polc_syntax::text;

/// Splits a sentence into polc's own words and the user's text within its double quotes, which is marked.
pub fn pieces(sentence: &str) -> Vec<(String, bool)> {
    let mut pieces = vec![(String::new(), false)];
    let mut characters = sentence.chars();
    while let Some(c) = characters.next() {
        let last = pieces.len() - 1;
        match (c, pieces[last].1) {
            ('"', is_quoted) => pieces.push((String::new(), !is_quoted)),
            ('\\', true) => pieces[last]
                .0
                .extend(characters.next().into_iter().flat_map(|c| (c != '"').then_some('\\').into_iter().chain([c]))),
            _ => pieces[last].0.push(c),
        }
    }
    pieces
}

fn joined(pieces: &[(String, bool)]) -> String {
    let whole = |(piece, is_quoted): &(String, bool)| match is_quoted {
        true => format!("\"{}\"", piece.replace('"', "\\\"")),
        false => piece.clone(),
    };
    pieces.iter().map(whole).collect()
}

/// The sentence with at most about this many characters of each quotation. The middle is left out, since a command's script
/// and a path's file stand at the end.
pub fn abridged(sentence: &str, characters: usize) -> String {
    let mut pieces = pieces(sentence);
    for (piece, _) in pieces.iter_mut().filter(|(piece, is_quoted)| *is_quoted && piece.chars().count() > characters) {
        let end: String = piece.chars().skip(piece.chars().count() - characters / 2).collect();
        // An escape that is cut in two could end the quotation.
        *piece = text::shorten(piece, characters / 2) + end.trim_start_matches('\\');
    }
    joined(&pieces)
}

/// A sentence split around its first quotation. Sentences with one template can be said at once.
pub struct Template {
    pub before: String,
    /// With its quotes. Empty if the sentence quotes nothing.
    pub object: String,
    pub after: String,
}

impl Template {
    pub fn of(sentence: &str) -> Self {
        let pieces = pieces(sentence);
        let part = |range: std::ops::Range<usize>| joined(pieces.get(range).unwrap_or_default());
        Self { before: part(0..1), object: part(1..2), after: part(2..pieces.len()) }
    }

    /// The template without what follows the object, where the sentence stays true and whole without that.
    #[must_use]
    pub fn without_details(self) -> Self {
        match &*self.before {
            "now runs " | "no longer runs " if !self.after.contains("without asking") => {
                Self { after: " by itself".to_owned(), ..self }
            }
            before
                if before.starts_with("no")
                    && before.ends_with("the MCP server ")
                    && !self.after.contains("without asking") =>
            {
                let adverb = if before.starts_with("now ") { "now" } else { "no longer" };
                Self { before: format!("{adverb} uses the MCP server "), after: String::new(), ..self }
            }
            _ => self,
        }
    }

    /// The sentence for several objects, of which it names at most `most`.
    pub fn filled(&self, objects: &[String], most: usize) -> String {
        // Naming one more takes no more room than counting it.
        let most = if objects.len() == most + 1 { objects.len() } else { most };
        let rest = objects.len().checked_sub(most).filter(|rest| *rest > 0).map(|rest| format!("{rest} more"));
        let is_plural = objects.len() > 1
            && [
                "the syscall ",
                "the tool ",
                "the plugin ",
                "the MCP server ",
                "the script ",
                "the subagent ",
                "the architecture ",
            ]
            .iter()
            .any(|it| self.before.ends_with(it));
        let before = if is_plural { format!("{}s ", self.before.trim_end()) } else { self.before.clone() };
        format!("{before}{}{}", text::list(objects.iter().take(most).cloned().chain(rest), "and"), self.after)
    }
}
