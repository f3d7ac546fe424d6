//! Messages and results that could not be recorded. The journal says so as soon as it can be written. Until then an
//! empty file does, all in its name, since a full disk usually still takes one.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use polc_monitor::Lost;
use polc_syntax::text::Word;

use super::event::{Event, Kind};
use super::head::Head;
use super::recovery::Missing;
use super::salvage::Members;
use super::session::Entry;
use super::store::{StateDirectory, Store};
use super::turn::Turn;
use crate::system::{self, cannot, create_directory, sha256};

const UNKNOWN_KEY: &str = "any";
const LABELLED: &str = "labelled";

polc_syntax::words! {
    /// `Call` is a result whose call may be missing from history too, since the host's own prompt approved it. `Message`
    /// is one whose role is unknown.
    pub enum Subject {
        Result = "result", Call = "call", Message = "message", User = "user", Assistant = "assistant", System = "system",
    }
}

/// What is remembered of a lost event. It holds nothing that could be a secret.
#[derive(Clone, PartialEq)]
pub struct Loss {
    pub subject: Subject,
    /// The SHA-256 of a result's `call`, or of a message's text or id.
    pub key: Option<String>,
    /// Whether it may have had labels that history lacks.
    pub has_labels: bool,
}

/// A message or a result that may turn out to be lost.
pub struct Unrecorded {
    subject: Subject,
    /// What becomes the key of its loss.
    name: Option<String>,
    /// `None` if they could not be read.
    labels: Option<Vec<String>>,
    agent: Option<String>,
}

impl Subject {
    fn of_role(role: Option<&str>) -> Self {
        let roles = [Self::User, Self::Assistant, Self::System];
        roles.into_iter().find(|known| role == Some(known.word())).unwrap_or(Self::Message)
    }
}

impl Unrecorded {
    pub fn of(event: &Event) -> Option<Self> {
        let (subject, name) = match event.kind {
            Kind::Result => (Subject::Result, event.call.clone()),
            Kind::Message => (Subject::of_role(event.role.as_deref()), event.text.clone().or_else(|| event.id.clone())),
            Kind::Call | Kind::Request | Kind::Ticket => return None,
        };
        Some(Self { subject, name, labels: Some(event.labels.clone()), agent: event.agent.clone() })
    }

    /// From a line that is no event. If its `type` says nothing, its other keys may.
    pub fn salvaged(line: &Members) -> Option<Self> {
        let implied =
            [("call", Kind::Result), ("value", Kind::Result), ("role", Kind::Message), ("text", Kind::Message)];
        let implied = || implied.into_iter().find(|(key, _)| line.has(key)).map(|(_, kind)| kind);
        let (subject, name) = match line.get("type").or_else(implied)? {
            Kind::Result => (Subject::Result, line.text("call")),
            Kind::Message => (Subject::of_role(line.text("role").as_deref()), line.text("text").or(line.text("id"))),
            Kind::Call | Kind::Request | Kind::Ticket => return None,
        };
        // A list under an unknown key may be `labels`, misspelt.
        let is_stray_list = |(key, value): (String, &[u8])| {
            value.trim_ascii_start().starts_with(b"[") && !["value", "text", "after", "roles", "also"].contains(&&*key)
        };
        let has_none = line.is_complete && !line.has("labels") && !line.all().any(is_stray_list);
        Some(Self { subject, name, labels: line.get("labels").or(has_none.then(Vec::new)), agent: line.text("agent") })
    }

    /// `has_kept_labels` says whether its labels have entered history without it.
    pub fn loss(&self, has_kept_labels: bool) -> Loss {
        let has_labels = self.labels.as_ref().is_none_or(|labels| !labels.is_empty() && !has_kept_labels);
        Loss { subject: self.subject, key: self.name.as_ref().map(sha256), has_labels }
    }
}

