//! The page and the messages of `narrow-deny`.

use polc_analysis::checks::facts::{Missed, NarrowDeny};
use polc_formats::Format;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, quote};

use super::context::Context;
use super::page::Page;

pub(crate) const PAGE: Page = Page {
    code: Code::NarrowDeny,
    finds: "a restriction that is narrower than it looks",
    about: r#"Each case is reported only if a request that the restriction seems to cover gets a looser answer.

| Written | Misses | Write |
|---|---|---|
| `"*.a.example"` | `x.y.a.example` | `"**.a.example"` |
| `"git push"`, `"git push *"` | `git push origin main` | `"git push **"` |
| `"git push --force **"` | `git push origin --force` | `"git push ** --force **"` |
| `"rm ** -rf **"` | `rm -fr a`, `rm -r -f a` | `"rm ** {-rf,-fr,-r ** -f,-f ** -r} **"` |
| `"*.key"` | `./sub/a.key` | `"**/*.key"` |
| `"https://a.example/admin/*"` with no method | `/admin/a/b` | `"https://a.example/admin/**"` |
| `clone`, `execve`, `unlink`, … | `clone3`, `execveat`, `unlinkat`, … | both |

polc does not know every name that a program has for an option, so restrict `-f` beside `--force`."#,
    examples: [
        r#"allow run "git **"
ask run "git push *""#,
        r#"allow run "git **"
ask run "git push **""#,
    ],
};

pub fn describe(facts: &NarrowDeny, context: Context) -> Diagnostic {
    let instead = |why: &str, better: &str| format!("{why}; write {}", quote(better));
    let help = match &facts.missed {
        Missed::OptionOrders(better) => {
            let better: Vec<String> = better.iter().map(|pattern| quote(pattern)).collect();
            format!("options can stand anywhere and in any order; write {}", text::shorten(&better.join(", "), 600))
        }
        Missed::FurtherWords(better) if let Some(format) = context.format() => {
            let glob = better.trim_start_matches('^').replace("* **", "*").replace("**", "*");
            let rule = if format == Format::ClaudeCode { format!("Bash({glob})") } else { glob };
            instead("this rule matches no further words", &rule)
        }
        Missed::FurtherWords(better) => instead("a pattern matches all of a command's words", better),
        Missed::Subdirectories(better) => {
            instead("this is in the workspace itself, and in no directory beneath", better)
        }
        Missed::DeeperSubdomains(better) => instead("`*` is one label", better),
        Missed::DeeperUrlPaths(better) => instead("`*` is one part of a path", better),
        Missed::SiblingSyscalls(others) => format!("restrict {} too", text::list(others, "and")),
    };
    context.diagnostic(format!("{} is narrower than it looks", context.entry(&facts.pattern))).help(help)
}
