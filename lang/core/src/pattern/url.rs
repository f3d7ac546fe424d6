//! URLs, their patterns, and the ways in which a server may read a path.

use std::fmt::Write;

use super::PatternError;
use super::glob::{self, PatternText, Token};
use super::host::{self, Hosts};
use super::{Language, Steps};
use crate::ranges::Ranges;

polc_syntax::words! {
    pub enum Scheme { Https = "https", Http = "http" }
}

impl Scheme {
    pub fn default_port(self) -> u16 {
        match self {
            Self::Https => 443,
            Self::Http => 80,
        }
    }
}

pub(crate) struct UrlPattern {
    pub scheme: Scheme,
    pub hosts: Hosts,
    pub ports: Option<Ranges>,
    pub paths: Option<Language>,
    pub separators: Option<SpeltSeparators>,
}

/// The part of a pattern that spells out a separator which servers read in several ways, such as `%2F`. It also matches
/// the other interpretations of a path that it matches, and of no other path.
#[derive(Clone, Debug)]
pub struct SpeltSeparators {
    pub sent: Language,
    pub readings: Language,
}

/// The scheme, and what follows `://`.
pub fn split_scheme(url: &str) -> Result<(Scheme, &str), PatternError> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    match scheme.to_ascii_lowercase().as_str() {
        "https" | "wss" => Ok((Scheme::Https, rest)),
        "http" | "ws" => Ok((Scheme::Http, rest)),
        _ => Err(PatternError::UnknownScheme),
    }
}

impl UrlPattern {
    pub fn parse(text: &PatternText) -> Result<Self, PatternError> {
        Self::read(text, &[normal_escapes], true)
    }

    /// As a restriction reads it: `%40` in its path also stands for `@`.
    pub(crate) fn parse_widely(text: &PatternText) -> Result<Self, PatternError> {
        Self::read(text, &[normal_escapes, fewest_escapes], false)
    }

    fn read(text: &PatternText, spellings: &[Spelling], permits: bool) -> Result<Self, PatternError> {
        let written = text.to_string();
        let (scheme, rest) = if written == "**" { (Scheme::Https, "**") } else { split_scheme(&written)? };
        let start = written.len() - rest.len();
        // A range in brackets has a slash of its own.
        let bracket = if rest.starts_with('[') { rest.find(']').unwrap_or(0) } else { 0 };
        let path_start = rest[bracket..].find('/').map(|slash| start + bracket + slash);
        let (hosts, ports) = host::parse_endpoint(&text.slice(start..path_start.unwrap_or(written.len())))?;
        let path = path_start.map(|slash| text.slice(slash..written.len()));
        let paths = path.as_ref().map(|path| spelt_paths(path, spellings)).transpose()?;
        let separators = path.and_then(|path| SpeltSeparators::of(&path, permits));
        Ok(Self { scheme, hosts, ports, paths, separators })
    }
}

impl SpeltSeparators {
    /// A restriction matches a request by any one interpretation, so it needs no spelt separators. A literal
    /// restriction gets them all the same, so that it covers the whole of an equal grant.
    fn of(path: &PatternText, permits: bool) -> Option<Self> {
        let written = path.to_string();
        if !written.contains(['%', '\\', '{']) && !written.contains("//") {
            return None;
        }
        let (mut sent, mut readings) = (Vec::new(), Vec::new());
        for tokens in glob::expand(path, Some('/')).ok()? {
            let mut forms = vec![respelt(&tokens, normal_escapes)];
            for rewrite in [decoded_slashes as Spelling, decoded_backslashes, merged_slashes] {
                for form in forms.clone() {
                    let rewritten = respelt(&form, rewrite);
                    forms.extend((!forms.contains(&rewritten)).then_some(rewritten));
                }
            }
            if forms.len() > 1 && (permits || glob::literal(&tokens).is_some()) {
                sent.push(steps(&forms[0]));
                readings.extend(forms[1..].iter().map(|form| steps(form)));
            }
        }
        (!sent.is_empty())
            .then(|| Self { sent: Steps::either(sent).finish(), readings: Steps::either(readings).finish() })
    }
}

