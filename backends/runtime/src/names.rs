//! A lossless encoding of file names as text. A plan is made of strings, and a name on disk is any bytes.
//!
//! A byte that is not valid UTF-8 is encoded as one of the last 128 characters of Unicode, which no text needs. If a
//! name holds one of those characters, the character's bytes are encoded in the same way, so no two names share an
//! encoding.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const FIRST: u32 = 0x10_ff00;

fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST)?).ok().filter(|byte| !byte.is_ascii())
}

/// Whether the text encodes as itself.
pub fn is_plain(text: &str) -> bool {
    text.is_ascii() || text.chars().all(|character| byte_of(character).is_none())
}

pub(crate) fn encode_name(name: OsString) -> String {
    let name = match name.into_string() {
        Ok(text) if is_plain(&text) => return text,
        name => name.map_or_else(|name| name, OsString::from),
    };
    let stand_in = |byte: u8| char::from_u32(FIRST + u32::from(byte));
    let mut spelt = String::new();
    for chunk in name.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match byte_of(character) {
                None => spelt.push(character),
                Some(_) => spelt.extend(character.to_string().bytes().filter_map(stand_in)),
            }
        }
        spelt.extend(chunk.invalid().iter().copied().filter_map(stand_in));
    }
    spelt
}

pub fn bytes(spelt: &str) -> Vec<u8> {
    let each = |character: char| byte_of(character).map_or_else(|| character.to_string().into(), |byte| vec![byte]);
    spelt.chars().flat_map(each).collect()
}

pub fn on_disk(spelt: &str) -> Cow<'_, Path> {
    if is_plain(spelt) { Path::new(spelt).into() } else { Cow::Owned(OsString::from_vec(bytes(spelt)).into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_from_its_spelling() {
        let stand_in = encode_name(OsString::from_vec(vec![0xe9]));
        for name in [&b"plain"[..], "café".as_bytes(), b"caf\xe9", b"\xff\x80/\xf4\x8f", stand_in.as_bytes()] {
            assert_eq!(on_disk(&encode_name(OsString::from_vec(name.to_vec()))).as_os_str().as_bytes(), name);
        }
        assert_eq!((encode_name("café".into()), stand_in.chars().count()), ("café".to_owned(), 1));
    }
}
