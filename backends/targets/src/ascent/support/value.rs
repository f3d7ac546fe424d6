/// In what follows, `None` is an error.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Value {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Object(Arc<BTreeMap<String, Value>>),
    Time(Decimal),
    Duration(Decimal),
    Event(usize),
}

impl Value {
    fn from_json(json: &serde_json::Value) -> Option<Self> {
        Some(match json {
            serde_json::Value::Null => Self::Null,
            serde_json::Value::Bool(truth) => Self::Bool(*truth),
            serde_json::Value::Number(number) => Self::Number(match number.to_string() {
                digits if digits.contains('e') => Decimal::from_scientific(&digits).ok()?,
                digits => Decimal::from_str_exact(&digits).ok()?,
            }),
            serde_json::Value::String(content) => text(content),
            serde_json::Value::Array(items) => Self::List(items.iter().map(Self::from_json).collect::<Option<_>>()?),
            serde_json::Value::Object(fields) => {
                let fields = fields.iter().map(|(name, field)| Some((name.clone(), Self::from_json(field)?)));
                Self::Object(Arc::new(fields.collect::<Option<_>>()?))
            }
        })
    }

    /// Text that is JSON is that JSON, or an error if it is past what can be read.
    fn from_text(content: &str) -> Option<Self> {
        match serde_json::from_str(content) {
            Ok(json) => Self::from_json(&json),
            Err(error) if ["recursion limit", "out of range"].iter().any(|why| error.to_string().contains(why)) => None,
            Err(_) => Some(text(content)),
        }
    }

    fn into_text(self) -> Option<Arc<str>> {
        if let Self::Text(content) = self { Some(content) } else { None }
    }

    /// Beside a time or a duration, 0 is a duration.
    fn beside(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Number(zero), Self::Time(_) | Self::Duration(_)) if zero.is_zero() => Self::Duration(*zero),
            _ => self.clone(),
        }
    }
}

fn text(content: &str) -> Value {
    Value::Text(content.into())
}

fn decimal(mantissa: i128, scale: u32) -> Decimal {
    Decimal::from_i128_with_scale(mantissa, scale)
}

fn whole<N: TryFrom<i128>>(number: Decimal) -> Option<N> {
    number.is_integer().then(|| number.normalize().mantissa().try_into().ok())?
}

fn list<const N: usize>(items: [Option<Value>; N]) -> Option<Value> {
    items.into_iter().collect::<Option<_>>().map(Value::List)
}

fn index(base: Option<Value>, key: Option<Value>) -> Option<Value> {
    match (base?, key?) {
        (Value::Object(fields), Value::Text(name)) => fields.get(&*name).cloned(),
        (Value::List(items), Value::Number(place)) => match whole::<isize>(place)? {
            place @ 0.. => items.get(place as usize).cloned(),
            from_end => items.get(items.len().checked_add_signed(from_end)?).cloned(),
        },
        _ => None,
    }
}

fn has<const N: usize>(subject: Option<Value>, keys: [Option<Value>; N]) -> Option<bool> {
    let is_computed = subject.is_some() && !keys.contains(&None);
    is_computed.then(|| keys.into_iter().fold(subject, index).is_some())
}

fn negate(operand: Option<Value>) -> Option<Value> {
    match operand? {
        Value::Number(number) => Some(Value::Number(-number)),
        Value::Duration(seconds) => Some(Value::Duration(-seconds)),
        _ => None,
    }
}

fn binary(left: Option<Value>, operator: char, right: Option<Value>) -> Option<Value> {
    use Value::{Duration, Number, Text, Time};
    let (left, right) = (left?, right?);
    let (left, right) =
        if "+-".contains(operator) { (left.beside(&right), right.beside(&left)) } else { (left, right) };
    let (a, b, kind): (_, _, fn(Decimal) -> Value) = match (left, operator, right) {
        (Text(a), '+', Text(b)) => return (a.len() + b.len() <= 16 << 20).then(|| text(&format!("{a}{b}"))),
        (Number(a), _, Number(b)) | (Duration(a), '/', Duration(b)) => (a, b, Number),
        (Time(a), '+' | '-', Duration(b)) | (Duration(a), '+', Time(b)) => (a, b, Time),
        (Duration(a), '+' | '-', Duration(b)) | (Time(a), '-', Time(b)) => (a, b, Duration),
        (Duration(a), '*' | '/', Number(b)) | (Number(a), '*', Duration(b)) => (a, b, Duration),
        _ => return None,
    };
    let (a, b) = (a.normalize(), if operator == '-' { -b.normalize() } else { b.normalize() });
    // A result that has lost a decimal place was rounded.
    let result = match operator {
        '+' | '-' => a.checked_add(b).filter(|sum| sum.is_zero() || sum.scale() >= a.scale().max(b.scale())),
        '*' if a.is_zero() || b.is_zero() => Some(Decimal::ZERO),
        '*' => a.checked_mul(b).filter(|product| !product.is_zero() && product.scale() >= a.scale() + b.scale()),
        '/' => a.checked_div(b),
        _ => Some((whole::<u64>(a)? & whole::<u64>(b)?).into()),
    };
    result.map(kind)
}

