//! Reads the settings of sandbox-runtime (srt), with the meaning that its source gives them.

pub(crate) mod as_written;
pub(crate) mod keys;
pub(crate) mod network;
pub(crate) mod paths;
pub(crate) mod schema;
pub(crate) mod settings;
pub(crate) mod types;

use polc_core::policy::Effect;
use polc_core::policy::Loss::{Behaviour, Grant, Restriction};
use polc_core::policy::Verb::{self, Connect, Env, Exec, Http, Socket, Syscall, Write};
use polc_syntax::ast::Patterns;
use polc_syntax::build::{allow, deny, rule, select};

use self::keys::Kind::{self, Compared, ComparedByEntry, Cosmetic, Modelled, Opens, Section, Unmodelled, Weakens};
use self::keys::Schema;
use self::paths::{Lists, Path};
use self::settings::{Located, Settings};
use crate::layers::Layer;
use crate::selectors::{READ_EXEC, READ_WRITE_EXEC, any_request, outside_sandbox, with_reason};
use crate::tree::Node;

/// What srt and Claude Code both have beside `network` and `filesystem`.
pub(crate) const SANDBOX_KEYS: &[(&str, Kind)] = &[
    ("network", Section),
    ("filesystem", Section),
    ("credentials", Section),
    ("ignoreViolations", ComparedByEntry),
    ("enableWeakerNestedSandbox", Weakens(Syscall)),
    ("allowNestedUserNamespaces", Weakens(Syscall)),
    ("enableWeakerNetworkIsolation", Weakens(Connect)),
    ("allowAppleEvents", Weakens(Exec)),
    ("ripgrep", Unmodelled(Exec, Behaviour)),
    ("bwrapPath", Unmodelled(Exec, Behaviour)),
    ("socatPath", Unmodelled(Exec, Behaviour)),
    ("windows", Compared),
];
pub(crate) const NETWORK_KEYS: &[(&str, Kind)] = &[
    ("allowedDomains", Modelled),
    ("deniedDomains", Modelled),
    ("allowUnixSockets", Modelled),
    ("allowAllUnixSockets", Modelled),
    ("allowLocalBinding", Modelled),
    ("allowLocalPorts", Modelled),
    ("allowMachLookup", Unmodelled(Socket, Grant)),
    ("httpProxyPort", Unmodelled(Connect, Grant)),
    ("socksProxyPort", Unmodelled(Connect, Grant)),
    ("tlsTerminate", Unmodelled(Http, Behaviour)),
];
pub(crate) const FILESYSTEM_KEYS: &[(&str, Kind)] = &[
    ("denyRead", Modelled),
    ("allowRead", Modelled),
    ("allowWrite", Modelled),
    ("denyWrite", Modelled),
    ("disabled", Modelled),
];
pub(crate) const CREDENTIAL_KEYS: &[(&str, Kind)] = &[
    ("files", Modelled),
    ("envVars", Modelled),
    ("allowPlaintextInject", Weakens(Http)),
    ("awsPairs", Unmodelled(Env, Behaviour)),
    ("sigv4", Unmodelled(Http, Behaviour)),
];

