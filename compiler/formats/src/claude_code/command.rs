//! Translates the specifier of a `Bash` rule, which is a glob on a command's text, into a pattern on its words.

pub enum Command {
    Pattern(String),
    /// The specifier has `|`, `&&` or `;`, at which commands are split before any rule sees them.
    Compound,
    /// The specifier has no wildcard but a final `:*`, and has a space at either end or two in a row. Only a command
    /// with the same spaces matches.
    Padded,
    /// The specifier has a redirection or an empty word.
    Unrepresented,
}

pub fn translate(specifier: &str) -> Command {
    let (text, is_prefix) = specifier.strip_suffix(":*").map_or((specifier, false), |prefix| (prefix, true));
    let mut words: Vec<String> = Vec::new();
    let mut word = String::new();
    let (mut quote, mut has_empty_word) = (None, false);
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match (quote, c) {
            (_, '*') if is_prefix => push_literal(&mut word, c),
            (_, '*') if word.ends_with("**") => {}
            (_, '*') => word += "**",
            (Some(open), _) if c == open => {
                quote = None;
                has_empty_word |= word.is_empty() && characters.peek().is_none_or(|next| *next == ' ');
            }
            // The rule's own syntax escapes these, inside quotes too.
            (_, '\\') if let Some(escaped) = characters.next_if(|next| "()*\\".contains(*next)) => {
                push_literal(&mut word, escaped);
            }
            (None, '\\') => push_literal(&mut word, characters.next().unwrap_or(c)),
            (Some('"'), '\\') if let Some(escaped) = characters.next_if(|next| "\"$`".contains(*next)) => {
                push_literal(&mut word, escaped);
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, ' ' | '\t') => words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty())),
            (None, '<' | '>') => return Command::Unrepresented,
            (None, '&') if characters.peek() == Some(&'>') => return Command::Unrepresented,
            (None, '|' | '&' | ';' | '\n') => return Command::Compound,
            _ => push_literal(&mut word, c),
        }
    }
    // A prefix may end inside quotes, and the word then goes on.
    if is_prefix && quote.is_some() && !word.ends_with("**") {
        word += "**";
    }
    words.extend(Some(word).filter(|word| !word.is_empty()));
    if is_prefix && words.last().is_none_or(|last| !last.ends_with("**")) {
        words.push("**".to_owned());
    }
    if has_empty_word || words.is_empty() {
        return Command::Unrepresented;
    }
    let is_padded = text.trim() != text || text.contains("  ") && !text.contains(['"', '\'']);
    if is_padded && (is_prefix || !text.contains('*')) {
        return Command::Padded;
    }
    // The spaces around a wildcard must match too. So a wildcard can stand for no word only if it is last and the only
    // one.
    let may_vanish = is_prefix || words.iter().filter(|word| word.contains("**")).count() == 1;
    let end = words.len() - usize::from(may_vanish);
    for word in words[..end].iter_mut().filter(|word| *word == "**") {
        *word = "* **".to_owned();
    }
    Command::Pattern(words.join(" "))
}

fn push_literal(word: &mut String, c: char) {
    match c {
        '$' | '*' | '?' | '[' | '{' | '}' => word.extend(['[', c, ']']),
        ' ' | '\t' | '\n' | '\'' | '"' | '\\' | '|' | '&' | ';' | '<' | '>' | '^' => word.extend(['\\', c]),
        _ => word.push(c),
    }
}

/// Patterns that cover all that an allow rule may run beyond its own pattern. The rule matches text, so a word that the
/// shell computes can become anything, and a wildcard can lie within one quoted word.
pub(crate) fn beyond_pattern(specifier: &str) -> Vec<String> {
    const KEYWORDS: [&str; 9] = ["!", "case", "do", "elif", "else", "if", "then", "until", "while"];
    let text = specifier.strip_suffix(":*").unwrap_or(specifier);
    let is_one_command = matches!(translate(specifier), Command::Pattern(_));
    let has_inner_wildcard = text.trim_end_matches('*').contains('*') && specifier.ends_with('*');
    if is_one_command && !has_inner_wildcard && !text.contains(['$', '`', '?', '[', '{']) {
        return Vec::new();
    }
    if text.contains('`') || text.contains("$(") || !is_one_command && text.contains(['(', '{']) {
        return vec!["**".to_owned()];
    }
    let known_start = |command: &str| {
        let words = command.split_whitespace().skip_while(|word| KEYWORDS.contains(word));
        let mut words = words.peekable();
        words.peek()?;
        let is_plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "-_./=:@+%~,".contains(c));
        Some(words.take_while(is_plain).chain(["**"]).collect::<Vec<_>>().join(" "))
    };
    let commands = if is_one_command { vec![text] } else { text.split(['|', '&', ';', '\n']).collect() };
    commands.into_iter().filter_map(known_start).collect()
}
