//! Readers of the formats that a policy may come in. Each translates its file into statements of the language.

mod claude_code;
mod codex;
mod detection;
pub mod layers;
mod native;
mod openshell;
pub mod overridden;
mod reader;
mod seccomp;
pub mod secrets;
pub mod slips;
mod spelling;
mod srt;
mod toml;
mod tree;
mod yaml;

use polc_core::document::Document;
use polc_syntax::source::FileId;

pub use self::claude_code::answer as claude_code_answer;
pub use self::detection::{detect, is_policy};
use self::layers::{File, Layer};
use self::reader::Reader;
use self::tree::Node;

polc_syntax::words! {
    /// What `--from` names.
    pub enum Format {
        Pol = "pol", Native = "native", OpenShell = "openshell", ClaudeCode = "claude-code", Srt = "srt",
        Codex = "codex", CodexRules = "codex-rules", Seccomp = "seccomp",
    }
}

impl Format {
    /// The tool that merges several such files by rules of its own. Files of other formats just add up.
    pub fn tool(self) -> Option<&'static str> {
        match self {
            Self::Pol | Self::Native | Self::OpenShell | Self::Seccomp => None,
            Self::Codex | Self::CodexRules => Some("Codex"),
            Self::ClaudeCode => Some("Claude Code"),
            Self::Srt => Some("srt"),
        }
    }
}

/// The place of an imported file among others for its tool, where its name tells. `None` if such files just add up.
pub fn precedence(file: &File) -> Option<u8> {
    match file.format {
        Format::ClaudeCode => Some(claude_code::Source::of(file) as u8),
        // srt reads one file, so there is no way of merging two to depart from.
        Format::Srt => None,
        Format::Codex | Format::CodexRules => Some(codex::precedence(file)),
        other => other.tool().map(|_| 0),
    }
}

pub fn read(file: File, id: FileId) -> Document {
    if file.format == Format::Pol { Document::policy(file.text) } else { layers::read(&[&file], 0, id) }
}

/// There is one layer, unless the format has a [`Format::tool`].
fn translate(format: Format, layers: &mut [Layer]) {
    let mut alone = |read: fn(&mut Reader, &Node)| {
        for Layer { file, reader } in layers.iter_mut() {
            if format == Format::Native && detection::is_foreign(&file.place, &file.text) {
                let help = "polc reads the settings of Claude Code, srt and Codex; if this is one of those, say so with --from";
                reader.invalid::<()>(&Node::at(0..0), "this is another program's file, which polc cannot read", help);
                continue;
            }
            let is_json = detection::extension(&file.place).is_some_and(|extension| extension == "json");
            let root =
                if is_json && format == Format::Seccomp { reader.parse_json() } else { reader.parse_yaml(is_json) };
            root.into_iter().for_each(|root| read(reader, &root));
        }
    };
    match format {
        Format::Pol => {}
        Format::Native => alone(native::read),
        Format::OpenShell => alone(openshell::read),
        Format::Codex | Format::CodexRules => codex::read(layers),
        Format::Seccomp => alone(seccomp::read),
        Format::ClaudeCode => claude_code::read(layers),
        Format::Srt => srt::read(layers),
    }
    if let Some(tool) = format.tool() {
        overridden::report(layers, tool);
    }
}
