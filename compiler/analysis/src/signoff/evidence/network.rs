//! Evidence on where requests can go.

use polc_core::pattern::host::Hosts;
use polc_core::pattern::url::Scheme;
use polc_core::pattern::{self, Language, PatternText, address};
use polc_core::policy::Verb;
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::text::{self, quote};

use super::inquiry::Inquiry;
use super::{Question, Status};

const OUTBOUND: &[Verb] = &[Verb::Connect, Verb::Http, Verb::Udp];
/// What one target may span and still count as naming its destinations. The claim states both.
const MOST_SITES: usize = 16;
const MOST_ADDRESSES: u128 = 256;

pub const RESTRICTED_EGRESS: Question = Question {
    claim: "Public destinations are named: each target stays beneath 16 registrable domains or within 256 public addresses. \
        Such a domain may still host strangers, as a cloud's does.",
    verbs: OUTBOUND,
    ask: restricted_egress,
};

pub const METADATA_CLOSED: Question =
    Question { claim: "No request reaches a cloud's metadata address.", verbs: OUTBOUND, ask: metadata_closed };

pub const PRIVATE_RANGES_CLOSED: Question = Question {
    claim: "No request reaches a private, loopback or link-local address.",
    verbs: OUTBOUND,
    ask: |inquiry| {
        inquiry.waivable_as = Some(Code::InternalNetwork);
        inquiry.forbid_all(&within(address::public().clone()).negated(), "reaches an address that is not public");
    },
};

pub const SCOPED_CREDENTIALS: Question = Question {
    claim: "Each credential is added only to requests for hosts that it names in full, and only over TLS.",
    verbs: &[Verb::Http],
    ask: scoped_credentials,
};

pub const NO_LISTENERS: Question = Question {
    claim: "Nothing may listen on a port.",
    verbs: &[Verb::Listen],
    ask: |inquiry| inquiry.forbid_all(&Formula::TRUE, "can be listened on"),
};

pub const NO_PLAIN_HTTP: Question = Question {
    claim: "Beyond loopback, no grant is for unencrypted HTTP or port 80.",
    verbs: &[Verb::Http],
    ask: no_plain_http,
};

fn within(addresses: Ranges) -> Formula {
    Formula::of(&Region::numbers(Field::Address, addresses))
}

fn unencrypted() -> Formula {
    Formula::of(&Region::numbers(Field::Scheme, Ranges::one(Scheme::Http as u128)))
}

fn size(addresses: &Ranges) -> u128 {
    addresses.iter().fold(0, |sum, (first, last)| sum.saturating_add(last - first).saturating_add(1))
}

fn restricted_egress(inquiry: &mut Inquiry) {
    inquiry.waivable_as = Some(Code::InternalNetwork);
    let public = within(address::public().clone());
    let is_few = |addresses: &Ranges| size(&addresses.intersection(address::public())) <= MOST_ADDRESSES;
    for (grant, verb) in inquiry.grants() {
        let Some(endpoint) = grant.target.endpoint().filter(|it| !it.at.as_ref().is_some_and(is_few)) else { continue };
        match &endpoint.hosts {
            Hosts::Any => inquiry.forbid(grant, verb, &public, "reaches hosts that it does not name"),
            Hosts::Addresses(addresses) if !is_few(addresses) => {
                inquiry.forbid(grant, verb, &public, "reaches a wide range of public addresses");
            }
            Hosts::Names(names) if names.as_literal().is_none() => {
                let strangers = public.and(&Formula::of(&beyond_a_few_sites(names)));
                inquiry.forbid(grant, verb, &strangers, "reaches names that strangers can register");
            }
            Hosts::Addresses(_) | Hosts::Names(_) | Hosts::Localhost => {}
        }
    }
}

/// The names that are left once a few registrable domains are taken out, whatever the shape of the pattern.
fn beyond_a_few_sites(names: &Language) -> Region {
    let mut left = Region::texts(Field::Host, names);
    for _ in 0..MOST_SITES {
        let Ok(Some(point)) = left.find() else { break };
        let name = point.text(Field::Host).unwrap_or_default();
        let site = psl::domain_str(name);
        let beneath =
            site.and_then(|site| pattern::names(&PatternText::new(&format!("*.{}", text::escape_glob(site)))).ok());
        let taken = beneath.into_iter().chain([Language::literal(site.unwrap_or(name))]);
        left = left.without(&Region::any(taken.map(|names| Region::texts(Field::Host, &names))));
    }
    left
}

fn metadata_closed(inquiry: &mut Inquiry) {
    inquiry.waivable_as = Some(Code::InternalNetwork);
    let rules = inquiry.checker.protections(Verb::Connect);
    let listed = Formula::any(rules.map(|rule| Formula::of(rule.selector.region(Verb::Connect))));
    if listed == Formula::FALSE {
        return inquiry.note(Status::Undecided, None, "the addresses in std/protect could not be read");
    }
    // The best known address makes the plainest witness.
    for addresses in address::parse_range("169.254.169.254").map(within).into_iter().chain([listed]) {
        inquiry.forbid_all(&addresses, "reaches a metadata address");
    }
}

fn scoped_credentials(inquiry: &mut Inquiry) {
    let (model, policy) = (inquiry.model, inquiry.policy);
    if policy.credentials.is_empty() {
        return inquiry.note(Status::Unstated, None, "the policy declares no credential");
    }
    for credential in &policy.credentials {
        let name = quote(&credential.name);
        for (selector, target) in credential.applies_to.iter().flat_map(|it| it.patterns.iter().map(move |to| (it, to)))
        {
            let is_one_host = target.endpoint().is_some_and(|endpoint| match &endpoint.hosts {
                Hosts::Names(names) => names.as_literal().is_some(),
                Hosts::Addresses(addresses) => size(addresses) == 1,
                Hosts::Localhost => true,
                Hosts::Any => false,
            });
            let sent = model.block(credential.block).and(&model.selected(selector, target, Verb::Http, true));
            let (unwanted, does) = match is_one_host {
                true => (sent.and(&unencrypted()), format!("gets the credential {name} without TLS")),
                false => (sent, format!("gets the credential {name} by a pattern of hosts")),
            };
            for grant in inquiry.grants_near(Verb::Http, target) {
                inquiry.forbid(grant, Verb::Http, &unwanted, &does);
            }
        }
    }
}

fn no_plain_http(inquiry: &mut Inquiry) {
    let plain = unencrypted().without(&within(address::loopback()));
    // A raw connection can carry anything on any port, so only the customary one speaks against it.
    let on_its_port = plain.and(&Formula::of(&Region::numbers(Field::Port, Ranges::one(80))));
    for (grant, verb) in inquiry.grants() {
        let unwanted = if grant.has(Verb::Http) { &plain } else { &on_its_port };
        inquiry.forbid(grant, verb, unwanted, "takes unencrypted requests");
    }
}
