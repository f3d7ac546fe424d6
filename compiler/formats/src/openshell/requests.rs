//! The rules of an endpoint that inspects requests and enforces what it finds.

use polc_core::policy::{Effect, Loss, Risk, Verb};
use polc_core::region::Region;
use polc_syntax::ast::{Expr, Literal, Patterns};
use polc_syntax::build::{rule, select};
use polc_syntax::keywords::TextTest;
use polc_syntax::text::{self, quote};

use super::endpoint::{Access, Endpoint, Matcher, Protocol};
use super::fields::{refuse, stated, string};
use super::glob::{self, EVERY_PATH, Glob};
use super::programs::clause_cost;
use crate::reader::Reader;
use crate::tree::{Node, Value};

const INFERENCE_HOST: &str = "inference.local";
/// An upgrade is a GET on the wire, and OpenShell lets HEAD pass for one.
const GET: [&str; 3] = ["GET", "HEAD", UPGRADE];
const UPGRADE: &str = "WEBSOCKET";
const TEXT_FRAME: &str = "WEBSOCKET_TEXT";
const SENDS_FRAMES: (&str, Risk) = ("can send WebSocket messages to", Risk::WayOut);
const USUAL_METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];

/// Requests by method, path and query.
struct Requests<'m> {
    /// Empty for every method.
    methods: Vec<&'m str>,
    paths: Vec<String>,
    /// A conjunction, which may be empty.
    condition: Vec<Literal>,
}

/// `competitors` are the endpoints with a more specific `path`.
pub fn translate(
    reader: &mut Reader,
    endpoint: &Endpoint,
    protocol: Protocol,
    competitors: &[(&Endpoint, u16)],
) -> Option<()> {
    let allowing = endpoint.rules.iter().map(|matcher| (Effect::Allow, matcher));
    let matchers = allowing.chain(endpoint.deny_rules.iter().map(|matcher| (Effect::Deny, matcher)));
    if !matches!(protocol, Protocol::Rest | Protocol::WebSocket) {
        // OpenShell's rules tell `MCP` from `mcp`.
        let protocol = endpoint.fields.value("protocol").and_then(Node::as_text).unwrap_or_default();
        if let Some((node, access)) = endpoint.access {
            endpoint.unmodelled_grant(
                reader,
                node,
                &format!("{access} access by {protocol}"),
                endpoint.body_requests(),
            );
        }
        let upper_bound = endpoint.body_requests();
        for (effect, Matcher { node, .. }) in matchers {
            reader.spend(0, node)?;
            reader.check_keys(node);
            let what = format!("the {protocol} rule to {effect} {node}");
            if effect == Effect::Allow {
                let action = format!("can make more {} requests to", quote(protocol));
                endpoint.granting(reader, (node, &what), (&action, Risk::WayOut), |reader| {
                    endpoint.unmodelled_grant(reader, node, &what, upper_bound.clone());
                });
            } else {
                endpoint.unmodelled(reader, node, Loss::Restriction, &what);
            }
        }
        endpoint.record_further_addresses(reader, endpoint.node, Some((&[], &endpoint.routes())));
        return Some(());
    }

    endpoint.report_laxer_parsers(reader, competitors)?;
    let mut translation = Translation::new(reader, endpoint, competitors)?;
    if let Some((node, access)) = endpoint.access {
        translation.access(node, access);
    }
    for (effect, matcher) in matchers {
        translation.reader.spend(0, matcher.node)?;
        if translation.matcher(effect, matcher).is_none() {
            endpoint.record_unmodelled(
                translation.reader,
                matcher.node,
                &format!("the rule to {effect} {}", matcher.node),
            );
        }
    }
    if let Some(entry) = endpoint.fields.get("protocol").filter(|_| translation.is_websocket && !translation.has_frames)
    {
        endpoint.unmodelled(reader, entry.value, Loss::Restriction, "a WebSocket that may send no text");
    }
    Some(())
}

