use std::io::{BufRead, Read};

use clap::Args;
use polc_core::eval::Session;
use polc_core::policy::Verb;
use polc_core::request::Request;
use polc_formats::claude_code_answer::{self, Explanation};
use polc_syntax::limits;
use polc_syntax::text::{self, Word, quote};
use polc_syntax::value::Decimal;

use super::{COULD_NOT, FINE};
use crate::arguments::{DEFAULT_POLICY, Input, Output, ScopeArgs, time};
use crate::disk::{self, policies};
use crate::loading::{self, ScopedPolicy};
use crate::report::{self, answer, json};

/// Give the answer to a request, and the rules behind it
#[derive(Args)]
#[command(
    override_usage = "polc explain [OPTIONS] [POLICY] REQUEST",
    after_help = "Examples:\n  polc explain policy.pol 'read \"./src/main.rs\"'\n  polc explain policy.pol http GET https://docs.example.org/\n  polc explain policy.pol - <requests.txt"
)]
pub struct Explain {
    /// The policy (policy.pol if none is named), then a request, or `-` to read one request a line
    #[arg(value_name = "REQUEST", required = true)]
    words: Vec<String>,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    /// The time that conditions see, as in 2024-05-15T15:00:00Z [default: the present]
    #[arg(long, value_name = "TIME", value_parser = time)]
    now: Option<Decimal>,

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: Input,

    /// Whether the policy is a `monitor.json`, whose answers are those of the monitor.
    #[arg(skip)]
    is_bundle: bool,
}

impl Explain {
    pub fn run(mut self) -> Result<u8, String> {
        let (path, words) = match &self.words[..] {
            [first, request @ ..] if !request.is_empty() && Verb::from_word(first).is_none() => (&**first, request),
            [only] if !only.contains(' ') && only != "-" => {
                return Err("a request is missing, as in: polc explain policy.pol 'read \"./src\"'".into());
            }
            request => (DEFAULT_POLICY, request),
        };
        let loaded = loading::load(path, &self.input)?;
        self.is_bundle = loaded.bundle.is_some();
        let ready = loaded.ready(&self.scope.names())?;
        let mut session = Session::new(&ready.policy, ready.scope);
        session.context.now = self.now.unwrap_or_else(polc_runtime::system::now);
        if words == ["-"] {
            return self.each_line(&ready, &session);
        }
        let request = Request::parse(&requoted(words), &ready.policy.anchors)
            .map_err(|error| format!("cannot read the request: {error}"))?;
        report::result(&self.answer(&request, &ready, &session)).map(|_| FINE)
    }

    fn answer(
        &self,
        request: &Request,
        ScopedPolicy { policy, sources, .. }: &ScopedPolicy,
        session: &Session,
    ) -> String {
        let explained = if claude_code_answer::is_settings(policy) && !self.is_bundle {
            claude_code_answer::explain(policy, session, request)
        } else {
            Explanation::from(session.decide(request))
        };
        match self.format {
            Output::Human => answer::describe(request, &explained, policy, sources),
            Output::Json => text::json(&json::Decision::new(request.to_string(), &explained, policy, sources), false),
        }
    }

    fn each_line(&self, ready: &ScopedPolicy, session: &Session) -> Result<u8, String> {
        let mut code = FINE;
        let mut input = std::io::stdin().lock();
        for number in 1.. {
            let Some(bytes) =
                next_line(&mut input).map_err(|error| format!("cannot read the requests: {}", disk::reason(&error)))?
            else {
                break;
            };
            let line = policies::decode(&bytes);
            if line.as_ref().is_ok_and(|line| line.trim().is_empty() || line.trim().starts_with('#')) {
                continue;
            }
            let parsed = line
                .as_ref()
                .map_err(|_| "it is not UTF-8 text".to_owned())
                .and_then(|line| Request::parse(line, &ready.policy.anchors));
            let shown = parsed.map(|request| self.answer(&request, ready, session)).unwrap_or_else(|error| {
                code = COULD_NOT;
                report::error(&format!("line {number}: {error}"));
                let line = text::shorten(line.unwrap_or_else(|start| start).trim(), 200);
                match self.format {
                    Output::Human => format!("deny {}\n  it is not a request\n", text::visible(&line)),
                    Output::Json => text::json(&json::Decision::malformed(line, error), false),
                }
            });
            if !report::result(&shown)? {
                break;
            }
        }
        Ok(code)
    }
}

/// Keeps just enough of an overlong line to show that it is too long.
fn next_line(input: &mut impl BufRead) -> std::io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    input.take(limits::REQUEST_BYTES as u64 + 8).read_until(b'\n', &mut line)?;
    if line.len() > limits::REQUEST_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok((!line.is_empty()).then_some(line))
}

/// A request that was typed as several words has lost its quotes to the shell.
fn requoted(words: &[String]) -> String {
    let verb = Verb::from_word(&words[0]);
    let target = if verb == Some(Verb::Http) { 2 } else { 1 };
    if verb == Some(Verb::Run) && words.len() > 2 {
        return format!("run {}", quote(&words[1..].join(" ")));
    }
    let word = |(index, word): (usize, &String)| {
        let is_string = index >= target
            && (index - target) % 2 == 0
            && !matches!(verb, None | Some(Verb::Syscall | Verb::Listen | Verb::Capability));
        if is_string && !word.starts_with('"') { quote(word) } else { word.clone() }
    };
    words.iter().enumerate().map(word).collect::<Vec<_>>().join(" ")
}
