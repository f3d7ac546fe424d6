use clap::Args;

use super::{FINDINGS, FINE};
use crate::lsp::{self, Ending};

/// Serve an editor over stdin and stdout, by the Language Server Protocol
#[derive(Args)]
#[command(after_help = "An editor starts it: give it as the server's command there.\n\nExample:\n  polc lsp")]
pub struct Lsp {
    /// Changes nothing; some editors pass it to every server
    #[arg(long)]
    stdio: bool,
}

impl Lsp {
    pub fn run(self) -> Result<u8, String> {
        // The protocol fixes these two codes.
        Ok(match lsp::serve()? {
            Ending::AfterShutdown => FINE,
            Ending::Abrupt => FINDINGS,
        })
    }
}
