//! The page and the messages of `unpinned-server`.

use polc_formats::remote_code::{self, Registry, Unpinned};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::Span;

use super::page::Page;
use super::phrase::quoted_entry;

pub(crate) const PAGE: Page = Page {
    code: Code::UnpinnedServer,
    finds: "an MCP server, a hook or a helper that runs a package with no exact version",
    about: "`npx`, `bunx`, `pnpm dlx`, `uvx`, `pipx run`, `go run`, `docker run` and the like fetch the newest release. So \
whoever can publish the package can run code on each machine, with no change to the repository.

Name an exact version, a commit or a digest. A package that the project locks is fine too. polc takes `npx NAME` without `-y` \
for such a package, unless the name has `mcp` or `server` in it; `npx --no-install NAME` always is one.",
    examples: [
        r#"[mcp_servers.docs]
command = "npx"
args = ["-y", "docs-mcp@latest"]"#,
        r#"[mcp_servers.docs]
command = "npx"
args = ["-y", "docs-mcp@1.4.2"]"#,
    ],
};

pub fn find(span: Span, subject: &str, command: &str) -> Option<Diagnostic> {
    let Unpinned { registry, written, name } = remote_code::unpinned(command)?;
    let pinned = match registry {
        Registry::Node | Registry::Python if name.contains(':') => {
            format!("{name}{}COMMIT", if registry == Registry::Node { '#' } else { '@' })
        }
        Registry::Node => format!("{name}@1.2.3"),
        Registry::Python => format!("{name}==1.2.3"),
        Registry::Go => format!("{name}@v1.2.3"),
        Registry::Images => format!("{name}@sha256:…"),
    };
    let message =
        format!("{subject} runs {} with no exact version, so any new release runs unreviewed", quoted_entry(&written));
    Some(Diagnostic::new(Code::UnpinnedServer, span, message).help(format!("pin it, as in {}", quoted_entry(&pinned))))
}
