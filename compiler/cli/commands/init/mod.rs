mod settings;
mod template;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use polc_runtime::system;
use polc_syntax::text::{self, quote};

use self::settings::Settings;
use self::template::Template;
use super::mcp::survey;
use super::{COULD_NOT, FINE};
use crate::arguments::DEFAULT_POLICY;
use crate::disk::{self, rewriting::Original};
use crate::report::{self, prompt};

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
    pub fn run(self) -> Result<u8, String> {
        if self.mcp { self.survey_server() } else { self.start_from_template() }
    }

    fn start_from_template(&self) -> Result<u8, String> {
        let found = settings::find();
        let policy = Path::new(DEFAULT_POLICY);
        let has_policy = policy.symlink_metadata().is_ok();
        // The hint about --import comes when the policy has been written, so it must work then.
        let only_imports = has_policy && self.import && self.template.is_none();
        if !only_imports {
            let template = match self.template {
                Some(template) => template,
                None if has_policy => return Err(disk::in_the_way(policy)),
                None => Template::asked()?,
            };
            disk::create(policy, template.text())?;
            report::result(&format!("wrote {DEFAULT_POLICY}: read it, make it yours, and run `polc check`\n"))?;
        }
        if self.import && found.is_empty() {
            report::error("there are no settings of another tool here");
        }
        let mut code = FINE;
        for settings in found {
            let names = text::list(settings.files.iter().map(|file| quote(file)), "and");
            if self.import || prompt::agrees(&format!("translate {names} into a policy too?")) {
                if let Err(message) = translate(&settings) {
                    report::error(&message);
                    code = COULD_NOT;
                }
            } else if !prompt::is_possible() {
                report::note(&format!("found {names}; `polc init --import` translates that into a policy too\n"));
            }
        }
        Ok(code)
    }

    fn survey_server(&self) -> Result<u8, String> {
        let list_tools = if self.unconfined { survey::unconfined } else { survey::confined };
        let survey = list_tools(&self.server, self.prefix.as_deref().unwrap_or_default())?;
        if let Some(path) = &self.pins {
            if fs::read(path)
                .is_ok_and(|old| !old.is_empty() && !String::from_utf8_lossy(&old).contains("\"polc_pins\""))
            {
                return Err(system::cannot("write", path)(std::io::Error::other("it holds something other than pins")));
            }
            write_pins(path, &survey.pins.text())?;
        }
        report::result(&survey.policy).map(|_| FINE)
    }
}

fn write_pins(path: &Path, text: &str) -> Result<(), String> {
    match path.canonicalize() {
        Ok(real) if real.is_file() => Original::read(&real)
            .and_then(|file| file.replace(text.as_bytes()))
            .map_err(|reason| format!("cannot write {}: {reason}", quote(&path.to_string_lossy()))),
        _ if path.symlink_metadata().is_err() => disk::create(path, text),
        // A pipe or a device.
        _ => fs::write(path, text).map_err(system::cannot("write", path)),
    }
}

/// The result stands beside the new policy and is not imported by it, since a tool's defaults grant far more.
fn translate(settings: &Settings) -> Result<(), String> {
    let translation = settings.import().translate()?;
    disk::create(Path::new(&settings.policy), &translation.text)?;
    translation.report_losses();
    report::result(&format!(
        "wrote {}, with the tool's own defaults spelt out: copy what you need, and compare the two with `polc diff`\n",
        text::visible(&settings.policy)
    ))
    .map(drop)
}
