//! A session as it stood at some position of its journal, for a process that lives for one event. It is only a cache: one
//! that is missing, damaged or made by another policy or program is passed over, and the journal is replayed.

use std::fs;
use std::path::PathBuf;

use super::Loaded;
use super::cipher::Cipher;
use super::journal::Journal;
use super::session::Session;
use super::store::Store;
use crate::system;

/// The file, its cipher, and the context for which it is encrypted.
fn place<'a>(journal: &Journal<'a>, loaded: &Loaded) -> Option<(PathBuf, &'a Cipher, String)> {
    let Store::Directory(_, cipher) = journal.store else { return None };
    Some((journal.path()?.with_extension("cache"), cipher, format!("{} {}", loaded.digest, system::build_id()?)))
}

pub fn load(journal: &Journal, loaded: &Loaded) -> Option<Session> {
    let (path, cipher, context) = place(journal, loaded)?;
    let content = cipher.decrypt(context.as_bytes(), fs::read(path).ok()?)?;
    let (position, clock, frame, books, state): (_, _, _, &str, _) = postcard::from_bytes(&content).ok()?;
    let history = polc_monitor::Session::resume(loaded.engine.clone(), state);
    Some(Session { history, books: serde_json::from_str(books).ok()?, position, clock, frame, ..Session::new(loaded) })
}

/// Afterwards only the calls that lack a result can be named.
pub fn save(journal: &Journal, loaded: &Loaded, session: &mut Session) -> Option<()> {
    let (path, cipher, context) = place(journal, loaded)?;
    let Session { history, books, position, clock, frame, .. } = session;
    history.forget_graph();
    books.ids.forget(|event| history.awaits_result(event));
    let content = (*position, *clock, *frame, serde_json::to_string(books).ok()?, history.state());
    fs::write(path, cipher.encrypt(context.as_bytes(), postcard::to_stdvec(&content).ok()?).ok()?).ok()
}
