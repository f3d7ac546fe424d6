//! Which of a server's tools the client is shown: those that could be allowed, and that are as they were pinned.

use std::time::Duration;

use polc_core::pattern::Language;
use polc_core::policy::{Effect, Pattern, PatternKind, Verb};
use polc_core::region::Field;
use polc_solver::{Formula, Model};
use polc_syntax::text::{self, quote};
use serde_json::json;

use super::error::{Denial, ResponseError};
use super::json::Object;
use super::pins::digest;
use super::proxy::Proxy;
use crate::system::warn;

const TIMEOUT: Duration = Duration::from_secs(20);

impl Proxy {
    /// A page of the server's list, as the client gets it.
    pub(super) fn offered(&self, page: Object) -> Result<Object, ResponseError> {
        let mut tools: Vec<Object> = page.get("tools").ok_or(ResponseError::UnreadableTools)?;
        self.state().listed.extend(tools.iter().filter_map(|tool| tool.get::<String>("name")));
        if page.get::<String>("nextCursor").is_none() {
            self.warn_of_typos();
        }
        let model = Model::new(self.loaded.policy());
        tools.retain(|tool| {
            let name = tool
                .get::<String>("name")
                .filter(|name| !name.contains('/') && tool.refuse_lookalikes(&["name"]).is_ok());
            name.is_some_and(|name| self.is_as_pinned(&name, tool) && self.could_be_allowed(&model, &name))
        });
        // The list depends on this policy, so no cache may serve it to others.
        let page = if page.has("cacheScope") { page.with("cacheScope", &"private") } else { page };
        Ok(page.with("tools", &tools))
    }

    /// Warns, once, of each name in a restriction that matches none of the server's tools and is one typo away from
    /// one.
    fn warn_of_typos(&self) {
        let (policy, prefix) = (self.loaded.policy(), &self.options.prefix);
        let mut state = self.state();
        let listed: Vec<String> =
            std::mem::take(&mut state.listed).iter().map(|name| format!("{prefix}{name}")).collect();

        let of_rules = policy.rules.iter().flat_map(|rule| match rule.effect {
            Effect::Allow => &rule.selector.except,
            Effect::Ask | Effect::Deny => &rule.selector.patterns,
        });
        let of_limits = policy.limits.iter().flat_map(|limit| &limit.selector.patterns);
        let of_labels = policy.labels.iter().flat_map(|label| &label.selector.patterns);
        let patterns = of_rules.chain(of_limits).chain(of_labels).filter_map(|pattern| match &pattern.kind {
            PatternKind::Texts(Field::Name, names) => Some((&pattern.written, names, pattern.span)),
            _ => None,
        });
        let declarations = policy.tools.iter().map(|tool| (&tool.written, &tool.names, tool.origin.span));
        for (written, names, span) in patterns.chain(declarations) {
            // A name with another prefix is another server's, and the standard policies are not the user's to mend.
            let is_foreign = !written.starts_with(prefix) || self.loaded.sources.file(span.file).is_std;
            if is_foreign || listed.iter().any(|name| names.matches(name)) {
                continue;
            }
            let is_near = |name: &&String| {
                let respelt = [name.replace('-', "_"), name.replace('_', "-")];
                text::is_one_typo(written, name) || respelt.iter().any(|name| names.matches(name))
            };
            if let Some(near) = listed.iter().find(is_near)
                && state.misspelt.insert(written.clone())
            {
                let (location, written, near) = (self.loaded.sources.location(span), quote(written), quote(near));
                warn(format!("{location}: {written} names no tool of this server; did you mean {near}?"));
            }
        }
    }

    /// An over-approximation: a tool is hidden only if the solver proves that no call of it is allowed. Its calls are
    /// decided either way.
    fn could_be_allowed(&self, model: &Model, name: &str) -> bool {
        let written = format!("{}{name}", self.options.prefix);
        let kind = PatternKind::Texts(Field::Name, Language::literal(&written));
        let pattern = Pattern::new(Default::default(), written, kind);
        let through = model.at_most(&model.view(Verb::Call, Some(&pattern)), Some(&pattern), Effect::Ask);
        let calls = Formula::all([model.scope(self.loaded.scope), Formula::of(&pattern.region()), through]);
        model.is_possible(&calls, Some(&pattern)) != Ok(false)
    }

    fn is_as_pinned(&self, name: &str, tool: &Object) -> bool {
        let Some(pins) = &self.options.pins else { return true };
        let found = digest(tool).ok();
        let is_same = found.is_some() && pins.tools.get(name) == found.as_ref();
        if !is_same {
            warn(format!("the tool {} is refused, since it is not as it was pinned", quote(name)));
            _ = self.transaction(|transaction| {
                transaction
                    .audit("tool-changed", || json!({"tool": name, "digest": found, "pinned": pins.tools.get(name)}))
            });
        }
        *self.state().pinned.entry(name.to_owned()).or_insert(true) &= is_same;
        is_same
    }

    /// Fails unless a tool is as it was pinned. Asks the server for its list if the client has not done so since the
    /// list last changed.
    pub(super) fn check_pin(&self, name: &str, params: &Object) -> Result<(), Denial> {
        if self.options.pins.is_none() {
            return Ok(());
        }
        let mut known = self.state().pinned.get(name).copied();
        if known.is_none() {
            let mut meta = params.child("_meta");
            meta.0.remove("progressToken");
            let params = if meta.0.is_empty() { Object::default() } else { Object::default().with("_meta", &meta) };
            let tools = self.server.tools(params, TIMEOUT)?;
            let named = tools.iter().filter(|tool| tool.get::<String>("name").as_deref() == Some(name));
            known = named.map(|tool| self.is_as_pinned(name, tool)).min();
        }
        known.filter(|is_same| *is_same).map(drop).ok_or(Denial::NotAsPinned)
    }
}
