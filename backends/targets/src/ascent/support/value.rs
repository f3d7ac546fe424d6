/// In what follows, `None` is an error.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Value {
    Null,
    Bool(bool),
    Number(BigRational),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Object(Arc<BTreeMap<String, Value>>),
    Time(Decimal),
    Duration(Decimal),
    Event(usize),
}

/// The most digits that a number may have.
const DIGITS: usize = 4_300;

impl Value {
    fn from_json(json: &serde_json::Value) -> Option<Self> {
        Self::read(json, &|content| Some(text(content)), 0)
    }

    /// `string` reads a string, and each key starts with a tag of `tag_length` bytes.
    fn read(json: &serde_json::Value, string: &dyn Fn(&str) -> Option<Self>, tag_length: usize) -> Option<Self> {
        let inner = |json| Self::read(json, string, tag_length);
        Some(match json {
            serde_json::Value::Null => Self::Null,
            serde_json::Value::Bool(truth) => Self::Bool(*truth),
            serde_json::Value::Number(number) => Self::Number(exact(&number.to_string())?),
            serde_json::Value::String(content) => string(content)?,
            serde_json::Value::Array(items) => Self::List(items.iter().map(inner).collect::<Option<_>>()?),
            serde_json::Value::Object(fields) => {
                let fields = fields.iter().map(|(name, field)| Some((name[tag_length..].to_owned(), inner(field)?)));
                Self::Object(Arc::new(fields.collect::<Option<_>>()?))
            }
        })
    }

    /// Text that is JSON is that JSON, or an error if it is past what can be read. serde_json would round its numbers,
    /// so each becomes a string first, and a tag tells it from a real string.
    fn from_text(content: &str) -> Option<Self> {
        static TOKEN: std::sync::LazyLock<Result<regex::Regex, regex::Error>> = std::sync::LazyLock::new(|| {
            regex::Regex::new(
                r#""(?:[^"\\]|\\.)*"|-?(?:NaN|Infinity|(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)(?:\s*:)?"#,
            )
        });
        let json = content.strip_prefix('\u{feff}').unwrap_or(content);
        if matches!(json.trim().trim_start_matches('-'), "NaN" | "Infinity") {
            return Some(text(content));
        }
        let tagged = TOKEN.as_ref().ok()?.replace_all(json, |token: &regex::Captures| match &token[0] {
            string if string.starts_with('"') => format!("\"s{}", &string[1..]),
            key if key.ends_with(':') => key.to_owned(),
            number => format!("\"n{number}\""),
        });
        let untagged = |tagged: &str| match tagged.split_at_checked(1)? {
            ("n", digits) => exact(digits).map(Self::Number),
            (_, content) => Some(text(content)),
        };
        match serde_json::from_str(&tagged) {
            Ok(json) => Self::read(&json, &untagged, 1),
            Err(error) if error.to_string().contains("recursion limit") => None,
            Err(_) => Some(text(content)),
        }
    }

    fn into_text(self) -> Option<Arc<str>> {
        if let Self::Text(content) = self { Some(content) } else { None }
    }

