//! The page and the messages of `inline-secret`.

use polc_formats::inline_secrets::{InlineSecret, inline_secrets};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Sources, Span};

use super::page::Page;
use super::phrase::name;

pub(crate) const PAGE: Page = Page {
    code: Code::InlineSecret,
    finds: "a secret that is written into an agent's settings",
    about: "Everyone who can read the file has the secret, and so has the agent. A value counts if it looks random, and has a \
well-known shape or follows a name such as `API_KEY`, `--token` or `Bearer`. That includes a command in an allow rule, where \
\"always allow\" may have saved one. A reference such as `${API_KEY}`, a placeholder and a key that is meant to be public do \
not count. polc never prints the value.

Revoke the secret, since the repository's history keeps it. Then pass the new one in the environment.",
    examples: [
        r#"[mcp_servers.docs]
command = "docs-server"
env = { DOCS_API_KEY = "q7Lm2Vx9Rt4Kp8Zw3Hn6" }"#,
        r#"[mcp_servers.docs]
command = "docs-server"
env_vars = ["DOCS_API_KEY"]"#,
    ],
};

pub fn find(sources: &Sources) -> Vec<Diagnostic> {
    let in_file = |file| {
        inline_secrets(sources.file(file)).into_iter().map(move |InlineSecret { range, name: key }| {
            let what = key.map_or("this".to_owned(), |key| format!("the value of {}", name(&key)));
            Diagnostic::new(Code::InlineSecret, Span::new(file, range), format!("{what} looks like a real secret"))
                .help("revoke it, remove it from this file, and pass the new one in the environment")
        })
    };
    sources.ids().filter(|file| !sources.file(*file).is_std).flat_map(in_file).collect()
}