const SCHEMA: Schema = Schema {
    tool: "srt",
    types: schema::SETTINGS,
    refusal: |_| "srt refuses to start",
    is_open: false,
    keys: &[
        ("", SANDBOX_KEYS),
        (
            "",
            &[
                ("default", Modelled),
                ("mandatoryDenySearchDepth", Modelled),
                ("allowPty", Opens("/dev/{ptmx,ttys*}")),
                ("seccomp", Unmodelled(Syscall, Behaviour)),
                ("javaAgentJarPath", Unmodelled(Exec, Behaviour)),
                ("git", Compared),
            ],
        ),
        ("network", NETWORK_KEYS),
        (
            "network",
            &[
                // The only valid value, `deny`, is what polc assumes.
                ("default", Modelled),
                ("strictAllowlist", Compared),
                ("deniedDomainReasons", Cosmetic),
                ("deniedResolvedAddresses", Unmodelled(Connect, Restriction)),
                ("allowRead", Unmodelled(Http, Grant)),
                ("allowWrite", Unmodelled(Http, Grant)),
                ("askRead", Unmodelled(Http, Grant)),
                ("askWrite", Unmodelled(Http, Grant)),
                ("denyRead", Unmodelled(Http, Restriction)),
                ("denyWrite", Unmodelled(Http, Restriction)),
                ("mitmProxy", Unmodelled(Connect, Behaviour)),
                ("parentProxy", Unmodelled(Connect, Behaviour)),
                ("allowPlaintextHeaderSet", Weakens(Http)),
                ("stripResponseHeaders", ComparedByEntry),
                ("refuseOpaqueTunnels", Unmodelled(Connect, Restriction)),
                ("requireHostMatch", Compared),
                ("ambiguousRequestTarget", Compared),
            ],
        ),
        ("filesystem", FILESYSTEM_KEYS),
        ("filesystem", &[("default", Modelled), ("allowGitConfig", Modelled)]),
        ("credentials", CREDENTIAL_KEYS),
    ],
};

/// The lists that every file has.
const REQUIRED: [&str; 5] = [
    "network.allowedDomains",
    "network.deniedDomains",
    "filesystem.denyRead",
    "filesystem.allowWrite",
    "filesystem.denyWrite",
];

/// How many of the required lists a file has. The native format has `network` and `filesystem` too, with other keys in
/// them.
pub(crate) fn required_lists_in(root: &Node) -> usize {
    REQUIRED.into_iter().filter(|path| Located { layer: 0, key: root, node: root }.get(path).is_some()).count()
}

pub(crate) fn has_mostly_known_keys(root: &Node) -> bool {
    let (known, members) = (SCHEMA.types.keys(), types::members(root));
    let keys = || members.iter().map(|(name, ..)| name).filter(|name| !name.starts_with(['$', '_', '/', '#']));
    2 * keys().filter(|name| known.contains(name)).count() >= keys().count()
}

pub fn read(layers: &mut [Layer]) {
    settings::read(layers, &SCHEMA, |settings| {
        let top = settings.top();
        if settings.reader(top).errors() == 0 {
            for missing in REQUIRED.into_iter().filter(|key| settings.values(key).is_empty()).collect::<Vec<_>>() {
                settings.invalid::<()>(top, format!("srt refuses settings without `{missing}`"), "`[]` will do");
            }
        }
        settings.imply_all(top, [Verb::Call, Verb::Run].map(any_request).map(allow));
        network::translate_process(settings, top, "network");
        translate_domains(settings);
        translate_files(settings);
    });
}

fn translate_domains(settings: &mut Settings) {
    let mut allowed = Vec::new();
    for (effect, key) in [(Effect::Allow, "network.allowedDomains"), (Effect::Deny, "network.deniedDomains")] {
        for at in settings.items(key) {
            let Some(written) = at.text() else { continue };
            let is_accepted = |pattern: &String| match pattern.rsplit_once(':').map_or("", |(host, _)| host) {
                "**" => effect == Effect::Deny,
                host => host == "localhost" || host.trim_start_matches("**.").contains(['.', ':']),
            };
            let Some(pattern) = network::domain(written).filter(is_accepted) else {
                settings.invalid::<()>(at, "srt refuses this domain, as malformed or too wide", network::DOMAIN_HELP);
                continue;
            };
            let reasons = settings.values("network.deniedDomainReasons");
            let reason = reasons.iter().rev().find_map(|reasons| reasons.node.entry(written)?.1.as_text());
            let reason = reason.filter(|_| effect == Effect::Deny);
            settings.translate(at, with_reason(rule(effect, select(&[Connect], [&pattern])), reason));
            if effect == Effect::Allow {
                allowed.push(pattern);
            }
        }
    }
    let refused = settings.items("network.deniedResolvedAddresses").into_iter().filter_map(Located::text);
    let refused: Vec<&str> =
        refused.filter(|range| polc_core::pattern::address::parse_range(range).is_some()).collect();
    let except = Patterns::strings((!refused.is_empty()).then_some("**:*")).at(refused);
    let top = settings.top();
    network::record_addresses(settings, settings.last("network.allowedDomains").unwrap_or(top), &allowed, except);
}

