//! Calls that are made in another directory than the workspace.
//!
//! Proofs resolve a relative path at the workspace. So that they hold wherever a call is made, such a call is decided and
//! recorded as the same call with absolute paths.

use polc_syntax::value::Value;

use crate::policy::{Expr, Input, Policy};

pub(super) fn is_relative(path: &str) -> bool {
    !path.is_empty() && !path.starts_with(['/', '~'])
}

/// A call's arguments, in which each that the tool `does` read, write or execute is an absolute path. A `..` stays, since
/// it may follow a link.
pub fn with_absolute_paths(policy: &Policy, tool: &str, arguments: Value, directory: &str) -> Value {
    let Value::Object(given) = &arguments else { return arguments };
    if directory.trim_end_matches('/') == policy.anchors.workspace.trim_end_matches('/') {
        return arguments;
    }
    let effects = policy.declarations_of(tool).flat_map(|declaration| &declaration.does);
    let mut fields = (**given).clone();
    for name in effects.filter(|does| does.verb.is_file()).flat_map(|does| argument_names(&does.target)) {
        if let Some(value) = fields.get_mut(name) {
            *value = absolute(value, directory);
        }
    }
    Value::Object(fields.into())
}

/// The arguments that an expression is, or lists.
fn argument_names(target: &Expr) -> Vec<&str> {
    match target {
        Expr::List(items) => items.iter().flat_map(argument_names).collect(),
        Expr::Index(base, key) => match (&**base, &**key) {
            (Expr::Input(Input::Args), Expr::Constant(Value::Text(name))) => vec![name],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn absolute(value: &Value, directory: &str) -> Value {
    match value {
        Value::Text(path) if is_relative(path) => Value::text(&format!("{}/{path}", directory.trim_end_matches('/'))),
        Value::List(items) => Value::List(items.iter().map(|item| absolute(item, directory)).collect()),
        other => other.clone(),
    }
}
