//! The types that srt requires of its settings. It refuses to start if a value has another type.

use polc_core::pattern::address;

use super::types::Type::{
    self, Any, Closed, Either, Flag, Integer, List, Map, Object, Refined, Required, Text, TextWhere, Word,
};
use super::types::{NON_EMPTY_TEXT, PORT, REQUIRED_TEXT, TEXTS, URL};
use crate::tree::Node;

pub(crate) const SETTINGS: Type = Refined(
    &Object(&[
        ("default", DEFAULT),
        ("network", NETWORK),
        ("filesystem", FILESYSTEM),
        ("credentials", CREDENTIALS),
        ("ignoreViolations", Map(&TEXTS)),
        ("enableWeakerNestedSandbox allowNestedUserNamespaces enableWeakerNetworkIsolation", Flag),
        ("allowAppleEvents allowPty", Flag),
        ("ripgrep", Object(&[("command", REQUIRED_TEXT), ("args", TEXTS), ("argv0", Text)])),
        ("mandatoryDenySearchDepth", Integer(1, 10)),
        ("seccomp", Object(&[("applyPath argv0", Text)])),
        ("bwrapPath socatPath javaAgentJarPath", TextWhere(|path| path.starts_with('/'), "an absolute path")),
        ("git", Object(&[("safeDirectories", TEXTS)])),
        ("windows", WINDOWS),
    ]),
    conflict,
);

const DEFAULT: Type = Word(&["allow", "deny"]);

const NETWORK: Type = Object(&[
    ("default", Word(&["deny"])),
    ("allowedDomains deniedDomains", TEXTS),
    ("deniedDomainReasons", Map(&NON_EMPTY_TEXT)),
    ("allowRead allowWrite", List(&Either(&[Text, Closed(&[("path", Required(&SOME_TEXTS)), ("when", Any)])]))),
    ("askRead askWrite denyRead denyWrite", List(&Either(&[Text, REQUEST_RESTRICTION]))),
    ("strictAllowlist allowAllUnixSockets allowLocalBinding", Flag),
    ("allowPlaintextHeaderSet refuseOpaqueTunnels requireHostMatch", Flag),
    ("deniedResolvedAddresses", List(&TextWhere(|text| address::parse_range(text).is_some(), "an address or a range"))),
    ("allowUnixSockets", TEXTS),
    ("allowLocalPorts", List(&PORT)),
    ("allowMachLookup", MACH_SERVICES),
    ("httpProxyPort socksProxyPort", PORT),
    (
        "mitmProxy",
        Object(&[("socketPath", Required(&NON_EMPTY_TEXT)), ("domains", Required(&Refined(&DOMAINS, empty)))]),
    ),
    ("parentProxy", Object(&[("http https", URL), ("noProxy", Text)])),
    ("stripResponseHeaders", List(&NON_EMPTY_TEXT)),
    ("ambiguousRequestTarget", Word(&["refuse", "asSpelled", "normalize"])),
    ("tlsTerminate", TLS),
]);

const REQUEST_RESTRICTION: Type = Closed(&[
    ("path", Required(&SOME_TEXTS)),
    ("when", Any),
    ("unless", List(&Either(&[Text, Closed(&[("path", SOME_TEXTS), ("when", Any)])]))),
    ("reason", NON_EMPTY_TEXT),
    ("yesLasts", Word(&["request", "session"])),
]);

const TLS: Type = Refined(
    &Object(&[
        ("caCertPath caKeyPath", NON_EMPTY_TEXT),
        ("excludeDomains", DOMAINS),
        ("extraCaCertPaths", List(&NON_EMPTY_TEXT)),
        ("maxTunnels", Integer(1, 65_536)),
        ("handshakeTimeoutMs", Integer(100, 600_000)),
    ]),
    |tls| (has(tls, "caCertPath") != has(tls, "caKeyPath")).then_some("needs both `caCertPath` and `caKeyPath`"),
);

const FILESYSTEM: Type = Object(&[
    ("default", DEFAULT),
    ("disabled allowGitConfig", Flag),
    ("denyRead allowRead allowWrite denyWrite", PATHS),
]);

const PATHS: Type =
    List(&Either(&[NON_EMPTY_TEXT, Closed(&[("path", Required(&NON_EMPTY_TEXT)), ("literal", Required(&TRUE))])]));
