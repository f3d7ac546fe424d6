//! Readers of the formats that a policy may come in. Each translates its file into statements of the language.

pub mod layers;
mod native;
mod openshell;
mod reader;
mod yaml;

use polc_lang::document::Document;
use polc_lang::source::FileId;
use polc_lang::text;

use self::layers::{File, Layer};
use self::reader::Reader;
use self::yaml::{Node, Value};

polc_lang::words! {
    /// What `--from` names.
    pub enum Format { Pol = "pol", Native = "native", OpenShell = "openshell" }
}

impl Format {
    /// The tool that merges several such files by rules of its own. Files of other formats just add up.
    pub fn tool(self) -> Option<&'static str> {
        match self {
            Self::Pol | Self::Native | Self::OpenShell => None,
        }
    }
}

/// The format that a file's name and keys tell. `text` has no byte-order mark and no CRLF.
pub fn detect(name: &str, text: &str) -> Format {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    match extension.as_deref() {
        Some("yaml" | "yml" | "json") => yaml::parse(text, FileId::ROOT).map_or(Format::Native, |root| by_keys(&root)),
        _ => Format::Pol,
    }
}

pub fn read(file: File, id: FileId) -> Document {
    if file.format == Format::Pol { Document::policy(file.text) } else { layers::read(&[&file], 0, id) }
}

/// There is one layer, unless the format has a [`Format::tool`].
fn translate(format: Format, layers: &mut [Layer]) {
    let mut alone = |read: fn(&mut Reader, &Node)| {
        for Layer { file, reader } in layers.iter_mut() {
            reader.parse(&file.text).into_iter().for_each(|root| read(reader, &root));
        }
    };
    match format {
        Format::Pol => {}
        Format::Native => alone(native::read),
        Format::OpenShell => alone(openshell::read),
    }
}

/// Whether a YAML or JSON file that nobody named looks like a policy. One that does not parse is judged by how its lines
/// start, so that a broken policy is not passed over.
pub fn is_policy(text: &str) -> bool {
    const TELLING: &[&str] = &[
        "filesystem_policy",
        "network_policies",
        "filesystem",
        "network",
        "tools",
        "commands",
        "syscalls",
        "capabilities",
    ];
    if !TELLING.iter().chain(&["rules"]).any(|key| text.contains(key)) {
        return false;
    }
    let known = |key: &str| {
        let keys = || openshell::KEYS.iter().chain(native::KEYS).copied();
        keys().any(|known| known == key) || text::nearest(key, keys()).is_some()
    };
    let keys: Vec<(String, bool)> = match yaml::parse(text, FileId::ROOT).map(|root| root.value) {
        Ok(Value::Map(entries)) => {
            let is_telling = |key: &str, value: &Node| match value.value {
                Value::Map(_) => TELLING.contains(&key),
                _ => key == "rules" && value.as_text().is_some(),
            };
            entries
                .iter()
                .filter_map(|(key, value)| key.as_text().map(|key| (key.to_owned(), is_telling(key, value))))
                .collect()
        }
        Ok(_) => Vec::new(),
        Err(_) => {
            let top = text
                .lines()
                .filter(|line| line.starts_with(char::is_alphabetic))
                .filter_map(|line| line.split_once(':'));
            top.map(|(key, _)| (key.to_owned(), TELLING.contains(&key))).collect()
        }
    };
    keys.iter().any(|(_, is_telling)| *is_telling) && 2 * keys.iter().filter(|(key, _)| known(key)).count() > keys.len()
}

/// The format that most keys belong to, or nearly do, so that a misspelt key is reported in the right format's terms.
fn by_keys(root: &Node) -> Format {
    let Value::Map(entries) = &root.value else { return Format::Native };
    let keys: Vec<&str> = entries.iter().filter_map(|(key, _)| key.as_text()).collect();
    let votes = |known: &[&str]| {
        keys.iter().filter(|key| known.contains(key) || text::nearest(key, known.iter().copied()).is_some()).count()
    };
    if keys == ["version"] || votes(openshell::KEYS) > votes(native::KEYS) { Format::OpenShell } else { Format::Native }
}
