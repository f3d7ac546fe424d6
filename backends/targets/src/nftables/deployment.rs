//! Where a ruleset is loaded, and the table name, assumptions and baseline that follow from that.

use std::net::SocketAddr;

use polc_syntax::text::quote;

use crate::job::{Hook, Options};

/// Linux's IFNAMSIZ, less the final NUL.
const LONGEST_INTERFACE_NAME: usize = 15;

#[derive(Clone, Debug, PartialEq)]
pub enum Deployment {
    /// In the sandbox's own network namespace.
    Namespace,
    /// On a host, for the sockets of one account.
    Account(u32),
    /// On a host, for the interface behind which the sandbox is.
    Interface(String, Hook),
}

#[derive(Debug, thiserror::Error)]
pub enum DeploymentError {
    #[error("--uid and --iface are two ways to pick the sandbox's traffic; give one of them")]
    UidAndInterface,
    #[error("--hook needs --iface, the interface behind which the sandbox is")]
    HookWithoutInterface,
    #[error("--uid {} is no account: the kernel reads it as -1", u32::MAX)]
    InvalidUid,
    #[error("--gate {0} is not an address and port that a sandbox can connect to")]
    InvalidGate(SocketAddr),
    #[error("--gate {0} cannot be reached through an interface; give the host's address on it")]
    GateOnLoopback(SocketAddr),
    #[error(
        "--iface {} is not the name of one interface: 1 to {LONGEST_INTERFACE_NAME} letters, digits, `_`, `-` and `.`",
        quote(.0)
    )]
    InvalidInterface(String),
    #[error("--iface lo would filter the host's own loopback; use --uid for a sandbox that shares it")]
    LoopbackInterface,
}

impl Deployment {
    pub fn new(options: &Options) -> Result<Self, DeploymentError> {
        match (options.uid, &options.iface, options.hook) {
            (Some(_), Some(_), _) => Err(DeploymentError::UidAndInterface),
            (_, None, Some(_)) => Err(DeploymentError::HookWithoutInterface),
            (Some(u32::MAX), ..) => Err(DeploymentError::InvalidUid),
            (Some(uid), None, None) => Ok(Self::Account(uid)),
            (None, Some(name), hook) => Ok(Self::Interface(interface_name(name)?, hook.unwrap_or(Hook::Forward))),
            (None, None, None) => Ok(Self::Namespace),
        }
    }

    /// The gate as packets address it.
    pub fn reachable_gate(&self, gate: SocketAddr) -> Result<SocketAddr, DeploymentError> {
        let address = gate.ip().to_canonical();
        if gate.port() == 0 || address.is_unspecified() || address.is_multicast() {
            Err(DeploymentError::InvalidGate(gate))
        } else if address.is_loopback() && matches!(self, Self::Interface(..)) {
            Err(DeploymentError::GateOnLoopback(gate))
        } else {
            Ok(SocketAddr::new(address, gate.port()))
        }
    }

    /// The name of the table. Each sandbox on a host has its own, so that loading one's rules leaves the others' in
    /// place.
    pub fn table(&self) -> String {
        match self {
            Self::Namespace => "polc".to_owned(),
            Self::Account(uid) => format!("polc_uid_{uid}"),
            Self::Interface(name, _) => format!("polc_iface_{name}"),
        }
    }

    pub(crate) fn shares_loopback(&self) -> bool {
        matches!(self, Self::Account(_))
    }

    pub fn assumptions(&self, gate: Option<SocketAddr>) -> Vec<String> {
        let common = [
            "the sandbox holds neither CAP_NET_ADMIN nor CAP_NET_RAW, and nothing else removes the table",
            "no other table exempts the sandbox's packets from connection tracking or offloads them to a flowtable",
            "a packet carries no name, so a granted address is reached under any name that resolves to it; a name \
             that the policy restricts or excepts there is reported as a gap",
            "`localhost` resolves to loopback",
            "a destination is judged as the packet carries it: after destination NAT in the namespace that holds \
             the table, and with `0.0.0.0` and `::` turned into loopback",
            "`listen` decides which ports take connections; binding a port is not refused",
        ];
        let particular: &[&str] = match self {
            Self::Namespace => {
                &["the ruleset is loaded in a network namespace that only the sandbox uses, and nothing relays that \
                 namespace's loopback to the host's"]
            }
            Self::Account(_) => &[
                "the sandbox opens every socket as this account, in the namespace that holds the table: it has no \
                 set-user-ID program, subordinate ID or socket of another account",
                "packets that no open socket owns are not matched: the kernel's resets and SYN cookies, and what a \
                 connection sends before it is accepted or after it is closed",
                "the sandbox opens only IP and Unix sockets, as under std/base: for other families, such as RxRPC, the \
                 kernel sends from sockets of its own",
            ],
            Self::Interface(..) => &[
                "all the sandbox's traffic enters the host's IP stack by an interface of exactly this name; for a \
                 port of a bridge, that is the bridge",
                "nothing on the host relays for the sandbox from behind the interface, as Docker's resolver does",
                "traffic between the ports of one bridge is seen only where br_netfilter passes it to the IP hooks",
            ],
        };
        let gate = gate.map(|gate| format!("the gate at {gate} enforces this policy, from outside the sandbox"));
        common.iter().chain(particular).map(|text| (*text).to_owned()).chain(gate).collect()
    }

    pub fn baseline(&self, gate: Option<SocketAddr>) -> Vec<String> {
        const REPLIES: &str = "replies to what the sandbox was allowed to send";
        const ERRORS: &str = "ICMP errors and TCP resets that belong to a tracked connection";
        const DISCOVERY: &str = "ARP, and IPv6 neighbour discovery with its multicast listener messages, on the link";
        let fixed: &[&str] = match self {
            Self::Namespace => &[REPLIES, ERRORS, DISCOVERY, "everything on the namespace's own loopback interface"],
            Self::Account(_) => &[
                ERRORS,
                "every inbound packet, since none carries a uid: any UDP socket can receive, and a connection to a \
                 port without `listen` is stopped by refusing the answer",
            ],
            Self::Interface(..) => &[REPLIES, ERRORS, DISCOVERY, "everything that stays behind the interface"],
        };
        let gate = gate.map(|gate| format!("TCP to the gate at {gate}"));
        fixed.iter().map(|text| (*text).to_owned()).chain(gate).collect()
    }
}

/// Linux allows more names, but nft reads `*` as a wildcard and cannot quote `"`, and the name is also part of the
/// table's name.
pub(crate) fn interface_name(name: &str) -> Result<String, DeploymentError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if !is_plain || name.len() > LONGEST_INTERFACE_NAME || matches!(name, "" | "." | "..") {
        Err(DeploymentError::InvalidInterface(name.to_owned()))
    } else if name == "lo" {
        Err(DeploymentError::LoopbackInterface)
    } else {
        Ok(name.to_owned())
    }
}

pub const FILE_NAME: &str = "ruleset.nft";
