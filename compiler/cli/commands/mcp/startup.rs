//! What a server needs to start, for a policy that is about tools and lets no program run.
//!
//! These grants go to the sandbox alone. Calls are decided by the policy as it is written.

use polc_core::pattern::path::is_within;
use polc_core::policy::{Effect, Rule, Scope, ScopeNames, Verb};
use polc_report::checks;
use polc_runtime::mcp::directories_of;
use polc_runtime::monitor::RuntimePolicy;
use polc_syntax::text::{escape_glob, quote};

use crate::commands::{installation, sandbox};
use crate::error::Result;
use crate::loading;

#[derive(Debug, thiserror::Error)]
enum StartupError {
    #[error(
        "{0} that `std/base` and the server's own program would break. Add `import \"std/base\"` to the policy, grant \
         the program, and make the assertion allow for them"
    )]
    BrokenAssertions(#[source] sandbox::NotStarted),
}

/// Files that the server will be asked to open, and cannot.
#[derive(Debug, thiserror::Error)]
pub enum StartupWarning {
    #[error("the server can open nothing in {pattern}; if it should, add `allow read {pattern}` to the policy")]
    ClosedDirectory { pattern: String },
    #[error(
        "{location}: a sandbox cannot wait for an approval or a condition, so the server is refused these files; put \
         that on the `call` instead"
    )]
    UndecidableRule { location: String },
}

fn grants(loaded: &RuntimePolicy, scope: Scope, verb: Verb) -> impl Iterator<Item = &Rule> {
    let rules = loaded.policy().rules.iter();
    rules.filter(move |rule| rule.effect == Effect::Allow && scope.includes(rule.block) && rule.selector.concerns(verb))
}

/// The policy with `std/base` and the server's own program added. `None` if the policy grants syscalls, and so
/// says itself what a program may do. Every restriction and assertion still holds.
pub fn with_startup_grants(command: &[String], loaded: &RuntimePolicy, scope: Scope) -> Result<Option<RuntimePolicy>> {
    if grants(loaded, scope, Verb::Syscall).next().is_some() {
        return Ok(None);
    }
    let files = installation::files(command, &loaded.policy().anchors);
    let grants = files.iter().map(|path| format!("allow read, exec {}", quote(&escape_glob(path))));
    let statements: Vec<String> = [r#"import "std/base""#.to_owned()].into_iter().chain(grants).collect();
    let scoped = loading::extend(loaded, &statements)?.into_scoped(&ScopeNames::default())?;
    let broken = checks::assertions(&scoped.policy, &scoped.sources);
    let extended = RuntimePolicy::new(scoped.policy, scoped.sources, loaded.scope, loaded.files.clone());
    sandbox::refuse_findings(&broken, "assertion", &extended).map_err(StartupError::BrokenAssertions)?;
    Ok(Some(extended))
}

pub fn warnings(command: &[String], loaded: &RuntimePolicy, scope: Scope) -> Vec<StartupWarning> {
    let (policy, mut warnings) = (loaded.policy(), closed_directories(command, loaded, scope));
    let declared: Vec<Verb> = policy.tools.iter().flat_map(|tool| &tool.does).map(|does| does.verb).collect();
    let is_undecided = |rule: &&Rule| {
        scope.includes(rule.block)
            && (rule.approver.is_some() || rule.condition.is_some())
            && !loaded.sources.file(rule.origin.span.file).is_std
            && declared.iter().any(|verb| verb.is_file() && rule.selector.concerns(*verb))
    };
    for rule in policy.rules.iter().filter(is_undecided) {
        warnings.push(StartupWarning::UndecidableRule { location: loaded.sources.location(rule.origin.span) });
    }
    warnings
}

/// A warning for each directory that the server is told to serve, and in which it can open nothing.
fn closed_directories(command: &[String], loaded: &RuntimePolicy, scope: Scope) -> Vec<StartupWarning> {
    let is_open = |directory: &String| {
        let patterns = Verb::FILES
            .into_iter()
            .flat_map(|verb| grants(loaded, scope, verb))
            .flat_map(|rule| &rule.selector.patterns);
        let mut bases = patterns.flat_map(|pattern| pattern.paths()).map(|glob| glob.base());
        bases.any(|base| is_within(base, directory) || is_within(directory, base))
    };
    let warning = |directory: String| StartupWarning::ClosedDirectory {
        pattern: quote(&escape_glob(&loaded.policy().anchors.abbreviate(&directory))),
    };
    directories_of(command).into_iter().filter(|directory| !is_open(directory)).map(warning).collect()
}
