//! Requests: one literal thing that an agent wants to do.

mod error;
mod network;

use std::fmt;

use polc_syntax::ast::{self, ItemKind};
use polc_syntax::diagnostic::{Code, Diagnostic, known_word};
use polc_syntax::limits;
use polc_syntax::quantity::Quantity;
use polc_syntax::text::{Word, escape_glob, quote};
use polc_syntax::value::Value;

pub use self::error::RequestError;
pub use self::network::{Destination, Http};
use crate::linux::{self, Syscall};
use crate::pattern::host::{self, LOCALHOST};
use crate::pattern::path::{self, Anchors};
use crate::pattern::url::{self, Scheme};
use crate::pattern::{address, command};
use crate::region::{Field, Point};
use crate::verb::Verb;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// `read`, `write`, `delete`, `exec` or `socket`.
    Path(Verb, String),
    /// `connect` or `udp`.
    Network(Verb, Destination),
    Http(Box<Http>),
    Listen(u16),
    /// The arguments are cut to the widths that the kernel reads.
    Syscall(&'static Syscall, [u64; 6]),
    Capability(usize),
    Env(String),
    Call(String, Value),
    Run(String),
}

impl Request {
    /// Reads a request as tests and `polc explain` write it.
    pub fn parse(text: &str, anchors: &Anchors) -> Result<Self, RequestError> {
        if text.len() > limits::REQUEST_BYTES {
            return Err(RequestError::TooLong);
        }
        polc_syntax::parse_request(text)
            .and_then(|request| Self::from_syntax(&request, anchors))
            .map_err(RequestError::Syntax)
    }

    /// A request of a verb that needs nothing but one string.
    pub fn simple(verb: Verb, operand: &str, anchors: &Anchors) -> Result<Self, RequestError> {
        Ok(match verb {
            Verb::Read | Verb::Write | Verb::Delete | Verb::Exec | Verb::Socket => {
                Self::Path(verb, anchors.resolve(operand)?)
            }
            Verb::Connect | Verb::Udp => Self::Network(verb, Destination::parse(operand, 443)?),
            Verb::Listen => Self::Listen(host::parse_port(operand)?),
            Verb::Env | Verb::Call if operand.is_empty() || operand.contains('\0') => {
                return Err(RequestError::InvalidName);
            }
            Verb::Env => Self::Env(operand.to_owned()),
            Verb::Call => Self::Call(operand.to_owned(), Value::empty_object()),
            Verb::Run => Self::Run(operand.to_owned()),
            Verb::Http | Verb::Syscall | Verb::Capability => return Err(RequestError::NeedsMoreThanString(verb)),
        })
    }

    pub(crate) fn from_syntax(syntax: &ast::Request, anchors: &Anchors) -> Result<Self, Box<Diagnostic>> {
        let invalid =
            |span| move |error: RequestError| Box::new(Diagnostic::new(Code::InvalidValue, span, error.to_string()));
        let ast::Spanned { value: operand, span } = &syntax.target;
        let verb = known_word("verb", &syntax.verb.value, syntax.verb.span)?;
        let mut request = match (verb, &syntax.method) {
            (Verb::Http, Some(method)) => {
                Self::Http(Box::new(Http::parse(&method.value, operand).map_err(invalid(*span))?))
            }
            (Verb::Syscall, _) => syscall_request(syntax)?,
            (Verb::Capability, _) => Self::Capability(linux::capability(operand).ok_or_else(|| {
                Diagnostic::unknown("capability", operand, *span, linux::CAPABILITIES.iter().copied())
            })?),
            _ => Self::simple(verb, operand, anchors).map_err(invalid(*span))?,
        };
        let destination = match &mut request {
            Self::Network(Verb::Udp, Destination { name: Some(name), .. }) if name != LOCALHOST => {
                return Err(invalid(*span)(RequestError::NameForUdp));
            }
            Self::Network(Verb::Connect, destination) => Some(destination),
            Self::Http(http) => Some(&mut http.destination),
            Self::Call(_, arguments) => {
                *arguments = syntax.json.clone().unwrap_or_else(Value::empty_object);
                None
            }
            _ => None,
        };
        let Some(destination) = destination else {
            let stray = syntax.at.as_ref().or(syntax.from.as_ref());
            return stray.map_or(Ok(request), |stray| Err(invalid(stray.span)(RequestError::StrayAtOrFrom)));
        };
        if let Some(at) = &syntax.at {
            let address = address::parse(&at.value)
                .filter(|address| destination.name.is_some() || *address == destination.address);
            destination.address = address.ok_or_else(|| invalid(at.span)(RequestError::InvalidAt))?;
        }
        if let Some(from) = &syntax.from {
            destination.program = Some(anchors.resolve(&from.value).map_err(|error| invalid(from.span)(error.into()))?);
        }
        Ok(request)
    }

