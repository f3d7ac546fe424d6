//! Projects regions onto what a packet filter sees: sets of rectangles in the plane of addresses and ports.

use std::collections::BTreeSet;

use polc_core::pattern::host::LOCALHOST;
use polc_core::pattern::{Language, address};
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, Region, Set};

use super::sweep::{self, Rectangle};

/// How many rectangles the sweeps for one verb may make in all.
const MOST_RECTANGLES: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "the rules cut addresses and ports into more than {MOST_RECTANGLES} pieces, the limit for nftables; use fewer \
     port ranges that cross many address ranges"
)]
pub struct TooManyRectangles;

/// The rectangles may overlap, unless they come from [`Projector::difference`].
pub(crate) type Area = Vec<Rectangle>;

/// Which of a region's requests to project.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Projection {
    /// The requests with neither a name nor a program, which is all that a packet shows.
    Packets,
    /// The requests to an address, from any program.
    Unnamed(Bound),
    /// The requests to any name, from any program.
    Named(Bound),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bound {
    /// An over-approximation: every point at which some such request is in the region.
    Outer,
    /// An under-approximation: only points at which every such request is in the region.
    Inner,
}

impl Projection {
    fn negated(self) -> Self {
        let other = |bound| if bound == Bound::Outer { Bound::Inner } else { Bound::Outer };
        match self {
            Self::Packets => Self::Packets,
            Self::Unnamed(bound) => Self::Unnamed(other(bound)),
            Self::Named(bound) => Self::Named(other(bound)),
        }
    }

    fn of_texts(self, field: Field, texts: &Language) -> Area {
        let holds = match (self, field) {
            (Self::Packets, _) | (Self::Unnamed(_), Field::Host) => texts.matches(""),
            (Self::Named(Bound::Outer), Field::Host) => match texts.as_literal().as_deref() {
                Some(LOCALHOST) => return at_addresses(&address::loopback()),
                literal => literal != Some(""),
            },
            (Self::Unnamed(bound) | Self::Named(bound), _) => bound == Bound::Outer,
        };
        everything_if(holds)
    }

    fn of_atom(self, atom: &Atom) -> Area {
        let on_ports = |(first, last)| Rectangle { ports: (first as u16, last as u16), ..Rectangle::EVERYTHING };
        match (&atom.set, atom.field) {
            (Set::Texts(texts), field) => self.of_texts(field, texts),
            (Set::Numbers(addresses), Field::Address) => at_addresses(addresses),
            (Set::Numbers(ports), Field::Port) => ports.iter().map(on_ports).collect(),
            _ => unreachable!("addresses and ports are the only numbers of a connection"),
        }
    }
}

fn everything_if(holds: bool) -> Area {
    Area::from_iter(holds.then_some(Rectangle::EVERYTHING))
}

/// Every port of these addresses.
pub(crate) fn at_addresses(addresses: &Ranges) -> Area {
    addresses.iter().map(|addresses| Rectangle { addresses, ..Rectangle::EVERYTHING }).collect()
}

/// The intersection, in quadratic time, so one of the two areas should be small.
pub fn overlaps(first: &[Rectangle], second: &[Rectangle]) -> Area {
    first.iter().flat_map(|a| second.iter().filter_map(|b| a.overlap(*b))).collect()
}

#[derive(Default)]
pub(crate) struct Projector {
    rectangles_made: usize,
}

impl Projector {
    pub fn project(&mut self, region: &Region, projection: Projection) -> Result<Area, TooManyRectangles> {
        match region {
            Region::Const(holds) => Ok(everything_if(*holds)),
            Region::Atom(atom) => Ok(projection.of_atom(atom)),
            Region::Any(parts) => self.union(parts.iter(), projection),
            Region::Not(_) => self.narrow(everything_if(true), region, projection),
            Region::All(parts) => {
                parts.iter().try_fold(everything_if(true), |area, part| self.narrow(area, part, projection))
            }
        }
    }

