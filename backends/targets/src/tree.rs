//! A file tree to resolve paths against. Paths are absolute within the tree.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Directory,
    File,
    /// A device, a socket or a pipe.
    Special,
    /// A symbolic link, with its text.
    Link(String),
}

/// The failure of a [`Tree`]. Each implementation has its own error type, which also words the message.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TreeError(Box<dyn std::error::Error + Send + Sync>);

impl TreeError {
    pub fn new(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(Box::new(error))
    }
}

/// No method follows a link, so the caller resolves every directory above a path before it asks about that path.
/// What cannot be examined is an error, never an absence.
pub trait Tree {
    fn entry(&self, path: &str) -> Result<Option<Entry>, TreeError>;

    /// Sorted by name.
    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, TreeError>;

    /// The text of a regular file, such as `/etc/passwd`.
    fn text(&self, path: &str) -> Result<String, TreeError>;
}