fn function<const N: usize>(name: &str, arguments: [Option<Value>; N]) -> Option<Value> {
    match (name, &arguments.into_iter().collect::<Option<Vec<_>>>()?[..]) {
        ("len", [Value::Text(content)]) => Some(Value::Number(content.chars().count().into())),
        ("len", [Value::List(items)]) => Some(Value::Number(items.len().into())),
        ("len", [Value::Object(fields)]) => Some(Value::Number(fields.len().into())),
        ("keys", [Value::Object(fields)]) => Some(Value::List(fields.keys().map(|key| text(key)).collect())),
        ("lower", [Value::Text(content)]) => Some(text(&content.to_lowercase())),
        ("time", [Value::Text(content)]) => {
            let parts =
                jiff::fmt::temporal::Pieces::parse(&**content).ok().filter(|it| it.time_zone_annotation().is_none())?;
            let offset = parts.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
            let moment = offset.to_timestamp(parts.date().to_datetime(parts.time().unwrap_or_default())).ok()?;
            Decimal::try_from_i128_with_scale(moment.as_nanosecond(), 9).ok().map(Value::Time)
        }
        ("min" | "max", [Value::List(items)]) => extreme(name == "max", items.to_vec()),
        ("min" | "max", values @ [_, _, ..]) => extreme(name == "max", values.to_vec()),
        _ => None,
    }
}

fn extreme(wants_most: bool, values: Vec<Value>) -> Option<Value> {
    values.iter().try_fold(values.first()?.clone(), |best, next| {
        let is_better = compare(Some(next.clone()), if wants_most { ">" } else { "<" }, Some(best.clone()), false)?;
        Some(if is_better { next.clone() } else { best })
    })
}

/// Values of two kinds are neither equal nor unequal, unless one is a `null` that is written out.
fn compare(left: Option<Value>, operator: &str, right: Option<Value>, asks_for_null: bool) -> Option<bool> {
    let (left, right) = (left?, right?);
    let (left, right) = (left.beside(&right), right.beside(&left));
    let is_alike = std::mem::discriminant(&left) == std::mem::discriminant(&right);
    let has_order = !matches!(left, Value::Null | Value::Bool(_) | Value::List(_) | Value::Object(_));
    match (operator, left.cmp(&right)) {
        ("==" | "!=", order) => (is_alike || asks_for_null).then_some(order.is_eq() == (operator == "==")),
        _ if !is_alike || !has_order => None,
        (_, Ordering::Equal) => Some(operator.ends_with('=')),
        (_, order) => Some(order.is_lt() == operator.starts_with('<')),
    }
}

fn like(subject: Option<Value>, pattern: Pattern) -> Option<bool> {
    Some(pattern.matches(&subject?.into_text()?))
}

fn is_match(subject: Option<Value>, source: &'static str) -> Option<bool> {
    static COMPILED: std::sync::Mutex<BTreeMap<&str, Option<regex::Regex>>> = std::sync::Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().ok()?;
    Some(
        compiled
            .entry(source)
            .or_insert_with(|| regex::Regex::new(source).ok())
            .as_ref()?
            .is_match(&subject?.into_text()?),
    )
}

fn under(subject: Option<Value>, patterns: &[Pattern]) -> Option<bool> {
    let path = subject?.into_text().filter(|path| !path.is_empty() && !path.contains('\0'))?;
    let absolute = match path.strip_prefix('~') {
        Some(rest) => (rest.is_empty() || rest.starts_with('/')).then(|| format!("{HOME}/{rest}"))?,
        None if path.starts_with('/') => path.to_string(),
        None => format!("{WORKSPACE}/{path}"),
    };
    let mut parts = Vec::new();
    for part in absolute.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { _ = parts.pop() } else { parts.push(format!("/{part}")) }
    }
    Some(patterns.iter().any(|pattern| pattern.matches(&parts.concat())))
}

enum Pattern {
    Text(&'static str),
    Steps(&'static [Step]),
}

enum Step {
    Char(char),
    Class(&'static [(u128, u128)]),
    /// Any run of characters that lacks this one.
    Run(Option<char>),
    /// Go on both with the next step and with the one this far away.
    Fork(isize),
    Jump(isize),
}

impl Pattern {
    fn matches(&self, subject: &str) -> bool {
        let steps = match self {
            Self::Text(whole) => return *whole == subject,
            Self::Steps(steps) => steps,
        };
        let settled = |mut pending: Vec<usize>| {
            let mut reached = BTreeSet::new();
            while let Some(at) = pending.pop() {
                match steps.get(at).filter(|_| !reached.contains(&at)) {
                    Some(Step::Fork(offset)) => pending.extend([at + 1, at.wrapping_add_signed(*offset)]),
                    Some(Step::Jump(offset)) => pending.push(at.wrapping_add_signed(*offset)),
                    Some(Step::Run(_)) => pending.push(at + 1),
                    _ => {}
                }
                reached.insert(at);
            }
            reached
        };
        let after = |at: usize, c: char| match steps.get(at)? {
            Step::Char(expected) => (*expected == c).then_some(at + 1),
            Step::Class(ranges) => {
                ranges.iter().any(|(first, last)| (*first..=*last).contains(&c.into())).then_some(at + 1)
            }
            Step::Run(barred) => (*barred != Some(c)).then_some(at),
            Step::Fork(_) | Step::Jump(_) => None,
        };
        let step = |states: BTreeSet<usize>, c| settled(states.into_iter().filter_map(|at| after(at, c)).collect());
        subject.chars().fold(settled(vec![0]), step).contains(&steps.len())
    }
}
