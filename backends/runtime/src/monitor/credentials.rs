//! A `source command` may be slow, ask a person or mint a token, so a process that lives for one event must not run it each
//! time. The first process of a session does, and leaves fingerprints of the values for the others. No value is stored.

use std::fs;

use super::Monitor;
use super::store::Store;
use crate::audit::Fingerprint;

/// Of the file's format. It is part of the context of encryption, so a file of another version is written anew.
const VERSION: u32 = 1;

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
        // Without the file, the next process only runs the commands again.
        let save = |fingerprints: &[Fingerprint]| {
            _ = cipher.encrypt_json(context.as_bytes(), &fingerprints).map(|text| fs::write(&path, text));
        };
        match fs::read_to_string(&path).ok().and_then(|text| cipher.decrypt_json(context.as_bytes(), &text)) {
            Some(fingerprints) => redactor.recognize(fingerprints),
            None => {
                // A command that outlasts the hook's timeout must not block every later call too.
                save(&[]);
                save(&redactor.run_commands());
            }
        }
        Ok(())
    }
}
