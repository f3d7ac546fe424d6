//! git's pathspecs, as gitglossary(7) describes them. Matching is an over-approximation: in doubt, a pathspec selects
//! more and excludes less than in git.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use polc_core::eval::shell::UNKNOWN;
use polc_core::pattern::path::join;

use super::real;

const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];
/// git and globset read a pattern with one of these differently.
const DOUBTFUL: [&str; 8] = ["{", "}", "\\", "[!", "[^", "[:", "//", "./"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pathspec {
    /// The pathspec's leading literal components.
    pub base: PathBuf,
    /// What a name beneath the base must match, if the pathspec has more components.
    pattern: Option<String>,
    magic: Magic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Magic {
    is_from_top: bool,
    excludes: bool,
    is_literal: bool,
    /// Whether a wildcard stops at a slash.
    is_glob: bool,
    ignores_case: bool,
    /// Whether there is any other magic, such as `attr`.
    is_unknown: bool,
}

/// A word's magic, and the pattern after it.
fn split_magic(word: &str) -> (Magic, &str) {
    let mut magic = Magic::default();
    let Some(rest) = word.strip_prefix(':') else { return (magic, word) };
    if let Some((names, pattern)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        for name in names.split(',').filter(|name| !name.is_empty()) {
            match name {
                "top" => magic.is_from_top = true,
                "exclude" => magic.excludes = true,
                "literal" => magic.is_literal = true,
                "glob" => magic.is_glob = true,
                "icase" => magic.ignores_case = true,
                _ => magic.is_unknown = true,
            }
        }
        return (magic, pattern);
    }
    let pattern = rest.trim_start_matches(['/', '!', '^']);
    let signs = &rest[..rest.len() - pattern.len()];
    (magic.is_from_top, magic.excludes) = (signs.contains('/'), signs.contains(['!', '^']));
    (magic, pattern.strip_prefix(':').unwrap_or(pattern))
}

pub(crate) fn is_exclusion(word: &str) -> bool {
    split_magic(word).0.excludes
}

/// Whether git takes the word for just the path that it spells.
pub fn is_plain(word: &str) -> bool {
    !word.starts_with(':') && !word.contains(WILDCARDS)
}

impl Pathspec {
    /// Both directories are real paths. `None` if it cannot be told what the pathspec matches.
    pub fn parse(word: &str, directory: &Path, top: &Path) -> Option<Self> {
        let (magic, text) = split_magic(word);
        if magic.is_unknown || word.contains(UNKNOWN) {
            return None;
        }
        let wildcard = if magic.ignores_case { Some(0) } else { text.find(WILDCARDS).filter(|_| !magic.is_literal) };
        let (literal, pattern) = match wildcard {
            Some(at) => text.split_at(text[..at].rfind('/').map_or(0, |slash| slash + 1)),
            // An exclusion that ends with a slash names only a directory.
            None if magic.excludes && (text.ends_with('/') || text.ends_with("/.")) => (text, "**"),
            None => (text, ""),
        };
        let is_doubtful = DOUBTFUL.iter().any(|it| pattern.contains(it))
            // git matches the rest after the literal start, so that `a**` passes slashes too.
            || magic.is_glob && pattern.split('/').any(|part| part != "**" && part.contains("**"))
            || pattern.ends_with(['/', '.'])
            || magic.is_literal && magic.ignores_case;
        // From the top, git takes a name as it is, so that `./a` matches nothing.
        let is_untidy = magic.is_from_top
            && (literal.starts_with('/')
                || ["./", "//"].iter().any(|it| literal.contains(it))
                || literal.ends_with('.'));
        let may_leave_base = pattern.starts_with('/') || pattern.split('/').any(|part| part == "..");
        if is_untidy || may_leave_base || is_doubtful && magic.excludes {
            return None;
        }
        let pattern = if is_doubtful { "" } else { pattern };
        let base = PathBuf::from(join(if magic.is_from_top { top } else { directory }.to_str()?, literal));
        // git follows no link within the work tree, but an absolute name may reach that tree through one.
        let base = if magic.excludes { base } else { real(&base).ok()? };
        let pathspec = Self { base, pattern: (!pattern.is_empty()).then(|| pattern.to_owned()), magic };
        (pattern.is_empty() || pathspec.compile().is_some()).then_some(pathspec)
    }

    pub(crate) fn excludes(&self) -> bool {
        self.magic.excludes
    }

    fn compile(&self) -> Option<GlobMatcher> {
        let mut pattern = self.pattern.clone()?;
        // Without the magic, `**/a` needs a slash as `*/a` does.
        while !self.magic.is_glob && pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        let mut glob = GlobBuilder::new(&pattern);
        glob.literal_separator(self.magic.is_glob).case_insensitive(self.magic.ignores_case);
        Some(glob.build().ok()?.compile_matcher())
    }
}

/// The files that some pathspecs select. With none that selects, that is every file which is not excluded.
pub(crate) struct Selection(Vec<(Pathspec, Option<GlobMatcher>)>);

impl Selection {
    pub fn new(pathspecs: &[Pathspec]) -> Self {
        Self(pathspecs.iter().map(|pathspec| (pathspec.clone(), pathspec.compile())).collect())
    }

    pub(crate) fn has_file(&self, file: &Path) -> bool {
        let matches = |(pathspec, glob): &(Pathspec, Option<GlobMatcher>)| {
            let Ok(name) = file.strip_prefix(&pathspec.base) else { return false };
            let (Some(pattern), Some(glob)) = (&pathspec.pattern, glob) else { return true };
            let is_in_match = || pathspec.magic.ignores_case && name.ancestors().any(|above| glob.is_match(above));
            !name.as_os_str().is_empty()
                && (name.starts_with(pattern) || glob.is_match(name) || !pathspec.excludes() && is_in_match())
        };
        let of_kind = |excludes: bool| self.0.iter().filter(move |(pathspec, _)| pathspec.excludes() == excludes);
        (of_kind(false).next().is_none() || of_kind(false).any(matches)) && !of_kind(true).any(matches)
    }
}
