//! Resolves the blocks of `approval`, `credential` and `sandbox`.

use polc_syntax::ast::{self, Item, ItemKind, StatementKind, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::quantity::{self, Quantity};
use polc_syntax::source::Origin;
use polc_syntax::text::Word;
use polc_syntax::value::{Decimal, Number};

use super::{Resolver, every};
use crate::pattern::path::PathGlob;
use crate::policy::{
    Approval, ApprovalId, ApprovalLifetime, Block, Cache, Credential, IdVec, Injection, Interpretation, Resource,
    SandboxSetting, Setting, User, Verb,
};

pub const APPROVAL_KEYS: &[&str] = &["user", "group", "quorum", "timeout", "lasts"];
pub const CREDENTIAL_KEYS: &[&str] = &["source", "header", "basic", "query", "placeholder", "for", "lifetime"];
pub const SANDBOX_KEYS: &[&str] =
    &["user", "memory", "cpus", "processes", "files", "timeout", "scratch", "cache", "isolation"];

const CACHE: &str = "cache";

fn origin_of(setting: &ast::Setting, block: &Origin) -> Origin {
    Origin { span: setting.span, text: setting_text(setting).into(), authorship: block.authorship }
}

fn as_text(item: &Item) -> Text {
    Text { value: item.text.clone(), span: item.span }
}

impl Resolver<'_> {
    /// A number or a quantity, written out or named by a `let`.
    pub(super) fn quantity(&mut self, item: &Item) -> Option<Quantity> {
        match &self.expand(std::slice::from_ref(item))?[..] {
            [only] if only.kind == ItemKind::Number => {
                self.check(Code::InvalidValue, item.span, Quantity::parse(&only.text.plain()))
            }
            _ => self.error(Code::InvalidValue, item.span, format!("expected a number, found `{}`", item.text)),
        }
    }

    /// The setting's value as a whole number above zero. `measure` picks the kind of quantity, and `form` describes it.
    fn positive(
        &mut self,
        setting: &ast::Setting,
        item: &Item,
        form: &str,
        measure: fn(Quantity) -> Option<Decimal>,
    ) -> Option<u64> {
        let number = measure(self.quantity(item)?)
            .and_then(quantity::whole::<i64>)
            .and_then(|number| u64::try_from(number).ok());
        number
            .filter(|number| *number > 0)
            .or_else(|| self.error(Code::InvalidValue, item.span, format!("`{}` takes {form}", setting.key.value)))
    }

    fn count(&mut self, setting: &ast::Setting) -> Option<u64> {
        self.positive(setting, &setting.values[0], "a whole number above 0", |quantity| {
            if let Quantity::Number(n) = quantity { n.to_decimal() } else { None }
        })
    }

    fn seconds(&mut self, setting: &ast::Setting) -> Option<u64> {
        self.positive(setting, &setting.values[0], "a duration such as 30s or 10m", |quantity| {
            if let Quantity::Seconds(n) = quantity { Some(n) } else { None }
        })
    }

    fn bytes(&mut self, setting: &ast::Setting, item: &Item) -> Option<u64> {
        self.positive(setting, item, "a size such as 512MiB", |quantity| {
            if let Quantity::Bytes(n) = quantity { Some(n) } else { None }
        })
    }

    /// The setting's last value, which is a string.
    fn string(&mut self, setting: &ast::Setting) -> Option<String> {
        let item = setting.values.last()?;
        let text = self.template(&item.text, item.span)?.plain();
        let is_valid = item.kind == ItemKind::String && !text.is_empty() && !text.contains(char::is_control);
        let message = || {
            format!("`{}` takes a string in double quotes, not empty and without control characters", setting.key.value)
        };
        if is_valid { Some(text) } else { self.error(Code::InvalidValue, item.span, message()) }
    }

    fn key<'s>(&mut self, setting: &'s ast::Setting, block: &str, keys: &[&str]) -> Option<&'s str> {
        let Text { value: key, span } = &setting.key;
        match &setting.values[..] {
            _ if !keys.contains(&&**key) => {
                self.report(Diagnostic::unknown(&format!("{block} setting"), key, *span, keys.iter().copied()))
            }
            [first, second] if first.kind == ItemKind::Number && (block, &**key) != ("sandbox", "user") => {
                self.error(Code::InvalidValue, second.span, format!("`{key}` takes one value"))
            }
            _ => Some(key),
        }
    }

    /// Sets what may be given only once.
    fn once<T>(&mut self, slot: &mut Option<T>, value: T, setting: &ast::Setting, what: &str) -> Option<()> {
        if slot.replace(value).is_some() {
            self.error(Code::Duplicate, setting.span, format!("a credential has one {what}"))
        } else {
            Some(())
        }
    }

    pub(super) fn approvals(&mut self) -> IdVec<ApprovalId, Approval> {
        self.outline
            .approvals
            .iter()
            .filter_map(|(origin, name, settings)| self.approval(origin, name, settings))
            .collect()
    }

    fn approval(&mut self, origin: &Origin, name: &Text, settings: &[ast::Setting]) -> Option<Approval> {
        let (mut users, mut groups, mut quorums, mut timeouts, mut durations) =
            (vec![], vec![], vec![], vec![], vec![]);
        every(settings.iter().map(|setting| {
            match (self.key(setting, "approval", APPROVAL_KEYS)?, &*setting.values[0].text) {
                ("user", _) => users.push(self.string(setting)?),
                ("group", _) => groups.push(self.string(setting)?),
                ("quorum", _) => quorums.push(self.count(setting)?),
                ("timeout", _) => timeouts.push(self.seconds(setting)?),
                (_, "once") => durations.push(ApprovalLifetime::Once),
                (_, "session") => durations.push(ApprovalLifetime::Session),
                _ if setting.values[0].kind == ItemKind::Number => {
                    durations.push(ApprovalLifetime::Seconds(self.seconds(setting)?))
                }
                _ => {
                    return self.error(
                        Code::InvalidValue,
                        setting.values[0].span,
                        "`lasts` takes `once`, `session` or a duration such as 15m",
                    );
                }
            }
            Some(())
        }))?;
        users.sort();
        users.dedup();
        let quorum = quorums.into_iter().max().unwrap_or(1);
        if groups.is_empty() && quorum > users.len().max(1) as u64 {
            return self.error(
                Code::InvalidValue,
                name.span,
                format!("`{}` needs {quorum} people, but names fewer and no group", name.value),
            );
        }
        let (timeout_seconds, lasts) =
            (timeouts.into_iter().min(), durations.into_iter().min().unwrap_or(ApprovalLifetime::Once));
        Some(Approval {
            origin: origin.clone(),
            name: name.value.clone(),
            users,
            groups,
            quorum,
            timeout_seconds,
            lifetime: lasts,
        })
    }

    pub(super) fn credentials(&mut self) -> Vec<Credential> {
        self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Credential { name, settings } = kind else { return None };
            resolver.credential(block, origin, name, settings)
        })
    }

    fn credential(
        &mut self,
        block: Block,
        origin: &Origin,
        name: &Text,
        settings: &[ast::Setting],
    ) -> Option<Credential> {
        let (mut source, mut injection, mut placeholders, mut applies_to, mut lifetimes) =
            (None, None, vec![], vec![], vec![]);
        every(settings.iter().map(|setting| {
            match (self.key(setting, "credential", CREDENTIAL_KEYS)?, &setting.selector) {
                (_, Some(syntax)) => match self.selector(syntax, Interpretation::Narrow, origin)? {
                    selector if selector.verbs == [Verb::Http] => applies_to.push(selector),
                    _ => {
                        return self.error(
                            Code::Misplaced,
                            syntax.span,
                            "a credential is added to `http` requests only",
                        );
                    }
                },
                ("source", _) => {
                    let value = (self.word("source", &as_text(&setting.values[0]))?, self.string(setting)?);
                    self.once(&mut source, value, setting, "`source`")?;
                }
                ("placeholder", _) if setting.values[0].text == "env" => placeholders.push(self.string(setting)?),
                ("placeholder", _) => {
                    return self.error(
                        Code::InvalidValue,
                        setting.values[0].span,
                        "this is written `placeholder env \"NAME\"`",
                    );
                }
                ("lifetime", _) => lifetimes.push(self.seconds(setting)?),
                (key, _) => {
                    let value = (Injection::from_word(key)?, self.string(setting)?);
                    if value.0 == Injection::Header && !is_header_template(&value.1) {
                        return self.error(
                            Code::InvalidValue,
                            setting.values[0].span,
                            "a header is written \"Name: text {}\", with one `{}` for the secret",
                        );
                    }
                    self.once(&mut injection, value, setting, "of `header`, `basic` and `query`")?;
                }
            }
            Some(())
        }))?;
        let mut lacks = |what: &str| {
            self.error::<()>(Code::InvalidValue, name.span, format!("the credential `{}` needs {what}", name.value))
        };
        let source = source.ok_or_else(|| lacks("a `source`"));
        let injection = injection.ok_or_else(|| lacks("`header`, `basic` or `query`, to say how it is sent"));
        if applies_to.is_empty() {
            lacks("`for http \"…\"`, to say where it may go")?;
        }
        let (source, injection, lifetime_seconds) = (source.ok()?, injection.ok()?, lifetimes.into_iter().min());
        Some(Credential {
            origin: origin.clone(),
            block,
            name: name.value.clone(),
            source,
            injection,
            placeholders,
            applies_to,
            lifetime_seconds,
        })
    }

    pub(super) fn sandbox(&mut self) -> Vec<SandboxSetting> {
        let blocks = self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Sandbox(settings) = kind else { return None };
            let entry = |syntax: &ast::Setting| {
                let origin = origin_of(syntax, origin);
                Some(SandboxSetting { origin, block, setting: resolver.sandbox_setting(syntax)? })
            };
            Some(settings.iter().filter(|it| it.key.value != CACHE).filter_map(entry).collect::<Vec<_>>())
        });
        let settings: Vec<SandboxSetting> = blocks.into_iter().flatten().collect();
        let mut users: Vec<(&SandboxSetting, &User)> = Vec::new();
        for entry in &settings {
            let Setting::User(user) = &entry.setting else { continue };
            match users.iter().find(|(other, other_user)| other.block.meets(entry.block) && *other_user != user) {
                Some((other, _)) => {
                    let error =
                        Diagnostic::new(Code::Conflict, entry.origin.span, "the sandbox is given two different users");
                    self.diagnostics.push(error.related(other.origin.span, "the other one is here"));
                }
                None if users.iter().any(|(other, _)| other.block == entry.block) => {}
                None => users.push((entry, user)),
            }
        }
        settings
    }

    fn sandbox_setting(&mut self, setting: &ast::Setting) -> Option<Setting> {
        let key = self.key(setting, "sandbox", SANDBOX_KEYS)?;
        let first = &setting.values[0];
        Some(match (key, Resource::from_word(key)) {
            (_, Some(resource @ Resource::Memory)) => Setting::Limit(resource, self.bytes(setting, first)?),
            (_, Some(resource @ Resource::Timeout)) => Setting::Limit(resource, self.seconds(setting)?),
            (_, Some(resource @ Resource::Cpus)) => {
                // The kernel takes no quota under a hundredth of its period.
                let thousandths = |quantity| match quantity {
                    Quantity::Number(cpus) if cpus >= Number::scaled(1, -2) && cpus <= Number::from(100_000) => {
                        (&cpus * &Number::from(1_000)).to_decimal()
                    }
                    _ => None,
                };
                Setting::Limit(
                    resource,
                    self.positive(
                        setting,
                        first,
                        "a number of processors such as 2 or 0.5, from 0.01 on",
                        thousandths,
                    )?,
                )
            }
            (_, Some(resource)) => Setting::Limit(resource, self.count(setting)?),
            ("isolation", _) => Setting::Isolation(self.word("isolation", &as_text(first))?),
            ("scratch", _) => Setting::Scratch {
                path: self.directory(setting)?,
                bytes: setting.values.get(1).map_or(Some(None), |size| self.bytes(setting, size).map(Some))?,
            },
            _ => Setting::User(self.user(setting)?),
        })
    }

    pub(super) fn caches(&mut self) -> Vec<Cache> {
        let blocks = self.scoped(|resolver, block, origin, kind| {
            let StatementKind::Sandbox(settings) = kind else { return None };
            let cache = |syntax: &ast::Setting| {
                resolver.string(syntax)?;
                Some(Cache { origin: origin_of(syntax, origin), block, path: resolver.directory(syntax)? })
            };
            Some(settings.iter().filter(|it| it.key.value == CACHE).filter_map(cache).collect::<Vec<_>>())
        });
        blocks.into_iter().flatten().collect()
    }

    /// The setting's first value, which names a directory.
    fn directory(&mut self, setting: &ast::Setting) -> Option<String> {
        let first = &setting.values[0];
        let globs = PathGlob::parse(&self.template(&first.text, first.span)?.glob(), &self.anchors);
        match &self.check(Code::InvalidPattern, first.span, globs)?[..] {
            [only] if only.is_literal() && only.base() != "/" => Some(only.base().to_owned()),
            _ => self.error(
                Code::InvalidPattern,
                first.span,
                format!("`{}` takes one directory below `/`, without wildcards", setting.key.value),
            ),
        }
    }

    fn user(&mut self, setting: &ast::Setting) -> Option<User> {
        let written = match &setting.values[..] {
            [name] if name.kind != ItemKind::Number => self.string(setting)?,
            ids => ids.iter().map(|id| &*id.text).collect::<Vec<_>>().join(":"),
        };
        if !written.starts_with(|c: char| c.is_ascii_digit())
            || setting.values[0].kind == ItemKind::String && written.contains(char::is_alphabetic)
        {
            return Some(User::Named(written));
        }
        // The kernel takes the highest id to mean "do not change the id".
        let id = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
        let (uid, gid) = written.split_once(':').unwrap_or((&written, &written));
        let ids = id(uid).zip(id(gid)).map(|(uid, gid)| User::Ids { uid, gid });
        ids.or_else(|| {
            self.error(
                Code::InvalidValue,
                setting.span,
                "`user` takes ids below 4294967295, as in 1000:1000, or a name in double quotes",
            )
        })
    }
}

fn is_header_template(template: &str) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    template.split_once(':').is_some_and(|(name, value)| is_name(name) && value.matches("{}").count() == 1)
}

/// One setting as a statement of its own.
fn setting_text(setting: &ast::Setting) -> String {
    let shown = |item: &Item| {
        if item.kind == ItemKind::String { polc_syntax::text::quote(&item.text) } else { item.text.clone() }
    };
    let values: Vec<String> = setting.values.iter().map(shown).collect();
    format!("sandbox {{ {} {} }}", setting.key.value, values.join(if setting.key.value == "user" { ":" } else { " " }))
}