struct Translation<'r, 's, 'e> {
    reader: &'r mut Reader<'s>,
    endpoint: &'e Endpoint<'e>,
    is_websocket: bool,
    /// Whether some entry allows text frames.
    has_frames: bool,
    /// The endpoint's own `path`.
    scope: Vec<String>,
    /// The `except` clauses of every grant.
    excepts: Vec<Patterns>,
}

impl<'r, 's, 'e> Translation<'r, 's, 'e> {
    fn new(reader: &'r mut Reader<'s>, endpoint: &'e Endpoint<'e>, competitors: &[(&Endpoint, u16)]) -> Option<Self> {
        let mut excepts = Vec::from_iter(endpoint.destination.except_clause());
        // Only GraphQL refuses what its own rules do not allow. Under MCP and JSON-RPC, any endpoint's rules count.
        for (competitor, port) in
            competitors.iter().filter(|(competitor, _)| competitor.protocol == Some(Protocol::GraphQl))
        {
            let Some(from) = competitor.programs.clause() else { continue };
            for route in competitor.path.iter().flatten().filter_map(Glob::url_path) {
                let url = format!("https://{}:{port}{route}", competitor.destination.host);
                reader.spend(clause_cost(&url, &[from]), endpoint.node)?;
                excepts.push(Patterns::strings([url]).from(from));
            }
        }
        let scope = match (&endpoint.path, endpoint.fields.value("path")) {
            (Some(globs), Some(node)) => url_paths(reader, node, globs),
            _ => vec![EVERY_PATH.to_owned()],
        };
        let is_websocket = endpoint.protocol == Some(Protocol::WebSocket);
        Some(Self { reader, endpoint, is_websocket, has_frames: false, scope, excepts })
    }

    fn access(&mut self, node: &Node, access: Access) {
        self.has_frames |= access != Access::ReadOnly;
        let methods = match access {
            _ if self.is_websocket => vec![UPGRADE],
            Access::ReadOnly => [&GET[..], &["OPTIONS"]].concat(),
            Access::ReadWrite => [&GET[..], &["OPTIONS", "POST", "PUT", "PATCH"]].concat(),
            Access::Full => Vec::new(),
        };
        self.emit(node, Effect::Allow, &Requests { methods, paths: self.scope.clone(), condition: Vec::new() });
    }

    /// `None` if the rule is neither translated nor reported as unmodelled.
    fn matcher(&mut self, effect: Effect, matcher: &Matcher) -> Option<()> {
        let Matcher { node, fields } = matcher;
        let has_any = |keys: &[&str]| keys.iter().find_map(|key| stated(fields, key));
        if let Some(entry) = has_any(&["tool", "params"]) {
            return refuse(self.reader, entry.key, format!("`{}` is for `protocol: mcp`", entry.name));
        }
        let graphql = has_any(&["operation_type", "operation_name", "fields"]);
        if self.is_websocket && graphql.is_some() {
            return self.frames(effect, node, false);
        }
        if let Some(entry) = graphql.or(has_any(&["command"])) {
            let message = format!("`{}` is ignored under this protocol", entry.name);
            self.reader.ineffective(entry.key, message, "remove it, or change the `protocol`");
            self.endpoint.record_unmodelled(
                self.reader,
                entry.key,
                &format!("the ignored `{}: {}`", entry.name, entry.value),
            );
        }

        let errors = self.reader.errors();
        let (method, path) = (string(self.reader, fields, "method"), string(self.reader, fields, "path"));
        let condition = condition(self.reader, fields.value("query"));
        let (Some((method_node, method)), Some((path_node, path))) = (method, path) else {
            if self.reader.errors() == errors {
                let help = "write `method: \"*\"` for every method, and `path: \"/**\"` for every path";
                self.reader.ineffective(node, "a rule without both `method` and `path` matches nothing", help);
            }
            return None;
        };
        let globs = glob::parse(self.reader, path_node, path)?;
        let paths = url_paths(self.reader, path_node, &globs);
        if path.split_once('?').is_some_and(|(_, after)| after.contains('=')) {
            let message = "a path is matched without its query, and `?` stands for any one character";
            self.reader.ineffective(path_node, message, "match the query under `query`");
        }
        let method = method.to_ascii_uppercase();
        if self.is_websocket && method == TEXT_FRAME {
            return self.frames(effect, node, paths == [EVERY_PATH] && condition.is_empty());
        }
        if self.is_websocket && method == "*" && effect == Effect::Allow {
            self.has_frames = true;
            let (endpoint, what) = (self.endpoint, format!("the frames that the rule {node} allows"));
            endpoint.granting(self.reader, (node, &what), SENDS_FRAMES, |reader| {
                endpoint.record_unmodelled(reader, node, &what)
            });
        }
        let methods = self.methods(method_node, &method, effect)?;
        let paths = self.within_scope(node, effect, &methods, paths).filter(|paths| !paths.is_empty())?;
        self.emit(node, effect, &Requests { methods, paths, condition });
        Some(())
    }

