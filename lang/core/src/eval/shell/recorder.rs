//! Records each command as the reader meets it, if the caller asked for a [`Recording`].

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, IoFileRedirectKind as Kind};

use super::Reader;
use super::recording::{Form, Recording, WrittenCommand};
use super::variables::Value;

impl Reader<'_> {
    pub(super) fn record<'w>(&mut self, form: Form, words: impl IntoIterator<Item = &'w str>) {
        let Recording { commands: Some(commands), substitutions, has_function, .. } = &mut self.recording else {
            return;
        };
        let literal = |(name, value): &(String, Value)| {
            Some((name.clone(), value.iter().map(|piece| piece.character()).collect::<Option<String>>()?))
        };
        commands.push(WrittenCommand {
            form,
            assignments: Vec::new(),
            words: words.into_iter().map(str::to_owned).collect(),
            here_strings: Vec::new(),
            here_documents: Vec::new(),
            known: self.choice.values.iter().filter_map(literal).collect(),
            directories: self.directories.clone(),
            is_forwarded: *substitutions > 0 || *has_function,
            is_script_parsed: false,
            is_piped: false,
        });
    }

    pub(super) fn record_command(&mut self, simple: &ast::SimpleCommand, is_script_parsed: bool, is_piped: bool) {
        self.record(Form::Command, simple.word_or_name.iter().map(|word| &*word.value));
        let Some(command) = self.recording.commands.as_mut().and_then(|commands| commands.last_mut()) else { return };
        command.is_script_parsed = is_script_parsed;
        command.is_piped = is_piped;
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0).map(|item| (item, true));
        let after = simple.suffix.iter().flat_map(|suffix| &suffix.0).map(|item| (item, false));
        for (item, is_before_program) in before.chain(after) {
            match item {
                Item::AssignmentWord(_, word) if is_before_program => command.assignments.push(word.value.clone()),
                Item::AssignmentWord(_, word) | Item::Word(word) => command.words.push(word.value.clone()),
                Item::ProcessSubstitution(..) => command.words.push("/dev/stdin".to_owned()),
                Item::IoRedirect(ast::IoRedirect::HereString(_, word)) => command.here_strings.push(word.value.clone()),
                Item::IoRedirect(ast::IoRedirect::HereDocument(_, document)) => {
                    command.here_documents.push((document.doc.value.clone(), document.requires_expansion));
                }
                Item::IoRedirect(ast::IoRedirect::File(Some(0), ..)) => command.is_piped = false,
                Item::IoRedirect(ast::IoRedirect::File(None, kind, _)) => {
                    command.is_piped &= !matches!(kind, Kind::Read | Kind::ReadAndWrite | Kind::DuplicateInput);
                }
                Item::IoRedirect(_) => {}
            }
        }
    }
}
