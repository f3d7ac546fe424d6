//! Which of a server's tools the client is shown: those that could be allowed, and that are as they were pinned.

use std::collections::BTreeMap;
use std::time::Duration;

use polc_core::pattern::Language;
use polc_core::policy::{Effect, Pattern, PatternKind, Verb};
use polc_core::region::Field;
use polc_solver::{Formula, Model, Vocabulary};
use polc_syntax::text::{self, quote};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Proxy;
use super::json::Object;
use crate::monitor::{exact, raw};
use crate::system::{sha256, warn};

const VERSION: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(20);

/// The digest of each tool's whole definition, by its name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    polc_pins: u32,
    tools: BTreeMap<String, String>,
}

/// The same whatever the order of keys and the spacing.
fn digest(tool: &Object) -> Result<String, String> {
    exact(&raw(tool)).map(|definition| sha256(definition.to_string()))
}

impl Pins {
    pub(super) fn of(tools: &[Object]) -> Result<Self, String> {
        let pin = |tool: &Object| Ok((tool.get("name").unwrap_or_default(), digest(tool)?));
        Ok(Self { polc_pins: VERSION, tools: tools.iter().map(pin).collect::<Result<_, String>>()? })
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        match serde_json::from_str(text).map_err(|error| error.to_string())? {
            pins @ Self { polc_pins: VERSION, .. } => Ok(pins),
            Self { polc_pins, .. } => Err(format!("this polc reads version {VERSION} of it, not version {polc_pins}")),
        }
    }

    pub fn text(&self) -> String {
        text::json(self, true)
    }
}

impl Proxy {
    /// A page of the server's list, as the client gets it.
    pub(super) fn offered(&self, page: Object) -> Result<Object, String> {
        let mut tools: Vec<Object> = page.get("tools").ok_or("its list of tools cannot be read")?;
        self.state().listed.extend(tools.iter().filter_map(|tool| tool.get::<String>("name")));
        if page.get::<String>("nextCursor").is_none() {
            self.warn_of_typos();
        }
        let vocabulary = Vocabulary::default();
        let model = Model::new(self.loaded.policy(), &vocabulary);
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

    /// Warns, once, of each name that restricts none of the server's tools and is one typo from one of them.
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
        let targets = of_rules.chain(of_limits).chain(of_labels).filter_map(|target| match &target.kind {
            PatternKind::Texts(Field::Name, names) => Some((&target.written, names, target.span)),
            _ => None,
        });
        let declarations = policy.tools.iter().map(|tool| (&tool.written, &tool.names, tool.origin.span));
        for (written, names, span) in targets.chain(declarations) {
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
                let (place, written, near) = (self.loaded.sources.location(span), quote(written), quote(near));
                warn(&format!("{place}: {written} names no tool of this server; did you mean {near}?"));
            }
        }
    }

    /// A tool is hidden only by proof. Its calls are decided either way.
    fn could_be_allowed(&self, model: &Model, name: &str) -> bool {
        let written = format!("{}{name}", self.options.prefix);
        let target = Pattern {
            span: Default::default(),
            kind: PatternKind::Texts(Field::Name, Language::literal(&written)),
            written,
            is_direct: false,
        };
        let through = model.at_most(&model.view(Verb::Call, Some(&target)), Some(&target), Effect::Ask);
        let calls = Formula::all([model.scope(self.loaded.scope), Formula::of(&target.region()), through]);
        model.is_possible(&calls, Some(&target)) != Ok(false)
    }

    fn is_as_pinned(&self, name: &str, tool: &Object) -> bool {
        let Some(pins) = &self.options.pins else { return true };
        let found = digest(tool).ok();
        let is_same = found.is_some() && pins.tools.get(name) == found.as_ref();
        if !is_same {
            warn(&format!("the tool {} is refused, since it is not as it was pinned", quote(name)));
            _ = self.turn(|turn| {
                turn.audit("tool-changed", || json!({"tool": name, "digest": found, "pinned": pins.tools.get(name)}))
            });
        }
        *self.state().pinned.entry(name.to_owned()).or_insert(true) &= is_same;
        is_same
    }

    /// Asks the server for its list if the client has not, since it last changed.
    pub(super) fn check_pin(&self, name: &str, params: &Object) -> Result<(), String> {
        if self.options.pins.is_none() {
            return Ok(());
        }
        let mut known = self.state().pinned.get(name).copied();
        if known.is_none() {
            let mut meta = params.child("_meta");
            meta.0.remove("progressToken");
            let params = if meta.0.is_empty() { Object::default() } else { Object::default().with("_meta", &meta) };
            let tools = self.server.tools(params, PATIENCE)?;
            let named = tools.iter().filter(|tool| tool.get::<String>("name").as_deref() == Some(name));
            known = named.map(|tool| self.is_as_pinned(name, tool)).min();
        }
        known
            .filter(|is_same| *is_same)
            .map(drop)
            .ok_or("this tool is not as it was pinned; a person must review it".to_owned())
    }
}
