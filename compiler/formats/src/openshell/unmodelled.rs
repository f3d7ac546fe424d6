//! Records what the translation leaves out of the endpoints, and the requests that OpenShell may let through because of
//! that.

use polc_core::policy::{EntryKind, Loss, Meaning, Risk, Unmodelled, Verb};
use polc_syntax::ast::{Patterns, Selector};
use polc_syntax::build::select;
use polc_syntax::text::{Word, quote};

use super::destination::{AZURE_HOST_AGENT, Kind};
use super::endpoint::{Access, CREDENTIAL_FLAGS, CREDENTIAL_SETTINGS, Endpoint, PARSER_SETTINGS, Protocol};
use super::fields::{is_set, stated};
use super::overlap::Overlaps;
use super::programs::{Programs, may_be_directory};
use crate::reader::Reader;
use crate::selectors::ANY_URL;
use crate::tree::Node;

/// Narrows a selector to these programs and to link-local addresses. The cloud's metadata address never counts as the
/// gateway's. `None` if no request is left.
pub(crate) fn at_gateway(selector: Selector, programs: &Programs) -> Option<Selector> {
    let selector = for_programs(selector, programs)?.at(["169.254.0.0/16", "fe80::/10"]);
    Some(except_addresses(selector, &["169.254.169.254"]))
}

/// `None` if the selector has no pattern, or there is no program.
fn for_programs(selector: Selector, programs: &Programs) -> Option<Selector> {
    let from = programs.clause().filter(|_| !selector.patterns.items.is_empty())?;
    Some(selector.from(from))
}

/// The `except` of a possible grant is read narrowly, so it spells out every port and scheme.
fn except_addresses(selector: Selector, ranges: &[&str]) -> Selector {
    let patterns: &[&str] = if is_http(&selector) { &ANY_URL } else { &["**:*"] };
    selector.except_each((!ranges.is_empty()).then(|| Patterns::strings(patterns).at(ranges)))
}

fn is_http(selector: &Selector) -> bool {
    selector.verbs[0].value == Verb::Http.word()
}

