//! What the verifier knows of each tool that polc exports to: its reader, and what it opens under any policy.

use polc_core::pattern::path;
use polc_core::policy::TargetName;
use polc_formats::Format;
use polc_targets::files::Rights;
use polc_targets::job::Job;

use crate::files::Baseline;

#[derive(Default)]
pub struct Tool {
    /// `None` if polc has no reader for the tool's files.
    pub format: Option<Format>,
    pub files: Baseline,
    /// A host that the tool reaches under any policy.
    pub baseline_host: Option<&'static str>,
    /// Whether the sandbox gets empty scratch directories in the place of the host's.
    pub is_container: bool,
    pub takes_launcher: bool,
}

const PROC_AND_DEV: &[&str] = &["/proc", "/dev"];

impl Tool {
    /// `None` for an export that is compared only with a fresh build.
    pub fn of(job: &Job, target: TargetName) -> Option<Self> {
        let anchors = &job.policy.anchors;
        let readable = |paths: &[&str]| paths.iter().map(|path| ((*path).to_owned(), Rights::READABLE)).collect();
        let with_own_kernel_files = Baseline { own: PROC_AND_DEV, ..Baseline::default() };
        Some(match target {
            TargetName::Srt | TargetName::ClaudeCode => {
                let is_srt = target == TargetName::Srt;
                let sockets = path::join(&anchors.home, ".cache/srt-sockets");
                let files = Baseline {
                    granted: [("/tmp/claude".to_owned(), Rights::WRITABLE), (sockets, Rights::READABLE)].into(),
                    forced_open: (!is_srt).then(|| anchors.workspace.clone()),
                    ..with_own_kernel_files
                };
                Self { format: Some(if is_srt { Format::Srt } else { Format::ClaudeCode }), files, ..Self::default() }
            }
            TargetName::Codex => {
                let minimal =
                    ["/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/run/current-system/sw"];
                let files = Baseline { granted: readable(&minimal), ..with_own_kernel_files };
                Self { format: Some(Format::Codex), files, ..Self::default() }
            }
            TargetName::OpenShell => {
                let granted = readable(&["/usr", "/lib", "/etc", "/app", "/var/log", "/dev/urandom", "/tmp"]);
                let files = Baseline { granted, own: &["/proc", "/dev/null"], ..Baseline::default() };
                Self {
                    format: Some(Format::OpenShell),
                    files,
                    baseline_host: Some("inference.local"),
                    ..Self::default()
                }
            }
            TargetName::Bwrap | TargetName::Docker | TargetName::Kubernetes => Self {
                files: with_own_kernel_files,
                is_container: true,
                takes_launcher: target != TargetName::Bwrap,
                ..Self::default()
            },
            TargetName::Seatbelt => {
                let granted =
                    readable(&["/System/Library", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/dyld"]);
                let links = &[("/etc", "/private/etc"), ("/tmp", "/private/tmp"), ("/var", "/private/var")];
                Self { files: Baseline { granted, links, ..Baseline::default() }, ..Self::default() }
            }
            TargetName::Wasi => Self::default(),
            _ => return None,
        })
    }
}
