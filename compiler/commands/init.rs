use std::path::PathBuf;

use clap::Args;
use polc_runtime::{mcp, system};

use super::FINE;
use crate::report;

/// Print a first policy for an MCP server, from its own list of tools
#[derive(Args)]
#[command(after_help = "Example:\n  polc init --mcp --pins pins.json -- mcp-server-filesystem . >policy.pol")]
pub struct Init {
    /// Start the server, list its tools and end it
    #[arg(long, required = true)]
    mcp: bool,

    /// What stands before the server's names, as for `polc mcp`
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,

    /// Also write the digest of each tool's definition to this file
    #[arg(long, value_name = "FILE")]
    pins: Option<PathBuf>,

    /// The server's command
    #[arg(last = true, required = true, value_name = "SERVER")]
    server: Vec<String>,
}

impl Init {
    pub fn run(self) -> Result<u8, String> {
        let survey = mcp::survey(&self.server, &self.prefix)?;
        if let Some(path) = &self.pins {
            if std::fs::read(path)
                .is_ok_and(|old| !old.is_empty() && !String::from_utf8_lossy(&old).contains("\"polc_pins\""))
            {
                return Err(system::cannot("write", path)(std::io::Error::other("it holds something other than pins")));
            }
            std::fs::write(path, survey.pins.text()).map_err(system::cannot("write", path))?;
        }
        report::result(&survey.policy).map(|_| FINE)
    }
}