    /// The request of this verb at a point that a search found. Fields that the point leaves open get a usual value.
    pub fn from_point(verb: Verb, point: &Point) -> Self {
        let text = |field, usual: &str| point.text(field).filter(|text| !text.is_empty()).unwrap_or(usual).to_owned();
        let number = |field| point.number(field).unwrap_or(0);
        match verb {
            Verb::Read | Verb::Write | Verb::Delete | Verb::Exec | Verb::Socket => {
                Self::Path(verb, text(Field::Path, "/"))
            }
            Verb::Connect | Verb::Udp => Self::Network(verb, Destination::from_point(point)),
            Verb::Http => Self::Http(Box::new(Http {
                method: text(Field::Method, "GET"),
                scheme: Scheme::ALL[number(Field::Scheme) as usize],
                destination: Destination::from_point(point),
                path: (point.text(Field::SentPath).filter(|sent| url::has_ambiguous_separator(sent)))
                    .map_or_else(|| text(Field::UrlPath, "/"), str::to_owned),
                query: None,
            })),
            Verb::Listen => Self::Listen(Destination::from_point(point).port),
            Verb::Syscall => {
                let arguments = std::array::from_fn(|index| number(Field::Argument(index as u8)) as u64);
                Self::syscall(&linux::syscalls()[number(Field::Syscall) as usize], arguments)
            }
            Verb::Capability => Self::Capability(number(Field::Capability) as usize),
            Verb::Env => Self::Env(text(Field::Name, "A")),
            Verb::Call => Self::Call(text(Field::Name, "a"), Value::empty_object()),
            Verb::Run => {
                let words = text(Field::Command, "\0a");
                Self::Run(words.split(command::SEPARATOR).skip(1).map(shell_quoted).collect::<Vec<_>>().join(" "))
            }
        }
    }

    pub fn syscall(syscall: &'static Syscall, arguments: [u64; 6]) -> Self {
        Self::Syscall(syscall, std::array::from_fn(|index| arguments[index] & syscall.argument_mask(index)))
    }

    /// The request's fields, in their normal form. A command line has none until it is parsed.
    pub fn point(&self) -> Point {
        let empty = Point::default();
        match self {
            Self::Path(_, operand) => empty.with_text(Field::Path, path::subject(operand)),
            Self::Network(_, destination) => destination.point(),
            Self::Http(http) => {
                let path = url::normal_path(&http.path);
                let point = (http.destination.point())
                    .with_number(Field::Scheme, http.scheme as u128)
                    .with_text(Field::Method, &http.method)
                    .with_text(Field::UrlPath, &path);
                if url::has_ambiguous_separator(&path) { point.with_text(Field::SentPath, &path) } else { point }
            }
            Self::Listen(port) => empty.with_number(Field::Port, *port),
            Self::Syscall(syscall, arguments) => (0..)
                .zip(arguments)
                .fold(empty.with_number(Field::Syscall, syscall.index), |point, (index, argument)| {
                    point.with_number(Field::Argument(index), *argument)
                }),
            Self::Capability(number) => empty.with_number(Field::Capability, *number as u128),
            Self::Env(name) | Self::Call(name, _) => empty.with_text(Field::Name, name),
            Self::Run(_) => empty,
        }
    }

    pub fn destination(&self) -> Option<&Destination> {
        match self {
            Self::Network(_, destination) => Some(destination),
            Self::Http(http) => Some(&http.destination),
            _ => None,
        }
    }

    /// The same request with another destination, if it has one.
    #[must_use]
    pub fn redirected(&self, change: impl FnOnce(&mut Destination)) -> Self {
        let mut request = self.clone();
        match &mut request {
            Self::Network(_, destination) => change(destination),
            Self::Http(http) => change(&mut http.destination),
            _ => {}
        }
        request
    }

    /// The same request without the address that its name resolved to.
    #[must_use]
    pub fn unresolved(&self) -> Self {
        self.redirected(|to| *to = to.unresolved())
    }

    pub fn verb(&self) -> Verb {
        match self {
            Self::Path(verb, _) | Self::Network(verb, _) => *verb,
            Self::Http(_) => Verb::Http,
            Self::Listen(_) => Verb::Listen,
            Self::Syscall(..) => Verb::Syscall,
            Self::Capability(_) => Verb::Capability,
            Self::Env(_) => Verb::Env,
            Self::Call(..) => Verb::Call,
            Self::Run(_) => Verb::Run,
        }
    }

