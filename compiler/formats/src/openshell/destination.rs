//! Where an endpoint leads: its host, its ports, and the addresses that the proxy lets the host resolve to.

use std::net::IpAddr;
use std::sync::LazyLock;

use polc_core::pattern::host::{self, Hosts};
use polc_core::pattern::{Language, PatternText, address};
use polc_core::policy::{Loss, Verb};
use polc_core::ranges::Ranges;
use polc_syntax::ast::Patterns;

use super::fields::{refuse, stated, string};
use crate::reader::{Fields, Reader};
use crate::selectors::ANY_ADDRESS;
use crate::tree::Node;

/// Loopback, link-local and unspecified, which no policy can open.
const ALWAYS_BLOCKED: [&str; 5] = ["127.0.0.0/8", "169.254.0.0/16", "0.0.0.0", "::/127", "fe80::/10"];
/// What else a wildcard host may not resolve to. It is less than all that is not public.
#[rustfmt::skip]
const INTERNAL: [&str; 9] = [
    "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "255.255.255.255",
    "fc00::/7", "64:ff9b::a9fe:0/112",
];
/// OpenShell takes this address for public. It is a possible grant, since as a grant it would give every wildcard host
/// a warning.
pub(crate) const AZURE_HOST_AGENT: &str = "168.63.129.16";
/// etcd, the Kubernetes API and the kubelet: closed to every endpoint that can reach a private address.
const CONTROL_PLANE_PORTS: [u16; 5] = [2379, 2380, 6443, 10250, 10255];

/// The names of the host machine. They may resolve to a link-local address, whatever `allowed_ips` says.
pub(crate) const GATEWAY_NAMES: [&str; 3] =
    ["host.openshell.internal", "host.containers.internal", "host.docker.internal"];

static BLOCKED: LazyLock<Ranges> =
    LazyLock::new(|| ALWAYS_BLOCKED.into_iter().filter_map(address::parse_range).collect());

pub enum Kind {
    Name,
    Address,
    Wildcard(Language),
    /// No host was given, so `allowed_ips` alone decides.
    Any,
}

pub struct Destination {
    /// The host as a pattern of the language. A final dot is kept, since OpenShell compares hosts as text.
    pub host: String,
    pub kind: Kind,
    /// Sorted, and only those that can be reached.
    pub ports: Vec<u16>,
    /// Sorted.
    pub allowed_ips: Vec<String>,
}

impl Destination {
    /// `None` also for an endpoint that can never be reached, which is a warning.
    pub fn read(reader: &mut Reader, endpoint: &Node, fields: &Fields) -> Option<Self> {
        let has_addresses = !reader.list(fields.value("allowed_ips")).is_empty();
        let addresses = allowed_ips(reader, fields);
        let host = match string(reader, fields, "host") {
            Some((node, written)) => read_host(reader, node, written, addresses.as_ref().filter(|_| has_addresses)),
            None if has_addresses => Some(("**".to_owned(), Kind::Any)),
            None if stated(fields, "host").is_some() => None,
            None => refuse(reader, endpoint, "an endpoint needs a `host`, or `allowed_ips` in its place"),
        };
        let is_public_only = matches!(host, Some((_, Kind::Wildcard(_)))) && !has_addresses;
        let ports = ports(reader, endpoint, fields, is_public_only);
        let ((host, kind), (allowed_ips, _)) = (host?, addresses?);
        (!ports.is_empty()).then_some(Self { host, kind, ports, allowed_ips })
    }

    /// `host:port` for each port.
    pub fn authorities(&self) -> impl Iterator<Item = String> {
        self.ports.iter().map(|port| format!("{}:{port}", self.host))
    }

    pub(crate) fn has_final_dot(&self) -> bool {
        self.host.ends_with('.')
    }

    /// Whether a request that spells its host like this gets here. `name` has no final dot.
    pub fn matches(&self, name: &str) -> bool {
        match &self.kind {
            Kind::Name | Kind::Address => self.host == name,
            Kind::Wildcard(names) => !self.has_final_dot() && names.matches(name),
            Kind::Any => true,
        }
    }

    /// `host:port` for each of the gateway's names that lead here.
    pub(crate) fn gateway_authorities(&self) -> Vec<String> {
        let names = GATEWAY_NAMES.into_iter().filter(|name| self.matches(name));
        names.flat_map(|name| self.ports.iter().map(move |port| format!("{name}:{port}"))).collect()
    }

    /// The addresses in the `at` clause of a grant. A host that is an address has none.
    pub(crate) fn at_clause(&self) -> Vec<&str> {
        match self.kind {
            Kind::Address => Vec::new(),
            _ if self.allowed_ips.is_empty() => ANY_ADDRESS.into(),
            _ => self.allowed_ips.iter().map(String::as_str).collect(),
        }
    }

    /// The `except` clause that takes the blocked addresses out of [`Self::at_clause`].
    pub(crate) fn except_clause(&self) -> Option<Patterns> {
        self.blocked_addresses().map(|blocked| Patterns::strings(["**"]).at(blocked))
    }

    /// For a name without `allowed_ips`, all that it may not resolve to.
    pub(crate) fn blocked_addresses(&self) -> Option<Vec<&'static str>> {
        match self.kind {
            _ if !self.allowed_ips.is_empty() => None,
            Kind::Address => None,
            // An author who names a host exactly is trusted to mean it even if it is private.
            Kind::Name => Some(ALWAYS_BLOCKED.into()),
            Kind::Wildcard(_) | Kind::Any => Some([&ALWAYS_BLOCKED[..], &INTERNAL, &[AZURE_HOST_AGENT]].concat()),
        }
    }
}

