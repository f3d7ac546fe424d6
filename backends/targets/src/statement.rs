//! The statements of a policy, as `coverage.json` lists them.

use polc_core::policy::{Block, Selector, Verb};
use polc_syntax::source::{Origin, Span};
use polc_syntax::text::{self, Word};

use crate::coverage::Kind;
use crate::job::Job;
use crate::subject::Subject;

/// A statement, with what its coverage entries show of it.
pub struct Statement {
    pub subject: Subject,
    pub kind: Kind,
    pub span: Option<Span>,
    pub text: String,
    pub block: Block,
    pub verbs: Vec<Option<Verb>>,
}

/// In source order, with the default denial last.
pub fn all(job: &Job) -> Vec<Statement> {
    let policy = job.policy;
    let statement = |subject, kind, origin: &Origin, block, verbs| Statement {
        subject,
        kind,
        span: Some(origin.span),
        text: origin.summary(),
        block,
        verbs,
    };
    let verbs = |selector: &Selector| selector.verbs.iter().copied().map(Some).collect();
    let mut statements = Vec::new();
    for (index, rule) in policy.rules.iter_enumerated() {
        statements.push(statement(Subject::Rule(index), Kind::Rule, &rule.origin, rule.block, verbs(&rule.selector)));
    }
    for (index, limit) in policy.limits.iter_enumerated() {
        statements.push(statement(
            Subject::Limit(index),
            Kind::Limit,
            &limit.origin,
            limit.block,
            verbs(&limit.selector),
        ));
    }
    for (index, setting) in policy.sandbox.iter().enumerate() {
        statements.push(statement(Subject::Setting(index), Kind::Setting, &setting.origin, setting.block, vec![None]));
    }
    for (index, credential) in policy.credentials.iter().enumerate() {
        statements.push(statement(
            Subject::Credential(index),
            Kind::Credential,
            &credential.origin,
            credential.block,
            vec![Some(Verb::Http)],
        ));
    }
    for (index, entry) in policy.unmodelled.iter().enumerate() {
        let (subject, text) = (Subject::Unmodelled(index), text::visible(&entry.what));
        statements.push(Statement {
            subject,
            kind: Kind::Unmodelled,
            span: Some(entry.span),
            text,
            block: Block::Top,
            verbs: vec![Some(entry.verb)],
        });
    }
    statements.sort_by_key(|statement| statement.span);
    let (text, verbs) = ("deny what nothing grants".to_owned(), Verb::ALL.iter().copied().map(Some).collect());
    statements.push(Statement {
        subject: Subject::Default,
        kind: Kind::Default,
        span: None,
        text,
        block: Block::Top,
        verbs,
    });
    statements
}
