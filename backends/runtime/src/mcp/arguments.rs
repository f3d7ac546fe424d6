//! Rewrites a call's arguments to the exact paths that were decided. The server might otherwise resolve a relative path
//! in another directory, take `~` for a name, or follow a link before `..`.

use polc_core::eval::Session;
use polc_core::pattern::path::Anchors;
use polc_core::policy::{Arithmetic, Expr, Input, Verb};
use polc_core::request::Request;
use polc_syntax::value::Value;
use serde_json::value::RawValue;

use super::error::Denial;
use super::json::Object;
use super::proxy::Proxy;
use crate::monitor::{exact, raw};

/// An argument that a path comes from.
struct Source<'p> {
    /// The keys and indexes that lead to the argument from `args`.
    keys: Vec<&'p Value>,
    /// Whether the argument is the whole path, and not only its start.
    is_whole: bool,
}

/// `None` if the expression is anything but a part of `args`.
fn keys_of(expr: &Expr) -> Option<Vec<&Value>> {
    match expr {
        Expr::Input(Input::Args) => Some(Vec::new()),
        Expr::Index(outer, key) => {
            let Expr::Constant(key) = &**key else { return None };
            Some([keys_of(outer)?, vec![key]].concat())
        }
        _ => None,
    }
}

/// Collects the arguments that an expression's paths start with. Returns whether each path starts with an argument or a
/// constant.
fn collect_sources<'p>(target: &'p Expr, is_whole: bool, sources: &mut Vec<Source<'p>>) -> bool {
    match target {
        Expr::Constant(_) => true,
        Expr::List(items) => items.iter().filter(|item| !collect_sources(item, is_whole, sources)).count() == 0,
        Expr::Binary(start, Arithmetic::Add, _) => collect_sources(start, false, sources),
        _ => keys_of(target).map(|keys| sources.push(Source { keys, is_whole })).is_some(),
    }
}

fn absolute(path: &str, is_whole: bool, anchors: &Anchors) -> String {
    if is_whole {
        let slash = if path.ends_with('/') { "/" } else { "" };
        let with_slash = |normal: String| if normal == "/" { normal } else { normal + slash };
        return anchors.resolve(path).map_or_else(|_| path.to_owned(), with_slash);
    }
    match path.strip_prefix('~') {
        Some(rest) => format!("{}{rest}", anchors.home),
        None if path.starts_with('/') => path.to_owned(),
        None => format!("{}/{path}", anchors.workspace),
    }
}

/// The JSON with `change` applied to the strings that the keys lead to. A value of another type is left for the monitor
/// to deny.
fn rewritten(json: &RawValue, keys: &[&Value], change: &impl Fn(&str) -> String) -> Result<Box<RawValue>, Denial> {
    let (key, rest) = keys.split_first().map_or((None, keys), |(key, rest)| (Some(*key), rest));
    if let (None, Ok(path)) = (key, serde_json::from_str::<String>(json.get())) {
        return Ok(raw(&change(&path)));
    }
    if let (Some(Value::Text(key)), Ok(mut object)) = (key, serde_json::from_str::<Object>(json.get())) {
        object.refuse_lookalikes(&[key]).map_err(|_| Denial::LookalikeArgument(key.to_string()))?;
        if let Some(field) = object.0.get_mut(&**key) {
            *field = rewritten(field, rest, change)?;
        }
        return Ok(raw(&object));
    }
    let Ok(mut items) = serde_json::from_str::<Vec<Box<RawValue>>>(json.get()) else { return Ok(json.to_owned()) };
    for (index, item) in items.iter_mut().enumerate() {
        // A field of a list is that of each item.
        match key {
            Some(Value::Text(_)) => *item = rewritten(item, keys, change)?,
            Some(key) if key.to_string() != index.to_string() => {}
            _ => *item = rewritten(item, rest, change)?,
        }
    }
    Ok(raw(&items))
}

impl Proxy {
    /// A call's arguments as the server must get them, unless its tool is declared to touch no file.
    pub(super) fn with_decided_paths(&self, tool: &str, arguments: &RawValue) -> Result<Option<Box<RawValue>>, Denial> {
        let (policy, mut sources, mut are_all_known) = (self.loaded.policy(), Vec::new(), true);
        for does in policy.declarations_of(tool).flat_map(|declared| &declared.does) {
            if does.verb.is_file() || does.verb == Verb::Socket {
                are_all_known &= collect_sources(&does.target, true, &mut sources);
            }
        }
        if sources.is_empty() && are_all_known {
            return Ok(None);
        }
        let mut sent = arguments.to_owned();
        for Source { keys, is_whole } in sources {
            sent = rewritten(&sent, &keys, &|path| absolute(path, is_whole, &policy.anchors))?;
        }

        let session = Session::new(policy, self.loaded.scope);
        let parts = |arguments| exact(arguments).map(|it| session.parts(&Request::Call(tool.to_owned(), it)));
        let (decided, made) = (parts(arguments)?, parts(&sent)?);
        let paths = |parts: &[polc_core::eval::RequestPart]| {
            let paths = parts.iter().filter(|part| matches!(part.request, Request::Path(..)));
            paths.map(|part| part.request.to_string()).collect::<Vec<_>>()
        };
        let is_relative = made.iter().flat_map(|part| &part.spellings).any(|spelling| !spelling.starts_with('/'));
        if paths(&decided) != paths(&made) || (is_relative && !are_all_known) {
            return Err(Denial::AmbiguousPath);
        }
        Ok(Some(sent))
    }
}
