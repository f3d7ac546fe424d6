//! Encrypts what sessions keep on disk, with ChaCha20-Poly1305 and a random nonce for each record.
//!
//! An event may hold any secret, in any encoding, and a rule may test any part of its text. So nothing is taken out, and
//! all of it is encrypted.

use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::system::{self, cannot, random};

const VERSION: u32 = 1;
const KEY_BYTES: usize = 32;

pub struct Cipher(Box<LessSafeKey>);

#[derive(Serialize, Deserialize)]
struct KeyFile {
    polc_key: u32,
    key: String,
}

impl Cipher {
    fn new(key: &[u8]) -> Option<Self> {
        UnboundKey::new(&CHACHA20_POLY1305, key).ok().map(|key| Self(Box::new(LessSafeKey::new(key))))
    }

    /// With a key that ends with the process.
    pub fn ephemeral() -> Result<Self, String> {
        Ok(Self::new(&random::<KEY_BYTES>()?).expect("the key has the right length"))
    }

    /// With the key in this file, which is made if it is missing.
    pub fn kept_in(path: &Path, syncs: bool) -> Result<Self, String> {
        let read = || {
            let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
            file.lock()?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            if bytes.is_empty() {
                let key = STANDARD.encode(random::<KEY_BYTES>().map_err(io::Error::other)?);
                bytes = serde_json::to_vec(&KeyFile { polc_key: VERSION, key })?;
                system::append(&file, 0, &bytes, syncs)?;
                // The directories above may be as new as the key. One that cannot be opened is not.
                for directory in std::path::absolute(path)?.ancestors().skip(1).filter(|_| syncs) {
                    _ = system::sync(directory);
                }
            }
            Ok(bytes)
        };
        let bytes = read().map_err(cannot("keep a key in", path))?;
        let key = match serde_json::from_slice(&bytes) {
            Ok(KeyFile { polc_key: VERSION, key }) => STANDARD.decode(key).ok(),
            Ok(KeyFile { polc_key, .. }) => {
                let why = format!("this polc reads version {VERSION} of it, not version {polc_key}");
                return Err(cannot("read", path)(io::Error::other(why)));
            }
            Err(_) => None,
        };
        key.and_then(|key| Self::new(&key)).ok_or_else(|| {
            let path = system::shell_word(path);
            format!(
                "the key of the journals is damaged. To go on without the history of their sessions, run: rm {path}"
            )
        })
    }

    /// The result can be decrypted only with the same `context`.
    pub fn encrypt(&self, context: &[u8], mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
        let nonce = random::<NONCE_LEN>()?;
        let sealed =
            self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut bytes);
        sealed.map_err(|_| "it is too long to encrypt")?;
        bytes.extend(nonce);
        Ok(bytes)
    }

    pub fn decrypt(&self, context: &[u8], mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = bytes.split_off(bytes.len().checked_sub(NONCE_LEN)?);
        let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
        let length = self.0.open_in_place(nonce, Aad::from(context), &mut bytes).ok()?.len();
        bytes.truncate(length);
        Some(bytes)
    }

    /// As Base64, of the value's JSON.
    pub fn encrypt_json(&self, context: &[u8], value: &impl Serialize) -> Result<String, String> {
        let json = serde_json::to_vec(value).expect("polc's own types have only string keys");
        self.encrypt(context, json).map(|bytes| STANDARD.encode(bytes))
    }

    pub fn decrypt_json<T: serde::de::DeserializeOwned>(&self, context: &[u8], text: &str) -> Option<T> {
        serde_json::from_slice(&self.decrypt(context, STANDARD.decode(text).ok()?)?).ok()
    }
}
