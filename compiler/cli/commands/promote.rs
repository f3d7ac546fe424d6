use std::path::{Path, PathBuf};

use clap::Args;
use polc_runtime::stage::{Change, Stage};
use polc_runtime::system;
use polc_syntax::text::{count, quote};

use super::{FINDINGS, FINE};
use crate::report::{self, prompt};
use crate::scanning::{Finding, Scanner};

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

/// As the changes name it: with no link on the way, though it may be one itself.
fn real(path: &Path) -> Result<PathBuf, String> {
    let absolute = std::path::absolute(path).map_err(system::cannot("find", path))?;
    match absolute.parent().zip(absolute.file_name()) {
        Some((directory, name)) => polc_runtime::paths::real(directory).map(|directory| directory.join(name)),
        None => polc_runtime::paths::real(&absolute),
    }
}

impl Promote {
    pub fn run(self) -> Result<u8, String> {
        if self.discard {
            return Stage::discard_at(&self.directory).map(|()| FINE);
        }
        let Some(mut stage) = Stage::open(&self.directory)? else {
            return report::result("every change had been applied; removed the rest of the stage\n").map(|_| FINE);
        };
        let all = stage.changes()?;
        let named = |paths: &[PathBuf]| -> Result<Vec<PathBuf>, String> {
            let find = |path: &PathBuf| {
                // The command that was interrupted must work again, though a part of it is done.
                let real = Some(real(path)?).filter(|real| {
                    all.iter().any(|change| change.path.starts_with(real)) || stage.was_promoted_within(real)
                });
                real.ok_or_else(|| format!("nothing is staged at {}", quote(&path.to_string_lossy())))
            };
            paths.iter().map(find).collect()
        };
        let (skipped, accepted) = (named(&self.skip)?, named(&self.accept)?);
        let changes: Vec<&Change> =
            all.iter().filter(|it| !skipped.iter().any(|path| it.path.starts_with(path))).collect();

        let (scanner, mut flagged) = (Scanner::new(&stage, &all)?, Vec::new());
        for change in &changes {
            let review = scanner.review(change)?;
            report::result(&report::promotion::change(change, &review))?;
            let stands = |finding: &Finding| !finding.can_be_accepted || !accepted.contains(&change.path);
            flagged.extend(review.findings.into_iter().filter(stands).map(|finding| (*change, finding)));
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
        Ok(FINE)
    }
}
