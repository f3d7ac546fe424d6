//! The waivers of one target's gaps, filed so that a gap is compared only with those that can overlap it.

use std::collections::{BTreeMap, BTreeSet};

use polc_lang::pattern::host::Hosts;
use polc_lang::pattern::path;
use polc_lang::policy::{Selector, Target, TargetName, Things, Waived};

use crate::files::beneath;
use crate::job::Job;

/// Places in the policy's list of waivers, by the [`keys`] of their targets.
pub struct Waivers(BTreeMap<String, Vec<usize>>);

impl Waivers {
    pub fn new(job: &Job, target: TargetName) -> Self {
        let mut filed: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, waiver) in job.policy.waivers.iter().enumerate() {
            if waiver.subject == Waived::Gap(target) && job.scope.includes(waiver.block) {
                keys(waiver.selector.as_ref()).into_iter().for_each(|key| filed.entry(key).or_default().push(index));
            }
        }
        Self(filed)
    }

    pub fn all(&self) -> BTreeSet<usize> {
        self.near(None)
    }

    /// At least those that overlap what a statement with this selector matches or excepts.
    pub fn near(&self, selector: Option<&Selector>) -> BTreeSet<usize> {
        let mut near = BTreeSet::new();
        for key in keys(selector) {
            near.extend(path::ancestors(&key).filter_map(|above| self.0.get(above)).flatten());
            near.extend(beneath(&self.0, &key).flat_map(|(_, waivers)| waivers));
        }
        near
    }
}

/// Paths such that two selectors overlap only if a key of one is within a key of the other. `/` stands for anything.
fn keys(selector: Option<&Selector>) -> BTreeSet<String> {
    let of_target = |target: &Target| match &target.things {
        Things::Paths(globs) => globs.iter().map(|glob| glob.base().to_owned()).collect(),
        Things::Endpoint(endpoint) => match &endpoint.hosts {
            Hosts::Names(names) => vec![format!("/{}", names.as_literal().unwrap_or_default())],
            _ => vec!["/".to_owned()],
        },
        Things::Numbers(..) | Things::Texts(..) => vec!["/".to_owned()],
    };
    let Some(selector) = selector else { return ["/".to_owned()].into() };
    selector.targets.iter().chain(&selector.except).flat_map(of_target).collect()
}
