//! A snapshot of a session at some position of its journal, for a process that lives for one event. A checkpoint is
//! only a cache: if it is missing, damaged or made by another policy or build, the journal is replayed instead.

use std::fs;
use std::path::PathBuf;

use super::cipher::Cipher;
use super::journal::Journal;
use super::policy::RuntimePolicy;
use super::session::Session;
use super::store::Store;
use crate::system;

/// The checkpoint's file, its cipher, and the associated data with which it is encrypted.
fn location<'a>(journal: &Journal<'a>, loaded: &RuntimePolicy) -> Option<(PathBuf, &'a Cipher, String)> {
    let Store::Directory(_, cipher) = journal.store else { return None };
    Some((journal.path()?.with_extension("cache"), cipher, format!("{} {}", loaded.digest, system::build_id()?)))
}

pub fn load(journal: &Journal, loaded: &RuntimePolicy) -> Option<Session> {
    let (path, cipher, context) = location(journal, loaded)?;
    let content = cipher.decrypt(context.as_bytes(), fs::read(path).ok()?)?;
    let (position, clock, frame, tables, state): (_, _, _, &str, _) = postcard::from_bytes(&content).ok()?;
    let history = polc_monitor::Session::resume(loaded.engine.clone(), state);
    Some(Session {
        history,
        tables: serde_json::from_str(tables).ok()?,
        position,
        clock,
        frame,
        ..Session::new(loaded)
    })
}

/// Saves a checkpoint. Afterwards the session keeps the ids of only those calls that lack a result.
pub fn save(journal: &Journal, loaded: &RuntimePolicy, session: &mut Session) -> Option<()> {
    let (path, cipher, context) = location(journal, loaded)?;
    let Session { history, tables, position, clock, frame, .. } = session;
    history.forget_graph();
    tables.ids.forget(|event| history.awaits_result(event));
    let content = (*position, *clock, *frame, serde_json::to_string(tables).ok()?, history.state());
    fs::write(path, cipher.encrypt(context.as_bytes(), postcard::to_stdvec(&content).ok()?).ok()?).ok()
}
