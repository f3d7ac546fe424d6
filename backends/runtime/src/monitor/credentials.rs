//! Redacts the values of `source command` credentials in processes that live for one event. Such a command may be slow,
//! ask a person or mint a token, so only the first process of a session runs it, and leaves fingerprints of the values
//! for the others. No value is stored.

use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use polc_core::policy::SecretSource;
use serde::{Deserialize, Serialize};

use super::Monitor;
use super::error::MonitorError;
use super::store::Store;
use crate::audit::{COMMAND_TIMEOUT, Fingerprint};

/// The version of the file's format. It is part of the associated data, so a file of another version is written anew.
const VERSION: u32 = 1;
/// A command that fails this soon, as before a login, is run again for the next event.
const QUICK_FAILURE: Duration = Duration::from_secs(5);
/// Any other command that gave no value is run again after this time.
const RETRY_SECONDS: u64 = 300;
const MAX_OLD_VALUES: usize = 16;

/// What is stored for one command.
#[derive(Default, Serialize, Deserialize)]
struct CommandState {
    /// The oldest first.
    fingerprints: Vec<Fingerprint>,
    /// The period in which the command need not be run again, in seconds since the Unix epoch.
    valid: Range<u64>,
}

impl Monitor {
    /// Keeps the credentials with a `source command` out of this process's audit records.
    pub fn redact_command_credentials(&self, session: &str) -> Result<(), MonitorError> {
        let redactor = &self.loaded.redactor;
        let commands = redactor.commands();
        if commands.is_empty() {
            return Ok(());
        }
        // The journal's lock makes the session's other processes wait for the first.
        let journal = self.store.open(session)?;
        let (Store::Directory(_, cipher), Some(path)) = (&self.store, journal.path()) else {
            redactor.run_commands();
            return Ok(());
        };
        let (path, context) = (path.with_extension("fingerprints"), serde_json::json!([VERSION, commands]).to_string());
        let text = fs::read_to_string(&path).unwrap_or_default();
        let mut known: Vec<CommandState> = cipher.decrypt_json(context.as_bytes(), &text).unwrap_or_default();
        known.resize_with(commands.len(), CommandState::default);
        // Without the file, the next process only runs the commands again.
        let save = |known: &Vec<CommandState>| {
            _ = cipher.encrypt_json(context.as_bytes(), known).map(|text| fs::write(&path, text))
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let deadline = Instant::now() + COMMAND_TIMEOUT;
        for (index, command) in commands.iter().enumerate() {
            if known[index].valid.contains(&now) {
                continue;
            }
            // A command that outlasts the hook's timeout must not block every later call too.
            known[index].valid = now..now + RETRY_SECONDS;
            save(&known);
            let (start, CommandState { fingerprints, valid }) = (Instant::now(), &mut known[index]);
            match redactor.run_command(command, deadline) {
                Some(new) => {
                    let credentials = self.loaded.policy().credentials.iter();
                    let own = credentials.filter(|it| it.source.0 == SecretSource::Command && it.source.1 == **command);
                    let lifetime = own.filter_map(|it| it.lifetime_seconds).min().unwrap_or(u64::MAX);
                    valid.end = now.saturating_add(lifetime);
                    fingerprints.retain(|old| !new.contains(old));
                    fingerprints.drain(..fingerprints.len().saturating_sub(MAX_OLD_VALUES));
                    fingerprints.extend(new);
                }
                None if start.elapsed() < QUICK_FAILURE && Instant::now() < deadline => valid.end = now,
                None => {}
            }
            save(&known);
        }
        redactor.recognize(known.into_iter().flat_map(|it| it.fingerprints).collect());
        Ok(())
    }
}
