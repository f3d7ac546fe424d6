//! Finds secrets in text by their well-known shapes.

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::meta::Regex;

/// What stands for a secret.
pub const REDACTED: &str = "[redacted]";

/// Each shape, with a lower-case marker that all its matches contain. Most strings have no marker, and need no pattern
/// compiled. If a pattern has a group, only the group is the secret.
const SHAPES: [(&str, &str); 19] = [
    ("private key", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:[A-Za-z0-9+/=]|(?:[\r\n]|\\+[rn]) *)+)"),
    ("akia", r"AKIA[A-Z0-9]{16}"),
    ("asia", r"ASIA[A-Z0-9]{16}"),
    ("gh", r"gh[pousr]_[A-Za-z0-9]{20,}"),
    ("github_pat_", r"github_pat_[A-Za-z0-9_]{20,}"),
    ("glpat-", r"glpat-[A-Za-z0-9_.-]{16,}"),
    ("sk-", r"(?:^|[^A-Za-z0-9]|\\[nt])(sk-[A-Za-z0-9_-]{20,})"),
    ("k_", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    ("xox", r"xox[a-z]-[A-Za-z0-9-]{10,}"),
    ("hooks.slack.com", r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})"),
    ("aiza", r"AIza[A-Za-z0-9_-]{30,}"),
    ("npm_", r"npm_[A-Za-z0-9]{30,}"),
    ("hf_", r"hf_[A-Za-z0-9]{30,}"),
    ("eyj", r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*)?"),
    ("bearer ", r"(?i-u)bearer +([A-Za-z0-9._~+/=-]{12,})"),
    ("basic ", r"(?i-u)authorization: *basic +([A-Za-z0-9+/=]{8,})"),
    ("@", r"://[^\s/:@]*:([^\s/@]+)@"),
    ("=", r#"(?i-u)(?:password|passwd|secret|token|api_?key|access_key)=\\?["']?([^\s&"'\\;|<>()`$]{6,})"#),
    ("\":", r#"(?i-u)(?:password|passwd|secret|token|api_?key)\\?": *\\?"([^"\\]{6,})"#),
];

/// Where a text has a token, a private key or a password of a well-known shape. The ranges may overlap.
pub fn well_known_tokens(text: &str) -> Vec<Range<usize>> {
    static COMPILED: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];
    let lowered = text.to_ascii_lowercase();
    let mut ranges = Vec::new();
    let mut present = [false; 256];
    for byte in lowered.bytes() {
        present[usize::from(byte)] = true;
    }
    // Most texts lack one of a marker's bytes, which is quicker to check than searching for the marker.
    let has = |sign: &str| sign.bytes().all(|byte| present[usize::from(byte)]) && lowered.contains(sign);
    for ((_, shape), compiled) in SHAPES.iter().zip(&COMPILED).filter(|((sign, _), _)| has(sign)) {
        let compiled = compiled.get_or_init(|| {
            let syntax = regex_automata::util::syntax::Config::new().unicode(false).utf8(false);
            Regex::builder().syntax(syntax).build(shape).expect("the shapes are valid")
        });
        ranges.extend(
            compiled
                .captures_iter(text)
                .filter_map(|found| found.get_group(1).or(found.get_group(0)))
                .map(|span| span.range()),
        );
    }
    ranges
}
