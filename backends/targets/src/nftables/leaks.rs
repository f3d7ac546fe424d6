//! Names that the policy closes, at addresses that the ruleset opens.

use std::collections::BTreeMap;

use polc_core::pattern::host::LOCALHOST;
use polc_core::pattern::{Language, address};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};

use super::area::{Bound, Index, Plotter, View};
use super::sweep::Rectangle;
use crate::ledger::Verdict;
use crate::standing::Part;

/// How many elements and grants the searches for leaks may be handed in all. Each search reads all that it is given,
/// so without a limit n names against n addresses would cost n².
const MOST_SEARCHED: usize = 1_000_000;

const WAYS_OUT: [&str; 2] = [
    "close the name's addresses as well, and then waive the gap",
    "grant names instead of addresses on these ports, and build with --gate",
];

pub struct Leaks {
    passing: Index,
    /// What passes, as a region for each range of ports, with the number of its elements.
    bands: Vec<(Rectangle, Region, usize)>,
    granted: Region,
    grants: usize,
    searched: usize,
}

impl Leaks {
    pub fn new(passing: &[Rectangle], grants: &[Part]) -> Self {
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

    pub fn of_restriction(&mut self, plotter: &mut Plotter, restriction: &Part) -> Result<Option<Verdict>, String> {
        let reason = "a packet carries no name, so a granted address lets the restricted name through";
        let area = plotter.plot(&restriction.region, View::Named(Bound::Outer))?;
        Ok(self.gap(reason, &restriction.region, &area, 0))
    }

    /// A name that nothing grants is no gap merely because its address is granted: that would hold of every address
    /// grant. It is one where the grant that opens the address takes that very name out.
    pub fn of_grant(&mut self, plotter: &mut Plotter, grant: &Part) -> Result<Option<Verdict>, String> {
        if grant.selector.except.is_empty() {
            return Ok(None);
        }
        let reason = "a packet carries no name, so the granted addresses let the excepted name through";
        let opened = grant.region.given(&Point::default().with_text(Field::Host, "").with_text(Field::Program, ""));
        let excepted = opened.and(&grant.selector.excepted());
        let area = plotter.plot(&excepted, View::Named(Bound::Outer))?;
        Ok(self.gap(reason, &excepted.without(&self.granted), &area, self.grants))
    }

    /// `area` holds every named request in `closed`, and `size` is what `closed` adds to a search.
    fn gap(&mut self, reason: &str, closed: &Region, area: &[Rectangle], size: usize) -> Option<Verdict> {
        if !self.passing.meets(area) {
            return None;
        }
        if self.searched > MOST_SEARCHED {
            let reason = format!("{reason}; there are too many such rules to work out the requests for each");
            return Some(Verdict::gap(reason, None, &WAYS_OUT));
        }
        let ports: Ranges = area.iter().map(|rectangle| rectangle.port_range()).collect();
        let is_near = |(first, last)| ports.covers(first, last) != Some(false);
        let bands: Vec<_> = self.bands.iter().filter(|(band, ..)| is_near(band.port_range())).collect();
        self.searched += size + self.bands.len() + bands.iter().map(|(.., size)| size).sum::<usize>();

        let passing = Region::any(bands.iter().map(|(_, region, _)| region.clone()));
        let leak = Region::all([closed.clone(), named(), passing]);
        (leak.find() != Ok(None)).then(|| Verdict::gap(reason, Some(leak), &WAYS_OUT))
    }
}

/// Requests to a name, at an address that it could have.
fn named() -> Region {
    let host = |name| Region::texts(Field::Host, &Language::literal(name));
    let astray = host(LOCALHOST).without(&Region::numbers(Field::Address, address::loopback()));
    Region::any([host(""), astray]).negated()
}
