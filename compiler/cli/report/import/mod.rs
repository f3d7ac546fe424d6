//! Prints a policy of any format as a tidy file in the language.

mod programs;

use std::collections::{BTreeMap, HashMap, HashSet};

use polc_analysis::overridden;
use polc_core::document::{Document, Piece};
use polc_core::policy::{Block, Effect, Loss, Policy, Rule, Verb};
use polc_solver::Model;
use polc_syntax::ast::Decision;
use polc_syntax::build::{Generated, GeneratedRule, word};
use polc_syntax::source::{Authorship, FileId, Sources, Span};
use polc_syntax::text::{self, visible};

const WIDTH: usize = 120;

/// The documents are not those from which the policy was resolved.
#[derive(Debug, thiserror::Error)]
#[error("the files changed while they were being read")]
pub struct FilesChanged;

pub struct Import {
    files: Vec<String>,
    body: String,
    /// Whether some rule had to be rewritten, which may have changed an answer.
    pub is_rewritten: bool,
    /// What the result lacks, a sentence each.
    pub losses: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Files,
    Network,
    Commands,
    Tools,
    Process,
}

impl Section {
    fn of(verb: Verb) -> Self {
        match verb {
            Verb::Read | Verb::Write | Verb::Delete | Verb::Exec => Self::Files,
            Verb::Connect | Verb::Http | Verb::Udp | Verb::Listen | Verb::Socket => Self::Network,
            Verb::Run => Self::Commands,
            Verb::Call => Self::Tools,
            Verb::Syscall | Verb::Capability | Verb::Env => Self::Process,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Files => "Files",
            Self::Network => "Network",
            Self::Commands => "Commands",
            Self::Tools => "Tools",
            Self::Process => "The process",
        }
    }
}

impl Import {
    /// `documents` are those of the files to print. What those files import stays an import.
    pub fn of(model: &Model, sources: &Sources, documents: &[(FileId, Document)]) -> Result<Self, FilesChanged> {
        let policy = model.policy;
        let mut rules = Vec::new();
        for (rule, syntax) in generated_rules(policy, documents)? {
            rules.extend(without_dead_parts(model, rule, syntax).into_iter().map(|part| (rule, part)));
        }
        let is_rewritten = programs::rewrite(&mut rules, &policy.anchors);

        // Within a section, the tool's own defaults come apart from what the file asks for.
        let mut sections: BTreeMap<(Section, bool), Vec<String>> = BTreeMap::new();
        let mut add = |section, authorship, statement: &Generated| {
            sections.entry((section, authorship == Authorship::Implied)).or_default().push(statement.wrapped(WIDTH));
        };
        rules.sort_by_key(|(rule, _)| (rule.effect, rule.approver.is_some()));
        for (rule, syntax) in merged(rules) {
            add(Section::of(rule.selector.verbs[0]), rule.origin.authorship, &GeneratedRule::from(syntax).into());
        }
        for piece in documents.iter().flat_map(|(_, document)| &document.pieces) {
            let Piece::Generated { statement, authorship, .. } = piece else { continue };
            match statement {
                Generated::Rule(_) | Generated::Import(_) => {}
                Generated::Tool(..) => add(Section::Tools, *authorship, statement),
                Generated::Sandbox(_) => add(Section::Process, *authorship, statement),
            }
        }

        let files: Vec<FileId> = documents.iter().map(|(file, _)| *file).collect();
        let written = documents.iter().flat_map(|(_, document)| written_statements(document));
        let mut body: String = written.map(|text| format!("\n{text}\n")).collect();
        for ((section, is_implied), statements) in sections {
            let remark = if is_implied { ": what the tool adds by itself" } else { "" };
            body += &format!("\n# {}{remark}\n{}", section.title(), statements.concat());
        }
        let unmodelled = policy.unmodelled.iter().filter(|entry| files.contains(&entry.span.file));
        let losses = unmodelled.map(|entry| {
            let outcome = match entry.loss {
                Loss::Grant => "the tool may allow more",
                Loss::Restriction => "the tool may allow less",
                Loss::Behaviour => "no answer depends on it",
            };
            format!("{}: {} ({outcome})", sources.location(entry.span), visible(&entry.what))
        });
        let files = files.iter().map(|file| visible(&sources.file(*file).name)).collect();
        Ok(Self { files, body, is_rewritten, losses: losses.collect() })
    }

    pub fn text(&self) -> String {
        let mut out = comment(&format!("Imported from {}.", text::list(&self.files, "and")), "# ");
        if !self.losses.is_empty() {
            out += "#\n# Not carried over:\n";
            out.extend(self.losses.iter().map(|loss| comment(loss, "# - ")));
        }
        out + "version 1\n" + &self.body
    }
}