fn steps(tokens: &[Token]) -> Steps {
    glob::split(tokens, '/').skip(1).map(|part| glob::part_steps(part, '/')).collect()
}

/// The path of a URL pattern, from its first slash on.
pub fn parse_paths(text: &PatternText) -> Result<Language, PatternError> {
    spelt_paths(text, &[normal_escapes])
}

type Spelling = fn(&str) -> String;

fn spelt_paths(text: &PatternText, spellings: &[Spelling]) -> Result<Language, PatternError> {
    let written = text.to_string();
    if written.split_once('?').is_some_and(|(_, after)| after.contains('=')) || written.contains('#') {
        return Err(PatternError::QueryInUrl);
    }
    let mut alternatives = Vec::new();
    let spelt = |tokens: Vec<Token>| {
        let mut forms: Vec<_> = spellings.iter().map(|spelling| respelt(&tokens, *spelling)).collect();
        forms.dedup();
        forms
    };
    for tokens in glob::expand(text, Some('/'))?.into_iter().flat_map(spelt) {
        let parts: Vec<_> = glob::split(&tokens, '/').skip(1).collect();
        if parts.iter().any(|part| matches!(glob::literal(part).as_deref(), Some("." | ".."))) {
            return Err(PatternError::DotSegment);
        }
        alternatives.push(steps(&tokens));
    }
    Ok(Steps::either(alternatives).finish())
}

fn respelt(tokens: &[Token], spelling: Spelling) -> Vec<Token> {
    let runs = tokens.chunk_by(|a, b| matches!((a, b), (Token::Char(_), Token::Char(_))));
    let normal = |run: &[Token]| match glob::literal(run) {
        Some(text) => spelling(&text).chars().map(Token::Char).collect(),
        None => run.to_vec(),
    };
    runs.flat_map(normal).collect()
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

/// Decodes the escapes that `decodes` picks, spells the others in upper case, and escapes what a URL cannot hold.
fn recode(path: &str, decodes: fn(u8) -> bool) -> String {
    let mut out = String::with_capacity(path.len());
    let mut rest = path.as_bytes();
    while let Some((&first, after)) = rest.split_first() {
        let digit = |index: usize| after.get(index).and_then(|byte| char::from(*byte).to_digit(16));
        let (byte, is_plain, length) = match (first, digit(0), digit(1)) {
            (b'%', Some(high), Some(low)) => ((high * 16 + low) as u8, decodes((high * 16 + low) as u8), 3),
            _ => (first, first.is_ascii_graphic(), 1),
        };
        if is_plain {
            out.push(byte.into());
        } else {
            let _ = write!(out, "%{byte:02X}");
        }
        rest = &rest[length..];
    }
    out
}

fn normal_escapes(path: &str) -> String {
    recode(path, is_unreserved)
}

/// Keeps only the escapes whose character would change how the URL is taken apart.
fn fewest_escapes(path: &str) -> String {
    recode(path, |byte| byte.is_ascii_graphic() && !b"%/\\?#".contains(&byte))
}

/// RFC 3986, section 5.2.4.
fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    let mut segments = path.split('/').skip(1).peekable();
    while let Some(segment) = segments.next() {
        if segment == ".." {
            kept.pop();
        }
        match segment {
            "." | ".." if segments.peek().is_some() => {}
            "." | ".." => kept.push(""),
            name => kept.push(name),
        }
    }
    format!("/{}", kept.join("/"))
}

/// Most paths have nothing that a server could read in a second way.
fn is_unambiguous(path: &str) -> bool {
    let is_plain = |byte: u8| is_unreserved(byte) || byte == b'/';
    path.starts_with('/') && path.bytes().all(is_plain) && !path.contains("//") && !path.contains("/.")
}

