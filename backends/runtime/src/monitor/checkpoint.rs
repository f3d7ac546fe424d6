//! A session as it stood at some offset of its journal, for a process that lives for one event. It is only a cache: one
//! that is missing, damaged or made by another policy or program is passed over, and the journal is replayed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use polc_lang::monitor;

use super::Loaded;
use super::session::Session;
use crate::system::sha256;

const EXTENSION: &str = "cache";

fn seal(loaded: &Loaded, content: &[u8]) -> Option<String> {
    let program = std::env::current_exe().and_then(fs::metadata).ok()?;
    let (size, built) = (program.size(), (program.mtime(), program.mtime_nsec()));
    Some(sha256(format!("{} {size} {built:?} {}", loaded.digest, sha256(content))))
}

pub fn load(journal: &Path, loaded: &Loaded) -> Option<Session> {
    let bytes = fs::read(journal.with_extension(EXTENSION)).ok()?;
    let (found, content) = bytes.split_at_checked(64)?;
    if found != seal(loaded, content)?.as_bytes() {
        return None;
    }
    let (offset, books, state): (u64, &str, _) = postcard::from_bytes(content).ok()?;
    let history = monitor::Session::resume(loaded.engine.clone(), state);
    Some(Session { history, books: serde_json::from_str(books).ok()?, offset, ..Session::new(loaded) })
}

/// Afterwards only the calls that lack a result can be named.
pub fn save(journal: &Path, loaded: &Loaded, session: &mut Session) -> Option<()> {
    let Session { history, books, offset, .. } = session;
    history.forget_graph();
    books.ids.forget(|event| history.awaits_result(event));
    let content = postcard::to_stdvec(&(*offset, serde_json::to_string(books).ok()?, history.state())).ok()?;
    fs::write(journal.with_extension(EXTENSION), [seal(loaded, &content)?.as_bytes(), &content].concat()).ok()
}
