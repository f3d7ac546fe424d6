//! Findings as the workflow commands that GitHub Actions turns into annotations.

use polc_report::located::{LocatedDiagnostic, Location};
use polc_syntax::text;

pub fn annotations(findings: &[LocatedDiagnostic]) -> String {
    findings.iter().map(annotation).collect()
}

fn annotation(finding: &LocatedDiagnostic) -> String {
    let Location { file, line, column, end_line, end_column } = &finding.location;
    // GitHub takes columns only for an annotation on one line.
    let columns = if line == end_line { format!(",col={column},endColumn={end_column}") } else { String::new() };
    let related = finding
        .related
        .iter()
        .map(|other| text::visible(&format!("{}:{}: {}", other.location.file, other.location.line, other.message)));
    let message = [finding.in_full()].into_iter().chain(related).collect::<Vec<_>>().join("\n");
    let file = escaped(&text::visible(file)).replace(':', "%3A").replace(',', "%2C");
    format!(
        "::{} file={file},line={line},endLine={end_line}{columns},title={}::{}\n",
        finding.severity,
        finding.code,
        escaped(&message)
    )
}

/// The runner also looks for its older `##[command]` form anywhere in a line.
fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A").replace("##[", "## [")
}
