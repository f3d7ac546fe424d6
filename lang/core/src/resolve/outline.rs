//! Follows imports and blocks, to find which statements a policy has and where each one applies.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use polc_syntax::ast::{self, Statement, StatementKind, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::limits;
use polc_syntax::source::{FileId, Origin};

use super::load::Files;
use crate::policy::{Block, IdVec, TaskId, ToolId};

#[derive(Default)]
pub struct Outline<'a> {
    pub files: BTreeSet<FileId>,
    /// The statements that apply in a block. A file imported into two blocks is listed twice.
    pub scoped: Vec<(Block, &'a Statement)>,
    pub params: BTreeMap<&'a str, (&'a Text, &'a Text)>,
    pub lets: BTreeMap<&'a str, (&'a [ast::Item], bool)>,
    pub let_names: Vec<&'a Text>,
    pub tasks: IdVec<TaskId, &'a Text>,
    pub tools: IdVec<ToolId, (&'a Origin, &'a ast::Tool)>,
    pub clauses: Vec<&'a ast::Clause>,
    pub approvals: Vec<(&'a Origin, &'a Text, &'a [ast::Setting])>,
    /// Whether a label has a condition, whose errors reach every rule that asks for labels.
    pub has_guarded_label: bool,
    broken_names: HashSet<&'a str>,
    lacks_a_file: bool,
}

impl<'a> Outline<'a> {
    pub fn of(files: &'a Files, root: FileId, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let mut walk = Walk {
            files,
            diagnostics,
            outline: Self::default(),
            visited: HashSet::new(),
            names: HashMap::new(),
            is_full: false,
        };
        walk.file(root, Block::Top);
        let is_guarded = |(_, statement): &(Block, &Statement)| {
            matches!(statement.kind, StatementKind::Label { guard: Some(_), .. })
        };
        Self { has_guarded_label: walk.outline.scoped.iter().any(is_guarded), ..walk.outline }
    }

    /// Whether a definition of this name may have been lost to an earlier error.
    pub(crate) fn may_lack(&self, name: &str) -> bool {
        self.lacks_a_file || self.broken_names.contains(name)
    }
}

struct Walk<'a, 'd> {
    files: &'a Files,
    diagnostics: &'d mut Vec<Diagnostic>,
    outline: Outline<'a>,
    visited: HashSet<(FileId, Block)>,
    /// The first definition of each name, by namespace.
    names: HashMap<(&'static str, &'a str), &'a Text>,
    is_full: bool,
}

