//! A `source command` may be slow, ask a person or mint a token, so a process that lives for one event must not run it each
//! time. The first process of a session does, and leaves fingerprints of the values for the others. No value is stored.

use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use polc_lang::policy::SecretSource;
use serde::{Deserialize, Serialize};

use super::Monitor;
use super::store::Store;
use crate::audit::Fingerprint;

/// Of the file's format. It is part of the context of encryption, so a file of another version is written anew.
const VERSION: u32 = 1;
/// A command that fails this soon, as before a login, is run again for the next event.
const QUICK_FAILURE: Duration = Duration::from_secs(5);
/// Any other that gave no value is run again after this time.
const RETRY_SECONDS: u64 = 300;
const MOST_OLD_VALUES: usize = 16;

#[derive(Default, Serialize, Deserialize)]
struct Known {
    /// The oldest first.
    fingerprints: Vec<Fingerprint>,
    /// While the commands need not be run again, in seconds since 1970 began.
    valid: Range<u64>,
}

impl Monitor {
    /// Keeps the credentials with a `source command` out of this process's audit records.
    pub fn redact_command_credentials(&self, session: &str) -> Result<(), String> {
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
        let mut known: Known = cipher.decrypt_json(context.as_bytes(), &text).unwrap_or_default();
        // Without the file, the next process only runs the commands again.
        let save =
            |known: &Known| _ = cipher.encrypt_json(context.as_bytes(), known).map(|text| fs::write(&path, text));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if !known.valid.contains(&now) {
            // A command that outlasts the hook's timeout must not block every later call too.
            known.valid = now..now + RETRY_SECONDS;
            save(&known);
            let start = Instant::now();
            let (fingerprints, has_failed) = redactor.run_commands();
            let credentials = self.loaded.policy().credentials.iter().filter(|it| it.source.0 == SecretSource::Command);
            let seconds = match has_failed {
                true if start.elapsed() < QUICK_FAILURE => 0,
                true => RETRY_SECONDS,
                false => credentials.filter_map(|it| it.lifetime_seconds).min().unwrap_or(u64::MAX),
            };
            known.valid = now..now.saturating_add(seconds);
            known.fingerprints.retain(|old| !fingerprints.contains(old));
            known.fingerprints.drain(..known.fingerprints.len().saturating_sub(MOST_OLD_VALUES));
            known.fingerprints.extend(fingerprints);
            save(&known);
        }
        redactor.recognize(known.fingerprints);
        Ok(())
    }
}