impl Endpoint<'_> {
    /// A description that distinguishes an entry of this endpoint from the same entry of another.
    fn context(&self) -> String {
        format!("{} for {}", self.place(), self.programs.describe())
    }

    fn place(&self) -> String {
        let location = self.destination.authorities().collect::<Vec<_>>().join(", ");
        let addresses = &self.destination.allowed_ips;
        let at = if addresses.is_empty() { String::new() } else { format!(" at {}", addresses.join(", ")) };
        let slash = if self.allows_encoded_slash { " with encoded slashes" } else { "" };
        format!("on {location}{}{at}{slash}", self.written_path())
    }

    /// Has a diff take the entry that `record` adds for a grant to each of the endpoint's programs. `action` reads on to the
    /// endpoint's host.
    pub(crate) fn granting(
        &self,
        reader: &mut Reader,
        (node, what): (&Node, &str),
        (action, risk): (&str, Risk),
        record: impl FnOnce(&mut Reader),
    ) {
        let subject = quote(&format!("{what} {}", self.place()));
        let action = format!("{action} {}", quote(&self.destination.host));
        let part = |program: Option<&String>| {
            let meaning = Meaning::new(EntryKind::Grant, &subject, &action).with_risk(risk);
            let meaning = Meaning { conditions: Some(program.into_iter().cloned().collect()), ..meaning };
            let program = program.map_or("any program".to_owned(), |program| quote(program));
            Unmodelled::new(reader.span(node), format!("{what} {} for {program}", self.place()), Some(meaning))
        };
        let parts = self.programs.clause().map(|programs| match programs {
            [] => vec![part(None)],
            _ => programs.iter().map(Some).map(part).collect(),
        });
        reader.spend(parts.iter().flatten().map(|part| 3 * part.what.len()).sum(), node);
        reader.with_parts(parts, record);
    }

    /// Reports an entry that the translation cannot hold, and that lets no further request through.
    pub fn unmodelled(&self, reader: &mut Reader, node: &Node, loss: Loss, what: &str) {
        reader.unmodelled(node, Verb::Http, loss, format!("{what} {}", self.context()));
    }

    /// Makes a diff compare an entry that the translation leaves out, without a warning.
    pub(crate) fn record_unmodelled(&self, reader: &mut Reader, node: &Node, what: &str) {
        reader.record_unmodelled(node, Verb::Http, Loss::Behaviour, format!("{what} {}", self.context()));
    }

    /// Reports an entry that may let requests through, unless a denial matches them.
    pub(crate) fn unmodelled_grant(&self, reader: &mut Reader, node: &Node, what: &str, upper_bound: Option<Selector>) {
        reader.unmodelled_grant_under_denials(
            node,
            Verb::Http,
            format!("{what} {}", self.context()),
            upper_bound.as_slice(),
        );
    }

    /// Like [`Self::unmodelled_grant`], for an entry that may also let requests past the denials.
    pub(crate) fn unmodelled_bypass(
        &self,
        reader: &mut Reader,
        node: &Node,
        what: &str,
        upper_bound: Option<Selector>,
    ) {
        reader.unmodelled_grant(node, Verb::Http, format!("{what} {}", self.context()), upper_bound.as_slice());
    }

    /// A selector for the requests that the endpoint's programs make to it on these paths. An empty `methods` means
    /// every method.
    pub fn requests(&self, methods: &[&str], paths: &[String]) -> Option<Selector> {
        self.restricted(traffic(self.destination.authorities(), Some((methods, paths))))
    }

    fn connections(&self) -> Option<Selector> {
        self.restricted(traffic(self.destination.authorities(), None))
    }

    /// Narrows a selector to the endpoint's programs and addresses.
    fn restricted(&self, selector: Selector) -> Option<Selector> {
        let mut blocked = self.destination.blocked_addresses().unwrap_or_default();
        blocked.retain(|address| *address != AZURE_HOST_AGENT);
        Some(except_addresses(for_programs(selector, self.programs)?.at(self.destination.at_clause()), &blocked))
    }

    /// What a rule on the bodies of GraphQL, MCP or JSON-RPC may let through.
    pub(crate) fn body_requests(&self) -> Option<Selector> {
        let has_rest_rule = self.rules.iter().any(|rule| rule.fields.get("path").is_some());
        self.requests(if has_rest_rule { &[] } else { &["GET", "POST", "WEBSOCKET"] }, &self.routes())
    }

    /// Notes that these requests also get through to the gateway's link-local address, or to Azure's host agent. `None` is
    /// any connection.
    pub(crate) fn record_further_addresses(
        &self,
        reader: &mut Reader,
        node: &Node,
        requests: Option<(&[&str], &[String])>,
    ) {
        if self.destination.blocked_addresses().is_some_and(|blocked| blocked.contains(&AZURE_HOST_AGENT))
            && self.programs.clause().is_some()
        {
            let upper_bound =
                for_programs(traffic(self.destination.authorities(), requests).at([AZURE_HOST_AGENT]), self.programs);
            let what = format!("that a wildcard host may resolve to Azure's host agent, {AZURE_HOST_AGENT}");
            reader.possible_grant(node, what, upper_bound.as_slice(), true);
        }
        if let Some(upper_bound) = at_gateway(traffic(self.destination.gateway_authorities(), requests), self.programs)
        {
            let mut shown = upper_bound.to_string();
            if requests.is_some_and(|(methods, _)| methods.is_empty()) {
                // The description has an empty list of methods here, between two spaces.
                shown.insert(Verb::Http.word().len(), ' ');
            }
            let what = format!("that the gateway's names may resolve to a link-local address, in `{shown}`");
            reader.possible_grant(node, what, &[upper_bound], true);
        }
    }

    /// Reports the settings for credentials and for reading bodies.
    pub(crate) fn report_settings(&self, reader: &mut Reader) {
        let flags = CREDENTIAL_FLAGS.iter().filter(|key| is_set(reader, &self.fields, key)).collect::<Vec<_>>();
        let reads_bodies = self.inspection().is_some_and(|protocol| protocol != Protocol::Rest);
        for key in flags.into_iter().chain(CREDENTIAL_SETTINGS).chain(PARSER_SETTINGS) {
            let Some(entry) = stated(&self.fields, key) else { continue };
            let what = format!("`{key}: {}`", entry.value);
            if reads_bodies && PARSER_SETTINGS.contains(key) {
                let upper_bound = self.body_requests().filter(|_| self.protocol != Some(Protocol::WebSocket));
                self.unmodelled_grant(reader, entry.key, &what, upper_bound);
            } else if !PARSER_SETTINGS.contains(key) {
                let action = match *key {
                    "request_body_credential_rewrite" => "has real credentials put into its request bodies to",
                    "websocket_credential_rewrite" => "has real credentials put into its WebSocket messages to",
                    "allow_uninspected_credentials" => "can send credentials uninspected to",
                    "credential_binding" => "can use a provider's credentials at",
                    _ => "has its requests signed with real credentials for",
                };
                self.granting(reader, (entry.key, &what), (action, Risk::Secret), |reader| {
                    self.unmodelled(reader, entry.key, Loss::Behaviour, &what);
                });
            } else {
                self.unmodelled(reader, entry.key, Loss::Behaviour, &what);
            }
        }
    }

    /// Makes a diff compare the entries that change no answer in this file alone. A preset or the runtime can activate
    /// them.
    pub(crate) fn record_inactive_entries(&self, reader: &mut Reader, has_middleware: bool) -> Option<()> {
        let location = self.destination.authorities().collect::<Vec<_>>().join(", ") + self.written_path();
        let record = |reader: &mut Reader, node: &Node, what: String, is_inactive: bool| {
            if is_inactive {
                reader.record_unmodelled(node, Verb::Http, Loss::Behaviour, what);
            } else {
                reader.spend(what.len(), node)?;
                reader.record_modelled(what);
            }
            Some(())
        };
        let has_programs = self.programs.clause().is_some();
        let host = quote(&self.destination.host);
        let action = format!("has {host} on its list of hosts, though this file lets no program use it");
        reader.with_meaning(Meaning::new(EntryKind::Grant, &host, action), |reader| {
            record(reader, self.node, format!("the endpoint {}", self.whole), !has_programs);
        });
        for entry in self.limits() {
            let what = format!("`{}: {}` on {location}", entry.name, entry.value);
            record(reader, entry.key, what, self.inspection().is_none())?;
        }
        if self.skips_tls && has_middleware {
            record(reader, self.node, format!("that no middleware sees the traffic to {location}"), true)?;
        }
        Some(())
    }

    /// Reports what an endpoint that enforces nothing does to a connection that `competitors` have inspected: OpenShell
    /// consults its rules after all, and forwards any request for which it picks an audited endpoint.
    /// Says whether it reported anything.
    pub(crate) fn report_competition(&self, reader: &mut Reader, competitors: &[&Endpoint]) -> bool {
        let rules = self.fields.get("rules").or(self.fields.get("access"));
        let Some(entry) = rules.or(self.fields.get("protocol").filter(|_| self.protocol.is_some())) else {
            return false;
        };
        let mut others: Vec<String> = competitors.iter().map(|competitor| competitor.context()).collect();
        others.sort();
        others.dedup();
        let what = format!(
            "what `{}: {}` adds to another endpoint's inspection ({}), in {}",
            entry.name,
            entry.value,
            others.join("; "),
            self.whole
        );
        if self.protocol.is_some() {
            self.unmodelled_bypass(reader, entry.key, &what, self.requests(&[], &self.routes()));
        } else {
            let is_read_only = self.access.is_some_and(|(_, access)| access == Access::ReadOnly);
            let methods: &[&str] = if is_read_only { &["GET", "HEAD", "OPTIONS", "WEBSOCKET"] } else { &[] };
            self.unmodelled_grant(reader, entry.key, &what, self.requests(methods, &self.routes()));
        }
        true
    }

    /// Reports where this endpoint's rules allow more, because a more specific one parses the request less strictly.
    pub(crate) fn report_laxer_parsers(&self, reader: &mut Reader, competitors: &[(&Endpoint, u16)]) -> Option<()> {
        for (competitor, _) in competitors.iter().filter(|(competitor, _)| competitor.programs.may_meet(self.programs))
        {
            let takes_any_method = self.protocol == Some(Protocol::WebSocket) && competitor.protocol != self.protocol;
            let takes_slashes = competitor.allows_encoded_slash && !self.allows_encoded_slash;
            if (takes_any_method || takes_slashes) && self.shares_route(reader, competitor)? {
                let what = format!(
                    "what {} allows where the endpoint {} parses the request,",
                    self.whole,
                    competitor.context()
                );
                self.unmodelled_grant(reader, self.node, &what, self.requests(&[], &competitor.routes()));
            }
        }
        Some(())
    }

    /// Notes the requests that get past the restrictions of the translation, which takes hosts and programs more widely.
    pub(crate) fn record_bypasses<'e>(&'e self, reader: &mut Reader, overlaps: &Overlaps<'e>) {
        let record = |reader: &mut Reader, why: &str, upper_bound: Option<Selector>| {
            if let Some(upper_bound) = upper_bound {
                reader.possible_grant(self.node, format!("{why} {}", self.context()), &[upper_bound], false);
            }
        };
        if self.destination.has_final_dot() {
            let what = format!("that OpenShell takes a host with a final dot for another host, in {}", self.whole);
            let upper_bound =
                if self.inspection().is_some() { self.requests(&[], &self.routes()) } else { self.connections() };
            self.unmodelled_bypass(reader, self.node, &what, upper_bound);
        }
        if matches!(self.destination.kind, Kind::Any) && overlaps.meets_inspected_name(self) {
            record(reader, "that a name with a final dot gets past its own endpoint, to the one", self.connections());
        }
        if self.protocol.is_some() && !self.is_enforced && self.path.is_some() {
            record(
                reader,
                "that no file's denials hold where requests are only audited,",
                self.requests(&[], &self.routes()),
            );
        }
        if let Programs::Only(programs) = self.programs
            && self.inspection().is_some()
            && overlaps.meets_other_policy(self)
        {
            let beneath = programs.iter().filter(|it| may_be_directory(it)).map(|it| format!("{it}/*"));
            let upper_bound =
                for_programs(traffic(self.destination.authorities(), None), &Programs::Only(beneath.collect()));
            record(reader, "that programs beneath a binary's path are not inspected", upper_bound);
        }
    }
}

/// The requests with these methods and paths in both schemes, or without `requests` any connection.
fn traffic(authorities: impl IntoIterator<Item = String>, requests: Option<(&[&str], &[String])>) -> Selector {
    let Some((methods, paths)) = requests else { return select(&[Verb::Connect], authorities) };
    let mut urls = Vec::new();
    for authority in authorities {
        urls.extend(
            paths.iter().flat_map(|path| ["https", "http"].map(|scheme| format!("{scheme}://{authority}{path}"))),
        );
    }
    select(&[Verb::Http], urls).methods(methods)
}
