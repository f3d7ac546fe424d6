//! `polc promote`: reviews the changes in a stage, and applies them to the real files.

use std::path::{Path, PathBuf};

use clap::Args;
use polc_runtime::stage::{Change, Stage};
use polc_runtime::system;
use polc_syntax::text::count;

use super::exit::{FINDINGS, SUCCESS};
use crate::disk::quoted;
use crate::error::Result;
use crate::report::{self, prompt};
use crate::staged::Reviewer;

#[derive(Debug, thiserror::Error)]
#[error("nothing is staged at {}", quoted(.0))]
struct NothingStaged(PathBuf);

/// Show what a run has staged, and apply it to the real files
#[derive(Args)]
#[command(
    after_help = "Exits with 1 if there are changes and none was applied.\n\nExample:\n  polc promote ../stage --yes --skip out/made"
)]
pub struct Promote {
    /// What `polc run --stage` named
    directory: PathBuf,
    /// Apply without asking, unless a change is flagged
    #[arg(long, short)]
    yes: bool,
    /// Apply this change though it is flagged as a secret or a protected path
    #[arg(long, value_name = "PATH")]
    accept: Vec<PathBuf>,
    /// Leave out the changes at and beneath this path
    #[arg(long, value_name = "PATH")]
    skip: Vec<PathBuf>,
    /// Remove the stage, and apply nothing
    #[arg(long, conflicts_with_all = ["yes", "accept", "skip"])]
    discard: bool,
}

/// A path as the stage's changes name it. The links among its directories are resolved, and its last part is kept.
fn real(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path).map_err(system::cannot("find", path))?;
    Ok(match absolute.parent().zip(absolute.file_name()) {
        Some((directory, name)) => polc_runtime::paths::real(directory)?.join(name),
        None => polc_runtime::paths::real(&absolute)?,
    })
}

impl Promote {
    pub fn run(self) -> Result<u8> {
        if self.discard {
            Stage::discard_at(&self.directory)?;
            return Ok(SUCCESS);
        }
        let Some(mut stage) = Stage::open(&self.directory)? else {
            report::result("every change had been applied; removed the rest of the stage\n")?;
            return Ok(SUCCESS);
        };
        let all = stage.changes()?;
        let named = |paths: &[PathBuf]| -> Result<Vec<PathBuf>> {
            let find = |path: &PathBuf| {
                // An interrupted command must work when it is repeated, though some of its paths are applied already.
                let real = Some(real(path)?).filter(|real| {
                    all.iter().any(|change| change.path.starts_with(real)) || stage.was_promoted_within(real)
                });
                real.ok_or_else(|| NothingStaged(path.clone()).into())
            };
            paths.iter().map(find).collect()
        };
        let (skipped, accepted) = (named(&self.skip)?, named(&self.accept)?);
        let changes: Vec<&Change> =
            all.iter().filter(|change| !skipped.iter().any(|path| change.path.starts_with(path))).collect();

        let (reviewer, mut flagged) = (Reviewer::new(&stage, &all)?, Vec::new());
        for change in &changes {
            let review = reviewer.review(change)?;
            report::result(&report::promotion::change(change, &review))?;
            for flag in review.flags {
                if !flag.can_be_accepted() || !accepted.contains(&change.path) {
                    flagged.push((*change, flag));
                }
            }
        }
        if !flagged.is_empty() {
            report::result(&report::promotion::flagged(&flagged))?;
            return Ok(FINDINGS);
        }
        let amount = count(changes.len(), "change");
        if !changes.is_empty() && !self.yes && !prompt::agrees(&format!("apply {amount}?")) {
            report::error("nothing was applied; agree in a terminal, or with --yes");
            return Ok(FINDINGS);
        }
        stage.apply(&changes)?;
        if changes.len() == all.len() {
            stage.remove_applied()?;
            report::result(&format!("applied {amount}\n"))?;
        } else {
            report::result(&format!("applied {amount}; the stage still holds what was skipped, until --discard\n"))?;
        }
        Ok(SUCCESS)
    }
}
