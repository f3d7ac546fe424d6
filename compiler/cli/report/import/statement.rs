//! A rule that a reader has made, taken apart just enough to merge it with others and lay it out.

const WIDTH: usize = 120;
const CLAUSES: [&str; 8] = ["at", "from", "except", "if", "unless", "with", "because", "does"];

/// Its lists hold items as they are spelt, with their quotes.
#[derive(Clone)]
pub struct Statement {
    pub effect: String,
    /// The verbs.
    pub head: String,
    pub selection: Selection,
    pub excepts: Vec<Selection>,
    /// From the guard on.
    pub rest: String,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    pub methods: Vec<String>,
    pub targets: Vec<String>,
    pub at: Vec<String>,
    pub from: Vec<String>,
}

/// The runs between blanks, with each string in one piece.
fn words(text: &str) -> Vec<&str> {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_gap = |c: char| {
        in_string ^= c == '"' && !is_escaped;
        is_escaped = in_string && c == '\\' && !is_escaped;
        !in_string && c.is_ascii_whitespace()
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

struct Words<'t>(std::iter::Peekable<std::vec::IntoIter<&'t str>>);

impl Words<'_> {
    fn list(&mut self) -> Vec<String> {
        let mut items = Vec::new();
        for word in self.0.by_ref() {
            items.push(word.trim_end_matches(',').to_owned());
            if !word.ends_with(',') {
                break;
            }
        }
        items
    }

    fn list_after(&mut self, keyword: &str) -> Vec<String> {
        self.0.next_if_eq(&keyword).map(|_| self.list()).unwrap_or_default()
    }

    fn selection(&mut self, is_http: bool) -> Selection {
        let has_methods = is_http && self.0.peek().is_some_and(|word| !word.starts_with('"'));
        let methods = if has_methods { self.list() } else { Vec::new() };
        Selection { methods, targets: self.list(), at: self.list_after("at"), from: self.list_after("from") }
    }
}

impl Selection {
    fn text(&self) -> String {
        let lists = [("", &self.methods), ("", &self.targets), ("at ", &self.at), ("from ", &self.from)];
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        lists.map(|(keyword, items)| format!(" {keyword}{}", items.join(", "))).collect()
    }
}

impl Statement {
    /// `text` is that of an `allow`, `ask` or `deny`, with a space after each comma, as the readers write it.
    pub fn parse(text: &str) -> Self {
        let mut words = Words(words(text).into_iter().peekable());
        let (effect, head) = (words.list().concat(), words.list().join(", "));
        let selection = words.selection(head == "http");
        let mut excepts = Vec::new();
        while words.0.next_if_eq(&"except").is_some() {
            excepts.push(words.selection(head == "http"));
        }
        Self { effect, head, selection, excepts, rest: words.0.collect::<Vec<_>>().join(" ") }
    }

    pub fn text(&self) -> String {
        let excepts: String = self.excepts.iter().map(|except| format!(" except{}", except.text())).collect();
        format!("{} {}{}{excepts} {}", self.effect, self.head, self.selection.text(), self.rest)
    }
}

/// One line of the language within the width, as far as its words allow. If it is too long, each clause starts a line.
pub fn wrapped(line: &str) -> String {
    let indent = &line[..line.len() - line.trim_start().len()];
    let is_long = line.trim_end().chars().count() > WIDTH;
    fill(&words(line), indent, &format!("{indent}    "), |word| is_long && CLAUSES.contains(&word))
}

/// `text` must have no line break of its own. A long word is cut, since a comment's words mean nothing.
pub fn comment(text: &str, lead: &str) -> String {
    let characters: Vec<Vec<char>> = text.split(' ').map(|word| word.chars().collect()).collect();
    let pieces: Vec<String> =
        characters.iter().flat_map(|word| word.chunks(WIDTH - 4)).map(String::from_iter).collect();
    let next = format!("#{}", " ".repeat(lead.len() - 1));
    fill(&pieces.iter().map(String::as_str).collect::<Vec<_>>(), lead, &next, |_| false)
}

fn fill(words: &[&str], first: &str, next: &str, starts_line: impl Fn(&str) -> bool) -> String {
    let (mut out, mut column) = (first.to_owned(), first.len());
    for (place, word) in words.iter().enumerate() {
        let length = word.chars().count();
        if place > 0 && (column + 1 + length > WIDTH || starts_line(word)) {
            out.extend(["\n", next]);
            column = next.len();
        } else if place > 0 {
            out.push(' ');
            column += 1;
        }
        out += word;
        column += length;
    }
    out + "\n"
}