impl Loss {
    fn file_name(&self, session: &str) -> String {
        let (key, labels) =
            (self.key.as_deref().unwrap_or(UNKNOWN_KEY), if self.has_labels { LABELLED } else { "plain" });
        format!("{}.{}.{key}.{labels}", sha256(session), self.subject)
    }

    /// From what follows the session's digest.
    fn parse(name: &str) -> Option<Self> {
        let ["", subject, key, labels] = name.split('.').collect::<Vec<_>>()[..] else { return None };
        let key = (key != UNKNOWN_KEY).then(|| key.to_owned());
        Some(Self { subject: Subject::from_word(subject)?, key, has_labels: labels == LABELLED })
    }
}

/// Says that an event is lost, from when this is dropped or its process dies, unless it is cancelled first.
pub struct LossNote {
    path: PathBuf,
    /// Its lock tells others that the event is still on its way.
    _file: File,
}

impl LossNote {
    pub fn new(directory: &StateDirectory, session: &str, loss: &Loss) -> Option<Self> {
        let path = directory.lost().join(loss.file_name(session));
        let create = || {
            create_directory(&directory.lost(), 0o700).ok()?;
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path).ok()?;
            file.lock_shared().ok().map(|()| file)
        };
        let file = create();
        if file.is_none() {
            let is_plain_result = matches!(loss.subject, Subject::Result | Subject::Call) && !loss.has_labels;
            _ = Head::overstate(&directory.journal(session), is_plain_result);
        }
        Some(Self { _file: file?, path })
    }

    /// For an event that has been recorded.
    pub fn cancel(self) {
        _ = fs::remove_file(&self.path);
    }

    /// For one that has not.
    pub fn keep(self) {
        _ = self.path.parent().map(system::sync);
    }
}

impl Store {
    /// Says whether the loss is now known to every process that keeps sessions here.
    pub(super) fn note(&self, session: &str, loss: &Loss) -> bool {
        let Self::Directory(directory, _) = self else { return false };
        LossNote::new(directory, session, loss).map(LossNote::keep).is_some()
    }

    fn notes(&self, session: &str) -> Result<Vec<(PathBuf, Loss)>, String> {
        let Self::Directory(directory, _) = self else { return Ok(Vec::new()) };
        let (directory, digest, mut notes) = (directory.lost(), sha256(session), Vec::new());
        for name in system::file_names(&directory).map_err(cannot("read", &directory))? {
            if let Some(loss) = name.strip_prefix(&digest).and_then(Loss::parse) {
                notes.push((directory.join(&name), loss));
            }
        }
        notes.retain(|(path, _)| is_abandoned(path));
        Ok(notes)
    }
}

