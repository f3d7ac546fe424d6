//! The interpreter that the kernel starts for a program: that of a `#!` line, or an ELF file's `PT_INTERP`.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

/// The kernel's `BINPRM_BUF_SIZE`.
const HEAD: usize = 256;
/// The size of an `Elf64_Phdr`.
const PROGRAM_HEADER: usize = 56;

fn read(file: &File, offset: u64, most: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; most];
    let length = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(length);
    Some(bytes)
}

/// Little-endian, as both architectures are.
fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

pub fn interpreter(file: &File) -> Option<OsString> {
    let head = read(file, 0, HEAD)?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let line = line.split(|byte| b"\n\0".contains(byte)).next()?;
        let name = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
        return Some(OsString::from_vec(name.into()));
    }
    // `e_phoff` and `e_phnum`, then `p_type` and `p_offset`. The filter lets no 32-bit program make a call.
    head.starts_with(b"\x7fELF").then_some(())?;
    let headers = read(file, number(&head, 32, 8)?, number(&head, 56, 2)? as usize * PROGRAM_HEADER)?;
    let header = headers.chunks_exact(PROGRAM_HEADER).find(|it| number(it, 0, 4) == Some(libc::PT_INTERP.into()))?;
    let name = read(file, number(header, 8, 8)?, libc::PATH_MAX as usize)?;
    Some(OsString::from_vec(name.split(|byte| *byte == 0).next()?.into()))
}
