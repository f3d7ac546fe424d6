//! From a wish to a connection: the decision, the approval, the lookup, and the decision again at the real address.
//!
//! A lookup sends the name out. So a name is resolved only once the request would go ahead at some address.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Instant;

use polc_core::pattern::address;
use polc_core::policy::Effect;
use polc_core::request::{Destination, Request};
use tokio::net::TcpStream;

use super::meters::Meter;
use super::recheck::Recheck;
use super::refusals::Failure;
use super::{Client, Gate, HANDSHAKE, names, reach};
use crate::approvals::POLL;
use crate::monitor::{ABANDONED, Event, Kind, Reply, Turn};
use crate::system::warn;

/// Each that is tried is a request of its own.
const MOST_ADDRESSES: usize = 4;

pub struct Wish<'a> {
    /// With neither its address nor its program.
    pub request: Request,
    pub client: &'a Client,
    /// As many as are known before it is sent.
    pub bytes: u64,
}

/// A request that has entered history.
pub struct Admission {
    pub request: Request,
    pub id: Option<String>,
    pub address: u128,
    pub meter: Meter,
    pub recheck: Recheck,
}

/// A ticket that is withdrawn if its client leaves.
pub struct Waiting<'g> {
    gate: &'g Gate,
    ticket: Option<String>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            _ = self.gate.turn(|turn| turn.withdraw(&ticket, ABANDONED));
        }
    }
}

impl Wish<'_> {
    fn destination(&self) -> &Destination {
        self.request.destination().expect("the gate makes only network requests")
    }
}

impl Gate {
    pub(super) fn event(&self, request: &Request) -> Event {
        let id = format!("{}-{}", self.ids.0, self.ids.1.fetch_add(1, Ordering::Relaxed));
        let (id, request, tool) = (Some(id), Some(request.to_string()), self.options.tool.clone());
        Event { id, request, tool, ..Event::new(Kind::Request) }
    }

    /// An error of the monitor is a denial.
    fn decide<T>(&self, wish: &Wish, work: impl FnOnce(&mut Turn) -> Result<T, String>) -> Result<T, Failure> {
        self.begin().and_then(|()| self.turn(work)).map_err(|error| self.denied(&wish.request, error))
    }

    /// The same for a decision that enters history. Other clients are served while it reaches the disk, and share the sync.
    async fn commit<T>(
        &self,
        wish: &Wish<'_>,
        work: impl FnOnce(&mut Turn) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let deny = |error| self.denied(&wish.request, error);
        let decided = self.begin().and_then(|()| self.monitor.turn_deferred(&self.options.session, work));
        let (outcome, commit) = decided.map_err(deny)?;
        if commit.is_pending() {
            let synced = tokio::task::spawn_blocking(move || commit.wait()).await;
            synced.unwrap_or_else(|error| Err(error.to_string())).map_err(deny)?;
        }
        Ok(outcome)
    }

    /// The request at an address, as made by whichever of the client's programs fares best.
    fn placed(&self, turn: &Turn, wish: &Wish, address: u128) -> Result<Request, String> {
        let by = |program: Option<&String>| {
            wish.request.redirected(|to| (to.address, to.program) = (address, program.cloned()))
        };
        let programs = &wish.client.programs;
        if programs.len() < 2 {
            return Ok(by(programs.first()));
        }
        let effects = programs.iter().map(|program| turn.foresee(self.event(&by(Some(program)))));
        let effects = effects.collect::<Result<Vec<_>, _>>()?;
        Ok(by(programs.iter().zip(effects).min_by_key(|(_, effect)| *effect).map(|(program, _)| program)))
    }

    /// The addresses at which the wish fares best, and how it does there.
    fn best(&self, turn: &Turn, wish: &Wish, addresses: &[u128]) -> Result<(Effect, Vec<u128>), String> {
        let foresee = |address: &u128| turn.foresee(self.event(&self.placed(turn, wish, *address)?));
        let effects = addresses.iter().map(foresee).collect::<Result<Vec<_>, _>>()?;
        let best = effects.iter().copied().min().unwrap_or(Effect::Deny);
        Ok((best, addresses.iter().zip(effects).filter(|(_, effect)| *effect == best).map(|it| *it.0).collect()))
    }

    /// The same among the addresses that a name may turn out to have. Nothing is looked up or recorded.
    fn at_best(&self, turn: &Turn, wish: &Wish) -> Result<(Effect, Vec<u128>), String> {
        let usual = self.options.names.known(wish.destination()).ok_or(wish.destination().address);
        match self.best(turn, wish, usual.as_ref().map_or_else(std::slice::from_ref, Vec::as_slice))? {
            (Effect::Deny, mut addresses) if usual.is_err() => {
                addresses.extend(reach::granted_addresses(self.loaded.policy(), self.options.scope, &wish.request));
                self.best(turn, wish, &addresses)
            }
            best => Ok(best),
        }
    }

    pub(super) fn would_allow(&self, wish: &Wish) -> Result<bool, Failure> {
        self.decide(wish, |turn| Ok(self.at_best(turn, wish)?.0 == Effect::Allow))
    }

    fn submit(&self, turn: &mut Turn, wish: &Wish, address: u128) -> Result<(Request, Reply), String> {
        let request = self.placed(turn, wish, address)?;
        // The monitor would make room by ending the oldest, which may be another client's.
        let is_crowded = turn.is_full() && turn.foresee(self.event(&request))? == Effect::Ask;
        let crowded = is_crowded.then(|| "too many other requests wait for approval".to_owned());
        let objection = self.meter(&request).objection(self, wish.bytes).or(crowded);
        turn.answer(self.event(&request), objection).map(|reply| (request, reply))
    }

