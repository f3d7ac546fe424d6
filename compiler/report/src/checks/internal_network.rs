//! The page and the messages of `internal-network`.

use polc_analysis::checks::facts::{InternalAddresses, InternalNetwork};
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::quote;

use super::context::Context;
use super::page::Page;
use super::phrase::quoted;

pub(crate) const PAGE: Page = Page {
    code: Code::InternalNetwork,
    finds: "a network grant that reaches further than it seems to",
    about: r#"| Case | Why it matters | Fix |
|---|---|---|
| A range, or `"**"`, that takes in a cloud's metadata address, or both public and private addresses | Internal services often trust whoever can reach them | Name the hosts, or add `except` |
| A wildcard over a public suffix, such as `*.com` or `*.github.io` | Anyone can register a name there | Name the site |
| A restriction on names beside a grant of a public range | A client can connect to the address and give no name | Grant names, or restrict the range too |

A private range that is granted by itself is taken to be meant. The suffixes are those of the Public Suffix List."#,
    examples: [r#"allow connect "0.0.0.0/0:443""#, r#"allow connect "**.example.com""#],
};

pub fn describe(facts: &InternalNetwork, context: Context) -> Diagnostic {
    match facts {
        InternalNetwork::Reaches { pattern, addresses } => {
            let what = match addresses {
                InternalAddresses::Metadata => "a cloud's metadata service",
                InternalAddresses::LinkLocal => "link-local addresses",
                InternalAddresses::Private => "private addresses",
            };
            let help = match context.format() {
                None => {
                    "name the hosts that are needed, or add an `except` for the private ranges and import \"std/protect/metadata\""
                }
                Some(Format::ClaudeCode) => "name the hosts that are needed, as in \"WebFetch(domain:docs.example)\"",
                Some(Format::Codex) => "set `features.network_proxy = true`, and list the `domains` that are needed",
                Some(_) => "name the hosts that are needed",
            };
            let message =
                match context.format().is_some() && ["**:", "/0:", "/0]"].iter().any(|all| pattern.contains(all)) {
                    true => format!("this allows requests to every host, and so to {what}"),
                    false => format!("{} also reaches {what}", context.entry(pattern)),
                };
            context.diagnostic(message).help(help)
        }
        InternalNetwork::PublicSuffix { suffix } => context
            .diagnostic(format!("{} is a public suffix, so strangers own names beneath it", quote(suffix)))
            .help("name the hosts that are needed"),
        InternalNetwork::ByAddress { grant, restriction } => {
            let (grant, name) = (quoted(grant), quoted(restriction));
            context
                .diagnostic(format!(
                    "{grant} grants addresses, so the restriction on the name {name} can be walked around"
                ))
                .help("grant names and no addresses, or restrict the addresses too")
        }
    }
}