const TRUE: Type = Refined(&Flag, |flag| (flag.as_text() != Some("true")).then_some("must be `true`"));

const CREDENTIALS: Type = Closed(&[
    (
        "files",
        List(&Refined(
            &Object(&[
                ("path", Required(&NON_EMPTY_TEXT)),
                MODE,
                EXTRACT,
                NO_MATCH,
                DECODE,
                CLAIMS,
                HOSTS,
                ("maskDuplicates", Flag),
            ]),
            masking,
        )),
    ),
    (
        "envVars",
        List(&Refined(
            &Object(&[("name", Required(&VARIABLE)), MODE, EXTRACT, NO_MATCH, DECODE, CLAIMS, HOSTS]),
            masking,
        )),
    ),
    ("allowPlaintextInject", Flag),
    ("awsPairs", List(&Closed(AWS_PAIR))),
    ("sigv4", Closed(SIGV4)),
]);

const WINDOWS: Type = Object(&[
    ("backend", Word(&["mxc", "srt-win"])),
    ("sandboxUser sublayerGuid wfpSublayerGuid", NON_EMPTY_TEXT),
    ("proxyPortRange", List(&PORT)),
    ("srtWin", Object(&[("path", Required(&NON_EMPTY_TEXT))])),
]);

const DOMAINS: Type = List(&TextWhere(
    |domain| domain == "localhost" || domain.trim_start_matches("*.").contains(['.', ':']) && !domain.contains('/'),
    "a domain",
));
const HOSTS: (&str, Type) = ("injectHosts", DOMAINS);

// Claude Code's sandbox has the following too.

pub(crate) const SOME_TEXTS: Type = Either(&[Text, Refined(&TEXTS, empty)]);
pub(crate) const MACH_SERVICES: Type =
    List(&TextWhere(|name| !name.strip_suffix('*').unwrap_or(name).contains('*'), "a name with no `*` but at its end"));
pub(crate) const VARIABLE: Type = TextWhere(is_variable, "a variable's name");
const MODE: (&str, Type) = ("mode", Required(&Word(&["deny", "mask"])));
pub(crate) const EXTRACT: (&str, Type) =
    ("extract", TextWhere(|regex| regex.contains('('), "a regular expression with a group"));
pub(crate) const NO_MATCH: (&str, Type) = ("onExtractNoMatch", Word(&["warn", "deny", "error"]));
pub(crate) const DECODE: (&str, Type) = ("decode", Word(&["jwt"]));
pub(crate) const CLAIMS: (&str, Type) = ("maskClaims", Refined(&List(&NON_EMPTY_TEXT), empty));
pub(crate) const AWS_PAIR: &[(&str, Type)] =
    &[("accessKeyIdVar secretAccessKeyVar", Required(&VARIABLE)), ("sessionTokenVar", VARIABLE)];
pub(crate) const SIGV4: &[(&str, Type)] = &[("streaming presigned sigv4a", Word(&["deny", "passthrough"]))];

pub(crate) fn masking(credential: &Node) -> Option<&'static str> {
    if has(credential, "maskClaims") && !has(credential, "decode") {
        return Some("needs `decode` beside `maskClaims`");
    }
    let is_directory = word(credential, "path").is_some_and(|path| path.ends_with('/'));
    (is_directory && word(credential, "mode") == Some("mask")).then_some("can mask a file, and not a directory")
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn empty(list: &Node) -> Option<&'static str> {
    list.items().is_empty().then_some("must not be empty")
}

pub fn has(node: &Node, key: &str) -> bool {
    node.entry(key).is_some()
}

pub fn word<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.entry(key)?.1.as_text()
}

fn conflict(root: &Node) -> Option<&'static str> {
    let (_, network) = root.entry("network")?;
    if word(root, "default") == Some("allow") && !has(network, "default") {
        return Some("needs `network.default` beside `default: \"allow\"`");
    }
    let (_, credentials) = root.entry("credentials")?;
    let lists = ["files", "envVars"].into_iter().filter_map(|key| credentials.entry(key));
    let masks = lists.flat_map(|(_, list)| list.items()).any(|entry| word(entry, "mode") == Some("mask"));
    let can_inject = has(network, "tlsTerminate") || word(credentials, "allowPlaintextInject") == Some("true");
    (masks && !can_inject).then_some("needs `network.tlsTerminate` to mask a credential")
}
