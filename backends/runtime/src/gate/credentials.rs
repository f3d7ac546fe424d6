//! The secrets that the gate adds to requests, which its clients never see.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;
use polc_lang::pattern::url;
use polc_lang::policy::{Credential, Injection, Policy, Scope, SecretSource, Verb};
use polc_lang::region::Region;
use polc_lang::text::quote;
use serde_json::json;

use super::admission::Admission;
use super::masking::{Masker, RESERVED};
use super::{Gate, meters};
use crate::system::small_file;

pub struct Credentials {
    /// Each with its place in the policy's list.
    secrets: Vec<(usize, String)>,
    pub masker: Masker,
    /// One clock stops while the machine sleeps, and the other can be set back.
    since: (Instant, SystemTime),
}

fn secret(credential: &Credential, policy: &Policy) -> Result<String, String> {
    let (source, name) = &credential.source;
    let text = match source {
        SecretSource::Env => std::env::var(name).map_err(|_| format!("the variable {} is not set", quote(name)))?,
        SecretSource::File => small_file(&policy.anchors.resolve(name)?)?,
        SecretSource::Command => {
            // What it says on stderr could hold the secret.
            let output = Command::new("sh").args(["-c", name]).stdin(Stdio::null()).stderr(Stdio::null()).output();
            let output = output.map_err(|error| format!("cannot start sh: {error}"))?;
            let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success());
            text.ok_or_else(|| format!("its command failed, or printed no text ({})", output.status))?
        }
    };
    match text.trim_start_matches('\u{feff}').trim() {
        secret if secret.is_empty() || secret.contains(char::is_control) => {
            Err("it is not one line of text".to_owned())
        }
        secret => Ok(secret.to_owned()),
    }
}

impl Credentials {
    pub fn read(policy: &Policy, scope: Scope) -> Result<Self, String> {
        let in_scope = policy.credentials.iter().enumerate().filter(|(_, it)| scope.includes(it.block));
        let read = |(place, credential): (usize, &Credential)| {
            let secret = secret(credential, policy);
            secret
                .map(|it| (place, it))
                .map_err(|why| format!("cannot read the credential `{}`: {why}", credential.name))
        };
        let secrets = in_scope.map(read).collect::<Result<Vec<_>, _>>()?;
        let masker = Masker::new(&secrets.iter().map(|(_, secret)| &**secret).collect::<Vec<_>>())?;
        Ok(Self { secrets, masker, since: (Instant::now(), SystemTime::now()) })
    }

    fn has_expired(&self, credential: &Credential) -> bool {
        let age = self.since.0.elapsed().max(self.since.1.elapsed().unwrap_or_default());
        credential.lifetime_seconds.is_some_and(|seconds| age.as_secs() >= seconds)
    }
}

impl Gate {
    pub fn holds_secret(&self, value: &OsStr) -> bool {
        self.credentials.masker.masked(value.as_encoded_bytes()) != value.as_encoded_bytes()
    }

    /// Adds those that are for the request however a server reads its path, in the place of what the client sent.
    pub(super) fn add_credentials(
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
            let has_expired = self.credentials.has_expired(credential);
            self.audit(
                "credential",
                json!({"id": id, "name": credential.name, "expired": has_expired.then_some(true)}),
            )?;
            let (name, value) = match &credential.injection {
                _ if has_expired => continue,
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
