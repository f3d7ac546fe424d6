//! Hands files to the reader of their format.

use polc_core::document::Document;
use polc_syntax::source::FileId;

use crate::format::Format;
use crate::layers::{File, Layer};
use crate::reader::{Reader, Translation};
use crate::tree::Node;
use crate::{claude_code, codex, detection, gemini, native, opencode, openshell, seccomp, srt};

/// The rank of an imported file among the others for its tool, from its path. `None` if such files are not merged.
pub fn precedence(file: &File) -> Option<u8> {
    match file.format {
        Format::ClaudeCode => Some(claude_code::Source::of(file) as u8),
        // srt reads only one file, so it has no merge order to follow.
        Format::Srt => None,
        Format::Codex | Format::CodexRules => Some(codex::precedence(file)),
        Format::OpenCode => Some(opencode::precedence(file)),
        Format::Gemini => gemini::precedence(file),
        other => other.tool().map(|_| 0),
    }
}

/// One translation for each file, with its spans in `id`. The files are all for one [`Format::tool`], lowest precedence
/// first, or there is only one.
///
/// A grant that a denial overrides is left as it is, since finding those takes the solver. To load a policy, call
/// `polc_analysis::overridden::read`, which does both.
pub fn translate(files: &[&File], id: FileId) -> Vec<Translation> {
    let mut layers: Vec<Layer> = files.iter().map(|file| Layer { file, reader: Reader::new(&file.text, id) }).collect();
    match files.first().map(|file| file.format) {
        None => {}
        Some(Format::Pol) => {
            let policy = |file: &&File| Translation { document: Document::policy(file.text.clone()), is_full: false };
            return files.iter().map(policy).collect();
        }
        Some(Format::Native) => read_each(&mut layers, native::read),
        Some(Format::OpenShell) => read_each(&mut layers, openshell::read),
        Some(Format::Seccomp) => read_each(&mut layers, seccomp::read),
        Some(Format::Codex | Format::CodexRules) => codex::read(&mut layers),
        Some(Format::ClaudeCode) => claude_code::read(&mut layers),
        Some(Format::Srt) => srt::read(&mut layers),
        Some(Format::OpenCode) => opencode::read(&mut layers),
        Some(Format::Gemini) => gemini::read(&mut layers),
    }
    layers.into_iter().map(|layer| layer.reader.finish()).collect()
}

/// For the YAML and JSON formats whose files are not merged.
fn read_each(layers: &mut [Layer], read: fn(&mut Reader, &Node)) {
    for Layer { file, reader } in layers {
        if file.format == Format::Native && detection::is_foreign(&file.path, &file.text) {
            let help = "polc reads the settings of Claude Code, srt, Codex, OpenCode and Gemini CLI; if this is one of those, say so with --from";
            reader.invalid::<()>(&Node::at(0..0), "this is another program's file, which polc cannot read", help);
            continue;
        }
        let is_json = detection::extension(&file.path).is_some_and(|extension| extension == "json");
        let root =
            if is_json && file.format == Format::Seccomp { reader.parse_json() } else { reader.parse_yaml(is_json) };
        if let Some(root) = root {
            read(reader, &root);
        }
    }
}