    /// Records a rule on WebSocket frames. The translation ends at the upgrade: once that is allowed, so is every
    /// frame.
    fn frames(&mut self, effect: Effect, node: &Node, covers_all: bool) -> Option<()> {
        self.has_frames |= effect == Effect::Allow;
        let loss = if effect == Effect::Allow && covers_all { Loss::Behaviour } else { Loss::Restriction };
        let (endpoint, what) = (self.endpoint, format!("the WebSocket frame rule to {effect} {node}"));
        let record = |reader: &mut Reader| endpoint.unmodelled(reader, node, loss, &what);
        match effect {
            Effect::Allow => endpoint.granting(self.reader, (node, &what), SENDS_FRAMES, record),
            Effect::Ask | Effect::Deny => record(self.reader),
        }
        Some(())
    }

    fn methods<'m>(&mut self, node: &Node, method: &'m str, effect: Effect) -> Option<Vec<&'m str>> {
        let is_spelt_well = method.starts_with(|c: char| c.is_ascii_uppercase())
            && method.chars().all(|c| c.is_ascii_uppercase() || "-_".contains(c));
        let help = match method {
            "GET" | "*" if self.is_websocket && effect == Effect::Allow => return Some(vec![UPGRADE]),
            "GET" => return Some(GET.into()),
            "*" => return Some(Vec::new()),
            _ if self.is_websocket => "a `websocket` endpoint sees only GET, for the upgrade, and WEBSOCKET_TEXT",
            UPGRADE | TEXT_FRAME => "an upgrade is a GET, and frames are inspected under `protocol: websocket` only",
            _ if !is_spelt_well => "name one method in each rule, or \"*\" for all",
            _ => {
                let usual = text::nearest(method, USUAL_METHODS).filter(|_| !USUAL_METHODS.contains(&method));
                if let Some(usual) = usual {
                    self.reader.misspelt(node, format!("`{method}` is no usual method"), usual);
                }
                return Some(vec![method]);
            }
        };
        self.reader.ineffective(node, "no request here has this method, so the rule matches nothing", help);
        None
    }

    /// Intersects a rule's paths with the endpoint's `path`. A request must match both, and a URL pattern has only one
    /// path.
    fn within_scope(
        &mut self,
        node: &Node,
        effect: Effect,
        methods: &[&str],
        paths: Vec<String>,
    ) -> Option<Vec<String>> {
        if self.scope == [EVERY_PATH] || paths.is_empty() {
            return Some(paths);
        }
        self.reader.spend(glob::search_cost(&(paths.concat() + &self.scope.concat())), node)?;
        let regions = glob::region(&paths).zip(glob::region(&self.scope));
        let is_empty = |combine: fn(&Region, &Region) -> Region| {
            regions.as_ref().is_some_and(|(rule, scope)| combine(rule, scope).find() == Ok(None))
        };
        if is_empty(|rule, scope| rule.without(scope)) {
            Some(paths)
        } else if is_empty(|rule, scope| scope.without(rule)) {
            Some(self.scope.clone())
        } else if is_empty(|rule, scope| rule.and(scope)) {
            let message = "this rule's path is outside the endpoint's `path`, so it matches nothing";
            self.reader.ineffective(node, message, "write the whole path; the two are not joined");
            None
        } else {
            let what = format!("the part of the rule to {effect} {node} that is within the endpoint's path");
            let upper_bound = self.endpoint.requests(methods, &paths);
            if effect == Effect::Allow {
                self.endpoint.unmodelled_grant(self.reader, node, &what, upper_bound);
                return None;
            }
            // The translation denies all of the rule's path, which is more than OpenShell does.
            self.endpoint.unmodelled_bypass(self.reader, node, &what, upper_bound);
            Some(paths)
        }
    }

    fn emit(&mut self, node: &Node, effect: Effect, Requests { methods, paths, condition }: &Requests) -> Option<()> {
        let from = self.endpoint.programs.clause().filter(|_| !paths.is_empty())?;
        let destination = &self.endpoint.destination;
        // The language ignores a final dot, so this would also deny the usual spelling, for which OpenShell does not.
        if effect == Effect::Deny && destination.has_final_dot() {
            return Some(());
        }
        // The proxy looks at the first bytes, whatever the port. A restriction covers both schemes by itself.
        let schemes: &[&str] = if effect == Effect::Allow { &["https", "http"] } else { &["https"] };
        let mut urls = Vec::new();
        for authority in self.endpoint.destination.authorities() {
            self.reader.spend(paths.iter().map(|path| authority.len() + path.len()).sum(), node)?;
            for path in paths.iter().map(|path| if path == EVERY_PATH { "" } else { path }) {
                urls.extend(schemes.iter().map(|scheme| format!("{scheme}://{authority}{path}")));
            }
        }
        let mut selector = select(&[Verb::Http], urls).methods(methods).from(from);
        if effect == Effect::Allow {
            let may_hold_slash = paths.iter().any(|path| path.contains(['*', '?', '[', '%']));
            let refuses_slash = may_hold_slash && !self.endpoint.allows_encoded_slash;
            self.endpoint.record_further_addresses(self.reader, node, Some((methods, paths)));
            selector = selector.at(destination.at_clause()).except_each(self.excepts.clone());
            selector = selector.except(refuses_slash.then_some("https://**/**%2F**"));
        } else if destination.matches(INFERENCE_HOST) && destination.ports.contains(&443) {
            // The proxy answers that host before it reads any rule.
            selector = selector.except([format!("https://{INFERENCE_HOST}")]);
        }
        self.reader.translate(node, rule(effect, selector).when(condition.clone()));
        Some(())
    }
}