    pub fn union<'a>(
        &mut self,
        regions: impl Iterator<Item = &'a Region>,
        projection: Projection,
    ) -> Result<Area, TooManyRectangles> {
        // Most names have the same area, so repeats are dropped as they come.
        let mut rectangles = BTreeSet::new();
        for region in regions {
            rectangles.extend(self.project(region, projection)?);
        }
        Ok(rectangles.into_iter().collect())
    }

    /// The part of an area that is in a region.
    pub fn narrow(&mut self, area: Area, region: &Region, projection: Projection) -> Result<Area, TooManyRectangles> {
        if area.is_empty() {
            return Ok(area);
        }
        let outside = if let Region::Not(outside) = region {
            self.project(outside, projection.negated())?
        } else {
            let inside = self.project(region, projection)?;
            if area.len().min(inside.len()) <= 1 {
                return Ok(overlaps(&area, &inside));
            }
            self.difference(&[Rectangle::EVERYTHING], &inside)?
        };
        if outside.is_empty() { Ok(area) } else { self.difference(&area, &outside) }
    }

    pub fn difference(&mut self, kept: &[Rectangle], removed: &[Rectangle]) -> Result<Area, TooManyRectangles> {
        let area = sweep::difference(kept, removed, MOST_RECTANGLES - self.rectangles_made).ok_or(TooManyRectangles)?;
        self.rectangles_made += area.len();
        Ok(area)
    }
}

/// A segment tree over the ports of an area, which tells in logarithmic time whether a rectangle meets the area.
pub struct Index {
    ports: (u16, u16),
    /// The addresses that the area has on some of these ports.
    on_some: Ranges,
    /// The addresses of the rectangles that span all of these ports. The other rectangles are in the halves.
    on_all: Ranges,
    halves: Vec<Index>,
}

impl Index {
    pub fn new(area: &[Rectangle]) -> Self {
        let ports = area.iter().fold((u16::MAX, 0), |(first, last), rectangle| {
            (first.min(rectangle.ports.0), last.max(rectangle.ports.1))
        });
        let (spanning, rest): (Area, Area) = area.iter().partition(|rectangle| rectangle.ports == ports);
        let mut halves = Vec::new();
        if !rest.is_empty() {
            let middle = ports.0.midpoint(ports.1);
            let half = |ports| Self::new(&overlaps(&rest, &[Rectangle { ports, ..Rectangle::EVERYTHING }]));
            halves = vec![half((ports.0, middle)), half((middle + 1, ports.1))];
        }
        let addresses = |area: &[Rectangle]| area.iter().map(|rectangle| rectangle.addresses).collect();
        Self { ports, on_some: addresses(area), on_all: addresses(&spanning), halves }
    }

    pub fn meets(&self, area: &[Rectangle]) -> bool {
        area.iter().any(|rectangle| self.meets_one(rectangle))
    }

    fn meets_one(&self, rectangle: &Rectangle) -> bool {
        let Rectangle { addresses, ports } = *rectangle;
        let touches = |set: &Ranges| set.covers(addresses.0, addresses.1) != Some(false);
        if ports.1 < self.ports.0 || self.ports.1 < ports.0 || !touches(&self.on_some) {
            return false;
        }
        ports.0 <= self.ports.0 && self.ports.1 <= ports.1
            || touches(&self.on_all)
            || self.halves.iter().any(|half| half.meets_one(rectangle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every rectangle in the corner of the plane, where an end plus one overflows.
    fn corner() -> Area {
        let spans = |size: u16| (0..size).flat_map(|near| (0..=near).map(move |far| (near, far)));
        let rectangle = |(a, b): (u16, u16), (c, d)| Rectangle {
            addresses: (u128::MAX - u128::from(a), u128::MAX - u128::from(b)),
            ports: (u16::MAX - c, u16::MAX - d),
        };
        spans(3).flat_map(|addresses| spans(3).map(move |ports| rectangle(addresses, ports))).collect()
    }

    #[test]
    fn differences_and_indexes_agree_with_counting_points() {
        let all = corner();
        let points: Area =
            all.iter().copied().filter(|it| it.addresses.0 == it.addresses.1 && it.ports.0 == it.ports.1).collect();
        for (at, &first) in all.iter().enumerate() {
            for &second in &all[at..] {
                for &removed in &all {
                    let area = Projector::default().difference(&[first, second], &[removed]).unwrap();
                    for &point in &points {
                        let is_in =
                            !overlaps(&[first, second], &[point]).is_empty() && removed.overlap(point).is_none();
                        assert_eq!(overlaps(&area, &[point]).len(), usize::from(is_in), "{area:?} at {point:?}");
                    }
                    let meets = !overlaps(&[first, second], &[removed]).is_empty();
                    assert_eq!(Index::new(&[first, second]).meets(&[removed]), meets);
                }
            }
        }
    }
}
