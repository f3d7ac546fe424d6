//! Takes secrets out of text: the values of the policy's credentials, well-known shapes of token, and arguments whose
//! names say that they are secret.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, OnceLock, mpsc};
use std::time::{Duration, Instant};

use polc_core::policy::{Policy, SecretSource};
use polc_core::request::Request;
use polc_core::secrets;
use polc_syntax::text::{quote, shorten};
use polc_syntax::value::Value as PolicyValue;
use serde_json::Value;

use super::fingerprint::Fingerprint;
use crate::system::{detach, locked, small_file, warn};

/// The time for all `source command`s together. A command may wait for a person to unlock something.
pub(crate) const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);
/// How many characters of a request a reason quotes.
pub(crate) const QUOTED_REQUEST: usize = 200;
/// A message may quote only the start of a value, so a prefix of this length is enough to count as a secret.
const PREFIX_BYTES: usize = 12;

const SECRET_NAMES: [&str; 9] =
    ["password", "passwd", "passphrase", "secret", "apikey", "privatekey", "authorization", "cookie", "credential"];

pub struct Redactor {
    sources: Vec<(SecretSource, String)>,
    /// Read lazily, when something is first redacted.
    secrets: OnceLock<Mutex<Vec<String>>>,
    /// Fingerprints of the secrets that another process has read.
    fingerprints: OnceLock<Vec<Fingerprint>>,
}

fn is_secret_name(name: &str) -> bool {
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    name.ends_with("token") || SECRET_NAMES.iter().any(|secret| name.contains(secret))
}

/// A secret as it is, and as it stands in a quoted string.
fn spellings(secret: &str) -> [String; 2] {
    let quoted = quote(secret);
    [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()]
}

fn remember(secrets: &mut Vec<String>, value: &str) {
    let secret = value.trim_start_matches('\u{feff}').trim();
    for spelling in spellings(secret) {
        if secret.len() >= Redactor::SHORTEST_SECRET && !secrets.contains(&spelling) {
            secrets.push(spelling);
        }
    }
}

/// The ranges of these secrets in a text. For a long secret, a prefix counts too.
fn occurrences<'a>(text: &'a str, secrets: &'a [String]) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
    secrets.iter().flat_map(move |secret| {
        text.match_indices(&secret[..secret.ceil_char_boundary(PREFIX_BYTES)]).map(move |(start, _)| {
            let same = text[start..].chars().zip(secret.chars()).take_while(|(found, expected)| found == expected);
            start..start + same.map(|(c, _)| c.len_utf8()).sum::<usize>()
        })
    })
}

fn redact_ranges(text: &str, mut ranges: Vec<std::ops::Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    ranges.sort_by_key(|range| range.start);
    let (mut out, mut done) = (String::new(), 0);
    for range in ranges {
        if range.start >= done {
            out.extend([&text[done..text.floor_char_boundary(range.start).max(done)], Redactor::MARK]);
        }
        done = done.max(text.ceil_char_boundary(range.end));
    }
    Cow::Owned(out + &text[done..])
}

fn each_string(value: &mut Value, change: &mut impl FnMut(&str) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(changed) = change(text) {
                *text = changed;
            }
        }
        Value::Array(items) => {
            for item in items {
                each_string(item, change);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                each_string(field, change);
            }
        }
        _ => {}
    }
}

fn changed(text: Cow<str>) -> Option<String> {
    if let Cow::Owned(text) = text { Some(text) } else { None }
}

fn leaves(value: &PolicyValue, found: &mut Vec<String>) {
    match value {
        PolicyValue::Text(text) => found.push(text.to_string()),
        PolicyValue::List(items) => {
            for item in items.iter() {
                leaves(item, found);
            }
        }
        PolicyValue::Object(fields) => {
            for field in fields.values() {
                leaves(field, found);
            }
        }
        other => found.push(other.to_string()),
    }
}

/// The value with the fields under secret names redacted. The removed values are added to `found`.
fn without_named(value: &PolicyValue, found: &mut Vec<String>) -> PolicyValue {
    match value {
        PolicyValue::List(items) => PolicyValue::List(items.iter().map(|item| without_named(item, found)).collect()),
        PolicyValue::Object(fields) => {
            let field = |(name, value): (&String, &PolicyValue)| match value {
                PolicyValue::Text(_) | PolicyValue::List(_) | PolicyValue::Object(_) | PolicyValue::Number(_)
                    if is_secret_name(name) =>
                {
                    leaves(value, found);
                    (name.clone(), PolicyValue::text(Redactor::MARK))
                }
                _ => (name.clone(), without_named(value, found)),
            };
            PolicyValue::Object(std::sync::Arc::new(fields.iter().map(field).collect()))
        }
        _ => value.clone(),
    }
}

impl Redactor {
    /// The text that replaces a secret.
    pub const MARK: &str = secrets::REDACTED;
    /// In bytes. A shorter value would also match ordinary text.
    pub(crate) const SHORTEST_SECRET: usize = 4;

    pub fn new(policy: &Policy) -> Self {
        let sources = policy.credentials.iter().map(|credential| match &credential.source {
            (SecretSource::File, path) => (SecretSource::File, policy.anchors.resolve(path).unwrap_or_default()),
            source => source.clone(),
        });
        Self { sources: sources.collect(), secrets: OnceLock::new(), fingerprints: OnceLock::new() }
    }

