//! Hosts and ports, and their patterns.

use std::sync::Arc;

use super::PatternError;
use super::glob::{self, PatternText, Token};
use super::{Language, Step, Steps, address};
use crate::ranges::Ranges;

pub const LOCALHOST: &str = "localhost";

#[derive(Clone, Debug)]
pub enum Hosts {
    /// `"**"`: every name and every address.
    Any,
    Localhost,
    Names(Language),
    Addresses(Ranges),
}

pub fn all_ports() -> Ranges {
    Ranges::between(1, 65_535)
}

pub fn parse_port(text: &str) -> Result<u16, PatternError> {
    let port = text.parse().ok().filter(|port| *port != 0 && !text.starts_with('+'));
    port.ok_or_else(|| PatternError::InvalidPort(text.to_owned()))
}

/// `443`, `8000-8100` or `*`.
pub(crate) fn parse_ports(text: &str) -> Result<Ranges, PatternError> {
    if text == "*" {
        return Ok(all_ports());
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ports = Ranges::between(parse_port(first)?.into(), parse_port(last)?.into());
    if ports.is_empty() { Err(PatternError::BackwardsPorts(text.to_owned())) } else { Ok(ports) }
}

/// The host, and the ports after its colon.
pub fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, ports)) if host.ends_with(']') || !host.contains(':') && !ports.contains(']') => {
            (host, Some(ports))
        }
        _ => (text, None),
    }
}

/// A host pattern and its ports, if it names any.
pub fn parse_endpoint(text: &PatternText) -> Result<(Hosts, Option<Ranges>), PatternError> {
    let written = text.to_string();
    if written.contains("://") {
        return Err(PatternError::UrlAsHost);
    }
    let (host, ports) = split_port(&written);
    if ports == Some("*") && text.0.last().is_some_and(|star| star.is_literal) {
        return Err(PatternError::LiteralStarAsPort);
    }
    let hosts = match address::parse_range(host) {
        Some(range) => Hosts::Addresses(range),
        None if host.contains(['/', ':']) => {
            return Err(PatternError::InvalidAddressRange(host.to_owned()));
        }
        None => parse_names(&text.slice(0..host.len()))?,
    };
    Ok((hosts, ports.map(parse_ports).transpose()?))
}

fn parse_names(text: &PatternText) -> Result<Hosts, PatternError> {
    let mut lowered = text.clone();
    for c in lowered.0.iter_mut() {
        c.value.make_ascii_lowercase();
    }
    let alternatives = glob::expand(&lowered, Some('.'))?;
    if alternatives
        .iter()
        .any(|tokens| matches!(tokens[..], [Token::DoubleStar] | [Token::DoubleStar, Token::Char('.')]))
    {
        return Ok(Hosts::Any);
    }
    let names: Vec<Steps> = alternatives.iter().map(|tokens| name_steps(tokens)).collect::<Result<_, _>>()?;
    match (names.contains(&Steps::text(LOCALHOST)), names.len()) {
        (false, _) => Ok(Hosts::Names(Steps::either(names).finish())),
        (true, 1) => Ok(Hosts::Localhost),
        // As one name among others, a restriction on it would leave `127.0.0.1` open.
        (true, _) => Err(PatternError::LocalhostAmongNames),
    }
}

fn name_steps(tokens: &[Token]) -> Result<Steps, PatternError> {
    if let Some(name) = glob::literal(tokens) {
        return Ok(Steps::text(&normal_name(&name)?));
    }
    let labels: Vec<_> = glob::split(tokens.strip_suffix(&[Token::Char('.')]).unwrap_or(tokens), '.').collect();
    let is_digit = |token: &Token| matches!(token, Token::Char('0'..='9'));
    let is_letter = |token: &Token| matches!(token, Token::Char(c) if !c.is_ascii_digit() && *c != '.');
    let ends_in_number = labels.last().and_then(|label| glob::literal(label)).is_some_and(|label| is_number(&label));
    if ends_in_number || tokens.iter().any(is_digit) && !tokens.iter().any(is_letter) {
        return Err(PatternError::WildcardInAddress);
    }
    let mut steps = Steps::default();
    for (index, label) in labels.into_iter().enumerate() {
        steps = steps.then(Steps::text(if index == 0 { "" } else { "." })).then(label_steps(label)?);
    }
    Ok(steps)
}

fn label_steps(label: &[Token]) -> Result<Steps, PatternError> {
    if let Some(text) = glob::literal(label) {
        return Ok(Steps::text(&ascii_name(&text)?));
    }
    if glob::has_inner_double_star(label) {
        return Err(PatternError::DoubleStarInLabel);
    }
    let names_foreign_letters =
        |token: &Token| matches!(token, Token::Class(class) if class.covers(0x80, char::MAX.into()).is_none());
    if label.iter().any(names_foreign_letters) {
        return Err(PatternError::NonAsciiClass);
    }
    let stray = label
        .iter()
        .find_map(|token| if let Token::Char(c) = token { Some(*c).filter(|c| !is_name_character(*c)) } else { None });
    match (label, stray) {
        (_, Some(stray)) => Err(PatternError::InvalidInWildcardLabel(stray)),
        ([Token::DoubleStar], None) => {
            Ok(Steps::of(Step::Class(Arc::new(Ranges::all()))).then(Steps::of(Step::Run(None))))
        }
        (_, None) => Ok(glob::steps(label, Some('.'))),
    }
}

fn is_name_character(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '-' | '_')
}

fn is_number(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_digit()) || label.starts_with("0x")
}

fn ascii_name(name: &str) -> Result<String, PatternError> {
    let ascii = idna::domain_to_ascii(name).map_err(|_| PatternError::InvalidHostName(name.to_owned()))?;
    let ascii = ascii.strip_suffix('.').unwrap_or(&ascii);
    match ascii.chars().find(|c| *c != '.' && !is_name_character(*c)) {
        Some(stray) => Err(PatternError::InvalidInHostName(stray)),
        None if ascii.split('.').any(str::is_empty) => Err(PatternError::EmptyLabel),
        None => Ok(ascii.to_owned()),
    }
}

/// A literal name as it is matched: lower case, in punycode, without a trailing dot.
pub fn normal_name(name: &str) -> Result<String, PatternError> {
    let ascii = ascii_name(name)?;
    // Resolvers read `2130706433` and `0x7f.1` as addresses, which would slip past every rule on a range.
    if ascii.rsplit('.').next().is_some_and(is_number) {
        return Err(PatternError::NumericHostName(name.to_owned()));
    }
    Ok(ascii)
}
