//! Compares `landlock.json`, as the kernel applies it, with the policy.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::{address, host, path};
use polc_core::policy::{Effect, Pattern, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region};
use polc_core::request::Request;
use polc_syntax::text::{self, Word, quote};
use polc_targets::coverage::Status;
use polc_targets::files::Rights;
use polc_targets::landlock::FsRight::{self, *};
use polc_targets::landlock::{self, Config, NetRight, Scoped};
use polc_targets::subject::Subject;

use crate::checker::Checker;
use crate::coverage_check::check_assumptions;
use crate::error::VerifyError;
use crate::files::{self, FileAccess, FileKind, Mechanism, PathRights, TreeView};
use crate::gap::Gap;
use crate::monitor;
use crate::path_map::nearest;
use crate::report::FindingKind;
use crate::static_rules::{Clause, numbers_in};

const MODIFY: [FsRight; 3] = [WriteFile, Truncate, IoctlDev];
const MAKE: [FsRight; 5] = [MakeReg, MakeDir, MakeSym, MakeFifo, MakeSock];
const REMOVE: [FsRight; 2] = [RemoveFile, RemoveDir];

/// The rights at each path with a rule, those of the rules above it included.
struct Ruleset {
    held: BTreeMap<String, BTreeSet<FsRight>>,
    abi: u8,
}

impl Ruleset {
    /// With `needs_all`, a verb counts only if all of its operations are allowed; otherwise one is enough.
    fn rights_at(&self, path: &str, kind: FileKind, needs_all: bool) -> PathRights {
        let has = |path: Option<&str>, rights: &[FsRight]| {
            let held = path.and_then(|path| nearest(&self.held, path));
            let mut each =
                rights.iter().filter(|it| it.since() <= self.abi).map(|it| held.is_some_and(|all| all.contains(it)));
            if needs_all { each.all(|is_held| is_held) } else { each.any(|is_held| is_held) }
        };
        let (here, above) = (|rights: &[_]| has(Some(path), rights), |rights: &[_]| has(path::parent(path), rights));
        let moves = !needs_all || here(&[Refer]);
        let makes = here(&MAKE) && moves;
        let writes = if needs_all { here(&MODIFY) && makes } else { here(&MODIFY) || makes };
        let runs = here(&[Execute]) && (!needs_all || here(&[ReadFile]));
        let (replaces, deletes) = (!needs_all && above(&MAKE), above(&REMOVE) || needs_all && path == "/");
        let reads = here(if kind == FileKind::Missing && needs_all { &[ReadFile] } else { &[ReadFile, ReadDir] });
        let beneath = [reads, writes, here(&REMOVE) && moves, runs];
        let (itself, beneath) = match kind {
            FileKind::Unknown | FileKind::Missing => ([reads, writes || replaces, deletes, runs], beneath),
            FileKind::Directory => ([here(&[ReadDir]), makes || replaces, deletes, needs_all], beneath),
            FileKind::File => ([here(&[ReadFile]), here(&MODIFY) || replaces, deletes, runs], [false; 4]),
            FileKind::Link | FileKind::Nowhere => ([false, replaces, deletes, false], [false; 4]),
        };
        let verbs = |held: [bool; 4]| Verb::FILES.into_iter().zip(held).filter(|it| it.1).map(|it| it.0).collect();
        PathRights { itself: verbs(itself), beneath: verbs(beneath) }
    }
}

impl FileAccess for Ruleset {
    const MECHANISM: Mechanism = Mechanism::Additive;

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.held.keys().map(String::as_str)
    }

    fn possibly(&self, path: &str, kind: FileKind) -> PathRights {
        self.rights_at(path, kind, false)
    }

    fn surely(&self, path: &str, kind: FileKind) -> PathRights {
        self.rights_at(path, kind, true)
    }

    /// The kernel does not ask what a rename within one directory gains.
    fn renames_in(&self, directory: &str) -> bool {
        let held = |rights: &[FsRight]| {
            nearest(&self.held, directory).is_some_and(|all| rights.iter().any(|it| all.contains(it)))
        };
        held(&MAKE) && held(&REMOVE)
    }
}

