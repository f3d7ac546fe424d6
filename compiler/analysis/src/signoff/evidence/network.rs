//! Evidence on where requests can go.

use polc_core::pattern::host::Hosts;
use polc_core::pattern::url::Scheme;
use polc_core::pattern::{self, Language, PatternText, address};
use polc_core::policy::Verb;
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Region};
use polc_solver::Formula;
use polc_syntax::diagnostic::Code;
use polc_syntax::text;

use super::case::{CaseKind, Exposure, Lacking, Protections, Status};
use super::prover::{Obligation, Prover};

const OUTBOUND: &[Verb] = &[Verb::Connect, Verb::Http, Verb::Udp];
/// What one pattern may span and still count as naming its destinations. The claim's wording states both.
const MOST_SITES: usize = 16;
const MOST_ADDRESSES: u128 = 256;

pub(crate) const RESTRICTED_EGRESS: Obligation = Obligation { verbs: OUTBOUND, prove: restricted_egress };

pub(crate) const METADATA_CLOSED: Obligation = Obligation { verbs: OUTBOUND, prove: metadata_closed };

pub(crate) const PRIVATE_RANGES_CLOSED: Obligation = Obligation {
    verbs: OUTBOUND,
    prove: |prover| {
        prover.waivable_as = Some(Code::InternalNetwork);
        prover.forbid_all(&within(address::public().clone()).negated(), &Exposure::NonPublicAddress);
    },
};

pub(crate) const SCOPED_CREDENTIALS: Obligation = Obligation { verbs: &[Verb::Http], prove: scoped_credentials };

pub(crate) const NO_LISTENERS: Obligation =
    Obligation { verbs: &[Verb::Listen], prove: |prover| prover.forbid_all(&Formula::TRUE, &Exposure::Listening) };

pub(crate) const NO_PLAIN_HTTP: Obligation = Obligation { verbs: &[Verb::Http], prove: no_plain_http };

fn within(addresses: Ranges) -> Formula {
    Formula::of(&Region::numbers(Field::Address, addresses))
}

fn unencrypted() -> Formula {
    Formula::of(&Region::numbers(Field::Scheme, Ranges::one(Scheme::Http as u128)))
}

fn size(addresses: &Ranges) -> u128 {
    addresses.iter().fold(0, |sum, (first, last)| sum.saturating_add(last - first).saturating_add(1))
}

fn restricted_egress(prover: &mut Prover) {
    prover.waivable_as = Some(Code::InternalNetwork);
    let public = within(address::public().clone());
    let is_few = |addresses: &Ranges| size(&addresses.intersection(address::public())) <= MOST_ADDRESSES;
    for (grant, verb) in prover.grants() {
        let Some(endpoint) = grant.pattern.endpoint().filter(|it| !it.at.as_ref().is_some_and(is_few)) else {
            continue;
        };
        match &endpoint.hosts {
            Hosts::Any => prover.forbid(grant, verb, &public, &Exposure::UnnamedHosts),
            Hosts::Addresses(addresses) if !is_few(addresses) => {
                prover.forbid(grant, verb, &public, &Exposure::WideAddressRange);
            }
            Hosts::Names(names) if names.as_literal().is_none() => {
                let strangers = public.and(&Formula::of(&beyond_a_few_sites(names)));
                prover.forbid(grant, verb, &strangers, &Exposure::RegistrableNames);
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

fn metadata_closed(prover: &mut Prover) {
    prover.waivable_as = Some(Code::InternalNetwork);
    let rules = prover.checker.protections(Verb::Connect);
    let listed = Formula::any(rules.map(|rule| Formula::of(rule.selector.region(Verb::Connect))));
    if listed == Formula::FALSE {
        return prover.object(Status::Undecided, None, CaseKind::MissingProtections(Protections::Addresses));
    }
    // The best known address makes the plainest witness.
    for addresses in address::parse_range("169.254.169.254").map(within).into_iter().chain([listed]) {
        prover.forbid_all(&addresses, &Exposure::MetadataAddress);
    }
}

fn scoped_credentials(prover: &mut Prover) {
    let (model, policy) = (prover.model, prover.policy);
    if policy.credentials.is_empty() {
        return prover.unstated(Lacking::Credentials);
    }
    for credential in &policy.credentials {
        for (selector, pattern) in
            credential.applies_to.iter().flat_map(|it| it.patterns.iter().map(move |to| (it, to)))
        {
            let is_one_host = pattern.endpoint().is_some_and(|endpoint| match &endpoint.hosts {
                Hosts::Names(names) => names.as_literal().is_some(),
                Hosts::Addresses(addresses) => size(addresses) == 1,
                Hosts::Localhost => true,
                Hosts::Any => false,
            });
            let sent = model.block(credential.block).and(&model.selected(selector, pattern, Verb::Http, true));
            let (unwanted, exposure) = match is_one_host {
                true => (sent.and(&unencrypted()), Exposure::CredentialWithoutTls(credential.name.clone())),
                false => (sent, Exposure::CredentialByHostPattern(credential.name.clone())),
            };
            for grant in prover.grants_near(Verb::Http, pattern) {
                prover.forbid(grant, Verb::Http, &unwanted, &exposure);
            }
        }
    }
}

fn no_plain_http(prover: &mut Prover) {
    let plain = unencrypted().without(&within(address::loopback()));
    // A raw connection can carry anything on any port, so a `connect` grant counts only if it has port 80.
    let on_its_port = plain.and(&Formula::of(&Region::numbers(Field::Port, Ranges::one(80))));
    for (grant, verb) in prover.grants() {
        let unwanted = if grant.has(Verb::Http) { &plain } else { &on_its_port };
        prover.forbid(grant, verb, unwanted, &Exposure::PlainHttp);
    }
}
