//! Writes the solver's queries for `--emit-smt`.

use std::io::Write;
use std::path::Path;
use std::{fs, io};

use polc_runtime::system;

use super::error::{DiskError, cannot};

/// Runs a job. Given a directory, it writes each query of the job there, in a file that is named after its content.
pub fn record<T>(directory: Option<&Path>, job: impl FnOnce() -> T) -> Result<T, DiskError> {
    let Some(directory) = directory else { return Ok(job()) };
    let failed = cannot("write to", directory);
    fs::create_dir_all(directory).map_err(&failed)?;
    let (result, scripts) = polc_solver::record_queries(job);
    scripts.iter().try_for_each(|script| write(directory, script)).map_err(&failed)?;
    Ok(result)
}

/// Renaming leaves no half of a file, and follows no link that is in its place.
fn write(directory: &Path, script: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(script.as_bytes())?;
    file.persist(directory.join(format!("{:.16}.smt2", system::sha256(script.as_bytes()))))?;
    Ok(())
}
