//! The bodies that the gate streams: a request's is checked and counted, and a response's is masked.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use hyper::StatusCode;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};

use super::byte_budget::ByteBudget;
use super::masker::Masker;
use super::method_field::MethodField;
use super::recheck::Recheck;
use super::refusals::Failure;
use super::state::Gate;

/// A request's body without its trailers, which no rule has seen.
pub(crate) struct Outgoing {
    pub(super) body: Incoming,
    pub(super) gate: Arc<Gate>,
    pub(super) what: String,
    pub(super) recheck: Arc<Recheck>,
    /// For a body whose length was not known when the request was decided.
    pub(super) budget: Option<ByteBudget>,
    /// For a form that could name another method.
    pub(super) form: Option<MethodField>,
    /// Why the body was cut off, if it was.
    pub(super) refusal: Arc<OnceLock<Failure>>,
}

/// A response's body without its secrets.
pub(crate) struct Masked {
    pub(super) body: Incoming,
    pub(super) masker: Masker,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose().map_err(io::Error::other)?;
        let Some(data) = frame.and_then(|frame| frame.into_data().ok()) else { return Poll::Ready(None) };
        let Self { gate, what, recheck, budget, form, refusal, .. } = &mut *self;
        let objection = recheck
            .objection(gate)
            .or_else(|| form.as_mut()?.objection(&data))
            .or_else(|| budget.as_mut()?.spend(gate, data.len() as u64).err().map(|error| error.to_string()));
        if let Some(reason) = objection {
            let failure = refusal.get_or_init(|| gate.refuse(StatusCode::FORBIDDEN, what, reason));
            return Poll::Ready(Some(Err(io::Error::other(failure.reason.clone()))));
        }
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let passed = match ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()? {
                Some(frame) => frame.data_ref().map(|data| self.masker.push(data)).unwrap_or_default(),
                None if self.masker.holds_nothing() => return Poll::Ready(None),
                None => self.masker.finish(),
            };
            if !passed.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(passed.into()))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.masker.holds_nothing()
    }
}
