//! `polc completions` and `polc man`, which are generated from clap's description of the commands.

use std::path::PathBuf;

use clap::{Args, Command};
use clap_complete::Shell;
use polc_runtime::system;

use super::exit::SUCCESS;
use crate::error::Result;
use crate::report;

/// Print a shell's completions for polc
#[derive(Args)]
#[command(after_help = "Examples:\n  polc completions bash >~/.local/share/bash-completion/completions/polc\n  \
                        polc completions fish >~/.config/fish/completions/polc.fish")]
pub struct Completions {
    /// The shell that will read them
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut polc: Command) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut polc, "polc", &mut script);
        report::result(&String::from_utf8_lossy(&script))?;
        Ok(SUCCESS)
    }
}

/// Write the manual pages, one for each command
#[derive(Args)]
#[command(after_help = "Example:\n  polc man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to write them
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Man {
    pub fn run(self, polc: Command) -> Result<u8> {
        let mut command = polc.disable_help_subcommand(true);
        command.build();
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(command, &self.directory))
            .map_err(system::cannot("write to", &self.directory))?;
        Ok(SUCCESS)
    }
}
