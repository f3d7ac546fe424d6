//! The well-known commands that give more than their names suggest.

use polc_core::pattern::Language;
use polc_core::policy::Risk;

/// What a command lets its caller do, with the worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Power {
    /// It prints a credential.
    Credential,
    /// It sends data to a host of the caller's choosing, and fetches from it.
    Download,
    /// It has an option that runs another command, as `find` has.
    Launch,
    /// It runs code of the caller's choosing.
    Interpret,
    /// It runs a command as root.
    Elevate,
    /// The pattern matches any command.
    Unrestricted,
}

const ELEVATORS: &[&str] = &["sudo", "doas", "su", "pkexec"];
pub(crate) const DOWNLOADERS: &[&str] = &["curl", "wget", "http", "https", "aria2c"];
const URL: &str = "https://any.example/";

/// Programs, each with arguments that show its power. Words are separated by spaces.
#[rustfmt::skip]
const EXAMPLES: &[(Power, &[&str], &str)] = &[
    (Power::Unrestricted, &["any-program"], "--any-option"),
    (Power::Elevate, ELEVATORS, "any-program"),
    (Power::Interpret, &["bash", "sh", "zsh", "dash", "fish", "pwsh", "python", "python3", "python2", "uv run python"], "-c ANY_CODE"),
    (Power::Interpret, &["node", "bun", "perl", "ruby", "lua", "Rscript", "osascript", "tsx", "ts-node"], "-e ANY_CODE"),
    (Power::Interpret, &["php -r", "deno eval", "eval", "powershell -Command", "cmd /c"], "ANY_CODE"),
    (Power::Interpret, &["npx", "npx -y", "bunx", "uvx", "pnpm dlx", "yarn dlx", "pipx run", "npm exec"], "any-package"),
    (Power::Interpret, &["source", "deno run", "go run"], "./any-file"),
    (Power::Interpret, &["uv run", "poetry run", "pipenv run", "pnpm exec", "bundle exec", "env", "xargs", "nohup", "nice", "time",
        "exec", "command", "setsid", "timeout 60", "watch"], "any-program"),
    (Power::Interpret, &["docker run", "podman run"], "-v /:/host any-image"),
    (Power::Launch, &["find"], ". -exec any-program ;"),
    (Power::Launch, &["awk", "gawk"], "BEGIN{system(\"any-program\")}"),
    (Power::Launch, &["git"], "-c alias.x=!any-program x"),
    (Power::Launch, &["git config"], "core.fsmonitor any-program"),
    (Power::Launch, &["make"], "-f any-file"),
    (Power::Launch, &["npm install", "pip install", "pip3 install", "pnpm add", "yarn add", "bun add", "uv add", "uv pip install",
        "cargo install", "gem install", "brew install"], "any-package"),
    (Power::Download, DOWNLOADERS, URL),
    (Power::Download, &["ssh", "nc", "ncat", "socat", "telnet", "ftp", "sftp"], "any.example"),
    (Power::Download, &["scp", "rsync"], "any-file any.example:"),
    (Power::Download, &["git push"], "https://any.example/x.git"),
    (Power::Download, &["gh api"], "-X POST /gists"),
    (Power::Credential, &["printenv", "env", "gh auth token", "aws configure export-credentials", "gcloud auth print-access-token",
        "kubectl get secrets"], ""),
];

/// Whether a program runs the code that it reads or is given.
pub(crate) fn is_interpreter(program: &str) -> bool {
    let takes_code = |arguments: &str| arguments.ends_with("ANY_CODE") || arguments == "./any-file";
    let rows = EXAMPLES.iter().filter(|(.., arguments)| takes_code(arguments));
    rows.flat_map(|(_, programs, _)| *programs).any(|known| known.split(' ').next() == Some(program))
}

impl Power {
    pub fn risk(self) -> Risk {
        match self {
            Self::Credential => Risk::Secret,
            Self::Download => Risk::WayOut,
            Self::Launch | Self::Interpret | Self::Elevate | Self::Unrestricted => Risk::AnyCode,
        }
    }
}

/// The well-known commands that a pattern matches, as words, with the most powerful first.
pub fn powers(commands: &Language) -> impl Iterator<Item = (Power, Vec<String>)> {
    let prefix = commands.literal_prefix();
    let stated: Vec<String> = prefix.split('\0').filter(|word| !word.is_empty()).map(str::to_owned).collect();
    let (directory, name) =
        stated.first().map_or(("", ""), |first| first.split_at(first.rfind('/').map_or(0, |at| at + 1)));
    let mut examples = Vec::new();
    for (power, programs, arguments) in EXAMPLES {
        for program in programs.iter().filter(|program| program.starts_with(name)) {
            let line = format!("{directory}{program} {arguments}");
            examples.push((*power, line.split_whitespace().map(str::to_owned).collect()));
        }
    }
    // These have their power whatever options the pattern fixes.
    if ELEVATORS.contains(&name) {
        examples.push((Power::Elevate, stated.clone()));
    } else if DOWNLOADERS.contains(&name) && !prefix.contains("://") && !prefix.contains("localhost") {
        examples.push((Power::Download, stated.iter().cloned().chain([URL.to_owned()]).collect()));
    }
    examples.into_iter().filter(|(_, words)| commands.matches(&format!("\0{}", words.join("\0"))))
}