pub fn verify(checker: &mut Checker) -> Result<(), VerifyError> {
    let (abi, root) = (checker.job.options.abi, checker.job.root);
    monitor::verify_file(checker, landlock::POLICY_FILE);
    let config: Option<Config> = checker.json(landlock::FILE_NAME);
    let assumptions =
        landlock::ASSUMPTIONS.map(str::to_owned).into_iter().chain(polc_targets::files::assumptions(root.is_some()));
    check_assumptions(checker, assumptions.collect(), landlock::baseline(abi));
    for verb in [Verb::Write, Verb::Listen] {
        if let Some(how) = bypass(checker, verb) {
            checker.require_status(Subject::Default, verb, Status::Gap, how);
        }
    }
    let Some(config) = config else { return Ok(()) };

    let handled = config.handled();
    let is_newer = handled.handled_access_fs.iter().any(|right| right.since() > abi)
        || abi < NetRight::SINCE && !handled.handled_access_net.is_empty()
        || abi < Scoped::SINCE && !handled.scoped.is_empty();
    if config.abi != abi || is_newer || !landlock::ABIS.contains(&abi) {
        checker.report(FindingKind::Unproved, format!("it is not a ruleset for ABI {abi}"));
    }
    for scope in Scoped::ALL.iter().filter(|scope| abi >= Scoped::SINCE && !handled.scoped.contains(scope)) {
        checker
            .report(FindingKind::Widens, format!("it lacks the scope `{scope}`, so that reaches outside the sandbox"));
    }

    let mut tree = TreeView::new(root, BTreeSet::new());
    // What is not handled is allowed everywhere, but for `refer`, which is then refused everywhere.
    let unhandled =
        FsRight::ALL.iter().filter(|it| it.since() <= abi && **it != Refer && !handled.handled_access_fs.contains(it));
    let mut held = BTreeMap::from([("/".to_owned(), unhandled.copied().collect::<BTreeSet<_>>())]);
    for rule in &config.path_beneath {
        for written in &rule.parent {
            let is_plain = !written.contains('\0') && written.split('/').all(|name| name != "..");
            // The landlockconfig library follows every link.
            match if is_plain { tree.follow(written)?.real } else { None } {
                Some(real) => held.entry(real).or_default().extend(&rule.allowed_access),
                None => checker.report(FindingKind::Unproved, format!("{} leads to no fixed place", quote(written))),
            }
        }
    }
    let mut ruleset = Ruleset { held: BTreeMap::new(), abi };
    for (path, mut rights) in held {
        if rights.contains(&MakeChar) || rights.contains(&MakeBlock) {
            checker.report(FindingKind::Widens, format!("it lets device nodes be made in {}", quote(&path)));
        }
        rights.extend(nearest(&ruleset.held, &path).into_iter().flatten());
        ruleset.held.insert(path, rights);
    }
    files::compare(checker, &mut tree, &ruleset)?;

    let truncates = abi < Truncate.since();
    let everywhere = if truncates { Verb::Write.into() } else { Rights::NONE };
    checker.open =
        ruleset.paths().map(|it| (it.to_owned(), ruleset.possibly(it, FileKind::Unknown).all() | everywhere)).collect();
    if truncates {
        add_ungoverned_gaps(
            checker,
            Verb::Write,
            &files::exactly("/").negated(),
            "this ABI cannot refuse truncating a file",
        );
    }
    if abi < NetRight::SINCE {
        add_ungoverned_gaps(checker, Verb::Listen, &Region::TRUE, "this ABI cannot refuse binding a port");
    } else {
        let ports = |right| {
            let rules = config.net_port.iter().filter(|rule| rule.allowed_access.contains(&right));
            let listed = rules.flat_map(|rule| &rule.port).map(|port| (u128::from(*port), u128::from(*port))).collect();
            if handled.handled_access_net.contains(&right) { listed } else { host::all_ports() }
        };
        check_bind_ports(checker, &ports(NetRight::BindTcp));
        check_connect_ports(checker, &ports(NetRight::ConnectTcp));
    }
    Ok(())
}

