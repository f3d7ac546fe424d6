//! Checks the open policies after each change, and tells the editor what `polc check` would say.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use lsp_server::Notification;
use polc_core::Resolution;
use polc_report::checks;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::{FileId, Sources, Span};
use polc_syntax::text::{self, quote};
use serde_json::{Value, json};

use super::positions::Range;
use super::transport;
use super::workspace::{Resolved, Workspace};

pub const SOURCE: &str = "polc";
/// Keystrokes that are closer together than this are checked once.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// The limit for one policy. Errors are kept before warnings.
const MAX_DIAGNOSTICS: usize = 500;

#[derive(Default)]
struct Publisher {
    /// For each root, the texts of its last check and the findings. A keystroke leaves most policies unchanged.
    checked: HashMap<String, (Vec<String>, Vec<Diagnostic>)>,
    /// The last notification for each URI.
    published: BTreeMap<String, Value>,
}

pub fn publish_after_each(changes: &Receiver<Workspace>) {
    let mut publisher = Publisher::default();
    while let Ok(first) = changes.recv() {
        let workspace = std::iter::from_fn(|| changes.recv_timeout(DEBOUNCE).ok()).last().unwrap_or(first);
        // A panic on one text must not end the checking of the next.
        _ = catch_unwind(AssertUnwindSafe(|| publisher.publish(&workspace)));
    }
}

pub fn findings(Resolution { policy, sources, diagnostics, .. }: &Resolution) -> Vec<Diagnostic> {
    match policy {
        Some(policy) => checks::run(policy, sources, diagnostics.clone(), Severity::Warning),
        None => checks::unresolved(diagnostics.clone()),
    }
}

impl Publisher {
    /// Gives `None` if a newer change interrupts the work.
    fn publish(&mut self, workspace: &Workspace) -> Option<()> {
        let check_current = || (!workspace.is_outdated()).then_some(());
        let mut buffers = workspace.buffers().to_vec();
        buffers.retain(|buffer| !workspace.std_files.holds(&buffer.path));
        let roots: BTreeSet<String> = workspace.roots_of(&buffers).into_iter().collect();
        self.checked.retain(|root, _| roots.contains(root));

        let uris = self.published.keys().chain(buffers.iter().map(|buffer| &buffer.uri));
        let mut by_uri: BTreeMap<String, Vec<Value>> = uris.map(|uri| (uri.clone(), Vec::new())).collect();
        for root in roots {
            check_current()?;
            let located = match workspace.resolve(&root) {
                Ok(resolved) => {
                    check_current()?;
                    with_uris(workspace, &resolved, self.check(root, &resolved))
                }
                Err(error) => {
                    vec![(workspace.uri_of(&root), entry(Range::default(), Severity::Error, &error.to_string()))]
                }
            };
            for (uri, diagnostic) in located {
                // Two policies may import the same mistake.
                let list = by_uri.entry(uri).or_default();
                if !list.contains(&diagnostic) {
                    list.push(diagnostic);
                }
            }
        }
        check_current()?;
        for (uri, diagnostics) in by_uri {
            self.send(workspace, uri, &diagnostics);
        }
        Some(())
    }

    fn check(&mut self, root: String, resolved: &Resolved) -> Vec<Diagnostic> {
        let Resolved { resolution, paths } = resolved;
        if resolution.policy.is_none() {
            return findings(resolution);
        }
        let texts = paths.iter().chain(resolution.sources.files.iter().map(|file| &file.text));
        let known = self.checked.remove(&root).filter(|(known, _)| known.iter().eq(texts.clone()));
        let checked = known.unwrap_or_else(|| (texts.cloned().collect(), findings(resolution)));
        self.checked.entry(root).or_insert(checked).1.clone()
    }

    fn send(&mut self, workspace: &Workspace, uri: String, diagnostics: &[Value]) {
        let (buffer, mut params) = (workspace.buffer(&uri), json!({"uri": uri, "diagnostics": diagnostics}));
        if let Some(version) = buffer.and_then(|buffer| buffer.version) {
            params["version"] = version.into();
        }
        if self.published.remove(&uri).as_ref() != Some(&params) {
            transport::send(Notification::new("textDocument/publishDiagnostics".to_owned(), &params));
        }
        if buffer.is_some() || !diagnostics.is_empty() {
            self.published.insert(uri, params);
        }
    }
}