    /// Beside a time or a duration, 0 is a duration.
    fn beside(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Number(zero), Self::Time(_) | Self::Duration(_)) if *zero == BigRational::default() => {
                Self::Duration(Decimal::ZERO)
            }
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

fn integer(number: usize) -> Value {
    Value::Number(BigRational::from_integer(number.into()))
}

/// A number of the policy: a decimal, or a fraction such as `1/3`.
fn constant(written: &str) -> Value {
    exact(written).or_else(|| written.parse().ok()).map_or(Value::Null, Value::Number)
}

/// A number as JSON writes it.
fn exact(written: &str) -> Option<BigRational> {
    let (mantissa, exponent) = written.split_once(['e', 'E']).unwrap_or((written, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{whole}{fraction}");
    let digits = all.trim_start_matches(['-', '0']).trim_end_matches('0');
    if digits.is_empty() {
        return Some(BigRational::default());
    }
    let zeros = all.len() - all.trim_end_matches('0').len();
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + zeros as i64 - fraction.len() as i64;
    if (digits.len() as i64 + exponent.max(0)).max(-exponent) > DIGITS as i64 || digits.contains('/') {
        return None;
    }
    let size = digits.parse::<BigRational>().ok()? * BigRational::from_integer(10.into()).pow(exponent as i32);
    Some(if written.starts_with('-') { -size } else { size })
}

/// How many decimal places write it, if `most` are enough.
fn places(number: &BigRational, most: usize) -> Option<usize> {
    let ten = BigRational::from_integer(10.into());
    let fits = |places: &usize| (ten.numer().pow(*places as u32) % number.denom()).bits() == 0;
    let counts: Vec<usize> = (0..=most.min(number.denom().bits() as usize)).collect();
    counts.get(counts.partition_point(|places| !fits(places))).copied()
}

/// A decimal is measured as it is written without an exponent, and any other number by its two terms.
fn bounded(number: BigRational) -> Option<Value> {
    let length = |term: String| term.trim_start_matches('-').len();
    let digits = match places(&number, usize::MAX) {
        Some(places) => length(shifted(&number, places).to_string()).max(places),
        None => length(number.numer().to_string()).max(length(number.denom().to_string())),
    };
    (digits <= DIGITS).then_some(Value::Number(number))
}

fn shifted(number: &BigRational, places: usize) -> BigRational {
    number * BigRational::from_integer(10.into()).pow(places as i32)
}

fn from_seconds(seconds: Decimal) -> BigRational {
    BigRational::new(seconds.mantissa().into(), 10_i128.pow(seconds.scale()).into())
}

fn to_seconds(number: BigRational) -> Option<Decimal> {
    let places = places(&number, 28)?;
    Decimal::try_from_i128_with_scale(whole(&shifted(&number, places))?, places as u32).ok()
}

fn whole<N: TryFrom<i128>>(number: &BigRational) -> Option<N> {
    number.is_integer().then(|| i128::try_from(number.numer()).ok()?.try_into().ok())?
}

fn list<const N: usize>(items: [Option<Value>; N]) -> Option<Value> {
    items.into_iter().collect::<Option<_>>().map(Value::List)
}

/// Each item of a list with its position.
fn numbered(items: Option<Value>) -> Option<Value> {
    let Value::List(items) = items? else { return None };
    let pair = |(position, item): (usize, &Value)| Value::List([item.clone(), integer(position)].into());
    Some(Value::List(items.iter().enumerate().map(pair).collect()))
}

fn index(base: Option<Value>, key: Option<Value>) -> Option<Value> {
    match (base?, key?) {
        (Value::Object(fields), Value::Text(name)) => fields.get(&*name).cloned(),
        (Value::List(items), Value::Number(place)) => match whole::<isize>(&place)? {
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
    let time = |number| to_seconds(number).map(Time);
    let duration = |number| to_seconds(number).map(Duration);
    let (a, b, kind): (_, _, fn(BigRational) -> Option<Value>) = match (left, operator, right) {
        (Text(a), '+', Text(b)) => return (a.len() + b.len() <= 16 << 20).then(|| text(&format!("{a}{b}"))),
        (Number(a), _, Number(b)) => (a, b, bounded),
        (Duration(a), '/', Duration(b)) => (from_seconds(a), from_seconds(b), bounded),
        (Time(a), '+' | '-', Duration(b)) | (Duration(a), '+', Time(b)) => (from_seconds(a), from_seconds(b), time),
        (Duration(a), '+' | '-', Duration(b)) | (Time(a), '-', Time(b)) => (from_seconds(a), from_seconds(b), duration),
        (Duration(a), '*' | '/', Number(b)) | (Number(b), '*', Duration(a)) => (from_seconds(a), b, duration),
        _ => return None,
    };
    kind(match operator {
        '+' => a + b,
        '-' => a - b,
        '*' => a * b,
        '/' => (b != BigRational::default()).then(|| a / b)?,
        _ => BigRational::from_integer((whole::<u64>(&a)? & whole::<u64>(&b)?).into()),
    })
}

fn function<const N: usize>(name: &str, arguments: [Option<Value>; N]) -> Option<Value> {
    match (name, &arguments.into_iter().collect::<Option<Vec<_>>>()?[..]) {
        ("len", [Value::Text(content)]) => Some(integer(content.chars().count())),
        ("len", [Value::List(items)]) => Some(integer(items.len())),
        ("len", [Value::Object(fields)]) => Some(integer(fields.len())),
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
