//! The secrets that the gate adds to requests, which its clients never see.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;
use polc_core::pattern::url;
use polc_core::policy::{Credential, Injection, Scope, SecretSource, Verb};
use polc_core::region::Region;
use polc_syntax::text::quote;
use serde_json::json;
use tokio::sync::Mutex;

use super::admission::Admission;
use super::masking::{Masker, RESERVED};
use super::{Gate, meters, renewal};
use crate::monitor::Loaded;
use crate::system::small_file;

/// How long a request waits for a credential to be read again.
const RENEWAL: Duration = Duration::from_secs(60);

pub struct Credentials {
    /// Each with its place in the policy's list. Its lock is held while it is read again, so that happens once.
    secrets: Vec<(usize, Mutex<Secret>)>,
    pub masker: Masker,
}

struct Secret {
    value: String,
    /// When it was read. One clock stops while the machine sleeps, and the other can be set back.
    since: (Instant, SystemTime),
}

/// A credential's present value, which the audit log will hide. Its command, if it has one, starts in this directory.
pub(crate) fn read_secret(credential: &Credential, loaded: &Loaded, directory: &Path) -> Result<String, String> {
    let (source, name) = &credential.source;
    let text = match source {
        SecretSource::Env => std::env::var(name).map_err(|_| format!("the variable {} is not set", quote(name)))?,
        SecretSource::File => small_file(&loaded.policy().anchors.resolve(name)?)?,
        SecretSource::Command => {
            // What it says on stderr could hold the secret.
            let mut command = Command::new("sh");
            command.args(["-c", name]).current_dir(directory).stdin(Stdio::null()).stderr(Stdio::null());
            let output = command.output().map_err(|error| format!("cannot start sh: {error}"))?;
            let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success());
            text.ok_or_else(|| format!("its command failed, or printed no text ({})", output.status))?
        }
    };
    loaded.redactor.add(&text);
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

impl Secret {
    fn read(credential: &Credential, loaded: &Loaded, directory: &Path, masker: &Masker) -> Result<Self, String> {
        let since = (Instant::now(), SystemTime::now());
        let value = read_secret(credential, loaded, directory)?;
        if value.is_empty() || value.contains(char::is_control) {
            return Err("it is not one line of text".to_owned());
        }
        masker.add(&credential.name, &value)?;
        Ok(Self { value, since })
    }

    fn has_expired(&self, credential: &Credential) -> bool {
        let age = self.since.0.elapsed().max(self.since.1.elapsed().unwrap_or_default());
        credential.lifetime_seconds.is_some_and(|seconds| age.as_secs() >= seconds)
    }
}

impl Credentials {
    pub fn read(loaded: &Loaded, scope: Scope) -> Result<Self, String> {
        let (mut secrets, masker) = (Vec::new(), Masker::default());
        for (place, credential) in
            loaded.policy().credentials.iter().enumerate().filter(|(_, it)| scope.includes(it.block))
        {
            let secret = Secret::read(credential, loaded, Path::new("."), &masker)
                .map_err(|why| format!("cannot read the credential `{}`: {why}", credential.name))?;
            secrets.push((place, Mutex::new(secret)));
        }
        Ok(Self { secrets, masker })
    }
}

impl Gate {
    pub fn holds_secret(&self, value: &OsStr) -> bool {
        !self.credentials.masker.find(value.as_encoded_bytes()).is_empty()
    }

    /// It knows the credentials of the gate's scope, also once they are read again.
    pub(crate) fn masker(&self) -> Masker {
        self.credentials.masker.clone()
    }

    async fn read_again(&self, place: usize) -> Result<Secret, String> {
        let (loaded, masker, unset) = (self.loaded.clone(), self.masker(), self.options.unset_params.clone());
        let read = tokio::task::spawn_blocking(move || {
            let (policy, credential) = (loaded.policy(), &loaded.policy().credentials[place]);
            let directory = match &credential.source {
                (SecretSource::Env, _) => return Err("a variable cannot be read again; restart polc".to_owned()),
                (SecretSource::File, _) => ".",
                (SecretSource::Command, command) => renewal::safe_directory(command, policy, &unset)?,
            };
            Secret::read(credential, &loaded, Path::new(directory), &masker)
        });
        let read = tokio::time::timeout(RENEWAL, read).await.map_err(|_| "its command takes too long")?;
        read.map_err(|error| error.to_string())?
    }

    /// Adds those that are for the request however a server reads its path, in the place of what the client sent.
    pub(super) async fn add_credentials(
        &self,
        Admission { request, id, .. }: &Admission,
        headers: &mut HeaderMap,
        query: &mut Option<String>,
    ) -> Result<(), String> {
        for (place, secret) in &self.credentials.secrets {
            let credential = &self.loaded.policy().credentials[*place];
            let covered = Region::any(credential.applies_to.iter().map(|it| it.region(Verb::Http).clone()));
            if !covered.contains(&request.point()) || !meters::readings(request).iter().all(|it| covered.contains(it)) {
                continue;
            }
            let mut secret = secret.lock().await;
            let has_expired = secret.has_expired(credential);
            if has_expired {
                let expired = |why| format!("the credential `{}` has expired, and {why}", credential.name);
                *secret = self.read_again(*place).await.map_err(expired)?;
            }
            let record = json!({"id": id, "name": credential.name, "renewed": has_expired.then_some(true)});
            self.audit("credential", record)?;
            let secret = &secret.value;
            let (name, value) = match &credential.injection {
                (Injection::Basic, user) => {
                    (AUTHORIZATION.as_str(), format!("Basic {}", STANDARD.encode(format!("{user}:{secret}"))))
                }
                (Injection::Header, template) => {
                    let (name, value) = template.split_once(':').unwrap_or_default();
                    (name, value.trim().replacen("{}", secret, 1))
                }
                (Injection::Query, name) => {
                    let is_other = |pair: &&str| url::query_pairs(pair).iter().any(|(given, _)| given != name);
                    let own = [name, secret].map(|text| utf8_percent_encode(text, RESERVED).to_string()).join("=");
                    let others = query.iter().flat_map(|query| query.split('&')).filter(is_other);
                    *query = Some(others.chain([&*own]).collect::<Vec<_>>().join("&"));
                    continue;
                }
            };
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) =
                header.ok_or_else(|| format!("the credential `{}` does not fit a header", credential.name))?;
            headers.insert(name, value);
        }
        Ok(())
    }
}
