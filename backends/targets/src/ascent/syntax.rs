//! Values, expressions and patterns as Rust. A user's text only ever stands in a literal, which `{:?}` escapes.

use polc_core::pattern::{Language, Step};
use polc_core::policy::{ArgumentType, Conversion, Expr, Input};
use polc_syntax::value::Value;

pub fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> String) -> String {
    items.into_iter().map(each).collect::<Vec<_>>().join(", ")
}

pub fn value(value: &Value) -> String {
    match value {
        Value::Null => "Value::Null".to_owned(),
        Value::Bool(truth) => format!("Value::Bool({truth})"),
        Value::Text(text) => format!("text({text:?})"),
        Value::Number(number) => format!("constant(\"{number}\")"),
        Value::Time(time) => format!("Value::Time(decimal({}, {}))", time.mantissa(), time.scale()),
        Value::Duration(time) => format!("Value::Duration(decimal({}, {}))", time.mantissa(), time.scale()),
        Value::Event(event) => format!("Value::Event({event})"),
        Value::List(items) => format!("Value::List(vec![{}].into())", list(items.iter(), self::value)),
        Value::Object(fields) => {
            let fields = list(fields.iter(), |(name, field)| format!("({name:?}.to_owned(), {})", self::value(field)));
            format!("Value::Object(Arc::new([{fields}].into()))")
        }
    }
}

/// An `Option<Value>`, which is `None` for an error. `row` names the variables' row.
pub fn expression(expr: &Expr, row: &str) -> String {
    let inner = |expr: &Expr| expression(expr, row);
    match expr {
        Expr::Constant(constant) => format!("Some({})", value(constant)),
        Expr::Variable(variable) => format!("{row}.get({variable})"),
        Expr::Input(Input::Args) => "args.clone()".to_owned(),
        Expr::Input(Input::Agent) => "Some(text(&session.agent))".to_owned(),
        Expr::Input(Input::Now) => "Some(Value::Time(session.now))".to_owned(),
        Expr::Input(_) => "None::<Value>".to_owned(),
        Expr::List(items) => format!("list([{}])", list(items, inner)),
        Expr::Index(base, key) => format!("index({}, {})", inner(base), inner(key)),
        Expr::Convert(Conversion::Numbered, items) => format!("numbered({})", inner(items)),
        // Only a computed pattern reads this conversion, and a computed pattern is an error in this target.
        Expr::Convert(Conversion::Escaped, text) => inner(text),
        Expr::Negate(operand) => format!("negate({})", inner(operand)),
        Expr::Binary(left, operator, right) => format!("binary({}, '{operator}', {})", inner(left), inner(right)),
        Expr::Call(function, arguments) => format!("function(\"{function}\", [{}])", list(arguments, inner)),
    }
}

/// Variables and constants, as a slice of `Term`s.
pub fn terms<'e>(terms: impl IntoIterator<Item = &'e Expr>) -> String {
    let term = |term: &Expr| match term {
        Expr::Variable(variable) => format!("Term::Variable({variable})"),
        Expr::Constant(constant) => format!("Term::Constant({})", value(constant)),
        _ => unreachable!("the resolver leaves only variables and constants here"),
    };
    format!("&[{}]", list(terms, term))
}

pub fn pattern(language: &Language) -> String {
    let step = |step: &Step| match step {
        Step::Char(c) => format!("Step::Char({c:?})"),
        Step::Class(class) => format!("Step::Class(&[{}])", list(class.iter(), |range| format!("{range:?}"))),
        Step::Run(barred) => format!("Step::Run({barred:?})"),
        Step::Fork(offset) => format!("Step::Fork({offset})"),
        Step::Jump(offset) => format!("Step::Jump({offset})"),
    };
    language.as_literal().map_or_else(
        || format!("Pattern::Steps(&[{}])", list(language.steps(), step)),
        |text| format!("Pattern::Text({text:?})"),
    )
}

pub(crate) fn argument_type(declared: &ArgumentType) -> String {
    match declared {
        ArgumentType::Choice(choices) => format!("Type::Choice(&{choices:?})"),
        ArgumentType::List(item) => format!("Type::List(&{})", argument_type(item)),
        plain => format!("Type::{plain:?}"),
    }
}
