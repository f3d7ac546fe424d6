//! Unix accounts, and how the `user` setting is resolved to one.

use polc_core::policy::User;
use polc_syntax::text::quote;
use serde::{Deserialize, Serialize};

use crate::links;
use crate::tree::{Entry, Tree, TreeError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
}

pub const NOBODY: Account = Account { uid: 65_534, gid: 65_534 };

/// Why a user cannot be resolved. The message becomes the reason for a gap in the `user` setting.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("a bundle gives its user as numbers, and there is no tree to look this name up in")]
    NoTree,
    #[error("{file} has no {}", quote(name))]
    NotFound { file: &'static str, name: String },
    #[error(transparent)]
    Tree(#[from] TreeError),
}

/// Resolves names with the tree's /etc/passwd and /etc/group.
pub fn look_up(user: &User, tree: Option<&dyn Tree>) -> Result<Account, LookupError> {
    let written = match user {
        User::Ids { uid, gid } => return Ok(Account { uid: *uid, gid: *gid }),
        User::Named(written) => written,
    };
    let tree = tree.ok_or(LookupError::NoTree)?;
    let (name, group) = written.split_once(':').map_or((&**written, None), |(name, group)| (name, Some(group)));
    let id = |file: &'static str, name: &str, column: usize| {
        let table = match links::real(tree, file)? {
            Some((real, Some(Entry::File))) => tree.text(&real)?,
            _ => String::new(),
        };
        let row = table.lines().find(|row| row.split(':').next() == Some(name));
        row.and_then(|row| number(row.split(':').nth(column)?))
            .ok_or_else(|| LookupError::NotFound { file, name: name.to_owned() })
    };
    Ok(Account {
        uid: number(name).map_or_else(|| id("/etc/passwd", name, 2), Ok)?,
        gid: match group {
            Some(group) => number(group).map_or_else(|| id("/etc/group", group, 2), Ok)?,
            None => id("/etc/passwd", name, 3)?,
        },
    })
}

/// Refuses the highest id, which the kernel reads as "unchanged" and which would leave the process root.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}