/// Each top-level rule that a reader built from one of the documents, with its syntax tree. The resolver keeps the order
/// of a file's rules, so the two lists of each file are paired by position.
fn generated_rules<'p, 'd>(
    policy: &'p Policy,
    documents: &'d [(FileId, Document)],
) -> Result<Vec<(&'p Rule, &'d Decision)>, FilesChanged> {
    let mut by_file = BTreeMap::new();
    for (file, document) in documents {
        let rules = document.pieces.iter().filter_map(|piece| match piece {
            Piece::Generated { statement: Generated::Rule(rule), origin, .. } => {
                Some((Span::new(*file, origin.clone()), &rule.decision))
            }
            _ => None,
        });
        by_file.insert(*file, rules);
    }
    let mut pairs = Vec::new();
    for rule in &policy.rules {
        let is_generated = rule.block == Block::Top && rule.origin.authorship != Authorship::Written;
        if is_generated && let Some(rules) = by_file.get_mut(&rule.origin.span.file) {
            let (_, syntax) = rules.next().filter(|(span, _)| *span == rule.origin.span).ok_or(FilesChanged)?;
            pairs.push((rule, syntax));
        }
    }
    if by_file.into_values().flatten().next().is_some() { Err(FilesChanged) } else { Ok(pairs) }
}

/// A grant without the verbs and patterns that denials override, which `check` would report as errors. It is split where
/// its patterns keep different verbs.
fn without_dead_parts(model: &Model, rule: &Rule, syntax: &Decision) -> Vec<Decision> {
    let (verbs, patterns) = (&rule.selector.verbs, &rule.selector.patterns);
    let items = &syntax.selector.patterns.items;
    let has_denials =
        |verb: &Verb| model.policy.rules.iter().any(|it| it.effect == Effect::Deny && it.selector.concerns(*verb));
    if rule.effect != Effect::Allow || patterns.len() != items.len() || !verbs.iter().any(has_denials) {
        return vec![syntax.clone()];
    }
    // `write` includes `delete`.
    let written = || verbs.iter().filter(|verb| **verb != Verb::Delete || !verbs.contains(&Verb::Write));
    let mut parts: Vec<Decision> = Vec::new();
    for (pattern, item) in patterns.iter().zip(items) {
        let live: Vec<_> = written().filter(|verb| !overridden::is_dead(model, pattern, **verb)).map(word).collect();
        match parts.iter_mut().find(|part| part.selector.verbs == live) {
            Some(part) => part.selector.patterns.items.push(item.clone()),
            None if live.is_empty() => {}
            None => {
                let selector = &mut parts.push_mut(syntax.clone()).selector;
                (selector.verbs, selector.patterns.items) = (live, vec![item.clone()]);
            }
        }
    }
    parts
}

/// One rule for each group that differs only in its patterns, with each pattern listed once.
fn merged(rules: Vec<(&Rule, Decision)>) -> Vec<(&Rule, Decision)> {
    let mut merged: Vec<(&Rule, Decision)> = Vec::new();
    let (mut indices, mut listed) = (HashMap::new(), HashSet::new());
    for (rule, mut syntax) in rules {
        let items = std::mem::take(&mut syntax.selector.patterns.items);
        let key = (syntax.clone(), rule.origin.authorship == Authorship::Implied);
        let index = *indices.entry(key).or_insert(merged.len());
        if index == merged.len() {
            merged.push((rule, syntax));
        }
        let new_items = items.into_iter().filter(|item| listed.insert((index, item.clone())));
        merged[index].1.selector.patterns.items.extend(new_items);
    }
    merged
}

/// The statements that a file has in the language already, with their comments and tests.
fn written_statements(document: &Document) -> Vec<String> {
    let text = |piece: &Piece| match piece {
        Piece::Written(range) => {
            let before = &document.text[..range.start];
            let indent = &before[before.trim_end_matches(' ').len()..];
            Some(unindented(&document.text[range.clone()], indent))
        }
        Piece::Quoted { statements, .. } => Some(unindented(statements, "")),
        Piece::Generated { .. } | Piece::Translated { .. } | Piece::Implied { .. } => None,
    };
    document.pieces.iter().filter_map(text).filter(|text| !text.is_empty()).collect()
}

/// The text without this indentation, and without `version 1`, which the result has once.
fn unindented(text: &str, indent: &str) -> String {
    let lines = text.lines().map(|line| line.strip_prefix(indent).unwrap_or(line));
    let lines: Vec<&str> = lines.map(|line| line.strip_prefix("version 1").map_or(line, str::trim_start)).collect();
    lines.join("\n").trim().to_owned()
}

/// A comment that starts with `lead`, filled to the width. `text` must have no line break. A word that is longer than a
/// line is cut.
fn comment(text: &str, lead: &str) -> String {
    let words: Vec<Vec<char>> = text.split(' ').map(|word| word.chars().collect()).collect();
    let (mut out, mut column) = (lead.to_owned(), lead.len());
    for (index, word) in words.iter().flat_map(|word| word.chunks(WIDTH - 4)).enumerate() {
        if index > 0 && column + 1 + word.len() > WIDTH {
            out += &format!("\n{:1$}", "#", lead.len());
            column = lead.len();
        } else if index > 0 {
            out.push(' ');
            column += 1;
        }
        out.extend(word);
        column += word.len();
    }
    out + "\n"
}
