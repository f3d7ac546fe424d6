//! Whether git tracks a file, read from its index without running git.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::system::small_file;

/// In gitformat-index(5), the name of an entry that has no flags follows its length. Version 4 compresses the names, so
/// they are not found in it.
pub(crate) fn has_entry(index: &[u8], name: &[u8]) -> bool {
    let entry = [&(name.len() as u16).to_be_bytes(), name, b"\0"].concat();
    memchr::memmem::find(index, &entry).is_some()
}

/// False if that cannot be told.
pub(super) fn is_tracked(file: &Path) -> bool {
    let look = || {
        let top = file.ancestors().find(|directory| directory.join(".git").exists())?;
        let link = small_file(top.join(".git").to_str()?).ok();
        let repository = link.as_deref().and_then(|link| link.strip_prefix("gitdir: ")).map_or(".git", str::trim_end);
        let index = Some(top.join(repository).join("index")).filter(|index| index.is_file())?;
        Some(has_entry(&fs::read(index).ok()?, file.strip_prefix(top).ok()?.as_os_str().as_bytes()))
    };
    look() == Some(true)
}