    fn refusal(&self, request: &Request, reply: Reply) -> Failure {
        self.denied(request, reply.reason.unwrap_or_default())
    }

    /// Waits until the people have agreed. The request has not entered history by then.
    async fn approval(&self, wish: &Wish<'_>, request: &Request, reply: Reply) -> Result<Waiting<'_>, Failure> {
        let Some(ticket) = reply.waiting().map(str::to_owned) else {
            return Err(self.refusal(request, reply));
        };
        let (mut waiting, start) = (Waiting { gate: self, ticket: Some(ticket.clone()) }, Instant::now());
        wish.client.seat.keep();
        warn(&format!("a request waits for approval; see it with `polc approve` ({ticket})"));
        loop {
            let is_late = start.elapsed() > self.options.patience;
            let look = |turn: &mut Turn| match turn.is_approved(&ticket)? {
                true => Ok(Some(None)),
                false => Ok(turn.poll(&ticket, is_late)?.map(Some)),
            };
            match self.decide(wish, look).inspect_err(|_| waiting.ticket = None)? {
                None => tokio::time::sleep(POLL).await,
                Some(None) => return Ok(waiting),
                Some(Some(denial)) => {
                    waiting.ticket = None;
                    return Err(self.refusal(request, denial));
                }
            }
        }
    }

    /// Lets the wish enter history at one address, with the approval that it has already or gets now.
    pub(super) async fn admit(
        &self,
        wish: &Wish<'_>,
        address: u128,
        approved: Option<Waiting<'_>>,
    ) -> Result<Admission, Failure> {
        let mut approved = match approved {
            Some(approved) => approved,
            None => match self.commit(wish, |turn| Ok((self.submit(turn, wish, address)?, turn.events()))).await? {
                ((request, reply), events) if reply.decision == Effect::Allow => {
                    return self.admitted(wish, address, request, reply, events);
                }
                ((request, reply), _) => self.approval(wish, &request, reply).await?,
            },
        };
        let ticket = approved.ticket.take().unwrap_or_default();
        let (request, reply, events) = self
            .commit(wish, |turn| {
                let request = self.placed(turn, wish, address)?;
                let reply = match self.meter(&request).objection(self, wish.bytes) {
                    Some(reason) => turn.withdraw(&ticket, &reason)?,
                    None => turn.collect_at(&ticket, address)?,
                };
                Ok((request, reply, turn.events()))
            })
            .await?;
        self.admitted(wish, address, request, reply, events)
    }

    /// `events` is how many history had once the request had entered.
    fn admitted(
        &self,
        wish: &Wish,
        address: u128,
        request: Request,
        reply: Reply,
        events: usize,
    ) -> Result<Admission, Failure> {
        if reply.decision != Effect::Allow {
            return Err(self.refusal(&request, reply));
        }
        let mut meter = self.meter(&request);
        meter.spend(self, wish.bytes).map_err(|reason| self.denied(&request, reason))?;
        wish.client.seat.keep();
        let recheck = Recheck::new(self, &request, &reply, events);
        Ok(Admission { request, id: reply.id, address, meter, recheck })
    }

    async fn resolve(&self, wish: &Wish<'_>) -> Result<(Vec<u128>, Option<Waiting<'_>>), Failure> {
        if let Some(addresses) = self.options.names.known(wish.destination()) {
            return Ok((addresses, None));
        }
        let (assumed, submitted) = self.decide(wish, |turn| {
            let (effect, addresses) = self.at_best(turn, wish)?;
            let fits = self.meter(&self.placed(turn, wish, addresses[0])?).objection(self, wish.bytes).is_none();
            let is_free = effect == Effect::Allow && fits;
            Ok((addresses[0], (!is_free).then(|| self.submit(turn, wish, addresses[0])).transpose()?))
        })?;
        let approved = match submitted {
            Some((request, reply)) => Some(self.approval(wish, &request, reply).await?),
            None => None,
        };
        match names::look_up(wish.destination().name.as_deref().unwrap_or_default()).await {
            Ok(addresses) => Ok((addresses, approved)),
            // The name has gone out, so history and the limits count it.
            Err(why) => Err(self.unreachable(&self.admit(wish, assumed, approved).await?.request, why)),
        }
    }

    /// A connection to the very address that was decided on.
    pub(super) async fn connect(&self, wish: &Wish<'_>) -> Result<(Admission, TcpStream), Failure> {
        let (mut addresses, mut approved) = self.resolve(wish).await?;
        if addresses.len() > 1 {
            addresses = self.decide(wish, |turn| self.best(turn, wish, &addresses))?.1;
        }
        let mut why = "the name has no address".to_owned();
        for address in addresses.into_iter().take(MOST_ADDRESSES) {
            let admission = self.admit(wish, address, approved.take()).await?;
            match dial(address, wish.destination().port).await {
                Ok(stream) => return Ok((admission, stream)),
                Err(error) => why = error,
            }
        }
        Err(self.unreachable(&wish.request, why))
    }
}

pub async fn dial(address: u128, port: u16) -> Result<TcpStream, String> {
    let to = SocketAddr::new(address::from_number(address), port);
    let connect = async {
        let stream = tokio::time::timeout(HANDSHAKE, TcpStream::connect(to)).await??;
        stream.set_nodelay(true).map(|()| stream)
    };
    connect.await.map_err(|error| format!("cannot connect to {to}: {error}"))
}
