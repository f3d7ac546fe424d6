//! From the fields that a search has chosen to requests.

use polc_core::pattern::{self, Language, PatternText};
use polc_core::policy::Verb;
use polc_core::region::{Field, Point, Region};
use polc_core::request::{Http, Request};
use polc_syntax::value::Value;

use crate::launching;

/// A datagram carries no name.
pub(crate) fn well_formed(verb: Verb) -> Region {
    if verb == Verb::Udp { Region::texts(Field::Host, &Language::literal("")) } else { Region::TRUE }
}

/// Requests that have one interpretation only, and commands with no empty word.
pub(crate) fn plain(verb: Verb) -> Region {
    let any_of = |field, pattern| {
        pattern::names(&PatternText::new(pattern)).map_or(Region::FALSE, |texts| Region::texts(field, &texts))
    };
    let unspecified = || {
        Region::numbers(
            Field::Address,
            ["0.0.0.0", "::"].into_iter().filter_map(pattern::address::parse_range).collect(),
        )
    };
    let odd = match verb {
        Verb::Http => any_of(Field::UrlPath, "*{%,//,;,\\}*").or(&unspecified()),
        Verb::Connect | Verb::Udp => unspecified(),
        Verb::Run => any_of(Field::Command, "{*\0\0*,*\0}"),
        _ => Region::FALSE,
    };
    odd.negated()
}

/// The requests that a point may stand for, the likeliest first. `launched` are the commands that it starts in turn, and
/// `queries` the choices of one value for each name of its query.
pub(crate) fn candidates(verb: Verb, point: &Point, launched: &[Point], queries: &[Value]) -> Vec<Request> {
    let bare = Request::from_point(verb, point);
    match bare {
        Request::Http(mut http) => {
            http.query = query(queries);
            // The search picks the path that is sent apart from its interpretation, so spellings of the interpretation
            // are tried too.
            let reading = point.text(Field::UrlPath).filter(|reading| *reading != http.path).unwrap_or_default();
            let slashes = reading.rmatch_indices('/').filter(|(at, _)| *at > 0).take(4);
            let spellings = slashes.map(|(at, _)| format!("{}%2F{}", &reading[..at], &reading[at + 1..]));
            let paths = std::iter::once(http.path.clone()).chain(spellings);
            paths.map(|path| Request::Http(Box::new(Http { path, ..Http::clone(&http) }))).collect()
        }
        Request::Run(ref outer) => {
            let inner = Vec::from_iter(launched.iter().filter_map(|it| Request::from_point(verb, it).quoted_operand()));
            let nested = if inner.is_empty() { Vec::new() } else { launching::nestings(outer, &inner.join("; ")) };
            // A bare shell reads any command from its input, but spelling the command out shows more.
            let is_alike = |line: &&String| !outer.contains(' ') && line.starts_with(&format!("{outer} "));
            let first = nested.iter().find(is_alike).cloned();
            first.into_iter().chain([outer.clone()]).chain(nested).map(Request::Run).collect()
        }
        other => vec![other],
    }
}

fn query(choices: &[Value]) -> Option<String> {
    let encode =
        |text: &str| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
    let mut pairs = Vec::new();
    for choice in choices {
        let Value::Object(fields) = choice else { continue };
        for (name, value) in fields.iter() {
            let pair = format!("{}={}", encode(name), encode(if let Value::Text(text) = value { text } else { "a" }));
            pairs.extend((!pairs.contains(&pair)).then_some(pair));
        }
    }
    (!pairs.is_empty()).then(|| pairs.join("&"))
}
