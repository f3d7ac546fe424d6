//! The `bwrap` target: a script with bubblewrap's arguments, and the filter that it loads.

use polc_core::pattern::path;
use polc_core::policy::{Isolation, Resource, Setting, Verb};

use super::design::{Design, Place};
use super::script::{self, word};
use super::{Attachment, Export, container, process};
use crate::files::nearest;
use crate::job::{Emitted, Job, Options};
use crate::ledger::Verdict;
use crate::oci;
use crate::oci::plan::Shape;

pub const EXPORT: Export = Export {
    documents: &["bwrap/run.sh"],
    attachments: &[("bwrap/seccomp.bpf", Attachment::Filter), ("bwrap/empty", Attachment::Empty)],
    verbs: container::VERBS,
    monitored: &[],
    has_settings: true,
    assumptions: &[
        "the sandbox cannot write these files, and nothing outside replaces a mount point while it runs",
        "the script is started with no descriptor open beyond the standard three",
        oci::NO_MOVES_ACROSS,
        oci::OPEN_SOCKETS,
        "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.bpf",
    ],
    baseline: &[
        "reading a fresh /proc, listing /dev, and reading and writing the standard devices",
        "listing the directories that lead to a mount, and reading a mask, which is empty",
        "the standard input, output and error, the variable PWD, and the sandbox's own loopback",
    ],
    design,
    write,
    read,
};

const EMPTY: &str = "$here/empty";
/// bubblewrap takes 9,000, and the command has to fit in too.
const MOST_ARGUMENTS: usize = 8_900;

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    let options = Options { launcher: None, ..job.options.clone() };
    let mut design = container::mounts(&Job { image: None, options: &options, ..*job }, out)?;
    if job.root.is_none() {
        out.requires.clear();
    }
    let (account, user) = process::account(job);
    process::settle(job, Isolation::Native, &mut out.ledger, |setting| match setting {
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Memory | Resource::Cpus | Resource::Processes, _) => Verdict::gap(
            "bubblewrap makes no cgroup to hold this limit",
            None,
            &["use `polc run`, or the target `oci`"],
        ),
        Setting::Limit(..) | Setting::Scratch { .. } | Setting::Isolation(_) => Verdict::exact(),
    });
    design.account = account;
    design.limits = container::limits(job, &[Resource::Files, Resource::Timeout]);
    design.variables = process::variables(job, false, &mut out.ledger);
    let network = [Verb::Connect, Verb::Http, Verb::Udp];
    process::shut(job, &network, "the network namespace is empty; `polc run` has a gate", &mut out.ledger);
    process::shut(job, &[Verb::Capability], "all capabilities are dropped", &mut out.ledger);
    let count: usize = arguments(&design).iter().filter_map(|line| shlex::split(line)).map(|words| words.len()).sum();
    if count > MOST_ARGUMENTS {
        return Err(format!(
            "the mounts need {count} arguments, and bubblewrap has room for {MOST_ARGUMENTS}; grant or restrict whole \
             directories, or use the target `oci`"
        ));
    }
    Ok(design)
}

/// Ready for the shell, a few on each line.
fn arguments(design: &Design) -> Vec<String> {
    let mut lines: Vec<String> = [
        "--unshare-all --unshare-user --disable-userns --cap-drop ALL --die-with-parent --new-session",
        "--proc /proc --dev /dev",
    ]
    .map(str::to_owned)
    .into();
    let mut sealed = vec!["/proc", "/dev"];
    for (path, place) in &design.places {
        let (at, is_outermost) = (word(path), path::ancestors(path).skip(1).all(|it| !design.places.contains_key(it)));
        // A missing source then grants nothing. Within another mount, passing over it would leave the path open.
        let lenient = if is_outermost { "-try" } else { "" };
        // bubblewrap would make a missing mount point in the host's directory, but it stops at a missing source.
        let outer = path::parent(path).and_then(|parent| nearest(&design.places, parent));
        if outer == Some(&Place::host(true)) && !matches!(place, Place::Host(_)) {
            lines.push(format!("--ro-bind {at} {at}"));
        }
        lines.push(match place {
            Place::Host(_) if place.is_writable() => format!("--bind{lenient} {at} {at}"),
            Place::Host(_) => format!("--ro-bind{lenient} {at} {at}"),
            Place::Scratch(Some(bytes)) => format!("--size {bytes} --tmpfs {at}"),
            Place::Scratch(None) => format!("--tmpfs {at}"),
            Place::Mask(Shape::File) => format!("--ro-bind \"{EMPTY}\" {at}"),
            Place::Mask(Shape::Directory) => {
                sealed.push(path);
                format!("--tmpfs {at}")
            }
        });
    }
    lines.extend(design.links.iter().map(|(link, text)| format!("--symlink {} {}", word(text), word(link))));
    // Only now, since mount points had to be made in them.
    lines.extend(sealed.into_iter().chain(["/"]).map(|path| format!("--remount-ro {}", word(path))));
    lines.push(format!("--chdir {} --seccomp 3 -- \"$@\" 3<\"$here/seccomp.bpf\"", word(&design.directory)));
    lines
}

fn write(_: &Job, design: &Design) -> Vec<String> {
    vec![script::write(design, "COMMAND [ARGUMENT...]", &[script::HERE], "bwrap", arguments(design))]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let (mut design, arguments) = script::read(documents[0])?;
    let (mut words, mut size) = (arguments.into_iter(), None);
    while let Some(option) = words.next() {
        let mut operand = || words.next().unwrap_or_default();
        match &*option {
            "--bind" | "--bind-try" | "--ro-bind" | "--ro-bind-try" => {
                let place =
                    if operand() == EMPTY { Place::Mask(Shape::File) } else { Place::host(!option.contains("ro")) };
                design.places.insert(operand(), place);
            }
            "--size" => size = operand().parse().ok(),
            "--tmpfs" => _ = design.places.insert(operand(), Place::Scratch(size.take())),
            "--remount-ro" => {
                design.places.get_mut(&operand()).into_iter().for_each(|place| *place = Place::Mask(Shape::Directory));
            }
            "--symlink" => {
                let text = operand();
                design.links.insert(operand(), text);
            }
            "--chdir" => design.directory = operand(),
            _ => {}
        }
    }
    Ok(design)
}
