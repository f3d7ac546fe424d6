//! A request in an event's `also`, which is decided together with the event's own request.

use polc_core::request::{Request, RequestError};
use polc_syntax::limits;
use serde::{Deserialize, Serialize};

use super::policy::RuntimePolicy;

/// It is serialized as its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FurtherRequest {
    text: String,
    /// The value that `text` spells, if the request was made in this process.
    #[serde(skip)]
    typed: Option<Request>,
}

impl From<Request> for FurtherRequest {
    fn from(request: Request) -> Self {
        Self { text: request.to_string(), typed: Some(request) }
    }
}

impl FurtherRequest {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The request to decide. A replay parses the text and must get the same request, so a path is put in normal form
    /// as the parser does it, and an invalid or overlong one is left for the parser to refuse.
    pub(super) fn resolve(&self, loaded: &RuntimePolicy) -> Result<Request, RequestError> {
        if let Some(Request::Path(verb, path)) = &self.typed
            && self.text.len() <= limits::REQUEST_BYTES
            && let Ok(request) = Request::simple(*verb, path, &loaded.policy().anchors)
        {
            return Ok(request);
        }
        loaded.request(&self.text)
    }
}
