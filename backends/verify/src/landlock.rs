//! `landlock.json`, as the kernel applies it.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::pattern::{address, host, path};
use polc_core::policy::{Effect, Pattern, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Field, Point, Region, Set};
use polc_core::request::Request;
use polc_syntax::text::{self, Word, quote};
use polc_targets::files::{Rights, nearest};
use polc_targets::landlock::FsRight::{self, *};
use polc_targets::landlock::{self, Config, NetRight, Scoped};
use polc_targets::ledger::{Status, Subject};
use polc_targets::standing::Part;

use super::audit::Audit;
use super::files::{self, Access, Extent, Ground, Sight, Way};
use super::gaps::Gap;
use super::{Kind, accounts};

const MODIFY: [FsRight; 3] = [WriteFile, Truncate, IoctlDev];
const MAKE: [FsRight; 5] = [MakeReg, MakeDir, MakeSym, MakeFifo, MakeSock];
const REMOVE: [FsRight; 2] = [RemoveFile, RemoveDir];

/// The rights at each path with a rule, those of the rules above it included.
struct Ruleset {
    held: BTreeMap<String, BTreeSet<FsRight>>,
    abi: u8,
}

impl Ruleset {
    /// `needs_all` tells all of a verb from some part of it.
    fn extent(&self, path: &str, sight: Sight, needs_all: bool) -> Extent {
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
        let reads = here(if sight == Sight::Missing && needs_all { &[ReadFile] } else { &[ReadFile, ReadDir] });
        let beneath = [reads, writes, here(&REMOVE) && moves, runs];
        let (itself, beneath) = match sight {
            Sight::Unknown | Sight::Missing => ([reads, writes || replaces, deletes, runs], beneath),
            Sight::Directory => ([here(&[ReadDir]), makes || replaces, deletes, needs_all], beneath),
            Sight::File => ([here(&[ReadFile]), here(&MODIFY) || replaces, deletes, runs], [false; 4]),
            Sight::Link | Sight::Nowhere => ([false, replaces, deletes, false], [false; 4]),
        };
        let verbs = |held: [bool; 4]| Verb::FILES.into_iter().zip(held).filter(|it| it.1).map(|it| it.0).collect();
        Extent { itself: verbs(itself), beneath: verbs(beneath) }
    }
}

impl Access for Ruleset {
    const WAY: Way = Way::Rules;

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.held.keys().map(String::as_str)
    }

    fn possibly(&self, path: &str, sight: Sight) -> Extent {
        self.extent(path, sight, false)
    }

    fn surely(&self, path: &str, sight: Sight) -> Extent {
        self.extent(path, sight, true)
    }

    /// The kernel does not ask what a rename within one directory gains.
    fn renames_in(&self, directory: &str) -> bool {
        let held = |rights: &[FsRight]| {
            nearest(&self.held, directory).is_some_and(|all| rights.iter().any(|it| all.contains(it)))
        };
        held(&MAKE) && held(&REMOVE)
    }
}

pub fn verify(audit: &mut Audit) -> Result<(), String> {
    let (abi, root) = (audit.job.options.abi, audit.job.root);
    super::monitor::verify_file(audit, landlock::POLICY_FILE);
    let config: Option<Config> = audit.json(landlock::FILE_NAME);
    let assumptions =
        landlock::ASSUMPTIONS.map(str::to_owned).into_iter().chain(polc_targets::files::assumptions(root.is_some()));
    accounts::check_terms(audit, assumptions.collect(), landlock::baseline(abi));
    for verb in [Verb::Write, Verb::Listen] {
        if let Some(how) = landlock::bypass(audit.job, verb) {
            audit.derive(Subject::Default, verb, Status::Gap, how);
        }
    }
    let Some(config) = config else { return Ok(()) };

    let handled = config.handled();
    let is_newer = handled.handled_access_fs.iter().any(|right| right.since() > abi)
        || abi < NetRight::SINCE && !handled.handled_access_net.is_empty()
        || abi < Scoped::SINCE && !handled.scoped.is_empty();
    if config.abi != abi || is_newer || !landlock::ABIS.contains(&abi) {
        audit.report(Kind::Unproved, format!("it is not a ruleset for ABI {abi}"));
    }
    for scope in Scoped::ALL.iter().filter(|scope| abi >= Scoped::SINCE && !handled.scoped.contains(scope)) {
        audit.report(Kind::Widens, format!("it lacks the scope `{scope}`, so that reaches outside the sandbox"));
    }

    let mut ground = Ground::new(root, BTreeSet::new());
    // What is not handled is allowed everywhere, but for `refer`, which is then refused everywhere.
    let unhandled =
        FsRight::ALL.iter().filter(|it| it.since() <= abi && **it != Refer && !handled.handled_access_fs.contains(it));
    let mut held = BTreeMap::from([("/".to_owned(), unhandled.copied().collect::<BTreeSet<_>>())]);
    for rule in &config.path_beneath {
        for written in &rule.parent {
            let is_plain = !written.contains('\0') && written.split('/').all(|name| name != "..");
            // The landlockconfig library follows every link.
            match if is_plain { ground.follow(written)?.real } else { None } {
                Some(real) => held.entry(real).or_default().extend(&rule.allowed_access),
                None => audit.report(Kind::Unproved, format!("{} leads to no fixed place", quote(written))),
            }
        }
    }
    let mut ruleset = Ruleset { held: BTreeMap::new(), abi };
    for (path, mut rights) in held {
        if rights.contains(&MakeChar) || rights.contains(&MakeBlock) {
            audit.report(Kind::Widens, format!("it lets device nodes be made in {}", quote(&path)));
        }
        rights.extend(nearest(&ruleset.held, &path).into_iter().flatten());
        ruleset.held.insert(path, rights);
    }
    files::compare(audit, &mut ground, &ruleset)?;

    let truncates = abi < Truncate.since();
    let everywhere = if truncates { Verb::Write.into() } else { Rights::NONE };
    audit.open =
        ruleset.paths().map(|it| (it.to_owned(), ruleset.possibly(it, Sight::Unknown).all() | everywhere)).collect();
    if truncates {
        ungoverned(audit, Verb::Write, &files::exactly("/").negated(), "this ABI cannot refuse truncating a file");
    }
    if abi < NetRight::SINCE {
        ungoverned(audit, Verb::Listen, &Region::TRUE, "this ABI cannot refuse binding a port");
    } else {
        let ports = |right| {
            let rules = config.net_port.iter().filter(|rule| rule.allowed_access.contains(&right));
            let listed = rules.flat_map(|rule| &rule.port).map(|port| (u128::from(*port), u128::from(*port))).collect();
            if handled.handled_access_net.contains(&right) { listed } else { host::all_ports() }
        };
        listening(audit, &ports(NetRight::BindTcp));
        connecting(audit, &ports(NetRight::ConnectTcp));
    }
    Ok(())
}

