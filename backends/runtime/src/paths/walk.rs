//! The files that a search or a copy of a directory reaches.

use std::path::Path;

use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::TypesBuilder;
use ignore::{DirEntry, WalkBuilder};

use super::error::PathError;
use super::pathspecs::{Pathspec, Selection};

const MAX_FILES: usize = 200_000;

/// The default reaches every file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Walk {
    /// Globs as ripgrep reads them: a glob that starts with `!` excludes, and the last glob that matches decides.
    pub globs: Vec<String>,
    /// ripgrep's names for kinds of file.
    pub types: Vec<String>,
    pub max_depth: Option<usize>,
    pub skips_hidden: bool,
    pub skips_ignored: bool,
    pub follows_links: bool,
    /// Whether the walk skips what git ignores, but nothing else that ripgrep would skip.
    pub skips_git_ignored: bool,
    /// Whether the walk skips git's repository and the files that git tracks. The caller must leave the tracked files
    /// out.
    pub skips_tracked: bool,
    pub pathspecs: Vec<Pathspec>,
}

impl Walk {
    /// Claude Code's Grep runs ripgrep. Hidden files count, and ignored ones do only if `glob` names them.
    pub(crate) fn of_grep_tool(glob: Option<&str>) -> Self {
        // A glob that excludes can only make the search smaller, so it is dropped.
        let pieces = glob.into_iter().flat_map(patterns).filter(|piece| !piece.is_empty() && !piece.starts_with('!'));
        Self { globs: pieces.map(str::to_owned).collect(), skips_ignored: true, ..Self::default() }
    }

    fn overrides(&self, start: &Path) -> Result<Override, PathError> {
        let mut overrides = OverrideBuilder::new(start);
        for glob in &self.globs {
            // An invalid glob selects nothing.
            _ = overrides.add(glob);
        }
        Ok(overrides.build()?)
    }

    /// Whether the globs admit a file, which need not exist.
    pub(crate) fn admits(&self, start: &Path, file: &Path) -> bool {
        self.types.is_empty()
            && Selection::new(&self.pathspecs).has_file(file)
            && !self.overrides(start).is_ok_and(|globs| globs.matched(file, false).is_ignore())
    }

    /// The files and directories beneath `root`, but for those that are not `wanted` and all in them. A glob with a
    /// slash starts at `start`.
    pub fn entries(
        &self,
        root: &Path,
        start: &Path,
        wanted: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Result<impl Iterator<Item = Result<DirEntry, PathError>>, PathError> {
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(self.skips_ignored).hidden(self.skips_hidden).overrides(self.overrides(start)?);
        walk.max_depth(self.max_depth).follow_links(self.follows_links);
        if self.skips_git_ignored {
            walk.parents(true).git_ignore(true).git_exclude(true).git_global(true);
        }
        let unsearched = if self.skips_tracked { ".git" } else { ".git/objects" };
        let selection = Selection::new(&self.pathspecs);
        walk.filter_entry(move |entry| {
            let (path, is_directory) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()));
            !path.ends_with(unsearched) && wanted(path) && (is_directory || selection.has_file(path))
        });
        if self.skips_ignored {
            walk.add_custom_ignore_filename(".rgignore");
        }
        if !self.types.is_empty() {
            let mut types = TypesBuilder::new();
            types.add_defaults();
            for name in &self.types {
                types.select(name);
            }
            // A type that is not known here filters nothing.
            if let Ok(types) = types.build() {
                walk.types(types);
            }
        }
        Ok(walk.build().flatten().enumerate().map(|(count, entry)| match count {
            ..MAX_FILES => Ok(entry),
            _ => Err(PathError::TooManyFiles { limit: MAX_FILES }),
        }))
    }
}

/// Whether JavaScript takes a character for white space, which includes the byte-order mark.
pub(crate) fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// The patterns in Grep's `glob`. Grep ends a pattern at a blank, and at a comma outside braces. Its releases differ in
/// the details, so every way of splitting counts.
fn patterns(glob: &str) -> impl Iterator<Item = &str> {
    let outside_braces = |word| {
        let mut depth = 0_usize;
        str::split(word, move |c| {
            depth = (depth + usize::from(c == '{')).saturating_sub((c == '}').into());
            c == ',' && depth == 0
        })
    };
    glob.split(is_blank).flat_map(move |word| word.split(',').chain(outside_braces(word)).chain([word])).chain([glob])
}
