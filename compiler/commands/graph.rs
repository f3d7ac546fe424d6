use clap::{Args, ValueEnum};
use polc_lang::analysis::{Model, Vocabulary};
use polc_lang::policy::Scope;

use super::FINE;
use crate::arguments::{DEFAULT_POLICY, Input, ScopeNames};
use crate::graph::listing::Listing;
use crate::{graph, loading, report};

/// Draw what may call, read, write, reach, require or derive what
#[derive(Args)]
#[command(after_help = "Example:\n  polc graph policy.pol | dot -Tsvg >policy.svg")]
pub struct Graph {
    #[arg(default_value = DEFAULT_POLICY)]
    policy: String,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    #[command(flatten)]
    scope: ScopeNames,

    #[command(flatten)]
    input: Input,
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
    pub fn run(self) -> Result<u8, String> {
        report::progress::step(&format!("drawing {}", self.policy));
        let ready = loading::load(&self.policy, &self.input)?.ready(&self.scope)?;
        let vocabulary = Vocabulary::default();
        let model = Model::new(&ready.policy, &vocabulary);
        let only = Some(ready.scope).filter(|scope| *scope != Scope::default());
        let listing = Listing::of(&graph::Graph::whole(&model), &ready.sources, only);
        report::result(&match self.format {
            Output::Dot => listing.picture().dot(),
            Output::Mermaid => listing.picture().mermaid(),
            Output::Json => polc_lang::text::json(&listing, false),
        })?;
        Ok(FINE)
    }
}