/// How requests of the verb get past any ruleset. `None` if none do, or if the policy refuses none.
pub fn bypass(checker: &Checker, verb: Verb) -> Option<&'static str> {
    match verb {
        Verb::Write => {
            let rules = checker.static_rules(verb);
            let whole_grants = rules.grants.iter().filter(|grant| grant.selector.except.is_empty());
            let mut globs = whole_grants.flat_map(|grant| &grant.selector.patterns).flat_map(Pattern::paths);
            let allows_all = rules.restrictions.is_empty() && globs.any(|glob| glob.is_literal() && glob.base() == "/");
            (!allows_all)
                .then_some("the mode, owner, times and attributes of any file can be changed, if the account may")
        }
        Verb::Listen => {
            let refused = host::all_ports().without(&numbers_in(&checker.static_rules(verb).allowed()));
            (!refused.is_empty())
                .then_some("a program can listen on a port that is not granted, with an unbound socket or with MPTCP")
        }
        _ => None,
    }
}

/// Adds a gap for each statement that refuses some of `possible`, which this ABI cannot refuse.
fn add_ungoverned_gaps(checker: &mut Checker, verb: Verb, possible: &Region, reason: &'static str) {
    let rules = checker.static_rules(verb);
    let ungranted = rules.granted().negated();
    let refused = rules
        .restrictions
        .iter()
        .map(|clause| (clause.subject, &clause.region))
        .chain([(Subject::Default, &ungranted)]);
    checker.gaps.extend(refused.map(|(subject, region)| Gap::anywhere(subject, verb, reason, region.and(possible))));
}

fn check_bind_ports(checker: &mut Checker, actual: &Ranges) {
    let rules = checker.static_rules(Verb::Listen);
    let expected = numbers_in(&rules.allowed());
    let request = |port: u128| Request::Listen(port as u16);
    match actual.without(&expected).numbers().next() {
        Some(0) => checker.report(FindingKind::Widens, "it lets the kernel pick any port to bind"),
        Some(port) => checker.report_allowed(&request(port)),
        None => {}
    }
    let lost = expected.without(actual);
    for grant in rules.grants.iter().filter(|_| !lost.is_empty()) {
        let port = numbers_in(&grant.region).intersection(&lost).numbers().next();
        if let Some(port) = port.filter(|_| checker.claimed(grant.subject, Verb::Listen) < Status::Stricter) {
            checker.report_refused(grant.subject, &request(port));
        }
    }
}

/// Landlock sees no address, so it can only limit connections to the ports of the grants, or of the gate.
fn check_connect_ports(checker: &mut Checker, actual: &Ranges) {
    let grants = checker.static_rules(Verb::Http).grants;
    let ports_of = |grant: &Clause| -> Ranges {
        grant.selector.patterns.iter().filter_map(Pattern::endpoint).map(|it| it.ports.clone()).collect()
    };
    let gate = checker.job.options.gate;
    let expected = gate.map_or_else(|| grants.iter().map(ports_of).collect(), |gate| Ranges::one(gate.port().into()));
    let on = |port: u128| Point::default().with_number(Field::Port, port);
    if let Some(port) = actual.without(&expected).numbers().next() {
        let request =
            Request::from_point(Verb::Connect, &on(port).with_number(Field::Address, address::ORDINARY_PUBLIC));
        if port != 0 && checker.decide(&request).effect != Effect::Allow {
            checker.report_allowed(&request);
        } else {
            checker.report(FindingKind::Widens, format!("it lets connections go to port {port}"));
        }
    }
    let lost = expected.without(actual);
    if let Some(port) = lost.numbers().next() {
        let request = grants.iter().find(|grant| gate.is_none() && ports_of(grant).contains(port)).and_then(|grant| {
            let point = grant.region.and(&Region::numbers(Field::Port, Ranges::one(port))).find().ok()??;
            Some(Request::from_point(grant.selector.verbs[0], &point))
        });
        let message =
            format!("it closes {} that a grant or the gate needs", text::count(lost.numbers().count(), "port"));
        match request.filter(|request| checker.decide(request).effect == Effect::Allow) {
            Some(request) => checker.report_difference(FindingKind::Narrows, &request, "deny", message),
            None => checker.report(FindingKind::Narrows, format!("{message}, such as {port}")),
        }
    }
}
