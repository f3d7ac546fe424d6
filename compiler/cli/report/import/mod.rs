//! A policy of any format as a tidy file in the language.

mod programs;
mod statement;

use std::collections::{BTreeMap, HashMap, HashSet};

use polc_core::policy::{Block, Effect, Loss, Rule, Verb};
use polc_formats::overridden;
use polc_solver::Model;
use polc_syntax::source::{Authorship, FileId, Origin, Sources};
use polc_syntax::text::{self, visible};

use self::statement::{Statement, comment, wrapped};

pub struct Import {
    files: Vec<String>,
    body: String,
    /// Whether some rule had to be put another way, which may have changed an answer.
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
    /// `written` is what the author wrote in the language, in each of the `files`. What those import stays an import.
    pub fn of(model: &Model, sources: &Sources, files: &[FileId], written: &[String]) -> Self {
        let policy = model.policy;
        let is_translated =
            |origin: &Origin| origin.authorship != Authorship::Written && files.contains(&origin.span.file);
        let rules = policy.rules.iter().filter(|rule| rule.block == Block::Top && is_translated(&rule.origin));
        let mut statements: Vec<(&Rule, Statement)> =
            rules.flat_map(|rule| alive(model, rule).into_iter().map(move |statement| (rule, statement))).collect();
        let is_rewritten = programs::rewrite(&mut statements, &policy.anchors);

        // Within a section, the tool's own defaults come apart from what the file asks for.
        let mut sections: BTreeMap<(Section, bool), Vec<String>> = BTreeMap::new();
        let is_implied = |origin: &Origin| origin.authorship == Authorship::Implied;
        statements.sort_by_key(|(rule, _)| (rule.effect, rule.approver.is_some()));
        for (rule, statement) in merged(statements) {
            let place = (Section::of(rule.selector.verbs[0]), is_implied(&rule.origin));
            sections.entry(place).or_default().push(wrapped(&statement.text()));
        }
        let origins = files.iter().flat_map(|file| &sources.file(*file).statements).filter(|it| is_translated(it));
        for origin in origins {
            let section = match origin.text.split_whitespace().next() {
                Some("allow" | "ask" | "deny" | "import") => continue,
                Some("tool") => Section::Tools,
                _ => Section::Process,
            };
            sections.entry((section, is_implied(origin))).or_default().push(origin.text.lines().map(wrapped).collect());
        }

        let mut body: String = written.iter().map(|text| format!("\n{text}\n")).collect();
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
        Self { files, body, is_rewritten, losses: losses.collect() }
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

/// The statement without what denials leave nothing of, which `check` would take for a mistake.
fn alive(model: &Model, rule: &Rule) -> Vec<Statement> {
    let statement = Statement::parse(&rule.origin.text);
    let (verbs, targets) = (&rule.selector.verbs, &rule.selector.patterns);
    let has_denials =
        |verb: &Verb| model.policy.rules.iter().any(|it| it.effect == Effect::Deny && it.selector.concerns(*verb));
    if rule.effect != Effect::Allow
        || targets.len() != statement.selection.targets.len()
        || !verbs.iter().any(has_denials)
    {
        return vec![statement];
    }
    let written = || verbs.iter().filter(|verb| **verb != Verb::Delete || !verbs.contains(&Verb::Write));
    let mut by_head: Vec<Statement> = Vec::new();
    for (target, spelling) in targets.iter().zip(&statement.selection.targets) {
        let alive: Vec<String> =
            written().filter(|verb| !overridden::is_dead(model, target, **verb)).map(Verb::to_string).collect();
        let head = alive.join(", ");
        match by_head.iter_mut().find(|part| part.head == head) {
            Some(part) => part.selection.targets.push(spelling.clone()),
            None if alive.is_empty() => {}
            None => {
                by_head.push_mut(Statement { head, ..statement.clone() }).selection.targets = vec![spelling.clone()]
            }
        }
    }
    by_head
}

/// One statement for all that differ only in their targets, each named once.
fn merged(statements: Vec<(&Rule, Statement)>) -> Vec<(&Rule, Statement)> {
    let mut merged: Vec<(&Rule, Statement)> = Vec::new();
    let (mut places, mut named) = (HashMap::new(), HashSet::new());
    for (rule, mut statement) in statements {
        let targets = std::mem::take(&mut statement.selection.targets);
        let place =
            *places.entry((statement.text(), rule.origin.authorship == Authorship::Implied)).or_insert(merged.len());
        if place == merged.len() {
            merged.push((rule, statement));
        }
        merged[place].1.selection.targets.extend(targets.into_iter().filter(|it| named.insert((place, it.clone()))));
    }
    merged
}
