//! `polc init`: writes a first policy, from a template or from the tools of an MCP server.

mod additions;
mod package_managers;
mod project;
mod registries;
mod settings;
mod template;
mod toolchains;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use polc_runtime::system;
use polc_syntax::text::{self, quote};

use self::additions::Additions;
use self::settings::Settings;
use self::template::Template;
use super::exit::{FAILURE, SUCCESS};
use super::mcp::introspection;
use crate::arguments::DEFAULT_POLICY;
use crate::disk::in_place::{Original, ReplaceError};
use crate::disk::{self, DiskError};
use crate::error::Result;
use crate::report::{self, prompt};

#[derive(Debug, thiserror::Error)]
enum PinsError {
    #[error("cannot write {}: it holds something other than pins", disk::quoted(.0))]
    OtherContent(PathBuf),
    #[error("cannot write {}: {source}", disk::quoted(path))]
    Replace { path: PathBuf, source: ReplaceError },
}

/// Write a first policy, for a kind of agent or for an MCP server
#[derive(Args)]
#[command(after_help = "It replaces no policy.\n\nExamples:\n  polc init research-agent\n  \
                        polc init --mcp --pins pins.json -- mcp-server-filesystem . >policy.pol")]
pub struct Init {
    /// The kind of agent. A terminal asks for it [default: coding-agent]
    #[arg(value_enum, value_name = "KIND", conflicts_with = "mcp")]
    template: Option<Template>,

    /// Also translate the settings of other tools that are in this directory, without asking
    #[arg(long, conflicts_with = "mcp")]
    import: bool,

    /// Print a policy for an MCP server instead: start it in a sandbox, list its tools and end it
    #[arg(long, requires = "server", help_heading = "MCP")]
    mcp: bool,

    /// What stands before the server's names, as for `polc mcp`
    #[arg(long, value_name = "TEXT", requires = "server", help_heading = "MCP")]
    prefix: Option<String>,

    /// Also write the digest of each tool's definition to this file
    #[arg(long, value_name = "FILE", requires = "server", help_heading = "MCP")]
    pins: Option<PathBuf>,

    /// Start the server without a sandbox, so that it can do all that this account may
    #[arg(long, requires = "server", help_heading = "MCP")]
    unconfined: bool,

    /// The server's command
    #[arg(last = true, requires = "mcp", value_name = "SERVER", help_heading = "MCP")]
    server: Vec<String>,
}

impl Init {
    pub fn run(self) -> Result<u8> {
        if self.mcp { self.start_from_server() } else { self.start_from_template() }
    }

    fn start_from_template(&self) -> Result<u8> {
        let found = settings::find();
        let policy = Path::new(DEFAULT_POLICY);
        let has_policy = policy.symlink_metadata().is_ok();
        // The hint about --import is printed after the policy is written, so --import must work where a policy exists.
        let only_imports = has_policy && self.import && self.template.is_none();
        if !only_imports {
            let template = match self.template {
                Some(template) => template,
                None if has_policy => return Err(DiskError::PolicyExists(policy.into()).into()),
                None => Template::asked()?,
            };
            let additions = match template {
                Template::CodingAgent => Additions::here(),
                _ => Additions::default(),
            };
            disk::create(policy, &format!("{}{}", template.text(), additions.text))?;
            for note in &additions.notes {
                report::error(note);
            }
            report::result(&format!("wrote {DEFAULT_POLICY}: read it, make it yours, and run `polc check`\n"))?;
        }
        if self.import && found.is_empty() {
            report::error("there are no settings of another tool here");
        }
        let mut code = SUCCESS;
        for settings in found {
            let names = text::list(settings.files.iter().map(|file| quote(file)), "and");
            if self.import || prompt::agrees(&format!("translate {names} into a policy too?")) {
                if let Err(error) = translate(&settings) {
                    report::failure(&*error);
                    code = FAILURE;
                }
            } else if !prompt::is_possible() {
                report::note(&format!("found {names}; `polc init --import` translates that into a policy too\n"));
            }
        }
        Ok(code)
    }

    fn start_from_server(&self) -> Result<u8> {
        let list_tools = if self.unconfined { introspection::unconfined } else { introspection::confined };
        let listing = list_tools(&self.server, self.prefix.as_deref().unwrap_or_default())?;
        if let Some(path) = &self.pins {
            if fs::read(path)
                .is_ok_and(|old| !old.is_empty() && !String::from_utf8_lossy(&old).contains("\"polc_pins\""))
            {
                return Err(PinsError::OtherContent(path.clone()).into());
            }
            write_pins(path, &listing.pins.text())?;
        }
        report::result(&listing.policy)?;
        Ok(SUCCESS)
    }
}

fn write_pins(path: &Path, text: &str) -> Result<()> {
    match path.canonicalize() {
        Ok(real) if real.is_file() => Original::read(&real)
            .and_then(|file| file.replace(text.as_bytes()))
            .map_err(|source| PinsError::Replace { path: path.into(), source })?,
        _ if path.symlink_metadata().is_err() => disk::create(path, text)?,
        // A pipe or a device.
        _ => fs::write(path, text).map_err(system::cannot("write", path))?,
    }
    Ok(())
}

/// Writes a translation beside the new policy. The policy does not import it, since a tool's defaults grant far more.
fn translate(settings: &Settings) -> Result<()> {
    let translation = settings.import().translate()?;
    disk::create(Path::new(&settings.policy), &translation.text)?;
    translation.report_losses();
    report::result(&format!(
        "wrote {}, with the tool's own defaults spelt out: copy what you need, and compare the two with `polc diff`\n",
        text::visible(&settings.policy)
    ))?;
    Ok(())
}
