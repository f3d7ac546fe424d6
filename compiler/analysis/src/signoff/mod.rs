//! What someone who signs a policy off needs to know about it, as data. `polc-report` adds the targets' coverage and the
//! wording.

mod capped;
pub mod evidence;
pub mod grants;
pub mod radius;

use std::collections::HashSet;

use polc_core::ScopedPolicy;
use polc_core::policy::{Block, Scope};
use polc_solver::Model;
use polc_syntax::diagnostic::Severity;
use polc_syntax::source::Span;

pub use self::capped::{Capped, Statement, shortened};
use self::evidence::Evidence;
use self::radius::Radius;
use crate::checks::{self, Checker, Finding};
use crate::graph::Graph;
use crate::graph::listing::Listing;

/// Each edge of the graph takes several searches.
const MOST_GRAPHED_PATTERNS: usize = 2_000;

pub struct Assessment {
    /// Whether some statement was read from another format, whose own tool may enforce less than polc takes it to say.
    pub is_translated: bool,
    pub findings: Vec<Finding>,
    /// The waivers of checks that silence nothing, each by its span and its block.
    pub unused_waivers: HashSet<(Span, Block)>,
    pub scopes: Capped<Radius>,
    pub evidence: Vec<Evidence>,
    /// `None` if the policy is too large for one.
    pub graph: Option<Listing>,
}

impl Assessment {
    pub fn of(scoped: &ScopedPolicy) -> Self {
        let ScopedPolicy { policy, sources, .. } = scoped;
        let model = Model::new(policy);
        let checker = Checker::new(&model, sources);
        checks::run_all(&checker, scoped.warnings.clone(), Severity::Warning);
        let unused = checker.waivers.unused();

        let only = Some(scoped.scope).filter(|scope| *scope != Scope::default());
        let is_drawn = grants::all(policy).count() <= MOST_GRAPHED_PATTERNS;
        Self {
            is_translated: grants::is_translated(policy),
            unused_waivers: unused.iter().map(|waiver| (waiver.origin.span, waiver.block)).collect(),
            findings: checker.finish(),
            scopes: radius::of_scopes(&model, sources, only),
            evidence: evidence::gather(&Checker::new(&model, sources)),
            graph: is_drawn.then(|| Listing::of(&Graph::whole(&model), sources, only)),
        }
    }
}
