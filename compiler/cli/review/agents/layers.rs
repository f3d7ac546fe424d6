//! Which of a repository's files a tool merges, and the changes to one that may undo what another says.
//!
//! Each file is compared with its tool's defaults beneath it. That misses a key that repeats a default and so overrides
//! another file, and a rule that has an effect only together with another file's.

use polc_syntax::text::quote;

use super::files::AgentFiles;
use super::overrides::{self, Layer, Tool};
use super::settings::Settings;
use super::table::{self, Kind};
use super::written::{self, Difference};
use crate::disk::DiskError;
use crate::disk::snapshot::{file_name, is_within, parent};

/// Where a file stands among those of its tool.
struct Place {
    tool: Tool,
    /// The directory for whose sessions it holds.
    project: String,
    /// A file of a higher rank overrides.
    rank: (usize, u8),
    /// The agent that a Markdown file of OpenCode defines, unless its front matter names another.
    agent: Option<String>,
}

impl Place {
    fn of(side: &AgentFiles, name: &str) -> Option<Self> {
        let (kind, above) = (*side.kinds.get(name)?, parent(parent(name)));
        let place = |tool, project: &str, rank, agent| {
            Some(Self { tool, project: project.to_owned(), rank: (project.len(), rank), agent })
        };
        let is_in = |directory: &str| file_name(parent(name)).eq_ignore_ascii_case(directory);
        if kind == table::CLAUDE_CODE && is_in(".claude") {
            place(Tool::ClaudeCode, above, u8::from(file_name(name).contains("local")), None)
        } else if kind == table::CLAUDE_CODE && is_in("managed-settings.d") {
            place(Tool::ClaudeCode, above, 3, None)
        } else if kind == table::CLAUDE_CODE && file_name(name).starts_with("managed") {
            place(Tool::ClaudeCode, parent(name), 2, None)
        } else if kind == table::CODEX {
            place(Tool::Codex, above, 0, None)
        } else if kind == table::GEMINI && is_in(".gemini") {
            place(Tool::Gemini, above, 0, None)
        } else if kind == table::GEMINI_POLICY {
            let named = side.gemini_policies.get(name).map(|settings| parent(parent(settings)));
            place(Tool::Gemini, named.unwrap_or(parent(above)), 0, None)
        } else if kind == table::OPENCODE {
            let (project, rank) = if is_in(".opencode") { (above, 2) } else { (parent(name), 0) };
            place(Tool::OpenCode, project, rank + u8::from(name.ends_with(".jsonc")), None)
        } else {
            let (project, inside) = name.rsplit_once(".opencode/").filter(|_| kind == table::PROMPT)?;
            let (directory, agent) = inside.strip_suffix(".md")?.split_once('/')?;
            let is_agent = ["agent", "agents", "mode", "modes"].contains(&directory);
            place(Tool::OpenCode, project.trim_end_matches('/'), 4, Some(agent.to_owned())).filter(|_| is_agent)
        }
    }

    /// Codex and OpenCode also read the files of the directories above a session's.
    fn is_merged_with(&self, other: &Self) -> bool {
        let is_nested = is_within(&self.project, &other.project) || is_within(&other.project, &self.project);
        self.tool == other.tool
            && (self.project == other.project || is_nested && matches!(self.tool, Tool::Codex | Tool::OpenCode))
    }
}

/// The layered files of the new side.
pub struct Layers<'f>(Vec<(&'f String, Place, Settings)>);

impl<'f> Layers<'f> {
    /// Only the files that are merged with one of `changed` are read.
    pub fn around(sides: &'f [AgentFiles; 2], changed: &[(&String, Kind)]) -> Result<Self, DiskError> {
        let places = Vec::from_iter(changed.iter().filter_map(|(name, _)| place_of(sides, name)));
        let mut layers = Vec::new();
        for (name, kind) in &sides[1].kinds {
            let place = Place::of(&sides[1], name).filter(|it| places.iter().any(|other| it.is_merged_with(other)));
            if let Some(place) = place {
                layers.push((name, place, sides[1].settings(name, *kind)?));
            }
        }
        Ok(Self(layers))
    }

    /// What a change to this file may undo in the others: at most one difference for each of them.
    pub fn conflicts(
        &self,
        sides: &[AgentFiles; 2],
        name: &str,
        kind: Kind,
        versions: [&Settings; 2],
    ) -> Vec<Difference> {
        let Some(place) = place_of(sides, name) else { return Vec::new() };
        let own = versions.map(|settings| Layer::new(place.tool, place.agent.as_deref(), kind.keys, settings));
        // A file that is gone was never merged with one that is new, such as itself under another name.
        let have_met = |other: &str| sides[1].contains(name) || sides[0].contains(other);
        let others =
            self.0.iter().filter(|(other, it, _)| *other != name && have_met(other) && it.is_merged_with(&place));
        let conflict = |(other, there, settings): &(&String, Place, Settings)| {
            let layer = Layer::new(there.tool, there.agent.as_deref(), kind.keys, settings);
            let edit = overrides::conflict(&own, &layer, there.rank.cmp(&place.rank))?;
            let (key, other) = (written::key_name(edit.path), quote(other));
            let sentence = format!("{key} is merged with {other}, and together they may allow more than before");
            Some(Difference { sentence, ranges: edit.values.map(|value| value.map(|it| it.range.clone())) })
        };
        others.filter_map(conflict).collect()
    }
}

fn place_of([old, new]: &[AgentFiles; 2], name: &str) -> Option<Place> {
    Place::of(new, name).or_else(|| Place::of(old, name))
}
