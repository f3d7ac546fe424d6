//! The `landlock` target: a ruleset for files and listening ports, in the landlockconfig format.

pub(crate) mod bypasses;
pub mod config;
pub(crate) mod format;
pub(crate) mod limitations;
pub mod paths;
pub(crate) mod ports;

use polc_core::pattern::Language;
use polc_core::policy::{TargetName, Verb};
use polc_core::region::{Field, Region};
use polc_syntax::text::{self, Word};

pub use self::bypasses::{bypass, record_bypass};
pub use self::config::{Config, FsRight, NetPort, NetRight, PathBeneath, Ruleset, Scoped};
pub use self::format::{ABIS, ASSUMPTIONS, BUT_FOR_DEFAULT, FILE_NAME, POLICY_FILE, baseline};
use self::paths::Paths;
pub(crate) use self::ports::withheld;
pub use self::ports::{listening, outbound};
use crate::approximation::UnderApproximation;
use crate::emitted::Emitted;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::files::{Layout, LayoutError, NestedRestrictions, Nesting};
use crate::gap_cause::GapCause;
use crate::job::Job;
use crate::subject::Subject;

#[derive(Debug, thiserror::Error)]
pub enum LandlockError {
    #[error("`--abi` is from {} to {}", ABIS.start(), ABIS.end())]
    UnsupportedAbi,
    #[error(transparent)]
    Layout(#[from] LayoutError),
}

pub fn emit(job: &Job) -> Result<Emitted, LandlockError> {
    let abi = job.options.abi;
    if !ABIS.contains(&abi) {
        return Err(LandlockError::UnsupportedAbi);
    }
    let layout = Layout::new(job)?;
    let mut coverage = layout.coverage(Nesting::Adds)?;
    let mut nested = NestedRestrictions::new(job, &layout, TargetName::Landlock)?;
    let paths = Paths::new(&layout, &mut nested, job.root, abi, &mut coverage)?;
    let limitations = limitations::sentences(job, &layout, &mut nested, &paths.withheld)?;
    let warnings = [layout.warnings.clone(), paths.warnings()].concat();
    let mut ruleset = Ruleset { handled_access_fs: paths::handled(abi), ..Ruleset::default() };
    if abi < FsRight::Truncate.since() {
        let root = Region::texts(Field::Path, &Language::literal(""));
        let writing = UnderApproximation::of(job, Verb::Write);
        let missing = MissingFeature { verb: Verb::Write, what: "truncating a file", since: FsRight::Truncate.since() };
        missing.record(&writing, &root.negated(), &mut coverage);
    }

    let listening = UnderApproximation::of(job, Verb::Listen);
    let mut net_port = Vec::new();
    if abi < NetRight::SINCE {
        let missing = MissingFeature { verb: Verb::Listen, what: "binding a port", since: NetRight::SINCE };
        missing.record(&listening, &Region::TRUE, &mut coverage);
    } else {
        net_port.extend(ports::rule(NetRight::BindTcp, &ports::listening(&listening)));
        net_port.extend(ports::rule(NetRight::ConnectTcp, &ports::outbound(job)));
        ruleset.handled_access_net.extend(net_port.iter().flat_map(|rule| &rule.allowed_access));
        net_port.retain(|rule| !rule.port.is_empty());
    }
    coverage.merge(listening.coverage);
    if abi >= Scoped::SINCE {
        ruleset.scoped.extend(Scoped::ALL);
    }

    let config = Config { abi, ruleset: vec![ruleset], path_beneath: paths.into_rules(), net_port };
    let files = [(FILE_NAME, text::json(&config, true)), (POLICY_FILE, crate::monitor::bundle(job))];
    Ok(Emitted {
        files: files.map(|(name, text)| (name.to_owned(), text.into())).into(),
        coverage,
        assumptions: ASSUMPTIONS.map(str::to_owned).into_iter().chain(layout.assumptions()).collect(),
        baseline: baseline(abi),
        requires: Vec::new(),
        warnings,
        limitations,
    })
}

/// Something that an old ABI cannot refuse.
struct MissingFeature {
    verb: Verb,
    what: &'static str,
    since: u8,
}

impl MissingFeature {
    /// Records a gap for everything within `possible` that the policy refuses.
    fn record(&self, approximation: &UnderApproximation, possible: &Region, coverage: &mut CoverageEntries) {
        let cause = GapCause::OldLandlockAbi { operation: self.what, since: self.since };
        let remedy = format!("build with `--abi {}` or later, for a kernel that has it", self.since);
        let ungranted = approximation.ungranted();
        let restricted = approximation.restrictions.iter().map(|rule| (rule.subject, &rule.region));
        for (subject, refused) in restricted.chain([(Subject::Default, &ungranted)]) {
            let gap = refused.and(possible);
            if gap.find() != Ok(None) {
                coverage.record(subject, self.verb, Enforcement::gap(cause, Some(gap), &[&remedy]));
            }
        }
    }
}