/// The protocol's diagnostics, each with its file's URI. Findings in imported files are also summarised at the import.
fn with_uris(workspace: &Workspace, resolved: &Resolved, mut findings: Vec<Diagnostic>) -> Vec<(String, Value)> {
    let (sources, paths) = (&resolved.resolution.sources, &resolved.paths);
    findings.sort_by_key(|finding| !finding.is_error());
    findings.truncate(MAX_DIAGNOSTICS);
    let own = findings.iter().filter(|finding| !sources.file(finding.span.file).is_std);
    let mut located: Vec<(String, Value)> = own
        .map(|finding| (workspace.uri_of(&paths[finding.span.file.index()]), to_protocol(workspace, resolved, finding)))
        .collect();

    let root = sources.file(FileId::ROOT);
    let mut seen = BTreeSet::from([FileId::ROOT]);
    for (path, file) in &root.references {
        let reached = newly_reached(sources, *file, &mut seen);
        let within: Vec<&Diagnostic> = findings.iter().filter(|finding| reached.contains(&finding.span.file)).collect();
        let Some(first) = within.first() else { continue };
        let others = Some(within.len() - 1).filter(|others| *others > 0).map(|others| format!(" (and {others} more)"));
        let message = format!("{}: {}{}", sources.location(first.span), first.message, others.unwrap_or_default());
        let mut summary = entry(Range::of(import_span(sources, path), sources), first.code.severity(), &message);
        summary["relatedInformation"] =
            related(workspace, resolved, within.iter().map(|finding| (finding.span, &finding.message)));
        located.push((workspace.uri_of(&paths[FileId::ROOT.index()]), summary));
    }
    located
}

/// A file and all that it refers to, without those that have been seen.
fn newly_reached(sources: &Sources, file: FileId, seen: &mut BTreeSet<FileId>) -> BTreeSet<FileId> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![file]);
    while let Some(file) = pending.pop() {
        if seen.insert(file) {
            reached.insert(file);
            pending.extend(sources.file(file).references.values());
        }
    }
    reached
}

/// The span at which the root imports a path. If the path is spelt with escapes, this is the start of the root.
fn import_span(sources: &Sources, path: &str) -> Span {
    let (root, quoted) = (sources.file(FileId::ROOT), quote(path));
    let within = |span: Span| Some(span.range().start + root.text.get(span.range())?.find(&quoted)?);
    let start = root.statements.iter().find_map(|statement| within(statement.span));
    start.map_or_else(Span::default, |start| Span::new(FileId::ROOT, start..start + quoted.len()))
}

/// The protocol's `Diagnostic`.
pub fn to_protocol(workspace: &Workspace, resolved: &Resolved, finding: &Diagnostic) -> Value {
    let sources = &resolved.resolution.sources;
    let mut entry = entry(Range::of(finding.span, sources), finding.code.severity(), "");
    entry["message"] = LocatedDiagnostic::unredacted(finding, sources).in_full().into();
    entry["code"] = json!(finding.code);
    entry["relatedInformation"] = related(workspace, resolved, finding.related.iter().map(|(at, label)| (*at, label)));
    entry
}

fn entry(range: Range, severity: Severity, message: &str) -> Value {
    let severity = match severity {
        Severity::Error => 1,
        Severity::Warning => 2,
    };
    json!({"range": range, "severity": severity, "source": SOURCE, "message": text::visible(message)})
}

fn related<'d>(workspace: &Workspace, resolved: &Resolved, labels: impl Iterator<Item = (Span, &'d String)>) -> Value {
    let information = |(span, label): (Span, &String)| {
        let location = workspace.location(span, &resolved.resolution.sources, &resolved.paths[span.file.index()])?;
        Some(json!({"location": location, "message": text::visible(label)}))
    };
    labels.filter_map(information).collect()
}
