//! Finds a secret in a text without knowing the secret, by Rabin-Karp search: a rolling checksum picks the windows to
//! hash.

use std::num::Wrapping;

use serde::{Deserialize, Serialize};

use crate::system::sha256;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    length: usize,
    checksum: u8,
    digest: String,
}

fn checksum(bytes: &[u8]) -> Wrapping<u8> {
    bytes.iter().copied().map(Wrapping).sum()
}

impl Fingerprint {
    pub(super) fn of(secret: &str) -> Self {
        Self { length: secret.len(), checksum: checksum(secret.as_bytes()).0, digest: sha256(secret) }
    }

    /// The secret, if the text has it.
    pub(super) fn find_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        let bytes = text.as_bytes();
        let mut rolling = checksum(bytes.get(..self.length.checked_sub(1)?)?);
        for (start, window) in bytes.windows(self.length).enumerate() {
            rolling += window[self.length - 1];
            if rolling.0 == self.checksum && sha256(window) == self.digest {
                return text.get(start..start + self.length);
            }
            rolling -= window[0];
        }
        None
    }
}