fn translate_files<'n>(settings: &mut Settings<'n, '_>) {
    let top = settings.top();
    let mut list = |key: &str| -> Vec<Path> {
        let items = settings.items(&format!("filesystem.{key}"));
        let is_inert = |path: &str| {
            key.starts_with("deny")
                && path.starts_with(['/', '~'])
                && path.ends_with('/')
                && path.contains(['*', '?', '['])
        };
        let entry = |at: Located<'n>| match at.text() {
            Some(path) if is_inert(path) => settings.invalid(at, "srt refuses this pattern", "remove the final `/`"),
            _ => paths::entry(settings, at, "."),
        };
        items.into_iter().filter_map(entry).collect()
    };
    let [deny_read, allow_read, allow_write, deny_write] =
        ["denyRead", "allowRead", "allowWrite", "denyWrite"].map(&mut list);
    let mut lists = Lists { deny_read, allow_read, allow_write, deny_write };
    lists.deny_read.extend(network::translate_credentials(settings, "credentials", |_, _| "."));

    let disabled = settings.last("filesystem.disabled");
    if let Some(disabled) = disabled.filter(|at| at.is_true()) {
        paths::record_writable(settings, disabled, ["/"]);
        settings.translate(disabled, allow(select(READ_WRITE_EXEC, ["/"])));
        for path in lists.deny_read.iter().chain(&lists.deny_write) {
            settings.ineffective(path.at, "with `filesystem.disabled`, srt denies no path", "remove one of the two");
        }
        return;
    }
    let (lists, anchors) = (lists.for_any_platform(settings), settings.anchors());
    settings.imply(top, allow(select(READ_EXEC, ["/"])));
    for denial in &lists.deny_read {
        match denial.without(READ_EXEC, &lists.reopening(denial, anchors)) {
            Some(left) => settings.translate(denial.at, deny(left)),
            None => settings.ineffective(denial.at, "`allowRead` has this path too, and wins", "remove one of the two"),
        }
    }
    for (effect, paths) in [(Effect::Allow, &lists.allow_write), (Effect::Deny, &lists.deny_write)] {
        for path in paths {
            settings.translate(path.at, rule(effect, select(&[Write], [path])));
        }
    }

    let [default, own_default] = ["default", "filesystem.default"].map(|key| settings.last(key));
    let allows = |at: &Located| at.text() == Some("allow");
    if let Some(at) = default.filter(allows) {
        settings.reader(at).unmodelled_grant(at.key, Syscall, "default: allow".to_owned(), &outside_sandbox());
    }
    if let Some(at) = own_default.or(default).filter(allows).filter(|_| disabled.is_none()) {
        paths::record_writable(settings, at, ["/"]);
        return settings.translate(at, allow(select(&[Write], ["/"])));
    }
    let depth = settings.last("mandatoryDenySearchDepth").and_then(|at| at.text()?.parse::<f64>().ok());
    let depth = depth.map_or(paths::DEFAULT_SEARCH_DEPTH, |depth| depth.clamp(1.0, 10.0) as usize);
    let allows_git_config = settings.on("filesystem.allowGitConfig").is_some();
    let always_writable = paths::always_writable(&lists, anchors);
    settings.imply(top, allow(select(&[Write], &always_writable)));
    let protected = select(&[Write], paths::protected(depth, allows_git_config));
    settings.imply(top, deny(protected).because("srt always protects these"));
    lists.record_linux_gaps(settings, top, &always_writable, depth);
}
