//! Where a grant must stand for a run to do the same to its files again.
//!
//! A sandbox grants only what exists when it starts, and making, replacing or removing a file is a right on its
//! directory. So all that the run made is granted at the nearest directory that was there before, whatever its name.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::Path;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_core::request::Request;
use polc_runtime::paths::existing;
use polc_runtime::watch::{Access, Touch};
use polc_syntax::text::quote;

use super::{Need, Seen, Standard};

const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// Every sandbox has a scratch directory here.
const SHARED_MEMORY: &str = "/dev/shm";

struct Use<'t> {
    touch: &'t Touch,
    path: String,
    /// Whether it met something that the run had not made.
    is_old: bool,
}

struct Places<'a> {
    standard: &'a Standard,
    /// What the run made, or put something else in the place of.
    made: HashSet<String>,
    scratches: Vec<String>,
}

fn text(path: &Path) -> String {
    path::join("/", &path.to_string_lossy())
}

fn verbs(access: &Access) -> &'static [Verb] {
    match access {
        Access::Read | Access::List => &[Verb::Read],
        Access::Write | Access::Create | Access::Arrive(_) => &[Verb::Write],
        Access::Execute => &[Verb::Read, Verb::Exec],
        Access::Remove => &[Verb::Delete],
        Access::Connect => &[Verb::Socket],
        Access::Ensure => &[],
    }
}

/// `temporary` is the directory that TMPDIR names, if the command got that variable.
pub fn add<'t>(
    seen: &mut Seen,
    touches: impl Iterator<Item = &'t Touch>,
    temporary: Option<OsString>,
    standard: &Standard,
) {
    let (mut places, mut uses) = (Places { standard, made: HashSet::new(), scratches: Vec::new() }, Vec::new());
    for touch in touches {
        let path = text(&touch.real);
        places.made.extend(matches!(touch.access, Access::Create | Access::Arrive(_)).then(|| path.clone()));
        uses.push(Use { touch, is_old: places.first_made(&path).is_none(), path });
    }
    let temporary = TEMPORARY.map(OsString::from).into_iter().chain(temporary).filter_map(existing);
    let (private, shared): (BTreeSet<_>, BTreeSet<_>) = temporary.partition(|it| places.can_be_scratch(it, &uses));
    places.scratches = private.into_iter().chain(existing(SHARED_MEMORY)).collect();

    let (mut scratch_verbs, mut reads_processes) = (BTreeMap::<&str, BTreeSet<Verb>>::new(), false);
    let mut granted = BTreeSet::new();
    for Use { touch, path, is_old } in &uses {
        // A sandbox has its terminal, and the sockets that it makes.
        let is_given = path == "/dev/tty" || touch.access == Access::Connect && !is_old;
        for verb in verbs(&touch.access).iter().copied().filter(|_| !is_given) {
            let named = Some(text(&touch.named)).filter(|named| named != path).map(|named| Request::Path(verb, named));
            let request = Request::Path(verb, path.clone());
            if let Some((why, named)) = named.and_then(|named| Some((standard.objection(&named)?, named))) {
                seen.add(named, Need::Barred(why));
            } else if let Some(scratch) = places.scratch_of(path) {
                scratch_verbs.entry(scratch).or_default().insert(verb);
                seen.add(request, Need::Settled);
            } else if verb == Verb::Read && (path == "/proc" || is_numbered(path, "/proc/")) {
                reads_processes = true;
            } else if is_numbered(path, "/proc/") {
                seen.add(request, Need::Barred("its name is another in each run".to_owned()));
            } else if path == "/dev/ptmx" || path::is_within(path, "/dev/pts") {
                let why = "a pseudo-terminal takes all of \"/dev/pts\", which holds your other terminals too";
                seen.add(request, Need::Barred(why.to_owned()));
            } else {
                let need = places.need(verb, path, touch.access == Access::Remove);
                if let Need::Directory(place) = &need
                    && !standard.is_too_wide(verb, place)
                    && standard.objection(&request).is_none()
                {
                    granted.insert(place.clone());
                }
                seen.add(request, need);
            }
        }
        if let Access::Arrive(from) = &touch.access {
            places.add_move(seen, &text(from), path);
        }
    }
    for place in &granted {
        let name = quote(&standard.anchors().abbreviate(place));
        if places.first_made(place).is_some() {
            seen.remarks.push(format!("the run made {name}, which must now exist before each start"));
        } else if shared.contains(place) {
            seen.remarks.push(format!("the machine's own {name} is granted, since the run needs what it found there"));
        }
    }
    for (directory, verbs) in scratch_verbs {
        seen.paragraphs.push(places.scratch_paragraph(directory, verbs.contains(&Verb::Exec)));
    }
    if reads_processes {
        let comment = "# It reads about processes. Under `polc run`, only the sandbox's own are there.";
        seen.paragraphs.push(format!("{comment}\nallow read \"/proc\"\n"));
        let is_covered =
            |request: &Request| matches!(request, Request::Path(Verb::Read, it) if path::is_within(it, "/proc"));
        seen.sights.iter_mut().filter(|sight| is_covered(&sight.request)).for_each(|sight| sight.need = Need::Settled);
    }
}

