//! Calls that are made in another directory than the workspace.
//!
//! Proofs and history resolve a relative path at the workspace. So that they hold wherever a call is made, such a call is
//! decided and recorded as the call that does the same from the workspace.

use std::collections::BTreeSet;

use polc_syntax::value::Value;

use crate::pattern::path;
use crate::policy::{Expr, Literal, LiteralKind, Policy, TextPattern, TextTest};

pub(super) fn is_relative(path: &str) -> bool {
    !path.is_empty() && !path.starts_with(['/', '~'])
}

/// The names of the fields that some condition of a policy tests with `under`, in a request or in history.
pub struct PathFields(BTreeSet<String>);

impl PathFields {
    pub fn of(policy: &Policy) -> Self {
        let rules = policy.rules.iter().filter_map(|rule| rule.condition.as_ref());
        let conditions = rules.chain(policy.labels.iter().filter_map(|label| label.condition.as_ref()));
        let clauses = policy.relations.iter().flat_map(|relation| &relation.clauses).map(|clause| &clause.body);
        let mut names = BTreeSet::new();
        for condition in conditions.chain(clauses) {
            let literals = flattened(&condition.literals);
            for literal in &literals {
                if let LiteralKind::Text(subject, TextPattern::Under(_) | TextPattern::Computed(TextTest::Under, _)) =
                    literal
                {
                    names.extend(sources(subject, &literals).into_iter().flat_map(field_names).map(str::to_owned));
                }
            }
        }
        Self(names)
    }

    /// The arguments with which the same call would be made from the workspace. A field is a path if a condition takes it
    /// for one, or if the tool `does` read, write or execute it. A `..` stays, since it may follow a link.
    pub fn at_workspace(&self, policy: &Policy, tool: &str, arguments: &Value, directory: &str) -> Value {
        let (directory, workspace) = (path::join("/", directory), &policy.anchors.workspace);
        if directory == *workspace {
            return arguments.clone();
        }
        let beneath = directory.strip_prefix(&path::child(workspace, "")).filter(|rest| is_relative(rest));
        let effects = policy.declarations_of(tool).flat_map(|declaration| &declaration.does);
        let own: Vec<&str> =
            effects.filter(|does| does.verb.is_file()).flat_map(|does| field_names(&does.target)).collect();
        let is_path = |name: &str| own.contains(&name) || self.0.contains(name);
        prefixed(arguments, beneath.unwrap_or(&directory), &is_path, false)
    }
}

fn flattened(literals: &[Literal]) -> Vec<&LiteralKind> {
    let within = literals.iter().flat_map(Literal::parts).flat_map(flattened);
    literals.iter().map(|literal| &literal.kind).chain(within).collect()
}

/// An expression, and if it is a variable, what the other literals bind it to.
fn sources<'l>(subject: &'l Expr, literals: &[&'l LiteralKind]) -> Vec<&'l Expr> {
    let bound = literals.iter().filter_map(|literal| match literal {
        LiteralKind::Bind(one, other) | LiteralKind::In(one, other) if one == subject => Some(other),
        LiteralKind::Bind(other, one) if one == subject => Some(other),
        _ => None,
    });
    bound.chain([subject]).collect()
}

/// The fields that an expression is, lists, or takes an item of.
fn field_names(expr: &Expr) -> Vec<&str> {
    match expr {
        Expr::List(items) => items.iter().flat_map(field_names).collect(),
        Expr::Convert(_, inner) => field_names(inner),
        Expr::Index(base, key) => match &**key {
            Expr::Constant(Value::Text(name)) => vec![name],
            _ => field_names(base),
        },
        _ => Vec::new(),
    }
}

fn prefixed(value: &Value, prefix: &str, is_path: &dyn Fn(&str) -> bool, is_in_path_field: bool) -> Value {
    match value {
        Value::Text(text) if is_in_path_field && is_relative(text) => Value::text(&path::child(prefix, text)),
        Value::List(items) => {
            Value::List(items.iter().map(|item| prefixed(item, prefix, is_path, is_in_path_field)).collect())
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(name, field)| (name.clone(), prefixed(field, prefix, is_path, is_path(name))));
            Value::Object(fields.collect::<std::collections::BTreeMap<_, _>>().into())
        }
        other => other.clone(),
    }
}
