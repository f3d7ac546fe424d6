//! Takes secrets out of what a server sends. Each byte of one becomes a star, so no length changes.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// So much of a secret's start tells nothing.
const LITTLE: usize = 3;
/// An encoded part that is shorter would be found in other text.
const SHORTEST_PART: usize = 6;

/// A secret as servers commonly repeat it: plain, in a URL or in JSON, and each of those anywhere within base64.
pub fn forms(secret: &str) -> Vec<Vec<u8>> {
    let (escaped, json) = (utf8_percent_encode(secret, RESERVED).to_string(), serde_json::json!(secret).to_string());
    let json = &json[1..json.len() - 1];
    let mut forms =
        vec![secret.to_owned(), escaped.replace("%2F", "/"), escaped, json.replace('/', "\\/"), json.to_owned()];
    for (text, before) in forms.clone().iter().flat_map(|text| (0..3).map(move |before| (text, before))) {
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            // The characters at either end also depend on its neighbours.
            let encoded = engine.encode([&[0; 2][..before], text.as_bytes()].concat());
            let own = encoded.get((before * 8).div_ceil(6)..(before + text.len()) * 8 / 6);
            forms.extend(own.filter(|own| own.len() >= SHORTEST_PART).map(str::to_owned));
        }
    }
    forms.into_iter().map(String::into_bytes).collect()
}

#[derive(Clone, Default)]
pub struct Masker {
    forms: Arc<[Vec<u8>]>,
    /// The end of the stream so far, which could be the start of a secret.
    tail: Vec<u8>,
    /// How much of that has been passed on all the same.
    released: usize,
}

impl Masker {
    pub fn new(mut forms: Vec<Vec<u8>>) -> Self {
        forms.sort();
        forms.dedup();
        Self { forms: forms.into(), ..Self::default() }
    }

    pub fn masked(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = bytes.to_vec();
        for form in self.forms.iter() {
            memmem::find_iter(bytes, form).for_each(|start| masked[start..start + form.len()].fill(b'*'));
        }
        masked
    }

    /// For what has lost its case, as a header's name has.
    pub fn is_in_any_case(&self, lowered: &[u8]) -> bool {
        self.forms
            .iter()
            .any(|form| form.len() <= lowered.len() && memmem::find(lowered, &form.to_ascii_lowercase()).is_some())
    }

    /// What can be passed on, now that this has come.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.tail.extend_from_slice(chunk);
        let mut masked = self.masked(&self.tail);
        let longest = self.forms.iter().map(Vec::len).max().unwrap_or(0);
        let could_start = |start: &usize| self.forms.iter().any(|form| form.starts_with(&masked[*start..]));
        let kept = (masked.len().saturating_sub(longest)..masked.len()).find(could_start).unwrap_or(masked.len());
        self.tail = masked.split_off(kept);
        let released = self.released.min(kept);
        self.released -= released;
        masked.split_off(released)
    }

    pub fn holds_little(&self) -> bool {
        self.tail.len() > self.released && self.tail.len() <= LITTLE
    }

    pub fn holds_nothing(&self) -> bool {
        self.tail.len() == self.released
    }

    /// What is held back. If the rest of a secret follows, that is still masked.
    pub fn release(&mut self) -> Vec<u8> {
        self.tail[std::mem::replace(&mut self.released, self.tail.len())..].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        let secret = "tok/en+0123456789";
        let basic = STANDARD_NO_PAD.encode(format!("user:{secret}"));
        let text = format!("a {secret} b tok%2Fen%2B0123456789 c {basic} d tok/e");
        let whole = Masker::new(forms(secret)).masked(text.as_bytes());
        assert_eq!(
            whole.escape_ascii().to_string().replace('*', ""),
            format!("a  b  c dXNlcjp{} d tok/e", &basic[29..])
        );
        for size in 1..text.len() {
            let mut masker = Masker::new(forms(secret));
            let mut passed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| masker.push(chunk)).collect();
            passed.extend(masker.release());
            assert_eq!(passed, whole, "in pieces of {size}");
        }
    }

    #[test]
    fn the_rest_is_masked_after_a_start_was_released() {
        let mut masker = Masker::new(forms("secret-value"));
        assert_eq!(masker.push(b"a se"), b"a ");
        assert!(masker.holds_little());
        assert_eq!(masker.release(), b"se");
        assert_eq!(masker.push(b"cret-value!"), b"**********!");
    }
}
