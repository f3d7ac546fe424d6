//! `polc graph`.

use clap::{Args, ValueEnum};
use polc_analysis::graph;
use polc_analysis::graph::listing::Listing;
use polc_core::policy::Scope;
use polc_solver::Model;

use super::exit::SUCCESS;
use crate::arguments::{DEFAULT_POLICY, LoadArgs, ScopeArgs};
use crate::error::Result;
use crate::report::graph::picture::Picture;
use crate::{loading, report};

/// Draw what may call, read, write, reach, require or derive what
#[derive(Args)]
#[command(after_help = "Example:\n  polc graph policy.pol | dot -Tsvg >policy.svg")]
pub struct Graph {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: LoadArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Output {
    /// For Graphviz
    #[default]
    Dot,
    Mermaid,
    Json,
}

impl Graph {
    pub fn run(self) -> Result<u8> {
        report::progress::step(&format!("drawing {}", self.policy));
        let scoped = loading::load(&self.policy, &self.input)?.into_scoped(&self.scope.names())?;
        let model = Model::new(&scoped.policy);
        let only = Some(scoped.scope).filter(|scope| *scope != Scope::default());
        let listing = Listing::of(&graph::Graph::whole(&model), &scoped.sources, only);
        report::result(&match self.format {
            Output::Dot => Picture::of(&listing).dot(),
            Output::Mermaid => Picture::of(&listing).mermaid(),
            Output::Json => polc_syntax::text::json(&listing, false),
        })?;
        Ok(SUCCESS)
    }
}
