//! The starting policies, which are also the repository's examples.

use clap::ValueEnum;
use polc_syntax::text::quote;

use crate::report::{self, prompt};

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("nothing was chosen")]
    NoAnswer,
    #[error("{} is none of those", quote(.0))]
    Unknown(String),
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Template {
    /// Edits a repository and runs its tests
    #[default]
    CodingAgent,
    /// Runs code on uploaded files, with no network
    CodeInterpreter,
    /// Reads the web and your notes, and writes reports
    ResearchAgent,
    /// Serves customers through tools, under business rules
    SupportAgent,
}

impl Template {
    pub fn text(self) -> &'static str {
        match self {
            Self::CodingAgent => include_str!("../../../../examples/coding-agent.pol"),
            Self::CodeInterpreter => include_str!("../../../../examples/code-interpreter.pol"),
            Self::ResearchAgent => include_str!("../../../../examples/research-agent.pol"),
            Self::SupportAgent => include_str!("../../../../examples/support-agent.pol"),
        }
    }

    /// Asks at the terminal. Without a terminal, it gives the default.
    pub fn asked() -> Result<Self, ChoiceError> {
        if !prompt::is_possible() {
            return Ok(Self::default());
        }
        let numbered = || (1..).zip(Self::value_variants());
        for (number, value) in numbered().filter_map(|(number, kind)| Some((number, kind.to_possible_value()?))) {
            let about = value.get_help().map(ToString::to_string).unwrap_or_default();
            report::note(&format!("  {number}  {:18}{about}\n", value.get_name()));
        }
        let answer = prompt::ask("which kind of agent? [1]").ok_or(ChoiceError::NoAnswer)?;
        if answer.is_empty() {
            return Ok(Self::default());
        }
        let by_number = numbered().find(|(number, _)| answer.parse::<usize>() == Ok(*number)).map(|(_, kind)| *kind);
        by_number.or(Self::from_str(&answer, true).ok()).ok_or(ChoiceError::Unknown(answer))
    }
}
