//! Tool declarations, and whether a call fits one.

use polc_syntax::argument_type::ArgumentType;
use polc_syntax::source::Origin;
use polc_syntax::text;
use polc_syntax::value::Value;

use super::{Expr, Pattern, PatternKind, Verb};
use crate::pattern::Language;
use crate::region::Field;

#[derive(Debug)]
pub struct Tool {
    pub origin: Origin,
    /// The name or pattern as written.
    pub written: String,
    pub names: Language,
    pub parameters: Vec<Parameter>,
    /// Whether `..` admits undeclared arguments.
    pub is_open: bool,
    pub does: Vec<Does>,
    pub has_block: bool,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub is_optional: bool,
    pub argument_type: ArgumentType,
}

/// A declared effect: a request that each call of a tool also makes.
#[derive(Debug)]
pub struct Does {
    pub verb: Verb,
    pub method: Option<Expr>,
    /// A string, or a list of them.
    pub target: Expr,
}

impl Parameter {
    /// Whether `null` for this parameter means that the argument was left out.
    pub fn takes_null_for_absent(&self) -> bool {
        self.is_optional && !self.argument_type.admits(&Value::Null)
    }
}

/// A call's arguments without each `null` that one of the tool's declarations takes for absent. `None` if there is none.
pub(crate) fn without_absent<'t>(arguments: &Value, declarations: impl Iterator<Item = &'t Tool>) -> Option<Value> {
    let Value::Object(given) = arguments else { return None };
    if !given.values().any(|value| *value == Value::Null) {
        return None;
    }
    let mut present = (**given).clone();
    for parameter in declarations.flat_map(|tool| &tool.parameters) {
        if parameter.takes_null_for_absent() && present.get(&parameter.name) == Some(&Value::Null) {
            present.remove(&parameter.name);
        }
    }
    (present.len() < given.len()).then(|| Value::Object(present.into()))
}

impl Tool {
    /// The pattern that matches the tool's calls.
    pub fn pattern(&self) -> Pattern {
        Pattern::new(self.origin.span, self.written.clone(), PatternKind::Texts(Field::Name, self.names.clone()))
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// Why a call with these arguments does not fit, if it does not.
    pub fn mismatch(&self, arguments: &Value) -> Option<String> {
        let Value::Object(given) = arguments else { return Some("its arguments are not an object".into()) };
        for Parameter { name, is_optional, argument_type } in &self.parameters {
            match given.get(name) {
                None if !is_optional => return Some(format!("the argument `{name}` is missing")),
                Some(value) if !argument_type.admits(value) => {
                    return Some(format!(
                        "`{name}` must be {argument_type}, but is {}",
                        text::shorten(&value.to_string(), 60)
                    ));
                }
                _ => {}
            }
        }
        let undeclared = given.keys().find(|name| !self.is_open && self.parameter(name).is_none())?;
        Some(format!("the argument `{}` is not declared", text::shorten(undeclared, 60)))
    }
}
