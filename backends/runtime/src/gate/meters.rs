//! Limits in bytes, which count what clients send.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use polc_lang::pattern::url;
use polc_lang::policy::{Amount, Period, Policy, Scope};
use polc_lang::region::{Field, Point};
use polc_lang::request::Request;
use polc_lang::text::shorten;

use super::Gate;
use crate::system::locked;

/// Bytes that were sent within a period this many times shorter expire together.
const SLICES: u32 = 100;

pub struct Meters(Vec<Allowance>);

struct Allowance {
    limit: usize,
    bytes: u64,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    total: u64,
    /// The first and the last moment of each slice, with its bytes.
    slices: VecDeque<(Instant, Instant, u64)>,
}

/// The allowances that one request or tunnel draws on.
pub struct Meter {
    allowances: Vec<usize>,
    sent: u64,
}

/// Each way in which a server might read the request. A restriction must hold for any, and a credential for all.
pub fn readings(request: &Request) -> Vec<Point> {
    let Request::Http(http) = request else { return vec![request.point()] };
    let paths = url::readings(&http.path).into_iter().chain(url::disguises(&http.path));
    paths.map(|path| request.point().with_text(Field::UrlPath, &path)).collect()
}

impl Meters {
    pub fn new(policy: &Policy, scope: Scope) -> Self {
        let in_scope = policy.limits.iter().enumerate().filter(|(_, limit)| scope.includes(limit.block));
        let allowances = in_scope.filter_map(|(limit, it)| match it.amount {
            Amount::Bytes(bytes) => Some(Allowance { limit, bytes, spent: Mutex::default() }),
            Amount::Requests(_) => None,
        });
        Self(allowances.collect())
    }
}

impl Gate {
    pub(super) fn meter(&self, request: &Request) -> Meter {
        let points = if self.meters.0.is_empty() { Vec::new() } else { readings(request) };
        let counts = |allowance: &Allowance| {
            let counted = self.loaded.policy().limits[allowance.limit].selector.region(request.verb());
            points.iter().any(|point| counted.contains(point))
        };
        let allowances = self.meters.0.iter().enumerate().filter(|(_, allowance)| counts(allowance));
        Meter { allowances: allowances.map(|(place, _)| place).collect(), sent: 0 }
    }
}

impl Meter {
    /// Why so many more bytes may not be sent, if they may not.
    pub fn objection(&self, gate: &Gate, bytes: u64) -> Option<String> {
        self.allowances.iter().map(|place| &gate.meters.0[*place]).find_map(|allowance| {
            let (limit, mut spent) = (&gate.loaded.policy().limits[allowance.limit], locked(&allowance.spent));
            let has_expired = |(_, last, _): &mut (_, Instant, _)| {
                limit.period.seconds().is_some_and(|seconds| last.elapsed().as_secs() >= seconds.into())
            };
            while let Some((.., bytes)) = spent.slices.pop_front_if(has_expired) {
                spent.total -= bytes;
            }
            let before = if limit.period == Period::Request { self.sent } else { spent.total };
            (before.saturating_add(bytes) > allowance.bytes).then(|| {
                let stated = || format!("it would send more than `{}`", shorten(&limit.origin.summary(), 200));
                format!(
                    "{} ({})",
                    limit.because.clone().unwrap_or_else(stated),
                    gate.loaded.sources.place(limit.origin.span)
                )
            })
        })
    }

    pub fn spend(&mut self, gate: &Gate, bytes: u64) -> Result<(), String> {
        self.objection(gate, bytes).map_or(Ok(()), Err)?;
        self.sent = self.sent.saturating_add(bytes);
        for allowance in self.allowances.iter().map(|place| &gate.meters.0[*place]) {
            let (period, now) = (gate.loaded.policy().limits[allowance.limit].period, Instant::now());
            let mut spent = locked(&allowance.spent);
            spent.total = spent.total.saturating_add(bytes);
            let Some(seconds) = period.seconds() else { continue };
            match spent.slices.back_mut().filter(|(first, ..)| ((now - *first) * SLICES).as_secs() < seconds.into()) {
                Some((_, last, sum)) => (*last, *sum) = (now, *sum + bytes),
                None => spent.slices.push_back((now, now, bytes)),
            }
        }
        Ok(())
    }
}
