//! The Unix sockets of the host that the command may connect to. Each is granted singly.

use std::collections::BTreeSet;

use polc_core::pattern::path::{self, PathGlob};
use polc_core::policy::{Pattern, Verb};
use polc_core::region::{Field, Point, Region};
use polc_syntax::text::quote;

use super::view::View;
use super::{Files, SOCKETS_SINCE};
use crate::files::links::Explorer;
use crate::job::Job;
use crate::ledger::{Ledger, Subject, Verdict};
use crate::standing::Standing;
use crate::tree::{Entry, Tree};

const MOST_ENTRIES: usize = 1_000_000;

pub fn granted(
    job: &Job,
    view: &View,
    files: &Files,
    abi: u8,
    ledger: &mut Ledger,
) -> Result<BTreeSet<String>, String> {
    let standing = Standing::new(job.policy, job.scope, Verb::Socket);
    let (mut explorer, mut sockets) = (Explorer::new(view), BTreeSet::new());
    let holds =
        |region: &Region, named: &str| region.contains(&Point::default().with_text(Field::Path, path::subject(named)));
    // A restriction on a link is one on what it leads to.
    let mut restricted = vec![Region::any(standing.restrictions.iter().map(|part| part.region.clone()))];
    let restrictions = standing.restrictions.iter().filter(|_| !standing.grants.is_empty());
    for glob in restrictions.flat_map(|part| &part.selector.patterns).flat_map(Pattern::paths) {
        let real = explorer.resolve(glob.base())?.real.filter(|real| real != glob.base());
        restricted.extend(real.map(|real| Region::paths([&glob.moved_to(&real)])));
    }
    let restricted = Region::any(restricted);

    for grant in &standing.grants {
        if abi < SOCKETS_SINCE {
            let reason = format!("below Landlock ABI {SOCKETS_SINCE} no Unix socket can be opened");
            ledger.record(grant.subject, Verb::Socket, Verdict::stricter(reason));
            continue;
        }
        ledger.record(
            grant.subject,
            Verb::Socket,
            Verdict::snapshot("it stands for the sockets that were there at the start"),
        );
        for glob in grant.selector.patterns.iter().flat_map(Pattern::paths) {
            let trail = explorer.resolve(glob.base())?;
            let could_be_planted = trail.links.iter().any(|passed| files.rules.allows(Verb::Write, &passed.link));
            let Some(real) = trail.real.filter(|_| !could_be_planted) else {
                let reason = format!("the symbolic link in {} is not followed", quote(glob.base()));
                ledger.record(grant.subject, Verb::Socket, Verdict::stricter(reason));
                continue;
            };
            for socket in special_files(view, &real, &glob.moved_to(&real))? {
                let named = path::join(glob.base(), &format!(".{}", &socket[path::subject(&real).len()..]));
                let is_polcs_own = files.rules.decide(&socket).restriction(Verb::Read) == Some(Subject::Default);
                let is_restricted = is_polcs_own || holds(&restricted, &named) || holds(&restricted, &socket);
                if holds(&grant.region, &named) && !is_restricted {
                    sockets.insert(socket);
                }
            }
        }
    }
    ledger.absorb(standing.ledger);
    Ok(sockets)
}

/// At and beneath a real path, wherever the pattern can still match. No link is followed.
fn special_files(view: &View, top: &str, glob: &PathGlob) -> Result<Vec<String>, String> {
    let (language, mut found, mut seen) = (glob.language(), Vec::new(), 0);
    let mut pending: Vec<(String, Entry)> = view.entry(top)?.map(|entry| (top.to_owned(), entry)).into_iter().collect();
    while let Some((named, entry)) = pending.pop() {
        seen += 1;
        match entry {
            _ if seen > MOST_ENTRIES => {
                return Err(format!("a `socket` grant reaches more than the limit of {MOST_ENTRIES} files"));
            }
            Entry::Special => found.push(named),
            Entry::Directory
                if language.decided(&language.advance(language.start(), path::subject(&named))) != Some(false) =>
            {
                pending.extend(view.list(&named)?.into_iter().map(|(name, entry)| (path::child(&named, &name), entry)));
            }
            Entry::Directory | Entry::File | Entry::Link(_) => {}
        }
    }
    Ok(found)
}