/// Whether a stray `%` joins decoded characters into a new escape, as in `%%32%65`. Such a path has no normal form: each
/// program that normalises it on its way takes off one more layer.
pub(crate) fn gains_escapes(path: &str) -> bool {
    path.contains('%') && {
        let once = normal_escapes(path);
        normal_escapes(&once) != once
    }
}

/// The path as it is matched and forwarded.
pub fn normal_path(path: &str) -> String {
    if is_unambiguous(path) {
        return path.to_owned();
    }
    without_dot_segments(&normal_escapes(path))
}

/// Every path that a server might take this one for, the normal form first.
pub fn interpretations(path: &str) -> Vec<String> {
    if is_unambiguous(path) {
        return vec![path.to_owned()];
    }
    let rewrites: [fn(&str) -> String; 7] = [
        climbing_without_parameters,
        decoded_slashes,
        decoded_backslashes,
        without_authority,
        |path| if path.contains("..") { path.replace("%3B", ";") } else { path.to_owned() },
        climbing_without_parameters,
        merged_slashes,
    ];
    // A client sends the normal form, the path as it is, or what the WHATWG URL standard makes of its backslashes.
    let spelt = normal_escapes(path);
    let sent = [without_dot_segments(&spelt), without_dot_segments(&spelt.replace('\\', "/")), spelt];
    let rewritten = |forms: Vec<String>, rewrite: fn(&str) -> String| {
        distinct(forms.iter().cloned().chain(forms.iter().map(|form| rewrite(form))))
    };
    distinct(rewrites.into_iter().fold(sent.into(), rewritten).iter().map(|form| without_dot_segments(form)))
}

/// Whether a path in its normal form has a separator that servers read in several ways.
pub(crate) fn has_ambiguous_separator(path: &str) -> bool {
    path.contains("//") || path.contains(['%', '\\']) && ["%2F", "%5C", "\\"].iter().any(|it| path.contains(it))
}

fn decoded_slashes(path: &str) -> String {
    path.replace("%2F", "/")
}

fn decoded_backslashes(path: &str) -> String {
    path.replace("%5C", "/").replace('\\', "/")
}

fn merged_slashes(path: &str) -> String {
    let mut characters: Vec<char> = path.chars().collect();
    characters.dedup_by(|next, kept| (*kept, *next) == ('/', '/'));
    characters.into_iter().collect()
}

/// A server that resolves the path as a reference, as `new URL(path, base)` does, takes the `a` of `//a/b` for a host.
fn without_authority(path: &str) -> String {
    let Some(rest) = path.strip_prefix("//").map(|rest| rest.trim_start_matches('/')) else { return path.to_owned() };
    rest.find('/').map_or("/", |slash| &rest[slash..]).to_owned()
}

fn without_parameters(path: &str) -> String {
    path.split('/').map(|segment| segment.split(';').next().unwrap_or(segment)).collect::<Vec<_>>().join("/")
}

/// A server that drops `;parameters` goes up at `..;`, and further up after `.;` than one that keeps them.
fn climbing_without_parameters(path: &str) -> String {
    if path.contains("..") { without_parameters(path) } else { path.to_owned() }
}

/// Further interpretations that only restrictions see, since most servers decode `%40` to `@` and some drop
/// `;parameters`. Grants do not need to cover them, or no grant could name such a path.
pub fn aliases(path: &str) -> Vec<String> {
    if is_unambiguous(path) {
        return Vec::new();
    }
    let (decoded, plain) = (fewest_escapes(path), interpretations(path));
    let bare = without_parameters(&decoded);
    distinct(
        interpretations(&decoded).into_iter().chain(interpretations(&bare)).filter(|reading| !plain.contains(reading)),
    )
}

fn distinct(paths: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    paths.filter(|path| seen.insert(path.clone())).collect()
}

/// The names and values of a query, decoded as a form is.
pub fn query_pairs(query: &str) -> Vec<(String, String)> {
    let decode =
        |text: &str| percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}
