//! Reads and writes the syntax of git-config(1), as git's own `config.c` reads it.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Setting {
    /// In lower case, as is the key.
    pub section: String,
    pub subsection: Option<String>,
    pub key: String,
    /// A key without a value means `true`.
    pub value: Option<String>,
}

type Input<'t> = Peekable<Chars<'t>>;

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\r')
}

fn is_of_key(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '-'
}

fn take_while(input: &mut Input, is_taken: impl Fn(char) -> bool) -> String {
    std::iter::from_fn(|| input.next_if(|character| is_taken(*character))).collect()
}

/// What follows a `[`.
fn header(input: &mut Input) -> Option<(String, Option<String>)> {
    let name = take_while(input, |character| is_of_key(character) || character == '.').to_ascii_lowercase();
    if input.next_if_eq(&']').is_some() {
        // `[a.b]` is the old spelling of `[a "b"]`.
        let parts = name.split_once('.').map(|(section, rest)| (section.to_owned(), Some(rest.to_owned())));
        return (!name.is_empty()).then(|| parts.unwrap_or((name, None)));
    }
    if take_while(input, is_blank).is_empty() || input.next()? != '"' {
        return None;
    }
    let mut subsection = String::new();
    loop {
        match input.next().filter(|character| *character != '\n')? {
            '"' => return (input.next()? == ']').then_some((name, Some(subsection))),
            '\\' => subsection.push(input.next().filter(|character| *character != '\n')?),
            character => subsection.push(character),
        }
    }
}

/// What follows a `=`, to the end of its line.
fn value(input: &mut Input) -> Option<String> {
    let (mut value, mut blanks, mut is_quoted) = (String::new(), String::new(), false);
    loop {
        match input.next().unwrap_or('\n') {
            '\n' => return (!is_quoted).then_some(value),
            blank if is_blank(blank) && !is_quoted => blanks.extend((!value.is_empty()).then_some(blank)),
            '#' | ';' if !is_quoted => _ = take_while(input, |character| character != '\n'),
            character => {
                value.extend(blanks.drain(..));
                match character {
                    '"' => is_quoted = !is_quoted,
                    '\\' => match input.next().unwrap_or('\n') {
                        '\n' => {}
                        't' => value.push('\t'),
                        'b' => value.push('\u{8}'),
                        'n' => value.push('\n'),
                        same @ ('\\' | '"') => value.push(same),
                        _ => return None,
                    },
                    _ => value.push(character),
                }
            }
        }
    }
}

/// The settings in their order. `None` if git would refuse the text, or would cut a value short at a NUL.
pub(crate) fn parse(text: &str) -> Option<Vec<Setting>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    let (mut input, mut settings, mut within) = (text.chars().peekable(), Vec::new(), None);
    while let Some(&first) = input.peek() {
        match first {
            '#' | ';' => _ = take_while(&mut input, |character| character != '\n'),
            _ if first == '\n' || is_blank(first) => _ = input.next(),
            '[' => within = Some(input.next().and_then(|_| header(&mut input))?),
            _ if first.is_ascii_alphabetic() => {
                let key = take_while(&mut input, is_of_key).to_ascii_lowercase();
                take_while(&mut input, |character| matches!(character, ' ' | '\t'));
                let value = match input.next().unwrap_or('\n') {
                    '\n' => None,
                    '=' => Some(value(&mut input)?),
                    _ => return None,
                };
                let (section, subsection) = within.clone()?;
                settings.push(Setting { section, subsection, key, value });
            }
            _ => return None,
        }
    }
    (!text.contains('\0')).then_some(settings)
}

impl Setting {
    pub fn new(section: &str, key: &str, value: &str) -> Self {
        Self { section: section.to_owned(), subsection: None, key: key.to_owned(), value: Some(value.to_owned()) }
    }

    /// `section.key`, without the subsection, which may be a URL with a password in it.
    pub fn name(&self) -> String {
        format!("{}.{}", self.section, self.key)
    }
}

/// The setting under a header of its own, on two lines.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        let subsection = self.subsection.as_deref().map_or(String::new(), |name| format!(" {}", quoted(name)));
        let value = self.value.as_deref().map_or(String::new(), |value| format!(" = {}", quoted(value)));
        writeln!(f, "[{}{subsection}]\n{}{value}", self.section, self.key)
    }
}
