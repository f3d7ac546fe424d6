//! The length that a journal must have. The length is kept in a file of its own, so that a truncated journal can be
//! detected. It covers only the entries that some answer depends on, so losing later entries to a power cut is
//! harmless.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// The file is overwritten in place, which needs no free space.
const FILE_BYTES: usize = 96;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    polc_head: u32,
    pub length: u64,
    /// From this offset on, the only needed entries are results without labels of their own.
    pub results_from: u64,
}

fn path_of(journal: &Path) -> PathBuf {
    journal.with_extension("head")
}

impl Head {
    /// The head after a needed entry that ends at `length`.
    pub fn after(earlier: Option<Self>, length: u64, is_plain_result: bool) -> Self {
        let results_from = if is_plain_result { earlier.map_or(0, |head| head.results_from) } else { length };
        Self { polc_head: VERSION, length, results_from }
    }

    /// A journal has no head if nothing has depended on it yet, or if it is of version 1.
    pub fn read(journal: &Path) -> io::Result<Option<Self>> {
        match fs::read(path_of(journal)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(serde_json::from_slice(&bytes?).ok().filter(|head: &Self| head.polc_head == VERSION)),
        }
    }

    pub fn write(&self, journal: &Path) -> io::Result<()> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path_of(journal))?;
        file.write_all_at(format!("{:FILE_BYTES$}\n", serde_json::to_string(self)?).as_bytes(), 0)
    }

    pub fn remove(journal: &Path) {
        _ = fs::remove_file(path_of(journal));
    }

    /// Makes the journal look truncated by one entry. This is the last resort for recording that an event was lost.
    pub(crate) fn overstate(journal: &Path, is_plain_result: bool) -> io::Result<()> {
        Self::after(Self::read(journal)?, fs::metadata(journal)?.len() + 1, is_plain_result).write(journal)
    }
}
