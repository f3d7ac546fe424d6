//! A gap: requests that the policy refuses and that a target cannot help letting through.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::region::{Field, OverBudget, Point, Region};
use polc_targets::files::Rights;
use polc_targets::subject::Subject;

use crate::path_map::beneath;
use crate::report::Method;

/// The reason of a gap that has no more particular one.
pub(crate) const UNAVOIDABLE: &str = "the target cannot help letting this through";

/// The most rounds of [`refine`] in one search.
const MAX_REFINEMENTS: usize = 500;

/// The requests of the gap are those of `refused` that are in `open`. There may be none.
pub struct Gap {
    pub subject: Subject,
    pub verb: Option<Verb>,
    pub reason: &'static str,
    pub refused: Region,
    pub open: Open,
    /// The comparison that derived the gap.
    pub method: Method,
}

/// The requests that an artifact lets through.
pub(crate) enum Open {
    /// No request shows the gap.
    NoRequest,
    /// The union of these regions. Those that are cheap to search come first.
    Regions(Vec<Region>),
    /// Each of the tops and what is beneath it, down to the next cut.
    Cells { tops: Rc<[String]>, cuts: Rc<BTreeSet<String>> },
}

/// The paths that another target opens, if that target may close the gap.
type Closer<'a> = Option<&'a BTreeMap<String, Rights>>;

impl Gap {
    pub(crate) fn without_request(subject: Subject, verb: Option<Verb>, reason: &'static str) -> Self {
        Self { subject, verb, reason, refused: Region::TRUE, open: Open::NoRequest, method: Method::Policy }
    }

    pub(crate) fn anywhere(subject: Subject, verb: Verb, reason: &'static str, refused: Region) -> Self {
        Self::within(subject, verb, reason, refused, Open::Regions(vec![Region::TRUE]))
    }

    pub fn within(subject: Subject, verb: Verb, reason: &'static str, refused: Region, open: Open) -> Self {
        Self { subject, verb: Some(verb), reason, refused, open, method: Method::Policy }
    }

    pub(crate) fn has_requests(&self) -> bool {
        !matches!(self.open, Open::NoRequest)
    }

    /// A request of the gap that is not waived, and that the other target lets through as well.
    pub fn find(&self, waived: &Region, closer: Closer) -> Result<Option<Point>, OverBudget> {
        let refused = self.refused.without(waived);
        if *waived != Region::FALSE && refused.find() == Ok(None) {
            return Ok(None);
        }
        self.open.find(&refused, |path| closed_cell(closer?, self.verb?, path))
    }
}

impl Open {
    /// An open request of `refused`. For a path that is closed after all, `closed` gives a closed region around it.
    pub fn find(
        &self,
        refused: &Region,
        closed: impl Fn(&str) -> Option<Region> + Copy,
    ) -> Result<Option<Point>, OverBudget> {
        let found = match self {
            Open::NoRequest => Some(Ok(Point::default())),
            Open::Regions(regions) => regions.iter().find_map(|open| refine(refused.and(open), closed).transpose()),
            Open::Cells { tops, cuts } => tops.iter().find_map(|top| {
                let hole = |path: &str| {
                    let deeper = path::ancestors(path).take_while(|above| above != top);
                    deeper.filter(|above| cuts.contains(*above)).last().map(Region::tree).or_else(|| closed(path))
                };
                refine(refused.and(&Region::tree(top)), hole).transpose()
            }),
        };
        found.transpose()
    }
}

/// Counterexample-guided refinement: a hole is subtracted only when the current member lies in it, since there may be
/// thousands of holes.
fn refine(mut region: Region, hole: impl Fn(&str) -> Option<Region>) -> Result<Option<Point>, OverBudget> {
    for _ in 0..MAX_REFINEMENTS {
        let Some(point) = region.find()? else { return Ok(None) };
        match hole(point.text(Field::Path).filter(|path| !path.is_empty()).unwrap_or("/")) {
            Some(hole) => region = region.without(&hole),
            None => return Ok(Some(point)),
        }
    }
    Err(OverBudget)
}

/// The region around a path in which an artifact refuses the verb. `None` if the artifact may allow the verb there.
fn closed_cell(open: &BTreeMap<String, Rights>, verb: Verb, path: &str) -> Option<Region> {
    let (top, rights) =
        path::ancestors(path).find_map(|top| Some((top, *open.get(top)?))).unwrap_or(("/", Rights::NONE));
    let reopened = beneath(open, top).filter(|(_, rights)| rights.has(verb)).map(|(path, _)| Region::tree(path));
    (!rights.has(verb)).then(|| Region::tree(top).without(&Region::any(reopened)))
}