    /// The string that the request has in quotes after its verb and method, if it has one.
    pub fn quoted_operand(&self) -> Option<String> {
        match self {
            Self::Path(_, text) | Self::Env(text) | Self::Run(text) => Some(text.clone()),
            Self::Network(_, to) => Some(format!("{}:{}", to.host(), to.port)),
            Self::Http(http) => Some(http.url()),
            Self::Call(tool, _) => (!polc_syntax::scan::is_bare_operand(tool)).then(|| tool.clone()),
            Self::Listen(_) | Self::Syscall(..) | Self::Capability(_) => None,
        }
    }

    /// The pattern of [`Self::as_selector`], before it is quoted.
    pub fn as_pattern(&self) -> String {
        match self {
            Self::Path(_, text) | Self::Env(text) | Self::Call(text, _) => escape_glob(text),
            Self::Network(_, to) => format!("{}:{}", to.host(), to.port),
            Self::Http(http) => http.origin() + &escape_glob(&url::normal_path(&http.path)),
            Self::Listen(port) => port.to_string(),
            Self::Syscall(syscall, _) => syscall.name.to_owned(),
            Self::Capability(number) => linux::CAPABILITIES[*number].to_owned(),
            // A literal `$` stands in single quotes, where it would still be read as the start of a param.
            Self::Run(command) => command.replace('$', "'[$]'"),
        }
    }

    /// The selector that matches this request and as little else as a selector can.
    pub fn as_selector(&self) -> String {
        let pattern = self.as_pattern();
        let operand = match self {
            Self::Path(..) | Self::Env(_) | Self::Run(_) => quote(&pattern),
            Self::Network(_, destination) => format!("\"{pattern}\"{}", destination.details(escape_glob)),
            Self::Http(http) => format!("{} {}{}", http.method, quote(&pattern), http.destination.details(escape_glob)),
            Self::Call(..) => name_or_string(&pattern),
            Self::Listen(_) | Self::Syscall(..) | Self::Capability(_) => pattern,
        };
        format!("{} {operand}", self.verb())
    }
}

fn syscall_request(syntax: &ast::Request) -> Result<Request, Box<Diagnostic>> {
    let name = &syntax.target;
    let known = linux::syscalls().iter().map(|syscall| syscall.name);
    let syscall =
        linux::syscall(&name.value).ok_or_else(|| Diagnostic::unknown("syscall", &name.value, name.span, known))?;
    let mut arguments = [0; 6];
    for (index, item) in
        syntax.arguments.iter().enumerate().flat_map(|(index, items)| items.iter().map(move |item| (index, item)))
    {
        let invalid = |message: &str| Diagnostic::new(Code::InvalidValue, item.span, message);
        let number = match (item.kind, Quantity::parse(&item.text)) {
            (ItemKind::Number, Ok(Quantity::Number(number))) => number.whole::<i128>(),
            (ItemKind::Number, _) => None,
            _ => {
                let unknown =
                    || Diagnostic::unknown("constant", &item.text, item.span, linux::constants().keys().copied());
                Some((*linux::constants().get(&*item.text).ok_or_else(unknown)?).into())
            }
        };
        let number = number.filter(|number| (i64::MIN.into()..=u64::MAX.into()).contains(number));
        *arguments.get_mut(index).ok_or_else(|| invalid("a syscall has at most six arguments"))? |=
            number.ok_or_else(|| invalid("an argument is a whole number of at most 64 bits"))? as u64;
    }
    Ok(Request::syscall(syscall, arguments))
}

fn name_or_string(name: &str) -> String {
    if polc_syntax::scan::is_bare_operand(name) { name.to_owned() } else { quote(name) }
}

/// A word as the shell must be given it.
pub fn shell_quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ", self.verb())?;
        match self {
            Self::Path(_, text) | Self::Env(text) | Self::Run(text) => write!(f, "{}", quote(text)),
            Self::Network(_, to) => write!(f, "\"{}:{}\"{}", to.host(), to.port, to.details(str::to_owned)),
            Self::Http(http) => {
                write!(f, "{} {}{}", http.method, quote(&http.url()), http.destination.details(str::to_owned))
            }
            Self::Listen(port) => write!(f, "{port}"),
            Self::Syscall(syscall, arguments) => {
                let given =
                    &arguments[..arguments.iter().rposition(|argument| *argument != 0).map_or(0, |last| last + 1)];
                let shown: Vec<_> =
                    given.iter().map(|n| if *n > 0xffff { format!("{n:#x}") } else { n.to_string() }).collect();
                if shown.is_empty() {
                    write!(f, "{}", syscall.name)
                } else {
                    write!(f, "{}({})", syscall.name, shown.join(", "))
                }
            }
            Self::Capability(number) => write!(f, "{}", linux::CAPABILITIES[*number]),
            Self::Call(tool, arguments) => write!(f, "{} {arguments}", name_or_string(tool)),
        }
    }
}
