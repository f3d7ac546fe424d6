//! Splits a program's arguments into options and operands.

use super::programs::{Program, TEXT_OPTIONS, is_listed};

/// A program's arguments, split as getopt_long(3) would split them.
#[derive(Default)]
pub(crate) struct Parsed<'w> {
    /// Each with its value, if it is known to take one or has one after `=`.
    pub options: Vec<(String, Option<&'w str>)>,
    pub operands: Vec<&'w str>,
    /// The values that may be paths, and the words of options that may have one attached.
    pub values: Vec<&'w str>,
    /// Values that are no paths, unless their option was itself the value of an unknown option before it.
    pub doubtful: Vec<&'w str>,
}

impl<'w> Parsed<'w> {
    pub fn new(program: &Program, words: &'w [String]) -> Self {
        let mut parsed = Self::default();
        let mut words = words.iter().map(String::as_str);
        let mut may_be_value = false;
        while let Some(word) = words.next() {
            let left = words.clone();
            let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            if word == "--" {
                parsed.operands.extend(words.by_ref());
            } else if !word.starts_with('-') || word == "-" {
                parsed.operands.push(word);
            } else if is_listed(TEXT_OPTIONS, name) || is_listed(program.text_options, name) {
                parsed.options.push((name.to_owned(), value.or_else(|| words.next())));
            } else if word.starts_with("--") || program.names == "find" {
                parsed.options.push((name.to_owned(), value));
                parsed.values.extend(value);
            } else {
                parsed.add_short_options(program, word, &mut words);
            }
            let taken = left.clone().next().filter(|_| left.len() > words.len() && word != "--");
            parsed.doubtful.extend(taken.filter(|_| may_be_value));
            let is_short_of_diff = word.starts_with('-') && is_listed(program.names, "diff");
            may_be_value = taken.is_none() && value.is_none() && (word.starts_with("--") || is_short_of_diff);
        }
        parsed
    }

    fn add_short_options(&mut self, program: &Program, word: &'w str, later: &mut impl Iterator<Item = &'w str>) {
        for (at, letter) in word.char_indices().skip(1).take_while(|(_, letter)| letter.is_ascii_alphanumeric()) {
            let option = format!("-{letter}");
            let is_path = is_listed(program.path_options, &option);
            if is_path || is_listed(program.text_options, &option) {
                let value = Some(&word[at + 1..]).filter(|attached| !attached.is_empty()).or_else(|| later.next());
                self.values.extend(value.filter(|_| is_path));
                self.options.push((option, value));
                return;
            }
            self.options.push((option, None));
        }
        self.values.push(word);
    }

    /// Whether one of these options is given. A long option may be abbreviated, or have a suffix.
    pub fn has(&self, list: &str) -> bool {
        let is_meant = |given: &str, listed: &str| {
            let is_long = given.starts_with("--") && listed.starts_with("--");
            given == listed || is_long && (given.starts_with(listed) || given.len() > 2 && listed.starts_with(given))
        };
        self.options.iter().any(|(given, _)| list.split(' ').any(|listed| is_meant(given, listed)))
    }

    /// Whether ripgrep's `--files` is given, where that cannot be the value of the option before it.
    pub(crate) fn lists_files_only(&self) -> bool {
        let Some(index) = self.options.iter().position(|(name, _)| name == "--files") else { return false };
        self.options[..index].last().is_none_or(|(name, value)| {
            let is_flag = name.starts_with("--no-") || is_listed("--follow --hidden --null --unrestricted", name);
            value.is_some() || !name.starts_with("--") || is_flag
        })
    }

    pub(crate) fn values_of(&self, list: &'static str) -> impl Iterator<Item = &'w str> {
        self.options.iter().filter(move |(name, _)| is_listed(list, name)).filter_map(|(_, value)| *value)
    }
}