/// Whether a note is still there, and its writer no longer holds it.
fn is_abandoned(note: &Path) -> bool {
    match File::open(note) {
        Ok(file) => !matches!(file.try_lock(), Err(TryLockError::WouldBlock)),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}

impl Turn<'_> {
    /// Records all that is known to be missing. Until that has succeeded, nothing is decided.
    pub(super) fn record_missing(&mut self, missing: Missing) -> Result<(), String> {
        if let Some(losses) = missing.torn {
            for loss in losses {
                self.postpone(loss);
            }
            self.journal.truncate(&self.session.position)?;
        }
        if missing.has_gap {
            self.record_gap("the journal was damaged or cut short")?;
        } else if missing.lacks_results {
            let events = self.session.history.open_calls().into_iter().map(Lost::Result).collect();
            self.commit_lost(events, false)?;
        }
        for (path, loss) in self.journal.store.notes(self.name)? {
            self.record_loss(&loss)?;
            _ = fs::remove_file(path);
        }
        while let Some(place) = self.unsaved.iter().position(|(session, _)| session == self.name) {
            self.record_loss(&self.unsaved[place].1.clone())?;
            self.unsaved.remove(place);
        }
        Ok(())
    }

    /// For events of which nothing is known.
    fn record_gap(&mut self, why: &str) -> Result<(), String> {
        self.commit(Entry::Gap { events: self.events() })?;
        self.session.is_skipping = false;
        let files = self.journal.path().map(|path| system::shell_word(&path.with_extension(""))).unwrap_or_default();
        system::warn(&format!(
            "{why}, so this session's limits and conditions on history deny. \
             To forget its history, stop what uses it and run: rm {files}.*"
        ));
        self.audit("lost", || serde_json::json!({"error": why}))
    }

    /// Whether the journal has the result that a loss names. Its writer may have failed only after recording it.
    fn has_result(&self, loss: &Loss) -> Result<bool, String> {
        let mut is_found = false;
        self.journal.events(|entered| is_found |= loss.key.is_some() && entered.event.call.map(sha256) == loss.key)?;
        Ok(is_found)
    }

    /// The agent may have seen the event all the same. Its labels enter history, and the rest is an error.
    pub(super) fn lose(&mut self, unrecorded: &Unrecorded) {
        let before = self.events();
        if let Some(labels) = unrecorded.labels.clone().filter(|labels| !labels.is_empty()) {
            _ = self.record(Event {
                labels,
                agent: unrecorded.agent.clone(),
                ..Event::message("system", String::new())
            });
        }
        let loss = unrecorded.loss(self.events() > before);
        if self.record_loss(&loss).is_err() {
            self.postpone(loss);
        }
    }

    fn postpone(&mut self, loss: Loss) {
        postpone(self.journal.store, self.unsaved, self.name, loss);
    }

    fn record_loss(&mut self, loss: &Loss) -> Result<(), String> {
        let is_meant = |id: &str| loss.key.as_ref().is_none_or(|key| *key == sha256(id));
        if loss.subject == Subject::Call {
            let waiting = self.session.books.tickets.values().map(|ticket| &ticket.event);
            let made: Vec<Event> = waiting.filter(|call| call.id.as_deref().is_some_and(is_meant)).cloned().collect();
            for call in made {
                self.observe_prompted(call)?;
            }
        }
        let mut events = match loss.subject {
            Subject::Result | Subject::Call => {
                let calls = self.session.history.open_calls().into_iter();
                calls.filter(|call| is_meant(&self.session.books.ids.name(*call))).map(Lost::Result).collect()
            }
            Subject::Message => vec![Lost::Message { role: None, key: loss.key.clone() }],
            role => vec![Lost::Message { role: Some(role.to_string()), key: loss.key.clone() }],
        };
        if events.is_empty() && loss.subject == Subject::Call && !self.has_result(loss)? {
            return self.record_gap("a call was made that could not be recorded");
        }
        // No rule reads a result whose call never went ahead, but its labels count.
        if events.is_empty() && loss.has_labels {
            events.push(Lost::Message { role: Some(Subject::System.to_string()), key: None });
        }
        if events.is_empty() { Ok(()) } else { self.commit_lost(events, loss.has_labels) }
    }

    fn commit_lost(&mut self, events: Vec<Lost>, has_labels: bool) -> Result<(), String> {
        let name = |lost: &Lost| match lost {
            Lost::Result(call) => format!("the result of {}", self.session.books.ids.name(*call)),
            Lost::Message { .. } => "a message".to_owned(),
        };
        let names: Vec<String> = events.iter().map(name).collect();
        self.commit(Entry::Lost { events, has_labels })?;
        // The loss holds whether or not the log can take it.
        _ = self.audit("lost", || serde_json::json!({"lost": names, "error": "it could not be recorded"}));
        Ok(())
    }
}

/// Keeps a loss for the session's next turn: in the store, or else in `unsaved`.
pub fn postpone(store: &Store, unsaved: &mut Vec<(String, Loss)>, session: &str, loss: Loss) {
    if !store.note(session, &loss) {
        unsaved.push((session.to_owned(), loss));
    }
}
