//! Calls that are made in another directory than the workspace.
//!
//! Proofs and history resolve a relative path at the workspace. So that they hold wherever a call is made, such a call is
//! decided and recorded as the call that does the same from the workspace.

use std::collections::BTreeMap;

use polc_syntax::value::Value;

use crate::pattern::path;
use crate::policy::{
    Builtin, Expr, Input, Literal, LiteralKind, Policy, RelationRef, Selector, TextPattern, TextTest, Verb,
};
use crate::region::{Field, Point, Region};

pub(super) fn is_relative(path: &str) -> bool {
    !path.is_empty() && !path.starts_with(['/', '~'])
}

/// The fields that some condition of a policy tests with `under`, in a request or in history, each with the calls that it
/// is tested in.
pub struct PathFields(Vec<(String, Calls)>);

#[derive(Clone)]
enum Calls {
    Any,
    OfTool(String),
    Selected(Region),
}

impl Calls {
    /// The calls whose arguments an expression reads. `selector` is that of the condition's rule.
    fn read_by(expr: &Expr, selector: Option<&Selector>, literals: &[&LiteralKind]) -> Self {
        let root = root(expr);
        if let (Expr::Input(Input::Args), Some(selector)) = (root, selector) {
            return Self::Selected(selector.region(Verb::Call).clone());
        }
        let tools = literals.iter().filter_map(|literal| match literal {
            LiteralKind::Relation(RelationRef::Builtin(Builtin::Called), columns) if columns[2] == *root => {
                Some(&columns[1])
            }
            _ => None,
        });
        match tools.collect::<Vec<_>>()[..] {
            [Expr::Constant(Value::Text(tool))] => Self::OfTool(tool.to_string()),
            _ => Self::Any,
        }
    }

    fn include(&self, tool: &str) -> bool {
        match self {
            Self::Any => true,
            Self::OfTool(name) => name == tool,
            Self::Selected(region) => region.contains(&Point::default().with_text(Field::Name, tool)),
        }
    }
}

impl PathFields {
    pub fn of(policy: &Policy) -> Self {
        let rules = policy.rules.iter().map(|rule| (Some(&rule.selector), rule.condition.as_ref()));
        let labels = policy.labels.iter().map(|label| (Some(&label.selector), label.condition.as_ref()));
        let clauses = policy.relations.iter().flat_map(|relation| &relation.clauses);
        let mut fields = Vec::new();
        for (selector, condition) in rules.chain(labels).chain(clauses.map(|clause| (None, Some(&clause.body)))) {
            let Some(condition) = condition else { continue };
            let literals = flattened(&condition.literals);
            let subjects = literals.iter().filter_map(|literal| tested_path(literal));
            for source in subjects.flat_map(|subject| sources(subject, &literals)) {
                let calls = Calls::read_by(source, selector, &literals);
                fields.extend(field_names(source).into_iter().map(|name| (name.to_owned(), calls.clone())));
            }
        }
        Self(fields)
    }

    /// Only the fields that a condition tests in some tools' calls, and not in any call that has a field of that name.
    pub fn of_named_tools(&self) -> Self {
        Self(self.0.iter().filter(|(_, calls)| !matches!(calls, Calls::Any)).cloned().collect())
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
        let is_path = |name: &str| {
            own.contains(&name) || self.0.iter().any(|(field, calls)| field == name && calls.include(tool))
        };
        prefixed(arguments, beneath.unwrap_or(&directory), &is_path, false)
    }
}

fn tested_path(literal: &LiteralKind) -> Option<&Expr> {
    match literal {
        LiteralKind::Text(subject, TextPattern::Under(_) | TextPattern::Computed(TextTest::Under, _)) => Some(subject),
        _ => None,
    }
}

/// The value of which an expression is a field or an item.
fn root(expr: &Expr) -> &Expr {
    match expr {
        Expr::Index(inner, _) | Expr::Convert(_, inner) => root(inner),
        Expr::List(items) if items.iter().all(|item| root(item) == root(&items[0])) => items.first().map_or(expr, root),
        other => other,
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
            Value::Object(fields.collect::<BTreeMap<_, _>>().into())
        }
        other => other.clone(),
    }
}