fn ungoverned(audit: &mut Audit, verb: Verb, possible: &Region, reason: &'static str) {
    let standing = audit.standing(verb);
    let ungranted = standing.ungranted();
    let refused =
        standing.restrictions.iter().map(|part| (part.subject, &part.region)).chain([(Subject::Default, &ungranted)]);
    audit.gaps.extend(refused.map(|(subject, region)| Gap::anywhere(subject, verb, reason, region.and(possible))));
}

/// A region of `listen` requests.
pub fn ports_in(region: &Region) -> Ranges {
    match region {
        Region::Const(holds) => Ranges::from_iter(holds.then(Ranges::all)),
        Region::Atom(atom) => match &atom.set {
            Set::Numbers(ports) => Ranges::clone(ports),
            Set::Texts(_) | Set::Masked(..) => Ranges::default(),
        },
        Region::Not(inner) => ports_in(inner).complement(),
        Region::Any(parts) => parts.iter().map(ports_in).collect(),
        Region::All(parts) => parts.iter().map(|part| ports_in(part).complement()).collect::<Ranges>().complement(),
    }
}

fn listening(audit: &mut Audit, found: &Ranges) {
    let standing = audit.standing(Verb::Listen);
    let wanted = ports_in(&standing.allowed());
    let request = |port: u128| Request::Listen(port as u16);
    match found.without(&wanted).numbers().next() {
        Some(0) => audit.report(Kind::Widens, "it lets the kernel pick any port to bind"),
        Some(port) => audit.allows(&request(port)),
        None => {}
    }
    let lost = wanted.without(found);
    for grant in standing.grants.iter().filter(|_| !lost.is_empty()) {
        let port = ports_in(&grant.region).intersection(&lost).numbers().next();
        if let Some(port) = port.filter(|_| audit.claimed(grant.subject, Verb::Listen) < Status::Stricter) {
            audit.refuses(grant.subject, &request(port));
        }
    }
}

/// Landlock sees no address, so all that it can do is to keep to the ports of the grants, or of the gate.
fn connecting(audit: &mut Audit, found: &Ranges) {
    let grants = audit.standing(Verb::Http).grants;
    let ports_of = |grant: &Part| -> Ranges {
        grant.selector.patterns.iter().filter_map(Pattern::endpoint).map(|it| it.ports.clone()).collect()
    };
    let gate = audit.job.options.gate;
    let wanted = gate.map_or_else(|| grants.iter().map(ports_of).collect(), |gate| Ranges::one(gate.port().into()));
    let on = |port: u128| Point::default().with_number(Field::Port, port);
    if let Some(port) = found.without(&wanted).numbers().next() {
        let request =
            Request::from_point(Verb::Connect, &on(port).with_number(Field::Address, address::ORDINARY_PUBLIC));
        if port != 0 && audit.decide(&request).effect != Effect::Allow {
            audit.allows(&request);
        } else {
            audit.report(Kind::Widens, format!("it lets connections go to port {port}"));
        }
    }
    let lost = wanted.without(found);
    if let Some(port) = lost.numbers().next() {
        let request = grants.iter().find(|grant| gate.is_none() && ports_of(grant).contains(port)).and_then(|grant| {
            let point = grant.region.and(&Region::numbers(Field::Port, Ranges::one(port))).find().ok()??;
            Some(Request::from_point(grant.selector.verbs[0], &point))
        });
        let message =
            format!("it closes {} that a grant or the gate needs", text::count(lost.numbers().count(), "port"));
        match request.filter(|request| audit.decide(request).effect == Effect::Allow) {
            Some(request) => audit.differs(Kind::Narrows, &request, "deny", message),
            None => audit.report(Kind::Narrows, format!("{message}, such as {port}")),
        }
    }
}
