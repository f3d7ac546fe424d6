//! The files that a call of Codex's `apply_patch` touches.

use std::path::Path;

use polc_lang::limits;
use polc_lang::pattern::path::join;
use polc_lang::policy::Verb;
use polc_lang::request::Request;
use polc_lang::value::Value;

use crate::monitor::{Event, exact};
use crate::paths::real;

const HEADERS: [(&str, &[Verb]); 4] = [
    ("*** Add File:", &[Verb::Write]),
    ("*** Update File:", &[Verb::Read, Verb::Write]),
    ("*** Delete File:", &[Verb::Delete]),
    (MOVE, &[Verb::Write]),
];
const MOVE: &str = "*** Move to:";

/// Codex is lenient with blanks, so every line that could be a header is taken for one.
pub fn complete(event: &mut Event) -> Result<(), String> {
    let arguments = event.args.as_deref().map(exact).transpose()?;
    let Some(Value::Text(patch)) = arguments.as_ref().and_then(|arguments| arguments.field("command")) else {
        return Err("the patch must be a string under `command`".to_owned());
    };
    let (mut touched, mut last) = (Vec::new(), None);
    for line in patch.lines().map(str::trim_start) {
        for (header, verbs) in HEADERS {
            let Some(rest) = line.strip_prefix(header) else { continue };
            touched.extend(last.filter(|_| header == MOVE).map(|source| (Verb::Delete, source)));
            let names = [rest.trim(), rest.strip_prefix(' ').unwrap_or(rest).trim_end()];
            touched.extend(verbs.iter().flat_map(|verb| names.map(|name| (*verb, name))));
            last = Some(names[1]);
        }
    }
    touched.dedup();
    if !(1..=limits::PARTS_OF_REQUEST).contains(&touched.len()) {
        return Err(format!("a patch must name a file, and at most {}", limits::PARTS_OF_REQUEST / 2));
    }
    let directory = event.cwd.clone().unwrap_or_default();
    for (verb, name) in touched {
        let reached = real(&Path::new(&directory).join(name))?.to_string_lossy().into_owned();
        event.also.extend([join(&directory, name), reached].map(|path| Request::Path(verb, path).to_string()));
    }
    Ok(())
}