impl<'a> Walk<'a, '_> {
    fn file(&mut self, file: FileId, block: Block) {
        if self.visited.insert((file, block)) {
            let declares = self.outline.files.insert(file);
            self.statements(&self.files.statements[file.index()], block, declares, true);
        }
    }

    /// Names are global, so only the first visit to a file `declares` them. `is_file` is false for the body of a block.
    fn statements(&mut self, statements: &'a [Statement], block: Block, declares: bool, is_file: bool) {
        for (index, statement) in statements.iter().enumerate() {
            if self.is_full {
                return;
            }
            match &statement.kind {
                StatementKind::Import(path) => match self.files.referenced(path) {
                    Some(file) => self.file(file, block),
                    None => self.outline.lacks_a_file = true,
                },
                StatementKind::Broken { keyword, name } => {
                    self.outline.lacks_a_file |= keyword == "import";
                    self.outline.broken_names.insert(name);
                }
                StatementKind::Task { name, .. } if block != Block::Top => self.misplaced(name),
                StatementKind::Tool(tool) if block != Block::Top && tool.body.is_some() => self.misplaced(&tool.name),
                StatementKind::Version(number) if block != Block::Top && !(is_file && index == 0) => {
                    self.diagnostics.push(Diagnostic::new(
                        Code::Misplaced,
                        number.span,
                        "`version` must be the first statement",
                    ));
                }
                StatementKind::Version(_) => {}
                StatementKind::Param { .. }
                | StatementKind::Let { .. }
                | StatementKind::Task { .. }
                | StatementKind::Tool(_)
                | StatementKind::Clause(_)
                | StatementKind::Approval { .. } => {
                    if declares {
                        self.declare(statement);
                    }
                }
                StatementKind::Credential { name, .. } if declares && !self.is_new("credential", name) => {}
                _ if self.outline.scoped.len() + self.visited.len() > limits::STATEMENTS + limits::FILES => {
                    let message = format!(
                        "with its imports, the policy has more than the limit of {} statements",
                        limits::STATEMENTS
                    );
                    self.diagnostics.push(Diagnostic::new(Code::TooLarge, statement.origin.span, message));
                    self.is_full = true;
                }
                _ => self.outline.scoped.push((block, statement)),
            }
        }
    }

    fn misplaced(&mut self, name: &Text) {
        let error = Diagnostic::new(
            Code::Misplaced,
            name.span,
            format!("the block of `{}` stands inside another block", name.value),
        );
        self.diagnostics.push(
            error.help("move it to the top level; a tool's block applies together with whichever task is running"),
        );
    }

    fn declare(&mut self, statement: &'a Statement) {
        match &statement.kind {
            StatementKind::Param { name, default } if self.is_new("name", name) => {
                _ = self.outline.params.insert(&name.value, (name, default))
            }
            StatementKind::Let { name, items, is_list } if self.is_new("name", name) => {
                self.outline.let_names.push(name);
                _ = self.outline.lets.insert(&name.value, (items, *is_list))
            }
            StatementKind::Approval { name, settings } if self.is_new("approval", name) => {
                self.outline.approvals.push((&statement.origin, name, settings))
            }
            StatementKind::Task { name, body } if self.is_new("task", name) => {
                let task = self.outline.tasks.push_and_get_key(name);
                self.statements(body, Block::Task(task), true, false);
            }
            StatementKind::Tool(tool) if self.is_in_another_file(&statement.origin, tool) => {}
            StatementKind::Tool(tool) if self.is_new("tool", &tool.name) => {
                let id = self.outline.tools.push_and_get_key((&statement.origin, tool));
                self.statements(tool.body.as_deref().unwrap_or_default(), Block::Tool(id), true, false);
            }
            StatementKind::Clause(clause) => {
                // A relation is defined in one file only. If another file could add rows, importing restrictions could
                // widen a policy.
                let first = self.names.get(&("relation", &clause.name.value));
                if first.is_some_and(|first| first.span.file == clause.name.span.file)
                    || self.is_new("relation", &clause.name)
                {
                    self.outline.clauses.push(clause);
                }
            }
            _ => {}
        }
    }

    /// Whether another file declares a tool in the same words, as those of two agents do for their shell.
    fn is_in_another_file(&self, declaration: &Origin, tool: &'a ast::Tool) -> bool {
        if tool.body.is_some() || !self.names.contains_key(&("tool", &*tool.name.value)) {
            return false;
        }
        let is_same = |first: &Origin| first.span.file != declaration.span.file && first.text == declaration.text;
        self.outline.tools.iter().any(|(first, _)| is_same(first))
    }

    fn is_new(&mut self, namespace: &'static str, name: &'a Text) -> bool {
        if let Some(reason) = (namespace == "name").then(|| super::names::why_unavailable(&name.value)).flatten() {
            self.diagnostics.push(Diagnostic::new(Code::Duplicate, name.span, reason));
            self.outline.broken_names.insert(&name.value);
            return false;
        }
        let key = (namespace, &*name.value);
        let Some(first) = self.names.get(&key) else {
            self.names.insert(key, name);
            return true;
        };
        let how = if namespace == "relation" { "in two files" } else { "twice" };
        let error =
            Diagnostic::new(Code::Duplicate, name.span, format!("the {namespace} `{}` is defined {how}", name.value));
        self.diagnostics.push(error.related(first.span, "first defined here"));
        false
    }
}
