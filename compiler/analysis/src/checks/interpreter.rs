//! `interpreter`: a `run` restriction that a granted shell, interpreter or wrapper walks around.

use polc_core::pattern;
use polc_core::policy::{Effect, Verb};
use polc_core::region::{Field, Region};
use polc_solver::{Formula, Witness};
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::Interpreter;
use super::finding::{Finding, Role};

/// Commands that run code of the caller's choosing. `CODE` is a word that no fixed grant would name.
const ESCAPES: &[&str] = &[
    "{python,python2,python3,python3.[0-9],python3.[0-9][0-9],pypy3} {-c CODE,CODE}",
    "{node,nodejs,bun,perl,ruby,lua,Rscript,osascript} {-e CODE,CODE}",
    "{sh,bash,dash,zsh,ksh,fish,pwsh,php,awk,gawk,tclsh,npx,bunx,uvx,source} CODE",
    "{sh,bash,dash,zsh} -c ./CODE",
    // With no argument these read their code from the input.
    "{sh,bash,dash,zsh,python,python3,node,perl,ruby,php}",
    "{deno eval,deno run,uv run,go run,npm exec,make -f} CODE",
    "{env,sudo,doas,xargs,nohup,nice,time,exec,eval,command,setsid,timeout 1} ./CODE",
    "find . -exec ./CODE ';'",
];

pub fn escapes() -> impl Iterator<Item = Region> {
    ESCAPES.iter().flat_map(|escape| {
        let words = escape.replace("CODE", "agent-code");
        let spelt = ["", "*/"].map(|directory| pattern::commands(&format!("{directory}{words}")));
        spelt.into_iter().flatten().map(|commands| Region::texts(Field::Command, &commands))
    })
}

pub fn run(checker: &Checker) {
    let restrictions: Vec<_> = checker.restrictions().filter(|item| item.has(Verb::Run)).collect();
    if restrictions.is_empty() {
        return;
    }
    let escapes: Vec<Region> = escapes().collect();
    for grant in checker.grants().filter(|grant| grant.has(Verb::Run)) {
        let Some(restriction) = restrictions.iter().find(|restriction| restriction.rule.block.meets(grant.rule.block))
        else {
            continue;
        };
        let named = grant.pattern.region();
        // One escape at a time keeps each search small.
        escapes.iter().filter(|escape| named.and(escape).find() != Ok(None)).any(|escape| {
            let requests = Formula::all([
                checker.allowed_by(grant, Verb::Run),
                Formula::of(escape),
                checker.model.block(restriction.rule.block),
            ]);
            let is_real = |witness: &Witness| witness.answer(checker.policy).effect == Effect::Allow;
            checker.model.find_witness(Verb::Run, &requests, &is_real).witness().is_some()
                && checker.report_requests(Code::Interpreter, grant, (Verb::Run, &requests, Effect::Allow), |_| {
                    Finding::new(grant.span(), Interpreter { pattern: grant.written() })
                        .related(restriction.span(), Role::IsEscaped)
                })
        });
    }
}
