//! Finds the field `_method` in a streamed form. Rails, Laravel and others obey that field instead of `POST`.

use std::sync::LazyLock;

use hyper::header::{CONTENT_TYPE, HeaderMap};
use regex_automata::meta::Regex;

use super::headers::header_words;

/// How many of the earlier bytes are kept, so that a match can span two chunks.
const OVERLAP: usize = 256;

/// In `application/x-www-form-urlencoded`. PHP also takes `.` and a blank for `_`.
static URL_ENCODED: LazyLock<Regex> = LazyLock::new(|| {
    let letter = |c: char| format!("(?:{c}|%{:02x}|%{:02x})", c as u8, c.to_ascii_uppercase() as u8);
    let name: String = "method".chars().map(letter).collect();
    compiled(&format!(r"(?i-u)[&;](?:[ +]|%20)*(?:[_.]|%5f|%2e){name}="))
});
static MULTIPART: LazyLock<Regex> =
    LazyLock::new(|| compiled(r#"(?i-u)\ncontent-disposition:[ -~\t]*[; \t]name=["']?[_.]method["'; \t\r\n]"#));

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub(crate) struct MethodField {
    pattern: &'static Regex,
    latest: Vec<u8>,
}

impl MethodField {
    /// `None` unless the request posts a form. Rack takes a body without a content type for a form.
    pub fn of(method: &str, headers: &HeaderMap) -> Option<Self> {
        let types = header_words(headers, CONTENT_TYPE);
        let is = |wanted: &str| types.iter().any(|given| given.starts_with(wanted));
        let pattern = match method.eq_ignore_ascii_case("post") {
            true if is("multipart/") => &*MULTIPART,
            true if is("application/x-www-form-urlencoded") || types.iter().all(String::is_empty) => &*URL_ENCODED,
            _ => return None,
        };
        // The first field has no separator before it.
        Some(Self { pattern, latest: b"&".to_vec() })
    }

    /// Takes the body's next bytes, and says why they may not be sent.
    pub(crate) fn objection(&mut self, bytes: &[u8]) -> Option<String> {
        self.latest.extend_from_slice(bytes);
        let is_found = self.pattern.is_match(&self.latest);
        self.latest.drain(..self.latest.len().saturating_sub(OVERLAP));
        is_found.then(|| "the `_method` of its form could make it another request".to_owned())
    }
}