fn is_numbered(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

impl Places<'_> {
    /// The outermost of the path and its directories that the run made.
    fn first_made<'p>(&self, path: &'p str) -> Option<&'p str> {
        path::ancestors(path).filter(|above| self.made.contains(*above)).last()
    }

    fn need(&self, verb: Verb, path: &str, is_removed: bool) -> Need {
        let Some(directory) = self.first_made(path).or(is_removed.then_some(path)).and_then(path::parent) else {
            return Need::Itself;
        };
        // Where that is too much, a directory that the run has left will do: it is there for the next.
        let beneath = path::ancestors(path).take_while(|step| *step != directory);
        let is_left = |step: &&str| match Path::new(step).symlink_metadata() {
            Ok(found) => found.is_dir() || found.is_file() && verb != Verb::Delete,
            Err(_) => false,
        };
        let narrower = || beneath.filter(is_left).filter(|step| !self.standard.is_too_wide(verb, step)).last();
        let chosen = if self.standard.is_too_wide(verb, directory) { narrower() } else { None };
        Need::Directory(chosen.unwrap_or(directory).to_owned())
    }

    /// Each writable grant is a mount, and a move may give a file no new right. So one grant must hold both ends.
    fn add_move(&self, seen: &mut Seen, from: &str, to: &str) {
        let place = |path: &str| match (self.scratch_of(path), self.need(Verb::Write, path, true)) {
            (Some(scratch), _) => scratch.to_owned(),
            (None, Need::Directory(directory)) => directory,
            (None, _) => path.to_owned(),
        };
        let is_protected = |path: &str| self.standard.objection(&Request::Path(Verb::Write, path.to_owned())).is_some();
        let (start, end) = (place(from), place(to));
        if path::parent(from) == path::parent(to) || start == end || is_protected(from) || is_protected(to) {
            return;
        }
        let shared = path::ancestors(&start).find(|above| path::is_within(&end, above)).unwrap_or("/");
        if [Verb::Read, Verb::Write].iter().all(|verb| self.standard.is_modest(*verb, shared)) {
            for verb in [Verb::Read, Verb::Write] {
                seen.add(Request::Path(verb, shared.to_owned()), Need::Itself);
            }
        } else {
            let [start, end] = [start, end].map(|directory| quote(&self.standard.anchors().abbreviate(&directory)));
            seen.remarks
                .push(format!("moving or linking a file from {start} to {end} will fail, as between two disks"));
        }
    }

    /// The workspace and the home stay in sight within a scratch directory.
    fn kept_in(&self, directory: &str) -> impl Iterator<Item = &String> + Clone {
        let anchors = self.standard.anchors();
        [&anchors.workspace, &anchors.home].into_iter().filter(move |anchor| path::is_within(anchor, directory))
    }

    fn is_hidden_by(&self, directory: &str, path: &str) -> bool {
        path::is_within(path, directory) && !self.kept_in(directory).any(|anchor| path::is_within(path, anchor))
    }

    fn scratch_of(&self, path: &str) -> Option<&str> {
        self.scratches.iter().map(String::as_str).find(|scratch| self.is_hidden_by(scratch, path))
    }

    /// Whether the run made something directly in a directory, and needs nothing that it found there.
    fn can_be_scratch(&self, directory: &str, uses: &[Use]) -> bool {
        let inside = || uses.iter().filter(|it| it.path != directory && self.is_hidden_by(directory, &it.path));
        let is_started = |it: &&Use| {
            matches!(it.touch.access, Access::Create | Access::Ensure)
                && path::parent(&it.path) == Some(directory)
                && self.kept_in(&it.path).next().is_none()
        };
        let started: HashSet<&str> = inside().filter(is_started).map(|it| &*it.path).collect();
        let is_needed = |it: &Use| match it.touch.access {
            Access::Ensure => false,
            Access::Read | Access::Execute | Access::Connect => it.is_old,
            _ => !path::ancestors(&it.path).any(|above| started.contains(above)),
        };
        !started.is_empty()
            && !inside().any(is_needed)
            && !path::is_within(directory, &self.standard.anchors().workspace)
    }

    fn scratch_paragraph(&self, directory: &str, is_executed: bool) -> String {
        let kept = self.kept_in(directory);
        let outermost = kept.clone().filter(|it| !kept.clone().any(|other| other != *it && path::is_within(it, other)));
        let kept: BTreeSet<String> = outermost.map(|anchor| self.standard.pattern(anchor)).collect();
        let except =
            if kept.is_empty() { String::new() } else { format!(" except {}", Vec::from_iter(kept).join(", ")) };
        let (pattern, exec) = (self.standard.pattern(directory), if is_executed { ", exec" } else { "" });
        let setting = match existing(SHARED_MEMORY).as_deref() == Some(directory) {
            true => String::new(),
            false => format!("sandbox {{ scratch {pattern} }}\n"),
        };
        format!(
            "# This starts empty, and what is written there is discarded.\n{setting}allow read, write{exec} {pattern}{except}\n"
        )
    }
}
