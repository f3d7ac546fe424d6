//! `polc report`.

use std::collections::BTreeSet;

use clap::{Args, ValueEnum};
use polc_core::policy::{ScopeNames, TargetName};
use polc_report::signoff::SignOff;
use polc_targets::job::Options;

use super::deployment::{Deployment, Trees};
use super::exit::SUCCESS;
use crate::arguments::DEFAULT_POLICY;
use crate::error::Result;
use crate::report::signoff::Page;
use crate::{loading, report};

/// Write the page for a security sign-off: blast radius, evidence, coverage and waivers
#[derive(Args)]
#[command(after_help = "Example:\n  polc report policy.pol --target oci,nftables,monitor --format html >report.html")]
pub struct Report {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    /// The targets to compare, separated by commas. Each is built on its own, and nothing is written
    #[arg(long, value_delimiter = ',', value_parser = crate::arguments::target())]
    target: Vec<TargetName>,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    #[command(flatten)]
    deployment: Deployment,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Output {
    #[default]
    Markdown,
    /// One file, with no script
    Html,
    Json,
}

impl Report {
    pub fn run(self) -> Result<u8> {
        report::progress::step(&format!("gathering the evidence on {}", self.policy));
        let mut options = Options::default();
        self.deployment.apply(&mut options)?;
        let names = ScopeNames { task: options.task.clone(), tool: options.tool.clone() };
        let scoped = loading::load(&self.policy, &self.deployment.input(&options))?.into_scoped(&names)?;
        let trees = Trees::open_in_scope(&mut options, &scoped)?;
        let sign_off = SignOff::of(&scoped, &trees.job(&scoped, &options), &BTreeSet::from_iter(self.target));
        report::result(&match self.format {
            Output::Markdown => Page::of(&sign_off).markdown(),
            Output::Html => Page::of(&sign_off).html(),
            Output::Json => polc_syntax::text::json(&sign_off, false),
        })?;
        Ok(SUCCESS)
    }
}
