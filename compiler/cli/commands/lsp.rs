//! `polc lsp`: starts the language server.

use clap::Args;

use super::exit::{FINDINGS, SUCCESS};
use crate::error::Result;
use crate::lsp::{self, Exit};

/// Serve an editor over stdin and stdout, by the Language Server Protocol
#[derive(Args)]
#[command(after_help = "An editor starts it: give it as the server's command there.\n\nExample:\n  polc lsp")]
pub struct Lsp {
    /// Changes nothing; some editors pass it to every server
    #[arg(long)]
    stdio: bool,
}

impl Lsp {
    pub fn run(self) -> Result<u8> {
        // The protocol fixes these two codes.
        Ok(match lsp::serve()? {
            Exit::AfterShutdown => SUCCESS,
            Exit::Abrupt => FINDINGS,
        })
    }
}