    fn secrets(&self) -> MutexGuard<'_, Vec<String>> {
        locked(self.secrets.get_or_init(|| {
            let mut secrets = Vec::new();
            for value in self.values() {
                remember(&mut secrets, &value);
            }
            Mutex::new(secrets)
        }))
    }

    fn values(&self) -> impl Iterator<Item = String> {
        self.sources.iter().filter_map(|(source, name)| match source {
            SecretSource::Env => std::env::var(name).ok(),
            SecretSource::File => small_file(name).ok(),
            SecretSource::Command => None,
        })
    }

    /// Adds what the credentials' files hold now, since a secret may be replaced at any time.
    pub(crate) fn refresh(&self) {
        for value in self.values() {
            self.add(&value);
        }
    }

    /// Adds a value that a credential's source has given to the secrets.
    pub fn add(&self, value: &str) {
        remember(&mut self.secrets(), value);
    }

    /// Each `source command`.
    pub(crate) fn commands(&self) -> Vec<&str> {
        self.sources.iter().filter(|(source, _)| *source == SecretSource::Command).map(|(_, text)| &**text).collect()
    }

    /// Adds the credentials with a `source command`, for a process that does not run those commands otherwise.
    pub fn run_commands(&self) {
        let deadline = Instant::now() + COMMAND_TIMEOUT;
        for text in self.commands() {
            self.run_command(text, deadline);
        }
    }

    /// Runs a `source command`, and returns the fingerprints of its value. `None` if it fails or outlasts the deadline.
    pub(crate) fn run_command(&self, text: &str, deadline: Instant) -> Option<Vec<Fingerprint>> {
        // The command's stderr could hold the secret.
        let (mut command, (sender, receiver)) = (Command::new("sh"), mpsc::channel());
        command.args(["-c", text]).stdin(Stdio::null()).stderr(Stdio::null());
        _ = detach(move || _ = sender.send(command.output()));
        match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Ok(output)) if output.status.success() => {
                let (value, mut forms) = (String::from_utf8_lossy(&output.stdout), Vec::new());
                self.add(&value);
                remember(&mut forms, &value);
                Some(forms.iter().map(|form| Fingerprint::of(form)).collect())
            }
            _ => {
                warn("a credential's `source command` failed or took too long, so its value cannot be redacted");
                None
            }
        }
    }

    /// Also redacts the secrets with these fingerprints. Only the first call has an effect.
    pub(crate) fn recognize(&self, fingerprints: Vec<Fingerprint>) {
        _ = self.fingerprints.set(fingerprints);
    }

    /// Whether a variable is the source of a credential, or holds a copy of one.
    pub(crate) fn is_credential(&self, name: &OsStr, value: &OsStr) -> bool {
        self.sources.iter().any(|(source, named)| *source == SecretSource::Env && name == &**named)
            || self.secrets().iter().any(|secret| value.to_string_lossy().contains(secret))
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        redact_ranges(text, self.find(text))
    }

    /// Where the secrets in a text are.
    pub fn find(&self, text: &str) -> Vec<std::ops::Range<usize>> {
        occurrences(text, &self.secrets()).chain(secrets::well_known_tokens(text)).collect()
    }

    /// The value with every string in it redacted.
    pub(crate) fn scrubbed(&self, mut value: Value) -> Value {
        // A fingerprint finds only a whole secret. Once that is known, a string that quotes its start is redacted too.
        for fingerprint in self.fingerprints.get().into_iter().flatten() {
            each_string(&mut value, &mut |text| {
                self.add(fingerprint.find_in(text)?);
                None
            });
        }
        each_string(&mut value, &mut |text| changed(self.text(text)));
        value
    }

    /// A request as text, without the arguments whose names are secret.
    pub(crate) fn request(&self, request: &Request) -> String {
        match request {
            Request::Call(tool, arguments) => {
                Request::Call(tool.clone(), without_named(arguments, &mut Vec::new())).to_string()
            }
            other => other.to_string(),
        }
    }

    /// Redacts the values of the arguments with secret names from the fields of a record that may quote them.
    pub(crate) fn scrub_arguments(&self, request: &Request, value: &mut Value) {
        const MAX_NAMED: usize = 64;
        let (Request::Call(_, arguments), mut found) = (request, Vec::new()) else { return };
        without_named(arguments, &mut found);
        let long = found.iter().filter(|secret| secret.len() >= Redactor::SHORTEST_SECRET);
        let secrets: Vec<String> = long.take(MAX_NAMED).flat_map(|secret| spellings(secret)).collect();
        if let Some(Value::String(reason)) = value.get_mut("reason").filter(|_| !found.is_empty()) {
            let [whole, redacted] =
                [request.to_string(), self.request(request)].map(|text| shorten(&text, QUOTED_REQUEST));
            *reason = reason.replace(&whole, &redacted);
        }
        // Only these fields are redacted. Otherwise an agent could blank any word of the record, by passing it as a
        // password.
        for quoting in ["reason", "error", "rules", "also", "does", "permanent"] {
            if let Some(field) = value.get_mut(quoting) {
                each_string(field, &mut |text| changed(redact_ranges(text, occurrences(text, &secrets).collect())));
            }
        }
    }
}
