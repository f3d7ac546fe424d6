//! The gaps where the policy refuses a name and the ruleset opens an address that the name could have.

use std::collections::BTreeMap;

use polc_core::pattern::host::LOCALHOST;
use polc_core::pattern::{Language, address};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};

use super::area::{Bound, Index, Projection, Projector, TooManyRectangles};
use super::sweep::Rectangle;
use crate::approximation::StaticRule;
use crate::enforcement::Enforcement;
use crate::gap_cause::GapCause;

/// How many elements and grants the searches for gaps may be handed in all. Each search reads all that it is given, so
/// without a limit n names against n addresses would cost n².
const MOST_SEARCHED: usize = 1_000_000;

const REMEDIES: [&str; 2] = [
    "close the name's addresses as well, and then waive the gap",
    "grant names instead of addresses on these ports, and build with --gate",
];

pub(crate) struct NameGaps {
    passing: Index,
    /// What passes, as a region for each range of ports, with the number of its elements.
    bands: Vec<(Rectangle, Region, usize)>,
    granted: Region,
    grants: usize,
    searched: usize,
}

impl NameGaps {
    pub fn new(passing: &[Rectangle], grants: &[StaticRule]) -> Self {
        let mut addresses_by_ports: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for element in passing {
            addresses_by_ports.entry(element.ports).or_default().push(element.addresses);
        }
        let bands = addresses_by_ports.into_iter().map(|(ports, addresses)| {
            let (band, size) = (Rectangle { ports, ..Rectangle::EVERYTHING }, addresses.len());
            let ports = Region::numbers(Field::Port, Ranges::from_iter([band.port_range()]));
            (band, ports.and(&Region::numbers(Field::Address, Ranges::from_iter(addresses))), size)
        });
        Self {
            passing: Index::new(passing),
            bands: bands.collect(),
            granted: Region::any(grants.iter().map(|grant| grant.region.clone())),
            grants: grants.iter().map(|grant| grant.selector.patterns.len()).sum(),
            searched: 0,
        }
    }

    pub(crate) fn of_restriction(
        &mut self,
        projector: &mut Projector,
        restriction: &StaticRule,
    ) -> Result<Option<Enforcement>, TooManyRectangles> {
        let cause = GapCause::RestrictedNameAtGrantedAddress;
        let area = projector.project(&restriction.region, Projection::Named(Bound::Outer))?;
        Ok(self.gap(cause, &restriction.region, &area, 0))
    }

    /// A name that nothing grants is not a gap merely because its address is granted, since every address grant would
    /// then have one. The name is a gap if the grant that opens the address excepts that very name.
    pub(crate) fn of_grant(
        &mut self,
        projector: &mut Projector,
        grant: &StaticRule,
    ) -> Result<Option<Enforcement>, TooManyRectangles> {
        if grant.selector.except.is_empty() {
            return Ok(None);
        }
        let cause = GapCause::ExceptedNameAtGrantedAddress;
        let opened = grant.region.given(&Point::default().with_text(Field::Host, "").with_text(Field::Program, ""));
        let excepted = opened.and(&grant.selector.excepted());
        let area = projector.project(&excepted, Projection::Named(Bound::Outer))?;
        Ok(self.gap(cause, &excepted.without(&self.granted), &area, self.grants))
    }

    /// `area` holds every named request in `closed`, and `size` is what `closed` adds to a search.
    fn gap(&mut self, cause: GapCause, closed: &Region, area: &[Rectangle], size: usize) -> Option<Enforcement> {
        if !self.passing.meets(area) {
            return None;
        }
        if self.searched > MOST_SEARCHED {
            let reason = format!("{cause}; there are too many such rules to work out the requests for each");
            let cause = GapCause::TooManyNames { are_excepted: cause == GapCause::ExceptedNameAtGrantedAddress };
            return Some(Enforcement::detailed_gap(cause, reason, None, &REMEDIES));
        }
        let ports: Ranges = area.iter().map(|rectangle| rectangle.port_range()).collect();
        let is_near = |(first, last)| ports.covers(first, last) != Some(false);
        let bands: Vec<_> = self.bands.iter().filter(|(band, ..)| is_near(band.port_range())).collect();
        self.searched += size + self.bands.len() + bands.iter().map(|(.., size)| size).sum::<usize>();

        let passing = Region::any(bands.iter().map(|(_, region, _)| region.clone()));
        let gap = Region::all([closed.clone(), named(), passing]);
        (gap.find() != Ok(None)).then(|| Enforcement::gap(cause, Some(gap), &REMEDIES))
    }
}

/// The requests to a name, at an address that the name could have.
fn named() -> Region {
    let host = |name| Region::texts(Field::Host, &Language::literal(name));
    let astray = host(LOCALHOST).without(&Region::numbers(Field::Address, address::loopback()));
    Region::any([host(""), astray]).negated()
}