fn allowed_ips(reader: &mut Reader, fields: &Fields) -> Option<(Vec<String>, Ranges)> {
    let items = reader.list(fields.value("allowed_ips"));
    let (mut texts, mut ranges) = (Vec::new(), Vec::new());
    for (node, written) in reader.texts(items) {
        match address::parse_range(written) {
            None => drop(refuse::<()>(reader, node, "expected an address, or a range such as `10.0.0.0/8`")),
            Some(range) if !range.intersection(&BLOCKED).is_empty() => {
                let message = "this holds addresses that are always blocked, so OpenShell refuses every connection to \
                               the endpoint";
                reader.ineffective(node, message, "leave out loopback, link-local and unspecified addresses");
            }
            Some(range) => {
                texts.push(written.to_ascii_lowercase());
                ranges.push(range);
            }
        }
    }
    let is_usable = texts.len() == items.len();
    texts.sort();
    texts.dedup();
    is_usable.then(|| (texts, ranges.into_iter().collect()))
}

fn read_host(
    reader: &mut Reader,
    node: &Node,
    written: &str,
    allowed: Option<&(Vec<String>, Ranges)>,
) -> Option<(String, Kind)> {
    let never = |reader: &mut Reader, why: &str, help: &str| {
        reader.ineffective(node, format!("{why}, so this endpoint allows nothing"), help);
        None
    };
    let lowered = written.to_ascii_lowercase();
    let bare = lowered.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(&lowered);
    let blocked_help = "reach a service of the host through `host.openshell.internal`";
    match (bare.parse::<IpAddr>().map(|ip| ip.to_canonical()), host::normal_name(&lowered)) {
        (Ok(ip), _) if BLOCKED.contains(address::number(ip)) => {
            never(reader, "OpenShell always blocks this address", blocked_help)
        }
        (Ok(ip), _) if allowed.is_some_and(|(_, ranges)| !ranges.contains(address::number(ip))) => {
            never(reader, "this address is not among `allowed_ips`", "add it there, or remove `allowed_ips`")
        }
        (Ok(IpAddr::V4(ip)), _) => Some((ip.to_string(), Kind::Address)),
        (Ok(IpAddr::V6(ip)), _) => Some((format!("[{ip}]"), Kind::Address)),
        _ if written.contains('*') => wildcard(reader, node, lowered),
        (_, Ok(name)) if name == host::LOCALHOST => never(reader, "OpenShell always blocks loopback", blocked_help),
        (_, Ok(name)) if written.is_ascii() => Some((name + if written.ends_with('.') { "." } else { "" }, Kind::Name)),
        // The resolver takes `134744072` and `0x8.8.8.8` for addresses.
        _ if written.starts_with(|c: char| c.is_ascii_digit())
            && lowered.chars().all(|c| c.is_ascii_hexdigit() || ".x".contains(c)) =>
        {
            reader.unmodelled(node, Verb::Connect, Loss::Grant, format!("the address {node}, which is oddly spelt"));
            None
        }
        _ => never(reader, "no request has this host", "write a name in ASCII or one address, with no scheme or port"),
    }
}

fn wildcard(reader: &mut Reader, node: &Node, pattern: String) -> Option<(String, Kind)> {
    let labels: Vec<&str> = pattern.split('.').collect();
    let is_valid = |(index, label): (usize, &&str)| match index {
        0 => *label == "**" || !label.contains("**"),
        _ => *label == "*" || !label.contains('*'),
    };
    if labels.len() < 3 || !labels.iter().enumerate().all(is_valid) {
        let help = "it needs three labels or more; `**` may be the first label, and after that only a whole `*`";
        return reader.invalid(node, "OpenShell does not take this wildcard host", help);
    }
    match host::parse_endpoint(&PatternText::new(&pattern)) {
        Ok((Hosts::Names(names), None)) if !pattern.contains('$') => Some((pattern, Kind::Wildcard(names))),
        _ => {
            reader.unmodelled(node, Verb::Connect, Loss::Grant, format!("the host pattern {node}"));
            None
        }
    }
}

fn ports(reader: &mut Reader, endpoint: &Node, fields: &Fields, is_public_only: bool) -> Vec<u16> {
    let errors = reader.errors();
    let listed = reader.list(fields.value("ports"));
    let single = fields.value("port").filter(|port| port.as_text() != Some("0"));
    let items = match (listed, single) {
        ([], Some(port)) => std::slice::from_ref(port),
        ([], None) if reader.errors() == errors => {
            refuse(reader, endpoint, "an endpoint needs a `port` or `ports`; there is no default").unwrap_or_default()
        }
        (_, Some(port)) if !listed.iter().any(|other| other.as_text() == port.as_text()) => {
            reader.ineffective(port, "`port` is ignored when there is a list of `ports`", "add it to the list");
            reader.compare_as_written("the ignored `port` of an endpoint", port);
            listed
        }
        _ => listed,
    };
    let mut ports = Vec::new();
    for (node, written) in reader.texts(items) {
        match host::parse_port(written) {
            Err(error) => drop(refuse::<()>(reader, node, error.to_string())),
            Ok(port) if CONTROL_PLANE_PORTS.contains(&port) && !is_public_only => {
                let message = format!("OpenShell always blocks port {port}, which belongs to Kubernetes");
                reader.ineffective(node, message, "put the service behind another port");
            }
            Ok(port) => ports.push(port),
        }
    }
    ports.sort_unstable();
    ports.dedup();
    ports
}