fn url_paths(reader: &mut Reader, node: &Node, globs: &[Glob]) -> Vec<String> {
    let paths: Vec<String> = globs.iter().filter_map(Glob::url_path).collect();
    if paths.is_empty() {
        let help = "a request's path starts with `/` and has no `.`, `..` or `//`; \"/**\" is every path";
        reader.ineffective(node, "no request has this path", help);
    }
    paths
}

/// The condition for a rule's `query`: each named key must be present and match. The language treats repeated keys as
/// OpenShell does.
fn condition(reader: &mut Reader, query: Option<&Node>) -> Vec<Literal> {
    let mut tests = Vec::new();
    for entry in reader.entries(query) {
        let patterns = match &entry.value.value {
            Value::Map(_) => {
                let errors = reader.errors();
                let any = reader.fields(Some(entry.value), &["any"]).value("any");
                let patterns = reader.list(any);
                if patterns.is_empty() && reader.errors() == errors {
                    refuse::<()>(reader, entry.value, "`any` needs at least one pattern");
                }
                patterns
            }
            Value::Null | Value::Text(_) | Value::List(_) => std::slice::from_ref(entry.value),
        };
        let patterns = reader.texts(patterns);
        let globs = patterns.into_iter().filter_map(|(node, pattern)| glob::parse(reader, node, pattern)).flatten();
        let regex = globs.map(|glob| glob.value_regex()).collect::<Vec<_>>().join("|");
        tests.push((entry.name.replace('$', "[$]"), regex));
    }
    tests.sort_by_cached_key(|(name, regex)| (quote(name), quote(regex)));
    let test = |(name, regex)| Expr::name("query").index(Expr::string(name)).present_and(TextTest::Matches, regex);
    tests.into_iter().flat_map(test).collect()
}
