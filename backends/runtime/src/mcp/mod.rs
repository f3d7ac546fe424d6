//! A proxy on stdio between an MCP client and a server, for the revisions with a handshake and the one without.

mod approval;
mod arguments;
mod calls;
mod declarations;
mod from_client;
mod from_server;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod json;
mod lines;
mod peer;
mod secrets;
mod server;
mod strays;
mod tools;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use self::calls::{Gated, Resumption};
pub use self::declarations::{Survey, directories_of, survey};
use self::json::{INTERNAL_ERROR, Object};
use self::lines::Lines;
use self::peer::{GRACE, Peer};
pub use self::secrets::Secrets;
pub use self::server::Server;
use self::strays::Stray;
pub use self::tools::Pins;
use crate::monitor::{Loaded, Shared, Turn};
use crate::paths::Protected;
use crate::system::{self, locked};

/// How often the proxy looks whether the server still runs, and whether a stray response is due.
const TICK: Duration = Duration::from_millis(250);
/// How long the output of a server that has ended is still read. A process that it started may keep the pipe open.
const DRAIN: Duration = Duration::from_secs(2);

pub struct Options {
    pub session: String,
    /// What stands before this server's tools and methods in the policy.
    pub prefix: String,
    pub pins: Option<Pins>,
    pub secrets: Secrets,
    pub elicits: bool,
    /// How long a call may wait for approval.
    pub patience: Duration,
    pub protected: Protected,
    /// The scope in which the server is confined, if it is.
    pub sandbox: Option<polc_core::policy::Scope>,
}

struct Proxy {
    monitor: Shared,
    loaded: Arc<Loaded>,
    options: Options,
    client: Peer,
    server: Peer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The client's requests that have no response yet, by id.
    flights: HashMap<String, Flight>,
    /// By the `requestState` that the client was given. Each serves once.
    resumptions: IndexMap<String, Resumption>,
    /// Whether the client said in the handshake that it can show a form.
    shows_forms: bool,
    /// For each tool that the server has listed, whether it was always as pinned.
    pinned: HashMap<String, bool>,
    /// The names on the pages of the server's list so far.
    listed: BTreeSet<String>,
    /// The policy's names that have been warned of.
    misspelt: BTreeSet<String>,
    strays: Vec<Stray>,
    /// How many requests the client has made.
    requests: u64,
    is_ending: bool,
}

struct Flight {
    request: Object,
    /// Tells it from a later request with the same id.
    serial: u64,
    phase: Phase,
    /// It keeps its id until it has a response, which could otherwise pass for that of a later request.
    is_cancelled: bool,
}

enum Phase {
    /// It is being decided, and the server has not seen it.
    Held,
    /// It needs no decision.
    Passed,
    Allowed(Gated),
    /// Its answer has come, and is being recorded.
    Answered,
}

impl Flight {
    fn is_at_server(&self) -> bool {
        matches!(self.phase, Phase::Passed | Phase::Allowed(_))
    }
}

impl Proxy {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn turn<T>(&self, work: impl FnOnce(&mut Turn) -> Result<T, String>) -> Result<T, String> {
        self.monitor.turn(&self.options.session, work)
    }

    /// Sends the response to a request of the client, unless that was cancelled.
    fn respond(&self, response: &Object) {
        if response
            .identity("id")
            .is_some_and(|id| self.state().flights.remove(&id).is_some_and(|flight| !flight.is_cancelled))
        {
            self.client.send(response);
        }
    }

    /// Gives an error to each request that still has no response.
    fn abandon_flights(&self) {
        const ENDED: &str = "the server has ended";
        self.settle_strays(true);
        let open = |(id, flight): (&String, &Flight)| {
            let is_open = !flight.is_cancelled && !matches!(flight.phase, Phase::Answered);
            is_open.then(|| (id.clone(), flight.request.failure(INTERNAL_ERROR, ENDED)))
        };
        let unanswered: Vec<_> = self.state().flights.iter().filter_map(open).collect();
        for (id, failure) in unanswered {
            if !self.conclude(&id, None, Err(ENDED.to_owned())) {
                self.respond(&failure);
            }
        }
    }
}

/// Serves this process's stdin and stdout until either side ends. Gives the server's exit code if that was the first.
pub fn run(
    monitor: Shared,
    Server { input, output, errors, mut process }: Server,
    options: Options,
) -> Result<Option<i32>, String> {
    let loaded = monitor.loaded()?;
    let (client, server) =
        (Peer::new(std::io::stdout(), Some(options.secrets.credentials_only())), Peer::new(input, None));
    let proxy = Arc::new(Proxy { monitor, loaded, options, client, server, state: Mutex::default() });
    let ((queue, queued), (ends, ended)) = (mpsc::channel(), mpsc::channel());
    let start = |work: Box<dyn FnOnce(Arc<Proxy>) + Send>| {
        let proxy = proxy.clone();
        system::detach(move || work(proxy))
    };

    start(Box::new(move |proxy| {
        let mut lines = Lines::new(std::io::stdin());
        while let Some(line) = lines.next_line() {
            proxy.hear_client(line, &queue);
        }
    }))?;
    let client_ends = ends.clone();
    // Calls are decided in the order in which they came, while other messages go by.
    start(Box::new(move |proxy| {
        queued.iter().for_each(|request| proxy.gate(request));
        proxy.state().is_ending = true;
        _ = client_ends.send(false);
        proxy.server.close();
    }))?;
    start(Box::new(move |proxy| {
        let mut lines = Lines::new(output);
        while let Some(line) = lines.next_line() {
            proxy.hear_server(line);
        }
        proxy.server.hang_up();
        _ = ends.send(true);
    }))?;
    let (relays, relayed) = mpsc::channel();
    if let Some(errors) = errors {
        start(Box::new(move |proxy| {
            proxy.options.secrets.relay_errors(errors);
            _ = relays.send(());
        }))?;
    }

    let has_server_ended = loop {
        match ended.recv_timeout(TICK) {
            Err(mpsc::RecvTimeoutError::Timeout) if process.wait_until(Instant::now()).is_some() => {
                _ = ended.recv_timeout(DRAIN);
                break true;
            }
            Err(mpsc::RecvTimeoutError::Timeout) => proxy.settle_strays(false),
            ended => break ended.unwrap_or(true),
        }
    };
    let deadline = Instant::now() + GRACE;
    if has_server_ended {
        // It may have closed only its output, and take long to end.
        proxy.abandon_flights();
    } else {
        _ = ended.recv_timeout(GRACE);
    }
    proxy.server.close();
    let code = process.reap(deadline);
    proxy.abandon_flights();
    proxy.client.flush();
    _ = relayed.recv_timeout(DRAIN);
    Ok(has_server_ended.then(|| code.unwrap_or(1)))
}
