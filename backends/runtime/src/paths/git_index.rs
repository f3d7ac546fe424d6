//! Whether git tracks a file, read from its index without running git.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::linked_git_directory;

/// In gitformat-index(5), an entry starts with this many bytes of stat(2).
const STAT_BYTES: usize = 40;
/// SHA-1 and SHA-256. The index does not say which it has.
const HASH_BYTES: [usize; 2] = [20, 32];
const NAME_LENGTH: u16 = 0xfff;
const HAS_MORE_FLAGS: u16 = 0x4000;

/// The names in an index. An index that cannot be parsed has none.
fn names(index: &[u8]) -> HashSet<Vec<u8>> {
    HASH_BYTES.into_iter().find_map(|hash_bytes| parse(index, hash_bytes)).unwrap_or_default()
}

fn parse(index: &[u8], hash_bytes: usize) -> Option<HashSet<Vec<u8>>> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let is_compressed = u32::from_be_bytes(*version) == 4;
    let (mut names, mut name) = (HashSet::new(), Vec::new());
    for _ in 0..u32::from_be_bytes(*count) {
        let (flags, mut tail) = rest.get(STAT_BYTES + hash_bytes..)?.split_first_chunk()?;
        let flags = u16::from_be_bytes(*flags);
        if flags & HAS_MORE_FLAGS != 0 {
            tail = tail.get(2..)?;
        }
        // Version 4 has only what differs from the name before, and no padding.
        let kept = if is_compressed { name.len().checked_sub(take_number(&mut tail)?)? } else { 0 };
        let end = memchr::memchr(0, tail)?;
        name.truncate(kept);
        name.extend(&tail[..end]);
        if name.is_empty() || name.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        names.insert(name.clone());
        let length = rest.len() - tail.len() + end + 1;
        rest = rest.get(if is_compressed { length } else { length.next_multiple_of(8) }..)?;
    }
    Some(names)
}

/// The "offset encoding" of gitformat-pack(5).
fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        number = number.checked_mul(128)? + usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
        number = number.checked_add(1)?;
    }
}

/// The tracked names of each work tree that was asked about, by its top.
#[derive(Default)]
pub(super) struct Indexes(HashMap<PathBuf, HashSet<Vec<u8>>>);

impl Indexes {
    /// Whether git tracks a file. False if that cannot be told.
    pub(crate) fn is_tracked(&mut self, file: &Path) -> bool {
        let is_top = |directory: &&Path| self.0.contains_key(*directory) || directory.join(".git").exists();
        let Some(top) = file.ancestors().skip(1).find(is_top) else { return false };
        let tracked = self.0.entry(top.to_owned()).or_insert_with(|| {
            let index = linked_git_directory(top).unwrap_or_else(|| top.join(".git")).join("index");
            if index.is_file() { names(&fs::read(index).unwrap_or_default()) } else { HashSet::new() }
        });
        file.strip_prefix(top).is_ok_and(|name| tracked.contains(name.as_os_str().as_bytes()))
    }
}
