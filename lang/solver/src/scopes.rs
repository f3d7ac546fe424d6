//! Formulas on the task and the tool in which a request is made.

use std::rc::Rc;

use polc_core::pattern::{self, PatternText};
use polc_core::policy::{Block, Scope, TaskId, ToolId};

use super::model::Model;
use super::predicate::Quantified;
use super::predicate::{Formula, Predicate};
use super::term::{Attribute, Features, Op, Term};

impl Model<'_> {
    /// The scopes that include a block.
    pub fn block(&self, block: Block) -> Formula {
        match block {
            Block::Top => Formula::TRUE,
            Block::Task(task) => self.task(Some(task)),
            Block::Tool(tool) => Formula::Atom(Predicate::Runner(self.policy.tools[tool].names.clone())),
        }
    }

    /// The scopes with this task, or with none.
    pub fn task(&self, task: Option<TaskId>) -> Formula {
        Formula::Atom(Predicate::Task(task.map(|task| (*self.policy.tasks[task]).into())))
    }

    /// The scopes with this tool's block, or those in which the agent itself acts.
    pub fn runner(&self, tool: Option<ToolId>) -> Formula {
        let any_tool = || {
            pattern::names(&PatternText::new("*")).map_or(Formula::FALSE, |any| Formula::Atom(Predicate::Runner(any)))
        };
        tool.map_or_else(|| any_tool().negated(), |tool| self.block(Block::Tool(tool)))
    }

    /// That the request is made in this scope.
    pub fn scope(&self, scope: Scope) -> Formula {
        self.task(scope.task).and(&self.runner(scope.tool))
    }

    /// That the request is made with this task or none, and by this tool or the agent, whichever policy has them.
    pub fn named_scope(&self, task: Option<&str>, tool: Option<&str>) -> Formula {
        let runner = tool.map_or_else(
            || self.runner(None),
            |tool| Formula::Atom(Predicate::Runner(pattern::Language::literal(tool))),
        );
        Formula::Atom(Predicate::Task(task.map(Rc::from))).and(&runner)
    }

    /// The scopes that have all the blocks of that one.
    pub fn scopes_including(&self, task: Option<&str>, tool: Option<&str>) -> Formula {
        let names = |tool| {
            self.policy
                .tool_block(tool)
                .map_or_else(|| pattern::Language::literal(tool), |block| self.policy.tools[block].names.clone())
        };
        let facts = task
            .map(|task| Predicate::Task(Some(task.into())))
            .into_iter()
            .chain(tool.map(|tool| Predicate::Runner(names(tool))));
        Formula::all(facts.map(Formula::Atom))
    }

    /// Whether a task or a tool's block may bear on the formula, or on the sessions that the policy admits.
    pub fn speaks_of_scopes(&self, formula: &Formula) -> bool {
        let has_blocks = !self.policy.tasks.is_empty() || self.policy.tools.iter().any(|tool| tool.has_block);
        formula.atoms().into_iter().any(|atom| match atom {
            Predicate::Task(_) | Predicate::Runner(_) => true,
            Predicate::Condition(term, _) => {
                term.has_feature(Features::SCOPE) || has_blocks && term.has_feature(Features::HISTORY)
            }
            _ => false,
        })
    }

    /// What a formula on this policy's blocks says of one scope. The result no longer speaks of scopes.
    pub fn in_scope(&self, formula: &Formula, scope: Scope) -> Formula {
        let (task, names) =
            (scope.task.map(|task| &*self.policy.tasks[task]), scope.tool.map(|tool| &self.policy.tools[tool].names));
        let formula = formula.with_terms(|term| match term.op {
            _ if !term.has_feature(Features::SCOPE) => Some(term.clone()),
            Op::Task => Some(Term::text(task.unwrap_or_default())),
            Op::Attribute(Attribute::Runner) if term.args[0] == Term::this() => {
                Some(Term::text(&names.map(|names| names.example('a')).unwrap_or_default()))
            }
            _ => None,
        });
        formula.rewritten(&mut |atom| match atom {
            Predicate::Task(this) => Some(Formula::Const(this.as_deref() == task)),
            Predicate::Runner(these) => Some(Formula::Const(Some(these) == names)),
            _ => None,
        })
    }
}
