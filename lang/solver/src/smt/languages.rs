//! The theory of regular languages and of regions of requests, on the region search.

use polc_core::region::{OverBudget, Point, Region};
use polc_syntax::limits;

use super::budget::Budget;
use crate::term::Map;

/// A conflict with more constraints than this is not minimised.
const MOST_MINIMISED: usize = 24;

#[derive(Default)]
pub(super) struct RegionSearch {
    found: Map<Region, Option<Point>>,
}

impl RegionSearch {
    pub fn find(&mut self, region: Region, budget: &Budget) -> Result<Option<Point>, OverBudget> {
        budget.spend(50)?;
        if let Some(known) = self.found.get(&region) {
            return Ok(known.clone());
        }
        budget.spend(2_000)?;
        let found = region.find_within(limits::SEARCH_STEPS)?;
        Ok(self.found.entry(region).or_insert(found).clone())
    }

    /// A point in all of the regions, or the indexes of a few that have none in common. A complement joins the search
    /// only once a point has broken it.
    pub fn intersect(&mut self, regions: &[Region], budget: &Budget) -> Result<Result<Point, Vec<usize>>, OverBudget> {
        let mut active: Vec<usize> = (0..regions.len()).filter(|at| !matches!(regions[*at], Region::Not(_))).collect();
        let all = |indexes: &[usize]| Region::all(indexes.iter().map(|index| regions[*index].clone()));
        for round in 0.. {
            let Some(point) = self.find(all(&active), budget)? else { break };
            budget.spend(4 * regions.len())?;
            let broken: Vec<usize> =
                (0..regions.len()).filter(|at| !regions[*at].contains(&point) && !active.contains(at)).collect();
            if broken.is_empty() {
                return Ok(Ok(point));
            }
            active = if round < 8 { [active, broken].concat() } else { (0..regions.len()).collect() };
        }
        for index in (0..active.len()).rev().filter({
            let is_small = (2..=MOST_MINIMISED).contains(&active.len());
            move |_| is_small
        }) {
            let others = [&active[..index], &active[index + 1..]].concat();
            if self.find(all(&others), budget)?.is_none() {
                active = others;
            }
        }
        Ok(Err(active))
    }
}
