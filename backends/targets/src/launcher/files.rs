//! File rules as Landlock rules that open paths, and mounts that close paths inside those.

use std::collections::{BTreeMap, BTreeSet};

use polc_lang::pattern::PatternText;
use polc_lang::pattern::path::{self, PathGlob};
use polc_lang::policy::Verb;
use polc_lang::region::Region;
use polc_lang::text::quote;
use serde::{Deserialize, Serialize};

use super::view::{Scratch, View, at_the_start, scratch_of};
use super::{Machine, Shape};
use crate::files::{Found, Layout, Mark, Nesting, Rights, beneath, nearest};
use crate::job::Job;
use crate::landlock::{FsRight, Paths};
use crate::ledger::{Ledger, Subject, Verdict};
use crate::oci::kernel::named_here;
use crate::oci::plan::usual_shape;
use crate::phrase::some_paths;
use crate::standing::Standing;
use crate::tree::{Entry, Tree};

/// What holds at a path, and beneath it until a deeper one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mount {
    Show { writable: bool, executable: bool },
    Hide(Shape),
}

/// Landlock does not govern modes, owners or times, so all that is not granted is read-only as well.
const UNGRANTED: Mount = Mount::Show { writable: false, executable: true };

impl Mount {
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Show { writable: true, .. })
    }

    fn allows(self, verb: Verb) -> bool {
        match (self, verb) {
            (Self::Hide(_), _) => false,
            (Self::Show { writable, .. }, Verb::Write | Verb::Delete) => writable,
            (Self::Show { executable, .. }, Verb::Exec) => executable,
            (Self::Show { .. }, _) => true,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Files {
    /// By real path.
    pub scratches: BTreeMap<String, Scratch>,
    /// The scratch directory that every sandbox has.
    pub shared_memory: String,
    /// Directories of the host that stay in sight within a scratch directory.
    pub carried: Vec<String>,
    /// What is missing, and must be there for a mount.
    pub placeholders: BTreeMap<String, Shape>,
    /// What must keep its name, since a mount would move along with it.
    pub pins: BTreeSet<String>,
    /// The root is among them.
    pub mounts: BTreeMap<String, Mount>,
    /// The mounts without which the command could do more.
    pub masks: Vec<String>,
    /// What Landlock opens at each path.
    pub rules: BTreeMap<String, BTreeSet<FsRight>>,
}

impl Files {
    pub fn mount_at(&self, path: &str) -> Mount {
        nearest(&self.mounts, path).copied().unwrap_or(UNGRANTED)
    }

    fn opens(&self, path: &str, right: FsRight) -> bool {
        path::ancestors(path).any(|above| self.rules.get(above).is_some_and(|rights| rights.contains(&right)))
    }

    /// Of a real path.
    pub fn is_readable(&self, path: &str) -> bool {
        self.opens(path, FsRight::ReadFile) && self.mount_at(path).allows(Verb::Read)
    }

    /// Whether the command could put something else under this name.
    pub fn is_replaceable(&self, path: &str) -> bool {
        path::parent(path).is_some_and(|directory| self.mount_at(directory).is_writable())
    }

    pub fn is_scratch(&self, path: &str) -> bool {
        scratch_of(&self.scratches, &self.carried, path).is_some()
    }
}

struct Planner<'a> {
    job: &'a Job<'a>,
    view: &'a View<'a>,
    layout: &'a Layout<'a>,
    abi: u8,
    files: Files,
}

pub fn plan(
    job: &Job,
    view: &View,
    machine: &Machine,
    ledger: &mut Ledger,
    warnings: &mut Vec<String>,
) -> Result<Files, String> {
    let in_sight = machine.guarded.iter().filter(|(path, _)| !view.is_scratch(path));
    let guarded: Vec<_> = in_sight.map(|(path, rights)| (PathGlob::tree(path), *rights)).collect();
    let layout = Layout::guarded(job, &guarded)?;
    ledger.absorb(layout.ledger(Nesting::Replaces)?);
    let files = Files {
        scratches: view.scratches.clone(),
        shared_memory: view.shared_memory.clone(),
        carried: view.carried.clone(),
        mounts: [("/".to_owned(), UNGRANTED)].into(),
        rules: Paths::beneath_mounts(&layout, view, machine.abi, ledger)?,
        ..Files::default()
    };
    let mut planner = Planner { job, view, layout: &layout, abi: machine.abi, files };
    for (path, mark) in layout.changes() {
        planner.weigh(path, mark)?;
    }
    view.scratches.keys().filter_map(|scratch| path::parent(scratch)).for_each(|above| planner.pin(above));
    let unlisted = planner.hide_unlisted();
    planner.make_room()?;
    planner.account(ledger);
    planner.account_for_processes(ledger);

    warnings.extend(layout.warnings.iter().map(|warning| at_the_start(warning)));
    warnings.extend(planner.warnings());
    warnings.extend(some_paths(unlisted).map(|paths| format!("hidden, since polc cannot look into them: {paths}")));
    Ok(planner.files)
}

impl Planner<'_> {
    /// Parents come first, so each mark is weighed against the mounts above it.
    fn weigh(&mut self, path: &str, mark: &Mark) -> Result<(), String> {
        let (outer, wanted) = (self.files.mount_at(path), self.nearest_mount(path, mark));
        let is_narrowed = !mark.lost().is_empty();
        match (&mark.found, wanted) {
            (Found::Entry(Entry::Link(_)), _) => self.pin(path),
            // A device, a pipe and a socket take writes whatever their mount says.
            (Found::Entry(Entry::Special), _) if matches!(outer, Mount::Show { .. }) => {
                let is_open = |verb, right| !mark.rights.has(verb) && self.files.opens(path, right);
                if is_open(Verb::Read, FsRight::ReadFile) || is_open(Verb::Write, FsRight::WriteFile) {
                    self.mount(path, Mount::Hide(Shape::File), true);
                } else if is_narrowed {
                    self.pin(path);
                }
            }
            (_, Mount::Hide(_)) if matches!(outer, Mount::Hide(_)) => {}
            (Found::Entry(Entry::File), _) if wanted == outer && mark.lost().has(Verb::Delete) => self.pin(path),
            _ if wanted == outer => {}
            (Found::Missing | Found::Unknown, _) if is_narrowed && outer.is_writable() => self.reserve(path, wanted)?,
            (Found::Missing | Found::Unknown, _) => {}
            (Found::Entry(_), _) => self.mount(path, wanted, is_narrowed),
        }
        Ok(())
    }

    /// What takes away all that Landlock opens here and the policy does not, and as little else as a mount can.
    fn nearest_mount(&self, path: &str, mark: &Mark) -> Mount {
        let is_excess = |verb, right| !mark.rights.has(verb) && self.files.opens(path, right);
        if is_excess(Verb::Read, FsRight::ReadFile) {
            let is_directory = mark.found == Found::Entry(Entry::Directory);
            return Mount::Hide(if is_directory { Shape::Directory } else { Shape::File });
        }
        let only_deletes = mark.rights.has(Verb::Delete)
            && !is_excess(Verb::Write, FsRight::WriteFile)
            && self.abi >= FsRight::Truncate.since();
        Mount::Show {
            writable: mark.rights.has(Verb::Write) || only_deletes,
            executable: !is_excess(Verb::Exec, FsRight::Execute),
        }
    }

    fn mount(&mut self, path: &str, mount: Mount, is_mask: bool) {
        path::parent(path).into_iter().for_each(|directory| self.pin(directory));
        self.files.mounts.insert(path.to_owned(), mount);
        self.files.masks.extend(is_mask.then(|| path.to_owned()));
    }

    /// Also pins each directory above that could be renamed.
    fn pin(&mut self, path: &str) {
        for step in path::ancestors(path) {
            let is_loose = self.files.is_replaceable(step) && !self.files.mounts.contains_key(step);
            if is_loose && !self.files.pins.insert(step.to_owned()) {
                break;
            }
        }
    }

    /// Keeps the command from creating a path that is missing.
    fn reserve(&mut self, path: &str, wanted: Mount) -> Result<(), String> {
        let mut missing = Vec::new();
        for above in path::ancestors(path).collect::<Vec<_>>().into_iter().rev().skip(1) {
            match if missing.is_empty() { self.view.entry(above)? } else { None } {
                None => missing.push(above),
                Some(Entry::Directory) => {}
                Some(Entry::File) if above.ends_with("/.git") => {
                    if self.files.mount_at(above).is_writable() {
                        self.mount(above, Mount::Show { writable: false, executable: false }, true);
                    }
                    return Ok(());
                }
                // It could give way to a directory.
                Some(Entry::File | Entry::Special | Entry::Link(_)) => {
                    self.pin(above);
                    return Ok(());
                }
            }
        }
        // direnv would take an empty file for one to ask about, in the place of that of a directory above.
        let is_directory =
            path.ends_with("/.envrc") || beneath(&self.layout.marks, path).any(|(_, mark)| mark.rights != mark.above);
        let shape = match is_directory {
            true => Shape::Directory,
            false if path.ends_with("/.git/commondir") => Shape::File,
            false => usual_shape(path),
        };
        for step in missing {
            self.files.placeholders.insert(step.to_owned(), if step == path { shape } else { Shape::Directory });
        }
        self.mount(path, if let Mount::Hide(_) = wanted { Mount::Hide(shape) } else { wanted }, true);
        Ok(())
    }

    /// The command may own such a directory, and so could open it and find what a pattern restricts.
    fn hide_unlisted(&mut self) -> Vec<String> {
        let mut hidden = Vec::new();
        for directory in self.view.unlisted.take() {
            let is_granted = !self.layout.rights_at(&directory).is_empty();
            if is_granted && self.files.mount_at(&directory).allows(Verb::Read) {
                let is_inside = |path: &str| path::is_within(path, &directory);
                self.files.mounts.retain(|path, _| !is_inside(path));
                self.files.masks.retain(|path| !is_inside(path));
                self.files.pins.retain(|path| !is_inside(path));
                self.files.rules.retain(|path, _| !is_inside(path));
                self.files.placeholders.retain(|path, _| !is_inside(path));
                self.mount(&directory, Mount::Hide(Shape::Directory), true);
                hidden.push(directory);
            }
        }
        hidden
    }

    /// Sees to it that there is something at every path that will be opened.
    fn make_room(&mut self) -> Result<(), String> {
        let files = &mut self.files;
        let hidden: Vec<String> =
            files.rules.keys().filter(|it| !files.mount_at(it).allows(Verb::Read)).cloned().collect();
        hidden.iter().for_each(|path| _ = files.rules.remove(path));
        let used =
            files.mounts.keys().chain(files.rules.keys()).chain(&files.carried).chain(self.view.scratches.keys());
        for used in used {
            if let Some(scratch) = path::parent(used).and_then(|directory| self.view.scratch_of(directory)) {
                files.scratches.entry(scratch.to_owned()).or_default().directories.insert(used.clone());
            }
        }
        for scratch in self.view.scratches.keys() {
            let missing =
                path::ancestors(scratch).filter(|_| !path::parent(scratch).is_some_and(|it| self.view.is_scratch(it)));
            for step in missing {
                match self.view.host.entry(step)? {
                    None => _ = files.placeholders.insert(step.to_owned(), Shape::Directory),
                    Some(Entry::Directory) => break,
                    Some(_) => return Err(format!("{} is no directory, so it cannot hold a scratch one", quote(step))),
                }
            }
        }
        Ok(())
    }

    fn account(&self, ledger: &mut Ledger) {
        let (layout, files) = (self.layout, &self.files);
        let marks = || layout.marks.iter().map(|(path, mark)| (&**path, mark));
        for verb in Verb::FILES {
            let is_refused = |path: &&str| layout.rights_at(path).has(verb) && !files.mount_at(path).allows(verb);
            layout.blame_grants(ledger, verb, files.masks.iter().map(String::as_str).filter(is_refused), |path| {
                Verdict::stricter(format!("{} is masked, which takes this away as well", quote(path)))
            });
            let missing = marks().filter(|(_, mark)| mark.found == Found::Missing && mark.gained().has(verb));
            layout.blame_grants(ledger, verb, missing.map(|(path, _)| path), |path| {
                Verdict::snapshot(format!("{} was missing at the start, so it is left out", quote(path)))
            });
        }
        layout.blame_grants(ledger, Verb::Delete, files.pins.iter().map(String::as_str), |path| {
            Verdict::stricter(format!("{} leads to a restriction, so it cannot be moved or removed", quote(path)))
        });
        let is_unmasked =
            |(path, mark): &(&str, &Mark)| mark.found == Found::Missing && !files.mounts.contains_key(*path);
        for (path, mark) in marks().filter(is_unmasked) {
            let reason = format!("{} was missing at the start, and only something outside can create it", quote(path));
            for (subject, verbs) in &mark.restrictions {
                let verbs = (*verbs & mark.lost()).verbs().filter(|verb| files.mount_at(path).allows(*verb));
                verbs.for_each(|verb| ledger.record(*subject, verb, Verdict::snapshot(&reason)));
            }
        }
    }

    /// What /proc shows of a process comes and goes with it, so it cannot be masked.
    fn account_for_processes(&self, ledger: &mut Ledger) {
        for (verb, right) in [(Verb::Read, FsRight::ReadFile), (Verb::Write, FsRight::WriteFile)] {
            if !self.files.opens("/proc", right) || !self.files.mount_at("/proc").allows(verb) {
                continue;
            }
            let own = PatternText::new("/proc/{[0-9]*,self,thread-self,net,mounts}");
            let open = Region::paths(&PathGlob::parse(&own, &self.job.policy.anchors).unwrap_or_default());
            let standing = Standing::new(self.job.policy, self.job.scope, verb);
            let restricted =
                standing.restrictions.iter().map(|it| (it.subject, named_here(&it.selector.targets).and(&it.region)));
            let excepted = standing
                .grants
                .iter()
                .map(|it| (it.subject, named_here(&it.selector.except).without(&standing.allowed())));
            for (subject, leak) in restricted.chain(excepted).map(|(subject, refused)| (subject, refused.and(&open))) {
                if leak != Region::FALSE && leak.find() != Ok(None) {
                    let reason = "no mask can be put on what /proc shows of the sandbox's own processes";
                    ledger.record(subject, verb, Verdict::gap(reason, Some(leak), &["grant single files of /proc"]));
                }
            }
        }
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let is_own = |(subject, _): &(Subject, Rights)| match subject {
            Subject::Rule(index) => !self.job.sources.file(self.job.policy.rules[*index].origin.span.file).is_std,
            _ => false,
        };
        let own =
            || self.layout.changes().filter(|(_, mark)| !mark.gained().is_empty() && mark.grants.iter().any(is_own));
        let missing = own().filter(|(_, mark)| mark.found == Found::Missing);
        let in_place =
            own().filter(|(_, mark)| mark.found == Found::Entry(Entry::File) && mark.gained().has(Verb::Write));
        let lists = [
            (
                "granted paths do not exist, and grant nothing unless they are made first",
                some_paths(missing.map(|it| it.0)),
            ),
            ("writable only in place, since saving by rename needs the directory", some_paths(in_place.map(|it| it.0))),
        ];
        lists.into_iter().filter_map(|(what, paths)| Some(format!("{what}: {}", paths?)))
    }
}
